import pytest
from flower_app.memory_grid import MemoryGrid
from flwr.supercore.task_identity import TaskIdentity

from botsieve.flower_app import mail


@pytest.fixture
def grid(monkeypatch):
    """Flower makes messages only inside a run, and has no public way to pretend one."""
    for name in "run_id", "node_id", "task_id":
        monkeypatch.setattr(TaskIdentity, f"_{name}", 1)
    monkeypatch.setattr(mail, "POLL_SECONDS", 0.001)
    yield (made := MemoryGrid())
    made.ended.set()
