"""Gets the current shared network and the current catalogue to the gateways."""

import time

from ..federation.messages import Publish
from ..federation.replies import ask
from ..transport import wire
from ..transport.presence import Presence
from .cohort import RemoteCohort

_RETRY_SECONDS = 10


class Publisher:
    """A gateway is sent only what it lacks, since the network changes far more often."""

    def __init__(self, cohort: RemoteCohort) -> None:
        self._cohort = cohort
        self._round, self._model, self._catalogue = 0, b"", b""
        self._model_print = self._catalogue_print = ""
        self._offered: dict[str, float] = {}

    def replace(self, model: Publish) -> None:
        self._round, self._model, self._offered = model.round, model.model, {}
        self._model_print = wire.fingerprint(model.model)

    def replace_catalogue(self, catalogue: bytes) -> None:
        self._catalogue, self._offered = catalogue, {}
        self._catalogue_print = wire.fingerprint(catalogue)

    def is_current(self, presence: Presence) -> bool:
        published = self._model and self._catalogue_print
        return bool(published) and not any(self._lacked(presence, with_model=True))

    def deliver(self, *, with_model: bool = True) -> None:
        """To each gateway that is online and says that it holds another."""
        now, presences, requests = time.monotonic(), self._cohort.reachable(), {}
        for site, presence in presences.items():
            lacked = self._lacked(presence, with_model)
            if any(lacked) and now >= self._offered.get(site, 0):
                requests[site] = Publish(self._round, *lacked)
        self._offered |= dict.fromkeys(requests, now + _RETRY_SECONDS)
        for site in ask(self._cohort, requests).replies:
            if not requests[site].model:  # which is then not kept waiting
                del self._offered[site]
            if requests[site].model:
                presences[site].model = self._model_print
            if requests[site].catalogue:
                presences[site].catalogue = self._catalogue_print

    def _lacked(self, presence: Presence, with_model: bool) -> tuple[bytes, bytes]:
        model = with_model and presence.model != self._model_print
        catalogue = presence.catalogue != self._catalogue_print
        return self._model if model else b"", self._catalogue if catalogue else b""
