"""The second paper's reproduction, from its rows to its claims."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import botsieve
from botsieve.errors import InputError, InputWarning
from botsieve.fitting.ensemble import UNTUNED
from botsieve.flows.options import ReadOptions
from botsieve.papers.api import reproduce
from botsieve.papers.ga_ensemble import api, baselines, published, study, trial
from botsieve.papers.ga_ensemble.claims import claims
from botsieve.papers.ga_ensemble.data import infected_devices, read_draws
from botsieve.papers.ga_ensemble.sections import sections
from botsieve.papers.ga_ensemble.trial import DEFAULT, EAGLE, HARD, PAPER, Result, Trial
from botsieve.search.optimisers.genetic import GeneticEagle
from botsieve.training import paper_recipe

COLUMNS = ReadOptions(features="columns")


def table(**sizes):
    rng = np.random.default_rng(0)
    labels = np.repeat(list(sizes), list(sizes.values()))
    shift = np.repeat(np.arange(len(sizes)) > 0, list(sizes.values()))
    columns = {f"measure {i}": rng.normal(2 * shift * (i < 3), 1) for i in range(5)}
    kinds = np.repeat(np.arange(len(sizes), dtype=float), list(sizes.values()))
    return pl.DataFrame(columns | {"label": labels}), kinds


def counts(traffic):
    return dict(traffic.flows["label"].value_counts().iter_rows())


@pytest.fixture(scope="module")
def ctu(shared):
    return read_draws(
        shared / "data/ctu13/base_datos_central.binetflow.gz", COLUMNS, 25_677, [0, 1], None
    )


@pytest.fixture
def small_forests(monkeypatch):
    few = {"forest_trees": 4, "boost_rounds": 4}
    monkeypatch.setattr(paper_recipe, "UNTUNED", UNTUNED | few)
    monkeypatch.setattr(paper_recipe, "SPACE", paper_recipe.SPACE | dict.fromkeys(few, (4, 6)))


def test_the_extract_gets_the_papers_share_and_background_is_accounted_for(ctu):
    assert counts(ctu.rows[0]) == {"benign": 5000, "attack": 1142}  # 5000 x 4775 / 20902
    assert not ctu.rows[0].columns.equals(ctu.rows[1].columns)
    assert "Only 51 rows are marked normal, so the 4,949" in ctu.notes[0]


def test_background_stays_out_where_normal_rows_suffice():
    draws = read_draws(table(normal=400, botnet=300, background=900)[0], COLUMNS, 1500, [0], None)
    assert counts(draws.rows[0]) == {"benign": 400, "attack": 91}
    assert "900 rows have no label" in draws.notes[0]


def test_a_sampled_folder_keeps_the_mix_of_its_attacks(tmp_path):
    frame, kinds = table(benign=3000, flood=90_000, scan=10_000)
    frame = frame.with_columns(kind=kinds).sample(fraction=1, shuffle=True, seed=0)
    for number, part in enumerate(frame.iter_slices(40_000)):
        part.write_csv(tmp_path / f"part{number}.csv")
    draws = read_draws(tmp_path, COLUMNS, 1000, range(5), None)
    assert counts(draws.rows[0]) == {"benign": 814, "attack": 186}
    assert (
        "100,000 attacks of 2 kinds" in draws.notes[0]
        and "sampled as it was read" in draws.notes[0]
    )
    drawn = pl.concat([rows.columns for rows in draws.rows.values()])["kind"]
    assert (drawn == 2).sum() / (drawn > 0).sum() == pytest.approx(0.1, abs=0.03)


def test_without_benign_rows_the_largest_class_stands_in():
    draws = read_draws(table(scan=30, flood=60)[0], COLUMNS, 1500, [0], None)
    assert counts(draws.rows[0]) == {"benign": 60, "attack": 30}
    assert "flood, stands for it" in draws.notes[0]


@pytest.mark.parametrize(
    ("sizes", "options", "message"),
    [
        ({"benign": 50}, {}, "every labelled row is 'benign'"),
        ({"benign": 50, "scan": 9}, {}, "50 benign rows and 9 attacks"),
        ({"benign": 50, "scan": 50}, {"sample": 10}, "sample must be from 250"),
        ({"benign": 50, "scan": 50}, {"seeds": [-1]}, "seeds must be"),
    ],
)
def test_what_cannot_work_is_refused_and_leaves_nothing(tmp_path, sizes, options, message):
    with pytest.raises(InputError, match=message):
        reproduce("ga-ensemble", table(**sizes)[0], tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_devices_at_risk_leave_training_and_the_test_rows_stay(ctu):
    rows = ctu.rows[0]
    devices, real = infected_devices(rows, 0)
    learnt, tested = trial.split(Trial(PAPER, 0), rows)
    assert real and not np.intersect1d(learnt, tested).size
    attackers = []
    for share in (0, 0.2, 0.7):
        fewer, same = trial.split(Trial("SVM", 0, at_risk=share), rows)
        assert np.array_equal(same, tested) and np.isin(fewer, learnt).all()
        assert counts(rows.take(fewer))["benign"] == 4000
        attackers.append(set(rows.flows["src_ip"][fewer[devices[fewer] >= 0]]))
    assert attackers[0] > attackers[1] > attackers[2]
    assert list(map(len, attackers)) == [10, 8, 3]


def test_the_folds_test_every_row_once(ctu):
    tested = [trial.split(Trial(PAPER, 0, fold=fold), ctu.rows[0])[1] for fold in range(5)]
    assert np.array_equal(np.sort(np.concatenate(tested)), np.arange(len(ctu.rows[0])))


def test_the_published_method_is_trains_own_even_in_a_contest(small_forests):
    rows = read_draws(table(benign=300, scan=100)[0], COLUMNS, 1500, [3], None).rows[3]
    result = trial.run(Trial(PAPER, 3), rows)
    trained = botsieve.train(rows, recipe="paper", seed=3, threads=1, features="columns")
    assert trained.metrics["classes"] == ["benign", "attack"]
    assert result.test == trained.metrics["confusion_matrix"]
    assert result.kept == len(trained.features)
    curves = result.curves["selector"]
    assert set(curves) > {EAGLE, *published.FITNESS}
    assert {(len(curve), curve[0]) for curve in curves.values()} == {(300, curves[EAGLE][0])}


def test_a_search_cut_short_by_ctrl_c_is_no_result(small_forests, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(GeneticEagle, "breed", interrupted)
    rows = read_draws(table(benign=300, scan=100)[0], COLUMNS, 1500, [0], None).rows[0]
    for method in (PAPER, HARD):
        with pytest.raises(KeyboardInterrupt):
            trial.run(Trial(method, 0), rows)


def test_a_tiny_input_without_pytorch_is_interrupted_and_resumed(
    tmp_path, small_forests, monkeypatch
):
    monkeypatch.setattr(baselines, "find_spec", lambda name: None)
    monkeypatch.setattr(api, "QUICK", replace(study.QUICK, attack_shares=(0.3,), epochs=2))
    frame, _ = table(benign=60, scan=9, flood=1)
    frame.write_csv(source := tmp_path / "=sum(1).csv")
    ran, run = [], study.run
    monkeypatch.setattr(study, "run", lambda each, rows: ran.append(each) or run(each, rows))

    def stop_after_five(what, done, total):
        if what == "training" and done == 5:
            raise KeyboardInterrupt

    out, options = tmp_path / "out", {"quick": True, "threads": 1}
    with pytest.raises(KeyboardInterrupt):
        reproduce("ga-ensemble", source, out, progress=stop_after_five, **options)
    assert not (out / "report.html").exists()
    with pytest.warns(InputWarning, match="5 of 29 trainings were finished earlier"):
        document = reproduce("ga-ensemble", source, out, **options)
    assert len(ran) == len(set(ran)) == 29

    assert any("The CNN is left out" in note for note in document.notes)
    assert {claim.held for claim in document.claims} == {None}
    assert "12 benign test rows and 2 attacks are too few" in document.claims[0].evidence
    numbers = pl.read_csv(out / "tables/figures-2-and-3.csv")
    assert "SVM" in numbers and DEFAULT in numbers and "CNN" not in numbers
    assert {f"table-{n}" for n in range(3, 7)} <= set(document.tables)
    assert {f"figure-{n}" for n in range(2, 6)} <= set(document.figures)
    matrices = pl.read_csv(out / "tables/figure-5.csv").filter(panel="testing on 20%")
    right = matrices.filter(pl.col("true") == pl.col("predicted"))["rows"].sum()
    assert numbers[PAPER][0] == pytest.approx(100 * right / 14)
    assert json.loads(json.dumps(document.summary(), allow_nan=False))["report"] == str(
        document.report
    )


def staged(paper_wins):
    """A study in which the paper's method does all that it claims, or none of it."""
    made = study.Study(replace(study.FULL, seeds=(0, 1)), baselines.BASELINES)
    for each in made.trials():
        own = each.method == PAPER
        good, bad = (2, 2 + round(10 * each.at_risk)), (200, 200 + round(300 * each.at_risk))
        fp, fn = good if own == paper_wins else bad
        if own and not paper_wins:
            fn += 50 * (each.fold or 0) + 200 * (each.holdout > 0.2)
        matrix, other = [[1000 - fp, fp], [fn, 1000 - fn]], [[900, 100], [100, 900]]
        cost = 0.01 if paper_wins else 0.03
        curves = {
            "selector": {EAGLE: [cost] * 300} | dict.fromkeys(published.FITNESS, [0.02] * 300),
            "tuner": {trial.ANNEALING: [cost], trial.RANDOM: [0.02]},
        }
        members = dict.fromkeys(trial.MEMBERS, other)
        made.results[each] = Result(matrix, matrix, 1.0, 5 if own else 10, members, curves)
    return made


@pytest.mark.parametrize("paper_wins", [True, False])
def test_every_verdict_follows_the_measurements(paper_wins):
    verdicts = {claim.text: claim.held for claim in claims(staged(paper_wins))}
    assert verdicts.pop("It beats the methods of three other papers (Table 4).") is None
    assert len(verdicts) == 13 and set(verdicts.values()) == {paper_wins}


def test_the_papers_contradictions_are_worked_out_from_its_figures():
    text = " ".join(sections(staged(True), "data", "")[-1].parts)
    assert "accuracy of 92.7%" in text  # 0.186 x 95 + 0.814 x 92.2
    assert "99.5%, 97.9%, 0.2%" in text
    assert "94.92 ± 0.40" in text and "95.2 ± 0.9" in text
