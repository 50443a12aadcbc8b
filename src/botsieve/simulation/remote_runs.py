"""Simulated runs on a cluster: the rows as Arrow tables out, and each run's figures back."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from typing import Any, NamedTuple, TypeVar

import polars as pl
from pydantic import TypeAdapter

from ..flows.io.scratch import Scratch
from ..flows.io.spool import Spool
from ..flows.record import Traffic
from ..models.network.perceptron import single_threaded_blas
from ..threads import Memo
from .bench import plants_trigger
from .cluster import Shared, as_finished
from .experiment import Experiment
from .methods import Methods
from .result import Run
from .settings import Settings
from .site_metrics import PublishedToSites
from .world import Data, Progress

T = TypeVar("T")
Tables = list[bytes | None]


class _PackedRows(NamedTuple):
    batches: list[Tables]
    weights: Mapping[str, float] | None
    on_disk: bool


def measure_on_cluster(
    address: str,
    data: Data,
    runs: Sequence[Settings],
    progress: Progress | None,
    keep: Callable[[Settings, Run], T],
) -> Generator[T, None, None]:
    """As `measure_all`, with a run on each of the workers' threads."""
    if not runs:
        return
    tasks = [(settings, Methods.of(settings)) for settings in runs]
    packed = (
        _packed(data.traffic),
        data.test and _packed(data.test),
        data.anchor and pack_rows(data.anchor),
        data.sample,
        any(plants_trigger(methods) for _, methods in tasks),
    )
    figures, waiting, turn = TypeAdapter(Run), {}, 0
    report = progress or (lambda *_: None)
    report(title := f"{len(runs)} runs on the cluster", 0, len(runs))
    with closing(as_finished(address, _measure, Shared(_unpacked, packed), tasks)) as results:
        for done, (number, result) in enumerate(results, 1):
            waiting[number] = keep(runs[number], figures.validate_python(result))
            report(title, done, len(runs))
            while turn in waiting:
                yield waiting.pop(turn)
                turn += 1


def pack_rows(rows: Traffic) -> Tables:
    return [
        None if table is None else table.write_ipc(None, compression="zstd").getvalue()
        for table in (rows.flows, rows.columns, rows.kept)
    ]


def unpack_rows(tables: Tables) -> Traffic:
    frames: list[Any] = [None if table is None else pl.read_ipc(table) for table in tables]
    return Traffic(*frames).rechunked()


def _packed(rows: Spool) -> _PackedRows:
    return _PackedRows(list(map(pack_rows, rows.batches())), rows.weights, rows.on_disk)


def _spool(rows: _PackedRows) -> Spool:
    batches = map(unpack_rows, rows.batches)
    if rows.on_disk:
        return Spool.of(batches, Scratch())  # a sample, which alone has weights, is never on disk
    return Spool([Traffic.concat(list(batches)).rechunked()], rows.weights)


def _unpacked(packed: tuple[Any, ...]) -> tuple[Data, Memo[PublishedToSites] | None]:
    traffic, test, anchor, sample, backdoors = packed
    rows = _spool(traffic), test and _spool(test), anchor and unpack_rows(anchor)
    return Data(*rows, sample=sample), Memo() if backdoors else None


def _measure(
    shared: tuple[Data, Memo[PublishedToSites] | None], task: tuple[Settings, Methods]
) -> dict[str, Any]:
    data, unattacked = shared
    with single_threaded_blas():
        figures = Experiment(data, *task, 1, lambda _: None).measure(unattacked).figures()
    # The options' values may be any objects. The asker has them already.
    return figures | {"settings": figures["settings"] | {"set": {}}}
