"""A gateway's end of the calls. It only dials out, follows no redirect, and bounds every answer."""

import ssl
from http import HTTPStatus
from http.client import HTTPException, HTTPSConnection
from typing import Any, NamedTuple, Protocol

from ...errors import InputError
from ..keys import load_key, public_pem
from ..wire import MAX_REQUEST_BYTES, fingerprint
from . import protocol
from .site_certificates import present

_CONNECT_SECONDS = 10
_SILENCE_SECONDS = 15  # beyond the time for which a call is held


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


class WireMessage(NamedTuple):
    id: str
    payload: bytes


class Uplink:
    def __init__(self, invitation: Credentials) -> None:
        self._invitation = invitation
        try:
            self._key = load_key(invitation.key)
            self._http = self._client()
        except (ValueError, TypeError, ssl.SSLError, HTTPException) as error:
            raise InputError("The invitation is damaged. Ask for a new one.") from error

    @property
    def connected(self) -> bool:
        return self._http.sock is not None

    def connect(self) -> None:
        """Fetch a certificate for the site's key, and then connect with it."""
        self._dial()
        key = fingerprint(public_pem(self._key).encode())
        self._dial(self.call(protocol.CERTIFICATE, key.encode()).payload)

    def receive(self, *news: Any) -> WireMessage | None:
        """A request, or None if there was none while the coordinator held the call."""
        stated = protocol.News(**dict(zip(protocol.News.model_fields, news, strict=False)))
        message = self.call(protocol.WORK, stated.model_dump_json().encode())
        return message if message.id else None

    def reply(self, to: WireMessage, payload: bytes) -> bool:
        """False if the coordinator had stopped waiting for it."""
        try:
            self.call(protocol.REPLY, payload, to.id)
        except _TooLate:
            return False
        return True

    def close(self) -> None:
        self._http.close()

    def call(self, path: str, body: bytes, request_id: str = "") -> WireMessage:
        if not self.connected:
            raise Away("it closed the connection")
        try:
            self._http.request("POST", path, body, {protocol.REQUEST_HEADER: request_id})
            response = self._http.getresponse()
            if response.length is None or response.length > MAX_REQUEST_BYTES:
                raise Away(f"its answer has no stated size, or over {MAX_REQUEST_BYTES:,} bytes")
            answer = WireMessage(response.getheader(protocol.REQUEST_HEADER, ""), response.read())
        except (Away, OSError, HTTPException, ValueError) as error:
            raise self._lost(error) from error
        if response.status == HTTPStatus.OK:
            return answer
        if response.status == HTTPStatus.GONE and path == protocol.REPLY:
            raise _TooLate
        self.close()
        raise self._refusal(response.status, answer.payload)

    def _client(self, certificate: bytes | None = None) -> HTTPSConnection:
        invitation, tls = self._invitation, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.minimum_version = ssl.TLSVersion.TLSv1_3
        tls.load_verify_locations(cadata=invitation.authority)
        if certificate is not None:
            try:
                present(tls, certificate, self._key)
            except OSError as error:
                raise Away("it gave no certificate that fits the site's key") from error
        return HTTPSConnection(
            invitation.host, invitation.port, timeout=_CONNECT_SECONDS, context=tls
        )

    def _dial(self, certificate: bytes | None = None) -> None:
        self.close()
        try:
            self._http = self._client(certificate)
            self._http.connect()
        except (OSError, UnicodeError) as error:
            raise self._lost(error) from error
        self._http.sock.settimeout(protocol.HOLD_SECONDS + _SILENCE_SECONDS)

    def _lost(self, error: Exception) -> Away:
        self.close()
        if isinstance(error, ssl.SSLCertVerificationError):
            cause = error.verify_message
            return Away(f"its certificate does not fit the invitation, or this clock: {cause}")
        return Away(getattr(error, "strerror", None) or str(error) or type(error).__name__)

    def _refusal(self, status: int, body: bytes) -> Exception:
        if status == HTTPStatus.FORBIDDEN:
            return InputError(
                f"The coordinator at {self._invitation.address} refuses the key of "
                f"{self._invitation.site}: it is unknown or revoked. Ask for a new invitation."
            )
        if status == HTTPStatus.NOT_FOUND:
            return Away("it runs botsieve 0.2.0, and must be upgraded. The invitation stays valid")
        return Away(f"{body[:200].decode(errors='replace')} (status {status})")
