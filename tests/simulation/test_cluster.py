import socket
from dataclasses import asdict, dataclass, replace
from importlib import import_module

import numpy as np
import pytest
from dask_cluster import running

import botsieve
from botsieve import InputError, InputWarning
from botsieve.demo.traffic import labelled_flows
from botsieve.federation.rules.fedavg import FedAvg
from botsieve.flows.io import spool
from botsieve.flows.options import ReadOptions
from botsieve.papers.ga_ensemble import study
from botsieve.papers.ga_ensemble.data import read_draws
from botsieve.simulation import cluster as sending
from botsieve.simulation.grid import simulate_grid

FLOWS = labelled_flows(100, np.random.default_rng(0))
SMALL = {"clients": 4, "rounds": 3, "hidden": (16,), "threads": 1}
OWN_RULE = """
from dataclasses import dataclass, replace
from botsieve.federation.rules.fedavg import FedAvg

@dataclass(frozen=True)
class Half(FedAvg):
    factor: float = 0.5
    def aggregate(self, round, state):
        verdict, state = super().aggregate(round, state)
        return replace(verdict, step=verdict.step * self.factor), state
"""
pytestmark = pytest.mark.slow


@dataclass(frozen=True)
class Faulty(FedAvg):
    def aggregate(self, round, state):
        raise ZeroDivisionError("of my own making")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running(tmp_path_factory.mktemp("dask")) as started:
        started.workers = started.add_workers(2)
        yield started


def timeless(grid):
    return [{k: v for k, v in run.figures().items() if "seconds" not in k} for run in grid.runs]


def test_a_grid_matches_the_local_one_and_each_worker_gets_the_rows_once(cluster):
    options = SMALL | {"attack": ["none", "backdoor"], "references": True, "seed": [0, 1]}
    there = simulate_grid(FLOWS, cluster=cluster.address, anchor=FLOWS[::9], **options)
    assert timeless(there) == timeless(simulate_grid(FLOWS, anchor=FLOWS[::9], **options))
    with cluster.client() as client:
        counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
        fetched = client.run(lambda dask_worker: len(dask_worker.transfer_incoming_log))
    assert min(counts.values()) > 1 and sorted(fetched.values()) == [0, 1]


@pytest.mark.filterwarnings("ignore::botsieve.InputWarning")
@pytest.mark.parametrize("more", [{"sample": 1000, "test": FLOWS[::3]}, {"features": "columns"}])
def test_samples_and_rows_on_disk_travel_whole(cluster, monkeypatch, more):
    monkeypatch.setattr(spool, "MEMORY_CELLS", 2000)
    pieces = list(labelled_flows(200, np.random.default_rng(1)).iter_slices(400))
    options = SMALL | {"rule": "fedavg"} | more
    there = simulate_grid(pieces, cluster=cluster.address, **options)
    assert timeless(there) == timeless(simulate_grid(pieces, **options))
    assert there.runs[0].on_disk == (there.runs[0].sample is None) == ("sample" not in more)


def test_a_rule_in_a_file_that_the_workers_lack(cluster, tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text(OWN_RULE)
    monkeypatch.syspath_prepend(tmp_path)
    options = SMALL | {"rule": ["only_here:Half", import_module("only_here").Half(2.0)]}
    there = simulate_grid(FLOWS, cluster=cluster.address, **options)
    assert timeless(there) == timeless(simulate_grid(FLOWS, **options))


def test_what_a_rule_imports_as_it_runs_travels_too(cluster, tmp_path, monkeypatch):
    (package := tmp_path / "own_package").mkdir()
    (package / "__init__.py").touch()
    (package / "sizes.py").write_text("FACTOR = 0.5")
    importing = "from .sizes import FACTOR\n        return replace"
    rule = OWN_RULE.replace("return replace", importing).replace("self.factor", "FACTOR")
    (package / "rules.py").write_text(rule)
    monkeypatch.syspath_prepend(tmp_path)
    options = SMALL | {"rule": "own_package.rules:Half"}
    for factor in 0.5, 2.0:  # the second meets workers that have seen the first
        import_module("own_package.sizes").FACTOR = factor
        there = simulate_grid(FLOWS, cluster=cluster.address, **options)
        assert timeless(there) == timeless(simulate_grid(FLOWS, **options))


def test_a_grid_begun_on_the_cluster_resumes_at_home(cluster):
    def interrupt(run):
        raise KeyboardInterrupt

    options = SMALL | {"rule": "fedavg", "seed": range(4)}
    with pytest.raises(KeyboardInterrupt):
        simulate_grid(FLOWS, cluster=cluster.address, on_run=interrupt, **options)
    with pytest.warns(InputWarning, match="of 4 runs were finished earlier"):
        resumed = simulate_grid(FLOWS, **options)
    assert timeless(resumed) == timeless(simulate_grid(FLOWS, **options))


def test_what_goes_wrong_on_a_worker_is_told(cluster, monkeypatch):
    options = SMALL | {"cluster": cluster.address, "rule": "fedavg"}
    with pytest.raises(InputError, match="rows for 5000 sites"):
        simulate_grid(FLOWS, **options | {"clients": 5000})
    with pytest.raises(sending.ClusterError, match="ZeroDivisionError: of my own making"):
        simulate_grid(FLOWS, **options | {"rule": Faulty()})
    other = sending.software() | {"numpy": "0.1"}
    monkeypatch.setattr(sending, "software", lambda: other)
    with pytest.raises(InputError, match=r"A worker has numpy .* this machine has 0\.1"):
        simulate_grid(FLOWS, **options)


def test_the_second_papers_trials_match(cluster, tmp_path, monkeypatch):
    rows = read_draws(FLOWS, ReadOptions(features="columns"), 400, (0,), None).rows
    monkeypatch.setattr(study.Study, "trials", lambda s: map(s.trial, ["SVM", study.UNSEARCHED]))
    here, there = (study.Study(study.QUICK, ["SVM"]) for _ in range(2))
    here.run(rows, tmp_path / "here", 1, None)
    there.run(rows, tmp_path / "there", 1, None, cluster.address)
    assert len(there.results) == 2
    for trial, result in here.results.items():
        assert asdict(replace(there.results[trial], seconds=result.seconds)) == asdict(result)


def test_reproduce_hands_its_runs_to_the_cluster(tmp_path, monkeypatch):
    monkeypatch.setattr(sending, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # and never listens
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        for paper in "fedsecure", "ga-ensemble":
            with pytest.raises(InputError, match="Cannot reach a Dask scheduler"):
                botsieve.reproduce(paper, FLOWS, tmp_path / paper, quick=True, cluster=address)


def test_a_grid_survives_the_loss_of_one_worker_and_then_of_all(cluster):
    def kill(run):
        if run.settings["seed"] == 0:
            cluster.workers[0].kill()
        if run.settings["seed"] == 3:
            cluster.workers[1].kill()
            cluster.workers[1].wait()
            cluster.add_workers(1)

    options = SMALL | {"rule": "fedavg", "rounds": 20, "seed": range(10)}
    there = simulate_grid(FLOWS, cluster=cluster.address, on_run=kill, **options)
    assert timeless(there) == timeless(simulate_grid(FLOWS, **options))
    with cluster.client() as client:
        (count,) = client.run(lambda dask_worker: dask_worker.state.executed_count).values()
    assert count > 1


def test_a_lost_scheduler_is_told(cluster):
    options = SMALL | {"rule": "fedavg", "rounds": 40, "seed": range(6), "cluster": cluster.address}
    with pytest.raises(InputError, match="was lost"):
        simulate_grid(FLOWS, on_run=lambda _: cluster.scheduler.kill(), **options)
