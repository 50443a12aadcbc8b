"""A model file: any of the four parts, and the one path by which they score."""

import io
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast
from zipfile import BadZipFile

import numpy as np
import polars as pl

from ..errors import InputError
from ..features.context.observer import Observer
from ..features.context.site_files import devices_of
from ..features.site_options import SiteOptions, split_options
from ..flows.options import FeatureChoice, ReadOptions
from ..flows.reading import Reader, Sources
from ..flows.record import BENIGN, MEASURES, Traffic
from ..storage import archive
from ..storage.archive import Stored
from ..storage.damage import damage_in
from ..storage.files import check_writable, is_onnx_name
from ..threads import overlapped
from .batching import merged
from .combining import SCORES, class_probabilities, combine, probability_columns
from .evaluation import Tally
from .part import ANOMALY, Classifier, Finding, Judgement, Part

if TYPE_CHECKING:
    from .baseline.part import SiteBaseline

# Each is imported when a file holds it, so that a model pays only for its own kernels.
_PARTS = {
    "ensemble": ("ensemble", "SiteEnsemble"),
    "site": ("site_model", "SiteModel"),
    "network": ("shared_network", "SharedNetwork"),
    "baseline": ("baseline.part", "SiteBaseline"),
}
_FEW_ROWS = 256


@dataclass(frozen=True)
class Scored:
    """A batch, and all that was made of it. Each member has a row per flow."""

    traffic: Traffic
    scores: pl.DataFrame  # of SCORES, and then any class probabilities
    seen: pl.DataFrame | None  # what an Observer added
    finding: np.ndarray  # the baseline's Finding


class Detector:
    """Scores flows with an own model, a shared network, an ensemble, a baseline, or several."""

    def __init__(self, parts: Iterable[Part]) -> None:
        self.parts = tuple(sorted(parts, key=lambda part: list(_PARTS).index(part.kind)))
        kinds = [part.kind for part in self.parts]
        if not kinds or len(set(kinds)) < len(kinds):
            raise InputError(
                f"A detector takes one each of {', '.join(_PARTS)}; these models hold "
                f"{', '.join(kinds) or 'none'}."
            )

    @property
    def baseline(self) -> "SiteBaseline | None":
        return next((cast("SiteBaseline", p) for p in self.parts if p.kind == "baseline"), None)

    @property
    def classifiers(self) -> list[Classifier]:
        return [cast(Classifier, part) for part in self.parts if part.kind != "baseline"]

    @property
    def classes(self) -> tuple[str, ...]:
        """Those of all its parts. A baseline's are benign and anomaly."""
        names = [name for part in self.classifiers for name in part.classes]
        return tuple(dict.fromkeys(names + ([BENIGN, ANOMALY] if self.baseline else [])))

    @property
    def features(self) -> FeatureChoice:
        """What input must be read as, for every part to have what it takes."""
        return "flow" if all(part.from_flows for part in self.parts) else "columns"

    def score(
        self, sources: Sources, *, probabilities: bool = False, **options: Any
    ) -> pl.DataFrame:
        """A row per flow, in input order: `malicious`, `label`, `score` and the `part` that
        raised it. `probabilities` adds a column `p_CLASS` for each of the detector's `classes`.
        `options` are those of `read_flows`, and the fields of SiteOptions."""
        batches = self.scan(sources, *split_options(options), probabilities=probabilities)
        schema = SCORES | probability_columns(self.classes if probabilities else ())
        return pl.concat([pl.DataFrame(schema=schema), *(scores for _, scores in batches)])

    def evaluate(self, sources: Sources, **options: Any) -> dict[str, Any]:
        """The metrics on the labelled rows of `sources`."""
        tally = Tally()
        for traffic, scores in self.scan(sources, *split_options(options)):
            tally.add(traffic.flows["label"], scores["label"])
        return tally.metrics()

    def scan(
        self,
        sources: Sources,
        options: ReadOptions,
        site: SiteOptions | None = None,
        *,
        probabilities: bool = False,
    ) -> Iterator[tuple[Traffic, pl.DataFrame]]:
        """Each batch of the input with its scores, in bounded memory."""
        observer = None
        if self.baseline is not None:
            observer = Observer(devices_of(site or SiteOptions(), sources, self.baseline.devices))
            observer.sensor.expected = self.baseline.sensor
        batches = merged(Reader(sources, replace(options, features=self.features)))

        def scored(traffic: Traffic) -> Scored:
            seen = observer.observe(traffic.flows) if observer else None
            return self.examine(traffic, seen, probabilities)

        for batch in overlapped(scored, batches):
            yield batch.traffic, batch.scores

    def judge(self, traffic: Traffic) -> pl.DataFrame:
        """The scores of these rows, as if no traffic had come before them."""
        seen = Observer(self.baseline.devices).observe(traffic.flows) if self.baseline else None
        return self.examine(traffic, seen).scores

    def examine(
        self, traffic: Traffic, seen: pl.DataFrame | None, probabilities: bool = False
    ) -> Scored:
        """The one scoring path. `seen` comes from an Observer; only a baseline needs it."""
        judgements: dict[str, Judgement] = {}
        finding = np.full(len(traffic), Finding.PLAUSIBLE, np.int8)
        assessment = None
        if self.baseline is not None:
            assert seen is not None
            assessment = self.baseline.assess(traffic, seen)
            finding = assessment.finding
        if others := self.classifiers:
            sample, source = _worth_judging(traffic, finding, self.features == "flow")
            for part in others:
                made = part.judge(sample, True) if probabilities else part.judge(sample)
                judgements[part.kind] = made.take(source)
        if assessment is not None:
            judgements["baseline"] = assessment
        scores = combine(judgements, finding)
        if probabilities:
            shares = class_probabilities(judgements, finding, scores["part"], self.classes)
            scores = scores.hstack(shares)
        return Scored(traffic, scores, seen, finding)

    def save(self, path: str | Path) -> None:
        """Write a model file. For a name that ends in `.onnx`, use `export`."""
        archive.write(check_writable(path, is_model=True), "model", self._stored())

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
    return Detector(p for file in files for p in _parts(_read(file), str(file)))


def _read(path: str | Path) -> Stored:
    try:
        return archive.read(path, "model")
    except InputError as error:
        if is_onnx_name(path) and isinstance(error.__cause__, BadZipFile):
            raise InputError(
                f"{path} is not a model file, and botsieve does not read ONNX. Give the model "
                "that it was exported from."
            ) from error
        raise


def _worth_judging(
    traffic: Traffic, finding: np.ndarray, from_flows: bool
) -> tuple[Traffic, np.ndarray | slice]:
    """The flows that the trained parts must see, and where among those each row's verdict lies.

    They cannot overrule a familiar flow, and a scan or a flood is one flow many times over.
    """
    if not from_flows or len(traffic) < _FEW_ROWS:
        return traffic, slice(None)
    open_rows = np.flatnonzero(finding != Finding.FAMILIAR)
    measures = traffic.flows.select(MEASURES)
    hashes = (measures if len(open_rows) == len(traffic) else measures[open_rows]).hash_rows()
    distinct, inverse = np.unique(hashes.to_numpy(), return_inverse=True)
    # With one row that has counts, or the parts might take the sample for input without any.
    chosen = np.full(len(distinct) + 1, measures["packets"].is_not_null().arg_max())
    source = np.zeros(len(traffic), np.int64)
    chosen[inverse], source[open_rows] = open_rows, inverse
    return traffic.take(chosen), source


def _parts(stored: Stored, origin: str) -> list[Part]:
    if unknown := set(stored.settings) - set(_PARTS):
        raise InputError(f"{origin} has an unknown part, {min(unknown)[:40]!r}. Upgrade botsieve.")
    parts = []
    for kind in stored.settings:
        module, name = _PARTS[kind]
        part_type = getattr(import_module(f".{module}", __package__), name)
        with damage_in(origin, f": its {kind} is not valid"):
            # JSON can spell half a character, and a number too large to hold.
            json.dumps(stored.settings[kind], ensure_ascii=False, allow_nan=False).encode()
            parts.append(part_type.from_stored(stored.member(kind)))
    return parts
