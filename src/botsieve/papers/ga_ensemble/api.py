"""`botsieve reproduce ga-ensemble`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import require
from ...flows.io.sources import Sources
from ...flows.options import ReadOptions
from ...flows.record import Traffic
from ...simulation.cluster import check_address
from ...threads import core_count
from ...training.options import Progress
from ..document import Document
from ..output import Output
from . import baselines, published
from .claims import claims
from .data import infected_devices, read_draws
from .sections import sections
from .study import FULL, QUICK, Study
from .trial import DEFAULT, PAPER, split

FEWEST_ROWS, MOST_ROWS = 250, 250_000  # the SVM's time grows with their square


def reproduce(
    sources: Sources,
    out: str | Path,
    *,
    quick: bool = False,
    seeds: Sequence[int] | None = None,
    sample: int | None = None,
    threads: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
    **reading: Any,
) -> Document:
    """Tables 3 to 6 and Figures 2 to 5 on `sources`, from at most `sample` rows for each seed."""
    size = QUICK if quick else FULL
    size = replace(
        size,
        seeds=size.seeds if seeds is None else tuple(dict.fromkeys(seeds)),
        rows=size.rows if sample is None else sample,
    )
    require(bool(size.seeds) and min(size.seeds) >= 0, "seeds", "numbers from 0 up", seeds)
    expected = f"from {FEWEST_ROWS} to {MOST_ROWS:,} rows"
    require(FEWEST_ROWS <= size.rows <= MOST_ROWS, "sample", expected, sample)
    check_address(cluster)
    cores = core_count(threads)
    reading["features"] = reading.get("features") or "columns"  # as in the paper
    options = {"quick": quick, "sample": sample}
    output = Output(out, sources, reading=reading, options=options, threads=threads)
    draws = read_draws(sources, ReadOptions(**reading), size.rows, size.seeds, progress)
    study = Study(size, baselines.available())
    study.run(draws.rows, output.cache / f"ga-ensemble-{output.key}", cores, progress, cluster)

    first = draws.rows[size.seeds[0]]
    notes = [
        f'"{PAPER}" is the paper\'s method, as train --recipe paper runs it, and "{DEFAULT}" is '
        "train with no options. The claims are about the first.",
        " ".join([*draws.notes, _copies(study, first)]),
    ]
    if "CNN" not in study.baselines:
        notes.append("The CNN is left out, since it needs PyTorch: install the extra 'papers'.")
    if quick:
        notes.append(
            f"This is a quick run: few rows, {size.epochs} epochs and {size.effort:.0%} of each "
            "search. It shows that all works; do not quote its figures or verdicts."
        )
    data = output.name()
    parts = sections(study, data, _devices(first, size.seeds[0]))
    title, citation = published.TITLE, published.CITATION
    document = Document(
        "ga-ensemble", title, citation, data, size.seeds, claims(study), parts, notes
    )
    return output.write(document)


def _copies(study: Study, traffic: Traffic) -> str:
    learnt, tested = (traffic.hashes()[part] for part in split(study.trial(PAPER), traffic))
    share = np.isin(tested, learnt).mean()
    return (
        f"The split is random, as in the paper; {share:.0%} of the test rows equal a training row."
    )


def _devices(traffic: Traffic, seed: int) -> str:
    devices, real = infected_devices(traffic, seed)
    if real:
        return f"The devices are the {devices.max() + 1} source addresses that sent the attacks."
    return (
        "This input has too few attacking addresses, or none, so its attacks are dealt at random "
        f"to {devices.max() + 1} devices. More of them at risk then only means fewer attacks "
        "to learn from."
    )
