"""The inputs of everything.py that have names: Zeek's logs, and what `watch` makes of them.

All are generated, as variations on the site of the soak.
"""

import os
import time
from collections import defaultdict
from functools import partial

import numpy as np
import polars as pl
from everything_files import Files
from everything_site_cases import ANALYSERS, LISTS, watch
from soak_site import HOUR, Site, dotted, public, text_of

import botsieve

FEW, FLOWS_AN_HOUR = 20, 7.5  # devices; of each
_DAY_AND_MORE, _ATTACKED_HOURS = 26, 12


class Steady(Site):
    """No device leaves, and none is infected."""

    def _leases(self, hour):
        return super()._leases(0).head(self.count * (hour % 24 == 0))

    def _attacks(self, hour):
        return []


class Infected(Steady):
    """One device in four has a beacon, by name or by address."""

    def _attacks(self, hour):
        slot = np.repeat(np.arange(0, self.count, 4), 2)
        name = pl.format("c2.evil{}.example.org", "slot")
        calls = self._calls(slot, public(10**8 + slot), 6667)
        return [calls.with_columns(name=pl.when(pl.col("slot") % 8 == 0).then(name))]


class Roaming(Steady):
    """Every call goes to a peer that is new, by address or else by name too."""

    def __init__(self, devices, *, named):
        super().__init__(devices)
        self._named = named

    def _usual(self, hour):
        slot = np.repeat(np.arange(self.count), 4 if self._named else 8)
        peer = self.flows + np.arange(len(slot))
        name = pl.format("www.site{}.com", pl.Series(peer))
        return self._calls(slot, public(peer), 443).with_columns(
            name=pl.when(self._named).then(name)
        )


class Attacking(Steady):
    """So many flows an hour are of the kind that one analyser looks for."""

    def __init__(self, analyser, flows):
        super().__init__(FEW)
        self._analyser, self._each = analyser, max(flows // FEW, 1)

    def _attacks(self, hour):
        slot, turn = np.divmod(np.arange(FEW * self._each), self._each)
        fresh = self.flows + np.arange(len(slot))
        letters = self.rng.integers(97, 123, (len(slot), 50), np.uint8)
        text = pl.lit(pl.Series(letters.view("S50").ravel()).cast(pl.String))
        to = partial(self._calls, slot)
        server, timer = public(10**8 + slot), self._now + 2.0 + turn * HOUR / self._each
        unanswered, no_address = {"sent": 0, "got": 0}, pl.lit(None, pl.String)
        calls, changes = {
            "beacon": (to(server, 443), {"ts": timer}),
            "botnet-service": (to(server, 6667), {}),
            "dns-tunnel": (to(server, 443), {"name": text + ".t.example.org", "dst": no_address}),
            "flood": (to(public(slot * 0), 80, seconds=5), unanswered | {"slot": hour % FEW}),
            "generated-domains": (
                to(server, 443, seconds=300),
                {"name": text.str.head(14) + ".net", "dst": no_address},
            ),
            "long-connection": (to(server, 4443), {"ts": timer - 86400, "seconds": 86400.0}),
            "new-peer": (to(public(10**8 + turn % 10), 443), {}),
            "now-browsing": (
                to(public(fresh), 443),
                {"name": pl.format("www.site{}.com", pl.Series(fresh))},
            ),
            "password-guessing": (to(server, 22, seconds=300), {"sent": 1100, "got": 1700}),
            "scan": (to(public(fresh), 8080, seconds=30), unanswered),
            "volume": (to(server, 443), {"sent": 2_000_000}),
        }[self._analyser]
        return [calls.with_columns(**changes)]


def logs_of(site, hours, first=24):
    logs = defaultdict(list)
    for hour in range(first, first + max(round(hours), 1)):
        for log, rows in site.hour(hour).items():
            logs[log].append(rows)
    return {log: pl.concat(parts, how="vertical_relaxed") for log, parts in logs.items()}


def lasting(rows):
    """A fixed number of devices, for as long as it takes."""
    devices = min(100, rows // 25)
    return logs_of(Infected(devices), rows / devices / FLOWS_AN_HOUR)


def growing(kind, rows):
    """As many devices as it takes, for long enough to be learnt."""
    devices = max(round(rows / FLOWS_AN_HOUR / _DAY_AND_MORE), 1)
    return logs_of(kind(devices), _DAY_AND_MORE)


def attacked(analyser, rows):
    hours = min(_ATTACKED_HOURS, rows // 100)
    return logs_of(Attacking(analyser, rows // hours), hours)


def as_json(log, rows):
    lists = [pl.col("answers").str.split(",")] if log == "dns" else []
    return rows.with_columns(lists).write_ndjson().encode()


def folder_of(make, rows, path, spell=text_of):
    path.mkdir()
    logs, written = make(rows), time.time() - 60  # so that no flow waits for a lease
    for log, table in logs.items():
        if table.height:
            (path / f"{log}.log").write_bytes(spell(log, table))
            os.utime(path / f"{log}.log", (written, written))
    (path / ".flows").write_text(str(logs["conn"].height))


def site_as_eve(rows, path):
    logs, began = lasting(rows), pl.from_epoch((pl.col("ts") * 1e6).cast(int), "us")
    when = began.dt.strftime("%Y-%m-%dT%H:%M:%S%.6f+0000")
    events = {
        "flow": logs["conn"].with_columns(
            pl.col("proto").str.to_uppercase(),
            flow=pl.struct(
                pkts_toserver="orig_pkts", pkts_toclient="resp_pkts",
                bytes_toserver="orig_ip_bytes", bytes_toclient="resp_ip_bytes", start=when,
                end=when, state=pl.lit("closed"),
            ),
        ),
        "dns": logs["dns"].with_columns(
            proto=pl.lit("UDP"),
            dns=pl.struct(
                version=2, type=pl.lit("answer"), rrname="query", rrtype=pl.lit("A"),
                rcode=pl.lit("NOERROR"), grouped=pl.struct(A=pl.concat_list("answers")),
            ),
        ),
        "tls": logs["ssl"].with_columns(proto=pl.lit("TCP"), tls=pl.struct(sni="server_name")),
    }  # fmt: skip
    ends = {"src_ip": "id.orig_h", "src_port": "id.orig_p"}
    ends |= {"dest_ip": "id.resp_h", "dest_port": "id.resp_p"}
    lines = pl.concat(
        table.select(
            "ts",
            line=pl.struct(
                "proto", kind, timestamp=when, event_type=pl.lit(kind), **ends
            ).struct.json_encode(),
        )
        for kind, table in events.items()
    )
    path.write_text(lines.sort("ts")["line"].str.join("\n").item() + "\n")


def site_baseline(_, path):
    folder_of(lambda _: logs_of(Steady(FEW), 24, first=0), 0, day := path.with_suffix(".day"))
    botsieve.train(baseline=day, out=path)


def watched(rows, path):
    """With every other incident marked as an attack."""
    watch(Files(path.parents[1], rows, "devices"), state=path)
    botsieve.mark([each.id for each in botsieve.incidents(path)[::2]], "bot", path)


def threat_list(layout, rows, path):
    numbers = np.random.default_rng(0).integers(100 << 24, 120 << 24, rows)
    names = "host" + pl.Series(numbers).cast(pl.String) + ".example"
    lines = {
        "addresses": dotted(numbers),
        "networks": dotted(numbers >> 4 << 4) + "/28",
        "domains": names,
        "hosts": "0.0.0.0 " + names,
        "rpz": names + " CNAME .",
        "urls": "http://" + names + "/bins/mips",
        "peers": public(np.arange(0, rows, 100)),  # one in a hundred of the input `peers`
    }[layout]
    path.write_text(lines.str.join("\n").item() + "\n")


SITE_MAKERS = {
    "site": partial(folder_of, lasting),
    "site_as_json": partial(folder_of, lasting, spell=as_json),
    "devices": partial(folder_of, partial(growing, Infected)),
    "peers": partial(folder_of, partial(growing, partial(Roaming, named=False))),
    "names": partial(folder_of, partial(growing, partial(Roaming, named=True))),
    **{name: partial(folder_of, partial(attacked, name)) for name in ANALYSERS},
    **{f"list_of_{layout}": partial(threat_list, layout) for layout in (*LISTS, "peers")},
    **{make.__name__: make for make in (site_as_eve, site_baseline, watched)},
}
