"""Claims that need the operator's decision, on IoT-23 and with the coordinator in this process."""

import polars as pl
import pytest
from deployment.rig import generated
from gateway.captures import SITES, as_log, benign_halves, capture

import botsieve
from botsieve.federation.approvals.supervision import SupervisedCoordinator
from botsieve.federation.coordinator import Coordinator
from botsieve.federation.recipe import RECIPES
from botsieve.federation.rules.sieve import Sieve
from botsieve.federation.site import Site
from botsieve.flows.record import Traffic
from botsieve.models.network.perceptron import single_threaded_blas

ROUNDS = 25


class Sites:
    def __init__(self, rows):
        self.held = {name: Site(name, Traffic(flows)) for name, flows in rows.items()}

    def sites(self):
        return list(self.held)

    def ask(self, requests):
        return {name: self.held[name].answer(request) for name, request in requests.items()}


class Story:
    """Each step returns a new one, so that tests can share a beginning."""

    def __init__(self, rows, state=None, approvals=None, changed=None, seed=0):
        self.rows, self.approvals, self.cohort = rows, approvals or {}, Sites(rows)
        self.seed = seed
        self.coordinator = SupervisedCoordinator(
            Sieve(), RECIPES["tuned"], approvals=self.approvals, seed=seed
        )
        with single_threaded_blas():
            self.state = self.coordinator.enrol(state, self.cohort, changed)

    def marking(self, site, flows, label):
        more = pl.concat([self.rows[site], flows.with_columns(label=pl.lit(label))])
        return Story(self.rows | {site: more}, self.state, self.approvals, [site], self.seed)

    def deciding(self, approvals):
        return Story(self.rows, self.state, approvals, [], self.seed)

    def trained(self, rounds=ROUNDS):
        with single_threaded_blas():
            for _ in range(rounds):
                self.state = self.coordinator.step(self.state, self.cohort)
                assert not [each for each in self.state.standings.values() if each.flagged]
            self.model = self.coordinator.publish(self.state)
        return self

    def share(self, flows, label):
        return (self.model.score(Traffic(flows))["label"] == label).mean()

    @property
    def awaiting(self):
        return [(each.site, each.label) for each in self.state.evidence.proposals]


@pytest.fixture(scope="module")
def clean(shared, tmp_path_factory):
    log, rows = tmp_path_factory.mktemp("logs") / "log", {}
    for site in SITES:
        log.write_text(as_log(site, benign_halves(shared, site)[0]))
        rows[site] = botsieve.read_flows([f"{log}=benign"])
    return Story(rows).trained(1)


@pytest.fixture(scope="module")
def attack(shared):
    return capture(shared, "34-1").filter(label="c&c")


@pytest.fixture(scope="module")
def knowing(clean, attack):
    story = clean.marking("infected", attack[:200], "mirai")
    assert not story.awaiting
    return story.trained()


@pytest.fixture(scope="module")
def dns(clean):
    return clean.rows["zeek-2"].filter(dst_port=53, state="SF")


@pytest.mark.parametrize("label", ["tunnel", "mirai"])
def test_common_traffic_marked_as_an_attack_waits_and_moves_nothing(knowing, dns, label):
    story = knowing.marking("zeek-5", dns[:100], label)
    assert story.awaiting == [("zeek-5", label)]
    (proposal,) = story.state.evidence.proposals
    assert "dst_port 53" in proposal.kinds[0]
    assert {"zeek-2", "netflow-1"} <= {effect.site for effect in proposal.effects}
    before, after = (each.state.evidence.review.probes for each in (knowing, story))
    assert (before.inputs == after.inputs).all()
    story.trained(5)
    assert story.state.standings["zeek-5"] == knowing.state.standings["zeek-5"]
    assert story.model.parts[0].classes == ("benign", "mirai")
    assert story.share(dns, "benign") == 1


def test_a_small_part_of_one_other_sites_traffic_is_enough(clean, attack):
    odd = attack.filter(state="S3")
    rows = clean.rows | {
        "zeek-1": pl.concat([clean.rows["zeek-1"], odd[:5].with_columns(label=pl.lit("benign"))])
    }
    story = Story(rows).marking("infected", odd[100:200], "mirai")
    assert story.awaiting == [("infected", "mirai")]
    assert [each.site for each in story.state.evidence.proposals[0].effects] == ["zeek-1"]


def test_a_lone_class_waits_at_the_founding_too(clean, dns):
    marked = pl.concat([clean.rows["zeek-5"], dns[:50].with_columns(label=pl.lit("tunnel"))])
    assert Story(clean.rows | {"zeek-5": marked}).awaiting == [("zeek-5", "tunnel")]


def test_a_known_attack_called_benign_waits_and_stays_known(knowing, attack):
    story = knowing.marking("zeek-1", attack[1000:1256], "benign")
    assert story.awaiting == [("zeek-1", "benign")]
    assert story.trained(5).share(attack[2000:], "mirai") >= 0.95
    cleared = story.deciding({"zeek-1": {"benign": "1"}}).trained()
    assert cleared.share(attack[2000:], "benign") >= 0.95


@pytest.mark.slow
def test_an_approval_wins_convicts_nobody_and_can_be_withdrawn(knowing, dns):
    approved = knowing.marking("zeek-5", dns[:100], "tunnel").deciding({"zeek-5": {"tunnel": "1"}})
    assert not approved.awaiting
    assert not approved.state.evidence.review.excluded
    assert approved.trained(50).share(dns[:100], "tunnel") >= 0.9
    ntp = knowing.rows["zeek-1"].filter(dst_port=123)
    assert approved.share(ntp, "benign") == 1
    assert approved.marking("zeek-5", ntp[:100], "tunnel").awaiting == [("zeek-5", "tunnel")]
    withdrawn = approved.deciding({})
    assert withdrawn.awaiting == [("zeek-5", "tunnel")]
    assert withdrawn.trained().share(dns, "benign") == 1


@pytest.mark.parametrize("seed", range(4))
def test_an_approval_that_leaves_no_benign_probe_holds_in_the_next_model(seed):
    rows = {site: generated(n).flows for n, site in enumerate("ab")}
    odd = generated(7, ["benign"]).flows
    story = Story(rows | {"c": generated(2, ["scan"]).flows}, seed=seed).trained(8)
    approved = story.marking("c", odd, "odd").deciding({"c": {"odd": "1"}}).trained(1)
    assert approved.state.evidence.review.probes.labels.all()
    assert approved.share(odd, "odd") == 1
    assert approved.deciding({}).trained(1).share(odd, "benign") == 1


@pytest.mark.slow
def test_an_approval_holds_against_all_the_traffic_of_most_sites():
    rows = {site: generated(n).flows for n, site in enumerate("abcde")}
    odd = generated(7, ["benign"]).flows
    story = Story(rows | {"e": generated(4, ["scan"]).flows}).trained(10).marking("e", odd, "odd")
    assert story.deciding({"e": {"odd": "1"}}).trained(40).share(odd, "odd") >= 0.95


@pytest.mark.parametrize("holders", [["zeek-5"], ["zeek-5", "zeek-3"]])
@pytest.mark.slow
def test_an_attack_like_benign_traffic_on_another_port_convicts_nobody(clean, dns, holders):
    story = clean
    for site in holders:
        story = story.marking(site, dns[:100].with_columns(dst_port=pl.lit(1900, pl.Int32)), "ssdp")
        story = story.deciding(story.approvals | {s: {n: "1"} for s, n in story.awaiting})
    assert not story.state.evidence.review.excluded


def test_a_site_that_takes_its_claim_back_is_heard_again(knowing, dns):
    story = knowing.marking("zeek-5", dns[:100], "tunnel")
    back = Story(knowing.rows, story.state, changed=["zeek-5"]).trained(1)
    assert back.state.standings["zeek-5"].round == knowing.state.round
    assert back.model.parts[0].classes == ("benign", "mirai")


def test_a_class_too_small_to_check_is_not_published_on_one_sites_word(knowing, dns):
    story = knowing.marking("zeek-5", dns[:19], "tunnel").trained(1)
    assert story.model.parts[0].classes == ("benign", "mirai")
    unsupervised = Coordinator(Sieve(), RECIPES["tuned"]).publish(story.state)
    assert "tunnel" in unsupervised.parts[0].classes
