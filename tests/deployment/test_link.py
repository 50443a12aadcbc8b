"""What a long-running coordinator needs of its server."""

import gc
import resource
import time

import pytest

from botsieve.federation.messages import Train
from botsieve.gateway.answering import Gateway
from botsieve.transport.https.sessions import PendingRequest


@pytest.mark.parametrize("jump", [120, 400 * 86400])
def test_a_jump_of_the_clock_in_mid_round_costs_no_reply(rig, monkeypatch, jump):
    """As when NTP first sets it, or a virtual machine is resumed."""
    true_time = time.time

    class Jumping(Gateway):
        def answer(self, request):
            if isinstance(request, Train) and request.seed:
                monkeypatch.setattr(time, "time", lambda: true_time() + jump)
            return super().answer(request)

    rig.join("a", kind=Jumping)
    rig.train(1, deadline=5)
    assert rig.site("a").reason == "accepted"


def test_nothing_of_a_finished_exchange_is_kept(rig):
    rig.join("a")
    rig.serve()
    rig.until_idle()
    gc.collect()
    assert not [each for each in gc.get_objects() if type(each) is PendingRequest]


def test_a_coordinator_may_open_more_files_than_its_shell(rig):
    usual = _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(1000, most - 1), most))
    try:
        rig.serve()
        rig.until(lambda: rig.status.activity.startswith("waiting"))
        assert resource.getrlimit(resource.RLIMIT_NOFILE) == (most, most)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, usual)
