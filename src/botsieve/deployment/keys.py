"""What a running coordinator admits, following `invite`, `revoke` and `approve` at once."""

import threading
from collections.abc import Mapping

from ..errors import InputError
from ..federation.disk import stamp
from . import log
from .folder import Folder


class AdmittedKeys:
    """Call it for each site's public key. It returns the same object until they change."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._stamp = stamp(folder.roster)
        self._read()

    def _read(self) -> None:
        roster = self._folder.read_roster()
        self._keys, self.approvals = roster.keys, roster.approvals

    def __call__(self) -> Mapping[str, str]:
        with self._lock:
            if (found := stamp(self._folder.roster)) != self._stamp:
                self._stamp = found
                try:
                    self._read()
                except InputError as error:
                    log.error("Keeping the list of sites read before. %s", error)
            return self._keys
