"""The coordinator's end of the calls. All of its state is touched from one event loop."""

import asyncio
import time
from base64 import b64decode
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Protocol

from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from ...errors import InputError
from ...federation.messages import Failure
from ..presence import Presence
from ..wire import MAX_REQUEST_BYTES, fingerprint
from . import protocol
from .sessions import Connection, PendingRequest, SiteSession
from .site_certificates import Issuer

_LEASE_SECONDS = 30  # a gateway that is between two calls for longer is taken to be gone
_SMALL_CALL_BYTES = 4096
_PIECE_BYTES = 32 << 10
_UNKNOWN = "the key is unknown or revoked"


class Admitted(Protocol):
    @property
    def keys(self) -> Mapping[str, str]:
        """The public key of each site that may take part, as PEM."""


class Hub:
    """An ASGI application. `roster` is asked at each call, so a revocation holds at once."""

    def __init__(self, roster: Callable[[], Admitted], on_change: Callable[[], None]) -> None:
        self._roster, self._on_change, self.issuer = roster, on_change, Issuer()
        self._stopping = False
        self._admitted: Admitted | None = None
        self._sessions: dict[str, SiteSession] = {}
        self._by_key: dict[str, SiteSession] = {}  # by its fingerprint
        self._routes = {
            protocol.CERTIFICATE: self._certify,
            protocol.WORK: self._hand_out_work,
            protocol.REPLY: self._take_reply,
            "/v1/fleet/activate-node": self._ask_to_upgrade,
        }
        self._admit()

    @property
    def site_count(self) -> int:
        return len(self._sessions)

    def presences(self) -> dict[str, Presence]:
        """Safe from any thread, since `_sessions` is replaced and never edited."""
        return {name: session.presence for name, session in self._sessions.items()}

    async def exchange(
        self, payloads: Mapping[str, tuple[bytes, int]], deadline: float
    ) -> dict[str, bytes | Failure]:
        """Hand each site its payload, and collect replies of at most the size given with it."""
        self._admit()
        sessions = {name: self._sessions[name] for name in payloads if name in self._sessions}
        outcomes = {}
        for name, session in sessions.items():
            session.pending = PendingRequest(*payloads[name])
            outcomes[name] = session.pending.outcome
            session.end_poll()
            if not session.presence.online:
                session.go_offline("it went offline")
        waiting, ends = set(outcomes.values()), time.monotonic() + deadline
        while waiting and (left := ends - time.monotonic()) > 0:
            _, waiting = await asyncio.wait(waiting, timeout=min(left, 1))
            self._admit()
        for session in sessions.values():
            if session.pending:
                session.go_offline(f"it did not answer within {deadline:g} s")
        return {name: outcome.result() for name, outcome in outcomes.items()}

    def connected(self, connection: Connection) -> bool:
        """Whether it is that of an admitted site."""
        self._admit()
        if session := self._by_key.get(connection.key):
            session.move_to(connection)
        return session is not None

    def hung_up(self, connection: Connection) -> None:
        """A gateway keeps one connection, so its closing tells of a death at once."""
        session = self._by_key.get(connection.key)
        if session and session.connection is connection:
            session.connection = None
            session.go_offline("it went offline")
            self._on_change()

    async def release(self) -> None:
        """End what is held open, so that the server can stop."""
        self._stopping = True
        for session in self._sessions.values():
            session.go_offline("the coordinator stopped")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            route = self._routes.get(scope["path"])
            if route is None or request.method != "POST":
                raise HTTPException(404)
            if self._stopping:
                raise HTTPException(503, "it is stopping")
            response = await route(request)
        except HTTPException as refusal:
            response = _last_word(refusal.detail, refusal.status_code)
        except ClientDisconnect:
            return
        head = {"status": response.status_code, "headers": response.raw_headers}
        await send({"type": "http.response.start", **head})
        # In pieces, since TLS keeps for each connection a buffer as large as its largest write.
        for start in range(0, len(response.body), _PIECE_BYTES):
            piece = response.body[start : start + _PIECE_BYTES]
            await send({"type": "http.response.body", "body": piece, "more_body": True})
        await send({"type": "http.response.body"})

    def _caller(self, request: Request) -> SiteSession:
        """Settled by the handshake, and so by nothing that the request says."""
        self._admit()
        connection = request.state.connection
        if not connection.key:
            raise HTTPException(401, "the caller has shown no certificate")
        if (session := self._by_key.get(connection.key)) is None:
            raise HTTPException(403, _UNKNOWN)
        if session.connection is not connection:
            raise HTTPException(409, "another gateway is using this invitation")
        session.presence.last_seen, session.presence.outdated = time.time(), False
        return session

    async def _certify(self, request: Request) -> Response:
        key = (await _read(request, _SMALL_CALL_BYTES)).decode(errors="replace")
        self._admit()
        with suppress(KeyError, InputError):
            return _last_word(self.issuer.issue(self._by_key[key].key), 200)
        raise HTTPException(403, _UNKNOWN)

    async def _ask_to_upgrade(self, request: Request) -> Response:
        """A gateway of 0.2.0 logs this text. The key that it states serves only as a hint."""
        self._admit()
        with suppress(KeyError, ValueError):
            key = b64decode(request.headers["flwr-public-key"])
            presence = self._by_key[fingerprint(key)].presence
            presence.outdated = not presence.online
        raise HTTPException(
            426, "it has been upgraded, so upgrade botsieve here too. The invitation stays valid"
        )

    async def _hand_out_work(self, request: Request) -> Response:
        self._caller(request)
        try:
            news = protocol.News.model_validate_json(await _read(request, _SMALL_CALL_BYTES))
        except ValidationError:
            raise HTTPException(400, "it cannot be decoded") from None
        session = self._caller(request)
        presence = session.presence
        changed = not presence.online or any(getattr(presence, k) != v for k, v in news)
        vars(presence).update(news)
        presence.lease = time.monotonic() + protocol.HOLD_SECONDS + _LEASE_SECONDS
        if changed:
            self._on_change()
        if not session.pending:
            session.poll = asyncio.Future()
            await asyncio.wait([session.poll], timeout=protocol.HOLD_SECONDS)
        # Again if need be: a site that asks for work has restarted, or its answer was lost.
        if pending := self._caller(request).pending:
            return Response(pending.payload, headers={protocol.REQUEST_HEADER: pending.id})
        return Response()

    async def _take_reply(self, request: Request) -> Response:
        session = self._caller(request)
        # A late reply is no offence, and closing would cut off its sender in mid-upload.
        pending, late = session.pending, Response(status_code=410)
        if pending is None or request.headers.get(protocol.REQUEST_HEADER) != pending.id:
            _check_length(request, MAX_REQUEST_BYTES)
            return late
        try:
            reply = await _read(request, pending.limit)
        except HTTPException as refusal:
            session.end_request(Failure(f"its reply was refused: {refusal.detail}"))
            raise
        if self._caller(request).pending is not pending:
            return late
        session.presence.lease = time.monotonic() + _LEASE_SECONDS
        session.end_request(reply)
        return Response()

    def _admit(self) -> None:
        if (roster := self._roster()) is self._admitted:
            return
        keys, kept = roster.keys, {}
        for name, session in self._sessions.items():
            if keys.get(name) == session.key:
                kept[name] = session
            else:
                session.go_offline("it was revoked")
                session.move_to(None)
        self._admitted = roster
        self._sessions = {name: kept.get(name) or SiteSession(key) for name, key in keys.items()}
        self._by_key = {fingerprint(each.key.encode()): each for each in self._sessions.values()}


def _last_word(text: str, status: int) -> Response:
    return PlainTextResponse(text, status, {"connection": "close"})


async def _read(request: Request, limit: int) -> bytes:
    _check_length(request, limit)
    return await request.body()


def _check_length(request: Request, limit: int) -> None:
    length = request.headers.get("content-length")
    if length is None or "transfer-encoding" in request.headers:
        raise HTTPException(411, "it states no length")
    if int(length) > limit:
        raise HTTPException(413, f"it has {int(length):,} bytes, and the limit is {limit:,}")
