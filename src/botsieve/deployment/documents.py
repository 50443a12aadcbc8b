"""The small JSON files of a federation. A later release may add fields that have defaults."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel, Field, ValidationError

from ..errors import InputError
from ..files import replacing

VERSION = 1
_MAX_BYTES = 16 << 20


class Document(BaseModel):
    kind: ClassVar[str]

    def write(self, path: str | Path) -> None:
        content = {"botsieve": self.kind, "version": VERSION, **self.model_dump(mode="json")}
        with replacing(path, secret=True) as file:
            file.write(json.dumps(content, indent=1).encode() + b"\n")

    @classmethod
    def read(cls, path: str | Path) -> Self:
        try:
            with open(path, "rb") as file:
                content = json.loads(file.read(_MAX_BYTES))
            if content["botsieve"] != cls.kind:
                raise ValueError
            if content["version"] == VERSION:
                return cls.model_validate(content)
            fault = "has a format that this botsieve does not know. Upgrade botsieve"
        except OSError as error:
            fault = f"cannot be read: {error.strerror}"
        except ValidationError as error:
            # Not the error's own text, which quotes the input, and so perhaps a key.
            first = error.errors()[0]
            fault = f"is damaged ({'.'.join(map(str, first['loc']))}: {first['msg']})"
        except (ValueError, KeyError, TypeError, RecursionError):
            fault = f"is not a botsieve {cls.kind}, or is damaged"
        raise InputError(f"{path} {fault}.")


class Settings(Document):
    kind = "federation"

    host: str  # as the gateways dial it
    port: int = Field(ge=1, le=65535)
    listen: str = ""  # the address to bind; empty for all


class Seat(BaseModel):
    key: str  # public, as PEM
    invited: datetime
    revoked: datetime | None = None
    approved: dict[str, datetime] = {}  # by class


class Roster(Document):
    """The operator's decisions. They are no part of a checkpoint, so no rollback undoes one."""

    kind = "roster"

    sites: dict[str, Seat] = {}

    @property
    def keys(self) -> dict[str, str]:
        """Of the sites that may take part."""
        return {name: seat.key for name, seat in self.sites.items() if not seat.revoked}

    @property
    def approvals(self) -> dict[str, dict[str, str]]:
        return {
            site: {name: f"{when:%Y-%m-%dT%H:%M:%S.%f}" for name, when in seat.approved.items()}
            for site, seat in self.sites.items()
            if seat.approved and not seat.revoked
        }


class Invitation(Document):
    kind = "invitation"

    site: str
    host: str
    port: int = Field(ge=1, le=65535)
    authority: str  # the one certificate that the gateway trusts, as PEM
    key: str = Field(repr=False)  # private, as PEM

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)
