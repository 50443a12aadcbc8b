import re
import shutil
import subprocess
import time

import pytest

from botsieve.deployment import learning
from botsieve.deployment.folder import Folder
from botsieve.deployment.status import status
from botsieve.storage.reloading import stamp


def everything_in(folder):
    return folder.stat().st_mtime_ns, {path: stamp(path) for path in folder.rglob("*")}


@pytest.fixture
def training(rig, monkeypatch):
    monkeypatch.setattr(learning, "ROUNDS_FOR_NEWCOMERS", 10**6)
    rig.serve(min_sites=2)
    for site in "ab":
        rig.join(site)
    rig.until_more_rounds()
    return rig


@pytest.mark.slow
def test_nothing_is_written_while_the_lock_is_held(training):
    for _ in range(10):
        with Folder(training.folder).changing():
            before = everything_in(training.folder)
            time.sleep(0.1)
            assert everything_in(training.folder) == before
        training.until_more_rounds(1)


def test_a_coordinator_that_starts_waits_for_the_lock(rig):
    (rig.folder / "server.pem").unlink()
    with Folder(rig.folder).changing():
        before = everything_in(rig.folder)
        rig.serve()
        time.sleep(0.5)
        assert everything_in(rig.folder) == before
    rig.until((rig.folder / "server.pem").exists)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("flock"), reason="needs flock")
def test_the_manuals_backup_is_whole_during_training_and_resumes(training, pytestconfig, tmp_path):
    manual = (pytestconfig.rootpath / "docs/federation.md").read_text()
    command = re.sub(r"\bfed\b", "federation", re.search(r"^.*flock .*$", manual, re.M)[0])
    for number in range(10):
        done = subprocess.run(command, shell=True, cwd=training.root, capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")
        (restored := tmp_path / f"restored-{number}").mkdir()
        subprocess.run(["tar", "xzf", tmp_path / "federation.tar.gz"], cwd=restored, check=True)
        folder = Folder(restored / "federation")
        assert not list(restored.rglob("*.tmp"))
        assert (
            learning.Learning(folder, folder.read_roster()).round == status(folder.path).round > 0
        )
        training.until_more_rounds(1)

    training.halt()
    shutil.rmtree(training.folder)
    folder.path.rename(training.folder)
    backed_up = training.status.round
    training.train(2, min_sites=2)
    assert [site.last_round for site in training.status.sites] == [backed_up + 2] * 2
