"""A gateway's peak memory, for a small and a large file, and when it must compile its kernels.

python benchmarks/federation_gateway.py [TON_IOT_CSV]
"""

import os
import sys

import polars as pl
from federation_bench import Bench, megabytes
from loopback import spare_port

from botsieve.deployment import admin

with Bench() as bench:
    bench.shards(5, sys.argv[1] if sys.argv[1:] else None, liars=1)
    files = [bench.root / f"site-{n}.csv" for n in range(5)]
    pl.concat([pl.read_csv(file, infer_schema=False) for file in files[1:]] * 4).write_csv(files[2])
    admin.init(bench.folder, "127.0.0.1", spare_port())
    coordinator = bench.botsieve("serve", "serve", bench.folder, "--rounds", 5, "--min-sites", 4)
    cases = ("one class", "ten classes", "a large file")
    gateways = {case: bench.gateway(n) for n, case in enumerate(cases)}
    os.environ["NUMBA_CACHE_DIR"] = str(bench.root / "kernels")
    gateways["first start"] = bench.gateway(3)
    assert coordinator.wait() == 0
    for (case, gateway), file in zip(gateways.items(), files, strict=False):
        size = file.stat().st_size / 1e6
        peak, now = megabytes(gateway, "VmHWM"), megabytes(gateway)
        print(f"{case} ({size:.0f} MB of CSV): peak {peak:.0f} MB, then {now:.0f} MB")
