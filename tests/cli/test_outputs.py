"""No command writes over what it reads."""

import pytest
from flows import writers
from flows.writers import invent

from botsieve.errors import InputError
from botsieve.storage import archive
from botsieve.storage.files import check_writable

MODEL = "tests/released/format-1/flows.botsieve"


@pytest.fixture
def logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "logs/day").mkdir(parents=True)
    for name in "conn.log", "day/conn.log":
        (tmp_path / "logs" / name).write_text(writers.zeek_tsv(invent(30)))
    (tmp_path / "logs/dhcp.log").write_text("#separator \\x09\n#fields\tts\tuid\tmac\n1\tC\t-\n")
    (tmp_path / "logs/flows.csv").write_text(writers.argus(invent(30)))
    return tmp_path / "logs"


@pytest.mark.parametrize(
    "given",
    [
        "logs",
        "logs/day/",
        "logs=benign",
        "logs/*/*.log",
        "lo*=mirai",
        "**/conn.log",
        "~/logs",
        "linked",
    ],
)
def test_an_input_is_found_however_it_is_named(logs, given, monkeypatch):
    monkeypatch.setenv("HOME", str(logs.parent))
    (logs.parent / "linked").mkdir()
    (logs.parent / "linked/current").symlink_to(logs / "day")
    with pytest.raises(InputError, match="also an input"):
        check_writable("logs/day/conn.log", inputs=[None, [given]])
    check_writable("logs/day/new.html", inputs=[given])


def test_an_earlier_output_of_the_same_kind_may_be_replaced(logs):
    archive.write(model := logs / "site.botsieve", "model", archive.Stored())
    check_writable(model, inputs=[logs], is_model=True)
    for inputs, is_model in ([logs], False), ([logs, model], True):
        with pytest.raises(InputError, match="also an input"):
            check_writable(model, inputs=inputs, is_model=is_model)


@pytest.mark.parametrize(
    "command",
    [
        "detect MODEL logs --report logs/conn.log",
        "detect MODEL logs/*.csv --scores logs/flows.csv",
        "train logs=benign --out logs/dhcp.log",
        "simulate logs=benign --report logs/day/conn.log",
        "simulate logs=benign --out logs/dhcp.log",
        "inspect logs --export logs/flows.csv",
    ],
)
def test_a_command_refuses_before_it_writes(logs, cli, command, pytestconfig):
    words = [pytestconfig.rootpath / MODEL if w == "MODEL" else w for w in command.split()]
    before = (logs.parent / words[-1]).read_bytes()
    assert "also an input" in cli(*words, status=2).stderr
    assert (logs.parent / words[-1]).read_bytes() == before


def test_a_report_in_the_input_folder_is_written_again(logs, cli, pytestconfig):
    for site in "first-site", "second-site":
        written = "--site", site, "--report", "logs/report.html"
        cli("detect", pytestconfig.rootpath / MODEL, "logs", *written)
        assert site in (logs / "report.html").read_text()
