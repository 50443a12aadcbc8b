"""What the coordinator's server knows of each site, and has under way with it."""

import asyncio
import math
import time
from dataclasses import dataclass
from typing import Any

from ...federation.messages import Failure


@dataclass
class Presence:
    """What a gateway's calls have shown."""

    last_seen: float = 0.0
    lease: float = -math.inf  # on the monotonic clock
    rows: str = ""
    model: str = ""
    catalogue: str | None = None  # None from a gateway that cannot take one
    own_model: bool = False
    offer: str | None = None  # None from a gateway that cannot share peers
    peers: str = ""

    @property
    def online(self) -> bool:
        return time.monotonic() < self.lease

    @property
    def news(self) -> tuple[object, ...]:
        return self.rows, self.model, self.catalogue, self.own_model, self.offer, self.peers


@dataclass
class PendingRequest:
    """A Flower message that awaits a reply of at most `limit` bytes."""

    message: Any
    limit: int
    outcome: asyncio.Future[bytes | Failure]


@dataclass
class Session:
    """One site's key, and what is under way with it."""

    key: bytes
    node_id: int
    presence: Presence
    peer: object = None  # the address and port from which it last called
    pending: PendingRequest | None = None
    poll: asyncio.Future[bool] | None = None  # ends true if a newer call takes its place

    def end_request(self, outcome: bytes | Failure) -> None:
        if self.pending:
            self.pending.outcome.set_result(outcome)
            self.pending = None

    def end_poll(self, replaced: bool = False) -> None:
        if self.poll:
            self.poll.set_result(replaced)
            self.poll = None
