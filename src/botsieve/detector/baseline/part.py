"""The part that knows this site's clean traffic, and flags whatever departs from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, ClassVar, Self

import numpy as np
import polars as pl
from pydantic import BaseModel, FailFast

from ...errors import InputError
from ...features.context import vlans
from ...features.context.bindings import Bindings
from ...features.context.devices import Devices
from ...features.context.inventory import Inventory
from ...features.context.leases import LEASES
from ...features.context.observer import Observer, shapes_of, turned
from ...features.context.services import (
    FIRST_HIGH_PORT,
    HIGH_PORTS,
    ICMP,
    INBOUND,
    NO_PORT,
    may_be_reply,
    may_be_turned,
)
from ...features.context.upkeep import in_bulk
from ...features.context.windows import stable_keys
from ...flows.grouping import KeyIndex
from ...flows.record import BENIGN, Traffic
from ...flows.sensor import SensorDescription
from ...storage.archive import Stored
from ..part import ANOMALY, Finding, Judgement
from .left_out import LeftOut
from .peers import KnownPeers
from .profiles import Profile, Profiles, unpack

# A burst is several times the most that the device ever did in a minute, and never a handful.
_BURST_FACTOR, _BURST_FLOWS, _BURST_PEERS = 4, 120, 20
_DNS, _NTP, _POOL_PEERS = 53, 123, 100
# Small packets at a slow pace. How many polls make one flow is up to the client and the sensor.
_TIME_POLLS = (
    (pl.col("protocol") == "udp")
    & (pl.col("ip_bytes") <= 100 * pl.col("packets"))
    & (pl.col("packets") <= 16 + pl.col("duration"))
).fill_null(False)
_RESTLESS = 0.02  # the novelty past which a new service says little, as on a laptop
_FAMILIAR = 1.0  # the distance within which the clean traffic had just such a flow
_REPLY_PACKETS = 4  # a lookup may ask for several kinds of record at once


def burst_limits(flows: np.ndarray | int, peers: np.ndarray | int) -> list[np.ndarray]:
    """From the most flows and peers in a clean minute to the most that are no burst."""
    return [
        np.maximum(flows * _BURST_FACTOR, _BURST_FLOWS),
        np.maximum(peers * _BURST_FACTOR, _BURST_PEERS),
    ]


@dataclass(frozen=True)
class Assessment(Judgement):
    finding: np.ndarray  # a Finding per row


@dataclass(frozen=True)
class Habit:
    """The most that a device did in a minute of its clean traffic."""

    own: bool  # false where the site-wide profile stands in
    uses_service: bool
    flows: int  # on the service if it uses it, and otherwise on any
    peers: int


class _Settings(BaseModel):
    inventory: Inventory
    # pydantic would describe every bad item, and a small file can unpack to a million.
    leases: Annotated[list[tuple[str, int, str]], FailFast()]
    known: Annotated[list[str], FailFast()]
    devices: Annotated[list[str], FailFast()]
    profiles: Annotated[list[dict[str, float]], FailFast()]  # the site's, then those of `devices`
    servers: Annotated[tuple[str, ...] | None, FailFast()] = None
    suspects: Annotated[tuple[str, ...], FailFast()] = ()  # devices with services left out
    sensor: SensorDescription | None = None


@dataclass(frozen=True, eq=False)
class SiteBaseline:
    kind: ClassVar[str] = "baseline"
    from_flows: ClassVar[bool] = True

    devices: Devices
    site: Profile  # for a device that has none of its own
    profiles: Mapping[str, Profile]  # by device
    known: frozenset[str]  # every device of the clean traffic, with a profile or not
    left_out: LeftOut = field(default_factory=LeftOut)
    peers: KnownPeers | None = None
    sensor: SensorDescription | None = None  # unknown for a baseline of 0.2.0 and earlier

    def with_profiles(self, changes: Mapping[str, Profile | None]) -> Self:
        """Replace these devices' profiles; None removes one. The old ones undo the change."""
        merged = {**self.profiles, **changes}
        kept = {device: profile for device, profile in merged.items() if profile is not None}
        return replace(self, profiles=kept, known=self.known | set(kept))

    def judge(self, traffic: Traffic) -> Judgement:
        return self.assess(traffic, Observer(self.devices).observe(traffic.flows))

    def assess(self, traffic: Traffic, seen: pl.DataFrame) -> Assessment:
        """Judge flows, given what an Observer has `seen` of them."""
        self._check_ports(traffic.flows)
        table, keys, service = self._table, self._keys(seen), seen["service_id"].to_numpy()
        profile = self._profiles_of(self.hashes_of(seen))
        profile = np.where(seen["nat"].to_numpy(), 0, profile)
        entry, suspect = self._entries(keys, profile, service)
        shapes = shapes_of(traffic.flows, seen)
        self._turn_round(traffic.flows, seen, profile, ~suspect & (entry < 0), entry, shapes)
        distance = table.distances(entry, shapes)
        known = entry >= 0
        # Nothing is known against such a flow, but it is not familiar either.
        distance[known & seen["vague"].to_numpy()] = 2 * _FAMILIAR
        polls = known & (service == _NTP) & ~seen["failed"].to_numpy()
        if polls.any():
            polls &= traffic.flows.select(_TIME_POLLS).to_series().to_numpy()
            distance[polls] = np.minimum(distance[polls], 2 * _FAMILIAR)
        squared = np.square(np.where(known, distance, 0) / table.thresholds[profile])
        score = squared / (1 + squared)
        finding = np.where(squared > 1, np.int8(Finding.ODD_SHAPE), np.int8(Finding.PLAUSIBLE))
        # Not where the port is only one of a pool: the other parts may know that very port.
        same_service = table.arrays["services"][entry] == service
        finding[(distance <= _FAMILIAR) & same_service] = Finding.FAMILIAR

        finding[~known] = Finding.NEW_SERVICE
        score[~known] = np.where(table.novelties > _RESTLESS, 0.75, 0.95)[profile[~known]]
        score[suspect] = 0.95
        excused = (finding >= Finding.ODD_SHAPE) & ~suspect
        if excused.any():
            upkeep = seen["upkeep"].to_numpy() & ~in_bulk(traffic.flows)
            excused &= upkeep | self._lone_replies(traffic.flows, seen, known)
        finding[excused], score[excused] = Finding.PLAUSIBLE, 0.4

        most_flows, most_peers = self._limits
        burst = seen["minute_flows"].to_numpy() > most_flows[entry]
        # A client that restarts asks a whole pool of time or name servers, which all answer.
        pool = (
            polls | (service == _DNS) & (finding == Finding.FAMILIAR) & ~seen["failed"].to_numpy()
        )
        burst |= seen["minute_peers"].to_numpy() > np.maximum(most_peers[entry], _POOL_PEERS * pool)
        finding[burst & (finding != Finding.NEW_SERVICE)] = Finding.BURST
        score[burst] = np.maximum(score[burst], 0.95)
        flagged = (finding >= Finding.ODD_SHAPE).astype(np.int8)
        return Assessment((BENIGN, ANOMALY), flagged, score, finding)

    def key_of(self, device: str, alias: str | None) -> str:
        """The key under which this baseline holds a device's profile, or would."""
        # A key of the clean traffic may be another device's. One that an update added is not.
        updated = device in self.profiles and device not in self.devices.bindings.identifiers
        return device if alias is None or updated else alias

    def hashes_of(self, seen: pl.DataFrame) -> np.ndarray:
        """The hash of each row's `key_of`."""
        has_hashes = "device_hash" in seen and seen["alias"].null_count() == seen.height
        return seen["device_hash"].to_numpy() if has_hashes else stable_keys(self._keys(seen))

    def has_profile(self, hashes: np.ndarray) -> np.ndarray:
        return self._profiles_of(hashes) > 0

    def habit(self, device: str, alias: str | None, nat: bool, service: int) -> Habit:
        key = self.key_of(device, alias)
        device = "" if nat else key
        position = self._positions.get(device, 0)
        keys = pl.Series([key]) if key in self.left_out.devices else None
        entry = self._entries(keys, np.array([position]), np.array([service]))[0][0]
        profile, arrays = self.profiles.get(device, self.site), self._table.arrays
        flows, peers = (
            arrays[name][entry] if entry >= 0 else getattr(profile, name).max(initial=0)
            for name in ("peak_flows", "peak_peers")
        )
        return Habit(position > 0, bool(entry >= 0), int(flows), int(peers))

    def standing(self, device: str, alias: str | None, nat: bool) -> str:
        """Whether a device has its `own` profile, shares the `site`'s, or is `new` as well."""
        if not nat and self.key_of(device, alias) in self.profiles:
            return "own"
        return "site" if nat or {device, alias} & self.known else "new"

    def _turn_round(
        self,
        flows: pl.DataFrame,
        seen: pl.DataFrame,
        profile: np.ndarray,
        unknown: np.ndarray,
        entry: np.ndarray,
        shapes: np.ndarray,
    ) -> None:
        """Change the `entry` and `shapes` of flows whose client was taken for their server.

        Who began a conversation that is first seen in its middle is a guess. If it is a service of
        the device's only the other way round, it is judged so.
        """
        unknown = unknown & ~seen["failed"].to_numpy()
        if not unknown.any():
            return
        rows = np.flatnonzero(unknown & flows.select(may_be_turned()).to_series().to_numpy())
        port, inbound = flows["src_port"].gather(rows).to_numpy(), seen["inbound"].to_numpy()[rows]
        found = self._table.entries(profile[rows], port + INBOUND * ~inbound)
        rows = rows[found >= 0]
        entry[rows], shapes[rows] = found[found >= 0], turned(shapes[rows])

    def _lone_replies(
        self, flows: pl.DataFrame, seen: pl.DataFrame, known: np.ndarray
    ) -> np.ndarray:
        """Short UDP replies whose question was missed, which are unlike any whole exchange.

        The server must be one of the site's, or else the device must use the service.
        """
        if not flows["src_port"].eq(seen["service_id"]).any():
            return np.zeros(flows.height, bool)
        short = (pl.col("protocol") == "udp") & (pl.col("src_packets") <= _REPLY_PACKETS)
        taken_for_reply = may_be_reply() & (pl.col("src_port") == pl.lit(seen["service_id"]))
        replies = flows.select((short & taken_for_reply).fill_null(False)).to_series().to_numpy()
        of_server = seen["local_peer"].to_numpy() & (self.devices.servers is not None)
        return replies & (of_server | (known & seen["inbound"].to_numpy()))

    def _check_ports(self, flows: pl.DataFrame) -> None:
        """Without ports, every flow would seem to be on a new service."""
        portless = flows["dst_port"].null_count() == flows.height
        if portless and NO_PORT not in self.site.services and "tcp" in flows["protocol"]:
            raise InputError("The baseline knows services by port, and the input has no ports.")

    def _entries(
        self, keys: pl.Series | None, profile: np.ndarray, service: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each flow's entry or -1, and whether training left its service out for its device."""
        entry, port = self._table.entries(profile, service), service % INBOUND
        # Only an update can have put such a service in the device's own profile.
        suspect = self.left_out.holds(keys, service) & ((entry < 0) | (profile == 0))
        entry[suspect] = -1
        high = np.flatnonzero((entry < 0) & ~suspect & (port >= FIRST_HIGH_PORT) & (port < ICMP))
        if len(high):
            entry[high] = self._table.entries(
                profile[high], service[high] - port[high] + HIGH_PORTS
            )
        return entry, suspect

    def _keys(self, seen: pl.DataFrame) -> pl.Series:
        """The `key_of` each row."""
        key = pl.col("device")
        if (differs := seen["device"] != seen["alias"]).any():
            pairs = seen.select("device", "alias").filter(differs).unique().rows()
            aliased = [device for device, alias in pairs if self.key_of(device, alias) == alias]
            key = pl.when(key.is_in(aliased)).then(pl.col("alias").fill_null(key)).otherwise(key)
        return seen.select(key).to_series()

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {"": 0} | {device: i for i, device in enumerate(self.profiles, start=1)}

    def _profiles_of(self, wanted: np.ndarray) -> np.ndarray:
        """Where the profile of each hash lies in the table, or 0 for the site's."""
        return np.maximum(self._index.find(wanted), 0)

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(stable_keys(pl.Series(list(self._positions))))

    @cached_property
    def _table(self) -> Profiles:
        return Profiles([self.site, *self.profiles.values()])

    @cached_property
    def _limits(self) -> list[np.ndarray]:
        """Per entry, and last for entry -1, the most flows and peers a minute short of a burst."""
        arrays = self._table.arrays
        return burst_limits(*(np.append(arrays[name], 0) for name in ("peak_flows", "peak_peers")))

    def to_stored(self) -> Stored:
        settings = _Settings(
            inventory=self.devices.inventory,
            leases=self.devices.leases.rows(),
            known=sorted(self.known),
            devices=list(self.profiles),
            profiles=[profile.figures() for profile in (self.site, *self.profiles.values())],
            servers=self.devices.servers,
            suspects=self.left_out.devices,
            sensor=self.sensor,
        )
        arrays = self._table.arrays | self.devices.bindings.to_arrays() | self.left_out.to_arrays()
        arrays |= vlans.to_arrays(self.devices.sightings)
        arrays |= self.peers.to_arrays() if self.peers else {}
        return Stored(settings.model_dump(mode="json"), arrays)

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        settings = _Settings.model_validate(stored.settings)
        site, *own = unpack(settings.profiles, stored.arrays)
        devices = Devices(settings.inventory, pl.DataFrame(settings.leases, LEASES, orient="row"))
        profiles = dict(zip(settings.devices, own, strict=True))
        known, bindings = frozenset(settings.known), Bindings.from_arrays(stored.arrays)
        if bindings is None:  # as 0.2.0 and earlier wrote it
            bindings = devices.for_baseline(known, profiles).bindings
        devices = replace(devices, bindings=bindings, servers=settings.servers)
        devices = replace(devices, sightings=vlans.from_arrays(stored.arrays))
        left_out = LeftOut.from_arrays(settings.suspects, stored.arrays)
        peers = KnownPeers.from_arrays(stored.arrays)
        return cls(devices, site, profiles, known, left_out, peers, settings.sensor)
