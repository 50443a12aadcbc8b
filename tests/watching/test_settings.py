import pytest

from botsieve.errors import InputError, InputWarning
from botsieve.watching.settings import settings_of

SECRET = "ntfys://user:hunter2@127.0.0.1/topic"


def saved(tmp_path, text, mode=0o600):
    (path := tmp_path / "site.toml").write_text(text)
    path.chmod(mode)
    return path


def test_keys_as_people_spell_them_and_paths_beside_the_file(tmp_path):
    text = '\ufeffInputs = "logs"\nhome-net = ["10.0.0.0/8"]\nstate = "/var/s"\n'
    text += "console = 9000\nnetflow = 2055"
    settings = settings_of(saved(tmp_path, text), {})
    assert (settings.input, str(settings.state)) == ((str(tmp_path / "logs"),), "/var/s")
    assert (settings.home_net, settings.console, settings.netflow) == (
        ("10.0.0.0/8",),
        "9000",
        "2055",
    )


def test_an_option_replaces_the_files_and_one_not_given_does_not(tmp_path):
    path = saved(tmp_path, f'site = "a"\nsilence = 5\nnotify = "{SECRET}"')
    settings = settings_of(path, {"site": "b", "silence": 0, "notify": None, "console": "off"})
    assert (settings.site, settings.silence, settings.console) == ("b", 0, False)
    assert settings.notify == (SECRET,) and "hunter2" not in repr(settings)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f'notfy = "{SECRET}"', "no setting 'notfy'. Did you mean 'notify'"),
        (f'notify = [["{SECRET}"]]', "'notify': expected a valid string"),
        (f"notify = {SECRET}", "UTF-8 TOML.*line 1"),
        (f'notify = "{SECRET}"\nNOTIFY = "x"', "twice"),
        (f'notify_severity = "{SECRET}"', "'notify_severity': expected 'info'"),
        ("silence = -1", "'silence'"),
    ],
)
def test_an_error_names_the_setting_and_shows_no_secret(tmp_path, text, words):
    with pytest.raises(InputError, match=words) as raised:
        settings_of(saved(tmp_path, text), {})
    assert "site.toml" in str(raised.value) and "hunter2" not in str(raised.value)


def test_secrets_that_anyone_can_read_are_warned_of(tmp_path):
    with pytest.warns(InputWarning, match="Anyone on this machine"):
        settings_of(saved(tmp_path, f'notify = "{SECRET}"', 0o644), {})
