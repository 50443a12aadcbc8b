"""When a connection on an interface is reported before it has ended. Times are in milliseconds.

Pieces come quickly at first, since it takes several flagged flows to raise an alert. Later they
are rare unless much is sent, so that a device's lasting connection to its maker adds few flows.
"""

import numpy as np

from .compiled import Record, helper
from .table import NEVER, end_hash

# Open connections are counted by a hash of the address at either end. Where two addresses share
# a counter, a brief exchange is at worst reported early.
COUNTERS = 1 << 20
_EARLY_PIECE, _YOUNG, _BUSY_PIECE = 8_000, 56_000, 30_000
_BURST = 2_000  # packets this close are one exchange, which is not to be cut
_FLOOD_ONSET, _BUSY = 100, 1000  # packets in a piece
_MANY = 100  # open connections of one address


@helper
def count_open(open_at: np.ndarray, secret: np.ndarray, connection: Record, change: int) -> int:
    """Return the count of the busier of its two addresses."""
    most = 0
    for side in range(2):
        counter = end_hash(secret, connection.high[side], connection.low[side], 0) % COUNTERS
        open_at[counter] += change
        most = max(most, open_at[counter])
    return most


@helper
def plan_piece(connection: Record) -> None:
    """After each packet."""
    wait = age = connection.reported - connection.first
    if age < _YOUNG:
        wait = _EARLY_PIECE
    elif connection.packets[0] + connection.packets[1] >= _BUSY:
        wait = _BUSY_PIECE
    due = max(connection.reported + wait, connection.last + _BURST)
    connection.piece_at = min(connection.piece_at, due)


@helper
def cannot_wait(connection: Record, now: int, open_at_address: int) -> bool:
    """Whether a piece that has come due is to be reported. If not, it may be planned again."""
    sent, returned = connection.packets[0], connection.packets[1]
    may_wait = now + _EARLY_PIECE < connection.reported + _YOUNG
    if may_wait and not returned and _FLOOD_ONSET <= sent < _BUSY:
        # A flood is known by the packets of one flow, so a slow one is given time.
        connection.piece_at = now + _EARLY_PIECE
        return False
    connection.piece_at = NEVER
    # One brief exchange is left whole, since its answer may yet come, unless in a flood.
    is_brief = connection.last - connection.first <= _BURST and sent + returned < _BUSY
    return not is_brief or open_at_address >= _MANY


@helper
def begin_piece(connection: Record, now: int) -> None:
    connection.since, connection.reported, connection.piece_at = connection.last, now, NEVER
    for side in range(2):
        connection.packets[side] = connection.payload_bytes[side] = connection.ip_bytes[side] = 0
