"""Each rule's time to aggregate a round, inside a real simulation on one core.

The yardstick is the local training of the same round, which no rule can avoid.
"""

import statistics
import time
from unittest import mock

import botsieve
from botsieve.federation.messages import Train
from botsieve.federation.rules.base import Rule
from botsieve.federation.site import Site
from botsieve.plugins import discover

RULES = discover("botsieve.federation.rules", Rule)
ROUNDS = 3


def measure(name, flows, per_round):
    """The median seconds of a round: in the rule, and in the sites' training."""
    aggregating, training, rule = [], [0.0], RULES[name]
    aggregate, answer = rule.aggregate, Site.answer

    def timed_aggregate(*arguments):
        began = time.perf_counter()
        verdict = aggregate(*arguments)
        aggregating.append(time.perf_counter() - began)
        training.append(0.0)
        return verdict

    def timed_answer(site, request):
        began = time.perf_counter()
        reply = answer(site, request)
        training[-1] += (time.perf_counter() - began) * isinstance(request, Train)
        return reply

    with (
        mock.patch.object(rule, "aggregate", timed_aggregate),
        mock.patch.object(Site, "answer", timed_answer),
    ):
        botsieve.simulate(
            flows, rule=name, clients=per_round, per_round=per_round, rounds=ROUNDS, threads=1,
            alpha=5, guard=False,
        )  # fmt: skip
    return statistics.median(aggregating), statistics.median(training[:-1])
