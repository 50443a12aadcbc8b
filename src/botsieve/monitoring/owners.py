"""Who made a device, and whose network a peer is in. Both are looked up on this machine."""

import re
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from ..errors import InputError, warn
from ..storage.reloading import Reloader
from .alerts import Peer

MAX_DATABASE_BYTES = 512 << 20
_LOCAL_OR_GROUP = 0b11  # of a hardware address's first byte; a random address is local
_RESELLER = "IEEE Registration Authority"  # which splits a prefix among small makers
# As MaxMind and DB-IP call them, and then IPinfo.
_NUMBER, _OWNER = ("autonomous_system_number", "asn"), ("autonomous_system_organization", "as_name")
_SAMPLED, _LONGEST = 1000, 200


def maker_of(hardware: str | None) -> str | None:
    if hardware is None or not re.match(r"([0-9a-f]{2}:){3}", hardware):
        return None
    prefix = int(hardware[:8].replace(":", ""), 16)
    return None if not prefix or prefix >> 16 & _LOCAL_OR_GROUP else _registrant(prefix)


@lru_cache(maxsize=4096)
def _registrant(prefix: int) -> str | None:
    from netaddr import OUI, NotRegisteredError

    with suppress(NotRegisteredError):
        name = OUI(prefix).registration().org
        return None if name in ("", "Private", _RESELLER) else name
    return None


class Owners:
    """The user's database of autonomous systems, if there is one."""

    def __init__(self, path: Path | None) -> None:
        self._database = path and Reloader(
            [path], lambda: _Database(path), lambda e: warn(f"{e} Keeping the old ASN database.")
        )

    def refresh(self) -> None:
        if self._database:
            self._database.refresh()

    def add_to(self, peers: tuple[Peer, ...]) -> tuple[Peer, ...]:
        if not self._database:
            return peers
        find = self._database.current.find
        return tuple(peer.model_copy(update=find(peer.address)) for peer in peers)


class _Database:
    def __init__(self, path: Path) -> None:
        import maxminddb

        try:
            if path.stat().st_size > MAX_DATABASE_BYTES:
                raise ValueError(f"it is larger than {MAX_DATABASE_BYTES >> 20} MiB")
            # Not mapped, since an update that overwrites the file would then kill the process.
            self._reader = maxminddb.open_database(path, maxminddb.MODE_MEMORY)
            has_numbers = any(_system(found)["asn"] for _, found in islice(self._reader, _SAMPLED))
        except OSError as error:
            raise InputError(f"Cannot read the ASN database {path}: {error.strerror}.") from None
        except Exception as error:  # the reader lets any error of a damaged file through
            raise InputError(
                f"Cannot read the ASN database {path}: {str(error).rstrip('.?')}. "
                "Give an unpacked .mmdb file, such as GeoLite2-ASN.mmdb."
            ) from None
        if not has_numbers:
            raise InputError(
                f"{path} holds no autonomous systems. Give a database such as GeoLite2-ASN.mmdb."
            )
        self.find = lru_cache(maxsize=16_384)(self._find)

    def _find(self, address: str) -> dict[str, Any]:
        # No address that the database lacks, and no damage in it, may cost an alert.
        with suppress(Exception):
            return _system(self._reader.get(address))
        return {}


def _system(record: Any) -> dict[str, Any]:
    record = record if isinstance(record, dict) else {}
    number, owner = (next(filter(None, map(record.get, keys)), None) for keys in (_NUMBER, _OWNER))
    if not (digits := re.fullmatch(r"(?:AS)?([0-9]{1,10})", str(number))):
        return {"asn": None, "owner": None}
    owner = owner or record.get("name")
    return {"asn": int(digits[1]), "owner": owner[:_LONGEST] if isinstance(owner, str) else None}
