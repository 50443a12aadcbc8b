"""The app and the strategy on Flower's own programs. `make oldest-flower` runs these too."""

import json
import re
import shutil
from contextlib import closing

import pytest
from deployment.rig import Rig, generated
from flower_app.stock import Stock
from manual.pages import ROOT, blocks

from botsieve.deployment.status import status
from botsieve.detector.detector import load
from botsieve.site_state.own_model import MODEL, NETWORK

pytestmark = pytest.mark.slow

SITES = "plant-1", "plant-2", "plant-3"

# An app that is sound but for one reply of the liar's, whose last bytes are damaged.
GARBLING = """
import flwr.app
from flwr.app import Message, RecordDict
from flwr.clientapp import ClientApp
from {module} import {app} as sound
from botsieve.flower_app.envelope import ToSite
from botsieve.transport import wire

class ConfigRecord(flwr.app.ConfigRecord):
    def deflate(self):
        return super().deflate()[:-4] + bytes([255] * 4)

def garble(message, context, call_next):
    if context.node_config["liar"] and {when}:
        return Message(RecordDict({{"reply": ConfigRecord({{"a": 1}})}}), reply_to=message)
    return call_next(message, context)

def request(message):
    payload = ToSite.of(message.content).payload
    return payload and wire.decode(payload, wire.REQUESTS, wire.MAX_REQUEST_BYTES)

app = ClientApp(mods=[garble])
app.{kind}()(lambda message, context: sound(message, context))
"""


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    """The last test kills one of its nodes."""
    root = tmp_path_factory.mktemp("flower")
    with closing(Stock(root)) as made:
        made.start()
        for number, site in enumerate(SITES):
            generated(number, ("benign", "scan", "flood")).flows.write_parquet(shard(made, site))
            config = {"files": shard(made, site), "state": root / site / "state"}
            config = {f"botsieve-{key}": str(path) for key, path in config.items()}
            made.add_node(site, config | {"liar": site == "plant-2"})
        yield made


def shard(stock, site):
    return stock.root / f"{site}.parquet"


def with_garbling(app, module, name, kind, when):
    source = GARBLING.format(module=module, app=name, kind=kind, when=when)
    (app / "garbling.py").write_text(source)
    project = app / "pyproject.toml"
    project.write_text(project.read_text().replace(f"{module}:{name}", "garbling:app"))


def test_the_manuals_strategy_outlasts_an_undecodable_reply_and_a_liar(stock, tmp_path):
    (app := tmp_path / "app").mkdir()
    shutil.copy(ROOT / "examples/own_flower_app.py", app)
    (project,) = (b for b in blocks(ROOT / "docs/flower.md") if "own_flower_app" in b.code)
    (app / "pyproject.toml").write_text(project.code)
    when = 'message.content["config"]["server-round"] == 1'
    with_garbling(app, "own_flower_app", "client", "train", when)

    log = stock.finish(stock.submit(app))

    assert "plant-2 is left out: no reply: Flower cannot decode its reply" in log
    assert "plant-2 has weight 0.00: outside the kept clusters" in log
    slopes = json.loads(re.search(r"Slopes: (.*)", log)[1])
    assert slopes == pytest.approx([3, -2, 0.5], abs=0.15)


def test_it_trains_the_embedded_federations_model_and_outlasts_faults(stock, tmp_path, cli):
    with closing(Rig(tmp_path)) as embedded:  # first, so that the kernels are compiled once
        for site in SITES:
            embedded.spawn_gateway(site, shard(stock, site))
        cli("federation", "serve", embedded.folder, "--rounds", 3, "--min-sites", 3, "--seed", 7)
        embedded.until(lambda: all(map(embedded.own_model, SITES)))
    app, folder = tmp_path / "app", tmp_path / "on-flower"
    cli("flower", app, "--folder", folder)

    stock.finish(stock.submit(app, "rounds=3 min-sites=3 seed=7"))

    assert (folder / MODEL).read_bytes() == embedded.model.read_bytes()
    for site in SITES:
        state = stock.root / site / "state"
        assert (state / NETWORK).read_bytes() == embedded.model.read_bytes()
        assert (state / MODEL).read_bytes() == (tmp_path / site / MODEL).read_bytes()
        assert load(state / MODEL).parts[0].kind == "site"
    shown = json.loads(cli("federation", "status", folder, "--json").stdout)
    assert (shown["round"], shown["running"]) == (3, False)
    assert [(s["name"], s["rows"], s["has_model"], s["own_model"]) for s in shown["sites"]] == [
        (site, 450, True, True) for site in SITES
    ]

    # A second run resumes. plant-2 garbles its first update, and then plant-3 dies.
    when = 'getattr(request(message), "plan", None) and request(message).round == 3'
    with_garbling(app, "botsieve.flower_app.client", "app", "query", when)
    run = stock.submit(app, "rounds=3 min-sites=1")
    stock.until(lambda: status(folder).round > 3)
    stock.kill("plant-3")
    log = stock.finish(run)

    assert "plant-2: Flower cannot decode its reply" in log
    found = status(folder)
    assert found.round == found.model_round == 6
    assert [site.has_model for site in found.sites] == [True, True, False]
    assert found.sites[2].reason.startswith("no reply")
    assert (stock.root / "plant-2/state" / NETWORK).read_bytes() == (folder / MODEL).read_bytes()
