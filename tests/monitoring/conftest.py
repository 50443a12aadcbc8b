import pytest
from monitoring.traffic import T0, learnt, usual, write


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """A baseline of a day of the camera and the plug."""
    folder = tmp_path_factory.mktemp("clean")
    learnt(write(folder / "conn.log", usual(T0))).save(folder / "site.botsieve")
    return folder / "site.botsieve"
