import pytest

from botsieve.errors import InputError
from botsieve.watching.settings import WatchSettings, settings_of


@pytest.mark.parametrize("name", WatchSettings.model_fields)
def test_no_setting_holds_a_nul(tmp_path, name):
    (path := tmp_path / "watch.toml").write_text(f'{name} = "~secret\\u0000"')
    with pytest.raises(InputError, match=f"'{name}': ") as refusal:
        settings_of(path, {})
    assert "secret" not in str(refusal.value)
