"""Sending Flower messages so that no node's reply can end the run."""

import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass

from flwr.app import Message
from flwr.serverapp import Grid

from ..errors import printable
from ..federation.messages import Failure

POLL_SECONDS = 0.25
PULL_SECONDS = 2.0  # after which a pull is left to go on by itself


@dataclass
class Awaited:
    """A message that was sent, and in the end its reply."""

    id: str
    seconds: float
    ends: float  # on the monotonic clock
    outcome: Message | Failure | None = None
    _pulling: threading.Thread | None = None
    _pulled: Message | Failure | None = None

    def look(self, grid: Grid) -> None:
        """On a thread, because Flower waits minutes for the rest of a reply that is half sent."""
        if self.outcome is not None:
            return
        if not (self._pulling and self._pulling.is_alive()) and self._pulled is None:
            self._pulling = threading.Thread(target=self._pull, args=[grid], daemon=True)
            self._pulling.start()
            self._pulling.join(PULL_SECONDS)
        self.outcome = self._pulled
        if self.outcome is None and time.monotonic() >= self.ends:
            self.outcome = self._late()

    def _pull(self, grid: Grid) -> None:
        """One message a call, because a reply that Flower cannot decode fails the whole call."""
        try:
            reply = next(iter(grid.pull_messages([self.id])), None)
        except Exception as error:  # Flower names no class for it
            self._pulled = Failure(f"Flower cannot decode its reply ({type(error).__name__})")
            return
        if reply is None or not reply.has_error():
            self._pulled = reply
        elif time.monotonic() >= self.ends:
            self._pulled = self._late()
        else:
            self._pulled = Failure(f"Flower reports: {excerpt(reply.error.reason)}")

    def _late(self) -> Failure:
        return Failure(f"it did not answer within {self.seconds:g} s")


def send(grid: Grid, messages: Iterable[Message], seconds: float) -> list[Awaited]:
    """In the order of `messages`. Each expires at its deadline, so no node works on it later."""
    messages, ends = list(messages), time.monotonic() + seconds
    for message in messages:
        message.metadata.ttl = seconds
    ids = list(grid.push_messages(messages)) or [""] * len(messages)
    unsent = Failure("the SuperLink did not take the message for it")
    return [Awaited(id, seconds, ends, None if id else unsent) for id in ids]


def wait(grid: Grid, sent: Iterable[Awaited]) -> None:
    """Until each has its outcome."""
    waiting = list(sent)
    while waiting := [each for each in waiting if each.outcome is None]:
        time.sleep(POLL_SECONDS)
        for each in waiting:
            each.look(grid)


def excerpt(text: str | None) -> str:
    """Of a node's own words, for a log."""
    return printable((text or "")[:300])[:300]
