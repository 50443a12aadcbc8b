"""The command, what is refused, and names that end in .onnx."""

import json
from dataclasses import replace

import numpy as np
import pytest
from onnx_export import models
from onnx_export.runtime import metadata

import botsieve
from botsieve import Detector, InputError, InputWarning
from botsieve.demo.traffic import day_of_flows
from botsieve.federation.own_learner import OwnNetwork
from botsieve.models.learner import Learner
from botsieve.onnx_export import api, model


@pytest.fixture(scope="module")
def with_baseline():
    clean = botsieve.train(baseline=day_of_flows(0, np.random.default_rng(0))).detector
    return Detector([*models.network().parts, *clean.parts])


@pytest.mark.slow
def test_the_command_writes_the_part_that_is_named(with_baseline, cli, tmp_path):
    with_baseline.save(saved := tmp_path / "m.botsieve")
    out = tmp_path / "m.onnx"
    refusal = cli("export", saved, "--out", out, status=2).stderr
    assert "the baseline" in refusal and "--part network" in refusal and not out.exists()
    said = json.loads(cli("export", saved, "--out", out, "--part", "network", "--json").stdout)
    assert said == {"part": "network"} | {key: metadata(out, key) for key in ("fields", "classes")}
    first = out.read_bytes()
    assert "Input: duration, " in cli("export", saved, "--out", out, "--part", "network").stdout
    assert out.read_bytes() == first


@pytest.mark.slow
def test_what_cannot_be_exported_is_named_and_an_earlier_file_stays(with_baseline, tmp_path):
    class Linear(Learner):
        size = len(models.network().parts[0].weights)

    own = OwnNetwork(**vars(models.network().parts[0]), own=Linear())
    both = Detector([*models.network().parts, *models.ensemble().parts])
    (out := tmp_path / "m.onnx").write_text("earlier")
    for detector, part, cause in [
        (with_baseline, "baseline", "Cannot export the baseline"),
        (Detector([with_baseline.baseline]), None, "Cannot export the baseline: [^-]*$"),
        (with_baseline, "site", "no part 'site'. It holds 'network', 'baseline'"),
        (both, None, "--part ensemble or --part network"),
        (Detector([own]), None, "another learner, Linear"),
        (tmp_path / "absent.botsieve", None, "Cannot read the model"),
    ]:
        with pytest.raises(InputError, match=cause):
            botsieve.export(detector, out, part=part)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_a_missing_extra_and_an_oversized_graph_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(model, "_MAX_BYTES", 1000)
    with pytest.raises(InputError, match="at most 2 GiB"):
        botsieve.export(models.network(), tmp_path / "m.onnx")
    monkeypatch.setattr(api, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"pip install '.\[onnx\]'"):
        botsieve.export(models.network(), tmp_path / "m.onnx")


def test_trees_whose_leaves_overlap_are_refused(tmp_path):
    part = models.network().parts[0]
    guard = replace(part.guard, values=part.guard.values[:, :0])
    with pytest.raises(InputError, match="Cannot export trees"):
        botsieve.export(Detector([replace(part, guard=guard)]), tmp_path / "m.onnx")


def test_a_site_models_export_says_that_it_is_private(tmp_path):
    with pytest.warns(InputWarning, match="site's own flows"):
        botsieve.export(models.site(), tmp_path / "m.onnx")


def test_an_export_never_replaces_a_model_file(tmp_path):
    models.network().save(saved := tmp_path / "m.botsieve")
    with pytest.raises(InputError, match=r"must end in \.onnx"):
        botsieve.export(saved, saved)
    # 0.2.0 wrote its own format under such a name, and that still opens.
    misnamed = saved.rename(tmp_path / "old.onnx")
    with pytest.raises(InputError, match="also an input"):
        botsieve.export(misnamed, misnamed)
    assert botsieve.load(misnamed).to_bytes() == models.network().to_bytes()


def test_an_export_is_not_taken_for_a_damaged_model(tmp_path):
    botsieve.export(models.network(), tmp_path / "m.onnx")
    with pytest.raises(InputError, match=r"m\.onnx .* botsieve does not read ONNX"):
        botsieve.load(tmp_path / "m.onnx")


@pytest.mark.parametrize("name", ["m.onnx", "M.ONNX"])
@pytest.mark.parametrize("function", ["train", "simulate", "simulate_grid", "save"])
def test_a_model_file_is_never_written_under_an_onnx_name(function, name, tmp_path):
    def working(*_):
        pytest.fail("the refusal must come before the work")

    with pytest.raises(InputError, match=r"botsieve export [mM]\.botsieve --out"):
        if function == "save":
            models.network().save(tmp_path / name)
        else:
            getattr(botsieve, function)(models.mixed(), out=tmp_path / name, progress=working)
    assert not list(tmp_path.iterdir())
