import pytest

from botsieve.console.access import Access
from botsieve.errors import InputError


@pytest.mark.parametrize(
    ("listen", "options", "url"),
    [
        (8000, {}, "http://127.0.0.1:8000/"),
        ("LocalHost:81", {}, "http://127.0.0.1:81/"),
        ("[::1]:81", {}, "http://[::1]:81/"),
        ("0.0.0.0:81", {"certificate": "c"}, "https://127.0.0.1:81/"),
        (
            "0.0.0.0:81",
            {"certificate": "c", "host_names": "Box.example"},
            "https://box.example:81/",
        ),
        ("0.0.0.0:81", {"proxy": "https://Box.example:443/"}, "https://box.example/"),
        ("0.0.0.0:81", {"proxy": "http://127.0.0.1:82"}, "http://127.0.0.1:82/"),
    ],
)
def test_where_it_is(listen, options, url):
    assert Access.parse(listen, **options).url == url


@pytest.mark.parametrize(
    ("listen", "options", "cause"),
    [
        *((at, {}, "in the clear") for at in ("0.0.0.0:81", "[::]:81", "192.0.2.1:81")),
        *((at, {}, "PORT or") for at in ("", ":81", "70000", "-1", "box:81", "[::1]", "81/a", "٨")),
        (81, {"key": "k"}, "no certificate"),
        (81, {"host_names": ["box:81"]}, "without a port"),
        (81, {"host_names": [""]}, "without a port"),
        *(
            ("0.0.0.0:81", {"proxy": url}, "proxy must")
            for url in ("http://box.example", "box.example", "https://box/a", "https://u:hush@box")
        ),
    ],
)
def test_what_is_refused(listen, options, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        Access.parse(listen, **options)
    assert "hush" not in str(refusal.value)


def test_only_addresses_and_stated_names_are_answered():
    access = Access.parse(81, host_names=["box"], proxy="https://front.example")
    own = ["localhost:81", "127.0.0.1:9", "[::1]:81", "BOX", "front.example"]
    others = ["", "evil.test", "localhost.evil.test", "127.0.0.1.evil.test", "box@evil.test", "[x"]
    assert [host for host in own + others if access.answers_to(host)] == own
