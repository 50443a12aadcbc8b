"""A federation that ran on Flower's protocol goes on over HTTPS, from the same files."""

import http.client
import shutil
import ssl
from base64 import b64encode
from pathlib import Path

import pytest
from deployment.rig import PATIENCE

import botsieve
from botsieve.deployment.documents import Invitation
from botsieve.transport import keys


@pytest.fixture
def old(rig):
    shutil.copytree(Path(__file__).parent / "0.2.0-federation", rig.root, dirs_exist_ok=True)
    for path in rig.folder / "settings.json", *rig.root.glob("*.invite"):
        path.write_text(path.read_text().replace('"port": 8443', f'"port": {rig.port}'))
    return rig


@pytest.mark.slow
def test_it_resumes_with_its_folder_and_invitations(old):
    assert old.status.round == 1
    old.join("plant-1"), old.join("plant-2")
    refused = old.join("revoked")
    serving = old.serve(rounds=2, min_sites=2)
    with pytest.raises(botsieve.InputError, match="unknown or revoked"):
        refused.result(PATIENCE)
    serving.result(PATIENCE)
    assert [site.last_round for site in old.status.sites] == [3, 3, None]
    assert old.kept_model("plant-1") == old.kept_model("plant-2") == old.model.read_bytes()


@pytest.mark.slow
def test_both_ends_say_that_a_gateway_must_be_upgraded(old, caplog):
    invited = Invitation.read(old.invitation("plant-1"))
    old.serve(min_sites=2)
    old.until(lambda: old.status.activity.startswith("waiting"))
    trust = ssl.create_default_context(cadata=invited.authority)
    gateway = http.client.HTTPSConnection(invited.host, invited.port, context=trust)
    key = b64encode(keys.public_pem(keys.load_key(invited.key)).encode())
    gateway.request("POST", "/v1/fleet/activate-node", b"call", {"flwr-public-key": key})
    answer = gateway.getresponse()
    assert answer.status == 426 and b"upgrade botsieve here" in answer.read(200)
    old.until(lambda: "must be upgraded" in old.site("plant-1").reason)
    assert "plant-1: it runs botsieve 0.2.0" in caplog.text
    old.join("plant-1")
    old.until(lambda: old.site("plant-1").online)
    assert "upgraded" not in old.site("plant-1").reason
