"""One site replies wrongly, and the others' model comes out as if it had said nothing."""

import threading
from dataclasses import replace

import numpy as np
import pytest
from deployment.rig import PATIENCE, Rig

from botsieve.federation.messages import Failure, Train, Update
from botsieve.gateway import answering
from botsieve.gateway.answering import Gateway
from botsieve.transport import wire
from botsieve.transport.https.uplink import Uplink


def replying(wrongly):
    """An uplink whose site `odd` hands each update, and the means to send it, to `wrongly`."""

    class Faulty(Uplink):
        def reply(self, to, payload):
            reply = wire.decode(payload, wire.REPLIES, 1 << 24)
            if self._invitation.site != "odd" or not isinstance(reply, Update):
                return super().reply(to, payload)
            return super().reply(to, wrongly(to, reply))

    return Faulty


def with_delta(change):
    return lambda _, update: wire.encode(replace(update, delta=change(update.delta)))


FAULTS = {
    "undecodable": (lambda *_: b"\x89 not an archive", "not a botsieve message"),
    "nan": (with_delta(lambda delta: delta * np.nan), "not finite"),
    "misshapen": (with_delta(lambda delta: delta[:1]), "wrong shape"),
    "oversized": (lambda *_: bytes(400_000), "the limit is"),
    "oversized unpacked": (with_delta(lambda _: np.zeros(5_000_000, np.float32)), "the limit is"),
}


def two_rounds(rig):
    for site in "a", "b", "odd":
        rig.join(site)
    rig.train(2, min_sites=3, seed=1)
    return rig.model.read_bytes()


@pytest.fixture(scope="module")
def without_the_odd_site(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(answering, "Uplink", replying(lambda *_: wire.encode(Failure("absent"))))
        rig = Rig(tmp_path_factory.mktemp("absent"))
        try:
            return two_rounds(rig)
        finally:
            rig.close()


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_reply_is_named_and_leaves_no_trace(rig, monkeypatch, fault, without_the_odd_site):
    wrongly, reason = FAULTS[fault]
    monkeypatch.setattr(answering, "Uplink", replying(wrongly))
    assert two_rounds(rig) == without_the_odd_site
    assert rig.status.round == 2
    assert reason in rig.site("odd").reason
    assert [site.weight > 0 for site in rig.status.sites] == [True, True, False]


def test_a_reply_to_an_earlier_round_is_turned_away(rig, monkeypatch):
    accepted = []

    class Repeating(Uplink):
        earlier = None

        def reply(self, to, payload):
            if self.earlier:
                accepted.append(super().reply(*self.earlier))
            if isinstance(wire.decode(payload, wire.REPLIES, 1 << 24), Update):
                self.earlier = to, payload
            return super().reply(to, payload)

    monkeypatch.setattr(answering, "Uplink", Repeating)
    rig.join("a")
    rig.train(3)
    assert accepted == [False] * 4  # before two updates, an appraisal and a receipt
    assert (rig.status.round, rig.site("a").last_round) == (3, 3)
    assert rig.site("a").weight > 0


def test_a_site_cannot_answer_the_request_of_another(rig, monkeypatch):
    """Even if it has somehow seen that request, and quotes its id."""
    seen, taken = {}, threading.Event()

    class Meddling(Uplink):
        def reply(self, to, payload):
            if isinstance(wire.decode(payload, wire.REPLIES, 1 << 24), Update):
                if self._invitation.site == "a":
                    seen["request"] = to
                    taken.wait(PATIENCE)
                else:
                    stolen = rig.until(lambda: seen.get("request"))
                    seen["accepted"] = super().reply(stolen, wire.encode(Failure("forged")))
                    taken.set()
            return super().reply(to, payload)

    monkeypatch.setattr(answering, "Uplink", Meddling)
    rig.join("a"), rig.join("odd")
    rig.train(1, min_sites=2)
    assert seen["accepted"] is False
    assert rig.site("a").weight > 0


def test_a_lost_request_is_sent_again(rig, monkeypatch):
    lost = []

    class Lossy(Uplink):
        def receive(self, *news):
            message = super().receive(*news)
            if message and message.payload not in lost:
                lost.append(message.payload)
                return None
            return message

    monkeypatch.setattr(answering, "Uplink", Lossy)
    rig.join("a")
    rig.train(2, deadline=PATIENCE * 2)
    assert len(lost) >= 4
    assert rig.site("a").weight > 0


def test_a_slow_site_holds_up_one_round_and_then_comes_back(rig):
    thinking, release = threading.Event(), threading.Event()

    class Slow(Gateway):
        def answer(self, request):
            if isinstance(request, Train) and request.round == 2:
                thinking.set()
                release.wait(PATIENCE)
            return super().answer(request)

    rig.join("a"), rig.join("b"), rig.join("slow", kind=Slow)
    rig.serve(rounds=10**6, min_sites=3, deadline=3)
    rig.until(thinking.is_set)
    rig.until_more_rounds(5)
    slow = rig.site("slow")
    assert (slow.online, slow.flagged, slow.last_round) == (False, False, 3)
    assert "did not answer within 3 s" in slow.reason
    release.set()
    rig.until(lambda: rig.site("slow").weight > 0)


def test_a_site_that_keeps_failing_is_asked_ever_more_rarely(rig):
    asked = []

    class Broken(Gateway):
        def answer(self, request):
            if isinstance(request, Train) and request.seed:
                asked.append(request.round)
                raise ZeroDivisionError("secret row 10.77.88.99")
            return super().answer(request)

    rig.join("a"), rig.join("b"), rig.join("broken", kind=Broken)
    rig.train(6, min_sites=3)
    assert asked[:2] == [0, 1]
    assert len(asked) < 6
    assert rig.site("broken").reason == "no reply: it failed with ZeroDivisionError"
