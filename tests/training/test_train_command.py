import json
import subprocess
import sys

from training.site_tables import table


def test_train_prints_its_figures_and_the_model_scores_without_the_libraries(cli, tmp_path):
    rows, model = tmp_path / "rows.csv", tmp_path / "site.model"
    table(90).rename({"size": "[red]size\x1b"}).write_csv(rows)
    printed = cli("train", rows, "--out", model, "--folds", 2, "--threads", 1).stdout
    for part in ("specificity", "mcc", "true \\ called", "deviation", "[red]size", "2 folds"):
        assert part in printed
    assert "\x1b" not in printed

    script = (
        "import sys; sys.modules.update(sklearn=None, xgboost=None, imblearn=None);"
        "import botsieve; print(botsieve.load(sys.argv[1]).evaluate(sys.argv[2])['accuracy'])"
    )
    assert float(subprocess.check_output([sys.executable, "-c", script, model, rows])) == 1


def test_json_has_the_fixed_keys(cli, tmp_path):
    table(120).write_csv(rows := tmp_path / "rows.csv")
    result = json.loads(
        cli("train", rows, "--json", "--seconds", 0.2, "--split", "distinct").stdout
    )
    assert (result["rows"], result["test_rows"], result["split"]) == (120, 24, "distinct")
    assert result["seconds"] > 0 and result["metrics"]["accuracy"] > 0.9
