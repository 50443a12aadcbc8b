"""The operator's commands, with good input and bad."""

import json
import shutil
import subprocess
import sys

import pytest

from botsieve.deployment import admin
from botsieve.deployment.documents import FederationSettings, Invitation
from botsieve.deployment.status import SiteStatus, Status, status
from botsieve.errors import InputError
from botsieve.federation.approvals.objections import Dispute
from botsieve.reports.federation import write_status


def test_setting_up_leaves_secrets_to_their_owner(tmp_path, cli):
    folder, invitation = tmp_path / "new/federation", tmp_path / "plant.invite"
    cli("federation", "init", folder, "--host", "Fed.Example.org.", "--port", 9443, umask=0)
    cli("federation", "invite", folder, "plant-1", "--out", invitation, umask=0)
    assert {path.stat().st_mode & 0o077 for path in (folder, invitation, *folder.iterdir())} == {0}
    invited = Invitation.read(invitation)
    assert invited.address == "fed.example.org:9443"
    secret_line = invited.key.splitlines()[1]
    assert not any(secret_line in path.read_text() for path in folder.iterdir())
    assert "PRIVATE" not in invited.authority
    cli("federation", "revoke", folder, "plant-1")
    found = json.loads(cli("federation", "status", folder, "--json").stdout)
    assert (found["round"], found["running"]) == (0, False)
    assert [(s["name"], s["flagged"], s["revoked"]) for s in found["sites"]] == [
        ("plant-1", False, True)
    ]
    assert "revoked on" in cli("federation", "status", folder).stdout
    assert (
        "None is finished" in cli("federation", "rollback", folder, "--round", 1, status=2).stderr
    )


def test_status_imports_neither_a_server_nor_numpy():
    code = "import sys, botsieve.deployment.status; print({'uvicorn', 'numpy'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("host", "listen"), [("localhost", "127.0.0.1"), ("[::1]", "::1"), ("192.0.2.7", "")]
)
def test_a_loopback_name_binds_loopback_alone(tmp_path, host, listen):
    admin.init(tmp_path, host, 1)
    assert FederationSettings.read(tmp_path / "settings.json").listen == listen


@pytest.mark.parametrize(
    ("host", "port"),
    [("https://a.org", 1), ("a.org:443", 1), ("0.0.0.0", 1), ("", 1), ("a b", 1), ("a", 65536)],
)
def test_an_address_that_cannot_be_dialled_is_refused(tmp_path, host, port):
    with pytest.raises(InputError, match="must be"):
        admin.init(tmp_path / "federation", host, port)
    assert not list(tmp_path.iterdir())


def test_no_mistake_costs_a_key(rig):
    first = rig.invitation("a")
    before = {path: path.read_bytes() for path in (first, *rig.folder.iterdir())}
    mistakes = [
        (admin.init, (rig.folder, "localhost", 1), "already holds"),
        (admin.invite, (rig.folder, "A", rig.root / "again"), "already invited"),
        (admin.invite, (rig.folder, "b", first), "already exists"),
        (admin.invite, (rig.folder, "b", rig.folder / "authority.pem"), "already exists"),
        (admin.invite, (rig.folder, "b", rig.root / "absent/b"), "does not exist"),
        (admin.invite, (rig.folder, "../b", rig.root / "b"), "name must be"),
        (admin.invite, (rig.folder, "b\n", rig.root / "b"), "name must be"),
        (admin.invite, (rig.root, "b", rig.root / "b"), "holds no federation"),
        (admin.revoke, (rig.folder, "b"), "No site is called 'b'"),
        (write_status, (Status(), rig.folder / "sites.json", rig.folder), "also an input"),
    ]
    for command, arguments, complaint in mistakes:
        with pytest.raises(InputError, match=complaint):
            command(*arguments)
    assert {path: path.read_bytes() for path in (first, *rig.folder.iterdir())} == before


def test_only_the_folders_owner_changes_it(rig, monkeypatch):
    rig.invitation("a")
    monkeypatch.setattr("os.geteuid", lambda: rig.folder.stat().st_uid + 1)
    with pytest.raises(InputError, match="Run this as that user"):
        admin.revoke(rig.folder, "a")


def test_a_status_file_of_a_later_release_is_refused_and_a_damaged_one_is_not(rig):
    (rig.folder / "status.json").write_text('{"botsieve": "status", "version": 2}')
    with pytest.raises(InputError, match=r"status\.json has format version 2.*Upgrade botsieve"):
        status(rig.folder)
    (rig.folder / "status.json").write_text('{"botsieve": "sta')
    assert status(rig.folder).round == 0


def test_invitations_made_at_once_are_all_kept(rig):
    for run in [rig.start(lambda n=n: rig.invitation(f"site{n}")) for n in range(8)]:
        run.result()
    assert len(status(rig.folder).sites) == 8


def test_an_invitation_survives_an_editor_and_damage_never_prints_its_key(rig):
    path = rig.invitation("a")
    text, invited = path.read_text(), Invitation.read(path)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert Invitation.read(path) == invited
    for damaged, complaint in [
        (text[:-30], "is damaged"),
        (text.replace('"host"', '"hots"'), "host: Field required"),
        (text.replace('"version": 1', '"version": 2'), "Upgrade botsieve"),
        ("[]", "not a botsieve invitation"),
    ]:
        path.write_text(damaged)
        with pytest.raises(InputError, match=complaint) as caught:
            Invitation.read(path)
        assert "KEY" not in str(caught.value)


def test_the_page_shows_what_sites_say_as_text_and_fits_a_phone(tmp_path):
    from playwright.sync_api import sync_playwright

    hostile = "<img src=x onerror=alert(1)>"
    sites = [
        SiteStatus(name="calm", online=True, weight=1, rows=12345, reason="kept"),
        SiteStatus(name="liar", online=True, flagged=True, reason=hostile, classes=[hostile]),
        SiteStatus(name="n" * 64, revoked=True, classes=["c" * 256]),
    ]
    dispute = Dispute(classes=("benign", hostile), sites=(("calm",), ("liar",)))
    page_file = tmp_path / "status.html"
    write_status(Status(round=7, sites=sites, disputes=[dispute]), page_file, tmp_path)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(page_file.as_uri())
        assert page.locator("img").count() == 0
        liar, calm, _ = (r.locator("td").all_inner_texts() for r in page.locator("tbody tr").all())
        assert liar == ["liar", "online, flagged", "never", "0", "0.000", hostile, hostile]
        assert calm[:5] == ["calm", "online", "never", "12,345", "1.000"]
        assert f"benign at calm (as in the model) is {hostile} at liar" in page.inner_text("main")
        for width in 1280, 390:
            page.set_viewport_size({"width": width, "height": 800})
            boxes = [cell.bounding_box() for cell in page.locator("td:visible").all()]
            assert max(box["x"] + box["width"] for box in boxes) <= width


@pytest.mark.parametrize(
    ("kind", "key", "value"),
    [
        (FederationSettings, "host", "f\u00e9d.example.org"),
        (FederationSettings, "listen", "fe80::1%\ud800"),
        (Invitation, "host", "a" * 64 + ".org"),
        (Invitation, "site", "a b"),
        (Invitation, "key", "\ud800"),
    ],
)
def test_a_file_that_was_edited_wrongly_is_refused_by_field(rig, kind, key, value):
    path = rig.invitation("a") if kind is Invitation else rig.folder / "settings.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {key: value}))
    with pytest.raises(InputError, match=rf"{path.name} is damaged \({key}: "):
        kind.read(path)


def test_a_host_may_be_edited_in_any_spelling(rig):
    path = rig.invitation("a")
    path.write_text(path.read_text().replace("127.0.0.1", "Fed.Example.ORG."))
    assert Invitation.read(path).host == "fed.example.org"
