"""A gateway's end of Flower's fleet protocol. It only dials out, and fetches no app bundle.

Flower's own client would follow a redirect to any host, and read an answer of any size.
"""

import ssl
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse, HTTPSConnection
from typing import Any, Protocol

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from google.protobuf.message import DecodeError

from ...errors import InputError
from ..keys import load_key, public_pem
from ..wire import MAX_REQUEST_BYTES
from . import fleet
from .fleet import calls

_CONNECT_SECONDS = 10
_SILENCE_SECONDS = 15  # beyond the time for which a call is held
_CLOCK_STEP = timedelta(seconds=3)  # the time that an answer states is up to 2 s old
_LARGEST_CLOCK_ERROR = timedelta(days=366)


class Away(Exception):
    """The coordinator cannot be used just now. The message says why."""


class _TooLate(Away):
    pass


class Credentials(Protocol):
    """What a site's invitation holds."""

    site: str
    host: str
    port: int
    authority: str  # the one certificate to trust, as PEM
    key: str  # private, as PEM

    @property
    def address(self) -> str: ...


class Uplink:
    def __init__(self, invitation: Credentials) -> None:
        self._invitation = invitation
        trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        trust.minimum_version = ssl.TLSVersion.TLSv1_3
        try:
            trust.load_verify_locations(cadata=invitation.authority)
            self._key = load_key(invitation.key)
            self._http = HTTPSConnection(
                invitation.host, invitation.port, timeout=_CONNECT_SECONDS, context=trust
            )
        except (ValueError, TypeError, ssl.SSLError, HTTPException) as error:
            raise InputError("The invitation is damaged. Ask for a new one.") from error
        self._public_key = public_pem(self._key).encode()
        self._clock_error = timedelta()
        self.node_id = 0  # while not connected

    def connect(self) -> None:
        call = calls.ActivateNodeRequest(public_key=self._public_key)
        self.node_id = self.call("activate-node", call, calls.ActivateNodeResponse).node_id

    def receive(
        self,
        rows: str,
        model: str,
        catalogue: str = "",
        own_model: bool = False,
        offer: str = "",
        peers: str = "",
    ) -> Any:
        """A request's message, or None if there was none while the coordinator held the call."""
        call = calls.PullMessagesRequest(node={"node_id": self.node_id})
        news = {
            fleet.ROWS_HEADER: rows,
            fleet.MODEL_HEADER: model,
            fleet.CATALOGUE_HEADER: catalogue,
            fleet.OWN_MODEL_HEADER: "yes" if own_model else "no",
            fleet.OFFER_HEADER: offer,
            fleet.PEERS_HEADER: peers,
        }
        answer = self.call("pull-messages", call, calls.PullMessagesResponse, news)
        return next(iter(answer.messages_list), None)

    def reply(self, to: Any, payload: bytes) -> bool:
        """False if the coordinator had stopped waiting for it."""
        message, tree = fleet.wrap_reply(payload, to)
        call = calls.PushMessagesRequest(
            node={"node_id": self.node_id}, messages_list=[message], message_object_trees=[tree]
        )
        try:
            self.call("push-messages", call, calls.PushMessagesResponse)
        except _TooLate:
            return False
        return True

    def close(self) -> None:
        self._http.close()
        self.node_id = 0

    def call(self, name: str, call: Any, answer: Any, headers: dict[str, str] | None = None) -> Any:
        try:
            response = self._post(name, call.SerializeToString(), headers or {})
            if response.length is None or response.length > MAX_REQUEST_BYTES:
                raise Away(f"its answer has no stated size, or over {MAX_REQUEST_BYTES:,} bytes")
            body = response.read()
            if response.status != HTTPStatus.OK:
                raise self._refusal(response, body)
            return answer.FromString(body)
        except _TooLate:
            raise
        except (Away, OSError, HTTPException, DecodeError, UnicodeError) as error:
            self.close()
            raise Away(_cause(error)) from error

    def _post(self, name: str, body: bytes, headers: dict[str, str]) -> HTTPResponse:
        if self._http.sock is None:
            self._http.connect()
        self._http.sock.settimeout(fleet.HOLD_SECONDS + _SILENCE_SECONDS)
        timestamp = (datetime.now(UTC) - self._clock_error).isoformat()
        signature = self._key.sign(timestamp.encode(), ec.ECDSA(hashes.SHA256()))
        signed = {
            "content-type": "application/protobuf",
            "flwr-public-key": b64encode(self._public_key).decode(),
            "flwr-signature": b64encode(signature).decode(),
            "flwr-timestamp": timestamp,
        }
        self._http.request("POST", f"/v1/fleet/{name}", body, headers | signed)
        return self._http.getresponse()

    def _refusal(self, response: HTTPResponse, body: bytes) -> Exception:
        match response.status:
            case HTTPStatus.GONE:
                return _TooLate()
            case HTTPStatus.UNAUTHORIZED:
                return Away(f"it refuses our signature{self._follow_clock(response)}")
            case HTTPStatus.FORBIDDEN:
                return InputError(
                    f"The coordinator at {self._invitation.address} refuses the key of "
                    f"{self._invitation.site}: it is unknown or revoked. Ask for a new invitation."
                )
        return Away(f"{body[:200].decode(errors='replace')} (status {response.status})")

    def _follow_clock(self, response: HTTPResponse) -> str:
        """Flower refuses a signature that is 5 s ahead, so the next is by its own clock."""
        try:
            error = datetime.now(UTC) - parsedate_to_datetime(response.headers["date"] or "")
        except (ValueError, TypeError, OverflowError):
            return ""
        if abs(error - self._clock_error) < _CLOCK_STEP or abs(error) > _LARGEST_CLOCK_ERROR:
            return ""
        self._clock_error, way = error, "ahead of" if error > timedelta() else "behind"
        seconds = abs(error).total_seconds()
        return f", as this clock is {seconds:,.0f} s {way} its own. Allowing for that"


def _cause(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate does not fit the invitation, or this clock: {error.verify_message}"
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
