"""Flower's SuperLink, cut down to the three fleet calls that a gateway makes.

Its admin and runtime APIs, which ask for no login, are never mounted. All of its state is touched
from one event loop.
"""

import asyncio
import logging
import math
import time
from base64 import b64encode
from collections.abc import Callable, Mapping
from typing import Any

from flwr.common.constant import (
    HEARTBEAT_MAX_INTERVAL,
    NOOP_ACCOUNT_NAME,
    NOOP_FLWR_AID,
    SUPERLINK_NODE_ID,
)
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto import fleet_pb2 as calls
from flwr.proto.message_pb2 import Metadata
from flwr.server.superlink.linkstate import InMemoryLinkState
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER, NOOP_FEDERATION_ID, TaskType
from flwr.supercore.error import FlowerError
from flwr.supercore.object_store.in_memory_object_store import InMemoryObjectStore
from flwr.supercore.protobuf.constants import PROTOBUF_MEDIA_TYPE
from flwr.superlink.federation import NoOpFederationManager
from flwr.superlink.routers.fleet.node_auth import authenticate_node
from flwr.superlink.servicer.fleet import fleet_handlers
from google.protobuf.message import DecodeError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from ..federation.messages import Failure
from . import fleet
from .lines import Errand, Line, Presence

_LEASE_SECONDS = 30  # a gateway that is between two calls for longer is taken to be gone
PARTING_SECONDS = 5.0
_SMALL_CALL_BYTES = 4096
_MESSAGE_LIFE_SECONDS = 7 * 86400  # Flower goes by the wall clock, which can jump; we do not

# Flower logs each call with its caller's text. We log what an operator can act on.
logging.getLogger("flwr").setLevel(logging.CRITICAL)


class SuperLink:
    """An ASGI application. `keys` gives each admitted site's public key, and is asked each call."""

    def __init__(
        self, keys: Callable[[], Mapping[str, str]], on_change: Callable[[], None]
    ) -> None:
        self._keys, self._on_change = keys, on_change
        self._state = InMemoryLinkState(NoOpFederationManager(), InMemoryObjectStore())
        self._run_id = self._task_id = 0
        self._stopping = False
        self._admitted: Mapping[str, str] = {}
        self._lines: dict[str, Line] = {}
        self._by_header: dict[str, Line] = {}
        self._connections: dict[object, Callable[[], None]] = {}
        self._routes = {
            "/v1/fleet/activate-node": self._activate,
            "/v1/fleet/pull-messages": self._pull,
            "/v1/fleet/push-messages": self._push,
        }

    def presences(self) -> dict[str, Presence]:
        """Safe from any thread, since `_lines` is replaced and never edited."""
        return {name: line.presence for name, line in self._lines.items()}

    async def exchange(
        self, payloads: Mapping[str, tuple[bytes, int]], deadline: float
    ) -> dict[str, bytes | Failure]:
        """Hand each site its payload, and collect replies of at most the size given with it."""
        self._admit()
        lines = {name: self._lines[name] for name in payloads if name in self._lines}
        self._keep_run()
        errands = {name: self._send(line, *payloads[name]) for name, line in lines.items()}
        waiting = {errand.outcome for errand in errands.values()}
        ends = time.monotonic() + deadline
        while waiting and (left := ends - time.monotonic()) > 0:
            _, waiting = await asyncio.wait(waiting, timeout=min(left, 1))
            self._admit()
            self._keep_run()
        for line in lines.values():
            if line.errand:
                line.presence.lease = -math.inf
                line.end_errand(Failure(f"it did not answer within {deadline:g} s"))
        # Flower keeps all of these until a run ends, which is why its memory climbs.
        self._state.delete_messages({e.message.metadata.message_id for e in errands.values()})
        self._state.delete_sessions_in_run(self._run_id)
        self._state.object_store.clear()
        return {name: errand.outcome.result() for name, errand in errands.items()}

    def connected(self, peer: object, cut_off: Callable[[], None]) -> None:
        self._connections[peer] = cut_off

    def hung_up(self, peer: object) -> None:
        """A gateway keeps one connection, so its closing tells of a death at once."""
        self._connections.pop(peer, None)
        for line in self._lines.values():
            if peer and line.peer == peer:
                line.presence.lease = -math.inf
                line.end_errand(Failure("it went offline"))
                line.end_poll()
                self._on_change()

    async def release(self) -> None:
        """End what is held open, so that the server can stop."""
        self._stopping = True
        for line in self._lines.values():
            line.end_errand(Failure("the coordinator stopped"))
            line.end_poll()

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

    def _caller(self, request: Request) -> Line:
        """Settled from the headers alone, so a stranger's body is never read."""
        if self._stopping:
            raise HTTPException(503, "it is stopping")
        self._admit()
        line = self._by_header.get(request.headers.get(FLEET_HTTP_PUBLIC_KEY_HEADER, ""))
        if line is None:
            raise HTTPException(403, "the key is unknown or revoked")
        request.state.protobuf_request = calls.ActivateNodeRequest(public_key=line.key)
        authenticate_node(request)
        self._state.acknowledge_node_heartbeat(line.node_id, HEARTBEAT_MAX_INTERVAL)
        peer = request.scope["client"]
        if peer != line.peer and line.peer in self._connections:
            # One connection a site bounds what it can tie up. A held call is answered first.
            asyncio.get_running_loop().call_later(PARTING_SECONDS, self._connections[line.peer])
        line.presence.last_seen, line.peer = time.time(), peer
        return line

    async def _activate(self, line: Line, request: Request) -> Any:
        call = await _read(request, calls.ActivateNodeRequest, _SMALL_CALL_BYTES)
        if call.public_key != line.key:
            raise HTTPException(400, "the call names another key")
        # Flower would turn a restarted gateway away until its old lease ran out.
        self._state.deactivate_node(line.node_id)
        call.heartbeat_interval = HEARTBEAT_MAX_INTERVAL
        return fleet_handlers.activate_node(call, self._state)

    async def _pull(self, line: Line, request: Request) -> Any:
        call = await _read(request, calls.PullMessagesRequest, _SMALL_CALL_BYTES)
        if call.node.node_id != line.node_id:
            raise HTTPException(400, "the call names another node")
        presence = line.presence
        before = presence.online, presence.rows, presence.model
        presence.rows = request.headers.get(fleet.ROWS_HEADER, "")[:64]
        presence.model = request.headers.get(fleet.MODEL_HEADER, "")[:64]
        presence.lease = time.monotonic() + fleet.HOLD_SECONDS + _LEASE_SECONDS
        if before != (True, presence.rows, presence.model):
            self._on_change()
        line.end_poll(replaced=True)
        if not line.errand:
            await self._hold(line)
        if not line.errand:
            return calls.PullMessagesResponse()
        # It would not be asking if it had the message: it restarted, or the answer was lost.
        line.errand.message.metadata.delivered_at = ""
        return fleet_handlers.pull_messages(call, self._state, self._state.object_store)

    async def _hold(self, line: Line) -> None:
        poll = line.poll = asyncio.get_running_loop().create_future()
        await asyncio.wait([poll], timeout=fleet.HOLD_SECONDS)
        if not poll.done():
            line.poll = None
        elif poll.result():
            raise HTTPException(409, "another gateway is using this invitation")

    async def _push(self, line: Line, request: Request) -> Any:
        errand, stale = line.errand, HTTPException(410, "the reply is not to an open request")
        if errand is None or not errand.message.metadata.delivered_at:
            raise stale
        asked = errand.message.metadata.message_id
        try:
            call = await _read(request, calls.PushMessagesRequest, errand.limit + _SMALL_CALL_BYTES)
            if len(call.messages_list) != 1:
                raise HTTPException(400, "it is not one message")
            metadata = call.messages_list[0].metadata
            # Flower compares the stated sender with the addressee, and not with the signer.
            if {call.node.node_id, metadata.src_node_id} != {line.node_id}:
                raise HTTPException(400, "it was sent under another's name")
            if line.errand is not errand or metadata.reply_to_message_id != asked:
                raise stale
            response = self._store(call)
            stored = self._state.get_message_res({asked}, self._run_id)
            if not stored or stored[0].has_error():
                raise HTTPException(400, "it is not a valid message")
        except HTTPException as refusal:
            if refusal is not stale and line.errand is errand:
                line.end_errand(Failure(f"its reply was refused: {refusal.detail}"))
            raise
        line.presence.lease = time.monotonic() + _LEASE_SECONDS
        line.end_errand(fleet.unwrap(message_to_proto(stored[0])))
        return response

    def _store(self, call: Any) -> Any:
        """Flower is given the payload and its metadata, and nothing else that a site wrote."""
        (sent,) = call.messages_list
        message, tree = fleet.wrap(fleet.unwrap(sent), sent.metadata)
        bare = calls.PushMessagesRequest(messages_list=[message], message_object_trees=[tree])
        try:
            if sent.metadata.run_id == self._run_id:
                return fleet_handlers.push_messages(bare, self._state)
        except (FlowerError, ValueError):
            pass
        raise HTTPException(400, "it is not a valid message")

    def _send(self, line: Line, payload: bytes, limit: int) -> Errand:
        metadata = Metadata(
            run_id=self._run_id,
            src_node_id=SUPERLINK_NODE_ID,
            dst_node_id=line.node_id,
            created_at=time.time(),
            ttl=_MESSAGE_LIFE_SECONDS,
            message_type="train",
        )
        message, tree = fleet.wrap(payload, metadata)
        outcome = asyncio.get_running_loop().create_future()
        errand = line.errand = Errand(message_from_proto(message), limit, outcome)
        if line.presence.online:
            session = self._state.start_session(self._run_id)
            self._state.store_message_and_object_tree(errand.message, tree, session)
            line.end_poll()
        else:
            line.end_errand(Failure("it went offline"))
        return errand

    def _keep_run(self) -> None:
        """Messages belong to a run, and Flower ends a run that has been idle for a minute."""
        if not self._state.acknowledge_task_heartbeat(self._task_id):
            state = self._state
            for store in state.run_ids, state.task_store, state.run_series_store:
                store.clear()
            self._run_id = state.create_run(
                None, None, None, {}, NOOP_FEDERATION_ID, None, None, TaskType.SERVER_APP
            )
            self._task_id = state.get_run_info(run_ids=[self._run_id])[0].primary_task_id or 0
            state.claim_task(self._task_id)
            state.activate_task(self._task_id)

    def _admit(self) -> None:
        keys = self._keys()
        if keys is self._admitted:
            return
        lines = {}
        for name, line in self._lines.items():
            if keys.get(name, "").encode() == line.key:
                lines[name] = line
            else:
                line.end_errand(Failure("it was revoked"))
                line.end_poll()
        for name in keys.keys() - lines.keys():
            key = keys[name].encode()
            node_id = self._state.get_node_id_by_public_key(key) or self._state.create_node(
                NOOP_FLWR_AID, NOOP_ACCOUNT_NAME, key, HEARTBEAT_MAX_INTERVAL, name=name
            )
            lines[name] = Line(key, node_id, Presence())
        self._admitted, self._lines = keys, lines
        self._by_header = {b64encode(line.key).decode(): line for line in lines.values()}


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
