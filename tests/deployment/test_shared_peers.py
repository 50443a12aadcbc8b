"""Peers on the wire: from one site's mark to another's state folder."""

import json
import threading

import pytest
from deployment.rig import PATIENCE, generated, unzipped
from monitoring.name_records import lookup, named
from monitoring.traffic import CAMERA, PLUG, T1, line

import botsieve
from botsieve.deployment import admin, peer_exchange
from botsieve.federation.messages import Offer
from botsieve.gateway import answering, api
from botsieve.gateway.answering import Gateway
from botsieve.site_state.shared_peers import MOST_OF_A_SITE, PEERS
from botsieve.transport.https.uplink import Uplink

SHARED, KEPT = ("198.51.100.7", "evil.example"), ("198.51.100.80", "private.example")


@pytest.fixture(autouse=True)
def no_pause(monkeypatch):
    monkeypatch.setattr(peer_exchange, "PAUSE_SECONDS", 0.1)


def held(rig, site):
    """As they came, and not as detection would sift them."""
    path = rig.root / site / PEERS
    return sorted(json.loads(path.read_text())["sources"].values()) if path.exists() else None


def offering(*peers):
    class Offering(Gateway):
        def headers(self):
            *others, _, holds, incidents = super().headers()
            return *others, "token", holds, incidents

        def _share(self, request):
            return super()._share(request) if request.published else Offer(peers)

    return Offering


@pytest.mark.slow
def test_only_a_shared_marks_peers_leave_and_unmarking_withdraws_them(rig, monkeypatch):
    sent, state, stop = [], rig.root / "st-marys", threading.Event()

    class Tapped(Uplink):
        def call(self, path, body, request_id=""):
            sent.append(body + request_id.encode())
            return super().call(path, body, request_id)

        def reply(self, to, payload):
            sent.append(unzipped(payload))
            return super().reply(to, payload)

    monkeypatch.setattr(answering, "Uplink", Tapped)
    contacts = (CAMERA, *SHARED), (PLUG, *KEPT)
    flows = [line(T1 + 1 + n, who, at, 443) for who, at, _ in contacts for n in range(25)]
    names = [lookup(T1, who, f"serial.{domain}", at) for who, at, domain in contacts]
    (feed := rig.root / "feed").write_text("198.51.100.0/24")
    found = botsieve.hunt(named(rig.root, flows, names), intel=feed, state=state).incidents
    ids = {alert.name: alert.id for alert in found}
    botsieve.mark(list(ids.values()), "bot", state)
    joining = rig.invitation("st-marys"), generated(0).flows, state
    run = rig.start(lambda: api.join(*joining, stop=stop))

    def on_the_wire():
        secrets = (*SHARED, *KEPT, CAMERA, PLUG, "serial")
        return [each for each in secrets if each.encode() in b"".join(sent)]

    try:
        rig.join("other")
        rig.serve(min_sites=2)
        rig.until_idle()
        assert b"bot" in b"".join(sent) and not on_the_wire() and held(rig, "other") is None
        botsieve.mark(ids[CAMERA], "bot", state, share_peers=True)
        rig.until(lambda: held(rig, "other") == [list(SHARED)])
        assert on_the_wire() == list(SHARED)
        assert "st-marys" not in (rig.root / "other" / PEERS).read_text()
        shown = [item["peers"] for item in api.disclose(*joining) if item["sends"] == "peers"]
        assert shown == [list(SHARED)]
        botsieve.unmark(ids[CAMERA], state)
        rig.until(lambda: held(rig, "other") == [])
    finally:
        stop.set()
        run.result(PATIENCE)


def test_a_liar_is_sifted_and_an_offer_stands_until_its_site_is_revoked(rig):
    lies = ["0.0.0.0/0", "8.8.8.0/24", "com", "co.uk", "duckdns.org", "10.0.0.1", "fe80::1"]
    lies += ["printer.local", "*.a.example", "a b.example", "\x1b[2J", "A.example", "x" * 300]
    many, leave = [f"n{n}.example" for n in range(2000)], threading.Event()
    gone = rig.join("liar", kind=offering(*lies, *many), stop=leave)
    rig.join("honest", kind=offering(*SHARED))
    rig.serve(min_sites=9)
    fit = many[: MOST_OF_A_SITE - len(lies)]
    rig.until(lambda: held(rig, "honest") == [list(SHARED), fit])
    leave.set()
    gone.result(PATIENCE)
    rig.halt()
    rig.join("late")
    rig.serve(min_sites=9)
    assert rig.until(lambda: held(rig, "late")) == [list(SHARED), fit]
    admin.revoke(rig.folder, "liar")
    rig.until(lambda: held(rig, "late") == [list(SHARED)])
