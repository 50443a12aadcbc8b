import polars as pl
import pytest
from monitoring.analysers.generated_lookups import (
    BASE32,
    BASE64,
    HEX,
    LETTERS,
    WORDS,
    asked,
    baseline_with,
    browsing,
    found_by,
    hunted,
    in_pieces,
    other_domains,
    phrases,
    recorded,
    texts,
    together,
    worst,
)
from monitoring.traffic import CAMERA, PLUG, T1

from botsieve.features.context.devices import Devices
from botsieve.monitoring.analysers.dns_tunnels import DnsTunnels
from botsieve.monitoring.behaviours import Severity
from botsieve.monitoring.lookups import lookups_of

TOOLS = {
    "short labels": texts(280, BASE32, 8),
    "short letters": texts(280, LETTERS, 10),
    "uneven": texts(280, BASE32, 10, 40),
    "hex": texts(280, HEX, 32),
    "base64": [f"{text[:60]}.{text[60:]}.t" for text in texts(280, BASE64, 120)],
    "counter": [f"{n}.poll" for n in range(280)],
    "empty label": [f"{text}." for text in texts(280, HEX, 20)],
}


def under(domain, parts):
    return [f"{part}.{domain}" for part in parts]


def one_address(_):
    return "203.0.113.7"


@pytest.mark.parametrize("every", [0.2, 20, 300])
@pytest.mark.parametrize("tool", TOOLS)
def test_a_generated_tunnel_is_found_at_any_speed_also_on_a_computer(tool, every):
    for domain, usual in ("example.co.uk", []), ("example.duckdns.org", [browsing()]):
        tunnel = asked(under(domain, TOOLS[tool]), every, start=T1 + 30)
        found = found_by(DnsTunnels, tunnel, *usual).filter(severity=Severity.HIGH)
        assert set(found["contact"]) == {domain}
        assert found.height > 100


@pytest.mark.parametrize("outcome", [{"answer": one_address}, {"code": 3}])
def test_data_in_address_queries_is_found_whatever_the_answer(outcome):
    names = under("example.net", TOOLS["hex"])
    assert worst(DnsTunnels, asked(names, 300, **outcome)) == Severity.HIGH
    fast = asked(names, 0.5, start=T1 + 20_000, **outcome)
    assert worst(DnsTunnels, fast, browsing()) == Severity.HIGH


def test_a_tunnel_is_one_incident_that_names_its_domain():
    (alert,) = hunted(asked(under("example.net", texts(200, HEX, 60)), 1))
    assert (alert.behaviour, alert.severity, alert.address) == ("dns-tunnel", Severity.HIGH, CAMERA)
    assert "different names under example.net in 3 minutes" in alert.reason
    assert alert.flows > 160


def test_a_tunnel_needs_no_domain():
    (alert,) = hunted(asked([f"tunnel.{text}" for text in texts(200, HEX, 34)], 1))
    assert "in no domain" in alert.reason


def test_long_names_are_found_behind_a_resolver():
    tunnel = asked(under("example.net", TOOLS["base64"][:60]), 20, start=T1 + 600)
    assert worst(DnsTunnels, browsing(2000, 1), tunnel) == Severity.HIGH


def hashes(count, pattern, length=32):
    return [pattern.format(text) for text in texts(count, HEX, length)]


def addresses(count):
    return [f"{n % 251}.{n // 251}.51.198" for n in range(count)]


CLEAN = {
    "advertisers' frames": lambda: [
        browsing(), asked(hashes(300, "{}.frame.example.com"), 240, start=T1 + 1)
    ],
    "frames that come alone": lambda: [
        browsing(), asked(hashes(300, "{}.example.com"), 240, start=T1 + 99, answer=one_address)
    ],
    "a video pool": lambda: [
        other_domains(20),
        asked(hashes(900, "r3---sn-{}.example.com", 8), 60, answer=lambda n: f"192.0.2.{n % 250}")
    ],
    "hosts that are asked for again": lambda: [asked(hashes(60, "{}.example.com", 8) * 20, 60)],
    "a blocklist": lambda: [
        other_domains(20), asked(under("list.example.org", addresses(3000)), 0.1, code=3)
    ],
    "a virus scanner": lambda: [
        other_domains(20),
        asked(hashes(900, "{}.rep.example.com", 64), 0.1, answer=lambda _: "127.0.0.16")
    ],
    "a web filter": lambda: [
        browsing(), asked(hashes(300, "{}.example.com", 120), 240, start=T1 + 1)
    ],
    "a browser's probes": lambda: [asked(under("example.org", texts(300, LETTERS, 7, 15)), 200)],
    "a search domain": lambda: [
        browsing(), asked(under("com.corp.example.org", phrases(900)), 1, start=T1 + 9000, code=3)
    ],
    "a resolver": lambda: [browsing(3000, 0.5), asked(hashes(3000, "{}.example.com"), 0.5)],
}  # fmt: skip


@pytest.mark.parametrize("case", CLEAN)
def test_generated_names_of_healthy_networks_are_low_at_most(case):
    assert worst(DnsTunnels, *CLEAN[case]()) <= Severity.LOW


def numbers(count, labels):
    return [".".join(map(str, bytes.fromhex(text))) for text in texts(count, HEX, 2 * labels)]


def any_address(n):
    return f"192.0.2.{n % 250}"


# A day of each, at a name a minute.
IMITATIONS = {
    "a list's answers": (texts(1440, HEX, 56), lambda _: "127.0.0.2"),
    "a pool's answers": (texts(1440, HEX, 16, 22), any_address),
    "reversed addresses": (numbers(1440, 4), one_address),
    "decimal labels": (numbers(1440, 12), one_address),
    "words": (["-".join(WORDS[int(c, 16)] for c in t) for t in texts(1440, HEX, 6)], one_address),
    "a browser's probes": (texts(1440, LETTERS, 7, 15), None),
}


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    return baseline_with(tmp_path_factory.mktemp("clean"), ["api.maker.example.com"] * 90)


@pytest.mark.parametrize("case", IMITATIONS)
def test_what_a_sender_can_imitate_excuses_no_fixed_function_device(baseline, case):
    parts, answer = IMITATIONS[case]
    tunnel = asked(under("example.net", parts), 60, answer=answer)
    assert worst(DnsTunnels, tunnel, other_domains(5)) == Severity.HIGH
    assert worst(DnsTunnels, tunnel, other_domains(50), baseline=baseline) == Severity.HIGH


def test_a_resolver_and_a_makers_pool_keep_their_excuses(baseline):
    assert worst(DnsTunnels, *CLEAN["a resolver"](), baseline=baseline) <= Severity.LOW
    pool = asked(under("example.com", texts(1440, HEX, 16)), 60, answer=any_address)
    assert worst(DnsTunnels, pool, baseline=baseline) <= Severity.LOW


def test_one_answer_of_a_list_excuses_no_later_names():
    tunnel = asked(
        under("example.net", texts(200, HEX, 56)), 60,
        answer=lambda n: one_address(n) if n else "127.0.0.2",
    )  # fmt: skip
    assert worst(DnsTunnels, tunnel, other_domains(20)) == Severity.HIGH


def test_a_long_name_every_half_hour_is_medium_within_a_day():
    tunnel = asked(under("example.net", texts(48, LETTERS, 50)), 1800, code=0)
    assert worst(DnsTunnels, tunnel, other_domains(5)) == Severity.MEDIUM


@pytest.mark.parametrize("outcome", [{"answer": one_address}, {"code": 3}, {}])
def test_a_connectivity_check_is_nothing(outcome):
    assert not worst(DnsTunnels, asked(hashes(960, "{}.netcheck.example.net"), 900, **outcome))


def test_a_fast_check_is_excused_only_under_a_known_party(baseline):
    def worst_under(domain, parts=TOOLS["hex"]):
        lookups = asked(under(domain, parts), 60, answer=one_address)
        return worst(DnsTunnels, lookups, baseline=baseline)

    assert worst_under("example.com") <= Severity.LOW
    assert worst_under("example.net") == Severity.HIGH
    assert worst_under("example.com", TOOLS["base64"]) == Severity.MEDIUM


def test_reverse_lookups_are_nothing_and_much_data_to_a_list_is_low():
    reverse = under("ip6.arpa", map(".".join, texts(2000, HEX, 32)))
    assert not worst(DnsTunnels, asked(reverse + under("in-addr.arpa", addresses(2000)), 0.1))
    assert worst(DnsTunnels, *CLEAN["a virus scanner"]()) == Severity.LOW


def test_neither_batches_nor_restarts_change_what_is_found():
    names = together(browsing(50), asked(under("example.net", TOOLS["hex"]), 20))
    whole = found_by(DnsTunnels, names)
    assert in_pieces(DnsTunnels, names, 37).equals(whole)
    assert 0 < whole["reason"].count() < whole.height / 10


def test_a_flood_of_names_hides_no_other_devices_tunnel_and_takes_little_room():
    flood = asked([f"a{n}.b{n}.com" for n in range(150_000)], 0.02, device=PLUG)
    tunnel, analyser = asked(under("example.net", TOOLS["hex"][:60]), 50), DnsTunnels()
    found = analyser.observe_lookups(lookups_of(together(flood, tunnel), Devices()))
    assert found["name"].equals(found_by(DnsTunnels, tunnel)["name"])
    assert found.height
    assert sum(array.nbytes for array in analyser.to_stored().arrays.values()) < 500_000


@pytest.mark.parametrize("tool", ["iodine-cname", "dnscat2-txt", "dns2tcp-key", "andiodine-mx"])
def test_real_tunnels_are_found_within_a_minute_and_when_slowed(shared, tool):
    names = recorded(shared / f"data/dns-tunnel/{tool}.dns.jsonl.zst")
    found = found_by(DnsTunnels, names).filter(pl.col("severity") == Severity.HIGH)
    assert found["time"][0] - names["start"][0].timestamp() < 60
    assert worst(DnsTunnels, asked(names["name"][:288], 300), browsing()) == Severity.HIGH


def test_real_lookups_of_popular_sites_are_no_tunnel(shared):
    assert not worst(DnsTunnels, recorded(shared / "data/dns-tunnel/normal_00043.dns.jsonl.zst"))


@pytest.mark.filterwarnings("error")
def test_odd_names_fail_no_analyser_and_hide_no_tunnel():
    odd = ["host", ".com", "a..b", "..a", "-", "\0.\0", "é.例え.jp", "{}.%s", "x" * 300, "*.ck"]
    assert not hunted(asked(odd[:1], 1))
    tunnel = under("example.net", (f"é\0{text}" for text in TOOLS["hex"]))
    assert [alert.behaviour for alert in hunted(asked(odd + tunnel, 1))] == ["dns-tunnel"]
