"""A folder of finished rounds, from any of which a federation can go on."""

import shutil
from bisect import bisect_right
from pathlib import Path
from typing import Any, TypeVar

from ..errors import InputError
from ..storage import archive
from ..storage.folders import numbered, private_folder
from ..storage.reloading import stamp
from .codec import from_stored, members_of, to_stored
from .state import Federation

T = TypeVar("T")

RECENT_ROUNDS = 100
_OF_EACH_TENFOLD = 30
# Large, and changed only by enrolment: written once, and shared by the rounds that follow.
_SETTLED = ("schema", "members", "summaries", "waiting")


class RoundCheckpoints:
    """Saves a `Federation`, less its evidence, together with a dataclass of the caller's notes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._settled: dict[str, Any] = {}
        self._newest: tuple[Path, object] | None = None

    def rounds(self) -> list[int]:
        return self._numbers("round")

    def save(self, state: Federation, notes: object) -> None:
        members = members_of(state)
        del members["evidence"]
        settled = {name: members.pop(name) for name in _SETTLED}
        private_folder(self.folder)
        if any(value is not self._settled.get(name) for name, value in settled.items()):
            self._write("sites", state.round, to_stored(settled))
        content = {"federation": to_stored(members), "notes": to_stored(members_of(notes))}
        self._write("round", state.round, archive.Stored.nest(content))
        self._settled = settled
        self._remember(state.round)
        self._thin_out(state.round)

    def load(self, round: int, notes: type[T]) -> tuple[Federation, T]:
        """The caller has the coordinator weigh the evidence again."""
        path = self._path("round", round)
        stored = archive.read(path, "checkpoint")
        since = max((n for n in self._numbers("sites") if n <= round), default=round)
        settled = archive.read(self._path("sites", since), "checkpoint")
        if not {"federation", "notes"} <= set(stored.settings):
            raise InputError(f"{path} holds no round.")
        state = from_stored(Federation, str(path), settled, stored.member("federation"))
        self._settled = {}
        self._remember(round)
        return state, from_stored(notes, str(path), stored.member("notes"))

    def undo_after(self, round: int) -> None:
        """Move later rounds to `undone`, newest first, so that a kill leaves a whole history."""
        later = [(n, kind) for kind in ("sites", "round") for n in self._numbers(kind) if n > round]
        if later:
            undone = self.folder / "undone"
            shutil.rmtree(undone, ignore_errors=True)
            private_folder(undone)
            for number, kind in sorted(later, key=lambda file: (-file[0], file[1])):
                path = self._path(kind, number)
                path.rename(undone / path.name)

    def disturbed(self) -> bool:
        """Whether another process has moved or rewritten the round last saved or loaded here."""
        return self._newest is not None and stamp(self._newest[0]) != self._newest[1]

    def _remember(self, round: int) -> None:
        path = self._path("round", round)
        self._newest = path, stamp(path)

    def _thin_out(self, newest: int) -> None:
        settled, needed = self._numbers("sites"), set()
        for round in self.rounds():
            if is_kept(round, newest):
                needed.add(bisect_right(settled, round) - 1)
            else:
                self._path("round", round).unlink()
        for position in set(range(len(settled))) - needed:
            self._path("sites", settled[position]).unlink()

    def _write(self, kind: str, number: int, stored: archive.Stored) -> None:
        archive.write(self._path(kind, number), "checkpoint", stored, secret=True)

    def _path(self, kind: str, number: int) -> Path:
        return self.folder / f"{kind}-{number:09}"

    def _numbers(self, kind: str) -> list[int]:
        return numbered(self.folder, kind)


def is_kept(round: int, newest: int) -> bool:
    """The recent rounds, then every 10th, every 100th and so on, 30 of each."""
    spacing = 10 ** (len(str(round)) - len(str(round).rstrip("0")))
    return newest - round < max(RECENT_ROUNDS, _OF_EACH_TENFOLD * spacing)
