"""When to take in the sites that are new, or have new rows."""

import time

from ..errors import InputError
from .cohort import RemoteCohort
from .documents import Roster
from .learning import Learning

PAUSE_SECONDS = 10.0  # between two enrolments of one site


class Enroller:
    def __init__(self, cohort: RemoteCohort) -> None:
        self._cohort = cohort
        self._next: dict[str, float] = {}
        self._next_of_any = 0.0
        self.fault: str | None = None  # why the federation cannot start

    def enrol(self, learning: Learning, roster: Roster) -> None:
        now, known, keys = time.monotonic(), learning.tokens, roster.keys
        tokens = {
            site: presence.rows
            for site, presence in self._cohort.reachable().items()
            if site in keys and presence.rows != known.get(site) and now >= self._next.get(site, 0)
        }
        if not tokens or now < self._next_of_any:
            return
        self._next |= dict.fromkeys(tokens, now + PAUSE_SECONDS)
        try:
            learning.enrol(self._cohort, tokens, keys)
            self.fault = None
        except InputError as error:
            if learning.state:
                raise
            self.fault = f"waiting for sites that can train: {error}"
        # As long again is left for training, however many sites keep bringing rows.
        self._next_of_any = 2 * time.monotonic() - now
