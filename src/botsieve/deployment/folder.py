"""Where a coordinator keeps what."""

import threading
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Self

from ..errors import InputError
from ..storage.folders import check_owner
from ..storage.locks import waiting_for
from ..storage.reloading import Reloader
from . import log
from .documents import Roster

MODEL = "model.botsieve"


class Folder:
    def __init__(self, path: str | Path) -> None:
        self.path = root = Path(path)
        self.settings = root / "settings.json"
        self.roster = root / "sites.json"
        self.status = root / "status.json"
        self.model = root / MODEL
        self.peers = root / "peers.json"  # that sites have shared
        self.incidents = root / "incidents"  # a file for each site that reports them
        self.checkpoints = root / "checkpoints"
        self.authority = root / "authority.pem"  # each PEM file holds a key and its certificate
        self.certificate = root / "server.pem"
        self.serving = root / "serve.lock"

    @classmethod
    def existing(cls, path: str | Path) -> Self:
        folder = cls(path)
        if not folder.settings.is_file():
            raise InputError(f"{path} holds no federation. Make one with `federation init`.")
        return folder

    def changing(self) -> AbstractContextManager[None]:
        """Held for every write in the folder, so that commands, `serve` and backups take turns."""
        # A revocation that the service could not read would not take effect.
        if self.settings.exists():
            check_owner(self.settings)
        return waiting_for(self.path / "change.lock")

    def read_roster(self) -> Roster:
        return Roster.read(self.roster)


class CurrentRoster:
    """The roster as a running coordinator sees it, following `invite`, `revoke` and `approve`.

    Call it from any thread. It returns the same object until the file changes.
    """

    def __init__(self, folder: Folder) -> None:
        self._lock = threading.Lock()
        self._roster = Reloader(
            [folder.roster],
            folder.read_roster,
            lambda error: log.error("Keeping the list of sites read before. %s", error),
        )

    def __call__(self) -> Roster:
        with self._lock:
            self._roster.refresh()
            return self._roster.current
