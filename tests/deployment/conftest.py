import os
from random import Random
from types import SimpleNamespace

import pytest
from deployment.rig import Rig

from botsieve.deployment import enrolling, learning, quorum, serving
from botsieve.gateway import answering
from botsieve.models.network.perceptron import single_threaded_blas
from botsieve.transport.https import protocol

SEED = int(os.environ.get("FEDERATION_SEED", 0))


@pytest.fixture
def rig(tmp_path, monkeypatch):
    """Its threads pause less and train fewer rounds than a deployment. Its processes do not.

    The secret seed is the same each time, so that a failure can be repeated.
    """
    monkeypatch.setattr(learning, "secrets", SimpleNamespace(randbits=Random(SEED).getrandbits))
    monkeypatch.setattr(protocol, "HOLD_SECONDS", 0.5)
    monkeypatch.setattr(answering, "LONGEST_RETRY_SECONDS", 0.1)
    monkeypatch.setattr(quorum, "GATHER_SECONDS", 0.1)
    monkeypatch.setattr(enrolling, "PAUSE_SECONDS", 0.2)
    monkeypatch.setattr(serving, "TICK_SECONDS", 0.05)
    monkeypatch.setattr(learning, "ROUNDS_FOR_NEWCOMERS", 8)
    monkeypatch.setattr(learning, "ROUNDS_FOR_CHANGES", 3)
    with single_threaded_blas():
        made = Rig(tmp_path)
        yield made
        made.close()
