"""What the coordinator's server knows of each site, and has under way with it."""

import asyncio
import math
import secrets
from dataclasses import dataclass, field

from ...federation.messages import Failure
from ..presence import Presence

PARTING_SECONDS = 5.0  # for a connection that is no longer wanted to hear why


class Connection:
    def __init__(self, transport: asyncio.Transport, key: str) -> None:
        self.key = key  # the fingerprint of the key that the caller has proven; empty if none
        self._transport = transport
        self._timer: asyncio.TimerHandle | None = None

    def cut_off_in(self, seconds: float) -> None:
        self.keep()
        self._timer = asyncio.get_running_loop().call_later(seconds, self._transport.abort)

    def keep(self) -> None:
        if self._timer:
            self._timer.cancel()


@dataclass
class PendingRequest:
    """It awaits a reply of at most `limit` bytes, which must quote its `id`."""

    payload: bytes
    limit: int
    outcome: asyncio.Future[bytes | Failure] = field(default_factory=asyncio.Future)
    id: str = field(default_factory=secrets.token_hex)


@dataclass
class SiteSession:
    """One site's key, and what is under way with it."""

    key: str  # public, as PEM
    presence: Presence = field(default_factory=Presence)
    connection: Connection | None = None
    parting: Connection | None = None  # the one before it
    pending: PendingRequest | None = None
    poll: asyncio.Future[None] | None = None

    def move_to(self, connection: Connection | None) -> None:
        """One connection a site, and one that is parting, bound what it can tie up."""
        if self.parting:
            self.parting.cut_off_in(0)
        self.parting, self.connection = self.connection, connection
        if self.parting:
            self.parting.cut_off_in(PARTING_SECONDS)
        if connection:
            connection.keep()
        self.end_poll()

    def go_offline(self, reason: str) -> None:
        self.presence.lease = -math.inf
        self.end_request(Failure(reason))
        self.end_poll()

    def end_request(self, outcome: bytes | Failure) -> None:
        if self.pending:
            self.pending.outcome.set_result(outcome)
            self.pending = None

    def end_poll(self) -> None:
        if self.poll:
            self.poll.set_result(None)
            self.poll = None
