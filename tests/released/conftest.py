import gzip
import json
import shutil
from pathlib import Path

import pytest
from deployment.conftest import rig  # noqa: F401

FORMAT_1 = Path(__file__).parent / "format-1"


@pytest.fixture
def held(tmp_path, monkeypatch):
    """A copy of what a user of the first release holds, as the working folder."""
    monkeypatch.chdir(shutil.copytree(FORMAT_1, tmp_path / "held"))
    return Path()


@pytest.fixture(scope="session")
def recorded():
    return json.loads(gzip.decompress((FORMAT_1 / "recorded.json.gz").read_bytes()))
