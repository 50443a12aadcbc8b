"""The peers of attacks that a federation's sites have shared, as they travel and are kept."""

from collections.abc import Iterable, Mapping, Sequence
from ipaddress import ip_address
from itertools import islice
from pathlib import Path

import polars as pl
from pydantic import BaseModel, Field, ValidationError

from ..errors import InputError
from ..features.context.domains import is_public_domain
from ..flows.addresses import as_numbers, is_public
from .own_model import FEDERATION

PEERS = f"{FEDERATION}/peers.json"  # within a state folder
MOST_OF_A_SITE, MOST_IN_ALL = 200, 20_000
MAX_BYTES = 300 * MOST_IN_ALL


class SharedPeers(BaseModel):
    """New fields take defaults."""

    # Addresses and domains, the newest first, by a token that says nothing of the site's name.
    sources: dict[str, list[str]] = Field(default={}, max_length=MOST_IN_ALL)

    @classmethod
    def from_bytes(cls, data: bytes, origin: str) -> "SharedPeers":
        """Without any entry that a sound coordinator would have left out."""
        try:
            if len(data) > MAX_BYTES:
                raise InputError(f"{origin} is larger than {MAX_BYTES:,} bytes.")
            given = cls.model_validate_json(data).sources
        except ValidationError as error:
            cause = error.errors()[0]["msg"]
            raise InputError(f"{origin} is no list of shared peers: {cause}.") from None
        return cls.of({source[:64]: fit_to_share(peers) for source, peers in given.items()})

    @classmethod
    def read(cls, path: Path) -> "SharedPeers":
        """Empty if there is no such file."""
        try:
            with open(path, "rb") as file:
                return cls.from_bytes(file.read(MAX_BYTES + 1), str(path))
        except (FileNotFoundError, NotADirectoryError):
            return cls()
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None

    @classmethod
    def of(cls, offers: Mapping[str, Sequence[str]]) -> "SharedPeers":
        """Each site that offers any has the same room."""
        sources = sorted(source for source, peers in offers.items() if peers)[:MOST_IN_ALL]
        room = MOST_IN_ALL // max(len(sources), 1)
        return cls(sources={source: list(offers[source][:room]) for source in sources})

    def to_bytes(self) -> bytes:
        return self.model_dump_json().encode()


def fit_to_share(peers: Iterable[str]) -> list[str]:
    """Single public addresses, and domains that have one owner, as far as a site has room."""
    offered = list(islice(dict.fromkeys(peers), MOST_OF_A_SITE))
    addresses = pl.Series(list(filter(_is_address, offered)), dtype=pl.String)
    public = set(addresses.filter(is_public(as_numbers(addresses)))) if len(addresses) else ()
    return [peer for peer in offered if peer in public or is_public_domain(peer)]


def _is_address(text: str) -> bool:
    try:
        return "%" not in text and str(ip_address(text)) == text
    except ValueError:
        return False
