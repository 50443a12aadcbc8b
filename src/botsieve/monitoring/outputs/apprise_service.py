"""One of Apprise's services. Its URL is a secret, so nothing that Apprise says is passed on."""

import hashlib
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from http import HTTPStatus

from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType, OverflowMode

from ...errors import InputError
from ..behaviours import Severity
from .messages import Notification

# Apprise waits 4 s. A receiver that always takes longer would get each message again and again.
_READ_SECONDS = 20.0
_TYPES = {Severity.HIGH: NotifyType.FAILURE, Severity.MEDIUM: NotifyType.WARNING}
_said: ContextVar[list[str] | None] = ContextVar("said", default=None)


class AppriseService:
    def __init__(self, url: str, which: str) -> None:
        """`which` tells the user which of their URLs is meant."""
        # Without Apprise's logo, which each reader's program would fetch from the Internet.
        # A redirect may lead to a host that the user never named, and most turn the message into a
        # bare GET, whose success would pass for a delivery.
        asset = AppriseAsset(
            app_id="botsieve", app_desc="botsieve", image_url_mask="", image_url_logo="",
            async_mode=False, http_redirects=False,
        )  # fmt: skip
        service = None
        with _silenced(), suppress(Exception):  # each service parses its URLs in its own way
            service = Apprise.instantiate(url, asset=asset)
        if service is None:
            raise InputError(f"{which[0].upper()}{which[1:]} {_fault(url)}")
        if service.overflow_mode == OverflowMode.UPSTREAM:
            service.overflow_mode = OverflowMode.TRUNCATE  # a refusal would hold up all the rest
        if "rto=" not in url:
            service.socket_read_timeout = _READ_SECONDS
        self._apprise = Apprise(service, asset=asset)
        self.room: int = service.body_maxlen * 3 // 4  # escapes and a title take the rest
        # Not its host, where many services have their token.
        self.label = f"{service.service_name} ({which})"
        # A slow hash, so that it is no quick way to try passwords.
        digest = hashlib.pbkdf2_hmac("sha256", url.encode(errors="replace"), b"botsieve", 100_000)
        self.name = f"apprise {digest[:6].hex()}"

    def post(self, message: Notification) -> None:
        """Raise OSError unless the service took it."""
        kind, sent = _TYPES.get(message.severity, NotifyType.INFO), False
        with _silenced() as said, suppress(Exception):
            sent = bool(self._apprise.notify(message.body, message.title, kind, NotifyFormat.TEXT))
        if not sent:
            raise OSError(_cause(" ".join(said)))


def _fault(url: str) -> str:
    if not (scheme := re.match(r"[a-zA-Z][a-zA-Z0-9+]{0,19}://", url)):
        return "must begin with its service, as in ntfy://HOST/TOPIC or syslog+tcp://HOST:PORT."
    if scheme[0] in ("http://", "https://"):
        return (
            "is of no service that Apprise knows. For a web hook, begin with json:// or jsons://."
        )
    return (
        f"is refused by Apprise: either it has no service {scheme[0]} here, or a part of the URL "
        "is missing or malformed. Compare it with that service's page in Apprise's manual."
    )


def _cause(said: str) -> str:
    """In our own words, since Apprise's may quote a topic, an address or a token."""
    if code := re.search(r"error=([1-5]\d\d)\b", said):
        with suppress(ValueError):
            return f"it answered {code[1]} {HTTPStatus(int(code[1])).phrase}"
    if "connection error" in said.lower():
        return "the connection failed or timed out"
    return "it did not take the message"


@contextmanager
def _silenced() -> Iterator[list[str]]:
    """Keep what Apprise logs meanwhile out of the log. A program's own use of it is left alone."""
    logging.getLogger("apprise").addFilter(_divert)
    token = _said.set(said := list[str]())
    try:
        yield said
    finally:
        _said.reset(token)


def _divert(record: logging.LogRecord) -> bool:
    if (said := _said.get()) is not None and record.levelno >= logging.WARNING:
        said.append(record.getMessage())
    return said is None
