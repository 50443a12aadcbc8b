"""Detection over files that are read to their end."""

import warnings
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ..errors import InputWarning
from ..features.observer import Observer
from ..flows.names import listed
from ..flows.reading import Reader
from ..flows.record import Traffic
from .alerts import stable_id
from .summary import Detection, worst_first
from .watch import Watch

_FILES_REMEMBERED = 20_000


def read_all(watch: Watch, reader: Reader, threads: int | None) -> Detection:
    """Each incident is sent once, at the end, with its final counts."""
    fresh: deque[bool] = deque()

    def observed() -> Iterator[tuple[Traffic, pl.DataFrame]]:
        # Flows that were counted before still get their scores, but change nothing.
        again = Observer(watch.observer.devices)
        for traffic, is_fresh in _told_apart(reader, watch.state.places, watch.settings.state):
            fresh.append(is_fresh)
            # The parser leaves many chunks, and each later step would pay for every one.
            traffic = replace(traffic, flows=traffic.flows.rechunk())
            yield traffic, (watch.observer if is_fresh else again).observe(traffic.flows)

    for batch in watch.detector.examine_all(observed(), threads):
        if fresh.popleft():
            watch.take(batch)
        else:
            watch.on_batch(watch.monitor.cleared(batch))
        watch.send(watch.remember(watch.monitor.news(ongoing=False)))
    watch.observer.warn_of_strangers()
    detection = watch.summary()
    watch.send(worst_first([*watch.past, *watch.monitor.news(exact=True)]))
    watch.save()
    watch.record(at_once=True)
    return detection


def _told_apart(
    reader: Reader, places: dict[str, Any], state: object
) -> Iterator[tuple[Traffic, bool]]:
    """Each batch, and whether it is new to the state, even if its file has grown or been packed."""
    counted, report, key, done = places.setdefault("files", {}), None, None, 0
    repeated: Counter[str] = Counter()
    for traffic in reader:
        if reader.files[-1] is not report:
            report, done, first = reader.files[-1], 0, traffic.flows.drop("file", "label").row(0)
            # A file is known by its first flow, which is unique only if it has a time.
            key = stable_id(*first) if state and traffic.flows["start"][0] else None
        old = min(max(counted.get(key, 0) - done, 0), len(traffic))
        done += len(traffic)
        if key is not None:
            counted[key] = max(counted.pop(key, 0), done)
        if old:
            repeated[reader.files[-1].name.rpartition("/")[2]] += old
            yield traffic.take(np.arange(old)), False
        if old < len(traffic):
            yield traffic.take(np.arange(old, len(traffic))) if old else traffic, True
    places["files"] = dict(list(counted.items())[-_FILES_REMEMBERED:])
    if repeated:
        warnings.warn(
            f"The state folder has already counted {repeated.total():,} flows of "
            f"{listed(repeated, 3)}, so they are not counted again.",
            InputWarning,
            stacklevel=2,
        )
