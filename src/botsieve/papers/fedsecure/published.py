"""The paper's own figures. Its text names the data set only for Table 4."""

from collections.abc import Sequence

from ...simulation.statistics import Mean
from ..document import Cell, Published
from .plan import FEDAVG, FEDPROX, FEDSECURE, KRUM, NO_FILTER, NO_WEIGHTS, TRIMMED, Method

CITATION = (
    "Noor Redha Alkazaz (2026), the paper that introduced FedSecure; IIETA, CC BY 4.0. "
    "It does not say how F1 is averaged. Ours is weighted by class size unless named otherwise."
)
DATA = "CIC-IoT2023"
CLASSES, FEWEST_ROWS = 34, 45_000_000  # of that set, in either of its releases
_PRESUMED = f"{DATA}, presumably"


def _of(
    source: str, header: Sequence[str], rows: dict[Method, list[Cell]], data: str = _PRESUMED
) -> Published:
    return Published(source, data, header, {(m.title, m.recipe): row for m, row in rows.items()})


FEDSECURE_UNATTACKED = [Mean(0.908, 0.005), Mean(0.891, 0.007), Mean(0.842, 0.011)]
TABLE_4 = _of(
    "Table 4",
    ["Alpha 1", "Alpha 0.5", "Alpha 0.1"],
    {
        FEDAVG: [Mean(0.892, 0.008), Mean(0.831, 0.012), Mean(0.743, 0.018)],
        FEDPROX: [Mean(0.901, 0.006), Mean(0.872, 0.009), Mean(0.805, 0.014)],
        FEDSECURE: [*FEDSECURE_UNATTACKED],
    },
    DATA,
)
TABLE_5 = _of(
    "Table 5",
    ["No attack", "Label flip", "Backdoor", "Noise"],
    {
        FEDAVG: [0.831, 0.412, 0.743, 0.387],
        KRUM: [0.794, 0.718, 0.761, 0.705],
        TRIMMED: [0.823, 0.752, 0.778, 0.741],
        FEDSECURE: [0.891, 0.865, 0.852, 0.858],
    },
)
BACKDOOR = _of("note to Table 5", ["Success (%)"], {FEDAVG: [91], FEDSECURE: [12]})
TABLE_6 = _of(
    "Table 6",
    ["Alpha 1, none", "Alpha 1, 40%", "Alpha 0.1, none", "Alpha 0.1, 40%"],
    {
        FEDPROX: [0.901, 0.651, 0.805, 0.351],
        KRUM: [0.882, 0.734, 0.642, 0.431],
        FEDSECURE: [0.908, 0.861, 0.842, 0.702],
    },
)
FIGURE_5 = _of(
    "Figure 5", ["Rounds"], {FEDAVG: ["never"], FEDPROX: [152], KRUM: [167], FEDSECURE: [98]}
)
TABLE_7 = _of(
    "Table 7",
    ["Times FedAvg's"],
    {FEDAVG: [1.0], FEDPROX: [1.1], TRIMMED: [1.4], KRUM: [3.2], FEDSECURE: [2.8]},
)
TABLE_8 = _of(
    "Table 8",
    ["No attack", "30% attackers"],
    {NO_FILTER: [0.848, 0.512], NO_WEIGHTS: [0.761, 0.683], FEDSECURE: [0.842, 0.752]},
)
TABLE_9 = _of(
    "Table 9",
    ["FedSecure's improvement (%)"],
    {FEDAVG: [103], FEDPROX: [100], KRUM: [63], TRIMMED: [55]},
)
