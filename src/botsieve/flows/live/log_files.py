"""Finds a log's live and rotated files, at a cost that does not grow with the sensor's archive.

A file that is old and has been read is at rest, and so is a folder of nothing else. What is at rest
is looked at only now and then, or when its folder is seen to change.
"""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..io.unpacking import SUFFIXES

_AT_REST, _SWEEP_EVERY = 2 * 86400.0, 60.0  # seconds without a change; between looks at all
_COARSE = 10.0  # seconds within which a folder's time does not show that nothing has changed
_STAMP = r"(?:[._-]+\d[\d:._T+-]*)?"
_LOGGER = r"(?:(?:log_suffix=)?logger[\w,=-]*)?"  # where a Zeek cluster has several
_DAY_FOLDER = re.compile(r"\d{4}-\d\d-\d\d")
_DEEPEST = 6  # folders below a followed one

File = tuple[Path, os.stat_result]


@dataclass
class _Folder:
    changed: int  # in nanoseconds
    children: list[Path]
    logs: list[Path]
    watched: list[Path]  # those of the logs that are not at rest


class LogFiles:
    def __init__(self, path: Path, live_name: str, is_read: Callable[[File], bool]) -> None:
        """`path` is the live log, or a folder with files of that `live_name`."""
        self._path, self._is_folder, self._is_read = path, path.is_dir(), is_read
        self._live_name, self._pattern = live_name, rotated_names(Path(live_name))
        self._folders: dict[Path, _Folder] = {}
        self._resting: set[Path] = set()  # folders
        self._links: set[Path] = set()  # second names of files, as through ZeekControl's `current`
        self._swept = time.monotonic()
        self.changes = 0  # how often `present` may have changed

    @property
    def present(self) -> set[Path]:
        """As of the last look, with those at rest."""
        return {log for folder in self._folders.values() for log in folder.logs} - self._links

    def look(self) -> list[File]:
        """Those that are not at rest, by their dates on disk, and the live ones last."""
        if time.monotonic() - self._swept >= _SWEEP_EVERY:
            self._folders, self._resting, self._swept = {}, set(), time.monotonic()
            self.changes += 1
        found: dict[tuple[int, int], File] = {}
        files = [file for path in self._walk() for file in self._watched_in(path)]
        for file in files:
            found.setdefault((file[1].st_dev, file[1].st_ino), file)
        self._links = {path for path, _ in files} - {path for path, _ in found.values()}
        return sorted(
            found.values(),
            key=lambda each: (each[0].name == self._live_name, each[1].st_mtime_ns, each[0]),
        )

    def _walk(self) -> list[Path]:
        seen: set[Path] = set()

        def children(path: Path) -> list[Path]:
            if path not in seen:
                seen.add(path)
                self._list(path)
            return [child for child in self._folders[path].children if child not in self._resting]

        home = self._path if self._is_folder else self._path.parent
        paths = list(subfolders(home, children)) if self._is_folder else [home]
        for archive in _archives(home):
            days = (day for day in children(archive) if _DAY_FOLDER.fullmatch(day.name))
            paths += [archive] if archive.name == "log-queue" else days
        for path in paths:
            children(path)
        return paths

    def _list(self, path: Path) -> None:
        known = self._folders.get(path)
        try:
            changed = path.stat().st_mtime_ns
            if known and known.changed == changed and time.time() - changed / 1e9 >= _COARSE:
                return
            with os.scandir(path) as entries:
                logs = [Path(e) for e in entries if self._pattern.fullmatch(e.name) and e.is_file()]
        except OSError:
            changed, logs = -1, []
        self._folders[path] = _Folder(changed, _children_of(path), logs, logs)
        self.changes += known is None or known.logs != logs

    def _watched_in(self, path: Path) -> list[File]:
        folder, old, files = self._folders[path], time.time() - _AT_REST, []
        for log in folder.watched:
            with suppress(OSError):
                file = log, log.stat()
                if log.name == self._live_name or file[1].st_mtime > old or not self._is_read(file):
                    files.append(file)
        folder.watched = [log for log, _ in files]
        if not (files or folder.children) and 0 <= folder.changed / 1e9 <= old:
            self._resting.add(path)
        return files


def _children_of(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            paths = [Path(e.path) for e in entries if e.is_dir() and not e.name.startswith(".")]
    except OSError:
        return []
    # A link to the folder itself, or to one above it, would bring in what was not asked for.
    return [
        p for p in paths if not (p.is_symlink() and folder.resolve().is_relative_to(p.resolve()))
    ]


def subfolders(top: Path, children: Callable[[Path], list[Path]] = _children_of) -> Iterator[Path]:
    """A folder and those below it. Links are followed, since ZeekControl's `current` is one."""
    level = [top]
    for _ in range(_DEEPEST + 1):
        yield from level
        level = [child for folder in level for child in children(folder)]


def _archives(home: Path) -> list[Path]:
    """Where Zeek takes the logs that it rotates out of `home`.

    ZeekControl writes in `logs/current`, and keeps them in `logs/2026-01-01`. Under systemd a
    logger writes in `var/spool/zeek/logger-1`, and they pass through `var/spool/zeek/log-queue` to
    `var/logs/zeek/2026-01-01`.
    """
    home = home.absolute()
    if home.name == "current":
        return [home.parent]
    for spool in home, home.parent:
        if spool.parts[-3:] == ("var", "spool", "zeek"):
            return [spool / "log-queue", spool.parents[1] / "logs" / "zeek"]
    return [home / "log-queue"]


def rotated_names(live: Path) -> re.Pattern[str]:
    """Such as `conn.log.1`, `conn.log-20260101.gz` and `conn.12:00:00-13:00:00.log.gz`."""
    stem, suffix = re.escape(live.stem), re.escape(live.suffix)
    ending = rf"(?:\.old|\.rotated)?(?:\.(?:{'|'.join(SUFFIXES)}))?"
    return re.compile(f"{stem}{_STAMP}{_LOGGER}{suffix}{_STAMP}{ending}")
