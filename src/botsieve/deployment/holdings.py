"""The labelled rows that a gateway trains on, in bounded memory, read again when they change."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from ..errors import InputError
from ..federation.disk import stamp
from ..flows.options import ReadOptions
from ..flows.reading import Reader, Sources
from ..flows.record import MEASURES, RECORD, Traffic
from ..seeds import stream
from . import log
from .spelling import respell

MAX_ROWS = 100_000
_READING_SHARE = 0.05  # of the time, at most, when the files never stop growing


class LabelledFiles:
    """Call it for the current rows. It returns the same object for as long as they are the same."""

    def __init__(
        self, sources: Sources, options: ReadOptions, rename: Mapping[str, str] | None = None
    ) -> None:
        self._sources, self._options, self._rename = sources, options, rename or {}
        self._stamps, self._next_look = self._look(), 0.0
        self._rows = self._read()
        if not len(self._rows):
            raise InputError(
                "No row has a label. Give clean traffic as FILE=benign, or name the label column "
                "with --label."
            )

    def __call__(self) -> Traffic:
        began = time.monotonic()
        if began >= self._next_look:
            try:
                stamps = self._look()
                if stamps != self._stamps:
                    self._stamps = stamps
                    self._rows = self._read()
            except InputError as error:
                log.warning("Keeping the rows read before. %s", error)
            self._next_look = began + max(1, (time.monotonic() - began) / _READING_SHARE)
        return self._rows

    def _look(self) -> list[object]:
        paths = [*watched_paths(self._sources), self._options.labels]
        return [(path, stamp(path)) for path in paths if path]

    def _read(self) -> Traffic:
        batches = Reader(self._sources, self._options)
        rows = sample(anonymous(batch.labelled()) for batch in batches)
        held = rows.flows["label"].unique().sort().to_list()
        spelt = respell(held, self._rename)
        return relabelled(rows, {name: self._rename.get(spelt[name], name) for name in held})


def watched_paths(sources):
    return [s for s in sources if isinstance(s, str)]


def anonymous(traffic: Traffic) -> Traffic:
    """Without addresses, times and source ports: what a gateway does not hold, it cannot send."""
    unused = (name for name in RECORD if name not in (*MEASURES, "label"))
    blanks = [pl.lit(None, RECORD[name]).alias(name) for name in unused]
    return Traffic(traffic.flows.with_columns(blanks), traffic.columns)


def relabelled(traffic: Traffic, names: Mapping[str, str]) -> Traffic:
    changes = {old: new for old, new in names.items() if old != new}
    if not changes:
        return traffic
    return replace(traffic, flows=traffic.flows.with_columns(pl.col("label").replace(changes)))


def sample(batches: Iterable[Traffic], most: int = MAX_ROWS) -> Traffic:
    """Every row, in order, up to `most`. Past that, the largest classes are evenly thinned."""
    rng = stream(0, "gateway rows")
    held, draws = [Traffic(pl.DataFrame(schema=RECORD))], np.empty(0)
    for batch in batches:
        held.append(batch)
        draws = np.concatenate([draws, rng.random(len(batch))])
        if len(draws) > most:
            rows = Traffic.concat(held)
            frame = pl.DataFrame({"label": rows.flows["label"], "draw": draws})
            ranks = frame.select(pl.col("draw").rank("ordinal").over("label")).to_series()
            kept = np.sort(np.argsort(ranks.to_numpy(), kind="stable")[:most])
            held, draws = [rows.take(kept)], draws[kept]
    return Traffic.concat(held)
