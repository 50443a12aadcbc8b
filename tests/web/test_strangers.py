"""Connections that prove nothing, at each of the three servers. All is on loopback."""

import select
import socket
import ssl
import sys
from contextlib import ExitStack, closing

import httpx
import pytest
from deployment.conftest import rig  # noqa: F401
from deployment.rig import PATIENCE
from ports import spare_port

from botsieve.console.api import serving
from botsieve.deployment import certificates
from botsieve.deployment.cohort import HttpsCohort
from botsieve.deployment.documents import Invitation
from botsieve.deployment.folder import CurrentRoster, Folder
from botsieve.monitoring.outputs import metrics
from botsieve.transport.https import listener
from botsieve.transport.https.uplink import Uplink
from botsieve.web import server
from botsieve.web.accepting import Strangers

MOST = 8


@pytest.fixture(autouse=True)
def only_the_bound_cuts_off(monkeypatch):
    monkeypatch.setattr(listener, "MOST_STRANGERS", MOST)
    monkeypatch.setattr(server, "MOST_CONNECTIONS", MOST)
    monkeypatch.setattr(listener, "STRANGER_SECONDS", 10 * PATIENCE)
    monkeypatch.setattr(server, "FIRST_REQUEST_SECONDS", 10 * PATIENCE)


@pytest.fixture
def held():
    with ExitStack() as stack:
        yield stack.enter_context


def dial(port):
    return socket.create_connection(("127.0.0.1", port), PATIENCE)


def is_open(connection):
    return not select.select([connection], [], [], 0)[0]


def assert_only_the_newest_stay(connections, room=MOST):
    assert [each.recv(1) for each in connections[:-room]] == [b""] * (len(connections) - room)
    assert all(map(is_open, connections[-room:]))


@pytest.mark.parametrize(
    ("flood", "other"),
    [
        (["192.0.2.1"] * 9, "192.0.2.2"),
        (["::ffff:192.0.2.1"] * 9, "::ffff:192.0.2.2"),
        ([f"2001:db8::{n}" for n in range(9)], "2001:db8:0:1::1"),
        ([f"fe80::{n}%eth0" for n in range(9)], "192.0.2.2"),
    ],
)
def test_a_flood_displaces_only_itself(held, flood, other):
    strangers, far_ends = Strangers(lambda: 4), []
    for address in other, *flood:
        near, far = map(held, socket.socketpair())
        strangers.add(near, address)
        far_ends.append(far)
    assert list(map(is_open, far_ends)) == [True, *[False] * 6, True, True, True]


def test_a_connection_that_has_closed_takes_no_room(held):
    strangers, (near, far) = Strangers(lambda: 2), map(held, socket.socketpair())
    strangers.add(near, "192.0.2.1")
    for _ in range(5):
        with socket.socket() as brief:
            strangers.add(brief, "192.0.2.1")
    assert is_open(far)


@pytest.mark.slow
@pytest.mark.parametrize("stage", ["silent", "in the handshake", "after the handshake"])
def test_strangers_cost_the_coordinator_no_site(rig, held, stage):  # noqa: F811
    invited = [Invitation.read(rig.invitation(f"s{n}")) for n in range(MOST + 2)]
    folder, trust = Folder(rig.folder), ssl.create_default_context(cadata=invited[0].authority)
    held(closing(HttpsCohort(folder, CurrentRoster(folder), 2)))
    *early, late = (held(closing(Uplink(each))) for each in invited)
    for link in early:
        link.connect()
    flood = []
    for _ in range(5 * MOST):
        flood.append(held(dial(rig.port)))
        if stage == "in the handshake":
            flood[-1].sendall(b"\x16\3\1")
        elif stage == "after the handshake":
            flood[-1] = held(trust.wrap_socket(flood[-1], server_hostname="127.0.0.1"))
    room = MOST + len(invited)  # so that sites that all dial at once displace nobody
    rig.until(lambda: sum(map(is_open, flood)) == room)
    assert all(map(is_open, flood[-room:]))
    late.connect()
    assert [link.receive() for link in (early[0], late)] == [None, None]
    assert all(is_open(link._http.sock) for link in early)


@pytest.mark.slow
@pytest.mark.parametrize("loop", ["uvloop", "asyncio"])  # a plain install has only the second
@pytest.mark.parametrize("with_tls", [False, True])
def test_strangers_lock_nobody_out_of_the_console(rig, held, monkeypatch, with_tls, loop):  # noqa: F811
    if loop == "asyncio":
        monkeypatch.setitem(sys.modules, "uvloop", None)
    folder = Folder(rig.folder)
    certificates.renew(folder, "127.0.0.1")
    trust = ssl.create_default_context(cadata=Invitation.read(rig.invitation("a")).authority)
    url = held(serving(rig.folder, 0, certificate=folder.certificate if with_tls else None)).url
    port = httpx.URL(url).port
    assert_only_the_newest_stay([held(dial(port)) for _ in range(5 * MOST)])
    assert httpx.get(f"{url}login", verify=trust, trust_env=False).status_code == 200


@pytest.mark.slow
def test_strangers_lock_nobody_out_of_the_metrics(held):
    held(metrics.serving(metrics.Gauges(flows=7), str(port := spare_port())))
    assert_only_the_newest_stay([held(dial(port)) for _ in range(5 * MOST)])
    page = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False)
    assert "botsieve_flows_total 7.0" in page.text


@pytest.mark.slow
def test_a_coordinator_that_stops_ends_the_handshakes_that_are_under_way(rig, held):  # noqa: F811
    invited, folder = Invitation.read(rig.invitation("a")), Folder(rig.folder)
    with closing(HttpsCohort(folder, CurrentRoster(folder), 2)):
        silent = held(dial(rig.port))
        held(closing(Uplink(invited))).connect()  # so the earlier one has been accepted
    assert silent.recv(1) == b""
