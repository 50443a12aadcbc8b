import shutil
import threading
import time
from contextlib import ExitStack

import pytest
from console.generated_site import build
from console.visiting import Visitor

import botsieve
from botsieve.console.api import serving


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    return build(tmp_path_factory.mktemp("site"), int(time.time()) - 600, hostile=True)


@pytest.fixture
def state(site, tmp_path):
    return shutil.copytree(site / "state", tmp_path / "state")


@pytest.fixture
def ids(state):
    """Each incident's id, by its device's address and its port."""
    incidents = botsieve.incidents(state)
    return {(int(a.address.rpartition(".")[2]), a.peers[0].port): a.id for a in incidents}


@pytest.fixture
def console(state):
    with serving(state, 0) as served:
        yield served


@pytest.fixture
def visitor(console):
    with Visitor(console) as client:
        yield client.log_in()


@pytest.fixture
def follow(site, state, tmp_path):
    """Start detection on an empty log, and return that log and the list of its alerts."""
    log, alerts, stop, began = tmp_path / "conn.log", [], threading.Event(), threading.Event()
    log.touch()
    with ExitStack() as stack:

        def start(**options):
            options |= {"state": state, "stop": stop, "progress": lambda *_: began.set()}
            thread = threading.Thread(
                target=botsieve.detect,
                args=(site / "model", log),
                kwargs={"follow": True, "on_alert": alerts.append, **options},
            )
            thread.start()
            stack.callback(thread.join)
            stack.callback(stop.set)
            assert began.wait(120)
            return log, alerts

        start.end = stack.close
        yield start
