"""What to call a device, and which device a user means by a name or an address."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from ...flows.addresses import is_hardware
from . import rebinding, vlans
from .bindings import Bindings
from .temporary_addresses import PREFIX_SUFFIX


@dataclass(frozen=True, eq=False)
class Naming:
    names: Mapping[str, str]  # the user's list, by address
    bindings: Bindings

    def name_of(self, device: str, address: str | None, hardware: str | None = None) -> str:
        """What to call a device now: its name in the list, or else its `identifier_of`."""
        address, hardware = self._addresses(device, address, hardware)
        names = self.names
        by_address = names.get(address or "")
        return (
            names.get(hardware or "")
            or (by_address not in self._pinned and by_address)
            or self._listed_keys.get(device)
            or self.identifier_of(device, address, hardware)
        )

    def identifier_of(self, device: str, address: str | None, hardware: str | None) -> str:
        """Its hardware address, else its name in the list, else its IP address or prefix."""
        address, hardware = self._addresses(device, address, hardware)
        return hardware or self.names.get(address or "") or address or device

    @cached_property
    def listed(self) -> frozenset[str]:
        """The keys of the devices in the user's list."""
        named = self._named_bindings.values()
        loose = (each.key for each in named if each.name not in self._pinned or not each.holder)
        return frozenset({*self._listed_keys, *loose, *(e.name_key for e in named if e.name_key)})

    def is_called(self, wanted: Iterable[str]) -> pl.Expr:
        """Whether the device of a row of `identify` now has one of these names or addresses."""
        spellings = {_compared(text) for text in wanted}
        names = self.names
        listed = [address for address, name in names.items() if _compared(name) in spellings]
        loose = [address for address in listed if names[address] not in self._pinned]
        # Any other key may be a name or an address that its device no longer has.
        keys = [text for text in spellings if _is_group(text)]
        keys += [key for key, name in self._listed_keys.items() if _compared(name) in spellings]
        return pl.any_horizontal(
            pl.col("device").is_in(pl.Series(keys, dtype=pl.String).implode()),
            pl.col("address", "hardware").is_in([*spellings, *loose]),
            pl.col("hardware").fill_null(pl.col("address")).is_in(listed),
        )

    def _addresses(
        self, device: str, address: str | None, hardware: str | None
    ) -> tuple[str | None, str | None]:
        """The IP and hardware address to go by, where the caller lacks one or has a group's."""
        if _is_group(device):
            return None, None
        if vlans.is_qualified(device):  # its address, and any name for that, are another's too
            return None, hardware
        if hardware is None and address is None:
            found = self.bindings.identifiers.get(device)
            address, hardware = (None, found) if is_hardware(found or "") else (found, None)
        return address, hardware or (device if is_hardware(device) else None)

    @cached_property
    def _pinned(self) -> set[str]:
        """Names with a hardware address, which do not pass to the next holder of an IP address."""
        return {name for address, name in self.names.items() if is_hardware(address)}

    @cached_property
    def _named_bindings(self) -> rebinding.Entries:
        return self.bindings.entries(named_only=True)

    @cached_property
    def _listed_keys(self) -> dict[str, str]:
        """The name of each key whose hardware address is listed."""
        names, named = self.names, self._named_bindings
        return {
            each.key: names[at] for at, each in named.items() if at in names and is_hardware(at)
        }


def _is_group(key: str) -> bool:
    """Whether it stands for many hosts: a prefix, or a phrase in brackets such as "(outside)"."""
    return key.endswith(PREFIX_SUFFIX) or (key.startswith("(") and key.endswith(")"))


def _compared(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).lower().split())
