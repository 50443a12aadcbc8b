"""Follows a folder that someone else's nfcapd or sfcapd fills, with a new file every interval."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...errors import InputError, warn
from ..formats.nfcapd import Nfcapd
from ..io.streams import Stream
from ..options import ReadOptions
from ..parsing.tables import read_tables
from ..record import Traffic
from ..report import FileReport
from .rotation import Place

# The file being written is nfcapd.current.PID, and gets such a name once it is whole.
FINISHED = re.compile(r"nfcapd\.\d{12,14}([+-]\d{4})?(\.\w+)?")
_SECOND = 10**9
_SETTLE = _SECOND  # a file that has changed more recently may still be being copied in
_LONGEST_COPY = 3600 * _SECOND


def read_nfcapd(path: Path, report: FileReport, options: ReadOptions) -> Iterator[Traffic]:
    with Stream(str(path), report, options.block_bytes) as stream:
        yield from filter(len, read_tables(Nfcapd.tables(stream), options, report))
    report.close()


class NfcapdFeed:
    """Its place is a time by which every file was read, and the later ones that have been too.

    The time is that of a file's last change of status, so one that is copied in late is still new.
    """

    ended, skipped = False, 0

    def __init__(self, folder: Path, saved: dict[str, Any], options: ReadOptions) -> None:
        self.name = str(folder)
        self.place: Place | None = None  # of the file that `poll` is yielding
        self._folder, self._options = folder, options
        self._key = f"nfcapd {os.path.abspath(folder)}"
        place = saved.get(self._key, {})
        self._since: int = place.get("since", 0)
        self._read: set[str] = set(place.get("read", ()))
        self._latest: str | None = place.get("latest")
        self._due: list[Path] = []
        self._listed = self._since
        self._noted: set[str] = set()
        if self._latest and not (folder / self._latest).exists():
            warn(
                f"{folder}: {self._latest} was read last, and is gone. If later files expired "
                "while botsieve was stopped, their flows were missed."
            )

    def poll(self) -> Iterator[tuple[Traffic, bool]]:
        """The next file that holds flows. `places` may be saved once this has ended."""
        if not self._due:
            self._list()
        while self._due:
            path, self.place = self._due.pop(), Place()
            report = FileReport(str(path), noted=self._noted)
            try:
                yield from ((batch, False) for batch in read_nfcapd(path, report, self._options))
            except (InputError, OSError) as error:
                warn(f"{error} The rest of {path} was missed.")
            self._latest = str(path.relative_to(self._folder))
            self._read.add(self._latest)
            if not self._due:
                self._since, self._read = self._listed, set()
            if report.flows:
                return

    def places(self) -> dict[str, Any]:
        place = {"since": self._since, "read": sorted(self._read), "latest": self._latest}
        return {self._key: place}

    def close(self) -> None:
        pass

    def _list(self) -> None:
        until = time.time_ns() - _SETTLE
        if abs(until - self._listed) < _SECOND:
            return
        self._since, self._listed = min(self._since, until), until  # the clock may be set back
        for folder, _, names in os.walk(self._folder):
            with suppress(OSError):
                if os.stat(folder).st_ctime_ns < self._since - _LONGEST_COPY:
                    continue
            for path in (Path(folder, name) for name in names if FINISHED.fullmatch(name)):
                with suppress(OSError):
                    is_new = self._since < path.stat().st_ctime_ns <= until
                    if is_new and str(path.relative_to(self._folder)) not in self._read:
                        self._due.append(path)
        self._due.sort(key=lambda path: (path.name, path), reverse=True)
