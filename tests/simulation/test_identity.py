"""A run is told from others by all that it depends on, and by nothing else."""

import subprocess
import sys
import threading
from dataclasses import dataclass, field, fields, replace

import numpy as np
import pytest

from botsieve import InputError, InputWarning
from botsieve.attacks.base import Attack
from botsieve.demo.traffic import labelled_flows
from botsieve.federation.rules.fedavg import FedAvg
from botsieve.simulation.digests import Digest
from botsieve.simulation.grid import simulate_grid
from botsieve.simulation.identity import Identity
from botsieve.simulation.labels import label_runs
from botsieve.simulation.methods import Methods
from botsieve.simulation.settings import Settings

FLOWS = labelled_flows(40, np.random.default_rng(0))
SMALL = {"clients": 4, "rounds": 2, "hidden": (8,), "threads": 1}
OTHER_VALUES = {
    "rule": "median", "recipe": "paper", "attack": "neurotoxin", "learner": lambda *sizes: None,
    "attackers": 0.304, "alpha": 0.5000001, "clients": 9, "per_round": 9, "rounds": 9, "seed": 9,
    "hidden": (9,), "split": "time", "partition": "quantity", "sites": "file",
    "trigger": "duration=9", "guard": True, "set": {"steps": 9}, "site_models": 9,
    "hold_out": "scan", "dropout": 0.1, "join_late": 0.1, "leave_early": 0.1,
}  # fmt: skip


@dataclass(frozen=True)
class Scaled(FedAvg):
    factor: float = 1.0
    hidden: object = field(default=None, repr=False, compare=False)

    def aggregate(self, round, state):
        verdict, state = super().aggregate(round, state)
        return replace(verdict, step=verdict.step * self.factor), state


@dataclass(frozen=True)
class Push(Attack):
    strength: float = 1.0

    def craft(self, view, state):
        return view.train() * self.strength, state


def scaled_by(factor):
    @dataclass(frozen=True)
    class Made(FedAvg):
        def aggregate(self, round, state):
            return Scaled(factor).aggregate(round, state)

    return Made()


def identity(**options):
    settings = Settings(**options)
    return Identity.of(settings, Methods.of(settings))


def test_two_instances_of_one_class_keep_their_own_rows():
    rules, attacks = [Scaled(0.0), Scaled(2.0)], [Push(strength=-3), Push(strength=1)]
    grid = simulate_grid(FLOWS, rule=rules, attack=attacks, seed=[0, 1], **SMALL)
    assert [(cell.method, cell.condition.options) for cell in grid.cells] == [
        (f"Scaled, factor={factor}", (("strength", strength),))
        for factor in "02"
        for strength in ("-3", "1")
    ]
    assert [run for cell in grid.cells for run in cell.runs.values()] == grid.runs
    assert grid.summary()["set rule.factor"].to_list() == ["0", "0", "2", "2"]


def test_methods_that_print_alike_keep_their_own_rows():
    long = np.zeros(5000)
    rules = [scaled_by(1), scaled_by(2), Scaled(hidden=long), Scaled(hidden=np.r_[long, 0])]
    methods = [cell.method for cell in simulate_grid(FLOWS, rule=rules, **SMALL).cells]
    assert methods[:2] == ["Made", "Made #2"] and len(set(methods)) == 4


@pytest.mark.parametrize(
    "values", [(1, "1"), (None, "none"), ((), ""), ([[1, 2], [3]], [[1], [2, 3]]), ([1, 2], "1-2")]
)
def test_options_that_would_be_shown_alike_get_their_own_labels(values):
    runs = [identity(rule=Scaled(hidden=value)).factors for value in values]
    assert len({label.method for label in label_runs(runs, ())}) == 2


def test_an_attacks_first_argument_is_its_own_first_option():
    assert Push(2.0) == Push(strength=2.0)


def test_a_sample_is_refused_as_an_axis():
    with pytest.raises(InputError, match="sample must be one number of rows"):
        simulate_grid(FLOWS, rule="fedavg", sample=[1000, 2000], **SMALL)


@pytest.mark.parametrize("name", [each.name for each in fields(Settings)])
def test_every_setting_tells_runs_apart(name):
    base = {"rule": "fedavg", "attack": "backdoor"}
    one, other = identity(**base), identity(**base | {name: OTHER_VALUES[name]})
    assert one.key != other.key
    assert len(set(label_runs([one.factors, other.factors], ()))) == (1 if name == "seed" else 2)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"attackers": 0.1}, {"attackers": 0.4, "attack": None, "trigger": "duration=1"}),
        ({"rule": "FedAvg"}, {"rule": FedAvg(), "guard": False, "set": {"radius": 2}}),
        ({"rule": "fedprox"}, {"rule": "fedprox", "set": {"mu": "0.01"}, "learner": "network"}),
        ({"sites": "file"}, {"sites": "file", "alpha": 9, "clients": 9}),
    ],
)
def test_what_has_no_effect_does_not_tell_runs_apart(one, other):
    assert identity(**one).key == identity(**other).key


def test_a_run_that_is_reused_shows_what_was_asked_for(tmp_path):
    simulate_grid(FLOWS, rule=FedAvg(), attackers=0.1, runs=tmp_path, **SMALL)
    with pytest.warns(InputWarning, match="1 of 1 runs were finished earlier"):
        grid = simulate_grid(FLOWS, rule="FEDAVG", attackers=[0.2, 0.4], runs=tmp_path, **SMALL)
    shown = [(run.settings["rule"], run.settings["attackers"]) for run in grid.runs]
    assert shown == [("FEDAVG", 0.2), ("FEDAVG", 0.4)] and len(grid.cells) == 1


def test_a_files_name_counts_only_for_a_run_that_goes_by_files(tmp_path):
    def grid(folder, **more):
        (folder := tmp_path / folder).mkdir(exist_ok=True)
        for number in range(4):
            FLOWS[number::4].write_parquet(folder / f"{number}.parquet")
        axes = {"sites": [None, "file"], "split": ["random", "distinct", "file"]}
        return simulate_grid(folder, rule="fedavg", **axes, **SMALL, **more)

    grid("here", runs=tmp_path / "runs")
    with pytest.warns(InputWarning, match="2 of 6 runs were finished earlier"):
        resumed = grid("there", runs=tmp_path / "runs")
    assert [run.metrics for run in resumed.runs] == [run.metrics for run in grid("there").runs]


def test_a_method_that_cannot_be_compared_is_run_and_not_kept(tmp_path):
    with pytest.warns(InputWarning, match="1 of these runs cannot be kept"):
        grid = simulate_grid(FLOWS, rule=Scaled(hidden=threading.Lock()), runs=tmp_path, **SMALL)
    assert len(grid.cells) == 1 and not list(tmp_path.glob("*.json"))


def test_runs_on_other_rows_are_not_merged_in_silence():
    one, other = (simulate_grid(rows, rule="fedavg", **SMALL) for rows in (FLOWS, FLOWS[::2]))
    with pytest.raises(InputError, match="Two different runs"):
        replace(one, runs=[*one.runs, *other.runs]).summary()


def test_a_digest_survives_cycles_and_sees_into_containers():
    loop = [1]
    loop.append(loop)
    values = [loop, [1, [1]], (1,), [1], {1}, {1: 1}, [1.0], [True], ["1"], [b"1"], np.ones(1)]
    assert len({str(Digest(value)) for value in values}) == len(values)


# Each defines `used`, which gives another result when NUMBER does.
INDIRECT = {
    "a function's attribute": "def used(): return used.scale\nused.scale = NUMBER",
    "a default value": "from collections import defaultdict\nused = defaultdict(lambda: NUMBER)",
    "a metaclass": "class Meta(type): scale = NUMBER\nclass used(metaclass=Meta): pass",
    "a setter": "class used: size = property(None, lambda self, given: print(given * NUMBER))",
    "a decorator's setting": """
import functools
class Scaling:
    def __init__(self, function, scale):
        self.scale = scale
        functools.update_wrapper(self, function)
used = Scaling(lambda: 1, NUMBER)""",
}


@pytest.mark.parametrize("source", INDIRECT.values(), ids=INDIRECT)
def test_an_edit_is_seen_wherever_python_keeps_it(source):
    def digest(number):
        names = {"__name__": "__main__"}
        exec(compile(source.replace("NUMBER", number), "cell", "exec"), names)
        return str(Digest(names["used"]))

    assert digest("1") == digest("1") != digest("2")


SCRIPT = """
import dataclasses, numpy as np, helper
from botsieve.federation.rules.fedavg import FedAvg
from botsieve.simulation.identity import Identity, Methods, Settings
seed, LIMIT, NAMES = [1, 2], 3.0, {"a", "b", "c", "d"}

def bounded(step, floor=0.5):
    from lazy import shift
    return np.clip(step, floor, LIMIT) * helper.scale() + shift + len(NAMES)

@dataclasses.dataclass(frozen=True)
class Mine(FedAvg):
    ratio: float = 7.0
    def aggregate(self, round, state):
        return bounded(round.seed)

settings = Settings(Mine())
found = Identity.of(settings, Methods.of(settings))
print(found.lasting, found.key)
"""


@pytest.mark.slow
def test_a_scripts_rule_is_known_by_what_it_uses(tmp_path):
    files = {"script": SCRIPT, "helper": "def scale():\n    return 11\n", "lazy": "shift = 13\n"}

    def key(old="", new=""):
        for name, text in files.items():
            (tmp_path / f"{name}.py").write_text(text.replace(old, new))
        command = [sys.executable, "-B", tmp_path / "script.py"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    first = key()
    assert first.startswith("True") and first == key("[1, 2], 3.0", "[1, 2,\n\n 3], 3.0")
    for change in ("3.0", "4.0"), ("0.5", "0.6"), ("7.0", "8.0"), ("11", "12"), ("13", "14"):
        assert key(*change) != first, change
