"""The login and the other guards, against a console that each test starts on loopback."""

import datetime
import signal
import socket
import ssl
import subprocess
import sys

import httpx
import pytest
from console.visiting import Visitor, words_of
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from botsieve.console import login
from botsieve.console.api import serving
from botsieve.console.site.routes import ROUTES
from botsieve.errors import InputError, InputWarning
from botsieve.web import server

pytestmark = pytest.mark.slow


def requests_for(incident):
    """One for every route, with a form that its action would take."""
    form = {"label": "benign", "note": "x", "name": "x", "seen": f"{incident} high", "id": incident}
    for route in (*ROUTES, "GET /nowhere", "POST /logout"):
        method, path = route.replace("{}", incident).split()
        yield method, f"{path}?key=192.168.1.77", form if method == "POST" else None


def contents(state):
    files = (path for path in state.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if not path.name.endswith(("-shm", "-wal"))}


def test_nothing_answers_without_the_login(console, visitor, state, ids):
    before = contents(state)
    name = next(iter(visitor.cookies))
    with Visitor(console) as stranger, Visitor(console, cookies={name: "x"}) as guesser:
        for method, path, form in requests_for(ids[20, 23]):
            for client in stranger, guesser:
                answer = client.request(method, path, data=form and form | {"token": visitor.token})
                assert answer.status_code == 303 and not answer.content
                assert answer.headers["location"].startswith("/login")
        assert "camera" not in stranger.get("/login").text
        assert stranger.get("/static/%2e%2e/login.py").status_code == 303
    assert contents(state) == before


def test_no_forged_form_is_taken(console, visitor, state, ids):
    with Visitor(console) as other:
        theirs = other.log_in().token
    before, port = contents(state), httpx.URL(console.url).port
    origins = "https://evil.test", "null", f"http://127.0.0.1:{port + 1}"
    for method, path, form in requests_for(ids[20, 23]):
        if method == "POST":
            for token in "", "é", theirs:
                assert visitor.post(path, data=form | {"token": token}).status_code == 403
            for origin in origins:
                sent = {"data": form | {"token": visitor.token}, "headers": {"Origin": origin}}
                assert visitor.post(path, **sent).status_code == 403
        assert visitor.get(path).status_code in (200, 404)
    assert contents(state) == before
    forged = visitor.post("/login", data={"secret": visitor.secret}, headers={"Origin": origins[0]})
    assert forged.status_code == 403 and "set-cookie" not in forged.headers


def test_a_name_that_was_rebound_gets_nothing(visitor):
    for path in "/", "/login", "/static/console.css":
        answer = visitor.get(path, headers={"Host": "evil.test"})
        assert answer.status_code == 421 and "host name" in answer.text


def test_every_answer_bears_the_policy(visitor):
    answers = [visitor.get(path) for path in ("/", "/login", "/nowhere", "/static/icon.svg")]
    answers += [visitor.put("/"), visitor.post("/acknowledge", content=b"x" * 100_000)]
    assert [each.status_code for each in answers] == [200, 303, 404, 200, 405, 413]
    for answer in answers:
        policy = answer.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy and answer.headers["cache-control"] == "no-store"


def test_guesses_are_limited_for_a_time(console, visitor, monkeypatch):
    with Visitor(console) as guesser:
        tries = [guesser.post("/login", data={"secret": f"é{n}"}) for n in range(12)]
        assert [each.status_code for each in tries] == [403] * 10 + [429] * 2
        assert guesser.post("/login", data={"secret": guesser.secret}).status_code == 429
        assert visitor.listed()
        monkeypatch.setattr(login, "GUESSING_SECONDS", 0)
        assert guesser.log_in().listed()


@pytest.mark.parametrize(
    ("goal", "reached"),
    [("/devices?q=a", "/devices?q=a")]
    + [
        (each, "/")
        for each in ("//evil.test", "/\\evil.test", "https://evil.test", "/\t/evil.test")
    ],
)
def test_it_never_sends_a_visitor_elsewhere(visitor, ids, goal, reached):
    assert (
        visitor.act(f"/incidents/{ids[20, 23]}/note", note="x", back=goal).headers["location"]
        == reached
    )
    answer = visitor.post("/login", params={"next": goal}, data={"secret": visitor.secret})
    assert answer.headers["location"] == reached
    assert {"HttpOnly", "SameSite=lax"} <= set(answer.headers["set-cookie"].split("; "))


def test_how_a_session_ends(console, visitor, monkeypatch):
    visitor.act("/logout")
    assert visitor.cookies and visitor.get("/").status_code == 303
    visitor.log_in()
    console.secret_file.unlink()
    assert visitor.get("/").status_code == 303
    assert visitor.post("/login", data={"secret": visitor.secret}).status_code == 403
    monkeypatch.setattr(login, "SESSION_SECONDS", 0)
    visitor.post("/login", data={"secret": console.secret_file.read_text()})
    assert visitor.get("/").status_code == 303


def test_only_the_owner_can_read_what_it_writes(console, visitor, state, ids):
    visitor.act("/device?key=192.168.1.77", name="printer")
    written = [state / "console", *(state / "console").iterdir()]
    assert len(written) > 3 and not any(path.stat().st_mode & 0o077 for path in written)
    console.secret_file.chmod(0o640)
    with pytest.warns(InputWarning, match="Other users"):
        assert visitor.get("/").status_code == 503
    console.secret_file.chmod(0o600)
    console.secret_file.write_text("\n")
    with pytest.raises(InputError, match="under 20 characters"), serving(state, 0):
        pass


def test_tls(state, tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=localhost"), datetime.timedelta(1)
    made = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    made = made.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), False)
    pem, files = serialization.Encoding.PEM, {"certificate": tmp_path / "c", "key": tmp_path / "k"}
    files["certificate"].write_bytes(made.sign(key, hashes.SHA256()).public_bytes(pem))
    form = serialization.PrivateFormat.PKCS8
    files["key"].write_bytes(
        key.private_bytes(pem, form, serialization.BestAvailableEncryption(b"x"))
    )
    with pytest.raises(InputError, match="without a password"), serving(state, 0, **files):
        pass
    files["key"].write_bytes(key.private_bytes(pem, form, serialization.NoEncryption()))
    trust = ssl.create_default_context(cafile=files["certificate"])
    with (
        serving(state, 0, **files, host_names="localhost") as console,
        Visitor(console, verify=trust, headers={"Origin": console.url[:-1]}) as visitor,
    ):
        assert visitor.log_in().listed()
        assert [(c.name[:7], c.secure) for c in visitor.cookies.jar] == [("__Host-", True)]
        with pytest.raises(httpx.TransportError):
            visitor.get(console.url.replace("https", "http"))


@pytest.mark.parametrize("host", ["front.example", "127.0.0.1"])
def test_behind_a_proxy_that_keeps_the_host_or_not(state, host):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(InputError, match="already in use"), serving(state, port):
            pass
    headers = {"Host": host, "Origin": "https://front.example"}
    with (
        serving(state, port, proxy="https://front.example") as console,
        Visitor(console, base_url=f"http://127.0.0.1:{port}", headers=headers) as proxy,
    ):
        answer = proxy.post("/login", data={"secret": proxy.secret})
        cookie = answer.headers["set-cookie"]
        assert answer.headers["location"] == "/" and "Secure" in cookie
        assert "hall camera" in words_of(proxy.get("/", headers={"Cookie": cookie.split(";")[0]}))


def test_a_connection_that_asks_nothing_is_dropped(console, monkeypatch):
    monkeypatch.setattr(server, "FIRST_REQUEST_SECONDS", 0.2)
    with socket.create_connection(("127.0.0.1", httpx.URL(console.url).port), 30) as idle:
        idle.sendall(b"GET / HTTP/1.1\r\n")
        assert idle.recv(1) == b""


def test_the_command(state, cli):
    assert "no state folder" in cli("console", state / "none", status=2).stderr
    command = [sys.executable, "-m", "botsieve", "console", state, "--listen", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = process.stderr.readline()
            page = httpx.get(said.split()[4][:-1], follow_redirects=True, trust_env=False)
        finally:
            process.send_signal(signal.SIGTERM)
        assert (process.wait(30), process.stderr.read()) == (0, "")
    secret = state / "console/secret"
    assert "Log in" in page.text and str(secret) in said and secret.read_text().strip() not in said
