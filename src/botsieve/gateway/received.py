"""The shared network, the catalogue and the shared peers that a gateway has been sent."""

from pathlib import Path

from ..deployment import log
from ..federation.messages import Publish
from ..site_state.own_model import CATALOGUE, FEDERATION, NETWORK
from ..site_state.shared_peers import PEERS
from ..storage.files import replacing
from ..storage.folders import private_folder
from ..storage.reloading import Reloader
from ..transport import wire


class Received:
    def __init__(self, state: Path) -> None:
        self._state = state
        self._fingerprints: dict[str, Reloader[str]] = {}

    def keep(self, published: Publish) -> None:
        """A part that is empty has not changed."""
        private_folder(self._state, FEDERATION)
        if published.model:
            self._write(NETWORK, published.model)
            log.info("Took the model of round %d.", published.round)
        if published.catalogue:
            self._write(CATALOGUE, published.catalogue)
            log.info("Took a new catalogue of attacks.")

    def keep_peers(self, published: bytes) -> None:
        """As they came, for their fingerprint. Detection checks each entry as it reads them."""
        private_folder(self._state, FEDERATION)
        self._write(PEERS, published)
        log.info("Took the peers that sites have shared.")

    def fingerprint(self, name: str) -> str:
        """Of a file in the state folder. Empty if there is none, so that it is sent again."""
        if name not in self._fingerprints:
            self._fingerprints[name] = Reloader(
                [self._state / name],
                lambda: wire.fingerprint(data) if (data := self.read(name)) else "",
                log.warning,
            )
        self._fingerprints[name].refresh()
        return self._fingerprints[name].current

    def read(self, name: str) -> bytes:
        try:
            return (self._state / name).read_bytes()
        except OSError:
            return b""

    def _write(self, name: str, data: bytes) -> None:
        with replacing(self._state / name, secret=True) as file:
            file.write(data)
