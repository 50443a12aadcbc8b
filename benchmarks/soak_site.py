"""The generated site of soak.py, which writes Zeek's logs an hour at a time.

Its devices are of twenty kinds, each with its own maker's servers, and a few are computers that
browse. Devices are replaced and change address, servers move, and some devices are infected.
"""

import gzip
import os
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

HOUR, DAY = 3600, 86400
FIRST_DAY = 20_100  # since 1970
KINDS, SERVERS = 20, 3  # of devices; of each kind
BROWSING = 0.02  # the share of devices that are computers
REPLACED, MOVED = 0.01, 0.02  # shares of the devices in a day
INFECTED, INFECTED_DAYS = 3, 2  # devices in a day; until each is cleaned
RESOLVER = "10.0.0.1"
_LEASE_LAG = 60  # seconds by which files are made older, so that no flow waits for a lease


def dotted(numbers):
    octets = (pl.lit(pl.Series(np.asarray(numbers) >> shift & 255)) for shift in (24, 16, 8, 0))
    return pl.select(pl.concat_str(octets, separator=".")).to_series()


def public(numbers):
    """An address on the Internet for each number."""
    return dotted((11 << 24) + np.asarray(numbers, np.int64) * 2_654_435_761 % (80 << 24))


class Site:
    def __init__(self, devices, seed=0):
        self.rng, self.count, self.flows = np.random.default_rng(seed), devices, 0
        self.serial, self.host = np.arange(devices), np.arange(devices)
        self.free = list(range(devices, devices + devices // 5))  # the longest unused first
        self.infected = {}  # the hour in which each began, by serial number

    def hour(self, hour):
        """Each log's rows."""
        self._now = (FIRST_DAY * 24 + hour) * HOUR
        dhcp = self._leases(hour)
        calls = pl.concat([self._usual(hour), *self._attacks(hour)], how="diagonal_relaxed")
        calls = calls.sort("ts")
        calls = calls.with_columns(
            src=dotted((10 << 24) + 256 + self.host[calls["slot"]]),
            src_port=self.rng.integers(32768, 61000, calls.height),
        )
        named = calls.drop_nulls("name")
        asked = named.with_columns(
            pl.col("ts") - 0.05, dst=pl.lit(RESOLVER), port=53, sent=40, got=90, answer="dst"
        )
        flows = pl.concat([calls.drop_nulls("dst"), asked], how="diagonal_relaxed").sort("ts")
        self.flows += flows.height
        ssl = named.filter(port=443).select(**_ENDS, server_name="name")
        return {
            "dhcp": dhcp,
            "dns": asked.select(**_DNS),
            "ssl": ssl,
            "conn": flows.select(**_CONN),
        }

    def _leases(self, hour):
        changes = (self.rng.random(self.count) < share / 24 for share in (REPLACED, MOVED))
        replaced, moved = changes
        for slot in np.flatnonzero(replaced):
            self.serial[slot] = self.serial.max() + 1
        for slot in np.flatnonzero(replaced | moved):
            self.free.append(self.host[slot])
            self.host[slot] = self.free.pop(0)
        fresh = replaced | moved | (hour == 0)
        slots = np.flatnonzero(fresh | (np.arange(self.count) % 12 == hour % 12))
        serials = self.serial[slots].tolist()
        return pl.DataFrame(
            {
                "ts": self._now + slots / self.count,
                "mac": list(map(hardware_of, serials)),
                "host_name": [f"thing-{serial}" for serial in serials],
                "assigned_addr": dotted((10 << 24) + 256 + self.host[slots]),
                "msg_types": np.where(fresh[slots], "DISCOVER,OFFER,REQUEST,ACK", "REQUEST,ACK"),
            }
        )

    def _usual(self, hour):
        rng, day = self.rng, hour // 24
        slot = np.repeat(np.arange(self.count), SERVERS)
        kind, server = slot % KINDS, np.tile(np.arange(SERVERS), self.count)
        # Each name has four addresses, of which one changes every day. The last moves each week.
        release = (server == SERVERS - 1) * ((day + kind) // 7)
        member = day + rng.integers(4, size=len(slot))
        cloud = self._calls(slot, public((kind * SERVERS + server) * 1000 + member), 443)
        cloud = cloud.with_columns(
            name=pl.format("api{}.maker{}-{}.com", *map(pl.Series, (server, kind, release))),
            sent=(400 + 90 * kind) * rng.uniform(0.9, 1.1, len(slot)),
        )
        slot = np.arange(hour % 4, self.count, 4)
        clock = self._calls(slot, public(10**6 + rng.integers(3000, size=len(slot))), 123)
        clock = clock.with_columns(name=pl.lit("pool.ntp.org"), sent=48, got=48)
        slot = np.repeat(np.arange(int(self.count * BROWSING)), 25)
        page = rng.zipf(1.2, len(slot)) % 10**6
        web = self._calls(slot, public(2 * 10**6 + page), 443).with_columns(
            name=pl.format("www.site{}.com", pl.Series(page)),
            got=rng.lognormal(10, 1.5, len(slot)),
        )
        return pl.concat([cloud, clock, web], how="diagonal_relaxed")

    def _attacks(self, hour):
        """In turn a scan, a beacon, and lookups of generated domains."""
        if hour >= 48 and hour % (24 // INFECTED) == 0:
            slot = int(self.rng.integers(self.count * BROWSING, self.count))
            self.infected[int(self.serial[slot])] = hour
        for serial, began in self.infected.items():
            slot = np.flatnonzero(self.serial == serial)
            if hour - began >= 24 * INFECTED_DAYS or not len(slot):
                continue
            attack, slot = began // (24 // INFECTED) % 3, np.repeat(slot, 60)
            if attack == 0:
                targets = public(self.rng.integers(3 * 10**6, 10**8, len(slot)))
                yield self._calls(slot, targets, 23, seconds=30).with_columns(sent=0, got=0)
            elif attack == 1:
                calls = self._calls(slot, public([10**8 + serial] * len(slot)), 8081)
                yield calls.with_columns(ts=self._now + 2.0 + 60 * np.arange(len(slot)))
            else:
                letters = self.rng.integers(97, 123, (len(slot), 14), np.uint8)
                names = [f"{row.tobytes().decode()}.net" for row in letters]
                calls = self._calls(slot, pl.Series([None] * len(slot), dtype=pl.String), 443, 300)
                yield calls.with_columns(name=pl.Series(names))

    def _calls(self, slot, dst, port, seconds=HOUR - 10):
        times = self._now + 2 + self.rng.uniform(0, seconds, len(slot))
        calls = pl.DataFrame({"slot": slot, "ts": times, "dst": dst})
        return calls.with_columns(port=port, seconds=0.4, sent=600, got=2800)


def hardware_of(serial):
    return f"00:17:88:{serial.to_bytes(3).hex(':')}"


_UDP, _GOT = pl.col("port").is_in([53, 123]), pl.col("got") > 0
_ENDS = {
    "ts": "ts", "uid": pl.format("C{}", pl.col("ts").hash() // 100), "id.orig_h": "src",
    "id.orig_p": "src_port", "id.resp_h": "dst", "id.resp_p": "port",
}  # fmt: skip
_PACKETS = pl.when(_UDP | ~_GOT).then(1).otherwise(6)
_CONN = _ENDS | {
    "proto": pl.when(_UDP).then(pl.lit("udp")).otherwise(pl.lit("tcp")),
    "service": pl.col("port").replace_strict({53: "dns", 123: "ntp", 443: "ssl"}, default=None),
    "duration": pl.when(_UDP).then(0.02).when(_GOT).then("seconds"),
    "orig_bytes": pl.col("sent").cast(int),
    "resp_bytes": pl.col("got").cast(int),
    "conn_state": pl.when(_GOT).then(pl.lit("SF")).otherwise(pl.lit("S0")),
    "orig_pkts": _PACKETS,
    "orig_ip_bytes": pl.col("sent").cast(int) + 40 * _PACKETS,
    "resp_pkts": _PACKETS * _GOT,
    "resp_ip_bytes": pl.col("got").cast(int) + 40 * _PACKETS * _GOT,
}
_DNS = _ENDS | {"query": "name", "rcode": 3 * pl.col("answer").is_null(), "answers": "answer"}


def text_of(log, rows):
    fields = "\t".join(rows.columns)
    lines = rows.write_csv(separator="\t", null_value="-", float_precision=6, include_header=False)
    return f"#separator \\x09\n#path\t{log}\n#fields\t{fields}\n{lines}".encode()


def write_hour(logs: Path, hour, tables):
    """As ZeekControl does: the last hour's logs are packed into their day's folder, for good."""
    (current := logs / "current").mkdir(parents=True, exist_ok=True)
    before = datetime.fromtimestamp((FIRST_DAY * 24 + hour - 1) * HOUR, UTC)
    span = f"{before:%H}:00:00-{hour % 24:02}:00:00"
    for log, rows in tables.items():
        live, written = current / f"{log}.log", time.time() - _LEASE_LAG
        if live.exists():
            (day := logs / f"{before:%Y-%m-%d}").mkdir(exist_ok=True)
            _put(day / f"{log}.{span}.log.gz", gzip.compress(live.read_bytes(), 1), written)
        _put(live, text_of(log, rows), written)
    # Days pass in seconds here, so the archive's dates are set back as they would by now be.
    if hour % 24 == 1 and (old := logs / f"{before - timedelta(days=3):%Y-%m-%d}").exists():
        for path in *old.iterdir(), old:
            os.utime(path, (path.stat().st_mtime - 3 * DAY,) * 2)


def _put(path, data, written):
    draft = path.with_name(".draft")
    draft.write_bytes(data)
    os.utime(draft, (written, written))
    draft.rename(path)
