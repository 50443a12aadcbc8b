"""Five gateways, one a liar, across network namespaces: on a clean network, then on a bad one.

    sudo python benchmarks/federation_network.py [TON_IOT_CSV]

It needs iproute2 and nftables. The bad network drops 3% of packets each way, and cuts two honest
sites off from round 40 until round 100. Nothing outside the namespaces that it makes is touched.
"""

import os
import subprocess
import sys
import time

from federation_bench import Bench

import botsieve
from botsieve.deployment import admin
from botsieve.deployment.status import status

SITES, ROUNDS, LOSS_PERCENT = 5, 200, 3
CUT_OFF, CUT_ROUNDS = (1, 2), (40, 100)
HUB_ADDRESS = "10.99.0.1"


def run(line):
    subprocess.run(line.split(), check=True)


def namespace(bench, name):
    name = f"botsieve-{os.getpid()}-{name}"
    run(f"ip netns add {name}")
    bench.callback(run, f"ip netns delete {name}")
    run(f"ip -n {name} link set lo up")
    return name


def wire_up(bench):
    hub = namespace(bench, "hub")
    run(f"ip -n {hub} link add switch type bridge")
    run(f"ip -n {hub} address add {HUB_ADDRESS}/24 dev switch")
    run(f"ip -n {hub} link set switch up")
    sites = [namespace(bench, n) for n in range(SITES)]
    for n, site in enumerate(sites):
        run(f"ip -n {hub} link add port{n} type veth peer name eth0 netns {site}")
        # Without this a whole burst is one packet, and few would be lost.
        run(f"ip -n {hub} link set port{n} master switch gso_max_segs 1 up")
        run(f"ip -n {site} link set eth0 gso_max_segs 1 up")
        run(f"ip -n {site} address add 10.99.0.{10 + n}/24 dev eth0")
    run(f"ip -n {hub} link set switch gso_max_segs 1")
    return hub, sites


def drop(namespace, table, rule):
    """Arriving packets are dropped, so that the sender learns of it only as on a real network."""
    chain = f"chain arriving {{ type filter hook input priority 0; {rule} counter drop; }}"
    run(f"ip netns exec {namespace} nft add table inet {table} {{ {chain} ; }}")


def dropped(namespace):
    listing = subprocess.check_output(["ip", "netns", "exec", namespace, "nft", "list", "ruleset"])
    return sum(int(part.split()[0]) for part in listing.split(b"packets")[1:])


def measure(source, bad):
    with Bench() as bench:
        test = bench.shards(SITES, source, liars=1)
        hub, sites = wire_up(bench)
        for each in (hub, *sites) if bad else ():
            drop(each, "loss", f"numgen random mod 100 < {LOSS_PERCENT}")
        admin.init(bench.folder, HUB_ADDRESS, 8443)
        for n, site in enumerate(sites):
            bench.gateway(n, inside=("ip", "netns", "exec", site))
        options = "--rounds", ROUNDS, "--min-sites", SITES, "--seed", 0
        inside = "ip", "netns", "exec", hub
        coordinator = bench.botsieve("serve", "serve", bench.folder, *options, inside=inside)
        bench.until_round(1, coordinator)
        began = time.monotonic()
        if bad:
            bench.until_round(CUT_ROUNDS[0], coordinator)
            addresses = ", ".join(f"10.99.0.{10 + n}" for n in CUT_OFF)
            drop(hub, "cut", f"ip saddr {{ {addresses} }}")
            bench.until_round(CUT_ROUNDS[1], coordinator)
            print(
                "offline in the partition:",
                [s.name for s in status(bench.folder).sites if not s.online],
            )
            run(f"ip netns exec {hub} nft delete table inet cut")
        assert coordinator.wait() == 0
        seconds, ended = time.monotonic() - began, status(bench.folder)
        f1 = botsieve.load(bench.folder / "model.botsieve").evaluate(test)["f1_weighted"]
        print(
            f"{'bad' if bad else 'clean'} network: weighted F1 {f1:.4f}, {ended.round} rounds in "
            f"{seconds:.0f} s, flagged {[site.name for site in ended.sites if site.flagged]}, "
            f"{sum(site.has_model for site in ended.sites)} sites hold the model, "
            f"{sum(map(dropped, (hub, *sites))):,} packets lost"
        )


if __name__ == "__main__":
    for bad in False, True:
        measure(sys.argv[1] if sys.argv[1:] else None, bad)
