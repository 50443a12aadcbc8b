import json
from pathlib import Path

import polars as pl
import pytest
from monitoring.traffic import CAMERA, PLUG, T1, beacon, line, sweep, usual, write

import botsieve
from botsieve import plugins
from botsieve.errors import InputError, InputWarning
from botsieve.monitoring.analysers import Analyser, Behaviour
from botsieve.monitoring.outputs.formats import FORMATS
from botsieve.storage.archive import Stored

EXAMPLES = Path(__file__).parents[3] / "examples"


class Listed(Analyser):
    name, behaviour = "listed", Behaviour("listed-peer", 1000900, "Listed peer")

    def observe(self, flows):
        return flows.filter(peer="198.51.100.7")


def test_the_example_finds_one_address_among_100000_like_flows(model, cli, tmp_path):
    peers = ["203.0.113.66" if n == 61_234 else "203.0.113.5" for n in range(100_000)]
    log = write(tmp_path / "a.log", [line(T1 + n, CAMERA, at, 443) for n, at in enumerate(peers)])
    state, scores = tmp_path / "state", tmp_path / "scores.csv"
    options = "--analyser", "own_analyser:Watchlist", "--state", state, "--scores", scores
    found = json.loads(cli("detect", model, log, *options, "--json", cwd=EXAMPLES).stdout)
    (alert,) = found["incidents"]
    assert (alert["behaviour"], alert["severity"], alert["flows"]) == ("listed-peer", "high", 1)
    assert alert["reason"] == "203.0.113.66 is on our list; 1 flow to 203.0.113.66 on port 443"
    flagged = pl.read_csv(scores, infer_schema_length=None).with_row_index().filter("malicious")
    assert flagged["index", "label", "part"].rows() == [(61_234, "listed-peer", "watchlist")]
    (stored,) = botsieve.incidents(state)  # without the analyser
    assert stored.to_json() == alert | {"status": "update"}
    assert all("Listed peer" in formatted(stored) for formatted in FORMATS.values())
    assert len((EXAMPLES / "own_analyser.py").read_text().splitlines()) < 30


def test_a_rule_or_a_mark_for_one_analyser_leaves_the_other(model, tmp_path):
    def behaviours(start, **options):
        log = write(tmp_path / f"{start}.log", beacon(start))
        found = botsieve.detect(model, log, analysers=Listed, **options).incidents
        return {alert.behaviour: alert.id for alert in found}

    state = tmp_path / "state"
    both = behaviours(T1, state=state)
    assert len(set(both.values())) == 2
    botsieve.mark(both["new-service"], "benign", state)
    assert behaviours(T1 + 9000, state=state) == {"listed-peer": both["listed-peer"]}
    (allow := tmp_path / "allow").write_text('[[allow]]\nbehaviour = "Listed peer"')
    assert list(behaviours(T1, allow=allow)) == ["new-service"]


@pytest.mark.parametrize(
    "observe",
    [
        lambda flows: 1 / 0,
        lambda flows: None,
        lambda flows: flows.with_columns(pl.col("position") + 10**6),
        lambda flows: flows.with_columns(weight=pl.lit("heavy")),
        lambda flows: flows.drop_in_place("device"),
    ],
)
def test_a_faulty_analyser_is_named_and_costs_no_other_its_findings(model, tmp_path, observe):
    faulty = type("Faulty", (Analyser,), {"name": "faulty", "observe": staticmethod(observe)})
    log = write(tmp_path / "a.log", beacon(T1))
    with pytest.warns(InputWarning, match="analyser faulty failed"):
        found = botsieve.detect(model, log, analysers=[faulty, Listed()]).incidents
    assert {alert.behaviour for alert in found} == {"new-service", "listed-peer"}


def test_an_analysers_state_outlasts_a_restart_and_it_sees_no_flow_twice(model, tmp_path):
    class Counting(Analyser):
        name, flows = "counting", 0

        def observe(self, flows):
            self.flows += flows.height
            return flows.clear()

        def to_stored(self):
            return Stored({"flows": self.flows})

        def restore(self, stored):
            self.flows = stored.settings["flows"]

    log, state = tmp_path / "a.log", tmp_path / "state"
    botsieve.detect(model, write(log, beacon(T1)), analysers=Counting, state=state)
    with pytest.warns(InputWarning, match="already counted"):
        botsieve.detect(
            model, write(log, beacon(T1, count=11)), analysers=(again := Counting()), state=state
        )
    assert again.flows == 11


def test_analysers_need_names_of_their_own(model, tmp_path):
    log = write(tmp_path / "a.log", beacon(T1))
    for given, words in ([Listed, Listed], "Two analysers"), (Analyser, "have a `name`"):
        with pytest.raises(InputError, match=words):
            botsieve.detect(model, log, analysers=given)


@pytest.mark.parametrize("name", plugins.discover("botsieve.monitoring.analysers", Analyser))
def test_each_of_ours_finds_the_same_however_the_flows_are_batched(model, tmp_path, name):
    class Recording(Analyser):
        name, batches = "recording", []

        def observe(self, flows):
            self.batches.append(flows)
            return flows.clear()

    log = write(tmp_path / "a.log", usual(T1), sweep(T1), beacon(T1, PLUG))
    botsieve.detect(model, log, analysers=Recording)
    kind, flows = (
        plugins.discover("botsieve.monitoring.analysers", Analyser)[name],
        pl.concat(Recording.batches),
    )
    pieces, analyser = [], kind()
    for piece in flows.iter_slices(97):
        pieces.append(analyser.observe(piece))
        stored, analyser = analyser.to_stored(), kind()
        analyser.restore(stored)
    whole = kind().observe(flows)
    assert [row for piece in pieces for row in piece.rows()] == whole.rows()
