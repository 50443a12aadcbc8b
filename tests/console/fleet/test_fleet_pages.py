"""A federation's pages and actions, over HTTP."""

import html
import re
import subprocess
import sys

import pytest
from console.fleet.generated_fleet import (
    CLAIMANT,
    CLASS,
    LEFTWARD,
    LIAR,
    PEER,
    REASON,
    addresses,
    plant,
)
from console.visiting import Visitor
from deployment.rig import generated

from botsieve.console.api import Console, serving
from botsieve.console.fleet.routes import ACTIONS, ROUTES
from botsieve.deployment import admin
from botsieve.deployment.status import status

pytestmark = pytest.mark.slow


def listed(visitor, path="/sites", **query):
    return re.findall(r'id="site-(.+?)"', html.unescape(visitor.get(path, params=query).text))


def offered(visitor, path, query):
    """The address and the digest that an action's form would post."""
    page = visitor.get(path, params=query).text
    action = re.search(rf'action="({path}.*?)"', page)[1]
    return html.unescape(action), re.search(r'name="seen" value="(\w+)"', page)[1]


def agree(visitor, path, query):
    action, seen = offered(visitor, path, query)
    visitor.act(action, seen=seen)


def test_nothing_answers_without_the_login_and_no_get_changes_anything(console, visitor, state):
    assert {f"GET {path}" for path, _ in addresses()} == {r for r in ROUTES if r[0] == "G"}
    before = (state / "sites.json").read_bytes(), status(state)
    with Visitor(console) as stranger:
        for path, query in addresses():
            page = visitor.get(path, params=query)
            assert page.status_code == 200 and len(page.content) < 60_000
            refusals = [stranger.get(path, params=query)]
            if path in ACTIONS:
                action, seen = offered(visitor, path, query)
                refusals.append(stranger.post(action, data={"seen": seen, "token": visitor.token}))
                visitor.act(action, 403, seen=seen, token="")
                visitor.act(action, 400)  # without having seen what it does
            for each in refusals:
                assert each.headers["location"].startswith("/login") and not each.content
    assert ((state / "sites.json").read_bytes(), status(state)) == before


def test_a_thousand_sites_are_counted_ordered_and_found(visitor):
    overview = visitor.read("/")
    assert "Online 900 of 999 Offline 99 of 999" in overview and "Rounds finished 240" in overview
    assert REASON[1:] in overview and f"{CLAIMANT} calls 150 flows {CLASS}" in overview
    pages = [listed(visitor, page=number) for number in range(1, 22)]
    assert pages[0][:3] == [LIAR, CLAIMANT, plant(10)] and pages[19][-1] == plant(0)
    assert len({name for page in pages for name in page}) == 1000 and not pages[20]
    assert listed(visitor, q="PLANT-099") == [plant(n) for n in range(990, 997)]
    assert listed(visitor, show="suspected") == [LIAR]
    assert listed(visitor, show="waiting") == [CLAIMANT]
    assert listed(visitor, attack=CLASS) == [CLAIMANT, LEFTWARD]
    assert listed(visitor, calls=CLASS, against="mirai") == [LEFTWARD]
    assert "249 of 1,000 sites" in visitor.read("/sites", calls="mirai", against=CLASS)
    assert re.findall(r"(\d+) sites?\b", visitor.read("/attacks")) == ["996", "249", "2", "1"]
    assert f"{CLASS} at 1 site {LEFTWARD}" in visitor.read("/attacks/disputed")
    assert "101 checkpoints" in visitor.read("/rounds")


def test_only_what_is_open_at_several_admitted_sites_is_shown_as_common(visitor, state):
    three = [plant(1), plant(10), LIAR]
    attacks, peers = visitor.read("/incidents/attacks"), visitor.read("/incidents/peers")
    assert CLASS in attacks and "3 sites 6 incidents" in attacks
    assert PEER in peers and "3 sites" in peers
    assert not re.search("flood|host-scan|old.example|alone.example", attacks + peers)
    assert listed(visitor, "/incidents")[:4] == [*three, LEFTWARD]
    for query in {"attack": CLASS}, {"peer": PEER}, {"q": "onerror"}:
        assert listed(visitor, "/incidents", **query) == three
    assert "may be out of date" in visitor.read("/site", name=plant(10))
    assert "Devices:" not in visitor.read("/site", name=LEFTWARD)
    assert "does not report" in visitor.read("/site", name=CLAIMANT)
    admin.revoke(state, LIAR), admin.revoke(state, plant(1))
    assert "No peer is at several sites" in visitor.read("/incidents/peers")


def test_an_action_is_refused_once_it_is_not_what_was_shown(visitor, state, tmp_path):
    assert "no other site has: its own" in visitor.read("/revoke", site=LIAR)
    assert "no other site has" not in visitor.read("/revoke", site=CLAIMANT)
    stale = [
        offered(visitor, "/approve", {"site": CLAIMANT, "class": CLASS}),
        offered(visitor, "/revoke", {"site": LIAR}),
        offered(visitor, "/rollback", {"round": 100}),
    ]
    written = state / "status.json"
    written.write_text(written.read_text().replace('"flows": 150', '"flows": 15000'))
    admin.revoke(state, LIAR), admin.invite(state, LIAR, tmp_path / "invite")
    (state / "checkpoints/round-000000100").write_text("another")
    before = (state / "sites.json").read_bytes()
    for action, seen in stale:
        assert "changed since you saw it" in visitor.act(action, 400, seen=seen).text
    assert (state / "sites.json").read_bytes() == before


def test_errors_say_what_to_do(visitor, state):
    assert "under Sites" in visitor.read("/site", 404, name="nobody")
    assert "invite it again" in visitor.read("/revoke", 400, site=plant(0))
    for path in "/approve", "/withdraw":
        assert "Its page lists" in visitor.read(path, 404, **{"site": LIAR, "class": "none"})
    for number in "", "-1", "101", "9" * 500, "\N{SUPERSCRIPT TWO}":
        assert "Choose one under Rounds" in visitor.read("/rollback", 404, round=number)
    action, seen = offered(visitor, "/rollback", {"round": 100})  # whose file is empty
    assert "Restore it" in visitor.act(action, 400, seen=seen).text
    assert status(state).round == 240
    (state / "sites.json").write_text("{")
    assert "is damaged" in visitor.read("/", 400)


def test_the_command_serves_an_empty_federation_and_says_what_to_do(rig):
    rig.spawn_any("console", "console", rig.folder, "--listen", 0)
    url = rig.until(lambda: re.search(r"http://\S+/", rig.log("console")))[0]
    with Visitor(Console(url, rig.folder / "console/secret")) as visitor:
        visitor.log_in()
        for path, advice in {
            "/": f"federation serve {rig.folder}",
            "/sites": f"federation invite {rig.folder}",
            "/attacks": "The catalogue is empty",
            "/attacks/disputed": "No name is disputed",
            "/incidents": "--report-incidents",
            "/incidents/attacks": "--report-incidents",
            "/incidents/peers": "--report-incidents",
            "/rounds": "Training begins once",
        }.items():
            assert advice in visitor.read(path)
        rig.invitation("a")
        assert "has not called yet" in visitor.read("/site", name="a")


def test_a_running_coordinator_follows_each_action(rig):
    for site in "abc":
        rig.join(site)
    rig.join("d", generated(3, ["benign", "flood"]))
    rig.serve(min_sites=4)
    first = rig.until_idle()
    with serving(rig.folder, 0) as console, Visitor(console) as visitor:
        visitor.log_in()
        assert "Online 4 of 4" in visitor.read("/")
        rig.rows["c"] = generated(5, benign=CLASS)
        rig.until(lambda: rig.status.proposals)
        assert f"c calls 150 flows {CLASS}" in visitor.read("/")
        assert listed(visitor, attack=CLASS) == ["c"] and listed(visitor, attack="flood") == ["d"]
        assert listed(visitor, attack="benign") == []

        claim = {"site": "c", "class": CLASS}
        assert "It would flag up to" in visitor.read("/approve", **claim)
        agree(visitor, "/approve", claim)
        assert rig.site("c").approved == [CLASS]
        approved = rig.until_idle(after=first)
        assert not rig.status.proposals
        agree(visitor, "/withdraw", claim)
        rig.until(lambda: rig.status.proposals)

        agree(visitor, "/revoke", {"site": "c"})
        assert "Revoked c." in visitor.read("/attacks") and CLASS not in visitor.read("/attacks")
        rig.until_idle(after=approved)
        agree(visitor, "/rollback", {"round": first})
        rig.until(lambda: rig.kept_model("a") == rig.model.read_bytes())
        assert rig.status.round == rig.status.model_round == first and rig.site("c").revoked
        assert f"{first} Shared model" in visitor.read("/rounds")
        rig.halt()
        assert "coordinator is not running" in visitor.read("/sites")


def test_a_sites_console_needs_none_of_a_federations_libraries(rig, tmp_path):
    program = """if True:
        import sys
        sys.modules |= dict.fromkeys(["cryptography", "uvloop", "flwr"])
        from botsieve.console.api import serving
        with serving(sys.argv[1], 0):
            print([name for name in sys.modules if "console.fleet" in name])
        serving(sys.argv[2], 0).__enter__()"""
    command = [sys.executable, "-c", program, tmp_path, rig.folder]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.stdout == "[]\n" and "need the extra `federation`" in done.stderr
