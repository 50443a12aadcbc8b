"""Turns the summaries into probes: made-up rows on which the coordinator can try a model."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ...features.decoding import draw_values
from ...features.flow_encoding import masked
from ...seeds import stream
from ..evidence import Claim, Review, Rows
from ..messages import Description, Schema, Summary
from ..site import log_shares
from .pool import Pool
from .verdicts import examine

ANCHOR = "(anchor)"
_CENTRES_IN_A_JURY = 8000  # comparing all with all would cost the square of the federation's size
_PROBES = 20_000
_OWN_PROBES = 192
_MASKED_SHARE = 0.1
_BLURRED_SHARE = 0.5
_LEAST_CLASS_SHARE = 0.2  # of an equal share
_LARGEST_SITE = 4  # times the median site: claiming more rows buys no more probes


def review(
    summaries: Mapping[str, Summary],
    members: Mapping[str, Description],
    anchor: Rows | None,
    schema: Schema,
    seed: int,
) -> Review | None:
    """None where no site is large enough to send a centre, and there is no anchor."""
    sent = {site: summary for site, summary in summaries.items() if len(summary.labels)}
    vouched = {}
    if anchor is not None and len(anchor):
        some = stream(seed, "anchor").permutation(len(anchor))[: _CENTRES_IN_A_JURY // 2]
        vouched[ANCHOR] = Summary(anchor.inputs[some], anchor.labels[some], np.full(len(some), 20))
    if not sent and not vouched:
        return None
    believed, credence, excluded, disputes = {}, {}, {}, []
    for jury in _juries(sent, stream(seed, "juries")):
        pool = Pool.of({site: sent[site] for site in jury} | vouched)
        trusted = np.array([site == ANCHOR for site in pool.sites])[pool.group_owners]
        findings = examine(pool, schema, trusted)
        excluded |= findings.excluded
        disputes += findings.disputes
        credence |= dict(zip(pool.sites, pool.share_of_sites(findings.believed), strict=True))
        for position, site in enumerate(pool.sites):
            kept = findings.believed & (pool.owners == position)
            believed[site] = Summary(pool.centres[kept], pool.labels[kept], pool.counts[kept])
    pool, rng = Pool.of(believed), stream(seed, "probes")
    if not len(pool.labels):
        return None
    values, sources = _draw(pool.centres, _odds(pool), _PROBES, schema, rng)
    labels = pool.labels[sources]
    poorer = values.copy()
    if schema.encoder.fields.from_flows:
        some = rng.random(len(values)) < _MASKED_SHARE
        poorer[some] = masked(values[some], rng)
    claims = {
        site: _claim(sent[site], schema, stream(seed, "own probes", site))
        if site in sent
        else _common_claim(member, values, labels, schema, stream(seed, "own probes", site))
        for site, member in members.items()
    }
    return Review(
        probes=Rows(schema.encoder.expand(poorer), labels),
        probe_values=values,
        owners=pool.owners[sources],
        sites=pool.sites,
        encoder=schema.encoder,
        claims={
            s: replace(c, credence=credence.get(s, c.credence)) for s, c in claims.items() if c
        },
        excluded=excluded,
        disputes=tuple(disputes),
    )


def _juries(sent: Mapping[str, Summary], rng: np.random.Generator) -> list[np.ndarray]:
    """Random sets of sites, each small enough to compare in full and large enough to vote."""
    centres = sum(len(summary.labels) for summary in sent.values())
    count = max(1, min(math.ceil(centres / _CENTRES_IN_A_JURY), len(sent) // 30))
    return np.array_split(rng.permutation(np.array(sorted(sent), object)), count)


def _odds(pool: Pool) -> np.ndarray:
    """By the root of a centre's rows, so that rare traffic shows, with a floor for each class."""
    rows = np.bincount(pool.owners, pool.counts)
    bound = np.minimum(1, _LARGEST_SITE * np.median(rows[rows > 0]) / rows.clip(1))
    odds = np.sqrt(pool.counts * bound[pool.owners])
    # Rare benign flows hide in blurred centres, which take many draws to cover.
    blur = (pool.centres * (1 - pool.centres)).clip(0).sum(axis=1) ** 2 * (pool.labels == 0)
    odds += _BLURRED_SHARE * odds[pool.labels == 0].sum() * blur / (blur.sum() + 10)
    by_class = np.bincount(pool.labels, odds)
    floor = _LEAST_CLASS_SHARE * odds.sum() / np.count_nonzero(by_class)
    return odds * np.maximum(1, floor / by_class[pool.labels])


def _draw(
    centres: np.ndarray,
    odds: np.ndarray,
    count: int,
    schema: Schema,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Raw rows, and the centre that each came from."""
    ends = np.cumsum(odds, dtype=float)
    chosen = np.searchsorted(ends, (np.arange(count) + rng.random()) / count * ends[-1])
    return draw_values(schema.encoder, centres[chosen], rng), chosen


def _claim(summary: Summary, schema: Schema, rng: np.random.Generator) -> Claim:
    values, sources = _draw(summary.centres, summary.counts, _OWN_PROBES, schema, rng)
    counts = np.bincount(summary.labels, summary.counts, len(schema.classes))
    return Claim(values, summary.labels[sources], log_shares(counts), summarised=True, credence=1.0)


def _common_claim(
    member: Description,
    values: np.ndarray,
    labels: np.ndarray,
    schema: Schema,
    rng: np.random.Generator,
) -> Claim | None:
    """A site too small for a summary is tried on the others' traffic of the classes it names."""
    named = np.array([name in member.classes for name in schema.classes])
    if not (alike := named[labels]).any():
        return None
    rows = np.sort(rng.choice(np.flatnonzero(alike), _OWN_PROBES))
    return Claim(values[rows], labels[rows], log_shares(5 * named), summarised=False, credence=1.0)
