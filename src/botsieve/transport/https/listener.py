"""The coordinator's one port: TLS and HTTP, on a thread of their own."""

import asyncio
import resource
import socket
import ssl
import threading
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import uvloop
from uvicorn.protocols.http.h11_impl import H11Protocol

from ...errors import InputError
from ...web.accepting import BoundedServer, configured
from .hub import Hub
from .sessions import Connection
from .site_certificates import proven_key

T = TypeVar("T")

STRANGER_SECONDS = 20.0  # for a connection that proves no admitted key, whatever it sends
# And one more for each site. It too is a stranger until its handshake ends, and after a restart
# all dial at once.
MOST_STRANGERS = 1024
_UNSENT_BYTES = 64 << 10


class _HttpConnection(H11Protocol):
    """uvicorn tells an application neither of a caller's certificate, nor of its hanging up."""

    is_admitted = False

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        transport.set_write_buffer_limits(_UNSENT_BYTES)
        self._connection = Connection(transport, proven_key(transport.get_extra_info("peercert")))
        self._connection.cut_off_in(STRANGER_SECONDS)
        self.app_state = {"connection": self._connection}
        self.is_admitted = cast(Hub, self.config.app).connected(self._connection)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._connection.keep()
        cast(Hub, self.config.app).hung_up(self._connection)


class Listener:
    def __init__(
        self, hub: Hub, address: str, port: int, certificate: Path, deadline: float
    ) -> None:
        self._certificate = certificate
        most_files = _allow_many_connections()
        config = configured(
            hub,
            _HttpConnection,
            ssl_certfile=certificate,
            timeout_keep_alive=int(deadline) + 60,
            timeout_graceful_shutdown=1,
        )
        config.load()
        assert config.ssl
        self._tls = config.ssl
        self._tls.minimum_version = ssl.TLSVersion.TLSv1_3
        self._tls.load_verify_locations(cadata=hub.issuer.pem)
        self._tls.verify_mode = ssl.CERT_OPTIONAL  # a gateway first calls without, to fetch one
        self._tls.num_tickets = 0  # no session is resumed, so each connection proves its key
        bound = _bind(address, port)
        self._server = BoundedServer(
            config,
            bound,
            self._tls,
            most_strangers=lambda: min(MOST_STRANGERS + hub.site_count, most_files // 2),
            is_known=lambda made: made.is_admitted,
        )
        # asyncio's own loop fills a buffer of 256 kB for every connection, even a stranger's.
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._run, args=[bound], daemon=True)
        self._thread.start()

    def call(self, work: Coroutine[Any, Any, T]) -> T:
        """Run this on the server's event loop, and wait for it."""
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def reload_certificate(self) -> None:
        self._loop.call_soon_threadsafe(self._tls.load_cert_chain, self._certificate)

    def close(self) -> None:
        self._server.should_exit = True
        self._thread.join()

    def _run(self, bound: socket.socket) -> None:
        with bound, asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._server.serve())


def _allow_many_connections() -> int:
    """Each site holds one, and a shell's usual limit is 1,024 open files. Returns the new limit."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS states no limit, and has one
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def _bind(address: str, port: int) -> socket.socket:
    both = not address and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in address else socket.AF_INET
    try:
        return socket.create_server((address, port), family=family, dualstack_ipv6=both)
    except OSError as error:
        raise InputError(f"Cannot listen on port {port}: {error.strerror}.") from error
