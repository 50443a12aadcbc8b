"""Whom each device talked to in the clean traffic, and how much. It holds hashes, and no name."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from ...features.context.domains import parties_of
from ...features.context.windows import stable_keys
from ...flows.grouping import KeyIndex, chained

# How a peer is known. Stored baselines hold keys that are made of these, so they never change.
ADDRESS, BARE_ADDRESS, PARTY, SUSPECT = range(1, 5)
# The means for an hour of one device's service.
HABITS = (
    "usual_hours",
    "usual_answered_hours",
    "usual_answered_flows",
    "usual_sent",
    "usual_seconds",
)


class Acquaintance(NamedTuple):
    """A value for each flow."""

    learnt: np.ndarray  # whether the baseline has its device's peers
    computer: np.ndarray
    known: np.ndarray  # whether its peer is one of them
    known_party: np.ndarray  # and whether its confirmed name is, whatever it claims
    suspect: np.ndarray  # whether training left that peer out


@dataclass(frozen=True, eq=False)
class KnownPeers:
    devices: np.ndarray  # ascending hashes
    families: np.ndarray  # of each; like devices have the same one, and share their peers
    computers: np.ndarray  # whether each is one
    keys: np.ndarray  # ascending; a `key_of` a way of knowing, a family and a peer
    services: np.ndarray  # ascending; a `key_of` a device and a service
    habits: np.ndarray  # the HABITS of each
    beats: np.ndarray  # and the timers that it ran on, as `beat_bits`

    def meet(self, devices: np.ndarray, rows: pl.DataFrame) -> Acquaintance:
        """`devices` are the hashes of the baseline's keys for the flows' devices.

        A claimed name never makes a peer known, but an unknown one makes it unknown: another
        customer of a known server is another peer.
        """
        at = self._device_index.find(devices)
        family, learnt = self.families[at] if len(self.devices) else devices, at >= 0
        address, peer = rows["address_key"].to_numpy(), rows["peer_key"].to_numpy()

        def knows(way: int, peers: np.ndarray) -> np.ndarray:
            return self._holds(way, family, peers) & learnt

        known = known_party = knows(ADDRESS, address)
        if rows["party"].null_count() < rows.height:
            named = rows["party"].is_not_null().to_numpy()
            bare = knows(BARE_ADDRESS, address) & ~rows["proxied"].to_numpy()
            known = known_party = np.where(named, knows(PARTY, peer) | bare, known)
            if (doubled := named & rows["claim"].is_not_null().to_numpy()).any():
                claims = stable_keys(parties_of(rows["claim"]))
                known = known & (~doubled | bare | knows(PARTY, claims))
        suspect = self._holds(SUSPECT, devices, peer)
        computer = self.computers[at] & learnt if len(self.devices) else learnt
        return Acquaintance(learnt, computer, known & ~suspect, known_party, suspect)

    def any_knows(self, way: int, peer: int) -> bool:
        """Whether the clean traffic of any device had this peer."""
        return bool(self._holds(way, self.families, peer % 2**64).any())

    def habits_of(self, devices: np.ndarray, services: np.ndarray) -> pl.DataFrame:
        """Zeros where the device did not use the service with any peer on the Internet."""
        at = self._service_index.find(key_of(devices, services))
        habits, found = np.zeros((len(at), len(HABITS)), np.float32), at >= 0
        beats = np.zeros(len(at), np.uint64)
        habits[found], beats[found] = self.habits[at[found]], self.beats[at[found]]
        return pl.DataFrame(habits, HABITS, orient="row").with_columns(usual_beats=beats)

    def kin_of(self, device: int) -> int:
        """How many other devices are like this one."""
        return self._kin.get(device, 0)

    @cached_property
    def _kin(self) -> dict[int, int]:
        _, family, sizes = np.unique(self.families, return_inverse=True, return_counts=True)
        return dict(zip(self.devices.tolist(), (sizes[family] - 1).tolist(), strict=True))

    def _holds(self, *parts: np.ndarray | int) -> np.ndarray:
        return self._key_index.find(key_of(*parts)) >= 0

    @cached_property
    def _device_index(self) -> KeyIndex:
        return KeyIndex(self.devices)

    @cached_property
    def _key_index(self) -> KeyIndex:
        return KeyIndex(self.keys)

    @cached_property
    def _service_index(self) -> KeyIndex:
        return KeyIndex(self.services)

    def _arrays(self) -> dict[str, np.ndarray]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def plus(self, other: "KnownPeers") -> Self:
        """With those of other devices."""
        both = {
            name: np.concatenate([own, getattr(other, name)])
            for name, own in self._arrays().items()
        }
        for order in (
            ("devices", "families", "computers"),
            ("keys",),
            ("services", "habits", "beats"),
        ):
            first = np.unique(both[order[0]], return_index=True)[1]
            both |= {name: both[name][first] for name in order}
        return type(self)(**both)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {f"peer_{name}": array for name, array in self._arrays().items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self | None:
        """None for a baseline of 0.2.0 or earlier."""
        if "peer_keys" not in arrays:
            return None
        peers = cls(*(arrays[f"peer_{each.name}"] for each in fields(cls)))
        hashes = peers.devices, peers.families, peers.keys, peers.services, peers.beats
        if not (
            all(each.dtype == np.uint64 and each.ndim == 1 for each in hashes)
            and peers.devices.shape == peers.families.shape == peers.computers.shape
            and peers.beats.shape == peers.services.shape
            and peers.computers.dtype == bool
            and peers.habits.shape == (len(peers.services), len(HABITS))
        ):
            raise ValueError("the peers have the wrong type or size")
        return peers


def beat_bits(seconds: np.ndarray, *, about: bool = False) -> np.ndarray:
    """A bit for each period, of which each is a quarter longer than the last; or three bits."""
    place = (np.log(np.maximum(seconds, 1)) / np.log(1.25)).clip(1, 62).astype(np.uint64)
    return np.uint64(7 if about else 2) << place - np.uint64(1)


def key_of(*parts: np.ndarray | int) -> np.ndarray:
    return chained(0, *parts)
