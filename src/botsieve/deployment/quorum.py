"""How many sites must be online for training to begin, and to go on."""

import time

GATHER_SECONDS = 4.0  # longer than a gateway waits between two tries


class Quorum:
    """`to_begin` and `to_go_on` give the reason to wait, if there is one."""

    def __init__(self, min_sites: int | None) -> None:
        self._min_sites = min_sites
        self._begun, self._online, self._last_arrival = False, 0, 0.0

    @property
    def gathering(self) -> bool:
        """Whether sites are still arriving, before training has begun."""
        return not self._begun and time.monotonic() < self._last_arrival + GATHER_SECONDS

    def to_begin(self, online: int, members: int, invited: int) -> str | None:
        if self._begun:
            return None
        if online > self._online:
            self._last_arrival = time.monotonic()
        self._online = online
        if reason := _shortfall(online, self._min_sites or _half(members or invited)):
            return reason
        # Sites that are started together should begin together.
        if online < invited and self.gathering:
            return "waiting a moment for more sites"
        self._begun = True
        return None

    def to_go_on(self, ready: int, members: int) -> str | None:
        """A few sites, left alone by an outage, must not take the model over."""
        half = _half(members)
        return _shortfall(ready, min(half, self._min_sites or half))


def _half(count: int) -> int:
    return max(1, (count + 1) // 2)


def _shortfall(ready: int, needed: int) -> str | None:
    if ready >= needed:
        return None
    return f"waiting for sites: {ready or 'none'} online and able to train, of {needed} needed"
