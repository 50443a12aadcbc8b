"""A model file: any of the three parts, and the one path by which they score."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ..errors import InputError
from ..flows.options import ReadOptions
from ..flows.reading import Reader, Sources
from ..flows.record import BENIGN, Traffic
from . import archive
from .archive import Stored
from .evaluation import Tally
from .part import Part

# Each is imported when a file holds it, so that a model pays only for its own kernels.
_PARTS = {
    "ensemble": ("ensemble", "SiteEnsemble"),
    "network": ("shared_network", "SharedNetwork"),
    "baseline": ("baseline", "SiteBaseline"),
}
SCORES = pl.Schema(
    {"malicious": pl.Boolean(), "label": pl.String(), "score": pl.Float32(), "part": pl.String()}
)


class Detector:
    """Scores flows with a shared network, a site ensemble, a site baseline, or several."""

    def __init__(self, parts: Iterable[Part]) -> None:
        self.parts = tuple(sorted(parts, key=lambda part: list(_PARTS).index(part.kind)))
        kinds = [part.kind for part in self.parts]
        if not kinds or len(set(kinds)) < len(kinds):
            raise InputError(
                f"A detector takes one each of {', '.join(_PARTS)}; these models hold "
                f"{', '.join(kinds) or 'none'}."
            )

    def score(self, sources: Sources, **reading: Any) -> pl.DataFrame:
        """A row per flow, in input order: `malicious`, `label`, `score` and the `part` that
        raised it. `reading` takes the options of `read_flows`."""
        scores = [scores for _, scores in self.scan(sources, ReadOptions(**reading))]
        return pl.concat([pl.DataFrame(schema=SCORES), *scores])

    def evaluate(self, sources: Sources, **reading: Any) -> dict[str, Any]:
        """The metrics on the labelled rows of `sources`."""
        tally = Tally()
        for traffic, scores in self.scan(sources, ReadOptions(**reading)):
            tally.add(traffic.flows["label"], scores["label"])
        return tally.metrics()

    def scan(
        self, sources: Sources, options: ReadOptions
    ) -> Iterator[tuple[Traffic, pl.DataFrame]]:
        """Each batch of the input with its scores, in bounded memory."""
        features = "flow" if all(part.from_flows for part in self.parts) else "columns"
        for traffic in Reader(sources, replace(options, features=features)):
            yield traffic, self.judge(traffic)

    def judge(self, traffic: Traffic) -> pl.DataFrame:
        """A flow is malicious if any part finds it so, and the first such part names it."""
        names, raisers = [BENIGN], [None]
        verdict, score = np.zeros(len(traffic), np.int64), np.zeros(len(traffic), np.float32)
        for part in self.parts:
            judgement = part.judge(traffic)
            attack = np.array([name != BENIGN for name in judgement.classes])
            raised = (verdict == 0) & attack[judgement.predicted]
            verdict[raised] = len(names) + judgement.predicted[raised]
            names += judgement.classes
            raisers += [part.kind] * len(judgement.classes)
            score = np.maximum(score, judgement.score)
        label, raiser = (pl.Series(v, dtype=pl.String).gather(verdict) for v in (names, raisers))
        return pl.DataFrame([verdict > 0, label, score, raiser], schema=SCORES, orient="col")

    def save(self, path: str | Path) -> None:
        archive.write(path, "model", self._stored())

    def to_bytes(self) -> bytes:
        """What `save` writes."""
        return archive.pack("model", self._stored())

    @staticmethod
    def from_bytes(data: bytes, origin: str) -> "Detector":
        return Detector(_parts(archive.unpack("model", io.BytesIO(data), origin), origin))

    def _stored(self) -> Stored:
        return Stored.nest({part.kind: part.to_stored() for part in self.parts})


def load(path: str | Path, *others: str | Path) -> Detector:
    """Open a model file, or several that each hold other parts."""
    files = (path, *others)
    return Detector(p for file in files for p in _parts(archive.read(file, "model"), str(file)))


def _parts(stored: Stored, origin: str) -> list[Part]:
    if unknown := set(stored.settings) - set(_PARTS):
        raise InputError(f"{origin} has an unknown part, {min(unknown)[:40]!r}. Upgrade botsieve.")
    parts = []
    for kind in stored.settings:
        module, name = _PARTS[kind]
        part_type = getattr(import_module(f".{module}", __package__), name)
        try:
            parts.append(part_type.from_stored(stored.member(kind)))
        except (ValueError, KeyError, TypeError, IndexError, OverflowError) as error:
            cause = " ".join(str(error).split())[:200]
            raise InputError(f"{origin} is damaged: its {kind} is not valid ({cause}).") from error
    return parts
