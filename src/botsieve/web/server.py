"""Runs an application under uvicorn, on a thread of its own."""

import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from .accepting import BoundedServer, configured

# Detection may share this process, and strangers must not use up its file descriptors.
MOST_CONNECTIONS, LONGEST_CONNECTION = 128, 300.0
FIRST_REQUEST_SECONDS = 10.0


class _Connection(H11Protocol):
    """uvicorn would wait for ever for a request that never ends."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._timers = (
            self.loop.call_later(FIRST_REQUEST_SECONDS, lambda: self.cycle or transport.abort()),
            self.loop.call_later(LONGEST_CONNECTION, self.shutdown),
            self.loop.call_later(LONGEST_CONNECTION + FIRST_REQUEST_SECONDS, transport.abort),
        )

    def connection_lost(self, exc: Exception | None) -> None:
        for timer in self._timers:
            timer.cancel()
        super().connection_lost(exc)


@contextmanager
def running(app: ASGIApp, bound: socket.socket, tls: ssl.SSLContext | None) -> Iterator[None]:
    config = configured(app, _Connection, timeout_graceful_shutdown=2)
    server = BoundedServer(config, bound, tls, lambda: MOST_CONNECTIONS)
    thread = threading.Thread(target=server.run, name="http", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()
