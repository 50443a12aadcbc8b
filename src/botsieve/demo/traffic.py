"""Generated flows. They show how botsieve works, and say nothing of how accurate it is."""

from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import polars as pl

from ..flows.record import BENIGN

CAMERA, THERMOSTAT, PLUG = "192.168.1.10", "192.168.1.11", "192.168.1.12"
NAMES = {CAMERA: "hall camera", THERMOSTAT: "thermostat", PLUG: "smart plug"}
_BOTS_SERVER, BOTS_DOMAIN = "198.19.7.7", "sync.quiet-bot.example"
_FIRST_DAY = datetime(2026, 1, 5, tzinfo=UTC)
_DAY = 86_400
_HEADER = {"tcp": 52, "udp": 28}


class _FlowPattern(NamedTuple):
    """One kind of flow. The pairs are what is typically sent and received."""

    label: str
    protocol: str
    port: int
    service: str
    state: str
    seconds: float
    packets: tuple[int, int]
    payload: tuple[int, int]
    peers: int = 1


_VIDEO = _FlowPattern(BENIGN, "tcp", 443, "ssl", "SF", 30, (400, 200), (500_000, 4000), 2)
_LOOKUP = _FlowPattern(BENIGN, "udp", 53, "dns", "SF", 0.02, (1, 1), (40, 90))
_CLOCK = _FlowPattern(BENIGN, "udp", 123, "ntp", "SF", 0.03, (1, 1), (48, 48), 2)
_READING = _FlowPattern(BENIGN, "tcp", 1883, "mqtt", "SF", 0.4, (7, 6), (180, 20))
_FIRMWARE = _FlowPattern(BENIGN, "tcp", 80, "http", "SF", 2, (12, 20), (300, 22_000))
_SCAN = _FlowPattern("scan", "tcp", 23, "none", "S0", 0, (1, 0), (0, 0), 60_000)
_ATTACKS = (
    _SCAN,
    _FlowPattern("flood", "udp", 80, "none", "S0", 20, (3000, 0), (1_500_000, 0)),
    _FlowPattern("brute-force", "tcp", 22, "ssh", "RSTO", 4, (14, 15), (1400, 2100), 40),
    _FlowPattern("control", "tcp", 6667, "irc", "S1", 200, (22, 20), (260, 700)),
)
_DEVICES = {
    CAMERA: (_VIDEO, _LOOKUP, _CLOCK),
    THERMOSTAT: (_READING, _LOOKUP),
    PLUG: (_READING, _CLOCK, _FIRMWARE),
}


def labelled_flows(rows_of_each: int, rng: np.random.Generator) -> pl.DataFrame:
    """Every kind of flow, benign and not, for sites to share out."""
    habits = (_VIDEO, _LOOKUP, _CLOCK, _READING, _FIRMWARE, *_ATTACKS)
    return pl.concat(_flows(h, CAMERA, rng.uniform(0, _DAY, rows_of_each), rng) for h in habits)


def day_of_flows(day: int, rng: np.random.Generator, *, infected: bool = False) -> pl.DataFrame:
    """One gateway's unlabelled log. If it is infected, the camera scans for ten minutes in the
    afternoon, and the thermostat sends what look like its readings to a bot's server."""
    flows = [
        _flows(habit, device, (day + rng.random(400)) * _DAY, rng)
        for device, habits in _DEVICES.items()
        for habit in habits
    ]
    if infected:
        flows.append(_flows(_SCAN, CAMERA, (day + 0.6) * _DAY + rng.uniform(0, 600, 2000), rng))
        calls = _flows(_READING, THERMOSTAT, day * _DAY + np.arange(7200, _DAY, 600.0), rng)
        flows.append(calls.with_columns(dst_ip=pl.lit(_BOTS_SERVER)))
    return pl.concat(flows).sort("start").drop("label")


def lookups_before(flows: pl.DataFrame) -> pl.DataFrame:
    """As in Zeek's dns.log. A scanner looks nothing up."""
    name = pl.when(pl.col("dst_ip") == _BOTS_SERVER).then(pl.lit(BOTS_DOMAIN))
    return flows.filter(pl.col("service").is_in(["ssl", "mqtt", "http"])).select(
        (pl.col("start").dt.epoch("ms") / 1000 - 0.1).alias("ts"),
        pl.col("src_ip").alias("id.orig_h"),
        query=name.otherwise(pl.col("service") + ".device-maker.example"),
        answers=pl.concat_list("dst_ip"),
    )


def _flows(
    habit: _FlowPattern, device: str, seconds: np.ndarray, rng: np.random.Generator
) -> pl.DataFrame:
    count = len(seconds)
    size = rng.lognormal(0, 0.25, count)
    # Addresses set aside for benchmarks, so that no real host is named.
    peers = habit.port + rng.integers(habit.peers, size=count)
    columns = {
        "start": pl.from_epoch(
            pl.Series(((_FIRST_DAY.timestamp() + seconds) * 1e6).astype(int)), "us"
        ),
        "duration": habit.seconds * size * rng.lognormal(0, 0.3, count),
        "src_ip": device,
        "src_port": rng.integers(32768, 61000, count),
        "dst_ip": [f"198.18.{peer >> 8}.{peer & 255}" for peer in peers],
        "dst_port": habit.port,
        "protocol": habit.protocol,
        "service": habit.service,
        "state": habit.state,
    }
    for side, packets, payload in zip(("src", "dst"), habit.packets, habit.payload, strict=True):
        sent = np.round(packets * size if packets > 1 else np.full(count, packets)).astype(int)
        carried = np.round(payload * size).astype(int)
        columns[f"{side}_packets"], columns[f"{side}_bytes"] = sent, carried
        columns[f"{side}_ip_bytes"] = carried + sent * _HEADER[habit.protocol]
    return pl.DataFrame(columns | {"label": habit.label}).with_columns(
        pl.col("start").dt.replace_time_zone("UTC")
    )
