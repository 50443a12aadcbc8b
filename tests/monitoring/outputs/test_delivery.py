"""Every sink gets every alert, in order, whatever befalls the receiver, the process or the disk."""

import json
import os
import random
import re
import shutil
import socket
import struct
import subprocess
import sys
import threading
import time
from contextlib import suppress

import pytest
from monitoring.test_follow import append, following, rotate, until
from monitoring.traffic import CAMERA, PLUG, T1, beacon, counted, sweep, usual, write

import botsieve
from botsieve.errors import InputError
from botsieve.monitoring.outputs import outbox

pytestmark = pytest.mark.filterwarnings("ignore:Cannot send alerts")


class Receiver:
    """A syslog collector on loopback, which can fail in the ways that real ones do."""

    def __init__(self):
        self.lines, self.port, self.reading = [], 0, True
        self.up()
        self.url = f"syslog+tcp://127.0.0.1:{self.port}"

    def up(self):
        self._server, self._clients = socket.create_server(("127.0.0.1", self.port)), []
        self.port, self.reading = self._server.getsockname()[1], True
        threading.Thread(target=self._accept, args=[self._server], daemon=True).start()

    def drop(self, *, reset=False):
        while self._clients:
            with suppress(OSError), self._clients.pop() as client:
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))
                client.shutdown(socket.SHUT_RD if reset else socket.SHUT_RDWR)

    def down(self, *, reset=False):
        with suppress(OSError), self._server:
            self._server.shutdown(socket.SHUT_RDWR)
        self.drop(reset=reset)

    def field(self, name):
        """Its values, each where it first arrived."""
        return list(dict.fromkeys(re.search(rf' {name}="(.*?)"', each)[1] for each in self.lines))

    def _accept(self, server):
        with suppress(OSError):
            while client := server.accept()[0]:
                self._clients.append(client)
                threading.Thread(target=self._read, args=[client], daemon=True).start()

    def _read(self, client):
        with suppress(OSError, ValueError), client, client.makefile() as lines:
            for each in lines:
                if self.reading and each.endswith("\n"):
                    self.lines.append(each)


@pytest.fixture
def receiver():
    yield (listening := Receiver())
    listening.down()


def command(model, log, state, *options):
    return [sys.executable, "-m", "botsieve", "detect", model, log, "--state", state, *options]


@pytest.mark.slow
def test_fifty_rotations_ten_kills_and_ten_outages_lose_nothing(model, tmp_path, receiver):
    log, state, rng = write(tmp_path / "current/conn.log"), tmp_path / "state", random.Random(0)
    attack, ports = iter(beacon(T1, count=55 * 60, every=20)), []
    arguments = command(model, log, state, "--follow", "--notify", receiver.url)

    def incident():
        ports.append(str(port := 7000 + len(ports)))
        append(
            log,
            [
                each.replace(".7\t", f".{len(ports) + 9}\t")
                for each in beacon(T1 + 900 * len(ports), PLUG, 5, port, 1)
            ],
        )

    for life in range(11):
        with subprocess.Popen(
            arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as process:
            try:
                incident()
                until(lambda: ports[-1] in receiver.field("dest_port"))
                outage, kill = rng.randrange(4), rng.randrange(5)
                for turn in range(5):
                    if life < 10 and turn == outage:
                        receiver.reading = life % 3 != 2  # or it takes the lines, and loses them
                        if receiver.reading:
                            receiver.down(reset=life % 3)
                    append(log, (next(attack) for _ in range(60)))
                    incident()
                    if life < 10:
                        rotate(log, 5 * life + turn, ("move", "pack", "copy")[(life + turn) % 3])
                    time.sleep(rng.uniform(0.02, 0.25))
                    if life < 10 and turn == kill:
                        process.kill()
                if life < 10:
                    receiver.down()
                    receiver.up()
                else:
                    until(lambda: counted(state) == 3300 + 5 * len(ports))
                    process.terminate()
                    assert process.wait(60) == 0
            finally:
                process.kill()
    assert [port for port in receiver.field("dest_port") if port != "6667"] == ports
    stored = botsieve.incidents(state)
    assert sorted(receiver.field("incident_id")) == sorted(alert.id for alert in stored)
    assert sorted(alert.flows for alert in stored) == [5] * len(ports) + [3300]
    assert 'flows="3300"' in [each for each in receiver.lines if CAMERA in each][-1]


@pytest.mark.parametrize("failure", ["drop", "reset", "restart", "swallow"])
def test_a_receiver_that_fails_gets_everything_without_a_restart(
    model, tmp_path, receiver, failure
):
    log = write(tmp_path / "conn.log", beacon(T1, port=5001))
    with following(model, log, notify=receiver.url) as (_, read):
        until(lambda: receiver.lines)
        receiver.reading = failure != "swallow"
        if failure != "swallow":
            receiver.down() if failure == "restart" else receiver.drop(reset=failure == "reset")
        for n in range(2, 5):
            append(log, beacon(T1 + 3000 * n, port=5000 + n))
            read(sent=n)  # which the failure does not delay
        if failure in ("restart", "swallow"):
            time.sleep(0.3)
            receiver.down()
            receiver.up()
        until(lambda: len(receiver.field("dest_port")) == 4)
    assert receiver.field("dest_port") == ["5001", "5002", "5003", "5004"]


@pytest.mark.parametrize("in_memory", [1000, 2])
def test_what_one_run_could_not_send_the_next_does(
    model, tmp_path, receiver, monkeypatch, in_memory
):
    monkeypatch.setattr(outbox, "_PATIENCE", 0)
    monkeypatch.setattr(outbox, "_IN_MEMORY", in_memory)
    options = {"state": tmp_path / "state", "notify": receiver.url}
    receiver.down()
    first = write(tmp_path / "a.log", *(beacon(T1 + 3000 * n, port=5000 + n) for n in range(5)))
    (problem,) = botsieve.detect(model, first, **options).problems
    assert f"port {receiver.port}" in problem and "lack 5 alerts" in problem
    receiver.up()
    assert not botsieve.detect(
        model, write(tmp_path / "b.log", sweep(T1 + 20_000)), **options
    ).problems
    assert receiver.field("dest_port") == [*(f"500{n}" for n in range(5)), "23"]
    botsieve.detect(model, write(tmp_path / "c.log", usual(T1 + 30_000, minutes=10)), **options)
    assert len(receiver.lines) == 6  # and what has arrived is not sent again


def test_a_receiver_that_hangs_has_not_had_the_alert(model, tmp_path, receiver):
    options = {"state": tmp_path / "state", "notify": receiver.url}
    receiver.down()
    with (
        socket.create_server(("127.0.0.1", receiver.port)),
        pytest.warns(match="did not confirm 1"),
    ):
        botsieve.detect(model, write(tmp_path / "a.log", beacon(T1)), **options)
    receiver.up()
    botsieve.detect(model, write(tmp_path / "b.log", usual(T1 + 3000, minutes=10)), **options)
    assert receiver.field("dest_port") == ["6667"]


def test_an_alert_on_which_the_callback_fails_is_sent_again(model, tmp_path):
    state, sent = tmp_path / "state", []
    with pytest.raises(ZeroDivisionError):
        botsieve.detect(
            model, write(tmp_path / "a", beacon(T1)), state=state, on_alert=lambda _: 1 / 0
        )
    botsieve.detect(
        model,
        write(tmp_path / "b", usual(T1 + 3000, minutes=10)),
        state=state,
        on_alert=sent.append,
    )
    assert [(alert.status, alert.flows) for alert in sent] == [("new", 8)]


def test_a_pipe_that_breaks_ends_the_run_with_a_message_and_loses_nothing(model, tmp_path):
    log = write(tmp_path / "conn.log", beacon(T1, port=5001))
    arguments = command(model, log, tmp_path / "state", "--follow", "--json")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(arguments, **pipes) as process:
        swallowed = json.loads(process.stdout.readline())
        process.stdout.close()
        assert process.wait(60) == 1
        assert "Cannot send alerts to standard output" in process.stderr.read()
    with subprocess.Popen(arguments, **pipes) as process:
        try:
            assert json.loads(process.stdout.readline()) == swallowed
        finally:
            process.kill()


def test_a_live_incident_is_never_first_heard_of_as_closed(model, tmp_path):
    log = write(tmp_path / "conn.log", beacon(T1), usual(T1, minutes=3000))
    with following(model, log) as (alerts, read):
        read(sent=2)
    assert [alert.status for alert in alerts] == ["new", "closed"]


@pytest.mark.parametrize("url", ["syslog+udp://u:secret@h/", "syslog+tcp://", "syslog+tcp://h:x"])
def test_a_wrong_url_is_refused_and_not_repeated(model, url):
    with pytest.raises(InputError, match=r"^--notify takes syslog\+tcp://HOST:PORT.$"):
        botsieve.detect(model, "a.log", notify=url)


FULL_DISK = """
import json, subprocess, sys
from pathlib import Path
from monitoring.test_follow import append, until
from monitoring.traffic import T1, beacon, counted, write

model, folder, from_the_start = sys.argv[1], Path(sys.argv[2]), sys.argv[3] == "True"
state, log, filler = folder / "disk/state", write(folder / "conn.log"), folder / "disk/filler"
state.mkdir()

def fill():
    subprocess.run(["dd", "if=/dev/zero", f"of={filler}", "bs=4096"], capture_output=True)

def alert_for(port):
    append(log, beacon(T1 + 3000 * port, port=port))
    assert json.loads(process.stdout.readline())["peers"][0]["port"] == port

if from_the_start:
    fill()
arguments = ["-m", "botsieve", "detect", model, log, "--state", state, "--follow", "--json"]
with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE) as process:
    try:
        alert_for(1)
        if not from_the_start:
            fill()
        alert_for(2), alert_for(3)
        assert from_the_start or counted(state) == 8
        filler.unlink()
        alert_for(4)
        process.terminate()
        assert process.wait(60) == 0
    finally:
        process.kill()
assert counted(state) == 32
import botsieve
print([each.peers[0].port for each in botsieve.incidents(state)])
"""


@pytest.mark.parametrize("from_the_start", [False, True])
def test_a_full_disk_stops_the_saving_and_not_the_alerts(model, tmp_path, from_the_start):
    (tmp_path / "disk").mkdir()
    mounted = [
        "unshare",
        "-Urm",
        "sh",
        "-c",
        'mount -t tmpfs -o size=2m x "$0" && exec "$@"',
        tmp_path / "disk",
    ]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"]).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs to mount a tmpfs, by unshare")
    program = [sys.executable, "-c", FULL_DISK, model, tmp_path, str(from_the_start)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(
        [*mounted, *program], capture_output=True, text=True, env=environment, timeout=120
    )
    assert done.stdout == "[4, 3, 2, 1]\n", done.stderr
    assert "detect.sqlite" in done.stderr and "alerts go on" in done.stderr
