"""How a line of text or a table names a device and the owners of its peers."""

from collections.abc import Iterable

_OWNERS_SHOWN = 3


def device_caption(name: str, host_name: str | None, maker: str | None) -> str:
    """A host name is only the device's claim, so it never takes the place of `name`."""
    known = [each for each in (host_name, maker) if each and each != name]
    return f"{name} ({', '.join(known)})" if known else name


def owner_caption(asn: int | None, owner: str | None) -> str | None:
    return None if asn is None else f"AS{asn} {owner or ''}".strip()


def owners_remark(owners: Iterable[str | None]) -> str:
    """To follow an incident's reason."""
    distinct = list(dict.fromkeys(filter(None, owners)))
    more = " and others" * (len(distinct) > _OWNERS_SHOWN)
    return f" (peer in {'; '.join(distinct[:_OWNERS_SHOWN])}{more})" if distinct else ""
