import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import botsieve
from botsieve import InputError
from botsieve.demo.traffic import labelled_flows
from botsieve.papers.fedsecure import api, published
from botsieve.papers.fedsecure import plan as p
from botsieve.papers.fedsecure.claims import claims
from botsieve.simulation import bench

FLOWS = labelled_flows(30, np.random.default_rng(0))
TINY = replace(p.QUICK, clients=4, rounds=1)
pytestmark = pytest.mark.filterwarnings("ignore::botsieve.errors.InputWarning")


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    """The whole reproduction on four sites: its folder, its document, and the runs behind it."""
    folder, seen, write = tmp_path_factory.mktemp("fedsecure"), [], api.document
    FLOWS.write_csv(folder / "flows.csv")
    labelled_flows(10, np.random.default_rng(1)).write_csv(folder / "other.csv")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(api, "QUICK", TINY)
        patch.setattr(api, "document", lambda results: seen.append(results) or write(results))
        options = {"quick": True, "test": folder / "other.csv"}
        document = botsieve.reproduce("fedsecure", folder / "flows.csv", folder / "out", **options)
    return folder, document, seen[0]


@pytest.mark.slow
def test_every_table_and_figure_is_written_with_its_numbers(done):
    out = done[0] / "out"
    figures = [f"figure-{n}" for n in range(2, 6)] + ["sensitivity", "majority", "alpha-near-0"]
    figures += [f"{name}-by-share" for name in ("noise", "backdoor", "backdoor-success")]
    for name in figures:
        assert (out / f"figures/{name}.svg").read_text().count("<svg") == 1
    for name in [*figures, *(f"table-{n}" for n in range(4, 10)), "transfer", "significance"]:
        assert len(pl.read_csv(out / f"tables/{name}.csv")) >= 5
    manifest = json.loads((out / "manifest.json").read_text())
    assert [each["role"] for each in manifest["inputs"]] == ["data", "test"]
    assert "the verdicts say little" in (out / "report.html").read_text()


@pytest.mark.slow
def test_a_cell_is_what_simulate_gives_for_the_same_settings(done):
    folder, document, _ = done
    table = pl.read_csv(folder / "out/tables/table-5.csv").filter(Method="Krum", Recipe="paper")
    options = {"rule": "krum", "recipe": "paper", "attack": "noise", "clients": 4, "rounds": 1}
    alone = botsieve.simulate(folder / "flows.csv", **options)
    assert table["Noise"].item() == pytest.approx(alone.metrics["f1_weighted"])
    assert table["Noise (The paper's Table 5, on CIC-IoT2023, presumably)"].item() == 0.705
    moved = document.tables["transfer"].frame().filter(Method="FedAvg", Recipe="tuned")
    options = {"rule": "fedavg", "clients": 4, "rounds": 1, "test": folder / "other.csv"}
    alone = botsieve.simulate(folder / "flows.csv", **options)
    assert moved["Detection, other set (%)"].item() == 100 * alone.metrics["detection_rate"]


@pytest.mark.slow
def test_the_added_tables_hold_what_simulate_gives(done):
    folder, document, results = done

    def cell(table, column, **row):
        return document.tables[table].frame().filter(**row)[column].item()

    def run(rule, **options):
        return botsieve.simulate(folder / "flows.csv", rule=rule, clients=4, rounds=1, **options)

    hardest = {"recipe": "paper", "attack": "label-flip", "attackers": 0.4, "alpha": 0.1}
    ours, theirs = (run(rule, **hardest).metrics["f1_weighted"] for rule in ("fedsecure", "krum"))
    gain = cell("table-9", "Improvement (%)", Method="Krum", Recipe="paper")
    assert gain == pytest.approx(100 * (ours - theirs) / theirs)
    noisy = run("fedavg", attack="noise", attackers=0.4).metrics["f1_weighted"]
    assert cell("every-share", "noise, 40%", Method="FedAvg", Recipe="tuned") == noisy
    alone = run("alone", alpha=0.1).metrics["f1_weighted"]
    assert cell("references", "Alpha 0.1", Method="Each site alone") == alone
    name = results.plan.held_out[-1]
    unseen = run("pooled-xgboost", hold_out=name).held_out_caught
    assert cell("zero-day", "Pooled XGBoost", Class=name) == 100 * unseen
    assert TINY.on({"benign": 5, "scan": 5}).zero_day.points == []


@pytest.mark.slow
def test_a_second_call_trains_nothing(done, monkeypatch):
    folder, document, _ = done
    monkeypatch.setattr(api, "QUICK", TINY)
    monkeypatch.setattr(bench, "Experiment", None)
    monkeypatch.setattr(api.Output, "write", lambda _, written: written)
    again = botsieve.reproduce("fedsecure", folder / "flows.csv", folder / "out", quick=True)
    assert again.tables["table-6"] == document.tables["table-6"]


def test_each_published_method_has_its_tuned_twin_and_the_sieve_beside_it():
    plan = p.ExperimentPlan().on({"benign": 9, "scan": 5, "flood": 3})
    runs = {(method, point) for method, point, _ in plan.runs(plan.studies)}
    for method, point in runs - {(m, p.HARD) for m in plan.readings.methods}:
        assert {(method.tuned, point), (p.SIEVE, point)} <= runs
    settings = [each for *_, each in plan.runs(plan.studies)]
    assert len(settings) == 5 * len(runs) == len(set(map(repr, settings)))
    assert {(s.clients, s.per_round, s.rounds, s.hidden) for s in settings} == {
        (100, 10, 200, (128, 64, 32))
    }


def verdicts(results, f1, **changes):
    def with_f1(method, point, run):
        own = {name: values[method] for name, values in changes.items() if method in values}
        return replace(run, metrics=run.metrics | {"f1_weighted": f1(method, point)}, **own)

    runs = {key: {0: with_f1(*key, by_seed[0])} for key, by_seed in results.runs.items()}
    return {claim.text: claim.held for claim in claims(replace(results, runs=runs))}


@pytest.mark.slow
def test_the_papers_own_figures_bear_out_its_claims_and_equal_methods_do_not(done):
    corners = [p.Point.at(alpha, share) for alpha in (1.0, 0.1) for share in (0, 0.4)]
    stated = {("FedSecure", p.Point.at(0.5, 0.4)): 0.81}
    for table, points in (
        (published.TABLE_4, TINY.heterogeneity.points),
        (published.TABLE_5, TINY.attacks.points),
        (published.TABLE_6, corners),
        (published.TABLE_8, TINY.ablation.points),
    ):
        for (title, _), row in table.rows.items():
            for point, cell in zip(points, row, strict=True):
                stated[title, point] = getattr(cell, "mean", cell)
    for (title, _), (gain,) in published.TABLE_9.rows.items():
        stated.setdefault((title, p.HARDEST), stated["FedSecure", p.HARDEST] / (1 + gain / 100))
    full_size = replace(done[2], counts=dict.fromkeys(map(str, range(34)), 1_400_000))
    theirs = verdicts(
        full_size,
        lambda method, point: stated.get((method.title, point), 0.5),
        backdoor_success={p.FEDAVG: 0.91, p.FEDSECURE: 0.12},
        aggregation_seconds={p.TRIMMED: 1.4, p.KRUM: 3.2, p.FEDSECURE: 2.8},
    )
    alike = dict.fromkeys((p.FEDAVG, p.FEDSECURE, p.KRUM, p.TRIMMED), 1.0)
    equal = verdicts(full_size, lambda *_: 0.5, backdoor_success=alike, aggregation_seconds=alike)
    tabled = [text for text in theirs if "(Table" in text or "backdoor" in text]
    assert len(tabled) == 12 and all(theirs[text] for text in tabled)
    assert [text for text in tabled if equal[text]] == [
        "30% attackers cost FedSecure under 5% of its F1 (Table 5)."
    ]
    assert done[1].claims[0].verdict == "not testable on this data"


@pytest.mark.parametrize(
    ("options", "message"),
    [({"seeds": []}, "number of seeds"), ({"seeds": [-1]}, "seed must"), ({"rounds": 0}, "rounds")],
)
def test_bad_options_are_refused_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        botsieve.reproduce("fedsecure", FLOWS, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
