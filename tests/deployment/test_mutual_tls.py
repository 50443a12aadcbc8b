"""Calls that are replayed, altered, forged, oversized or slow, and what becomes of them."""

import http.client
import os
import socket
import ssl
import threading
import time
from contextlib import closing, suppress

import pytest
from deployment.rig import PATIENCE

from botsieve.deployment import admin
from botsieve.deployment.cohort import HttpsCohort
from botsieve.deployment.documents import Invitation
from botsieve.deployment.folder import CurrentRoster, Folder
from botsieve.errors import InputError
from botsieve.federation.messages import Failure, Publish, Receipt
from botsieve.transport import keys, wire
from botsieve.transport.https import listener, protocol, sessions, uplink
from botsieve.transport.https.site_certificates import Issuer
from botsieve.transport.https.uplink import Away, Uplink

pytestmark = pytest.mark.slow
RECEIPT = wire.encode(Receipt(1))


@pytest.fixture
def invited(rig):
    return Invitation.read(rig.invitation("a"))


@pytest.fixture
def cohort(rig, invited):
    folder = Folder(rig.folder)
    with closing(HttpsCohort(folder, CurrentRoster(folder), 2)) as made:
        yield made


def connected(invitation):
    (link := Uplink(invitation)).connect()
    return link


def asked(rig, cohort, link):
    """A request that awaits the site's reply, and the outcome to come."""
    link.receive()
    outcome = rig.start(lambda: cohort.ask({"a": Publish(1, b"model")})["a"])
    return rig.until(link.receive), outcome


def as_stranger(invitation):
    raw = socket.create_connection(("127.0.0.1", invitation.port), PATIENCE)
    trust = ssl.create_default_context(cadata=invitation.authority)
    return trust.wrap_socket(raw, server_hostname="127.0.0.1")


def until_closed(connection):
    heard = b""
    with suppress(ConnectionError, ssl.SSLError):
        while more := connection.recv(65536):
            heard += more
    return heard


def head(path, *lines):
    return "\r\n".join([f"POST {path} HTTP/1.1", "host: x", *lines, "", ""]).encode()


class Tap:
    """A relay on the path, which records what the gateway sends and may `edit` it."""

    def __init__(self, port):
        self.server, self.recorded, self.edit = socket.create_server(("127.0.0.1", 0)), [], bytes
        self.port = self.server.getsockname()[1]
        threading.Thread(target=self._accept, args=[port], daemon=True).start()

    def _accept(self, port):
        with self.server:
            for _ in "certificate", "calls":
                near, far = self.server.accept()[0], socket.create_connection(("127.0.0.1", port))
                self.recorded = []
                for ends in (near, far, True), (far, near, False):
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, sink, outward):
        recorded = self.recorded if outward else []
        with suppress(OSError):
            while data := source.recv(65536):
                recorded.append(data)
                sink.sendall(self.edit(data) if outward else data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


def test_a_recorded_connection_cannot_be_played_again(rig, cohort, invited):
    tap = Tap(rig.port)
    connected(invited.model_copy(update={"port": tap.port})).receive("then")
    presence, link = cohort.presences()["a"], connected(invited)
    assert presence.rows == "then"
    link.receive("now")
    with socket.create_connection(("127.0.0.1", rig.port), PATIENCE) as again:
        again.sendall(b"".join(tap.recorded))
        until_closed(again)
    assert (presence.rows, presence.online) == ("now", True)
    assert link.receive("now") is None


@pytest.mark.parametrize(
    "edit",
    [lambda data: data[:-20] + bytes([data[-20] ^ 1]) + data[-19:], lambda data: data[:5] + data],
    ids=["altered", "inserted"],
)
def test_a_reply_that_is_changed_on_the_way_is_not_taken(rig, cohort, invited, edit):
    tap = Tap(rig.port)
    link = connected(invited.model_copy(update={"port": tap.port}))
    message, outcome = asked(rig, cohort, link)
    tap.edit = edit
    with pytest.raises(Away):
        link.reply(message, RECEIPT)
    assert outcome.result(PATIENCE) == Failure("it went offline")


def test_a_call_cannot_be_repeated_within_its_connection(rig, cohort, invited):
    tap = Tap(rig.port)
    link = connected(invited.model_copy(update={"port": tap.port}))
    link.receive()
    start = len(tap.recorded)
    link.receive("then")
    call = b"".join(tap.recorded[start:])
    link.receive("now")
    tap.edit = lambda _: call
    with pytest.raises(Away):
        link.receive()
    assert cohort.presences()["a"].rows == "now"


def test_a_call_in_the_clear_is_of_no_use_to_a_stranger(rig, cohort, invited):
    message, outcome = asked(rig, cohort, link := connected(invited))
    forged = wire.encode(Failure("forged"))
    lines = f"{protocol.REQUEST_HEADER}: {message.id}", f"content-length: {len(forged)}"
    with as_stranger(invited) as stranger:
        stranger.sendall(head(protocol.REPLY, *lines) + forged)
        assert until_closed(stranger).startswith(b"HTTP/1.1 401")
    assert link.reply(message, RECEIPT)
    assert not link.reply(message, RECEIPT)
    assert outcome.result(PATIENCE) == Receipt(1)


def test_a_sites_certificate_is_nothing_without_its_private_key(cohort, invited, monkeypatch):
    public = keys.public_pem(keys.load_key(invited.key))
    monkeypatch.setattr(uplink, "public_pem", lambda _: public)
    with pytest.raises(Away, match="no certificate that fits"):
        connected(invited.model_copy(update={"key": keys.private_pem(keys.new_key())}))
    assert not cohort.presences()["a"].last_seen


def test_a_certificate_from_another_issuer_is_refused(cohort, invited):
    link, public = Uplink(invited), keys.public_pem(keys.load_key(invited.key))
    with pytest.raises(Away):
        link._dial(Issuer().issue(public).encode())
        link.receive()
    assert not cohort.presences()["a"].last_seen


def test_a_site_cannot_pose_as_the_coordinator(rig, cohort, invited):
    link, public = Uplink(invited), keys.public_pem(keys.load_key(invited.key))
    link._dial()
    certificate = link.call(protocol.CERTIFICATE, wire.fingerprint(public.encode()).encode())
    (pem := rig.root / "posing.pem").write_bytes(certificate.payload + invited.key.encode())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    with socket.create_server(("127.0.0.1", 0)) as server:
        rig.start(lambda: context.wrap_socket(server.accept()[0], server_side=True))
        with pytest.raises(Away, match=r"does not fit.*issuer"):
            connected(invited.model_copy(update={"port": server.getsockname()[1]}))


def test_a_revocation_holds_on_an_open_connection_and_against_a_kept_certificate(
    rig, cohort, invited
):
    message, outcome = asked(rig, cohort, link := connected(invited))
    admin.revoke(rig.folder, "a")
    with pytest.raises(InputError, match="revoked"):
        link.reply(message, RECEIPT)
    assert outcome.result(PATIENCE) == Failure("it was revoked")
    admin.invite(rig.folder, "a", rig.invitation("a"))
    link._http.connect()  # with the certificate that it has
    with pytest.raises(InputError, match="revoked"):
        link.receive()
    assert not cohort.presences()["a"].last_seen


def test_a_revocation_holds_against_a_reply_that_is_under_way(rig, cohort, invited):
    message, outcome = asked(rig, cohort, link := connected(invited))
    lines = f"{protocol.REQUEST_HEADER}: {message.id}", f"content-length: {len(RECEIPT)}"
    link._http.sock.sendall(head(protocol.REPLY, *lines) + RECEIPT[:9])
    time.sleep(0.1)
    admin.revoke(rig.folder, "a")
    link._http.sock.sendall(RECEIPT[9:])
    assert outcome.result(PATIENCE) == Failure("it was revoked")


@pytest.mark.parametrize("path", [protocol.CERTIFICATE, protocol.WORK, protocol.REPLY])
@pytest.mark.parametrize(
    ("lines", "status"),
    [
        ([f"content-length: {1 << 40}"], 413),
        (["content-length: " + "9" * 5000], 400),
        (["transfer-encoding: chunked"], 411),
        (["content-length: 1", "transfer-encoding: chunked"], 411),
        ([], 411),
    ],
)
def test_a_body_of_no_fit_length_is_refused_unread(rig, cohort, invited, path, lines, status):
    link = connected(invited)
    if path == protocol.REPLY:
        lines = [*lines, f"{protocol.REQUEST_HEADER}: {asked(rig, cohort, link)[0].id}"]
    link._http.sock.sendall(head(path, *lines))
    assert until_closed(link._http.sock).startswith(b"HTTP/1.1 %d" % status)


def test_a_late_reply_cannot_be_endless(cohort, invited):
    link = connected(invited)
    link._http.sock.sendall(head(protocol.REPLY, f"content-length: {1 << 40}"))
    (answer := http.client.HTTPResponse(link._http.sock)).begin()
    assert answer.status == 413


@pytest.mark.parametrize(
    "news",
    [b"", b"[]", b"\xff", b'{"rows": 1}', b'{"rows": "%b"}' % (b"x" * 65), b"[" * 4000],
    ids=range(6),
)
def test_unfit_news_is_refused(cohort, invited, news):
    with pytest.raises(Away, match="status 400"):
        connected(invited).call(protocol.WORK, news)


def test_a_site_cannot_state_its_own_lease(cohort, invited):
    connected(invited).call(protocol.WORK, b'{"lease": 1e99, "outdated": true}')
    assert cohort.presences()["a"].lease < 1e98 and not cohort.presences()["a"].outdated


@pytest.mark.parametrize("start", [b"POST /", head(protocol.CERTIFICATE, "content-length: 4000")])
def test_a_stranger_that_drips_is_cut_off(cohort, invited, monkeypatch, start):
    monkeypatch.setattr(listener, "STRANGER_SECONDS", 0.2)
    with as_stranger(invited) as stranger, pytest.raises(OSError):
        stranger.sendall(start)
        for _ in range(3000):
            stranger.sendall(b"x")
            time.sleep(0.02)


def test_a_reply_that_drips_holds_a_round_only_to_its_deadline(rig, cohort, invited):
    message, outcome = asked(rig, cohort, link := connected(invited))
    lines = f"{protocol.REQUEST_HEADER}: {message.id}", "content-length: 60000"
    link._http.sock.sendall(head(protocol.REPLY, *lines))
    while not outcome.done():
        link._http.sock.sendall(b"x")
        time.sleep(0.02)
    assert outcome.result() == Failure("it did not answer within 2 s")


def test_a_site_that_dials_again_and_again_holds_two_connections(cohort, invited, monkeypatch):
    monkeypatch.setattr(sessions, "PARTING_SECONDS", 10 * PATIENCE)
    *earlier, parting, last = (connected(invited) for _ in range(6))
    assert [until_closed(link._http.sock) for link in earlier] == [b""] * 4
    with pytest.raises(Away, match="another gateway"):
        parting.receive()
    assert last.receive() is None


def test_a_site_that_reads_nothing_holds_up_no_other(rig, cohort, invited):
    deaf, other = connected(invited), connected(Invitation.read(rig.invitation("b")))
    deaf.receive(), other.receive()
    deaf._http.sock.sendall((head(protocol.WORK, "content-length: 2") + b"{}") * 200)
    request = Publish(1, os.urandom(1 << 20))
    outcome = rig.start(lambda: cohort.ask({"a": request, "b": request}))
    assert other.reply(rig.until(other.receive), RECEIPT)
    assert outcome.result(PATIENCE) == {
        "a": Failure("it did not answer within 2 s"),
        "b": Receipt(1),
    }


def test_endless_headers_are_refused(cohort, invited):
    with as_stranger(invited) as stranger:
        stranger.sendall(b"POST / HTTP/1.1\r\nx: " + b"x" * 17_000)
        assert until_closed(stranger).startswith(b"HTTP/1.1 400")
