"""Notifications, through the real Apprise to a real web server on loopback."""

import json
import logging
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from monitoring.named_traffic import EVIL, STRANGER, Calls
from monitoring.outputs.test_delivery import Receiver
from monitoring.test_follow import append, following, until
from monitoring.traffic import CAMERA, PLUG, T1, beacon, usual, write

import botsieve
from botsieve.errors import InputError
from botsieve.monitoring.alerts import Alert, Peer
from botsieve.monitoring.behaviours import DNS_TUNNEL, NEW_PEER, Severity
from botsieve.monitoring.outputs import notifier, outbox
from botsieve.monitoring.outputs.messages import digest_of, inert, message_of
from botsieve.monitoring.outputs.outbox import Outbox
from botsieve.monitoring.outputs.receivers import sinks_of
from botsieve.site_state.store import Changes, Store
from botsieve.watching.api import watch

pytestmark = pytest.mark.filterwarnings("ignore:Cannot send alerts")
slow = pytest.mark.slow
SECRET = "s3cr3tT0ken"
HOSTILE = [
    "<a href='http://evil.example'>x</a>", "[x](http://evil.example)", "![x](//evil.example/a)",
    "www.evil.example", "**a** _b_ `c` ~~d~~ __e__", "@everyone <!channel> #x", "a\n# b\n- c",
    "a.(b)", "evil\u3002example", "http://192.168.1.1/reboot", "tel:123 /start", "&lt; \\x3c",
    "\u202egpj", "198.51.100.7", "192.168.1.1.evil.example", "a@b.example", "\udc80",
]  # fmt: skip


class Hook:
    """Takes Apprise's json:// messages."""

    def __init__(self):
        self.messages, self.status, self.knocks, self.open = [], 200, 0, threading.Event()
        self.open.set()
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status, hook.knocks = hook.status, hook.knocks + 1
                hook.open.wait(60)
                hook.messages += [message] * (status == 200)
                self.send_response(status)
                self.end_headers()
                self.wfile.write(self.path.encode())  # as servers do in their errors

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()
        self.url = f"json://me:{SECRET}@127.0.0.1:{self.server.server_port}/{SECRET}"

    @property
    def titles(self):
        return [each["title"] for each in self.messages]

    def close(self):
        self.open.set()
        self.server.shutdown()
        self.server.server_close()


@pytest.fixture
def hook(monkeypatch):
    monkeypatch.setattr("apprise.NotifyBase.request_rate_per_sec", 0)
    yield (made := Hook())
    made.close()


@pytest.fixture
def clock(monkeypatch):
    """The notifier's, which moves only when told to."""
    now = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(notifier, "time", SimpleNamespace(monotonic=lambda: now.seconds))
    return now


def alert(number, severity=Severity.MEDIUM, **facts):
    at = datetime(2026, 1, 2, 3, 4, tzinfo=UTC)
    plain = {"site": "plant", "kind": NEW_PEER, "reason": "why", "parts": ("baseline",)}
    plain |= {"name": f"camera {number}", "device_key": str(number), "first": at, "last": at}
    return Alert(id=f"{number:012x}", severity=severity, **plain | facts)


def told(sink, alerts=()):
    for each in alerts:
        sink.send(each)
    sink.flush(ending=False)


def run(path, url, alerts, **options):
    """One life of a process, as far as its outbox goes."""
    with Store(path, writable=True) as store, Outbox(store, sinks_of(url, **options)) as box:
        for each in alerts:
            box.add([each])
            store.save(Changes(alerts=(rows := box.unsaved()), delivered=box.delivered()))
            box.saved(rows)
            box.release()
            until(lambda: not box.waiting)
        assert not box.finish()
        store.save(Changes(delivered=box.delivered()))


@given(st.text("ab1.:/_*[]()<>&;#@!`~\\ \n-") | st.text())
@example("1.5.example")
def test_no_text_becomes_markup_or_a_link(text):
    for each in text, *HOSTILE:
        shown = f"Peer: {inert(each)} end"
        (inline,) = [t for t in MarkdownIt().enable("strikethrough").parse(shown) if t.children]
        assert [(token.type, token.content) for token in inline.children] == [("text", shown)]
        assert not re.search(r"[<>@#\"\u3002]|//|[^\W_]\.[^\W\d_]|\d(\.\d+){3}/", shown)
        assert shown.isprintable()


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("c2.evil.example (198.51.100.7)", "c2[.]evil[.]example (198[.]51[.]100[.]7)"),
        ("<b>", "%3Cb%3E"),
        *((text, text) for text in ("Küche_2 at 192.168.1.20", "2001:db8::1", "1.5 MB on 23/tcp")),
    ],
)
def test_ordinary_text_stays_readable(text, shown):
    assert inert(text) == shown


@pytest.mark.parametrize("name", HOSTILE[:-1])
def test_every_field_of_an_alert_is_made_inert(name):
    peer = Peer(address=name, name=name, port=1, flows=1, bytes=1, asn=1, owner=name)
    fields = dict.fromkeys(["site", "reason", "name", "attack", "address", "maker"], name)
    bad = alert(1, peers=(peer,), host_name=f"{name} ", **fields)
    for message in message_of(bad), digest_of([bad, bad], notifier.Counter(), 9999):
        assert name not in message.title + message.body
        assert inert(name) in message.body


@slow
def test_a_message_names_the_device_the_domain_and_the_reason(model, tmp_path, hook):
    calls = Calls().add([T1 + 300 * n for n in range(8)], STRANGER, port=6667, lookup=EVIL)
    (tmp_path / "devices.csv").write_text(f"hall camera,{CAMERA}\n")
    options = {"devices": tmp_path / "devices.csv", "site": "plant", "notify": [hook.url] * 2}
    (incident,) = botsieve.detect(model, calls.save(tmp_path / "logs"), **options).incidents
    (message,) = hook.messages
    assert message["title"].endswith(" on hall camera")
    assert f"Device: hall camera at {CAMERA}\n" in message["message"]
    assert "Peer: c2[.]evil[.]example[.]net (198[.]51[.]100[.]7)\n" in message["message"]
    assert incident.reason in message["message"].replace("[.]", ".")
    assert incident.id in message["message"]


@slow
@pytest.mark.parametrize("restarts", [False, True])
def test_each_incident_and_each_rise_is_told_once(tmp_path, hook, restarts):
    low, medium, high = Severity.LOW, Severity.MEDIUM, Severity.HIGH
    story = [alert(1, each) for each in (low, medium, medium, high, medium, high)]
    story += [alert(1, high, status="closed"), alert(2, low), alert(3, high, status="closed")]
    for life in [[each] for each in story] if restarts else [story]:
        run(tmp_path / "store", hook.url, life)
    assert [(each["title"], each["type"]) for each in hook.messages] == [
        ("botsieve, medium: Keeps calling a new peer on camera 1", "warning"),
        ("botsieve, now high: Keeps calling a new peer on camera 1", "failure"),
        ("botsieve, high: Keeps calling a new peer on camera 3", "failure"),
    ]


@slow
@pytest.mark.parametrize(("least", "count"), [("info", 4), ("low", 3), ("high", 1)])
def test_the_least_severity_can_be_chosen(hook, least, count):
    run(None, hook.url, [alert(each, each) for each in Severity], least=least)
    assert len(hook.messages) == count


@slow
def test_a_storm_is_one_digest_which_hides_no_other_threat(hook):
    (sink,) = sinks_of(hook.url)
    storm = [alert(n, Severity.HIGH) for n in range(5000)]
    told(sink, [*storm[:2000], alert(9999, kind=DNS_TUNNEL), *storm[2000:]])
    (digest,) = hook.messages
    lines = digest["message"].splitlines()
    assert digest["title"] == "botsieve: 5,001 alerts"
    assert lines[0] == "Site plant: 5,000 high, 1 medium."
    assert lines[2] == "Medium: DNS tunnel; camera 9999; 00000000270f"
    assert len(lines) == 102 and lines[-1].startswith("And 4,901 more.")
    assert sink.confirm(ending=False)


def test_a_digest_fits_its_service():
    body = digest_of([alert(n) for n in range(50)], notifier.Counter(), 500).body
    listed = body.count("camera")
    assert len(body) <= 500 and listed > 3 and f"And {50 - listed} more." in body


@slow
def test_a_lasting_storm_is_a_message_a_minute(hook, clock):
    (sink,) = sinks_of(hook.url)
    for second in range(301):
        clock.seconds = second + second / 1e6
        told(sink, [alert(second)])
    assert hook.titles[10:] == [f"botsieve: {n} alerts" for n in (51, 60, 60, 60, 60)]
    text = "".join(each["message"] for each in hook.messages)
    assert all(text.count(alert(n).id) == 1 for n in range(301))


@slow
def test_a_receiver_that_is_down_for_an_hour_gets_everything(hook, clock):
    (sink,), hook.status = sinks_of(hook.url), 503
    for clock.seconds in range(3700):
        hook.status = 503 if clock.seconds < 3600 else 200
        try:
            told(sink, [alert(clock.seconds)] * (clock.seconds % 90 == 0 and clock.seconds < 3600))
        except OSError as error:
            assert str(error) == "it answered 503 Service Unavailable"
            assert not sink.confirm(ending=False)
    (digest,) = hook.messages
    assert all(alert(n).id in digest["message"] for n in range(0, 3600, 90))
    assert hook.knocks < 70


@slow
def test_what_a_run_could_not_tell_the_next_does_and_no_secret_shows(
    model, tmp_path, hook, monkeypatch, caplog
):
    monkeypatch.setattr(outbox, "_PATIENCE", 0)
    caplog.set_level(logging.DEBUG, "apprise")
    options, hook.status = {"state": tmp_path / "state", "notify": hook.url}, 401
    (problem,) = botsieve.detect(model, write(tmp_path / "a", beacon(T1)), **options).problems
    assert "JSON" in problem and "401 Unauthorized" in problem and "lack 1 alert." in problem
    hook.status = 200
    for day in 1, 2:
        log = write(tmp_path / str(day), usual(T1 + 3000 * day, minutes=10))
        assert not botsieve.detect(model, log, **options).problems
    assert len(hook.messages) == 1
    stored = b"".join(f.read_bytes() for f in options["state"].rglob("*") if f.is_file())
    assert SECRET not in problem + caplog.text and SECRET.encode() not in stored


@slow
def test_a_receiver_that_hangs_delays_no_detection(model, tmp_path, hook):
    hook.open.clear()
    log = write(tmp_path / "conn.log", beacon(T1, port=5001))
    with following(model, log, notify=hook.url) as (_, read):
        until(lambda: hook.knocks)
        append(log, beacon(T1 + 3000, PLUG, port=5002))
        read(sent=2)
        time.sleep(4.5)  # longer than Apprise would wait by itself
        assert not hook.messages
        hook.open.set()
    assert [title.split()[-1] for title in hook.titles] == [CAMERA, PLUG]


@slow
def test_what_a_failing_receiver_holds_counts_as_waiting(hook):
    hook.status = 500
    with Store(None) as store, Outbox(store, sinks_of(hook.url)) as box:
        box.add([alert(1)])
        box.release()
        until(lambda: hook.knocks)
        assert box.waiting == 1
        hook.status = 200
        until(lambda: not box.waiting)
    assert len(hook.messages) == 1


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        (f"http://u:{SECRET}@h/", "begin with json://"),
        (f"nosuch://{SECRET}", "no service nosuch://"),
        (f"slack://{SECRET}", "missing or malformed"),
        (f"json://u:{SECRET}@h:x/", "missing or malformed"),
        (SECRET, "must begin with its service"),
        ("h:514", "must begin with its service"),
        ("", "must begin with its service"),
    ],
)
def test_a_bad_url_is_refused_at_the_start_and_not_repeated(url, cause, caplog):
    caplog.set_level(logging.DEBUG)
    with pytest.raises(InputError, match=f"^Notification URL 2 .*{cause}") as refusal:
        botsieve.detect("no model", "no log", notify=["syslog+tcp://127.0.0.1:9", url])
    assert SECRET not in str(refusal.value) + caplog.text and refusal.value.__context__ is None


def test_an_unknown_severity_is_refused():
    with pytest.raises(InputError, match="one of info, low, medium, high, got 'urgent'"):
        sinks_of([], "urgent")


@slow
def test_the_command_sends_a_test_and_says_who_failed(cli, hook):
    syslog, gone = Receiver(), Hook()
    gone.close()
    done = cli("notify", hook.url, gone.url, syslog.url, "--site", "plant", status=1)
    syslog.down()
    assert hook.titles == ["botsieve, info: Test of notifications"]
    assert syslog.field("site") == ["plant"] and done.stdout.count("Sent a test") == 2
    assert done.stderr == (
        "error: Cannot send to JSON (notification URL 2): the connection failed or timed out.\n"
    )
    assert "no URL to test" in cli("notify", status=2).stderr


@slow
def test_watch_notifies_and_a_mark_then_gives_a_block_list(cli, hook, tmp_path):
    (config := tmp_path / "watch.toml").touch(0o600)
    config.write_text(f'input = "logs"\nstate = "state"\nconsole = false\nnotify = "{hook.url}"')
    cli("notify", "--config", config)
    calls = Calls().add([T1 + 300 * n for n in range(100)], STRANGER, port=6667, lookup=EVIL)
    calls.lines += usual(T1)
    calls.save(tmp_path / "logs")
    with ThreadPoolExecutor() as pool:
        run = pool.submit(watch, config=config, stop=(stop := threading.Event()))
        try:
            until(lambda: len(hook.messages) > 1 or run.done())
        finally:
            stop.set()
        assert not run.result().problems
    test, told = hook.messages
    assert "Test" in test["title"] and "c2[.]evil[.]example[.]net" in told["message"]
    botsieve.mark(told["message"].rpartition("Incident: ")[2], "bot", tmp_path / "state")
    assert botsieve.block(tmp_path / "state").text("list").split() == [EVIL, STRANGER]


@pytest.mark.parametrize(
    ("name", "called"),
    [("00:17:88:00:00:01", "hue (10.0.0.5)"), ("10.0.0.5", "hue (10.0.0.5)"), ("lamp", "lamp")],
)
def test_a_title_has_the_dhcp_name_unless_the_operator_gave_one(name, called):
    facts = {"address": "10.0.0.5", "hardware": "00:17:88:00:00:01", "host_name": "hue"}
    assert message_of(alert(1, name=name, **facts)).title.endswith(f" on {called}")
