"""Which files of a folder are its traffic, and in which order."""

import os
import re
import warnings
from dataclasses import dataclass
from datetime import datetime

from ..errors import InputError, InputWarning
from .decoding import Decoder
from .formats.zeek import OtherZeekLog
from .names import listed
from .options import ReadOptions
from .recognition import binary_format
from .report import FileReport, Unrecognised
from .sources import natural_order
from .streams import Stream

# These repeat conn.log's connections while they are still open.
_REPEATS = re.compile(r"(conn_long|open_conn)\b")


@dataclass(frozen=True)
class _Glance:
    path: str
    format: str | None
    time: datetime | None = None


def traffic_files(folder: str, options: ReadOptions) -> list[str]:
    """In the order of their flows' times where every file has them, and else of their names."""
    found, others = [], []
    for path in _files(folder):
        try:
            found.append(_glance(path, options))
        except OtherZeekLog:
            pass
        except Unrecognised:
            others.append(path)
    if any(glance.format not in ("table", "parquet") for glance in found):
        others += [glance.path for glance in found if glance.format == "table"]
        found = [glance for glance in found if glance.format != "table"]
    if any(glance.format == "zeek" for glance in found):
        others = [path for path in others if not _is_zeeks(path)]
        found = [glance for glance in found if not _REPEATS.match(os.path.basename(glance.path))]
    if not found:
        raise InputError(
            f"The folder {folder} holds no traffic that botsieve reads, such as a conn.log. "
            "Name one of its files to see why not."
        )
    if others:
        names = listed((os.path.relpath(path, folder) for path in others), 5)
        warnings.warn(f"{folder}: passed over {names}: not flows.", InputWarning, stacklevel=2)
    timed = iter(sorted((g for g in found if g.time), key=lambda glance: glance.time or 0))
    return [(next(timed) if glance.time else glance).path for glance in found]


def _is_zeeks(path: str) -> bool:
    name = os.path.basename(path)
    return ".log" in name and not (name.startswith("conn.") and os.path.getsize(path))


def _files(folder: str) -> list[str]:
    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.")

    paths: list[str] = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        # nfcapd is still writing the one that it calls current.
        shown = [name for name in names if not name.startswith((".", "nfcapd.current"))]
        paths += filter(os.path.isfile, (os.path.join(parent, name) for name in shown))
    return sorted(paths, key=natural_order)


def _glance(path: str, options: ReadOptions) -> _Glance:
    report = FileReport(path, silent=True)
    with Stream(path, report) as stream:
        if kind := binary_format(stream, options):
            return _Glance(path, kind.name)
        opening = stream.head.replace(b"\r", b"\n") if b"\n" not in stream.head else stream.head
    decoder = Decoder(report, ReadOptions(timezone=options.timezone, format=options.format))
    try:
        batches = [*decoder.feed(opening[: opening.rfind(b"\n") + 1] or opening + b"\n")]
        batches += decoder.finish()
    except Unrecognised:
        if report.format is None:
            raise
    except InputError as error:
        raise Unrecognised(str(error)) from None
    # A row is written when its flow ends, so the latest start is the nearest to the file's time.
    times = [time for batch in batches if (time := batch.flows["start"].max()) is not None]
    return _Glance(path, report.format, max(times, default=None))  # type: ignore[arg-type]
