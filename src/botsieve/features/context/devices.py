"""Which device a flow belongs to."""

import copy
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated

import numpy as np
import polars as pl
from pydantic import BaseModel, FailFast

from ...flows.addresses import Network, as_numbers, canonical, is_hardware, parse_networks, within
from ...storage.archive import Stored
from ...storage.frames import as_array, as_frame
from . import binding_kernel as kernel
from . import rebinding, vlans
from .bindings import Bindings, no_bindings
from .inventory import PRIVATE, UNSPECIFIED, Inventory
from .leases import LEASES as LEASES
from .leases import LeaseIndex, joined
from .naming import Naming
from .rebinding import Sighting
from .temporary_addresses import looks_random, prefixes_of
from .windows import stable_keys

_NEVER_PUBLIC = parse_networks((*PRIVATE, "224.0.0.0/3", "ff00::/8", "127.0.0.0/8"), "private")
_PRIVATE_IPV4 = parse_networks(PRIVATE[:-1], "private")


class _Settings(BaseModel):
    inventory: Inventory
    aliases: dict[str, str]
    servers: Annotated[tuple[str, ...] | None, FailFast()] = None


@dataclass(frozen=True, eq=False)
class Devices:
    """A site's devices. Each has a key: the hardware address, else the listed name, else the IP
    address by which it was first known. The key stays when any of those changes."""

    inventory: Inventory = field(default_factory=Inventory)
    leases: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=LEASES))
    bindings: Bindings = field(default_factory=no_bindings)
    aliases: Mapping[str, str] = field(default_factory=dict)  # the baseline's key, where it differs
    # Those that answered UDP on a low port in the clean traffic, by `server_at`; None if unknown.
    servers: tuple[str, ...] | None = None
    sightings: pl.DataFrame = field(default_factory=vlans.VLANS.to_frame)  # of addresses on VLANs

    @cached_property
    def home_net(self) -> tuple[Network, ...]:
        return self.inventory.networks()

    @cached_property
    def naming(self) -> Naming:
        bound = self if len(self.bindings) else self.with_inventory(self.inventory)
        return Naming(self.inventory.names, bound.bindings)

    def with_leases(self, leases: pl.DataFrame) -> "Devices":
        """Add what `read_leases` found."""
        return self if leases.is_empty() else replace(self, leases=joined(self.leases, leases))

    def with_inventory(self, inventory: Inventory) -> "Devices":
        """Devices keep their keys under new names, and follow a name to its new address."""
        if inventory == self.inventory and not (inventory.names or inventory.routers):
            return self
        entries = self.bindings.entries()
        rebinding.follow_list(entries, inventory.names, inventory.routers)
        return replace(self, inventory=inventory, bindings=Bindings.of(entries))

    def remembering(self, sightings: Iterable[Sighting]) -> "Devices":
        """With devices that are known by these keys, each with its IP and hardware address.

        This is for files that hold keys but no bindings, so the inventory is that of their time.
        """
        entries = self.bindings.entries()
        rebinding.remember(
            entries, ((k, None if at in UNSPECIFIED else at, mac) for k, at, mac in sightings)
        )
        return replace(self, bindings=Bindings.of(entries)).with_inventory(self.inventory)

    def for_baseline(self, known: Collection[str], profiled: Collection[str]) -> "Devices":
        """With only the bindings that a baseline of these devices keeps, which nothing displaces.

        Keys that have no binding get what their spelling, the list and the leases imply.
        """
        implied = self.remembering(self._implied(known, profiled))
        entries = rebinding.pin(implied.bindings.entries(), known)
        return replace(self, bindings=Bindings.of(entries), aliases={})

    def adopting(self, learnt: "Devices") -> "Devices":
        """These devices, whose keys and leases win, with a baseline's and under its inventory."""
        if not (
            len(self.bindings) or self.inventory.names or len(self.leases) + len(self.sightings)
        ):
            return replace(learnt, aliases={})
        running, theirs = self, learnt.bindings.entries()
        if not len(self.bindings):
            # Saved without bindings, when a lease or else the list gave each address its key.
            names = self.inventory.names
            bare = (at for at in names if not is_hardware(at) and at in theirs)
            named = [(names[at], at, None) for at in bare if not theirs[at].holder]
            leased = [(mac, at, mac) for at, _, mac in self.leases.rows()]
            running = self.remembering([*named, *leased])
        entries = running.bindings.entries()
        aliases = rebinding.adopt(entries, theirs)
        leases = learnt.with_leases(self.leases).leases
        sightings = vlans.merged(learnt.sightings, self.sightings)
        bindings = Bindings.of(entries)
        return Devices(learnt.inventory, leases, bindings, aliases, learnt.servers, sightings)

    def identify(
        self, flows: pl.DataFrame, source: np.ndarray, target: np.ndarray, failed: np.ndarray
    ) -> tuple["Devices", pl.DataFrame]:
        """The devices as these flows leave them, and a row for each flow.

        A row has the `device`'s key, its `device_hash`, `address` and `hardware`; null where there
        is none. A flow is its sender's, unless it is `inbound`: sent from elsewhere to the home
        network. `home` is false where neither end is there. `alias` is the baseline's key for the
        device, where that is another. `source` and `target` are the flows' addresses as numbers.
        """
        if self.inventory.names and not len(self.bindings):
            return self.with_inventory(self.inventory).identify(flows, source, target, failed)
        from_home = self._is_home(source, flows["src_local"])
        to_home = self._is_home(target, flows["dst_local"])
        inbound, nats, routers = to_home & ~from_home, self.inventory.nats, self.inventory.routers
        address, hardware, numbers = flows["src_ip"], flows["src_mac"], source
        if inbound.any():
            address = flows["dst_ip"].zip_with(pl.Series(inbound), address)
            hardware = flows["dst_mac"].zip_with(pl.Series(inbound), hardware)
            numbers = np.where(inbound[:, None], target, source)
        if routers:
            hardware = hardware.set(hardware.is_in(routers).fill_null(False), None)

        flags = (inbound & failed).astype(np.uint8) * np.uint8(kernel.PROBE)
        if (ipv6 := numbers[:, 0] != 0).any():
            flags[ipv6] |= kernel.IPV6
            flags[looks_random(numbers)] |= kernel.TEMPORARY
        held, sightings = address, self.sightings
        if flows["vlan"].count():
            sent = from_home & within(source, _PRIVATE_IPV4)
            sightings = vlans.with_sightings(
                sightings, flows.filter(sent), pl.Series(to_home[sent])
            )
            held = vlans.qualified(sightings, address, flows["vlan"])
        if self.leases.height:
            holders, vacated = self._lease_index.holders(
                self._with_one_lease(address, sightings), flows["start"]
            )
            hardware = hardware.fill_null(holders)
            flags[(hardware == holders).fill_null(False).to_numpy()] |= kernel.LEASED
            flags[vacated] |= kernel.VACATED
        if (unspecified := ~ipv6 & (numbers[:, 1].astype(np.uint32) == 0)).any():
            held = held.set(pl.Series(unspecified), None)

        bindings, bound = self.bindings.bind(held, hardware, flags)
        device, hashes = bound.keys, bound.hashes
        if len(unspelt := np.flatnonzero(hashes == 0)):
            spelt = _spelt(address.gather(unspelt), numbers[unspelt], bound.unspelt[unspelt])
            device, hashes[unspelt] = device.scatter(unspelt, spelt), stable_keys(spelt)
        ends = pl.DataFrame(
            {
                "inbound": inbound, "home": to_home | from_home, "to_home": to_home,
                "address": address, "hardware": bound.hardware,
                "device": device, "device_hash": hashes,
            }
        )  # fmt: skip
        alias = (
            pl.col("device").replace_strict(self.aliases, default=None) if self.aliases else None
        )
        nat = (
            pl.any_horizontal(pl.col("address", "hardware").is_in(nats)) if nats else pl.lit(False)
        )
        return self._having(bindings, sightings), ends.with_columns(
            alias=pl.lit(None, pl.String) if alias is None else alias, nat=nat.fill_null(False)
        )

    def to_stored(self) -> Stored:
        settings = _Settings(
            inventory=self.inventory, aliases=dict(self.aliases), servers=self.servers
        )
        arrays = {"leases": as_array(self.leases), **self.bindings.to_arrays()}
        arrays |= vlans.to_arrays(self.sightings)
        return Stored(settings.model_dump(mode="json"), arrays)

    @classmethod
    def from_stored(cls, stored: Stored) -> "Devices":
        settings = _Settings.model_validate(stored.settings)
        leases = as_frame(stored.arrays["leases"], LEASES)
        bindings = Bindings.from_arrays(stored.arrays) or no_bindings()
        devices = cls(settings.inventory, leases, bindings, settings.aliases, settings.servers)
        return replace(devices, sightings=vlans.from_arrays(stored.arrays))

    def _is_home(self, numbers: np.ndarray, local: pl.Series) -> np.ndarray:
        """The sensor's word adds public addresses. It calls every private one local unasked, which
        must not undo a narrower --home-net."""
        home = within(numbers, self.home_net)
        if local.any() and len(more := np.flatnonzero(local.fill_null(False).to_numpy() & ~home)):
            home[more] = ~within(numbers[more], _NEVER_PUBLIC)
        return home

    def _with_one_lease(self, addresses: pl.Series, sightings: pl.DataFrame) -> pl.Series:
        """Null where several devices have the address at once, since a lease names no VLAN."""
        if (shared := sightings.filter("apart")["address"]).is_empty():
            return addresses
        leases = self.leases.filter(pl.col("address").is_in(shared.implode()))
        several = leases.filter(pl.col("hardware").n_unique().over("address") > 1)["address"]
        return addresses.set(addresses.is_in(several.implode()).fill_null(False), None)

    def _having(self, bindings: Bindings, sightings: pl.DataFrame) -> "Devices":
        """Unlike `replace`, this keeps what was worked out from the inventory and the leases."""
        if bindings is self.bindings and sightings is self.sightings:
            return self
        devices = copy.copy(self)
        vars(devices).update(bindings=bindings, sightings=sightings)
        vars(devices).pop("naming", None)
        return devices

    def _implied(self, known: Collection[str], profiled: Collection[str]) -> list[Sighting]:
        """Where the keys that have no binding must have been seen."""
        names, taken = self.inventory.names, self.bindings.entries()
        bound = {key for each in taken.values() for key in (each.key, each.claimed_key)}
        others = sorted(key for key in known if key not in profiled)[: kernel.LEARNT // 4]
        keys = {key: None for key in (*profiled, *others) if key not in bound}
        addresses = [key for key in keys if not is_hardware(key) and canonical(key)]
        random = looks_random(as_numbers(pl.Series(addresses, dtype=pl.String)))
        sightings: list[Sighting] = [
            *(
                (at, at, None)
                for at, r in zip(addresses, random, strict=True)
                if at in profiled or not r
            ),
            *(
                (name, at, None)
                for at, name in names.items()
                if name in keys and not is_hardware(at)
            ),
            *((key, None, key) for key in keys if is_hardware(key)),
            *((mac, at, mac) for at, _, mac in self.leases.rows() if mac in keys),
        ]
        return [(key, None if at in taken else at, mac) for key, at, mac in sightings]

    @cached_property
    def _lease_index(self) -> LeaseIndex:
        return LeaseIndex(self.leases)


def _spelt(addresses: pl.Series, numbers: np.ndarray, unspelt: np.ndarray) -> pl.Series:
    """The keys that no binding holds."""
    keys = (addresses + " (vacated)").zip_with(
        pl.Series(unspelt == kernel.AFTER_VACATING), addresses
    )
    pooled = np.flatnonzero(unspelt == kernel.BY_PREFIX)
    return keys.scatter(pooled, prefixes_of(numbers[pooled])) if len(pooled) else keys
