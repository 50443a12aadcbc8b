"""Allow rules and marks that go by a peer's name."""

import json

import pytest
from monitoring.name_records import PROXY, hello, lookup, named, proxied
from monitoring.traffic import CAMERA, PLUG, T1, line

import botsieve
from botsieve.errors import InputError, InputWarning
from botsieve.monitoring.analysers import Analyser, Behaviour
from botsieve.site_state.marks import labelled, read_marks

ONE, TWO = "198.51.100.7", "198.51.100.80"


class Suspicious(Analyser):
    """Of every flow, so that only a rule or a mark can clear one."""

    name, behaviour = "suspicious", Behaviour("suspicious", 1000900, "Suspicious")

    def observe(self, flows):
        return flows


class OfLookups(Analyser):
    name, behaviour = "of-lookups", Behaviour("odd-lookup", 1000901, "Odd lookup")

    def observe_lookups(self, lookups):
        return lookups.with_columns(contact=lookups["device"])


def direct(at, name, server=ONE, device=CAMERA):
    return [line(at + 1, device, server, 443)], [lookup(at, device, name, server)]


def through_proxy(at, name, server=None, device=CAMERA):
    return [line(at, device, PROXY, 3128)], [proxied(at, device, name)] if name else []


def claimed(at, name, server=ONE, device=CAMERA):
    return [line(at, device, server, 443)], [hello(at, device, server, name)]


def only_looked_up(at, name, server=None, device=CAMERA):
    return [line(at, device, "203.0.113.5", 443)], [lookup(at, device, name)]


@pytest.fixture
def run(tmp_path):
    def hunt(*contacts, analysers=Suspicious, rules=None, **options):
        if rules is not None:
            (tmp_path / "allow.toml").write_text(rules and f"[[allow]]\n{rules}")
            options["allow"] = tmp_path / "allow.toml"
        flows, names = ([each for contact in contacts for each in contact[n]] for n in (0, 1))
        traffic = named(tmp_path, flows, names)
        return botsieve.hunt(traffic, analysers=analysers, **options).incidents

    return hunt


@pytest.mark.parametrize("reach", [direct, through_proxy, claimed])
def test_a_rule_covers_a_domain_and_what_lies_below_it(run, reach):
    rule = 'domain = ["*.Maker.Example.", "bücher.example"]'
    assert not run(reach(T1, "maker.example"), reach(T1 + 9, "a.b.maker.example"), rules=rule)
    assert not run(reach(T1, "xn--bcher-kva.example"), rules=rule)
    assert run(reach(T1, "notmaker.example"), rules=rule)
    assert run(reach(T1, "maker.example.evil.example"), rules=rule)


def test_a_false_tls_name_is_not_allowed(run):
    usual, rule = direct(T1, "maker.example"), 'domain = "maker.example"'
    (bare,) = run(usual, claimed(T1 + 9, "maker.example", TWO), rules=rule)
    assert bare.peers[0].address == TWO
    flows, names = direct(T1, "maker.example")
    assert run((flows, [*names, hello(T1 + 1, CAMERA, ONE, "evil.example")]), rules=rule)


@pytest.mark.parametrize("suffix", ["com", "co.uk", "duckdns.org", "amazonaws.com"])
def test_a_shared_domain_covers_nobody_below_it(run, suffix):
    with pytest.warns(InputWarning, match="many owners"):
        assert run(direct(T1, f"evil.{suffix}"), rules=f'domain = "{suffix}"')
    assert not run(direct(T1, f"a.ours.{suffix}"), rules=f'domain = "ours.{suffix}"')


@pytest.mark.parametrize("value", ["https://a.example/b", "198.51.100.7", "a*.example", "*"])
def test_what_is_no_domain_is_refused(run, value):
    with pytest.raises(InputError, match="rule 1, 'domain': expected a domain"):
        run(direct(T1, "a.example"), rules=f'domain = "{value}"')


@pytest.mark.parametrize(
    ("reach", "analyser"),
    [(direct, Suspicious), (through_proxy, Suspicious), (only_looked_up, OfLookups)],
)
def test_a_changed_rule_judges_an_open_incident(run, tmp_path, reach, analyser):
    options = {"state": tmp_path / "state", "analysers": analyser}

    def heard(at, rules):
        found = run(([line(at, PLUG, TWO, 80)], []), rules=rules, **options)
        return [alert.id for alert in found if alert.name == CAMERA]

    (alert,) = run(reach(T1, "api.maker.example"), **options)
    assert heard(T1 + 10, 'domain = "other.example"') == [alert.id]
    assert heard(T1 + 20, 'domain = "maker.example"') == []
    assert heard(T1 + 30, "") == [alert.id]


@pytest.mark.parametrize(
    ("reach", "analyser"),
    [(r, Suspicious) for r in (direct, through_proxy, claimed)] + [(only_looked_up, OfLookups)],
)
def test_a_mark_clears_its_domain_anywhere_and_nothing_else(run, tmp_path, reach, analyser):
    options = {"state": tmp_path / "state", "analysers": analyser}
    (alert,) = run(reach(T1, "api.maker.example"), **options)
    botsieve.mark(alert.id, "benign", tmp_path / "state")
    assert not run(reach(T1 + 100, "eu.maker.example", TWO), **options)
    found = run(reach(T1 + 200, "evil.example"), **options)
    assert [each.peers[0].name for each in found] == ["evil.example"]
    found = run(reach(T1 + 300, "api.maker.example", device=PLUG), **options)
    assert {each.name for each in found} == {CAMERA, PLUG}


@pytest.mark.parametrize(
    ("reach", "other"),
    [
        (direct, lambda at: direct(at, "evil.example")),
        (direct, lambda at: claimed(at, "evil.example")),
        (direct, lambda at: claimed(at, "maker.example", "198.51.100.99")),
        (through_proxy, lambda at: through_proxy(at, "evil.example")),
        (through_proxy, lambda at: through_proxy(at, None)),
    ],
)
def test_the_same_holds_for_the_models_findings(model, tmp_path, reach, other):
    def run(contact, start):
        flows, names = zip(*(contact(start + 300 * n) for n in range(30)), strict=True)
        lines = [each.replace("\t443\t", "\t8883\t") for part in flows for each in part]
        traffic = named(tmp_path, lines, [each for part in names for each in part])
        found = botsieve.detect(model, traffic, state=tmp_path / "state").incidents
        return [alert for alert in found if "baseline" in alert.parts]

    (alert,) = run(lambda at: reach(at, "maker.example"), T1)
    botsieve.mark(alert.id, "benign", tmp_path / "state")
    assert not run(lambda at: reach(at, "eu.maker.example", TWO), T1 + 10_000)
    assert run(other, T1 + 20_150)


def test_a_mark_of_lookups_is_listed_with_its_names_and_trains_nothing(run, tmp_path, cli):
    state = tmp_path / "state"
    (alert,) = run(only_looked_up(T1, "a.evil.example"), analysers=OfLookups, state=state)
    botsieve.mark(alert.id, "tunnel", state)
    assert not len(labelled(read_marks(state)))
    assert json.loads(cli("mark", "--state", state, "--json").stdout)["names"] == ["evil.example"]
    assert "evil.example" in cli("mark", "--state", state).stdout
