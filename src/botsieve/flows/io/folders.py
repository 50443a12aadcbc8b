"""Which files of a folder are its traffic, and in which order."""

import os
import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import chain

from ...errors import InputError, InputWarning, listed, warn
from ...storage.paths import files_in
from ..formats.eve import NO_FLOW_EVENTS
from ..formats.zeek import OtherZeekLog, Zeek, is_interim_log
from ..names.eve import EveNames
from ..names.finding import NameLog, beside, name_log, without_repeats
from ..names.merging import end_of
from ..options import ReadOptions
from ..parsing.decoding import Decoder
from ..parsing.recognition import binary_format
from ..record import Traffic
from ..report import FileReport, Unrecognised
from .copies import without_copies
from .small_logs import read_together
from .sources import Input, Sources, inputs_of
from .streams import Stream

_GLANCE_BYTES = 64 << 10
_LONG = 600.0  # seconds, from which `Conversations` remembers a connection that has ended
# A data set's notes and notebooks list its columns, and so would pass for its files.
_DOCUMENTS = re.compile(r"(?i)/(readme|licen[cs]e)[^/]*$|\.(md|rst|html?|ipynb|py)$")
_STREAMED = re.compile(r"/json_streaming_[^/]*$")  # these repeat Zeek's own logs, as JSON
# A download may hold the same traffic in several forms. Beside the first, the second is not read.
_FORMS = (
    (r"/Merged\d+\.csv", r"\.pcap( \(\d+\))?\.csv"),  # CIC-IoT2023
    (r"/Merged\d+\.csv|\.pcap\.csv|/part-\d+-363d1ba3-", r"/PCAP/"),
    (r"/Network_dataset_\d+\.csv", r"(?i)/train_test_network\.csv"),  # ToN-IoT
    (r"/Network_dataset_\d+\.csv|(?i:/train_test_network\.csv)", r"/Raw_datasets/"),
)


@dataclass(frozen=True)
class _Glance:
    path: str
    format: str | None
    time: float | None = None  # in microseconds


def single_inputs(sources: Sources, options: ReadOptions) -> list[Input]:
    """Each file that will be read, those of folders included, and each frame."""
    return inputs_and_name_logs(sources, options)[0]


def inputs_and_name_logs(
    sources: Sources, options: ReadOptions
) -> tuple[list[Input], list[NameLog]]:
    """The `single_inputs`; and, if names are asked for, the logs of them among or beside those."""
    inputs: list[Input] = []
    logs: dict[str, NameLog] = {}
    named: list[str] = []

    def holds_names(path: str) -> bool:
        if options.names and path not in logs and (log := name_log(path, options)):
            logs[path] = log
        return path in logs

    for each in inputs_of(sources):
        if not isinstance(each.content, str) or each.content == "-":
            inputs.append(each)
        elif os.path.isdir(each.name):
            paths = _one_form(each.name, files_in(each.name))
            rest = [path for path in paths if not holds_names(path)]
            found = _in_order(each.name, rest, options, required=len(rest) == len(paths))
            inputs += _of_folder(found, each.label, options)
        elif options.reads_tables or not holds_names(each.name):
            inputs.append(each)
            named.append(each.name)
    for path in beside(named) if options.names and not options.reads_tables else ():
        holds_names(path)
    if logs and not inputs:
        if not any(log.is_readable for log in logs.values()):  # then nothing can go on
            return inputs_and_name_logs(sources, replace(options, names=False))
        if events := [log.path for log in logs.values() if log.format is EveNames]:
            warn(f"{events[0]} {NO_FLOW_EVENTS}")
    distinct = without_copies([Input(e.path, e.path) for e in without_repeats([*logs.values()])])
    return without_copies(inputs), [logs[each.name] for each in distinct]


def _of_folder(paths: list[str], label: str | None, options: ReadOptions) -> list[Input]:
    """Logs of open connections add to a folder's conn logs, where what they repeat is known.

    That is only so for long connections, and not for labelled rows or a file's own columns.
    """
    closed = [Input(path, path, label) for path in paths if not is_interim_log(path)]
    if not closed:
        return [Input(path, path, label) for path in paths]
    labelled = label or options.label or options.labels or any(".labeled" in p for p in paths)
    if labelled or options.features == "columns":
        return closed
    return [Input(path, path, shortest=_LONG * is_interim_log(path)) for path in paths]


def traffic_files(folder: str, options: ReadOptions) -> list[str]:
    """The files with flows."""
    return _in_order(folder, _one_form(folder, files_in(folder)), options, required=True)


def _in_order(folder: str, paths: list[str], options: ReadOptions, *, required: bool) -> list[str]:
    """In the order of their flows' times where every file has them, and else of their names."""
    found, others = [], []
    options = ReadOptions(timezone=options.timezone, format=options.format, names=options.names)
    for path, log in zip(paths, read_together(paths, options, heads=True), strict=True):
        try:
            found.append(_timed(path, Zeek.name, [log.traffic]) if log else _glance(path, options))
        except OtherZeekLog:
            pass
        except Unrecognised:
            others.append(path)
    if any(glance.format not in ("table", "parquet") for glance in found):
        others += [glance.path for glance in found if glance.format == "table"]
        found = [glance for glance in found if glance.format != "table"]
    zeeks = [glance.path for glance in found if glance.format == Zeek.name]
    if zeeks or not required:
        others = [path for path in others if not _is_zeeks(path)]
        if not all(_STREAMED.search(path) or is_interim_log(path) for path in zeeks):
            found = [glance for glance in found if not _STREAMED.search(glance.path)]
    if required and not found:
        raise InputError(
            f"The folder {folder} holds no traffic that botsieve reads, such as a conn.log. "
            "Name one of its files to see why not."
        )
    _pass_over(folder, others, "not flows")
    timed = iter(
        sorted((g for g in found if g.time is not None), key=lambda glance: glance.time or 0)
    )
    return [(glance if glance.time is None else next(timed)).path for glance in found]


def _one_form(folder: str, paths: list[str]) -> list[str]:
    """Rows that were read twice would be in both the training set and the test set."""
    inner = {path: "/" + os.path.relpath(path, folder) for path in paths}
    for preferred, repeating in _FORMS:
        if kept := [name for name in inner.values() if re.search(preferred, name)]:
            repeats = [path for path, name in inner.items() if re.search(repeating, name)]
            _pass_over(folder, repeats, f"the same traffic as {kept[0][1:]!r} and its like")
            for path in repeats:
                del inner[path]
    return list(inner)


def _pass_over(folder: str, paths: list[str], reason: str) -> None:
    if paths:
        names = listed((os.path.relpath(path, folder) for path in paths), 5)
        warnings.warn(f"{folder}: passed over {names}: {reason}.", InputWarning, stacklevel=3)


def _is_zeeks(path: str) -> bool:
    name = os.path.basename(path)
    return ".log" in name and not (name.startswith("conn.") and os.path.getsize(path))


def _glance(path: str, options: ReadOptions) -> _Glance:
    """Reads as far as the first flow."""
    if _DOCUMENTS.search(path):
        raise Unrecognised(path)
    report = FileReport(path, silent=True)
    decoder = Decoder(report, options)
    with Stream(path, report, _GLANCE_BYTES) as stream:
        if kind := binary_format(stream, options):
            return _Glance(path, kind.name, _nfcapd_time(path))
        for text in chain.from_iterable(map(_opening_and_rest, stream.blocks())):
            batches = _or_unrecognised(chain(decoder.feed(text), decoder.release()))
            if report.flows or report.skipped:
                break
        else:
            batches = _or_unrecognised(decoder.finish())
    return _timed(path, report.format, batches)


def _nfcapd_time(path: str) -> int | None:
    """Each exporter has a folder of its own, and their files must be read in turn to be joined."""
    if found := re.search(r"nfcapd\.(\d{12})(\d\d)?[^/]*$", path):
        with suppress(ValueError):
            named = datetime.strptime(f"{found[1]}{found[2] or '00'}Z", "%Y%m%d%H%M%S%z")
            return int(named.timestamp()) * 10**6
    return None


def _timed(path: str, format: str | None, batches: list[Traffic]) -> _Glance:
    # A row is written when its flow ends, so the latest start is the nearest to the file's time.
    # An open connection may have begun days ago, and is logged as it stands.
    of = end_of if is_interim_log(path) else lambda flows: flows["start"].to_physical().max()
    times = [of(batch.flows) for batch in batches if batch.flows["start"].count()]
    return _Glance(path, format, max(times, default=None))


def _opening_and_rest(block: bytes) -> tuple[bytes, bytes]:
    """The same rows give a file its time whether or not it is packed."""
    end = block.rfind(b"\n", 0, _GLANCE_BYTES) + 1
    return block[:end], block[end:]


def _or_unrecognised(batches: Iterable[Traffic]) -> list[Traffic]:
    try:
        return list(batches)
    except Unrecognised:
        raise
    except InputError as error:
        raise Unrecognised(str(error)) from None
