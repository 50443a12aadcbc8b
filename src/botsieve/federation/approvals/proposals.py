"""Finds the new classes that contradict what other sites have summarised, and describes them.

Each is a `Proposal`: one site calls some traffic an attack that others call benign, or the reverse.
`admission.py` holds that site's summary back until the operator decides.
"""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from ...features.decoding import draw_values
from ...seeds import stream
from ..messages import Schema, Summary
from ..sieve.likeness import Likeness, Spots
from .objections import Effect, Proposal
from .pool import Pool

# A class that is accepted may grow at its edges by less than these shares without a decision.
_OF_THEIRS, _OF_ITS_OWN = 0.02, 0.1
_KINDS_DESCRIBED = 3


def find_proposals(
    accepted: Mapping[str, Summary], waiting: Mapping[str, Summary], schema: Schema
) -> list[Proposal]:
    if not any(len(summary.labels) for summary in waiting.values()):
        return []
    # One pool of both. A site may be in it twice, and no site's name has a space.
    pool = Pool.of({**accepted, **{f"{site} new": each for site, each in waiting.items()}})
    names = np.array([name.partition(" ")[0] for name in pool.sites])[pool.owners]
    new = np.array([name not in accepted for name in pool.sites])[pool.owners]
    spots, attack, found = Spots.of(pool.centres, schema.encoder), pool.labels > 0, []
    for group, start in enumerate(pool.starts):
        if not new[start]:
            continue
        site, label, claim = str(names[start]), pool.labels[start], pool.groups == group
        others, alike = names != site, pool.labels == label
        # Sites that arrive together are the review's to compare, unless one stands alone.
        alone = label > 0 and not (alike & (others | ~new)).any()
        opposed = np.flatnonzero(others & (attack != attack[start]) & (~new | alone))
        # Calling an attack benign takes the very same traffic, but an attack's mere neighbours
        # would be flagged with it.
        least = Likeness.TOUCHING if label else Likeness.SAME
        likeness = spots[opposed].likeness(spots[claim])
        touched = likeness.max(axis=1) >= least
        opposed, likeness = opposed[touched], likeness[touched]
        allies = ~new & (attack == attack[start]) & (others | alike)
        before = spots[opposed].likeness(spots[allies]).max(axis=1, initial=0)
        news = (likeness >= least) & (likeness > before[:, None])
        if not news.any():
            continue
        counts, contested = pool.counts[claim], news.any(axis=0)
        theirs = pool.share_of_groups(np.isin(np.arange(len(new)), opposed[news.any(axis=1)]))
        if (alike & ~new).any() and (
            theirs.max() < _OF_THEIRS and counts[contested].sum() < _OF_ITS_OWN * counts.sum()
        ):
            continue
        kinds = _described(pool.centres[claim][contested], counts[contested], schema)
        effects = _effects(pool, opposed, schema)
        found.append(Proposal(site, schema.classes[label], int(counts.sum()), kinds, effects))
    return found


def _effects(pool: Pool, touched: np.ndarray, schema: Schema) -> tuple[Effect, ...]:
    shares = pool.share_of_groups(np.isin(np.arange(len(pool.labels)), touched))
    effects: dict[tuple[str, str], Effect] = {}
    for group in np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]:
        site = pool.sites[pool.group_owners[group]].partition(" ")[0]
        label, share = schema.classes[pool.group_labels[group]], float(shares[group])
        flows = round(share * float(pool.group_counts[group]))
        effects.setdefault((site, label), Effect(site, label, flows, share))
    return tuple(effects.values())


def _described(centres: np.ndarray, counts: np.ndarray, schema: Schema) -> tuple[str, ...]:
    """The commonest kinds of flow among these centres, in words."""
    fields = schema.encoder.fields
    wanted = ("protocol", "dst_port", "state", "packets") if fields.from_flows else fields.names[:4]
    kinds: Counter[str] = Counter()
    drawn = draw_values(schema.encoder, centres, stream(0, "proposal"))
    for values, count in zip(drawn, counts.tolist(), strict=True):
        words = []
        for name in wanted:
            at = fields.names.index(name)
            if np.isfinite(value := values[at]):
                listed = fields.fields[at].categories
                said = f"{value:.0f}" if listed is None else (*listed, "other")[int(value)]
                words.append(f"{name} {said}")
        kinds[", ".join(words)] += int(count)
    return tuple(f"{count:,} with {kind}" for kind, count in kinds.most_common(_KINDS_DESCRIBED))
