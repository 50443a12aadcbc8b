"""When a log of Zeek's or Suricata's was begun, as its first rows tell.

No row is decoded, since a start looks at every file of the sensor's archive, whatever it logs.
"""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

_FIELDS = re.compile(rb"^#fields\t(.*?)\r?$", re.MULTILINE)
_JSON_TIME = re.compile(rb'"(?:ts|timestamp)":\s*"?([^",}]+)')
_JSON_DURATION = re.compile(rb'"duration":\s*([^",}]+)')
_MILLISECONDS = 1e11  # as seconds, a later time would be after the year 5000


def opening_time(head: bytes) -> float | None:
    """In seconds, from a log's first bytes; None if they hold no row with a time."""
    # A row is written when its connection ends, which may be days after its start. The middle
    # one is taken, so that a row with a wrong time counts for nothing.
    ends = (_seconds(start) + _lasting(duration) for start, duration in _cells(head))
    known = sorted(filter(math.isfinite, ends))
    return known[len(known) // 2] if known else None


def _cells(head: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The start and the duration of each whole row."""
    fields = _FIELDS.search(head)
    for row in head.split(b"\n")[:-1]:
        if fields:
            cells = dict(zip(fields[1].split(b"\t"), row.split(b"\t"), strict=False))
            if not row.startswith(b"#"):
                yield cells.get(b"ts", b""), cells.get(b"duration", b"")
        elif start := _JSON_TIME.search(row):
            duration = _JSON_DURATION.search(row)
            yield start[1], duration[1] if duration else b""


def _seconds(cell: bytes) -> float:
    with suppress(ValueError):
        number = float(cell)
        return number / 1000 if number > _MILLISECONDS else number
    with suppress(ValueError):
        time = datetime.fromisoformat(cell.decode())
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    return math.nan


def _lasting(cell: bytes) -> float:
    with suppress(ValueError):
        return float(cell)
    return 0.0
