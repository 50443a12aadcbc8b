"""Gets the current model to the gateways."""

import time

from ..federation.asking import ask
from ..federation.messages import Publish
from . import wire
from .cohort import FlowerCohort

_RETRY_SECONDS = 10


class Publisher:
    def __init__(self, cohort: FlowerCohort) -> None:
        self._cohort = cohort
        self._current: Publish | None = None
        self._offered: dict[str, float] = {}
        self.fingerprint = ""

    def replace(self, model: Publish) -> None:
        self._current, self._offered = model, {}
        self.fingerprint = wire.fingerprint(model.model)

    def deliver(self) -> None:
        """To each gateway that is online and says that it holds another."""
        now = time.monotonic()
        lacking = {
            site: presence
            for site, presence in self._cohort.reachable().items()
            if presence.model != self.fingerprint and now >= self._offered.get(site, 0)
        }
        if self._current and lacking:
            self._offered |= dict.fromkeys(lacking, now + _RETRY_SECONDS)
            for site in ask(self._cohort, dict.fromkeys(lacking, self._current)).replies:
                lacking[site].model = self.fingerprint
