"""Lets `watch` learn from the logs that `detect` has already counted in its state folder.

Those flows must raise nothing again, so they pass through a pipeline of their own, of which only
what it has learnt is kept.
"""

import copy
import os
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

from ..errors import InputError, warn
from ..flows.reading import Reader
from .analysers.base import analysers_of
from .counted import Counted
from .feeds import Arrival, Files
from .pipeline import Pipeline


class _CountedFiles(Files):
    """Only what has been counted, since the service itself goes on to read the rest."""

    def __init__(self, reader: Reader, counted: Counted, stop: threading.Event) -> None:
        super().__init__(reader, counted)
        self._stop = stop

    def poll(self, enough: Callable[[], bool]) -> Iterator[Arrival]:
        for traffic, is_new in super().poll(lambda: enough() or self._stop.is_set()):
            if not is_new:
                yield Arrival(traffic, True)
        self.ended |= self._stop.is_set()


def learn_counted(service: Pipeline, names: Sequence[str], stop: threading.Event | None) -> None:
    """From those of these inputs that are files or folders."""
    if not (paths := [name for name in names if os.path.isfile(name) or os.path.isdir(name)]):
        return
    settings, counted = replace(service.settings, state=None), dict(service.state.places["files"])
    try:
        # Whatever there is to say of these files was said when they were counted.
        with ExitStack() as stack, warnings.catch_warnings(action="ignore"):
            past = Pipeline(settings, analysers_of(()), [], stack, sources=paths, learn=True)
            # So that each device is learnt under the key that the state folder has for it.
            past.enricher.observer.devices = copy.deepcopy(service.enricher.devices)
            past.enricher.adopt(past.detector, paths)
            reader = Reader(paths, past.reading)
            past.run(
                [_CountedFiles(reader, Counted(counted), stop or threading.Event())], threads=1
            )
    except InputError as error:
        warn(f"{error} Devices are learnt from now on, and not from what `detect` has counted.")
    else:
        service.take_over_learning(past)
