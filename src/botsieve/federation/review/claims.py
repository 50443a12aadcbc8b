"""Draws rows like each site's own, so that its updates can be held to what it says it has."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ...features.decoding import draw_values
from ..evidence import Claim
from ..messages import Description, Schema, Summary
from ..site import log_shares

_OWN_PROBES = 128
_SITES_AT_ONCE = 100
_ENOUGH_CENTRES = 4
_BORROWED_FIDELITY = 0.6


def claims_of(
    sent: Mapping[str, Summary],
    members: Mapping[str, Description],
    credence: Mapping[str, float],
    probe_values: np.ndarray,
    probe_labels: np.ndarray,
    schema: Schema,
    rng: np.random.Generator,
) -> dict[str, Claim]:
    silent = {site: member for site, member in members.items() if site not in sent}
    claims = _common_claims(silent, probe_values, probe_labels, schema, rng)
    claims |= _own_claims(sent, members, credence, schema, rng)
    # Where summaries leave out next to nothing, the model is sound enough to try small sites too.
    covered = [sent[s].counts.sum() / m.rows if s in sent else 0 for s, m in members.items()]
    least = _BORROWED_FIDELITY * float(np.clip((np.median(covered or [0]) - 0.96) / 0.02, 0, 1))
    return {s: replace(claim, fidelity=max(claim.fidelity, least)) for s, claim in claims.items()}


def spread(odds: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Positions in rising order, each as nearly in proportion to its odds as can be."""
    ends = np.cumsum(odds, dtype=float)
    return np.searchsorted(ends, (np.arange(count) + rng.random()) / count * ends[-1])


def _own_claims(
    sent: Mapping[str, Summary],
    members: Mapping[str, Description],
    credence: Mapping[str, float],
    schema: Schema,
    rng: np.random.Generator,
) -> dict[str, Claim]:
    claims, sites = {}, sorted(sent)
    for first in range(0, len(sites), _SITES_AT_ONCE):
        some = sites[first : first + _SITES_AT_ONCE]
        sources = {site: spread(sent[site].counts, _OWN_PROBES, rng) for site in some}
        centres = np.concatenate([sent[site].centres[sources[site]] for site in some])
        drawn = np.split(draw_values(schema.encoder, centres, rng), len(some))
        for site, values in zip(some, drawn, strict=True):
            summary = sent[site]
            counts = np.bincount(summary.labels, summary.counts, len(schema.classes))
            covered = np.clip((counts.sum() / members[site].rows - 0.5) / 0.4, 0, 1)
            fidelity = float(covered * min(len(summary.labels) / _ENOUGH_CENTRES, 1))
            labels = summary.labels[sources[site]]
            claims[site] = Claim(values, labels, log_shares(counts), True, fidelity, credence[site])
    return claims


def _common_claims(
    silent: Mapping[str, Description],
    values: np.ndarray,
    labels: np.ndarray,
    schema: Schema,
    rng: np.random.Generator,
) -> dict[str, Claim]:
    """A site too small for a summary is tried on the others' traffic of the classes it names."""
    claims = {}
    for site in sorted(silent):
        named = np.array([name in silent[site].classes for name in schema.classes])
        if named[labels].any():
            rows = spread(named[labels], _OWN_PROBES, rng)
            claims[site] = Claim(values[rows], labels[rows], log_shares(5 * named))
    return claims
