"""Flower's SuperLink, cut down to the three fleet calls that a gateway makes.

Its admin and runtime APIs, which ask for no login, are never mounted. All of its state is touched
from one event loop.
"""

import asyncio
import math
import time
from base64 import b64encode
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from flwr.proto import fleet_pb2 as calls
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER
from flwr.supercore.protobuf.constants import PROTOBUF_MEDIA_TYPE
from flwr.superlink.routers.fleet.node_auth import authenticate_node
from google.protobuf.message import DecodeError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from ...federation.messages import Failure
from . import fleet
from .relay import Relay
from .sessions import PendingRequest, Presence, Session

_LEASE_SECONDS = 30  # a gateway that is between two calls for longer is taken to be gone
PARTING_SECONDS = 5.0
_SMALL_CALL_BYTES = 4096


class Admitted(Protocol):
    @property
    def keys(self) -> Mapping[str, str]:
        """The public key of each site that may take part, as PEM."""


class SuperLink:
    """An ASGI application. `roster` is asked at each call, so a revocation holds at once."""

    def __init__(self, roster: Callable[[], Admitted], on_change: Callable[[], None]) -> None:
        self._roster, self._on_change, self._relay = roster, on_change, Relay()
        self._stopping = False
        self._admitted: Admitted | None = None
        self._sessions: dict[str, Session] = {}
        self._by_header: dict[str, Session] = {}
        self._connections: dict[object, Callable[[], None]] = {}
        self._routes = {
            "/v1/fleet/activate-node": self._activate,
            "/v1/fleet/pull-messages": self._pull,
            "/v1/fleet/push-messages": self._push,
        }

    def presences(self) -> dict[str, Presence]:
        """Safe from any thread, since `_sessions` is replaced and never edited."""
        return {name: session.presence for name, session in self._sessions.items()}

    async def exchange(
        self, payloads: Mapping[str, tuple[bytes, int]], deadline: float
    ) -> dict[str, bytes | Failure]:
        """Hand each site its payload, and collect replies of at most the size given with it."""
        self._admit()
        sessions = {name: self._sessions[name] for name in payloads if name in self._sessions}
        awaited = {name: self._send(session, *payloads[name]) for name, session in sessions.items()}
        waiting = {pending.outcome for pending in awaited.values()}
        ends = time.monotonic() + deadline
        while waiting and (left := ends - time.monotonic()) > 0:
            _, waiting = await asyncio.wait(waiting, timeout=min(left, 1))
            self._admit()
        for session in sessions.values():
            if session.pending:
                session.presence.lease = -math.inf
                session.end_request(Failure(f"it did not answer within {deadline:g} s"))
        self._relay.clear()
        return {name: pending.outcome.result() for name, pending in awaited.items()}

    def connected(self, peer: object, cut_off: Callable[[], None]) -> None:
        self._connections[peer] = cut_off

    def hung_up(self, peer: object) -> None:
        """A gateway keeps one connection, so its closing tells of a death at once."""
        self._connections.pop(peer, None)
        for session in self._sessions.values():
            if peer and session.peer == peer:
                session.presence.lease = -math.inf
                session.end_request(Failure("it went offline"))
                session.end_poll()
                self._on_change()

    async def release(self) -> None:
        """End what is held open, so that the server can stop."""
        self._stopping = True
        for session in self._sessions.values():
            session.end_request(Failure("the coordinator stopped"))
            session.end_poll()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            route = self._routes.get(scope["path"])
            if route is None or request.method != "POST":
                raise HTTPException(404)
            answer = await route(self._caller(request), request)
            response = Response(answer.SerializeToString(), media_type=PROTOBUF_MEDIA_TYPE)
        except HTTPException as refusal:
            # A late reply is no offence, and closing would cut off its sender in mid-upload.
            closing = {} if refusal.status_code == 410 else {"connection": "close"}
            response = PlainTextResponse(refusal.detail, refusal.status_code, closing)
        except ClientDisconnect:
            return
        await response(scope, receive, send)

    def _caller(self, request: Request) -> Session:
        """Settled from the headers alone, so a stranger's body is never read."""
        if self._stopping:
            raise HTTPException(503, "it is stopping")
        self._admit()
        session = self._by_header.get(request.headers.get(FLEET_HTTP_PUBLIC_KEY_HEADER, ""))
        if session is None:
            raise HTTPException(403, "the key is unknown or revoked")
        request.state.protobuf_request = calls.ActivateNodeRequest(public_key=session.key)
        authenticate_node(request)
        peer = request.scope["client"]
        if peer != session.peer and session.peer in self._connections:
            # One connection a site bounds what it can tie up. A held call is answered first.
            asyncio.get_running_loop().call_later(PARTING_SECONDS, self._connections[session.peer])
        session.presence.last_seen, session.peer = time.time(), peer
        return session

    async def _activate(self, session: Session, request: Request) -> Any:
        call = await _read(request, calls.ActivateNodeRequest, _SMALL_CALL_BYTES)
        if call.public_key != session.key:
            raise HTTPException(400, "the call names another key")
        return self._relay.activate(session.node_id, session.key)

    async def _pull(self, session: Session, request: Request) -> Any:
        call = await _read(request, calls.PullMessagesRequest, _SMALL_CALL_BYTES)
        if call.node.node_id != session.node_id:
            raise HTTPException(400, "the call names another node")
        presence = session.presence
        before = presence.online, presence.news
        presence.rows = request.headers.get(fleet.ROWS_HEADER, "")[:64]
        presence.model = request.headers.get(fleet.MODEL_HEADER, "")[:64]
        catalogue = request.headers.get(fleet.CATALOGUE_HEADER)
        presence.catalogue = catalogue and catalogue[:64]
        presence.own_model = request.headers.get(fleet.OWN_MODEL_HEADER) == "yes"
        offer = request.headers.get(fleet.OFFER_HEADER)
        presence.offer = offer and offer[:64]
        presence.peers = request.headers.get(fleet.PEERS_HEADER, "")[:64]
        presence.lease = time.monotonic() + fleet.HOLD_SECONDS + _LEASE_SECONDS
        if before != (True, presence.news):
            self._on_change()
        session.end_poll(replaced=True)
        if not session.pending:
            await self._hold(session)
        if not session.pending:
            return calls.PullMessagesResponse()
        return self._relay.deliver(session.pending.message)

    async def _hold(self, session: Session) -> None:
        poll = session.poll = asyncio.get_running_loop().create_future()
        await asyncio.wait([poll], timeout=fleet.HOLD_SECONDS)
        if not poll.done():
            session.poll = None
        elif poll.result():
            raise HTTPException(409, "another gateway is using this invitation")

    async def _push(self, session: Session, request: Request) -> Any:
        pending, stale = session.pending, HTTPException(410, "the reply is not to an open request")
        if pending is None or not pending.message.metadata.delivered_at:
            raise stale
        asked = pending.message.metadata.message_id
        try:
            call = await _read(
                request, calls.PushMessagesRequest, pending.limit + _SMALL_CALL_BYTES
            )
            if len(call.messages_list) != 1:
                raise HTTPException(400, "it is not one message")
            metadata = call.messages_list[0].metadata
            # Flower compares the stated sender with the addressee, and not with the signer.
            if {call.node.node_id, metadata.src_node_id} != {session.node_id}:
                raise HTTPException(400, "it was sent under another's name")
            if session.pending is not pending or metadata.reply_to_message_id != asked:
                raise stale
            if (accepted := self._relay.accept(call.messages_list[0])) is None:
                raise HTTPException(400, "it is not a valid message")
        except HTTPException as refusal:
            if refusal is not stale and session.pending is pending:
                session.end_request(Failure(f"its reply was refused: {refusal.detail}"))
            raise
        session.presence.lease = time.monotonic() + _LEASE_SECONDS
        response, payload = accepted
        session.end_request(payload)
        return response

    def _send(self, session: Session, payload: bytes, limit: int) -> PendingRequest:
        outcome = asyncio.get_running_loop().create_future()
        pending = session.pending = PendingRequest(
            self._relay.post(session.node_id, payload), limit, outcome
        )
        if session.presence.online:
            session.end_poll()
        else:
            session.end_request(Failure("it went offline"))
        return pending

    def _admit(self) -> None:
        if (roster := self._roster()) is self._admitted:
            return
        keys = roster.keys
        sessions = {}
        for name, session in self._sessions.items():
            if keys.get(name, "").encode() == session.key:
                sessions[name] = session
            else:
                session.end_request(Failure("it was revoked"))
                session.end_poll()
        for name in keys.keys() - sessions.keys():
            key = keys[name].encode()
            sessions[name] = Session(key, self._relay.node(name, key), Presence())
        self._admitted, self._sessions = roster, sessions
        self._by_header = {
            b64encode(session.key).decode(): session for session in sessions.values()
        }


async def _read(request: Request, kind: Any, limit: int) -> Any:
    length = request.headers.get("content-length")
    if length is None or "transfer-encoding" in request.headers:
        raise HTTPException(411, "it states no length")
    if int(length) > limit:
        raise HTTPException(413, f"it has {int(length):,} bytes, and the limit is {limit:,}")
    try:
        return kind.FromString(await request.body())
    except DecodeError:
        raise HTTPException(400, "it cannot be decoded") from None
