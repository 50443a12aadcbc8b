"""The certificates with which sites prove their keys in TLS.

An invitation holds only a key, so a gateway fetches a certificate for it each time that it
connects. Anybody may, since it is of no use without that key. It admits nobody: the roster does.
"""

import os
import ssl
from contextlib import ExitStack
from datetime import UTC, datetime
from typing import Any

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization

from ...errors import InputError
from ..keys import Key, new_key, private_pem
from ..wire import fingerprint

_ISSUER = "botsieve sites"
_LARGEST = 4096  # which any pipe holds


class Issuer:
    """Lasts as long as the process. No gateway trusts it, so no site can pose as coordinator."""

    def __init__(self) -> None:
        self._key = new_key()
        self.pem = self._sign(_ISSUER, self._key.public_key(), ca=True)

    def issue(self, public_pem: str) -> str:
        try:
            key = serialization.load_pem_public_key(public_pem.encode())
            return self._sign(fingerprint(public_pem.encode()), key, ca=False)
        except (ValueError, TypeError, UnsupportedAlgorithm) as error:
            raise InputError("The site's key is damaged.") from error

    def _sign(self, subject: str, key: Any, ca: bool) -> str:
        draft = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string(f"CN={_ISSUER}"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={subject}"),
            public_key=key,
            serial_number=x509.random_serial_number(),
            # For all time, so that no jump of the clock locks the sites out.
            not_valid_before=datetime(1970, 1, 1, tzinfo=UTC),
            not_valid_after=datetime(9999, 1, 1, tzinfo=UTC),
        ).add_extension(x509.BasicConstraints(ca, path_length=None), critical=True)
        signed = draft.sign(self._key, hashes.SHA256())
        return signed.public_bytes(serialization.Encoding.PEM).decode()


def proven_key(verified: dict[str, Any] | None) -> str:
    """The fingerprint in a certificate that TLS has verified. Empty if the caller showed none."""
    return verified["subject"][0][0][1] if verified else ""


def present(context: ssl.SSLContext, certificate: bytes, key: Key) -> None:
    """`ssl` reads these only from paths. Pipes keep the key off the disk, which may be full."""
    with ExitStack() as pipes:
        paths = []
        for pem in certificate[:_LARGEST], private_pem(key).encode():
            reading, writing = os.pipe()
            pipes.callback(os.close, reading)
            with open(writing, "wb") as pipe:
                pipe.write(pem)
            paths.append(f"/dev/fd/{reading}")
        context.load_cert_chain(paths[0], paths[1])
