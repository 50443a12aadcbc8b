"""A uvicorn server that bounds the connections of strangers, from before their TLS handshake.

uvicorn's own limit counts a connection only after the handshake, and then refuses the newest, so
that anybody could lock everybody out. Here a newcomer always gets in, and the oldest connection of
the address that holds the most gives way. A flood from one address thus displaces only itself.
"""

import asyncio
import socket
import ssl
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import Any

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

_PAUSE_SECONDS = 0.05  # after a failure to accept, as when the process has no file to spare


class Strangers:
    """The open connections that have proven nothing. `most` says for how many there is room."""

    def __init__(self, most: Callable[[], int]) -> None:
        self._most = most
        self._origins: dict[socket.socket, str] = {}  # the oldest first

    def add(self, connection: socket.socket, address: str) -> None:
        self._origins[connection] = _origin(address)
        if len(self._origins) > (most := self._most()):
            self._origins = {each: at for each, at in self._origins.items() if each.fileno() >= 0}
        if len(self._origins) > most:
            ((busiest, _),) = Counter(self._origins.values()).most_common(1)
            oldest = next(each for each, at in self._origins.items() if at == busiest)
            self.discard(oldest)
            with suppress(OSError):  # the event loop then sees its end, at any stage, and closes it
                oldest.shutdown(socket.SHUT_RDWR)

    def discard(self, connection: socket.socket) -> None:
        self._origins.pop(connection, None)


def configured(app: Any, http: type[H11Protocol], **options: Any) -> uvicorn.Config:
    """Plain HTTP, with no log and no trust in a proxy's headers.

    h11 also bounds the size of headers, which httptools does not.
    """
    return uvicorn.Config(
        app,
        interface="asgi3",
        http=http,
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="critical",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        **options,
    )


class BoundedServer(uvicorn.Server):
    """`is_known` is asked of a connection's protocol after the handshake, and may exempt it."""

    def __init__(
        self,
        config: uvicorn.Config,
        bound: socket.socket,
        tls: ssl.SSLContext | None,
        most_strangers: Callable[[], int],
        is_known: Callable[[Any], bool] = lambda _: False,
    ) -> None:
        super().__init__(config)
        self._bound, self._strangers, self._is_known = bound, Strangers(most_strangers), is_known
        self._tls = tls
        self._tasks: set[asyncio.Task[None]] = set()
        # Connections inherit this. Without it, each answer's body waits 40 ms behind its headers.
        bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        bound.listen(config.backlog)
        bound.setblocking(False)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup([])
        self._tasks.add(asyncio.create_task(self._accept()))

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks)
        await super().shutdown([self._bound])

    async def _accept(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            try:
                connection, (address, *_) = await loop.sock_accept(self._bound)
            except OSError:
                await asyncio.sleep(_PAUSE_SECONDS)
                continue
            self._strangers.add(connection, address)
            self._tasks.add(task := asyncio.create_task(self._take(connection)))
            task.add_done_callback(self._tasks.discard)
            await asyncio.sleep(0)  # so that a flood leaves the others their turn

    async def _take(self, connection: socket.socket) -> None:
        kind: Any = self.config.http_protocol_class
        protocol = kind(config=self.config, server_state=self.server_state, app_state={})
        loop = asyncio.get_running_loop()
        with suppress(OSError):  # a handshake that fails is the caller's affair
            await loop.connect_accepted_socket(lambda: protocol, connection, ssl=self._tls)
            if self._is_known(protocol):
                self._strangers.discard(connection)


def _origin(address: str) -> str:
    """One IPv6 host may have a whole /64 to call from."""
    parsed = ip_address(address.partition("%")[0])
    if parsed.version == 4:
        return address
    return str(parsed.ipv4_mapped or ip_network((parsed, 64), strict=False))
