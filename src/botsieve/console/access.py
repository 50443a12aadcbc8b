"""Where the console listens, and under which names it answers."""

import os
import re
import socket
import ssl
from collections.abc import Sequence
from dataclasses import dataclass, replace
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path
from urllib.parse import urlsplit

from ..errors import InputError, require

PORT = 8470
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+))(?::([0-9]{1,5}))?")
_Path = str | os.PathLike[str]


@dataclass(frozen=True)
class Access:
    address: IPv4Address | IPv6Address
    port: int
    certificate: Path | None = None
    key: Path | None = None
    proxy: str | None = None  # an origin, spelt as browsers do
    host_names: tuple[str, ...] = ()

    @classmethod
    def parse(
        cls,
        listen: str | int,
        *,
        certificate: _Path | None = None,
        key: _Path | None = None,
        proxy: str | None = None,
        host_names: str | Sequence[str] = (),
    ) -> "Access":
        text = str(listen).strip().lower()
        host, port = _split(text if ":" in text else f"localhost:{text}")
        address = _address("127.0.0.1" if host == "localhost" else host)
        if address is None or port is None or port > 65535:
            raise InputError(
                f"The console listens at PORT or ADDRESS:PORT, such as {PORT}, 192.168.1.2:{PORT} "
                f"or [::1]:{PORT}, got {text[:80]!r}."
            )
        if key is not None and certificate is None:
            raise InputError("The console has a key, and no certificate to go with it.")
        if not (address.is_loopback or certificate or proxy):
            raise InputError(
                f"At {text} the console's secret would cross the network in the clear. Give it a "
                "certificate and a key, or the URL of a proxy that has TLS. Or keep it on "
                f"loopback, and reach it by `ssh -L {port}:127.0.0.1:{port} THIS_MACHINE`."
            )
        given = [host_names] if isinstance(host_names, str) else host_names
        names = tuple(name.strip().lower() for name in given)
        for name in names:
            require(
                bool(name) and _split(name) == (name, None),
                "A host name",
                "a name, without a port",
                name,
            )
        return cls(
            address,
            port,
            None if certificate is None else Path(certificate),
            None if key is None else Path(key),
            None if proxy is None else _origin(proxy),
            names,
        )

    def at(self, port: int) -> "Access":
        return replace(self, port=port)

    @property
    def url(self) -> str:
        if self.proxy:
            return self.proxy + "/"
        address = self.address
        if address.is_unspecified:
            address = ip_address("127.0.0.1" if address.version == 4 else "::1")
        host = next(iter(self.host_names), f"[{address}]" if address.version == 6 else address)
        return f"{self.scheme}://{host}:{self.port}/"

    @property
    def scheme(self) -> str:
        return "https" if self.certificate else "http"

    @property
    def is_encrypted(self) -> bool:
        """Whether browsers reach it by HTTPS."""
        return self.url.startswith("https:")

    def answers_to(self, authority: str) -> bool:
        """Another site can make its own name lead to this machine, but no bare address."""
        host = _split(authority.lower())[0]
        names = (
            "localhost",
            *self.host_names,
            *([urlsplit(self.proxy).hostname] * bool(self.proxy)),
        )
        return host in names or _address(host) is not None

    def is_own(self, origin: str, authority: str) -> bool:
        """Whether a request for `authority` came from one of the console's own pages."""
        return origin.lower() in (self.proxy, f"{self.scheme}://{authority.lower()}")

    def tls(self) -> ssl.SSLContext | None:
        if self.certificate is None:
            return None
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            # Without a password of ours, OpenSSL would ask the terminal for one, and wait.
            context.load_cert_chain(self.certificate, self.key, password="")
        except OSError as error:
            files = " and ".join(str(each) for each in (self.certificate, self.key) if each)
            cause = error.strerror
            if isinstance(error, ssl.SSLError):
                cause = "expected a certificate and its key, in PEM and without a password"
            raise InputError(f"Cannot use {files} for the console's TLS: {cause}.") from None
        return context

    def bind(self) -> socket.socket:
        family = socket.AF_INET6 if self.address.version == 6 else socket.AF_INET
        try:
            return socket.create_server((str(self.address), self.port), family=family)
        except OSError as error:
            raise InputError(
                f"Cannot serve the console at {self.address}, port {self.port}: "
                f"{os.strerror(error.errno or 0)}. Give an address of this machine and a free port."
            ) from None


def _split(authority: str) -> tuple[str, int | None]:
    """The host is empty if this is no HOST[:PORT]."""
    match = _AUTHORITY.fullmatch(authority)
    return (match[1] or match[2], int(match[3]) if match[3] else None) if match else ("", None)


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def _origin(url: str) -> str:
    scheme, _, authority = url.strip().lower().removesuffix("/").partition("://")
    host, port = _split(authority)
    # A container's port may be passed on to the loopback of its host, which needs no TLS.
    is_local = host == "localhost" or bool((address := _address(host)) and address.is_loopback)
    if not host or not (scheme == "https" or (scheme == "http" and is_local)):
        # The URL is not quoted, since a wrong one may hold a password.
        raise InputError(
            "The console's proxy must be a URL such as https://botsieve.example.org, without a "
            "path or a user. Only one on loopback may begin with http."
        )
    usual = 443 if scheme == "https" else 80
    return f"{scheme}://{authority.removesuffix(f':{port}') if port == usual else authority}"
