"""DNS tunnels: a device that keeps asking under one domain for names that it never repeats.

A cache would answer a repeated name, so a tunnel makes a new one for each query, even when it has
nothing to send. Each new name scores 1, and 1 more for every 32 characters that spell no word.
CDNs, advertisers and blocklists make names up too. Those that have such an explanation count
against the domain's suspect names, and by themselves are never more than `low`. But a sender can
imitate all of them, so on a device that has no use for them they only count for less.
"""

from typing import Any

import numpy as np
import polars as pl

from ...features.context.letters import randomness_of
from ...features.context.windows import stable_keys
from ...flows.names.record import NO_SUCH_DOMAIN
from ...flows.repeats import once_each
from ..behaviours import DNS_TUNNEL, Severity
from ..clock import DAY, HOUR
from ..lookups import ADDRESS_QUERIES, BROWSER_PROBE, MANY_DOMAINS, STRICT_BELOW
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

_SUSPECT = 80.0  # the score, fading by the day, of a tunnel: some 65 polls or 40 hashes
_EXPLAINED = 600.0  # and of names that have an explanation, before they are worth a look
_FEWEST_NAMES = 20
_PER_POINT = 32.0  # characters
_POOL_HOST, _HASH = 24, 80  # the most characters outside words in a numbered host, and a checksum
_NONCE = 44  # and in the name that a connectivity check makes up, so that no cache answers it
_SLOW, _SHORT = 540.0, 64  # seconds between names, and their length, at which little is carried
_IMITATED = 1 / 3  # of its points, for a name whose explanation does not fit its device
_RUSH = 30.0  # new names a minute
_PAGE_LOAD = 2.0  # seconds within which the lookups for one page come
_BUSY_MEMORY = 600.0  # seconds, over which one lookup a second marks a resolver
_RETRYING = 60.0  # seconds within which a repeated lookup may be a retry
_LOW, _MEDIUM, _HIGH = int(Severity.LOW), int(Severity.MEDIUM), int(Severity.HIGH)

_NO_DOMAIN = "no domain"
# A tunnel that speaks straight to its server needs no domain, and then ends in data too.
_ENDS_IN_DATA = pl.col("domain").str.contains(r"(^|\.)[^.]*[^a-z.][^.]*$") & ~pl.col(
    "domain"
).str.contains(r"(^|\.)xn--[^.]*$")
_REVERSED_ADDRESS = r"^((\d{1,3}\.){4}|([0-9a-f]\.){32})[^.]*[^.\d]"
# RFC 5782: a blocklist answers from 127.0.0.2 on.
_LISTED = r"^127\.(\d+\.\d+\.([02-9]|\d\d+)|[1-9].*|0\.[1-9].*)$"

_DEVICE = entry_of(("domains", np.float32), ("moment", np.float32), ("minutes", np.float32))
_DOMAIN = entry_of(
    *TOLD,
    ("since", np.float64),  # of the first of the names that are counted
    ("names", np.int64),
    ("characters", np.int64),
    ("latest", np.float64),  # these three are the last new name's
    ("answer", np.uint64),
    ("length", np.int32),
    ("score", np.float32),
    ("suspect", np.float32),
    ("moment", np.float32),  # lookups in the last seconds
    ("minute", np.float32),  # new names in the last minute
    ("is_list", np.bool_),
)
_NAME = entry_of(("number", np.int32), ("suspect", np.float32))


class DnsTunnels(KeepsTables, Analyser):
    name, behaviour = "dns-tunnel", DNS_TUNNEL
    layout = {  # noqa: RUF012
        "devices": (_DEVICE, 1 << 13),
        "domains": (_DOMAIN, 1 << 13),
        "names": (_NAME, 1 << 14),
    }

    def observe_lookups(self, lookups: pl.DataFrame) -> pl.DataFrame:
        names = once_each(_of_names, lookups["name", "domain"], "name")
        lookups = lookups.hstack([names.drop_in_place("contact")])
        verdicts = verdicts_for(lookups, "names", "characters", "seconds")
        _judge(*self.in_use(), _queries(lookups, names), verdicts)
        return findings_of(lookups, verdicts, _reason)


def _of_names(lookups: pl.DataFrame) -> pl.DataFrame:
    """What follows from the name alone."""
    name = pl.col("name")
    lookups = lookups.with_columns(
        contact=pl.when(_ENDS_IN_DATA).then(pl.lit(_NO_DOMAIN)).otherwise("domain"),
        address=name.str.contains(_REVERSED_ADDRESS),
    )
    own_part = lookups.select(name.str.strip_suffix(pl.col("contact"))).to_series()
    keys = {f"{each}_key": stable_keys(lookups[each]) for each in ("name", "contact")}
    return lookups.select(
        "contact",
        "address",
        length=own_part.str.len_bytes(),
        coded=pl.Series(randomness_of(own_part)[1]),
        probe=name.str.contains(BROWSER_PROBE),
        reverse=pl.col("address") & name.str.ends_with(".arpa"),
    ).hstack([*map(pl.Series, keys, keys.values())])


def _queries(lookups: pl.DataFrame, of_names: pl.DataFrame) -> np.ndarray:
    answer = lookups["answers"].list.first()
    queries = lookups.select(
        "device_hash",
        "time",
        "nat",
        "known_peer",
        strict_below=STRICT_BELOW,
        for_address=pl.col("query_type").is_in(ADDRESS_QUERIES).fill_null(True),
        missing=pl.col("response_code").eq_missing(NO_SUCH_DOMAIN),
        listed=answer.str.contains(_LISTED).fill_null(False),
        answer_key=pl.Series(stable_keys(answer)),
    )
    return as_records(queries.hstack(of_names))


@compiled
def _judge(
    devices: np.ndarray,
    domains: np.ndarray,
    names: np.ndarray,
    queries: np.ndarray,
    verdicts: np.ndarray,
) -> None:
    for i in range(len(queries)):
        query, verdict = queries[i], verdicts[i]
        who, now = query.device_hash, query.time
        device = devices[enter(devices, who, who, now)[0]]
        slot, is_new = enter(domains, who, query.contact_key, now)
        domain = domains[slot]
        _count_lookup(device, domain, is_new, now)
        if not query.length or query.reverse:
            continue
        if query.answer_key:  # a list gives no other kind of address
            domain.is_list = query.listed
        slot, is_new = enter(names, who, query.name_key, now)
        if is_new:
            _count_name(device, domain, names[slot], query)
        else:
            _count_repeat(domain, names[slot], now)
        domain.worth = HOUR * min(domain.suspect + domain.score / 10, 24)
        seconds = abs(domain.time - domain.since)
        if domain.names >= _FEWEST_NAMES and domain.suspect >= _SUSPECT:
            is_slow = seconds >= _SLOW * domain.names and domain.characters <= _SHORT * domain.names
            verdict.severity = _MEDIUM if is_slow or query.known_peer else _HIGH
        elif domain.score >= _EXPLAINED:
            verdict.severity = _LOW
        else:
            continue
        verdict.due = is_due(domain, domain.names, verdict.severity)
        verdict.names, verdict.characters = domain.names, domain.characters
        verdict.seconds = seconds


@compiled
def _count_lookup(device: Record, domain: Record, is_new: bool, now: float) -> None:
    passed = move_on(device, now)
    device.moment = device.moment * left_after(passed, _PAGE_LOAD) + 1
    device.minutes = device.minutes * left_after(passed, _BUSY_MEMORY) + 1
    device.domains *= left_after(passed, DAY)
    passed = move_on(domain, now)
    left = left_after(passed, DAY)
    device.domains += 1 if is_new else 1 - left
    device.worth = min(device.domains * HOUR, DAY)
    domain.moment = domain.moment * left_after(passed, _PAGE_LOAD) + 1
    domain.minute *= left_after(passed, 60.0)
    domain.score, domain.suspect = domain.score * left, domain.suspect * left


@compiled
def _count_name(device: Record, domain: Record, name: Record, query: Record) -> None:
    if domain.score < 0.5:
        domain.since, domain.names, domain.characters = query.time, 0, 0
    points = 1 + query.coded / _PER_POINT
    domain.names, domain.characters = domain.names + 1, domain.characters + query.length
    domain.score, domain.minute = domain.score + points, domain.minute + 1
    suspicion = _suspicion(device, domain, query)
    if suspicion:
        points *= suspicion
        # What a tunnel has earned is capped, so that it ends within two days of its last query.
        domain.suspect = min(domain.suspect + points, 5 * _SUSPECT)
        name.suspect = points * (query.coded <= _HASH)
    else:
        domain.suspect = max(domain.suspect - 0.5, 0.0)
    name.number = domain.names
    domain.latest, domain.answer, domain.length = query.time, query.answer_key, query.length


@compiled
def _suspicion(device: Record, domain: Record, query: Record) -> float:
    """What a new name's points are multiplied by."""
    if _is_connectivity_check(domain, query):
        return 0.0
    is_explained = _is_explained(device, domain, query)
    if device.domains >= query.strict_below:
        return 0.0 if is_explained else 1.0
    if not is_explained:
        return 2.0 if query.coded > _NONCE else 1.0
    # Some televisions and speakers have a browser inside, whose probes are few and find nothing.
    return 0.0 if query.probe and not query.answer_key and domain.score < _EXPLAINED else _IMITATED


@compiled
def _is_connectivity_check(domain: Record, query: Record) -> bool:
    """Two of three must hold: it is slow, it has the last one's answer, and its party is known."""
    if query.coded > _NONCE or not query.for_address or domain.minute >= _RUSH:
        return False
    is_slow, is_alike = query.time - domain.latest >= _SLOW, query.answer_key == domain.answer
    return (is_slow and is_alike) or (query.known_peer and (is_slow or is_alike))


@compiled
def _count_repeat(domain: Record, name: Record, now: float) -> None:
    """A name that is asked for again, after others, is a host's."""
    if now - name.time >= _RETRYING and name.number != domain.names:
        domain.suspect, name.suspect = max(domain.suspect - 2 * name.suspect, 0.0), 0
        name.time, name.worth = now, HOUR


@compiled
def _is_explained(device: Record, domain: Record, query: Record) -> bool:
    browses = query.nat or device.domains >= MANY_DOMAINS
    # A page brings lookups of other domains with it, and a tunnel keeps its own time.
    in_company = browses and device.moment - domain.moment >= domain.moment / 4
    is_rush = domain.minute >= _RUSH
    if query.coded > _HASH:  # behind a resolver, every lookup has company
        return in_company and not is_rush and device.minutes < _BUSY_MEMORY
    resolved = query.answer_key != 0
    is_pool = resolved and query.answer_key != domain.answer and query.coded <= _POOL_HOST
    if in_company or is_pool or query.address or domain.is_list:
        return True
    if not query.coded and (browses or resolved):
        return True
    # A tunnel cuts its data into pieces of one length. Hosts and a browser's probes have any.
    is_wordy = query.coded <= min(query.length / 2, _POOL_HOST)
    is_uneven = query.length != domain.length and (is_wordy or (query.probe and not resolved))
    return not is_rush and (is_uneven or (browses and (resolved or query.missing)))


def _reason(found: dict[str, Any]) -> str:
    names, characters = int(found["names"]), int(found["characters"])
    where = f"under {found['contact'][-80:]}" if found["contact"] != _NO_DOMAIN else "in no domain"
    said = (
        f"asked for {names:,} different names {where} in {span(found['seconds'])}, "
        f"which carried {characters:,} characters"
    )
    if found["severity"] == _LOW:
        return f"{said}, much as a CDN, blocklist or virus scanner would have it do"
    return f"{said}, as data sent through DNS does"
