import pytest
from console.fleet.generated_fleet import build
from deployment.conftest import rig  # noqa: F401

from botsieve.storage.locks import waiting_for


@pytest.fixture
def state(tmp_path):
    """In place of a site's folder, for the fixtures `console` and `visitor`."""
    folder = build(tmp_path / "fed", 1000)
    with waiting_for(folder.serving):  # as a running coordinator holds it
        yield folder.path
