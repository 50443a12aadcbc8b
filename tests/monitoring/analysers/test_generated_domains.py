import polars as pl
import pytest
from monitoring.analysers.generated_lookups import (
    HEX,
    LETTERS,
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
from monitoring.traffic import DAY, PLUG, T1

from botsieve.features.context.domains import domain_of, domains_of, suffix_list
from botsieve.monitoring.analysers.generated_domains import GeneratedDomains
from botsieve.monitoring.behaviours import Severity


def ending(suffix, labels):
    return [f"{label}.{suffix}" for label in labels]


RANDOM = {
    "letters": ending("com", texts(200, LETTERS, 12)),
    "short": ending("ws", texts(200, LETTERS, 6, 10)),
    "hex": ending("co.uk", texts(200, HEX, 32)),
    "short hex": ending("net", texts(200, HEX, 8)),
    "letters and digits": ending("org", texts(200, LETTERS + "0123456789", 14, 26)),
    "dynamic DNS": ending("ddns.net", texts(200, LETTERS, 8, 16)),
    "another root": ending("geek", texts(200, LETTERS, 16)),
}


@pytest.mark.parametrize("code", [3, None])
@pytest.mark.parametrize("family", RANDOM)
def test_random_domains_are_found_with_or_without_answers(family, code):
    assert worst(GeneratedDomains, asked(RANDOM[family], 300, code=code)) == Severity.HIGH
    burst = asked(RANDOM[family], 2, start=T1 + 40_000, code=code)
    assert worst(GeneratedDomains, burst, browsing(code=code and 0)) >= Severity.MEDIUM


def test_domains_of_words_are_found_by_their_failures():
    names = ending("net", phrases(200, seed=9))
    assert worst(GeneratedDomains, asked(names, 300, code=3)) == Severity.HIGH
    burst = asked(names, 2, start=T1 + 40_000, code=3)
    assert worst(GeneratedDomains, burst, browsing(code=0)) >= Severity.MEDIUM


@pytest.mark.parametrize("every", [0.5, 600])
def test_a_host_before_the_words_excuses_no_fixed_function_device(tmp_path, every):
    bot = asked([f"www.{label}.net" for label in phrases(144, seed=9)], every, code=3)
    assert worst(GeneratedDomains, bot, other_domains(5, code=0)) == Severity.HIGH
    baseline, own = baseline_with(tmp_path, ["api.example.com"]), other_domains(50, code=0)
    assert worst(GeneratedDomains, bot, own, baseline=baseline) == Severity.HIGH
    assert not worst(GeneratedDomains, bot, own)


def test_an_outage_of_a_devices_known_domains_is_nothing(tmp_path):
    outage = other_domains(30, code=3)
    baseline = baseline_with(tmp_path, outage["name"][:30])
    assert not worst(GeneratedDomains, outage, baseline=baseline)


@pytest.mark.parametrize("code", [3, None])
def test_a_few_a_day_are_enough_on_a_quiet_device(code):
    names = [name for name in RANDOM["letters"][:6] for _ in range(24)]
    assert worst(GeneratedDomains, asked(names, DAY / 72, code=code)) == Severity.MEDIUM


def test_all_of_a_devices_domains_are_one_incident_that_says_whether_any_exists():
    names = RANDOM["letters"]
    (alert,) = hunted(asked(names[:50], 1, code=3), asked(names[50:51], 1, start=T1 + 50, code=0))
    assert (alert.behaviour, alert.severity) == ("generated-domains", Severity.HIGH)
    assert f"such as {names[50]}; 50 did not exist, and 1 did" in alert.reason
    assert alert.flows > 45


CLEAN = {
    "dead domains": lambda: [asked(["xq7p2p.net", "zkdvrcms.com", "wpad.lan"] * 900, 30, code=3)],
    "an outage": lambda: [browsing(code=3)],
    "an outage without answers": lambda: [browsing()],
    "typing errors": lambda: [
        browsing(code=0), asked(ending("com", phrases(30, seed=8)), 2000, code=3)
    ],
    "a browser's probes": lambda: [
        asked([text + end for text in texts(99, LETTERS, 7, 15)], 200, code=3)
        for end in ("", ".lan", ".office", ".attic", ".example.org")
    ],
    "a CDN": lambda: [asked(ending("cloudfront.net", texts(200, LETTERS + HEX, 14)), 60)],
    "a mail server": lambda: [asked(RANDOM["letters"], 60, code=3, query_type=15)],
}  # fmt: skip


@pytest.mark.parametrize("case", CLEAN)
def test_generated_failures_of_healthy_devices_are_nothing(case):
    assert not worst(GeneratedDomains, *CLEAN[case]())


def test_neither_batches_nor_restarts_change_what_is_found():
    names = together(browsing(50, code=0), asked(RANDOM["letters"], 20, code=3))
    whole = found_by(GeneratedDomains, names)
    assert whole.height > 150
    assert in_pieces(GeneratedDomains, names, 37).equals(whole)


def test_a_flood_of_domains_makes_no_other_devices_dead_domain_new_again():
    flood = asked([f"b{n}.com" for n in range(100_000)], 0.03, device=PLUG, code=0)
    assert not worst(GeneratedDomains, flood, asked(RANDOM["letters"][:1] * 10, 300, code=3))


def test_a_real_bot_is_found_and_popular_sites_are_not(shared):
    bot = recorded(shared / "data/stratosphere/tinba.dns.jsonl.zst")
    assert found_by(GeneratedDomains, bot).height > 0.9 * bot.height
    assert worst(GeneratedDomains, asked(bot["name"][:288], 300)) == Severity.HIGH
    sites = recorded(shared / "data/dns-tunnel/normal_00043.dns.jsonl.zst")
    assert not worst(GeneratedDomains, sites)


def test_the_quick_way_to_a_domain_agrees_with_the_list_on_every_rule():
    rules = [line.lstrip("*!.") for line in suffix_list().splitlines() if "/" not in line]
    rules += [rule.encode("idna").decode() for rule in rules if not rule.isascii()]
    names = [f"{before}{rule}" for rule in rules if rule for before in ("", "a.", "a.b.c.")]
    names += ["host", "a..b.example.com", "a..b.example.co.uk", "a..com"]
    assert domains_of(pl.Series(names)).to_list() == [domain_of(name) for name in names]
