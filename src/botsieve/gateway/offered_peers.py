"""The only addresses and names that leave a site: those of marks made with `--share-peers`."""

from pathlib import Path

from ..deployment import log
from ..site_state.marks import MARKS, read_marks
from ..site_state.shared_peers import MOST_OF_A_SITE
from ..storage.reloading import Reloader
from ..transport import wire


class OfferedPeers:
    def __init__(self, state: Path) -> None:
        self._peers = Reloader([state / MARKS], lambda: _offered(state), log.warning)

    def __call__(self) -> tuple[str, ...]:
        """Those of the newest marks first."""
        self._peers.refresh()
        return self._peers.current

    def token(self) -> str:
        """It changes when they do, and is empty if there are none."""
        return wire.fingerprint(" ".join(peers).encode()) if (peers := self()) else ""


def _offered(state: Path) -> tuple[str, ...]:
    marks = read_marks(state) if state.is_dir() else []
    marks = [mark for mark in marks if mark.verdict.share_peers and not mark.benign]
    peers = dict.fromkeys(peer for mark in reversed(marks) for peer in mark.verdict.outside_peers)
    return tuple(peers)[:MOST_OF_A_SITE]
