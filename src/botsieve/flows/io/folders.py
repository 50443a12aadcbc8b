"""Which files of a folder are its traffic, and in which order."""

import os
import re
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ...errors import InputError, InputWarning, listed, warn
from ...storage.paths import files_in
from ..formats.eve import NO_FLOW_EVENTS
from ..formats.zeek import OtherZeekLog, Zeek, is_interim_log
from ..names.eve import EveNames
from ..names.finding import NameLog, beside, name_log, without_repeats
from ..options import ReadOptions
from ..report import Unrecognised
from .copies import without_copies
from .ordering import Glance, earliest_first, for_glancing, glance_at
from .small_logs import read_together
from .sources import Input, Sources, inputs_of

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


def _of_folder(found: list[Glance], label: str | None, options: ReadOptions) -> list[Input]:
    """Logs of open connections add to a folder's conn logs, where what they repeat is known.

    That is only so for long connections, and not for labelled rows or a file's own columns.
    """
    paths = [glance.path for glance in found]
    every = [Input(glance.path, glance.path, label, time=glance.time) for glance in found]
    closed = [each for each in every if not is_interim_log(each.name)]
    if not closed:
        return every
    labelled = label or options.label or options.labels or any(".labeled" in p for p in paths)
    if labelled or options.features == "columns":
        return closed
    return [replace(each, shortest=_LONG * is_interim_log(each.name)) for each in every]


def in_time_order(paths: list[Path], options: ReadOptions) -> list[Path]:
    """Files and folders by their first rows. One that has none yet keeps its place."""

    def time_of(path: Path) -> float | None:
        with suppress(InputError, OSError), warnings.catch_warnings(action="ignore"):
            files = files_in(str(path)) if path.is_dir() else [str(path)] * path.is_file()
            found = _in_order(str(path), files, options, required=False)
            return min((each.time for each in found if each.time is not None), default=None)
        return None

    return [paths[at] for at in earliest_first([*map(time_of, paths)])] if paths[1:] else paths


def traffic_files(folder: str, options: ReadOptions) -> list[str]:
    """The files with flows."""
    found = _in_order(folder, _one_form(folder, files_in(folder)), options, required=True)
    return [glance.path for glance in found]


def _in_order(
    folder: str, paths: list[str], options: ReadOptions, *, required: bool
) -> list[Glance]:
    """In the order of their flows' times where files have them, and else of their names."""
    found, others = [], []
    options = for_glancing(options)
    for path, log in zip(paths, read_together(paths, options, heads=True), strict=True):
        try:
            if not log and _DOCUMENTS.search(path):
                raise Unrecognised(path)
            found.append(glance_at(path, log, options))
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
    return [found[at] for at in earliest_first([glance.time for glance in found])]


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
