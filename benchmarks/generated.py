"""Generated traffic for the benchmarks of speed. It gives no accuracy figure."""

import numpy as np
import polars as pl

_DAY_US = 86_400_000_000
_FIRST_DAY_US = 19_700 * _DAY_US
_ZEEK = {
    "ts": pl.col("start").dt.epoch("us") / 1e6,
    "uid": pl.format("C{}", pl.col("start").hash() // 100),
    "id.orig_h": "src_ip", "id.orig_p": "src_port", "id.resp_h": "dst_ip", "id.resp_p": "dst_port",
    "proto": "protocol", "service": pl.col("service").replace("none", None), "duration": "duration",
    "orig_bytes": "src_bytes", "resp_bytes": "dst_bytes", "conn_state": "state",
    "local_orig": pl.lit("T"), "local_resp": pl.lit("F"), "missed_bytes": 0,
    "history": pl.lit("Dd"),
    "orig_pkts": "src_packets", "orig_ip_bytes": "src_ip_bytes", "resp_pkts": "dst_packets",
    "resp_ip_bytes": "dst_ip_bytes", "tunnel_parents": pl.lit(None, pl.String),
}  # fmt: skip


def dealt(flows, count, attack_share, seed, *, devices=200, infected=10, days=(0, 1)):
    """`count` of these labelled flows, with new senders, times and durations, in order of time."""
    rng, is_benign = np.random.default_rng(seed), pl.col("label") == "benign"
    attacks = round(count * attack_share)
    benign = flows.filter(is_benign).sample(count - attacks, with_replacement=True, seed=seed)
    malicious = flows.filter(~is_benign).sample(attacks, with_replacement=True, seed=seed)
    hosts = np.append(
        rng.integers(devices, size=len(benign)), rng.integers(infected, size=len(malicious))
    )
    host = pl.lit(pl.Series(hosts))
    start = pl.Series(_FIRST_DAY_US + (rng.uniform(*days, count) * _DAY_US).astype(int))
    return pl.concat([benign, malicious]).with_columns(
        src_ip=pl.format("10.{}.{}.{}", host // 65536, host // 256 % 256, host % 256),
        start=start.cast(pl.Datetime("us", "UTC")),
        duration=pl.col("duration") * rng.uniform(0.8, 1.25, count),
    ).sort("start")  # fmt: skip


def half_ipv6(flows):
    """The flows of every odd sender move to IPv6, at both ends."""
    odd = pl.col("src_ip").str.tail(1).cast(pl.Int8) % 2 == 1
    return flows.with_columns(
        pl.when(odd)
        .then(prefix + pl.col(end).str.replace_all(".", ":", literal=True))
        .otherwise(end)
        .alias(end)
        for end, prefix in (("src_ip", "fd00:1::"), ("dst_ip", "2001:db8::"))
    )


def zeek_header(*more):
    return "#separator \\x09\n#fields\t" + "\t".join([*_ZEEK, *more]) + "\n"


def zeek_lines(flows, *more):
    options = {"separator": "\t", "null_value": "-", "float_precision": 6}
    columns = _ZEEK | {name: name for name in more}
    return flows.select(**columns).write_csv(include_header=False, **options)
