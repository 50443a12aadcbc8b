"""A gateway's end of Flower's fleet protocol. It only dials out, and fetches no app bundle."""

import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from email.utils import parsedate_to_datetime
from typing import Any

import httpx
from flwr.common.constant import HEARTBEAT_DEFAULT_INTERVAL
from flwr.proto import fleet_pb2 as calls
from flwr.proto.message_pb2 import Message, Metadata
from flwr.proto.node_pb2 import Node
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from ..errors import InputError
from . import fleet
from .certificates import load_key, public_pem
from .documents import Invitation
from .wire import MAX_REQUEST_BYTES


class Away(Exception):
    """The coordinator cannot be used just now. The message says why."""


class _Client(FleetHttpClient):
    def __init__(self, invitation: Invitation, trust: ssl.SSLContext, signer: Any) -> None:
        super().__init__(f"https://{invitation.address}", interceptors=[signer], verify=trust)
        self._client.close()
        # Flower's own would follow redirects to other hosts, and read an answer of any size.
        self._client = httpx.Client(
            verify=trust,
            trust_env=False,
            timeout=httpx.Timeout(fleet.HOLD_SECONDS + 15, connect=10),
            event_hooks={"response": [_check_size]},
        )

    def announce(self, headers: dict[str, str]) -> None:
        self._client.headers.update(headers)


class Uplink:
    def __init__(self, invitation: Invitation) -> None:
        self._invitation = invitation
        trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        trust.minimum_version = ssl.TLSVersion.TLSv1_3
        try:
            trust.load_verify_locations(cadata=invitation.authority)
            key = load_key(invitation.key)
            signer = NodeAuthHttpInterceptor(key, key.public_key())
            httpx.URL(f"https://{invitation.address}")
        except (ValueError, TypeError, ssl.SSLError, httpx.InvalidURL) as error:
            raise InputError("The invitation is damaged. Ask for a new one.") from error
        self._public_key = public_pem(key).encode()
        self.client = _Client(invitation, trust, signer)
        self.node: Node | None = None

    def connect(self) -> None:
        call = calls.ActivateNodeRequest(
            public_key=self._public_key, heartbeat_interval=HEARTBEAT_DEFAULT_INTERVAL
        )
        with self._calling():
            self.node = Node(node_id=self.client.ActivateNode(call).node_id)

    def receive(self, rows: str, model: str) -> Message | None:
        """Wait for a request, for as long as the coordinator holds the call."""
        self.client.announce({fleet.ROWS_HEADER: rows, fleet.MODEL_HEADER: model})
        with self._calling():
            answer = self.client.PullMessages(calls.PullMessagesRequest(node=self.node))
        return next(iter(answer.messages_list), None)

    def reply(self, to: Message, payload: bytes) -> bool:
        """False if the coordinator had stopped waiting for it."""
        asked = to.metadata
        metadata = Metadata(
            run_id=asked.run_id,
            src_node_id=asked.dst_node_id,
            dst_node_id=asked.src_node_id,
            reply_to_message_id=asked.message_id,
            created_at=asked.created_at,
            ttl=asked.ttl,
            message_type=asked.message_type,
        )
        message, tree = fleet.wrap(payload, metadata)
        call = calls.PushMessagesRequest(
            node=self.node, messages_list=[message], message_object_trees=[tree]
        )
        with self._calling():
            try:
                self.client.PushMessages(call)
            except httpx.HTTPStatusError as error:
                if error.response.status_code != httpx.codes.GONE:
                    raise
                return False
        return True

    def close(self) -> None:
        self.client.close()

    @contextmanager
    def _calling(self) -> Iterator[None]:
        try:
            yield
        except (httpx.HTTPError, ValueError) as error:
            self.node = None
            raise self._explained(error) from error

    def _explained(self, error: Exception) -> Exception:
        if not isinstance(error, httpx.HTTPStatusError):
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                return Away(f"its certificate does not match the invitation ({error})")
            return Away(str(error) or type(error).__name__)
        response = error.response
        if response.status_code == httpx.codes.FORBIDDEN:
            return InputError(
                f"The coordinator at {self._invitation.address} refuses the key of "
                f"{self._invitation.site}: it is unknown or revoked. Ask for a new invitation."
            )
        if response.status_code == httpx.codes.UNAUTHORIZED:
            return Away(f"it refuses our signature: {_clock_fault(response)}")
        return Away(f"it answered {response.status_code}, {response.text[:200]}")


def _check_size(response: httpx.Response) -> None:
    headers = response.headers
    stretchable = "content-encoding" in headers or "transfer-encoding" in headers
    if stretchable or not 0 <= int(headers.get("content-length", -1)) <= MAX_REQUEST_BYTES:
        raise ValueError(f"its answer is of no stated size, or over {MAX_REQUEST_BYTES:,} bytes")


def _clock_fault(response: httpx.Response) -> str:
    try:
        ahead = time.time() - parsedate_to_datetime(response.headers["date"]).timestamp()
    except (KeyError, ValueError):
        return "check both clocks"
    way = "ahead of" if ahead > 0 else "behind"
    return f"this clock is about {abs(ahead):.0f} s {way} the coordinator's; set both by NTP"
