"""How a gateway comes by its own model, and what it refuses on the way."""

import json
import logging
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from deployment.rig import PATIENCE, generated
from gateway.test_answering import BY_EXACT_SIZE, MODEL, model_with

import botsieve
from botsieve.deployment.documents import Invitation
from botsieve.errors import InputWarning
from botsieve.features.flow_encoding import flow_encoder
from botsieve.federation.catalogue import MOST_CENTRES
from botsieve.federation.messages import Failure, Publish, Receipt
from botsieve.federation.site_fit.catalogue import Catalogue
from botsieve.flows.options import ReadOptions
from botsieve.flows.record import MAX_CLASSES, Traffic
from botsieve.gateway import refitting
from botsieve.gateway.answering import Gateway
from botsieve.gateway.contribution import Contribution
from botsieve.gateway.labelled_files import LabelledFiles
from botsieve.gateway.received import Received
from botsieve.gateway.refitting import Refitter
from botsieve.site_state.own_model import CATALOGUE
from botsieve.storage import archive
from botsieve.transport.catalogue_file import pack_catalogue

ENCODER = flow_encoder()
CENTRES = ENCODER.encode(generated(0, ["scan"], each=2))
SCANS = Catalogue(ENCODER, ("benign", "port scan"), CENTRES, np.ones(2, int), np.zeros(2, int))
CLEAN, SCAN, FLOOD = (generated(1, [kind]) for kind in ("benign", "scan", "flood"))


def of_size(count):
    ones = np.ones(count, int)
    return {"centres": np.zeros((count, ENCODER.width), "f4"), "labels": ones, "sources": ones}


UNFIT = {
    "benign mean": {"labels": np.array([0, 1])},
    "negative label": {"labels": np.array([-1, 1])},
    "label of no class": {"labels": np.array([1, 2])},
    "labels that are not whole": {"labels": np.ones(2)},
    "labels in a column": {"labels": np.ones((2, 1), int)},
    "one label too few": {"labels": np.ones(1, int)},
    "negative source": {"sources": np.array([0, -1])},
    "huge source": {"sources": np.array([0, 2**40])},
    "nan": {"centres": CENTRES * np.nan},
    "huge value": {"centres": CENTRES * 1e30},
    "doubles": {"centres": CENTRES.astype(float)},
    "narrow means": {"centres": CENTRES[:, 1:]},
    "too many means": of_size(MOST_CENTRES + 1),
    "another encoder": {"encoder": BY_EXACT_SIZE, "centres": CENTRES[:, :1]},
    "no benign class": {"classes": ("a", "b")},
    "a class twice": {"classes": ("benign", "a", "a")},
    "a remark for a name": {"classes": ("benign", "benign (disputed)")},
}


@pytest.fixture
def state(tmp_path):
    (folder := tmp_path / "a").mkdir()
    Received(folder).keep(Publish(1, MODEL, pack_catalogue(SCANS)))
    return folder


@pytest.fixture
def fits(monkeypatch):
    """The rows of each fit."""
    made, fit = [], refitting.fit_site_model
    monkeypatch.setattr(refitting, "fit_site_model", lambda r, c: made.append(r) or fit(r, c))
    return made


def names(state, rows):
    return set(botsieve.load(state / "model.botsieve").score(rows)["label"])


def test_an_unfit_catalogue_is_refused_and_the_last_one_stays(rig, state):
    gateway = Gateway(Invitation.read(rig.invitation("a")), lambda: CLEAN, state)
    sound = pack_catalogue(SCANS)
    unfit = {name: pack_catalogue(replace(SCANS, **change)) for name, change in UNFIT.items()}
    for name, data in (unfit | {"cut": sound[:-40], "a model": MODEL, "none": b""}).items():
        reply = gateway.answer(Publish(2, b"", data))
        assert isinstance(reply, Failure) and "it refuses the request" in reply.reason, name
    assert (state / CATALOGUE).read_bytes() == sound
    empty = pack_catalogue(replace(SCANS, **of_size(0)))
    assert gateway.answer(Publish(2, b"", empty)) == Receipt(2)
    assert rig.kept_model("a") == MODEL


def test_a_published_model_with_a_site_part_is_refused(rig, state):
    Refitter(state).refresh(CLEAN)
    gateway = Gateway(Invitation.read(rig.invitation("a")), lambda: CLEAN, state)
    reply = gateway.answer(Publish(2, (state / "model.botsieve").read_bytes()))
    assert "only a site may make" in reply.reason


def test_it_fits_again_only_when_the_rows_the_catalogue_or_the_file_have_changed(state, fits):
    def restarted(rows):
        Refitter(state).refresh(rows)
        return len(fits)

    assert (restarted(CLEAN), names(state, SCAN)) == (1, {"port scan"})
    assert (state / "model.botsieve").stat().st_mode & 0o777 == 0o600
    Received(state).keep(Publish(2, MODEL + b"\0"))
    assert restarted(generated(1, ["benign"])) == 1
    Received(state).keep(Publish(2, b"", pack_catalogue(replace(SCANS, **of_size(0)))))
    assert (restarted(CLEAN), names(state, SCAN)) == (2, {"benign"})
    both = Traffic.concat([CLEAN, generated(2, ["scan"], scan="Port_Scan")])
    assert (restarted(both), names(state, SCAN)) == (3, {"port scan"})
    (state / "model.botsieve").write_bytes(b"torn")
    assert (restarted(both), names(state, SCAN)) == (4, {"port scan"})


def test_with_too_few_benign_flows_it_runs_the_shared_network_and_says_so(state, caplog, cli):
    refitter, why = Refitter(state), "no model of its own: it has 99 benign flows"
    refitter.refresh(CLEAN.slice(0, 99))
    assert (state / "model.botsieve").read_bytes() == MODEL
    assert why in caplog.text and not refitter.has_own_model
    CLEAN.flows.write_parquet(state / "flows.parquet")
    assert why in cli("evaluate", state / "model.botsieve", state / "flows.parquet").stderr
    with pytest.warns(InputWarning, match=why):
        assert botsieve.detect(state / "model.botsieve", CLEAN).parts == ("network",)
    refitter.refresh(CLEAN.slice(0, 100))
    assert refitter.has_own_model
    assert botsieve.detect(state / "model.botsieve", CLEAN).parts == ("site",)


@pytest.mark.parametrize("failing", ["fit_site_model", "replacing"])
def test_a_failure_keeps_the_model_and_is_tried_again(state, monkeypatch, caplog, failing):
    def fail(*_, **__):
        raise OSError(28, "No space left on device") if failing == "replacing" else MemoryError

    monkeypatch.setattr(refitting, "RETRY_SECONDS", 0)
    refitter, more = Refitter(state), Traffic.concat([CLEAN, FLOOD])
    refitter.refresh(CLEAN)
    before = (state / "model.botsieve").read_bytes()
    with monkeypatch.context() as broken:
        broken.setattr(refitting, failing, fail)
        refitter.refresh(more)
    assert (state / "model.botsieve").read_bytes() == before
    assert [record.levelno for record in caplog.records][-1] == logging.ERROR
    refitter.refresh(more)
    assert names(state, FLOOD) == {"flood"}


@pytest.mark.parametrize("rows", [CLEAN, CLEAN.slice(0, 50)], ids=["fitted", "shared"])
def test_a_users_model_that_is_put_there_later_is_not_overwritten(state, rows):
    refitter, theirs = Refitter(state), model_with("baseline", archive.Stored())
    refitter.refresh(rows)
    (state / "model.botsieve").write_bytes(theirs)
    refitter.refresh(rows)
    assert (state / "model.botsieve").read_bytes() == theirs


def test_others_cannot_crowd_out_a_sites_own_classes(state):
    classes = ("benign", *(f"junk {n}" for n in range(1, MAX_CLASSES)))
    crowded = replace(SCANS, classes=classes, labels=np.full(2, MAX_CLASSES - 1))
    Received(state).keep(Publish(2, b"", pack_catalogue(crowded)))
    Refitter(state).refresh(Traffic.concat([CLEAN, FLOOD]))
    assert (names(state, FLOOD), names(state, SCAN)) == ({"flood"}, {classes[-1]})


def test_rows_reach_the_fit_oldest_first_whatever_the_files_are_called(tmp_path):
    for name, day in ("a", 3), ("b", 1), ("c", 2):
        start = pl.col("start") + pl.duration(days=day)
        flows = CLEAN.flows.with_columns(start, dst_port=day).reverse()
        flows.write_parquet(tmp_path / f"{name}.parquet")
    files = LabelledFiles(tmp_path / "*.parquet", ReadOptions())
    rows = Contribution(tmp_path / "state", files, None, {})
    assert rows().flows["dst_port"].unique(maintain_order=True).to_list() == [3, 1, 2]
    own = rows.own().flows
    assert own["dst_port"].unique(maintain_order=True).to_list() == [1, 2, 3]
    assert own["duration"][:150].equals(CLEAN.flows["duration"])
    assert own.select("start", "src_ip").count().row(0) == (0, 0)


def test_it_refits_while_the_coordinator_is_away(rig, state):
    rig.join("a", CLEAN)
    rig.until(lambda: rig.own_model("a"))
    rig.rows["a"] = Traffic.concat([CLEAN, FLOOD])
    rig.until(lambda: names(state, FLOOD) == {"flood"})


def test_rounds_go_on_during_a_fit(rig, monkeypatch, cli):
    fitting, finish, fit = threading.Event(), threading.Event(), refitting.fit_site_model

    def slow(*arguments):
        fitting.set()
        finish.wait(PATIENCE)
        return fit(*arguments)

    monkeypatch.setattr(refitting, "fit_site_model", slow)
    rig.join("a")
    rig.serve(rounds=10**6)
    rig.until(fitting.is_set)
    rig.until_more_rounds()
    assert rig.site("a").weight > 0 and not rig.site("a").own_model
    finish.set()
    rig.until(lambda: rig.site("a").own_model)
    assert json.loads(cli("federation", "status", rig.folder, "--json").stdout)["sites"][0][
        "own_model"
    ]


def test_a_gateway_does_not_load_the_coordinator_or_a_training_library():
    """They would take it past its memory."""
    program = "import sys, botsieve.gateway.api; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"botsieve.federation.coordinator", "scipy.sparse", "sklearn", "xgboost"} & {*loaded}
