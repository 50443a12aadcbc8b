"""Fits the backdoor guard: a small forest that must agree before the network calls a flow benign.

It learns from the probes alone, so no site's update can poison it. It is also shown attacks with a
few fields changed, as a trigger would change them, and so learns that those are still attacks.
"""

import numpy as np

from ..features.decoding import draw_values
from ..features.encoder import Code, Encoder, field_layouts
from ..features.fields import FLOW_FIELDS
from ..features.flow_encoding import masked, with_totals
from ..models.trees.forest import Forest

_TREES = 32
_MOST_PROBES = 14_000
_DISGUISED = 1.0  # rows for each probe
_MASKED_SHARE = 0.25
_MOST_FIELDS_CHANGED = 4
_BORROWED = 0.3
_PADDED = 0.4  # of the disguises of flows
_LARGEST_PADDING = {"duration": 3600, "packets": 1e5}
# How much likelier a field of a flow is to be changed. Totals and sizes only follow the others.
_SENDERS_OWN = dict.fromkeys(("duration", "src_packets", "src_bytes", "src_ip_bytes"), 5.0)


def fit_guard(
    encoder: Encoder, values: np.ndarray, labels: np.ndarray, rng: np.random.Generator
) -> Forest | None:
    """Learn benign (class 0) from attack (1) on raw probes. None unless they hold both."""
    from sklearn.ensemble import ExtraTreesClassifier

    from .forests import from_sklearn

    some = rng.permutation(len(labels))[:_MOST_PROBES]
    values, attack = values[some], labels[some] > 0
    if attack.all() or not attack.any():
        return None
    originals = values[rng.choice(np.flatnonzero(attack), int(_DISGUISED * len(values)))]
    values = np.concatenate([values, _disguised(originals, values[~attack], encoder, rng)])
    attack = np.append(attack, np.ones(len(originals), bool))
    if encoder.fields.whole_flows:
        poorer = rng.random(len(values)) < _MASKED_SHARE
        values[poorer] = masked(values[poorer], rng)
    forest = ExtraTreesClassifier(_TREES, min_samples_leaf=2, random_state=rng.integers(2**31))
    # By column, since that is how a tree reads them.
    return from_sklearn(forest.fit(np.asfortranarray(encoder.expand(values)), attack))


def _disguised(
    attacks: np.ndarray, benign: np.ndarray, encoder: Encoder, rng: np.random.Generator
) -> np.ndarray:
    """Attacks with a few fields changed, as any trigger changes them. They are attacks still.

    A new value is that of some benign row, or lies anywhere in the field's range.
    """
    n_rows, n_fields = attacks.shape
    of_flows = encoder.fields.whole_flows
    odds = [_SENDERS_OWN.get(name, 1) if of_flows else 1 for name in encoder.fields.names]
    turn = (rng.exponential(size=attacks.shape) / odds).argsort(axis=1).argsort(axis=1)
    most = np.clip(n_fields // 3, 1, _MOST_FIELDS_CHANGED)
    changed = turn < rng.integers(1, most + 1, (n_rows, 1))
    borrowed = benign[rng.integers(len(benign), size=n_rows)]
    anywhere = draw_values(
        encoder, np.broadcast_to(_evenly_spread(encoder), (n_rows, encoder.width)), rng
    )
    new = np.where(rng.random(attacks.shape) < _BORROWED, borrowed, anywhere)
    disguised = np.where(changed & ~np.isnan(attacks), new, attacks)
    if not of_flows:
        return disguised
    chosen = rng.random(n_rows) < _PADDED
    disguised[chosen] = _padded(attacks[chosen], rng)
    return with_totals(disguised, attacks)


def _padded(flows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Longer, with more packets and more bytes in them, as a real sender would make them."""
    at, padded = FLOW_FIELDS.names.index, flows.copy()
    scale = rng.random(len(flows)) ** 2
    packets = np.round(_LARGEST_PADDING["packets"] ** scale)
    payload = np.round(packets * 1500 ** rng.random(len(flows)))
    whole = payload + packets * rng.integers(28, 61, len(flows))
    added = {
        "duration": _LARGEST_PADDING["duration"] ** rng.uniform(-0.5, 1, len(flows)),
        "src_packets": packets,
        "packets": packets,
        "src_bytes": payload,
        "src_ip_bytes": whole,
        "ip_bytes": whole,
    }
    # A flow of one packet has no duration in some formats, and has one once it is padded.
    for name, more in added.items():
        if not np.isnan(column := flows[:, at(name)]).all():
            padded[:, at(name)] = np.nan_to_num(column) + more
    return padded


def _evenly_spread(encoder: Encoder) -> np.ndarray:
    """The mean of rows that fall evenly into each field's bins and categories."""
    mean = np.zeros(encoder.width, np.float32)
    for layout in field_layouts(encoder):
        ramps, listed = layout.at[Code.RAMP], layout.at[Code.EQUALS]
        mean[ramps] = np.linspace(1, 0, len(ramps) + 2)[1:-1]
        mean[listed] = (0.5 if len(ramps) else 1) / max(len(listed), 1)
    return mean
