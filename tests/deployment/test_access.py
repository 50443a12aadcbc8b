"""Who can reach what on the coordinator's port, and what a gateway takes from a server."""

import http.client
import logging
import shutil
import socket
import ssl
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from cryptography import x509
from deployment.rig import PATIENCE, Rig

from botsieve.deployment import admin, certificates, cohort
from botsieve.deployment.documents import Invitation
from botsieve.deployment.folder import Folder
from botsieve.errors import InputError
from botsieve.site_state.health import Contact
from botsieve.transport import keys
from botsieve.transport.https import listener, protocol, sessions
from botsieve.transport.https.uplink import Away, Uplink


@pytest.fixture
def invited(rig):
    invitation = Invitation.read(rig.invitation("a"))
    rig.serve(min_sites=5)
    rig.until(lambda: rig.status.activity.startswith("waiting"))
    return invitation


def trusting(invitation):
    context = ssl.create_default_context(cadata=invitation.authority)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    return context


def answer_to(invitation, method, path, headers=None):
    connection = http.client.HTTPSConnection(
        "127.0.0.1", invitation.port, context=trusting(invitation)
    )
    try:
        connection.request(method, path, b"", headers or {})
        return connection.getresponse().status
    finally:
        connection.close()


def test_a_stranger_is_refused_on_every_route(invited):
    expected = {
        protocol.CERTIFICATE: 403,
        protocol.WORK: 401,
        protocol.REPLY: 401,
        "/v1/fleet/activate-node": 426,
        "/v1/fleet/pull-messages": 404,
        "/v2/work/../certificate": 404,
        "/docs": 404,
    }
    assert {path: answer_to(invited, "POST", path) for path in expected} == expected
    assert {answer_to(invited, "GET", path) for path in expected} == {404}


def test_a_silent_stranger_is_dropped_and_plain_http_gets_nothing(invited, monkeypatch):
    monkeypatch.setattr(listener, "STRANGER_SECONDS", 0.1)
    with socket.create_connection(("127.0.0.1", invited.port), PATIENCE) as plain:
        plain.sendall(b"GET / HTTP/1.1\r\n\r\n")
        assert not plain.recv(100).startswith(b"HTTP")
    raw = socket.create_connection(("127.0.0.1", invited.port), PATIENCE)
    with trusting(invited).wrap_socket(raw, server_hostname="127.0.0.1") as silent:
        assert silent.recv(1) == b""


def test_an_unknown_and_a_revoked_key_are_refused_while_training_goes_on(rig):
    runs = {site: rig.join(site) for site in ("a", "b", "c")}
    rig.serve(rounds=10**6, min_sites=3)
    rig.until_more_rounds(2)
    stranger = Invitation.read(rig.invitation("a"))
    stranger.key = keys.private_pem(keys.new_key())
    with pytest.raises(InputError, match="unknown or revoked"):
        Uplink(stranger).connect()
    admin.revoke(rig.folder, "c")
    with pytest.raises(InputError, match="unknown or revoked"):
        runs["c"].result(PATIENCE)
    revoked_at = rig.status.round
    rig.until_more_rounds()
    a, b, c = map(rig.site, "abc")
    assert a.weight > 0 and b.weight > 0 and c.revoked
    assert min(a.last_round, b.last_round) > max(c.last_round or 0, revoked_at + 1)
    complaints = [Contact.read(rig.root / site).complaint for site in ("a", "c")]
    assert complaints[0] == "" and "unknown or revoked" in complaints[1]

    old = Invitation.read(rig.invitation("c"))
    admin.invite(rig.folder, "c", rig.invitation("c"))
    with pytest.raises(InputError, match="unknown or revoked"):
        Uplink(old).connect()
    rig.join("c")
    rig.until(lambda: rig.site("c").weight > 0)


def test_an_old_key_is_refused_though_the_coordinator_never_saw_its_site_revoked(rig, invited):
    """As when `revoke` and `invite` both run between two of its looks at the list of sites."""
    Uplink(invited).connect()
    (copy := Folder(rig.root / "copy")).path.mkdir()
    for name in "settings.json", "sites.json", "authority.pem":
        shutil.copy(rig.folder / name, copy.path)
    admin.revoke(copy.path, "a")
    admin.invite(copy.path, "a", rig.root / "new.invite")
    copy.roster.replace(Folder(rig.folder).roster)
    with pytest.raises(InputError, match="unknown or revoked"):
        Uplink(invited).connect()
    Uplink(Invitation.read(rig.root / "new.invite")).connect()


def test_a_gateway_trusts_only_its_own_federation_under_the_invited_name(invited, tmp_path):
    other = Rig(tmp_path / "other")
    foreign = Invitation.read(other.invitation("a")).model_copy(update={"port": invited.port})
    for invitation in foreign, invited.model_copy(update={"host": "localhost"}):
        with pytest.raises(Away, match="certificate does not fit"):
            Uplink(invitation).connect()


def test_a_site_holds_one_connection(invited, monkeypatch):
    monkeypatch.setattr(sessions, "PARTING_SECONDS", 0)
    first, second = Uplink(invited), Uplink(invited)
    first.connect(), second.connect()
    assert first._http.sock.recv(1) == b""
    assert second.receive("", "") is None


def test_two_gateways_on_one_invitation_are_told(rig, invited, monkeypatch):
    monkeypatch.setattr(protocol, "HOLD_SECONDS", PATIENCE)
    monkeypatch.setattr(sessions, "PARTING_SECONDS", PATIENCE)
    first = Uplink(invited)
    first.connect()
    waiting = rig.start(first.receive)
    rig.until(lambda: rig.site("a").online)
    (second := Uplink(invited)).connect()
    rig.start(second.receive)
    with pytest.raises(Away, match="another gateway is using this invitation"):
        waiting.result(PATIENCE)


@pytest.mark.parametrize(
    ("code", "headers", "complaint"),
    [
        (404, {"content-length": "0"}, "it runs botsieve 0.2.0, and must be upgraded"),
        (410, {"content-length": "0"}, "status 410"),
        (200, {"content-length": "0"}, "no certificate that fits"),
        (307, {"location": "/elsewhere", "content-length": "0"}, "status 307"),
        (200, {"content-length": str(1 << 40)}, "no stated size, or over"),
        (200, {"transfer-encoding": "chunked"}, "no stated size, or over"),
    ],
)
def test_a_gateway_follows_no_redirect_and_reads_no_endless_answer(rig, code, headers, complaint):
    paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            paths.append(self.path)
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response_only(code)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(Folder(rig.folder).certificate)
    with HTTPServer(("127.0.0.1", rig.port), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(Away, match=complaint):
            Uplink(Invitation.read(rig.invitation("a"))).connect()
    assert paths == [protocol.CERTIFICATE]


def test_the_certificate_is_renewed_under_a_running_coordinator(rig, monkeypatch, caplog):
    def served_until():
        pem = ssl.get_server_certificate(("127.0.0.1", rig.port))
        return x509.load_pem_x509_certificate(pem.encode()).not_valid_after_utc

    caplog.set_level(logging.INFO, "botsieve.federation")
    monkeypatch.setattr(cohort, "RENEWAL_CHECK_SECONDS", 0)
    invitation = Invitation.read(rig.invitation("a"))
    rig.serve()
    rig.until(lambda: rig.status.activity.startswith("waiting"))
    before = served_until()
    assert "Renewed" not in caplog.text
    monkeypatch.setattr(certificates, "SERVER_LIFE", timedelta(days=400))
    monkeypatch.setattr(certificates, "RENEW_WITHIN", timedelta(days=100))
    rig.until(lambda: served_until() > before)
    Uplink(invitation).connect()
