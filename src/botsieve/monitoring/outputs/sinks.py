"""Where alerts go."""

import select
import sys
from collections.abc import Callable
from contextlib import suppress

from ..alerts import Alert


class Sink:
    """Takes alerts in order. After an OSError it gets again all that it has not confirmed."""

    name = "output"  # by which the store remembers what it has had
    label = "the output"  # for messages
    reconnects = False  # whether there is any point in going on after a broken pipe

    def send(self, alert: Alert) -> None:
        raise NotImplementedError

    def flush(self, *, ending: bool) -> None:
        """It has been sent all that there is for now."""

    def confirm(self, *, ending: bool) -> bool:
        """Return whether all that was sent has arrived. It is also called while there is nothing
        to send, so that a receiver which has gone is noticed."""
        return True

    def close(self) -> None:
        pass


class Gathering(Sink):
    """A sink that batches: `send` only collects alerts, and `flush` delivers them.

    It keeps what it has collected through an error, so the outbox sends it nothing twice in a run.
    """

    reconnects = True
    # The outbox's answer to how severe an incident was in the alerts that this sink has confirmed,
    # in any run; 0 if there were none.
    worst_delivered: Callable[[str], int] = staticmethod(lambda incident: 0)


def cause_of(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error)


class Callback(Sink):
    """A user's function. It is called on the thread that called `detect`, which gets its errors."""

    def __init__(self, function: Callable[[Alert], object]) -> None:
        self._function = function

    def send(self, alert: Alert) -> None:
        self._function(alert)


class StandardOutput(Sink):
    label = "standard output"

    def __init__(self, line_of: Callable[[Alert], str]) -> None:
        self._line_of = line_of
        self._unflushed: Alert | None = None

    def send(self, alert: Alert) -> None:
        # After a failed flush, the buffer still holds the rest of that line.
        if alert != self._unflushed:
            sys.stdout.write(self._line_of(alert) + "\n")  # one write, so never half
        self._unflushed = alert
        sys.stdout.flush()
        self._unflushed = None

    def confirm(self, *, ending: bool) -> bool:
        events = []
        with suppress(AttributeError, ValueError, OSError):  # a stream that is no file
            poll = select.poll()
            poll.register(sys.stdout, 0)
            events = poll.poll(0)
        if any(event & select.POLLERR for _, event in events):
            raise BrokenPipeError("its reader has gone")
        return True
