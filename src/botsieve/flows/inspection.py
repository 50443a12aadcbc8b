"""What an input holds, found in one pass over it."""

from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl

from .datasets.leaks import Duplicates, LabelLeaks, Leak
from .io.export import exporting
from .options import ReadOptions
from .parsing.column_names import plain
from .parsing.recognition import formats
from .reading import Reader, Sources
from .record import RECORD, Traffic
from .report import FileReport
from .sensor import Sensor


@dataclass(frozen=True)
class Inspection:
    format: str
    flows: int
    skipped: int
    src_packets: int | None
    names: dict[str, int]  # by kind
    labels: dict[str, int]
    unlabelled: int
    start: datetime | None  # of the earliest flow
    end: datetime | None  # the start of the latest
    fields: list[str]  # those of the record that the input gives
    columns: list[str] | None  # the features, where they are the input's own columns
    duplicates: int
    duplicates_estimated: bool  # as they are among millions of distinct rows
    leaks: list[Leak]
    files: list[FileReport]
    name_logs: list[FileReport]
    sensor: list[str]  # what it cannot show

    def to_json(self) -> dict[str, Any]:
        result = dict(vars(self))
        result |= {name: result[name] and result[name].isoformat() for name in ("start", "end")}
        return result | {
            "rows": sum(file.packets or file.rows for file in self.files),
            "leaks": [asdict(leak) for leak in self.leaks],
            "skipped_rows": [
                {"file": file.name, **skip._asdict()}
                for file in (*self.files, *self.name_logs)
                for skip in file.skips
            ],
            "files": [
                {key: getattr(file, key) for key in ("name", "format", "flows", "skipped")}
                for file in self.files
            ],
            "name_logs": [
                {key: getattr(file, key) for key in ("name", "format", "names", "skipped")}
                for file in self.name_logs
            ],
        }


def inspect(
    sources: Sources,
    *,
    export: str | Path | None = None,
    extra_columns: Callable[[pl.DataFrame], pl.DataFrame] | None = None,
    progress: Callable[[str, float, float], None] | None = None,
    **reading: Any,
) -> Inspection:
    """Describe the input, and `export` its rows with the `extra_columns` made from its flows.

    `reading` takes the options of `read_flows`.
    """
    reading.setdefault("names", True)
    reader = Reader(sources, ReadOptions(**reading, keep_rest=True), progress)
    labels: Counter[str | None] = Counter()
    names: Counter[str] = Counter()
    duplicates, leaks = Duplicates(), LabelLeaks()
    given: Counter[str] = Counter()
    columns: dict[str, None] = {}
    times: list[Any] = []
    packets, sensor = 0, Sensor()

    def exported(batch: Traffic) -> pl.DataFrame:
        return batch.table().hstack(extra_columns(batch.flows)) if extra_columns else batch.table()

    writing = exporting(Path(export), inputs=reader.paths) if export else nullcontext()
    with writing as write:
        for batch in reader:
            if batch.names is not None:
                names.update(dict(batch.names["kind"].value_counts().iter_rows()))
            if not len(flows := batch.flows):
                continue
            labels.update(dict(flows["label"].value_counts().iter_rows()))
            given.update({column.name: column.count() for column in flows.iter_columns()})
            columns |= dict.fromkeys(() if batch.columns is None else batch.columns.columns)
            times += filter(None, (flows["start"].min(), flows["start"].max()))
            packets += int(flows["src_packets"].cast(pl.Int128).sum())
            sensor.add(flows)
            duplicates.add(batch)
            leaks.add(batch)
            if write:
                write(exported(batch))
        if write and not labels:
            write(exported(reader.empty))
    found = leaks.found()
    return Inspection(
        format=reader.format,
        flows=labels.total(),
        skipped=reader.skipped,
        src_packets=packets if given["src_packets"] else None,
        names=dict(sorted(names.items())),
        labels={
            name: labels[name]
            for name in sorted(filter(None, labels), key=lambda name: (-labels[name], name))
        },
        unlabelled=labels[None],
        start=min(times, default=None),
        end=max(times, default=None),
        fields=[name for name in RECORD if given[name] and name not in ("label", "file")],
        columns=list(columns) or None,
        duplicates=duplicates.count(),
        duplicates_estimated=duplicates.estimated,
        leaks=found
        + _known_leaks(reader, [c for c in columns if c not in {f.column for f in found}]),
        files=reader.files,
        name_logs=reader.name_logs,
        sensor=list(filter(None, [sensor.remark(), *_lacks(given)])),
    )


def _lacks(given: Counter[str]) -> list[str]:
    """Said only of flows, and not of a data set's table."""
    if not given["src_ip"]:
        return []
    remarks = {
        "packets": "The sensor gives no counts of packets, so a flood in one flow is missed.",
        "start": "The sensor gives no times, so neither rates nor regular contacts are judged.",
    }
    return [remark for name, remark in remarks.items() if not given[name]]


def _known_leaks(reader: Reader, columns: list[str]) -> list[Leak]:
    kinds = [formats()[file.format] for file in reader.files if file.format in formats()]
    known = {plain(name): reason for kind in kinds for name, reason in kind.leaks.items()}
    return [Leak(name, known[plain(name)]) for name in columns if plain(name) in known]
