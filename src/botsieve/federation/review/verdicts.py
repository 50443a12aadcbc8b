"""Runs the review's checks in order over one pool, and puts what they find into words."""

from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from ..messages import Schema
from ..objections import Dispute
from .blame import convicted, proven
from .conflicts import Quarrel, quarrels
from .copies import copied
from .pool import Pool
from .triggers import CLEAR, triggered
from .votes import label_noise, outvoted

_CENTRES_TO_SHOW_A_TRIGGER = 6
_TRIGGERED_SHARE = 0.1  # of a site's traffic; less may be an honest site's chance likeness


@dataclass
class Findings:
    believed: np.ndarray  # per centre
    excluded: dict[str, str] = field(default_factory=dict)
    disputes: list[Dispute] = field(default_factory=list)
    trigger_found: bool = False
    bearers: int = 0  # the sites that are excluded for it
    imitated: list[int] = field(default_factory=list)  # the class that each centre with it is like


def examine(
    pool: Pool,
    schema: Schema,
    trusted: np.ndarray,
    population: float,
    hearsay: np.ndarray,
) -> Findings:
    """`trusted` marks the groups that need no support. `population` counts silent sites too.

    `hearsay` marks the groups to resemble which is no sign of a backdoor.
    """
    vouched = trusted[pool.groups]
    believed = vouched | ~label_noise(pool)
    findings = _examine(pool, schema, trusted, population, hearsay, believed.copy())
    if findings.trigger_found and not (findings.believed & _small_benign(pool)[pool.groups]).any():
        return findings
    # Among all centres: triggered ones may have outvoted the benign traffic that shows them up.
    doubted = copied(pool, schema.encoder, believed) & ~vouched
    if not (doubted & findings.believed).any():
        return findings
    if findings.trigger_found:
        return replace(findings, believed=findings.believed & ~doubted)
    return _examine(pool, schema, trusted, population, hearsay, believed & ~doubted)


def _examine(
    pool: Pool,
    schema: Schema,
    trusted: np.ndarray,
    population: float,
    hearsay: np.ndarray,
    believed: np.ndarray,
) -> Findings:
    vouched, findings = trusted[pool.groups], Findings(believed)
    found = quarrels(pool, _heard(pool, findings), trusted)
    settled = list(compress(found, proven(pool, found, trusted, population)))
    if _exclude_liars(pool, schema, settled, trusted, findings):
        found = quarrels(pool, _heard(pool, findings), trusted)
    for quarrel in found:
        findings.believed &= vouched | ~quarrel.lost
        if (quarrel.lost & pool.major[pool.groups]).any():
            findings.disputes.append(_dispute(pool, schema, quarrel))
    findings.believed &= vouched | ~_hiding_places(pool, found, findings)
    compared = findings.believed & ~hearsay[pool.groups]
    trigger, imitated = triggered(pool, schema.encoder, compared)
    trigger[vouched] = CLEAR
    bearers = np.flatnonzero(pool.share_of_sites(trigger >= 0) > _TRIGGERED_SHARE)
    findings.bearers = len(bearers)
    findings.imitated = imitated[(trigger >= 0) & (imitated > 0)].tolist()
    findings.believed &= trigger == CLEAR
    for site in bearers:
        name = schema.encoder.fields.names[trigger[pool.owners == site].max()]
        reason = (
            f"its benign traffic is attacks of many kinds with one {name}: a backdoor's trigger"
        )
        _exclude(pool, int(site), reason, findings)
    if (trigger >= 0).any():
        findings.trigger_found = True
        findings.believed &= vouched | ~_too_blurred_to_clear(pool, findings)
    findings.believed &= vouched | ~outvoted(pool, _heard(pool, findings))
    findings.disputes.sort(key=lambda dispute: -min(map(len, dispute.sites)))
    return findings


def _hiding_places(pool: Pool, found: list[Quarrel], findings: Findings) -> np.ndarray:
    """The whole benign traffic of sites that were outvoted on much of it.

    More may be hidden there than was found, and it is not missed while others supply some.
    """
    lost = np.any([np.zeros(len(pool.labels), bool), *(q.lost for q in found)], axis=0)
    benign = (pool.group_labels == 0) & pool.major
    doubtful = benign & (pool.share_of_groups(lost) > 0.2)
    spare = (benign & ~doubtful & _heard(pool, findings)).sum() >= 3
    return (doubtful & spare)[pool.groups]


def _too_blurred_to_clear(pool: Pool, findings: Findings) -> np.ndarray:
    """Small sites' benign centres, in which a trigger would not show. Larger ones must remain."""
    small = _small_benign(pool)
    return (small & ((pool.group_labels == 0) & ~small & _heard(pool, findings)).any())[pool.groups]


def _small_benign(pool: Pool) -> np.ndarray:
    return (pool.group_labels == 0) & (np.bincount(pool.groups) < _CENTRES_TO_SHOW_A_TRIGGER)


def _heard(pool: Pool, findings: Findings) -> np.ndarray:
    return pool.share_of_groups(findings.believed) > 0


def _exclude_liars(
    pool: Pool, schema: Schema, settled: list[Quarrel], trusted: np.ndarray, findings: Findings
) -> bool:
    guilty = np.flatnonzero(convicted(pool, settled, _heard(pool, findings)) & ~trusted)
    for group in guilty:
        lost = [quarrel for quarrel in settled if group in quarrel.losers]
        worst = max(lost, key=lambda quarrel: quarrel.contested[pool.groups == group].sum())
        said, truth = (schema.classes[pool.group_labels[g]] for g in (group, worst.winners[0]))
        others = (
            f"{len(worst.winners)} other site{'s call' if len(worst.winners) > 1 else ' calls'}"
        )
        who = "trusted flows show to be" if trusted[worst.winners].any() else others
        _exclude(pool, pool.group_owners[group], f"it calls {said} what {who} {truth}", findings)
    return bool(len(guilty))


def _exclude(pool: Pool, site: int, reason: str, findings: Findings) -> None:
    findings.excluded.setdefault(pool.sites[site], reason)
    findings.believed &= pool.owners != site


def _dispute(pool: Pool, schema: Schema, quarrel: Quarrel) -> Dispute:
    def named(groups: np.ndarray) -> tuple[str, tuple[str, ...]]:
        sites = tuple(pool.sites[site] for site in pool.group_owners[groups])
        return schema.classes[pool.group_labels[groups[0]]], sites

    (followed, these), (set_aside, those) = named(quarrel.winners), named(quarrel.losers)
    return Dispute((followed, set_aside), (these, those))
