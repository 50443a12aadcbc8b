"""What a gateway holds, refuses and discloses."""

import json
import os
import threading
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from deployment.rig import generated

from botsieve.deployment.documents import Invitation
from botsieve.detector.detector import Detector
from botsieve.detector.shared_network import SharedNetwork
from botsieve.errors import InputError
from botsieve.features.encoder import Code, EncodedInput, Encoder
from botsieve.features.fields import FLOW_FIELDS, Fields
from botsieve.features.flow_encoding import flow_encoder
from botsieve.federation.messages import (
    Appraisal,
    Appraise,
    Describe,
    Failure,
    Publish,
    Receipt,
    Schema,
    SharePeers,
    Summarise,
    Summary,
    Train,
    Update,
)
from botsieve.federation.recipe import Plan
from botsieve.flows.options import ReadOptions
from botsieve.gateway import labelled_files
from botsieve.gateway.answering import Gateway
from botsieve.gateway.api import disclose
from botsieve.gateway.disclosure import input_names
from botsieve.gateway.labelled_files import LabelledFiles
from botsieve.gateway.rows import sample
from botsieve.site_state.shared_peers import MAX_BYTES
from botsieve.storage import archive

SCHEMA = Schema(flow_encoder(), ("benign", "scan"), (8,))
WEIGHTS = SCHEMA.network.initial(np.random.default_rng(0))
TRAIN = Train(SCHEMA, 1, 0, WEIGHTS, Plan())
APPRAISE = Appraise(SCHEMA, 1, WEIGHTS[None], None, (0.1,))
NETWORK = SharedNetwork(SCHEMA.encoder, SCHEMA.classes, SCHEMA.hidden, WEIGHTS)
MODEL = Detector([NETWORK]).to_bytes()
BY_OTHER_FIELDS = Encoder(Fields(True, FLOW_FIELDS.fields[:1]), (EncodedInput(0, Code.EQUALS),))
BY_EXACT_SIZE = Encoder(FLOW_FIELDS, (EncodedInput(6, Code.EQUALS, 840.0),))
EXACT = replace(SCHEMA, encoder=BY_EXACT_SIZE)
EXACT_WEIGHTS = EXACT.network.initial(np.random.default_rng(0))
LAYERS = replace(SCHEMA, hidden=(2,) * 9)
DEEP = replace(NETWORK, hidden=LAYERS.hidden, weights=np.zeros(LAYERS.network.size, np.float32))


def model_with(kind, stored):
    return archive.pack("model", archive.Stored.nest({kind: stored}))


UNSAFE = {
    "raw moments": Describe("standard"),
    "other fields": Summarise(replace(SCHEMA, encoder=BY_OTHER_FIELDS), 0, 8),
    "exact sizes": Summarise(EXACT, 0, 8),
    "repeated classes": Summarise(replace(SCHEMA, classes=("benign", "a", "a")), 0, 8),
    "huge network": Summarise(replace(SCHEMA, hidden=(4000, 4000)), 0, 8),
    "negative width": Summarise(replace(SCHEMA, hidden=(-1,)), 0, 8),
    "no centres": Summarise(SCHEMA, 0, 0),
    "training by exact sizes": Train(EXACT, 1, 0, EXACT_WEIGHTS, Plan()),
    "short mask": replace(TRAIN, plan=Plan(frozen=np.zeros(3, bool))),
    "endless peers": SharePeers(b" " * MAX_BYTES + b"{}"),
    "deep model": Publish(1, Detector([DEEP]).to_bytes()),
    "single rows": replace(TRAIN, plan=Plan(batch_size=1, steps=1)),
    "endless steps": replace(TRAIN, plan=Plan(steps=100_000)),
    "unbounded epochs": replace(TRAIN, plan=Plan(steps=None)),
    "nan weights": replace(TRAIN, weights=WEIGHTS * np.nan),
    "short weights": replace(TRAIN, weights=WEIGHTS[1:]),
    "nan correction": replace(TRAIN, plan=Plan(correction=WEIGHTS * np.nan)),
    "appraisal by exact sizes": Appraise(EXACT, 1, EXACT_WEIGHTS[None], None, (0.1,)),
    "endless candidates": replace(APPRAISE, candidates=np.tile(WEIGHTS, (17, 1))),
    "nan candidate": replace(APPRAISE, candidates=WEIGHTS[None] * np.nan),
    "endless levels": replace(APPRAISE, levels=(0.1,) * 9),
    "no model": Publish(1, b"#!/bin/sh"),
    "cut model": Publish(1, MODEL[:-40]),
    "nan model": Publish(
        1, model_with("network", replace(NETWORK.to_stored(), arrays={"weights": WEIGHTS * np.nan}))
    ),
    "bloated model": Publish(
        1,
        model_with("network", replace(NETWORK.to_stored(), arrays={"weights": np.zeros(5 << 20)})),
    ),
}


@pytest.fixture
def gateway_of(rig):
    invited = Invitation.read(rig.invitation("a"))
    (rig.root / "a").mkdir()
    return lambda rows: Gateway(invited, lambda: rows, rig.root / "a")


@pytest.mark.parametrize("name", UNSAFE)
def test_an_unsafe_request_is_refused(rig, gateway_of, name):
    gateway = gateway_of(generated(0))
    assert gateway.answer(Publish(1, MODEL)) == Receipt(1)
    assert gateway.answer(UNSAFE[name]).reason.startswith("it refuses the request")
    assert rig.kept_model("a") == MODEL


def test_no_group_is_under_twenty_rows_whatever_is_asked(gateway_of):
    gateway = gateway_of(generated(0, each=100))
    assert isinstance(gateway.answer(TRAIN), Update)
    assert isinstance(gateway.answer(APPRAISE), Appraisal)
    assert gateway.answer(Summarise(SCHEMA, 0, 10**6)).counts.min() >= 20
    tiny = gateway_of(generated(0, each=9))
    for request in Describe("bins"), Summarise(SCHEMA, 0, 8), TRAIN:
        assert tiny.answer(request) == Failure("it has fewer than 20 labelled rows")


def test_a_sites_own_model_is_not_overwritten(rig, gateway_of):
    own = model_with("ensemble", archive.Stored())
    gateway = gateway_of(generated(0))
    (rig.root / "a/model.botsieve").write_bytes(own)
    with pytest.raises(InputError, match="this site's own model"):
        gateway.run(threading.Event())
    assert "only a site may make" in gateway.answer(Publish(1, own)).reason


def test_show_prints_the_summary_that_was_sent_and_no_address_or_time(rig, cli):
    file, sent = rig.root / "flows.parquet", []
    generated(0, each=13_000).flows.write_parquet(file)  # so many that a seed samples them

    class Recorded(Gateway):
        def answer(self, request):
            sent.append(super().answer(request))
            return sent[-1]

    rig.join("a", LabelledFiles(file, ReadOptions())(), kind=Recorded)
    rig.train(1)
    (summary,) = (reply for reply in sent if isinstance(reply, Summary))
    arguments = rig.invitation("a"), file, "--state", rig.root / "a", "--show"
    done = cli("federation", "join", *arguments)
    printed = done.stdout
    items = [json.loads(line) for line in printed.splitlines()]
    groups = [item for item in items if item["sends"] == "group"]
    names = input_names(SCHEMA.encoder)
    shown = np.array([[group["means"].get(name, 0) for name in names] for group in groups])
    np.testing.assert_array_equal(shown.astype(np.float32), summary.centres)
    assert [group["rows"] for group in groups] == summary.counts.tolist()
    assert items[1] == {"sends": "description", "rows": 26_000, "classes": ["benign", "scan"]}
    assert {(g["class"], g["in_catalogue"]) for g in groups} == {("benign", False), ("scan", True)}
    assert "until 5 flows share each" in done.stderr
    assert groups[-1]["means"]["dst_port = 23"] == 1
    for private in "10.77.88.99", "192.0.2.123", "1700000123", "2023-11", "flows.parquet", "KEY":
        assert private not in printed


def test_show_sends_and_writes_nothing(rig, monkeypatch):
    invitation = rig.invitation("a")
    before = sorted(rig.root.rglob("*"))
    monkeypatch.setattr("socket.socket", None)
    items = list(disclose(invitation, generated(0), rig.root / "a"))
    assert {item["sends"] for item in items} == {"presence", "description", "group", "update"}
    assert sorted(rig.root.rglob("*")) == before


def test_tables_train_by_their_own_columns_and_show_them(rig):
    rng = np.random.default_rng(0)
    labels = ["normal", "worm"] * 50
    table = pl.DataFrame({"load": rng.random(100), "mode": ["x", "y"] * 50, "label": labels})
    rig.join("a", LabelledFiles(table, ReadOptions())())
    rig.train(2)
    assert rig.site("a").weight > 0
    shown = {i["name"]: i for i in disclose(rig.invitation("a"), table) if i["sends"] == "column"}
    assert shown["mode"]["categories"] == {"x": 50, "y": 50}
    assert len(shown["load"]["quantiles"]) == 32


def test_files_are_read_again_when_they_change_and_a_bad_one_loses_nothing(tmp_path, monkeypatch):
    clock = iter(range(0, 10**9, 1000))
    monkeypatch.setattr(labelled_files, "monotonic", lambda: next(clock) ** 2)
    monkeypatch.setattr(labelled_files, "_READING_SHARE", 10**9)
    generated(0).flows.write_parquet(tmp_path / "1.parquet")
    files = LabelledFiles(tmp_path, ReadOptions(), {"s can": "probe"})
    first = files()
    assert files() is first
    assert set(first.flows["label"]) == {"benign", "probe"}
    assert first.flows.select("src_ip", "dst_ip", "src_port", "start").count().row(0) == (0,) * 4
    generated(1).flows.write_parquet(tmp_path / "2.parquet")
    assert len(files()) == 600
    os.truncate(tmp_path / "2.parquet", 100)
    assert len(files()) == 600


def test_past_the_limit_rare_classes_stay_whole_and_common_ones_are_sampled_fairly(monkeypatch):
    monkeypatch.setattr("botsieve.gateway.rows.MAX_ROWS", 1030)
    batches = [generated(seed, ["benign"], each=500) for seed in range(20)]
    batches = [
        replace(b, flows=b.flows.with_columns(dst_port=pl.lit(n, pl.Int32)))
        for n, b in enumerate(batches)
    ]
    kept = sample([generated(0, ["scan"], each=30), *batches]).flows
    assert dict(kept["label"].value_counts().rows()) == {"scan": 30, "benign": 1000}
    from_each = kept.filter(label="benign")["dst_port"].value_counts()["count"]
    assert len(from_each) == 20
    assert 25 < from_each.min() <= from_each.max() < 80


def test_the_rows_token_tells_of_change_and_differs_between_keys(rig, gateway_of):
    token = gateway_of(generated(0)).headers()[0]
    assert gateway_of(generated(0)).headers()[0] == token
    assert gateway_of(generated(0, scan="probe")).headers()[0] != token
    other = Gateway(Invitation.read(rig.invitation("b")), lambda: generated(0), rig.root)
    assert other.headers()[0] != token
