"""All traffic here is generated, unless a test takes it from `shared`."""

import random
from itertools import accumulate

import polars as pl
import pytest
from monitoring.traffic import CAMERA, T0, T1, learnt, line, write

import botsieve
from botsieve.monitoring.analysers import Analyser
from botsieve.monitoring.analysers.password_guessing import PasswordGuessing
from botsieve.monitoring.behaviours import Severity

pytestmark = pytest.mark.filterwarnings("ignore:.*neither end in the home network")

SERVER = "192.168.1.9"
# The packets and payload of a refused login each way, and its seconds.
REFUSED = {
    22: ((13, 1300), (14, 1800), 3.0),
    23: ((12, 60), (10, 150), 2.0),
    21: ((7, 40), (7, 90), 3.0),
    3389: ((10, 1500), (8, 1900), 0.3),
    5900: ((7, 29), (7, 60), 0.1),
    110: ((7, 45), (7, 120), 2.0),
    3306: ((6, 110), (6, 170), 0.1),
}
SMB = (8, 900), (6, 700), 0.1
SSH_JOB = (22, 3200), (20, 3900), 0.6
SESSION = (300, 20_000), (280, 90_000), 200.0


def login(time, port=22, shape=None, source=CAMERA, target=SERVER, longer=0):
    (out, sent), (back, received), lasting = shape or REFUSED[port]
    sizes = {"sent": (out, sent + longer + 40 * out), "received": (back, received + 40 * back)}
    return line(time, source, target, port, lasting=lasting, **sizes)


def uneven(count, mean, start=T1):
    draw = random.Random(0)
    return list(accumulate((draw.expovariate(1 / mean) for _ in range(count - 1)), initial=start))


def guesses(times, port=22, **options):
    draw = random.Random(1)
    return [login(time, port, longer=draw.randrange(8), **options) for time in times]


@pytest.fixture
def hunt(tmp_path):
    return lambda *parts: guessing(botsieve.hunt(write(tmp_path / "a.log", *parts)))


def guessing(found):
    return [alert for alert in found.incidents if alert.behaviour == "password-guessing"]


@pytest.mark.parametrize("port", REFUSED)
def test_guessing_at_one_host_is_medium_fast_or_slow(hunt, port):
    for mean in 0.5, 600:
        (alert,) = hunt(guesses(uneven(100, mean), port))
        assert (alert.severity, alert.address) == (Severity.MEDIUM, CAMERA)
        assert f"connections to {SERVER} in" in alert.reason
        assert alert.flows >= 50


@pytest.mark.parametrize("port", [22, 23, 21])
def test_a_timer_does_not_hide_the_marks_of_a_refusal(hunt, port):
    assert len(hunt(guesses(range(T1, T1 + 30_000, 300), port))) == 1


def test_many_quick_guesses_are_high(hunt):
    (alert,) = hunt([login(time, 445, SMB) for time in uneven(700, 0.2)])
    assert alert.severity == Severity.HIGH


def test_a_spray_is_one_incident(hunt):
    (alert,) = hunt([login(T1 + 90 * n, target=f"192.168.2.{n}") for n in range(100)])
    assert (alert.severity, alert.flows >= 75) == (Severity.MEDIUM, True)
    assert "more in" in alert.reason


def test_guessers_from_outside_are_few_and_low_until_one_gets_in(hunt):
    weather = [
        each
        for n in range(30)
        for each in guesses(uneven(40 + 9 * n, 5, T1 + 2000 * n), source=f"198.51.100.{n}")
    ]
    assert [alert.severity for alert in hunt(weather)] in ([Severity.LOW], [Severity.LOW] * 2)
    entry = login(T1 + 2000 * 29 + 1800, shape=SESSION, source="198.51.100.29")
    (worst,) = [alert for alert in hunt(weather, [entry]) if alert.severity > Severity.LOW]
    assert worst.reason.startswith("198.51.100.29 made 301 SSH connections")
    assert "seems to have succeeded" in worst.reason


CLEAN = {
    "a job": lambda: [login(T1 + 60 * n + n % 3, shape=SSH_JOB) for n in range(500)],
    "a small job that connects thrice": lambda: [
        login(T1 + 300 * n + k / 5, 3306) for n in range(200) for k in range(3)
    ],
    "a monitor of 30 hosts": lambda: [
        login(T1 + 60 * n + k, 23, target=f"192.168.2.{k}") for n in range(50) for k in range(30)
    ],
    "a script over SSH": lambda: [login(time, shape=SSH_JOB) for time in uneven(300, 1)],
    "a check of the banner": lambda: [
        login(time, shape=((5, 30), (4, 40), 0.1)) for time in uneven(300, 5)
    ],
    "a camera's uploads": lambda: [
        login(time, 21, ((14, 110), (13, 260), 1.0)) for time in uneven(300, 120)
    ],
    "a phone's mail": lambda: [
        login(time, 993, ((14, 900), (12, 5200), 1.0)) for time in uneven(300, 200)
    ],
    "an MQTT loop": lambda: [
        login(time, port, REFUSED[22]) for time in range(T1, T1 + 900, 4) for port in (8883, 9883)
    ],
    "a user who mistypes": lambda: [
        login(time + 20 * k, shape=shape)
        for time in uneven(60, 900)
        for k, shape in enumerate([None, SESSION])
    ],
}


@pytest.mark.parametrize("case", CLEAN)
def test_logins_of_healthy_networks_are_nothing(hunt, case):
    assert hunt(CLEAN[case]()) == []


def test_a_known_peer_used_as_usual_is_nothing(hunt, tmp_path):
    clean = [login(time, 3306) for time in range(T0, T1, 120)]
    model = learnt(write(tmp_path / "clean.log", clean))
    later = [login(time, 3306) for time in uneven(300, 250)]
    assert guessing(botsieve.detect(model, write(tmp_path / "next.log", later))) == []
    assert len(hunt(later)) == 1


def test_neither_batches_nor_restarts_change_what_is_found(tmp_path):
    class Recording(Analyser):
        name, batches = "recording", []

        def observe(self, flows):
            self.batches.append(flows)
            return flows.clear()

    log = write(tmp_path / "a.log", guesses(uneven(150, 9)), guesses(uneven(90, 20), 21))
    botsieve.hunt(log, analysers=Recording)
    flows, pieces, analyser = pl.concat(Recording.batches), [], PasswordGuessing()
    for piece in flows.iter_slices(17):
        pieces.append(analyser.observe(piece))
        stored, analyser = analyser.to_stored(), PasswordGuessing()
        analyser.restore(stored)
    assert pl.concat(pieces).height > 150
    assert pl.concat(pieces).equals(PasswordGuessing().observe(flows))


def test_real_guessing_on_another_port_is_found_with_and_without_service_names(shared):
    flows = botsieve.read_flows(shared / "data/stratosphere/ssh-brute-force.pcap.zst")
    for given in flows, flows.with_columns(service=pl.lit(None, pl.String)):
        (alert,) = guessing(botsieve.hunt(given))
        assert alert.severity == Severity.MEDIUM
