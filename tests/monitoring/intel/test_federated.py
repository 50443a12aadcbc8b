"""What a mark shares, and how far another site heeds it."""

import pytest
from monitoring.name_records import PROXY, hello, lookup, named, proxied
from monitoring.traffic import CAMERA, PLUG, T0, T1, learnt, line, usual

import botsieve
from botsieve.errors import InputError, InputWarning
from botsieve.monitoring.intel.federated import ALARMS_OF_A_SOURCE
from botsieve.site_state.shared_peers import MOST_IN_ALL, MOST_OF_A_SITE, PEERS, SharedPeers

BAD, CLOUD, LAPTOP = "198.51.100.7", "198.51.100.80", "192.168.1.50"


def call(at, name, server=BAD, device=CAMERA, port=443):
    return [line(at + 1, device, server, port)], [lookup(at, device, name, server)] if name else []


def traffic_of(folder, contacts, *more):
    flows, names = ([each for contact in contacts for each in contact[n]] for n in (0, 1))
    return named(folder, [*flows, *more], names)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The plug knows a maker's domain, and a laptop browses."""
    clean = [call(T0 + 600 * n, "api.maker.example", CLOUD, PLUG) for n in range(144)]
    clean += [call(T0 + n, f"site{n}.example", f"45.{n}.0.1", LAPTOP) for n in range(60)]
    return learnt(traffic_of(tmp_path_factory.mktemp("site"), clean, *usual(T0)))


@pytest.fixture
def heeded(site, tmp_path):
    def run(sources, *contacts, model=site):
        (path := tmp_path / "state" / PEERS).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(SharedPeers(sources=sources).to_bytes())
        traffic = traffic_of(tmp_path, contacts)
        found = botsieve.detect(model, traffic, state=tmp_path / "state").incidents
        return [alert for alert in found if "threat-list" in alert.parts]

    return run


@pytest.mark.parametrize(
    ("entry", "contact", "expected"),
    [
        (BAD, call(T1, None), ["medium"]),
        ("evil.example", call(T1, "c2.evil.example"), ["medium"]),
        ("evil.example", call(T1, "evil.example", CLOUD), ["medium"]),
        ("evil.example", call(T1, "evil.example", device=LAPTOP, port=6667), ["medium"]),
        ("popular.example", call(T1, "popular.example", device=LAPTOP), ["low"]),
        ("popular.example", (call(T1, None, CLOUD)[0], call(T1, "popular.example")[1]), ["low"]),
        # Another device has these in its clean traffic.
        ("203.0.113.9", call(T1, None, "203.0.113.9"), []),
        ("maker.example", call(T1, "eu.maker.example"), []),
        (BAD, call(T1, "eu.maker.example"), []),
        (BAD, ([line(T1, CAMERA, BAD, 123, "udp", sent=(1, 76), received=(1, 76))], []), []),
        # No sound coordinator publishes these.
        ("198.51.100.0/24", call(T1, None), []),
        ("duckdns.org", call(T1, "a.duckdns.org"), []),
        ("10.0.0.9", call(T1, None, "10.0.0.9"), []),
    ],
)
def test_a_site_heeds_a_peer_unless_its_clean_traffic_has_it(heeded, entry, contact, expected):
    found = heeded({"a": [entry]}, contact)
    assert [alert.severity.word for alert in found] == expected
    assert all(f"a site of the federation marked {entry}" in alert.reason for alert in found)


def test_a_liar_raises_few_alarms_even_over_restarts_and_hides_no_other_site(heeded):
    def alarms(peers, start):
        contacts = [call(start + 4000 * n, None, peer) for n, peer in enumerate(peers)]
        found = heeded({"liar": peers, "honest": [BAD]}, *contacts)
        return {alert.peers[0].address for alert in found if alert.severity.word == "medium"}

    first = [f"46.{n}.0.1" for n in range(ALARMS_OF_A_SOURCE + 1)]
    assert alarms(first, T1) == set(first[:-1])
    assert alarms(["47.0.0.1", BAD], T1 + 20_000) == {*first[:-1], BAD}


def test_a_damaged_file_of_peers_does_not_stop_detection(site, tmp_path):
    (path := tmp_path / "state" / PEERS).parent.mkdir(parents=True)
    path.write_text('{"sources": [')
    with pytest.warns(InputWarning, match="is no list of shared peers"):
        found = botsieve.detect(site, traffic_of(tmp_path, [call(T1, None)]), state=path.parents[1])
    assert found.flows == 1


def test_every_site_has_the_same_room():
    offers = {f"{n:03}": [f"{k}.example" for k in range(MOST_OF_A_SITE)] for n in range(400)}
    assert set(map(len, SharedPeers.of(offers).sources.values())) == {MOST_IN_ALL // 400}


@pytest.mark.parametrize(
    ("contact", "expected"),
    [
        (call(T1, "0a1b2c3d4e5f.evil.example"), [BAD, "evil.example"]),
        (call(T1, "evil.duckdns.org"), [BAD, "evil.duckdns.org"]),
        (call(T1, "evil.corp"), [BAD]),
        (call(T1, "nas.evil.example", "192.168.1.9"), []),
        (call(T1, "nas.evil.example", "192.0.2.9"), []),
        (
            ([line(T1, CAMERA, PROXY, 3128)], [proxied(T1, CAMERA, "evil.example")]),
            ["evil.example"],
        ),
        ((call(T1, None, CLOUD)[0], call(T1, "a.evil.example")[1]), ["evil.example"]),
        (
            (
                call(T1, None)[0],
                [lookup(T1, CAMERA, "a.example", CLOUD), hello(T1 + 1, CAMERA, BAD, "b.example")],
            ),
            [BAD],
        ),
    ],
)
def test_a_mark_shares_only_public_addresses_and_trusted_domains(tmp_path, contact, expected):
    (feed := tmp_path / "feed").write_text(f"evil.example\n{BAD}\n")
    options = {"intel": feed, "state": tmp_path / "state", "home_net": "192.0.2.0/24"}
    (alert,) = botsieve.hunt(traffic_of(tmp_path, [contact]), **options).incidents
    (mark,) = botsieve.mark(alert.id, "bot", tmp_path / "state", share_peers=True)
    assert mark.verdict.outside_peers == expected
    with pytest.raises(InputError, match="is for attacks"):
        botsieve.mark(alert.id, "benign", tmp_path / "state", share_peers=True)
