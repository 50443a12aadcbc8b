"""The small JSON files of a federation. A new field with a default needs no new version."""

import ipaddress
import json
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BaseModel, Field, ValidationError, field_validator

from ..errors import InputError, require
from ..storage.files import replacing
from ..storage.versions import Kind, NewerFormat

_SITE_NAME = re.compile(r"\w[\w.@-]{0,63}")
_HOST_NAME = re.compile(r"(?=.{1,253}$)[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")


def site_name(name: str) -> str:
    rule = "up to 64 letters, digits and . _ - @, starting with a letter or digit"
    require(bool(_SITE_NAME.fullmatch(name)), "A site's name", rule, name[:80])
    return name


def dialled(host: str) -> str:
    """The host that gateways dial, checked, and spelt as a certificate spells it."""
    host = host.strip("[]").removesuffix(".").lower()
    address = ip_address(host)
    fit = not address.is_unspecified if address else bool(_HOST_NAME.fullmatch(host))
    require(fit, "host", "the name or address that gateways dial, with no port", host[:300])
    return host


def bound(listen: str) -> str:
    require(not listen or ip_address(listen) is not None, "listen", "an IP address", listen[:80])
    return listen


def ip_address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        # What follows a % is taken as it is, and may be more than a socket accepts.
        return (
            ipaddress.ip_address(text) if re.fullmatch(r"[\w.:%-]{2,63}", text, re.ASCII) else None
        )
    except ValueError:
        return None


SiteName = Annotated[str, AfterValidator(site_name)]
Host = Annotated[str, AfterValidator(dialled)]
Port = Annotated[int, Field(ge=1, le=65535)]
Pem = Annotated[str, Field(pattern="^[[:ascii:]]+$")]


class JsonFile(BaseModel):
    kind: ClassVar[Kind[dict[str, Any]]]
    most_bytes: ClassVar[int] = 1 << 20

    def write(self, path: str | Path) -> None:
        heading = {"botsieve": self.kind.name, "version": self.kind.version}
        content = heading | self.model_dump(mode="json")
        with replacing(path, secret=True) as file:
            file.write(json.dumps(content, indent=1).encode() + b"\n")

    @classmethod
    def read(cls, path: str | Path) -> Self:
        try:
            with open(path, "rb") as file:
                content = json.loads(file.read(cls.most_bytes))
            if content["botsieve"] != cls.kind.name:
                raise ValueError
            version = cls.kind.check_version(content["version"], str(path))
            return cls.model_validate(cls.kind.migrated(content, version))
        except NewerFormat:
            raise
        except OSError as error:
            fault = f"cannot be read: {error.strerror}"
        except ValidationError as error:
            # Not the error's own text, which quotes the input, and so perhaps a key.
            first = error.errors()[0]
            cause = first["msg"].removeprefix("Value error, ").rstrip(".")
            fault = f"is damaged ({'.'.join(map(str, first['loc']))[:200]}: {cause})"
        except (ValueError, KeyError, TypeError, RecursionError):
            fault = f"is not a botsieve {cls.kind.name}, or is damaged"
        raise InputError(f"{path} {fault}.")


class FederationSettings(JsonFile):
    kind = Kind("federation")

    host: Host  # as the gateways dial it
    port: Port
    listen: Annotated[str, AfterValidator(bound)] = ""  # the address to bind; empty for all

    @classmethod
    def read(cls, path: str | Path) -> Self:
        try:
            FlowerSettings.read(path)
        except InputError:
            return super().read(path)
        raise InputError(
            f"The federation in {Path(path).parent} runs on Flower. Admit a site with "
            "`flwr supernode register`, and start the coordinator with `flwr run`."
        )


class FlowerSettings(JsonFile):
    """Replaces FederationSettings where the Flower app coordinates, with Flower's own keys."""

    kind = Kind("flower federation")


class Seat(BaseModel):
    """One site's entry in the roster."""

    key: Pem  # public, as PEM
    invited: datetime
    revoked: datetime | None = None
    approved: dict[str, datetime] = {}  # by class


class Roster(JsonFile):
    """The invited sites, their keys and their approvals. No checkpoint or rollback changes it."""

    kind = Kind("roster")
    most_bytes = 64 << 20

    sites: dict[SiteName, Seat] = {}

    @field_validator("sites")
    @classmethod
    def _keys_differ(cls, sites: dict[str, Seat]) -> dict[str, Seat]:
        if len({seat.key for seat in sites.values()}) < len(sites):
            raise ValueError("two sites have the same key")
        return sites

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


class Invitation(JsonFile):
    kind = Kind("invitation")

    site: SiteName
    host: Host
    port: Port
    authority: Pem  # the one certificate that the gateway trusts, as PEM
    key: Pem = Field(repr=False)  # private, as PEM

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)
