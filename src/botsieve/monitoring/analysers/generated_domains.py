"""Generated domains: a bot tries one made-up domain after another, until it finds its master's.

Each domain that is new to a device adds to that device's score or takes from it, by whether the
domain exists and whether its letters look random. A retry adds nothing, so neither does a dead
domain or an outage, and the domains that a computer finds outweigh its owner's typing errors.
"""

from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from ...features.context.domains import is_for_hosting, is_public
from ...features.context.letters import randomness_of
from ...features.context.windows import stable_keys
from ...flows.names.record import NO_SUCH_DOMAIN
from ...flows.repeats import once_each
from ..behaviours import GENERATED_DOMAINS, Severity
from ..clock import DAY, HOUR
from ..lookups import ADDRESS_QUERIES, BROWSER_PROBE, STRICT_BELOW
from ..words import span
from .base import Analyser
from .fair_table import (
    TOLD,
    KeepsTables,
    Record,
    as_records,
    compiled,
    enter,
    entry_of,
    is_due,
    left_after,
    move_on,
)
from .findings import findings_of, verdicts_for

_UNKNOWN, _MISSING, _FOUND = range(3)
# What a new domain scores by those outcomes, if it reads as words and if it is plainly random.
_WORDS, _RANDOM = (-0.3, 0.25, -0.05), (1.0, 1.25, 0.3)
_MAYBE_RANDOM, _PLAINLY_RANDOM = 2.0, 7.0  # the log of the odds
# The score of a finding. It rises with a device's ordinary domains, since some look random too.
_ENOUGH, _PER_ORDINARY, _MOST_NEEDED = 3.3, 0.05, 20.0
_SURE, _MOST = 2.5, 4.0  # times that score
_MEMORY = 4 * DAY  # some bots try a single domain a day
_PAGE_LOAD = 2.0  # seconds within which the lookups for one page come
_MEDIUM, _HIGH = int(Severity.MEDIUM), int(Severity.HIGH)

# Endings that sites use for their own hosts, and under which no one can register a domain.
_LOCAL = {"lan", "local", "localdomain", "home", "internal", "corp", "office", "private", "arpa"}
_OPEN, _HOSTING, _UNLISTED, _SITE = range(4)  # kinds of suffix

_DEVICE = entry_of(
    *TOLD,
    ("since", np.float64),  # of the first of the domains that are counted
    ("domains", np.int64),
    ("missing", np.int64),
    ("found", np.int64),
    ("score", np.float32),
    ("ordinary", np.float32),
    ("resolves", np.bool_),  # whether any domain has been found
)
_DOMAIN = entry_of(("score", np.float32), ("outcome", np.uint8))


class GeneratedDomains(KeepsTables, Analyser):
    name, behaviour = "generated-domains", GENERATED_DOMAINS
    layout = {"devices": (_DEVICE, 1 << 13), "domains": (_DOMAIN, 1 << 14)}  # noqa: RUF012

    def observe_lookups(self, lookups: pl.DataFrame) -> pl.DataFrame:
        names = once_each(_of_names, lookups["name", "domain"], "name")
        code, query_type = pl.col("response_code"), pl.col("query_type")
        outcome = pl.when(code == NO_SUCH_DOMAIN).then(_MISSING).when(code == 0).then(_FOUND)
        # A mail server asks for other records of any domain that spam names.
        exempt = ~query_type.is_in(ADDRESS_QUERIES).fill_null(True) | names.drop_in_place("exempt")
        queries = lookups.select(
            "device_hash", "time", "learnt", strict_below=STRICT_BELOW, exempt=exempt,
            outcome=outcome.otherwise(_UNKNOWN).cast(pl.Int64),
        )  # fmt: skip
        verdicts = verdicts_for(lookups, "domains", "missing", "found", "seconds")
        _judge(*self.in_use(), as_records(queries.hstack(names)), verdicts)
        return findings_of(lookups.with_columns(contact=pl.lit(self.name)), verdicts, _reason)


def _of_names(lookups: pl.DataFrame) -> pl.DataFrame:
    """What follows from the name alone."""
    label, suffix = lookups["domain"].str.splitn(".", 2).struct.unnest()
    kind = pl.lit(once_each(_kinds_of, suffix))
    odds = pl.lit(pl.Series(randomness_of(label)[0]))
    random = ((odds - _MAYBE_RANDOM) / (_PLAINLY_RANDOM - _MAYBE_RANDOM)).clip(0, 1)
    return lookups.select(
        key=pl.Series(stable_keys(lookups["domain"])),
        random=random * ~label.str.starts_with("xn--"),
        bare=pl.col("name") == pl.col("domain"),
        hosted=kind == _HOSTING,
        exempt=(kind == _SITE) | (kind == _UNLISTED) & pl.col("name").str.contains(BROWSER_PROBE),
    )


def _kinds_of(suffixes: pl.Series) -> pl.Series:
    return pl.Series(
        [_SITE if each is None else _kind_of(each) for each in suffixes], dtype=pl.Int8
    )


@lru_cache(maxsize=4096)
def _kind_of(suffix: str) -> int:
    if suffix.rpartition(".")[2] in _LOCAL:
        return _SITE
    if is_for_hosting(suffix):
        return _HOSTING
    if is_public(suffix):
        return _OPEN
    return _UNLISTED if suffix.isalpha() else _SITE  # some bots use the roots of other registries


@compiled
def _judge(
    devices: np.ndarray, domains: np.ndarray, queries: np.ndarray, verdicts: np.ndarray
) -> None:
    for i in range(len(queries)):
        query, verdict = queries[i], verdicts[i]
        if query.exempt:
            continue
        who, now = query.device_hash, query.time
        device = devices[enter(devices, who, who, now)[0]]
        slot, is_new = enter(domains, who, query.key, now)
        domain, passed = domains[slot], move_on(device, now)
        left = left_after(passed, _MEMORY)
        device.resolves |= query.outcome == _FOUND
        move_on(domain, now)
        device.score, device.ordinary = device.score * left, device.ordinary * left
        needed = min(_ENOUGH + _PER_ORDINARY * device.ordinary, _MOST_NEEDED)
        if is_new or (domain.outcome == _UNKNOWN and query.outcome != _UNKNOWN):
            # A computer that is first seen in an outage finds nothing, a page's worth at a time.
            may_browse = passed < _PAGE_LOAD and not (query.learnt or device.resolves)
            is_strict = device.ordinary < query.strict_below and not may_browse
            _count(device, domain, query, _score_of(query, is_strict), is_new)
            device.score = min(device.score, _MOST * needed)
            device.worth = min(device.score * HOUR, DAY)
        domain.worth = DAY * (not is_new)
        if domain.score > 0 and device.score >= needed:
            verdict.severity = _HIGH if device.score >= _SURE * needed else _MEDIUM
            verdict.due = is_due(device, device.domains, verdict.severity)
            verdict.due |= is_new and query.outcome == _FOUND and device.found == 1
            verdict.domains, verdict.seconds = device.domains, abs(device.time - device.since)
            verdict.missing, verdict.found = device.missing, device.found


@compiled
def _count(device: Record, domain: Record, query: Record, score: float, is_new: bool) -> None:
    """A domain is scored anew once, if its first lookup had no answer."""
    if is_new and device.score < 0.1:
        device.since, device.domains, device.missing, device.found = query.time, 0, 0, 0
    if score > 0:
        device.domains += domain.score <= 0
        device.missing += query.outcome == _MISSING
        device.found += query.outcome == _FOUND
    device.ordinary += is_new and score <= 0
    # What the first score took may have been cut short at 0, so it is not given back.
    device.score = max(device.score + score - max(domain.score, 0), 0.0)
    domain.score, domain.outcome = score, query.outcome


@compiled
def _score_of(query: Record, is_strict: bool) -> float:
    words, random = _WORDS[query.outcome], _RANDOM[query.outcome]
    if query.hosted and query.outcome != _MISSING:
        return 0.0
    if query.outcome == _FOUND and query.random < 1:
        return words  # many a real domain is an abbreviation
    if not (query.bare or (is_strict and query.outcome == _MISSING)):
        # The host may be all that is missing, or a filter may have blocked it.
        words, random = min(words, _WORDS[_FOUND]), random / 2 * (query.outcome != _FOUND)
    return words + query.random * (random - words)


def _reason(found: dict[str, Any]) -> str:
    domains, missing, existing = (int(found[name]) for name in ("domains", "missing", "found"))
    said = (
        f"looked up {domains:,} new domains that seem made up in {span(found['seconds'])}, "
        f"such as {found['domain'][-80:]}"
    )
    if not (missing or existing):
        return f"{said}; no answers were seen"
    return f"{said}; {missing:,} did not exist, and {existing:,} did"
