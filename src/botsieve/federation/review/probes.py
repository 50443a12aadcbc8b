"""Turns the summaries into probes: made-up rows on which the coordinator can try a model."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...features.decoding import draw_values
from ...features.flow_encoding import masked
from ...seeds import stream
from ..evidence import Review, Rows
from ..messages import Description, Schema, Summary
from .blame import MOST_LIARS
from .claims import claims_of, spread
from .overruling import classes_cut, overruled
from .pool import Pool
from .verdicts import Findings, examine

ANCHOR = "(anchor)"
_CENTRES_IN_A_JURY = 8000  # comparing all with all would cost the square of the federation's size
_PROBES = 20_000
_MASKED_SHARE = 0.1
_BLURRED_SHARE = 0.5
_MANY_CENTRES = 8
_LEAST_CLASS_SHARE = 0.2  # of an equal share
_FEW_HOLDERS = 0.05  # of the sites
_ONE_CLASS = 0.95
_LARGEST_SITE = 4  # times the median site: claiming more rows buys no more probes


def review(
    summaries: Mapping[str, Summary],
    members: Mapping[str, Description],
    anchor: Rows | None,
    schema: Schema,
    seed: int,
    approved: Sequence[tuple[str, int]] | None = None,
) -> Review | None:
    """None where no site is large enough to send a centre, and there is no anchor."""
    sent = {site: summary for site, summary in summaries.items() if len(summary.labels)}
    vouched = {}
    if anchor is not None and len(anchor):
        some = stream(seed, "anchor").permutation(len(anchor))[: _CENTRES_IN_A_JURY // 2]
        vouched[ANCHOR] = Summary(anchor.inputs[some], anchor.labels[some], np.full(len(some), 20))
    if not sent and not vouched:
        return None
    heard = overruled(sent, approved or (), schema.encoder)
    believed, credence, disputes = {}, dict.fromkeys(sent, 0.0), []
    excluded: dict[str, str] = {}

    def sit(jury: np.ndarray, seek_triggers: bool) -> tuple[Pool, Findings]:
        pool = Pool.of({site: heard[site] for site in jury} | vouched)
        trusted, hearsay = _standing_of_groups(pool, approved)
        population = len(members) * len(jury) / max(len(sent), 1)
        findings = examine(pool, schema, trusted, population, hearsay | (not seek_triggers))
        return replace(pool), findings  # without its cached distances, which are large

    juries = _juries(heard, stream(seed, "juries"))
    sittings = [sit(jury, seek_triggers=True) for jury in juries]
    if _is_chance([findings for _, findings in sittings], len(members), approved is not None):
        sittings = [sit(jury, seek_triggers=False) for jury in juries]
    for pool, findings in sittings:
        excluded |= findings.excluded
        disputes += findings.disputes
        credence |= dict(zip(pool.sites, pool.share_of_sites(findings.believed), strict=True))
        for position, site in enumerate(pool.sites):
            kept = findings.believed & (pool.owners == position)
            believed[site] = Summary(pool.centres[kept], pool.labels[kept], pool.counts[kept])
    pool, rng = Pool.of(believed), stream(seed, "probes")
    if not len(pool.labels):
        return None
    sources = spread(_odds(pool), _PROBES, rng)
    values, labels = draw_values(schema.encoder, pool.centres[sources], rng), pool.labels[sources]
    poorer = values.copy()
    if schema.encoder.fields.from_flows:
        chosen = rng.random(len(values)) < _MASKED_SHARE
        poorer[chosen] = masked(values[chosen], rng)
    claims = claims_of(sent, members, credence, values, labels, schema, rng)
    for site in sent if approved else ():
        left = heard[site].counts.sum() / sent[site].counts.sum() if site in heard else 0
        opposed = left < 1 or any(site == holder for holder, _ in approved or ())
        claims[site] = replace(claims[site], credence=left * credence[site], opposed=opposed)
    return Review(
        probes=Rows(schema.encoder.expand(poorer), labels),
        probe_values=values,
        owners=pool.owners[sources],
        major=pool.major[pool.groups[sources]],
        sites=pool.sites,
        encoder=schema.encoder,
        claims=claims,
        excluded=excluded,
        disputes=tuple(disputes),
        overruled=classes_cut(sent, heard),
    )


def _standing_of_groups(
    pool: Pool, approved: Sequence[tuple[str, int]] | None
) -> tuple[np.ndarray, np.ndarray]:
    """Those that need no support, and the attacks that rest on one site's mark.

    To resemble the latter is no sign of a backdoor, or one mark could convict the other sites.
    """
    anchored = np.array([site == ANCHOR for site in pool.sites])[pool.group_owners]
    if approved is None:
        return anchored, np.zeros_like(anchored)
    groups = zip(pool.group_owners, pool.group_labels, strict=True)
    # Approving a site's benign does not vouch for all the rest of its benign traffic.
    granted = np.array([n > 0 and (pool.sites[at], n) in approved for at, n in groups])
    alone = (np.bincount(pool.group_labels)[pool.group_labels] == 1) & ~anchored
    return anchored | granted, (granted | alone) & (pool.group_labels > 0)


def _is_chance(findings: Sequence[Findings], population: int, deployed: bool) -> bool:
    """Whether more sites seem to bear a trigger than can be lying.

    A simulation may have that many liars. There, all must be like one class too, as when that
    class is shaped like some benign traffic. Juries count together, since each varies by chance.
    """
    imitated = Counter(label for each in findings for label in each.imitated)
    one_class = max(imitated.values(), default=0) > _ONE_CLASS * imitated.total()
    too_many = sum(each.bearers for each in findings) > max(1, MOST_LIARS * population)
    return too_many and (deployed or one_class)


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
    blur *= np.bincount(pool.groups)[pool.groups] >= _MANY_CENTRES  # a small site's are all blurred
    odds += _BLURRED_SHARE * odds[pool.labels == 0].sum() * blur / (blur.sum() + 10)
    by_class = np.bincount(pool.labels, odds)
    equal = odds.sum() / np.count_nonzero(by_class)
    # A class that very few sites hold is seldom trained, so the repair has to carry it.
    few = np.bincount(pool.group_labels) <= _FEW_HOLDERS * len(pool.sites)
    by_rows = odds.sum() * np.bincount(pool.labels, pool.counts) / pool.counts.sum()
    floor = np.clip(few * by_rows, _LEAST_CLASS_SHARE * equal, equal)
    return odds * np.maximum(1, floor[pool.labels] / by_class[pool.labels])
