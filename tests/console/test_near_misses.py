"""A secret, a host's name and an origin must each match as a whole."""

from botsieve.console.access import Access
from botsieve.console.login import Login


def test_only_the_whole_secret_opens_a_session(tmp_path):
    login = Login(tmp_path)
    secret = login.secret_file.read_text().strip()
    near = "", " ", secret[:1], secret[:-1], secret[1:], secret + "x", secret.swapcase()
    assert [login.enter("client", guess) for guess in near] == [None] * len(near)
    assert login.session(login.enter("client", f" {secret}\n"))


def test_a_name_that_ends_in_a_stated_one_is_not_answered():
    access = Access.parse(81, host_names=["box.example"], proxy="https://front.example")
    own = ["localhost", "box.example", "front.example"]
    near = [prefix + name for name in own for prefix in ("x", "x.")]
    assert [host for host in own + near if access.answers_to(host)] == own


def test_an_origin_that_begins_with_the_consoles_is_foreign():
    access = Access.parse(81, proxy="https://front.example")
    own = ["http://127.0.0.1:81", "https://front.example"]
    near = [origin + ending for origin in own for ending in ("0", ".evil.test", "@evil.test")]
    near += ["https://127.0.0.1:81", "http://front.example", "http://127.0.0.1", ""]
    assert [origin for origin in own + near if access.is_own(origin, "127.0.0.1:81")] == own
