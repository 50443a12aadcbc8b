"""Adds to each flow what only its site can tell: whose it is, and how busy that device is."""

import warnings
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from ...errors import InputError, InputWarning
from ...flows.addresses import as_numbers, folded
from ...flows.record import COUNTS
from ...flows.sensor import FEW_SAMPLES, Sensor
from .devices import Devices
from .services import (
    FIRST_HIGH_PORT,
    HIGH_PORTS,
    ICMP,
    MIDSTREAM,
    may_be_reply,
    server_at,
    service_of,
    to_ephemeral_port,
)
from .upkeep import is_upkeep
from .windows import FAILED_STATES, WINDOW_FEATURES, HostWindows

_WINDOWS = 16_384  # pairs of device and service that are busy at once
_REGULAR = 0.8
_ONLY_SYNS = 0.8  # of a minute's samples; of a connection's packets, a third at most are SYNs
_MIX = np.uint64(0x9E3779B97F4A7C15)
_HEADER_BYTES = 40  # of IP and TCP, where a format gives only the payload
_SENT, _RECEIVED, _OUTCOME = np.array([(1, 3), (2, 4), (7, 8)])  # among a shape's numbers


class Observer:
    """Give it every flow in arrival order. What it adds does not depend on the batching."""

    def __init__(self, devices: Devices, windows: Mapping[str, np.ndarray] | None = None) -> None:
        self.devices = devices  # with all that is learnt so far; may be replaced between batches
        self.windows = HostWindows.restore(windows) if windows else HostWindows(60, _WINDOWS)
        self.sensor = Sensor((windows or {}).get("sensor"))
        self._flows = self._foreign = 0

    def state(self) -> dict[str, np.ndarray]:
        """The `windows` from which another can go on."""
        return self.windows.state() | {"sensor": self.sensor.state}

    def observe(self, flows: pl.DataFrame) -> pl.DataFrame:
        """The columns of `Devices.identify`, and those below, with a row per flow."""
        source, target = as_numbers(flows["src_ip"]), as_numbers(flows["dst_ip"])
        no_reply = (pl.col("dst_packets") == 0) & (pl.col("protocol") != "icmp")
        failed = flows.select(
            failed=pl.coalesce(pl.col("state").is_in(FAILED_STATES), no_reply, False)
        ).to_series()
        self.sensor.add(flows)
        unseen, vague = self.sensor.unseen(flows), self.sensor.vague(flows)
        if self.sensor.is_partial:
            failed &= pl.Series(~unseen)
        self.devices, ends = self.devices.identify(flows, source, target, failed.to_numpy())
        device = ends["device_hash"].to_numpy()
        inbound, receiver = ends["inbound"].to_numpy(), folded(target)
        peer = np.where(inbound, folded(source), receiver).view(np.int64)
        local_peer = ends["to_home"] & ~ends["inbound"]
        replies = self._replies(flows, ends)
        if self.sensor.is_partial:
            # Such a sensor often has only the server's side, whatever port the server uses.
            answers = flows.select(to_ephemeral_port()).to_series().to_numpy() & unseen & inbound
            replies, vague = replies | pl.Series(answers), vague | answers
        service = service_of(pl.lit(ends["inbound"]), pl.lit(replies))
        seen = ends.drop("to_home").with_columns(
            service_id=flows.select(service).to_series(),
            upkeep=is_upkeep(flows, ends, source, target),
            local_peer=local_peer,
            failed=failed,
            unseen=unseen,
            vague=vague,
        )
        foreign = ~seen["home"] & seen["address"].is_not_null() & ~seen["upkeep"]
        self._flows, self._foreign = self._flows + seen.height, self._foreign + int(foreign.sum())
        hashed = ((receiver * _MIX) >> np.uint64(32)).astype(np.uint32)
        recent = self._recent(flows, seen, device, peer)
        return seen.with_columns(peer=peer, target=hashed, **recent)

    def _replies(self, flows: pl.DataFrame, ends: pl.DataFrame) -> pl.Series:
        """Which flows to take for a server's reply, and so for a use of their source port."""
        replies = flows.select(may_be_reply()).to_series()
        if not replies.any():
            return replies
        # One UDP packet proves nothing, so a device must be known to serve the site on that port.
        from_device = ends["home"] & ~ends["inbound"] & flows["protocol"].ne_missing("tcp")
        credible = ends["to_home"]
        if (servers := self.devices.servers) is not None:
            credible &= flows.select(server_at("src").is_in(servers).fill_null(False)).to_series()
        return replies & (credible | ~from_device)

    def _recent(
        self, flows: pl.DataFrame, seen: pl.DataFrame, device: np.ndarray, peer: np.ndarray
    ) -> dict[str, Any]:
        """The last minute of each device, by service, so that a flood taints no other service."""
        service, failed = seen["service_id"].to_numpy(), seen["failed"].to_numpy()
        # A scan of high ports would otherwise be one quiet flow on each of many services.
        probing = failed & (service >= FIRST_HIGH_PORT) & (service < ICMP)
        key = (device + np.where(probing, HIGH_PORTS, service).astype(np.uint64)) * (device != 0)
        seconds = flows["start"].dt.epoch("us").to_numpy() / 1e6
        syns = self.sensor.sampled_syns(flows)
        peer = peer.view(np.uint64)
        values = self.windows.advance_keys(key, peer, service, seconds, failed | syns)
        recent = dict(zip(WINDOW_FEATURES, values.T, strict=True))
        columns: dict[str, Any] = {}
        if syns.any():
            # One sampled SYN says nothing, but many with little else were attempts that failed.
            in_vain = syns & (recent["host_flows"] >= FEW_SAMPLES)
            in_vain &= recent["host_failure_share"] >= _ONLY_SYNS
            columns = {name: seen[name].to_numpy() & ~in_vain for name in ("unseen", "vague")}
            columns["failed"] = failed | in_vain
            # Each stands for as many attempts as packets.
            attempts = recent["host_flows"] * np.where(in_vain, self.sensor.scale, 1)
            recent["host_flows"] = np.minimum(attempts, 2**30)
        return columns | {
            "minute_flows": np.fmax(recent["host_flows"] + 0.5, 0).astype(np.int32),
            "minute_peers": np.fmax(recent["host_peers"] + 0.5, 0).astype(np.int32),
            "period": np.where(
                recent["contact_regularity"] >= _REGULAR, recent["contact_period"], 0
            ),
        }

    def warn_of_strangers(self) -> None:
        if 2 * self._foreign > self._flows:
            warnings.warn(
                f"{self._foreign:,} of {self._flows:,} flows have neither end in the home network, "
                "so each counts as its sender's. Give --home-net if the site has public addresses.",
                InputWarning,
                stacklevel=2,
            )


def shapes_of(flows: pl.DataFrame, seen: pl.DataFrame) -> np.ndarray:
    """The numbers by which a baseline compares flows of one service; NaN where one is unknown.

    A count is logged, so that 1 stands for a factor of about three. Stored baselines hold these.
    """
    # A router may export no counts, and its flows are then judged by their services alone.
    if flows.height and not any(flows[name].count() for name in (*COUNTS, "src_ip")):
        raise InputError("A baseline takes flows, and the input has no count of packets or bytes.")
    table = flows.hstack(seen.select("failed", "local_peer"))
    columns, logged = _shape_columns()
    shapes = table.select(columns)
    matrix = shapes.to_numpy(order="fortran", writable=True)
    np.log(matrix[:, :logged], out=matrix[:, :logged])
    matrix[:, 0] *= 0.5  # durations vary with the network, not only with the device
    if "unseen" in seen and (unseen := seen["unseen"].to_numpy()).any():
        for end, side in ("src", _SENT), ("dst", _RECEIVED):
            matrix[
                np.ix_(unseen & (flows[f"{end}_packets"] == 0).to_numpy().astype(bool), side)
            ] = np.nan
        matrix[np.ix_(unseen, _OUTCOME)] = np.nan
    return np.ascontiguousarray(np.minimum(matrix, 100, out=matrix))


def turned(shapes: np.ndarray) -> np.ndarray:
    """The shapes of the same flows, had their other end begun them."""
    others = shapes.copy()
    others[:, _SENT], others[:, _RECEIVED] = shapes[:, _RECEIVED], shapes[:, _SENT]
    others[:, _OUTCOME] = np.nan
    return others


@cache
def _shape_columns() -> tuple[list[pl.Expr], int]:
    """And how many of them are counts, which come first."""
    one_way = pl.col("src_packets").is_null() | pl.col("dst_packets").is_null()
    sent, received = (
        pl.coalesce(
            f"{end}_ip_bytes", pl.col(f"{end}_bytes") + _HEADER_BYTES * pl.col(f"{end}_packets")
        )
        for end in ("src", "dst")
    )
    tcp = pl.col("protocol") == "tcp"
    # Each count with what is added before the log, which says how little is next to nothing.
    counts = [
        (pl.col("duration"), 1),
        (pl.col("src_packets"), 1),
        (pl.col("dst_packets"), 1),
        (sent, 40),
        (received, 40),
        (pl.when(one_way).then("packets"), 1),
        (pl.when(one_way).then("ip_bytes"), 40),
    ]
    marks = [
        (tcp & pl.col("state").is_in(MIDSTREAM)) * 3,
        pl.col("failed").cast(pl.Float32),
        pl.col("local_peer") * 2,
    ]
    columns = [count.cast(pl.Float32) + floor for count, floor in counts] + marks
    return [c.cast(pl.Float32).alias(str(i)) for i, c in enumerate(columns)], len(counts)
