"""Splices real and replayed attacks into a clean device's traffic, on its own usual port."""

import re
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from pathlib import Path

import polars as pl

from botsieve.flows.names.record import LOOKUP, NAMES, NO_NAMES
from botsieve.flows.options import ReadOptions
from botsieve.flows.reading import read_traffic
from botsieve.flows.record import Traffic

DATA = Path(__file__).resolve().parents[2] / "shared/data"
DAY = timedelta(days=1)
ADDRESS, DOMAIN = "198.51.100.77", "status-sync.net"  # the attacker's
_LINK = ("src_mac", "dst_mac", "src_local", "dst_local")

# Each has its files, its server, and whether it was used for tuning.
CHANNELS = {
    "Torii 20-1": ("iot-23/*Capture-20-1", "66.85.157.90", True),
    "Mirai 34-1": ("iot-23/*Capture-34-1/conn*", "185.244.25.235", True),
    "HTTPS beacon": ("stratosphere/https-beacon.pcap.zst", "141.193.213.21", True),
    "RITA's proxied beacon": ("rita/proxy", "10.136.0.16", True),
    "Torii 21-1": ("iot-23/*Capture-21-1", "66.85.157.90", False),
    "Mirai 44-1": ("iot-23/*Capture-44-1", "46.101.251.172", False),
    "RITA's inbound beacon": ("rita/missing_host", "73.54.23.243", False),
    "Botnet-4": ("stratosphere/botnet-4", "90.156.118.144", False),
}
TUNNELS = {"iodine-cname": True, "dnscat2-txt": True, "dns2tcp-key": False, "andiodine-mx": False}


@dataclass(frozen=True)
class Attack:
    name: str
    tuning: bool
    traffic: Traffic

    def is_named(self, name):
        names = self.traffic.names
        return name is not None and names is not None and names["name"].str.ends_with(name).any()


@cache
def read(files, folder):
    kept = [
        folder / f"{re.sub(r'[^a-zA-Z0-9]', '_', files)}.{n}.parquet" for n in ("flows", "names")
    ]
    if not kept[1].exists():
        folder.mkdir(parents=True, exist_ok=True)
        traffic = read_traffic(sorted(DATA.glob(files)), ReadOptions(names=True))
        traffic.flows.with_columns(label=pl.lit(None, pl.String)).write_parquet(kept[0])
        (NO_NAMES if traffic.names is None else traffic.names).write_parquet(kept[1])
    return together([Traffic(read_traffic(kept[0]).flows, names=pl.read_parquet(kept[1]))])


def _end():
    return pl.col("start") + pl.duration(microseconds=pl.col("duration").fill_null(0) * 1e6)


def together(parts):
    """In the order in which a sensor logs them."""
    whole = Traffic.concat(parts)
    names = None if whole.names is None else whole.names.sort("start", maintain_order=True)
    return Traffic(whole.flows.sort(_end(), maintain_order=True), names=names)


def between(traffic, first, last):
    inside = pl.col("start").is_between(first, last, "left")
    names = None if traffic.names is None else traffic.names.filter(inside)
    return Traffic(traffic.flows.filter(inside), names=names)


def moved(traffic, shift, addresses):
    changes = pl.col("start") + shift, pl.col("src_ip", "dst_ip").replace(addresses)
    names = None if traffic.names is None else traffic.names.with_columns(*changes)
    return Traffic(traffic.flows.with_columns(*changes), names=names)


def _calls(flows):
    """To the Internet, but for the time and names."""
    local = pl.col("dst_ip").str.contains(r"^(10\.|192\.168\.|129\.94\.5\.|2[2-5]\d\.|f)")
    ordinary = pl.col("protocol").is_in(["tcp", "udp"]) & ~pl.col("dst_port").is_in([53, 123])
    return flows.filter(ordinary, ~local)


def device_address(traffic):
    return _calls(traffic.flows)["src_ip"].mode().sort()[0]


def attacks(device, onset, folder, *, names):
    address, first = device_address(device), device.flows["start"].min()
    calls = _calls(between(device, first, first + DAY).flows).filter(src_ip=address)
    port = calls["dst_port"].mode().min()
    own = calls.filter(dst_port=port)
    lookups = device.names.filter(kind=LOOKUP, src_ip=address)
    resolver = lookups["dst_ip"].mode().min() or "192.168.1.1"
    answered = lookups["answers"].list.len().sum() > 0  # some captures have only the queries

    def aimed(flows):
        flows = flows.with_columns(
            start=pl.col("start") - pl.col("start").min() + onset,
            src_ip=pl.lit(address), dst_ip=pl.lit(ADDRESS), dst_port=pl.lit(port, pl.Int32),
            **{name: pl.lit(own[name][0], own.schema[name]) for name in _LINK},
        )  # fmt: skip
        return flows.filter(pl.col("start") < onset + DAY)

    def asked(table):
        table = table.with_columns(
            kind=pl.lit(LOOKUP), src_ip=pl.lit(address), dst_ip=pl.lit(resolver), dst_port=53
        )
        if not answered:
            table = table.drop("answers", "response_code", strict=False)
        table = table.cast({name: NAMES[name] for name in table.columns})
        return pl.concat([NO_NAMES, table], how="diagonal").filter(pl.col("start") < onset + DAY)

    def variants(name, tuning, flows):
        yield Attack(name, tuning, Traffic(flows))
        if names:
            table = flows.select(
                pl.col("start") - timedelta(seconds=0.1), name=pl.lit(f"api.{DOMAIN}"),
                response_code=0, answers=pl.lit([ADDRESS]),
            )  # fmt: skip
            yield Attack(f"{name}, looked up", tuning, Traffic(flows, names=asked(table)))

    for name, (files, server, tuning) in CHANNELS.items():
        flows = read(files, folder).flows
        flows = flows.filter(pl.any_horizontal(pl.col("src_ip", "dst_ip") == server))
        flows = flows.filter(pl.col("dst_port") == pl.col("dst_port").mode().min())
        yield from variants(name, tuning, aimed(flows))
    for minutes in (10, 120):
        count = 24 * 60 // minutes
        flows = own.sample(count, with_replacement=True, seed=minutes)
        starts = pl.lit(onset) + pl.duration(minutes=pl.int_range(count) * minutes)
        flows = flows.with_columns(
            start=starts, src_port=pl.int_range(count, dtype=pl.Int32) + 40000
        )
        yield from variants(f"Own flows every {minutes} minutes", True, aimed(flows))
    if not names:
        return
    runs = {name: (f"dns-tunnel/{name}.*", tuning) for name, tuning in TUNNELS.items()}
    for name, (files, tuning) in (runs | {"Tinba": ("stratosphere/tinba.*", True)}).items():
        table = read(files, folder).names.select("start", "name", "query_type", "response_code")
        if name in TUNNELS:  # all were recorded under one domain, which nothing may depend on
            domain = table["name"].str.extract(r"[^.]+\.[^.]+$", 0).mode()[0]
            table = table.filter(pl.col("name").str.ends_with(domain))
            table = table.with_columns(pl.col("name").str.strip_suffix(domain) + DOMAIN)
        for pace, starts in (
            ("", pl.col("start") - pl.col("start").min() + onset),
            (", a query in 20 s", pl.lit(onset) + pl.duration(seconds=pl.int_range(pl.len()) * 20)),
        ):
            lookups = asked(table.with_columns(start=starts))
            yield Attack(name + pace, tuning, Traffic(own.clear(), names=lookups))
