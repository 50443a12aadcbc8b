"""The commands as real processes: on ToN-IoT with a liar, across formats, and under kills."""

import json
import resource
import threading

import polars as pl
import pytest
from deployment.rig import PATIENCE, generated

import botsieve
from botsieve.deployment.folder import Folder
from botsieve.deployment.learning import Learning
from botsieve.federation.coordinator import Coordinator
from botsieve.federation.messages import Train
from botsieve.federation.recipe import RECIPES
from botsieve.federation.rules.sieve import Sieve
from botsieve.federation.site import Site
from botsieve.flows.io.spool import Spool
from botsieve.flows.reading import read_traffic
from botsieve.gateway.answering import Gateway
from botsieve.simulation.cohort import LocalCohort
from botsieve.simulation.round_loop import federate
from botsieve.simulation.world import World


def simulated(sites, rounds, seed):
    """The simulator's model for these names and files."""
    rows = {name: Spool([read_traffic(file)]) for name, file in sites.items()}
    unused = next(iter(rows.values()))
    coordinator = Coordinator(Sieve(), RECIPES["tuned"], seed=seed)
    return federate(World(rows, (), unused, unused), coordinator, rounds).detector


@pytest.mark.slow
def test_five_gateways_learn_ton_iot_past_a_liar_as_the_simulator_does(rig, ton_iot, cli):
    table = pl.read_csv(ton_iot, infer_schema=False).sample(fraction=1, shuffle=True, seed=0)
    test, training = table[:30_000], table[30_000:]
    files = {f"site-{n}": rig.root / f"{n}.csv" for n in range(5)}
    for n, (site, file) in enumerate(files.items()):
        shard = training[n::5]
        if site == "site-3":
            shard = shard.with_columns(label=pl.lit("0"), type=pl.lit("normal"))
        shard.write_csv(file)
    expected = simulated(files, rounds=100, seed=7)  # first, so that kernels are compiled once

    gateways = [rig.spawn_gateway(site, file) for site, file in files.items()]
    cli("federation", "serve", rig.folder, "--rounds", 100, "--min-sites", 5, "--seed", 7)

    assert botsieve.load(rig.model).evaluate(test)["f1_weighted"] >= 0.96
    status = json.loads(cli("federation", "status", rig.folder, "--json").stdout)
    assert status["round"] == 100
    assert [site["name"] for site in status["sites"] if site["flagged"]] == ["site-3"]
    assert rig.model.read_bytes() == expected.to_bytes()
    assert {rig.kept_model(site) for site in files} == {expected.to_bytes()}
    for gateway in gateways:
        gateway.terminate()
    assert [gateway.wait(PATIENCE) for gateway in gateways] == [0] * 5


@pytest.mark.slow
def test_kills_and_a_full_disk_lose_no_round(rig):
    """The coordinator is a process, and so is the gateway that dies."""
    file = rig.root / "c.parquet"
    generated(2).flows.write_parquet(file)
    in_round, killed = threading.Event(), threading.Event()

    class Pausing(Gateway):
        def answer(self, request):
            if isinstance(request, Train) and request.round == 3:
                in_round.set()
                killed.wait(PATIENCE)
            return super().answer(request)

    rig.join("a"), rig.join("b", kind=Pausing)
    gateway = rig.spawn_gateway("c", file)
    arguments = "serve", rig.folder, "--min-sites", 3, "--deadline", 3600, "--rounds", 10**6
    coordinator = rig.spawn("serve", *arguments, "--seed", 5)

    rig.until(in_round.is_set)
    coordinator.kill(), coordinator.wait()
    killed.set()
    assert rig.status.round == 3
    assert not rig.status.running
    assert not any(site.online for site in rig.status.sites)
    botsieve.load(rig.model)
    coordinator = rig.spawn("serve", *arguments)
    rig.until_more_rounds()

    # The kernel now refuses this process any file as large as a checkpoint.
    _, most = resource.prlimit(coordinator.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(coordinator.pid, resource.RLIMIT_FSIZE, (50_000, most))
    rig.until(lambda: "waiting for the disk" in rig.status.activity)
    botsieve.load(rig.model)
    resource.prlimit(coordinator.pid, resource.RLIMIT_FSIZE, (most, most))
    rig.until_more_rounds()

    folder = Folder(rig.folder)
    sites = (Site(name, read_traffic(rows)) for name, rows in (rig.rows | {"c": file}).items())
    so_far = Learning(folder, folder.read_roster()).model(LocalCohort(sites, None))
    gateway.kill()
    rig.until(lambda: not rig.site("c").online)
    rig.until_more_rounds()
    absent_since = rig.site("c").last_round
    assert absent_since < rig.status.round
    rig.spawn_gateway("c", file)
    rig.until(lambda: rig.site("c").last_round > absent_since and rig.site("c").weight)
    coordinator.terminate()
    assert coordinator.wait(PATIENCE) == 0
    assert rig.status.model_round == rig.status.round
    assert "Traceback" not in rig.log("serve") + rig.log("c")
    assert not list(rig.folder.rglob("*.tmp"))
    assert so_far.model == simulated(rig.rows | {"c": file}, so_far.round, seed=5).to_bytes()


def as_zeek(table, path):
    names = {
        "src_ip": "id.orig_h", "src_port": "id.orig_p", "dst_ip": "id.resp_h",
        "dst_port": "id.resp_p", "proto": "proto", "service": "service", "duration": "duration",
        "src_bytes": "orig_bytes", "dst_bytes": "resp_bytes", "conn_state": "conn_state",
        "src_pkts": "orig_pkts", "src_ip_bytes": "orig_ip_bytes", "dst_pkts": "resp_pkts",
        "dst_ip_bytes": "resp_ip_bytes", "type": "label",
    }  # fmt: skip
    log = table.select(pl.lit("1556000000.0").alias("ts"), *names).rename(names)
    heading = "#separator \\x09\n#unset_field\t-\n#path\tconn\n#fields\t"
    path.write_text(heading + log.write_csv(separator="\t"))
    return path


def as_netflow(table, path):
    """What a flow exporter keeps of the same connections: no service, state or payload sizes."""
    table.select(
        IPV4_SRC_ADDR="src_ip",
        L4_SRC_PORT="src_port",
        IPV4_DST_ADDR="dst_ip",
        L4_DST_PORT="dst_port",
        PROTOCOL=pl.col("proto").replace({"icmp": "1", "tcp": "6", "udp": "17"}),
        IN_BYTES="src_ip_bytes",
        IN_PKTS="src_pkts",
        OUT_BYTES="dst_ip_bytes",
        OUT_PKTS="dst_pkts",
        FLOW_DURATION_MILLISECONDS=(pl.col("duration").cast(float) * 1000).cast(int),
        Attack=pl.col("type").str.to_titlecase(),
    ).write_csv(path)
    return path


@pytest.mark.slow
def test_zeek_and_netflow_sites_each_learn_the_others_attacks(rig, ton_iot):
    table = pl.read_csv(ton_iot, infer_schema=False).sample(60_000, shuffle=True, seed=1)
    held = {
        as_zeek: ["normal", "backdoor", "ddos", "password"],
        as_netflow: ["normal", "dos", "injection", "scanning"],
    }
    test = table[:10_000].filter(pl.col("type").is_in([*held[as_zeek], *held[as_netflow]]))
    files, rest = {write: {} for write in held}, table[10_000:]
    for n, write in enumerate([as_zeek, as_zeek, as_netflow, as_netflow]):
        shard = rest[n::4].filter(pl.col("type").is_in(held[write]))
        files[write][f"site-{n}"] = file = write(shard, rig.root / f"{n}.log")
        rig.join(f"site-{n}", read_traffic(file))
    rig.train(60, min_sites=4, seed=0)

    assert not any(site.flagged for site in rig.status.sites)
    for write, own in files.items():
        in_own_format = write(test, rig.root / "test.log")
        apart = simulated(own, 60, seed=0).evaluate(in_own_format)["f1_weighted"]
        together = botsieve.load(rig.model).evaluate(in_own_format)["f1_weighted"]
        assert together > apart + 0.15
