"""When a live run saves its state, if no alert has made it do so.

Only work is at stake, since what was read after a save is read again after a kill. A large site's
state is many megabytes, and a gateway's memory card bears only so much writing.
"""

_SOONEST, _LATEST = 5.0, 300.0  # seconds
_BYTES_A_SECOND = 25_000  # some 2 GB a day
_BURST = 100_000_000  # bytes, so that a start, or news after a quiet time, shows at once
_MOST_FLOWS = 200_000  # which a collector keeps on disk until they are saved


class SavePace:
    """Times are in seconds, by any one clock."""

    def __init__(self, now: float, flows: int) -> None:
        self._time, self._flows, self._allowance = now, flows, float(_BURST)

    def is_due(self, now: float, flows: int) -> bool:
        """`flows` is the count of all that have been read."""
        waited = now - self._time
        is_afforded = self._allowance + waited * _BYTES_A_SECOND >= 0
        is_urgent = waited >= _LATEST or flows - self._flows >= _MOST_FLOWS
        return waited >= _SOONEST and (is_afforded or is_urgent)

    def saved(self, now: float, flows: int, size: int) -> None:
        earned = min(self._allowance + (now - self._time) * _BYTES_A_SECOND, _BURST)
        # No debt is carried, or a storm of alerts would slow the saves long after it.
        self._time, self._flows, self._allowance = now, flows, max(earned, 0) - size
