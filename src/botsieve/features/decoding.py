"""From the mean of a group of encoded rows back to rows that the group could have held.

A mean is blurred in a way that no real row is, so a model can be right on means and wrong on rows.
"""

import numpy as np

from .encoder import Code, Encoder, field_layouts

_OWN_RANK = 0.5  # how often a field ignores the rank that the row's other fields share
_DRAWS_PER_BLUR, _MOST_DRAWS = 8, 32  # of one centre
_MOST_ROWS = 40_000
_ROWS_AT_ONCE = 1024


def draw_counts(
    encoder: Encoder, centres: np.ndarray, sources: np.ndarray, thoroughness: float = 1
) -> np.ndarray:
    """How many rows to draw from each centre: one if its flows are alike, and more to cover others.

    Each source has equal room, so none can take any from another.
    """
    counted = np.array([each.code in (Code.RAMP, Code.EQUALS) for each in encoder.inputs], "f4")
    blur = (centres @ counted - np.einsum("ij,ij,j->i", centres, centres, counted)).clip(0)
    wanted = 1 + thoroughness * np.minimum(_DRAWS_PER_BLUR * blur, _MOST_DRAWS)
    room = _MOST_ROWS / max(len(np.unique(sources)), 1)
    wanted *= np.minimum(1, room / np.bincount(sources, wanted)[sources])
    return np.maximum(wanted.round(), 1).astype(int)


def draw_values(
    encoder: Encoder, centres: np.ndarray, rng: np.random.Generator, which: np.ndarray | None = None
) -> np.ndarray:
    """A row of raw field values for each centre, or for each that `which` names.

    A group of identical rows gives that row.
    """
    if which is not None:
        parts = np.array_split(which, len(which) // _ROWS_AT_ONCE + 1)
        return np.concatenate([draw_values(encoder, centres[part], rng) for part in parts])
    values = np.full((len(centres), len(encoder.fields.fields)), np.nan, np.float32)
    # Sizes, counts and durations tend to be large together.
    shared_rank = rng.random(len(centres))
    for position, (at, knots, origin, span) in enumerate(field_layouts(encoder)):
        present = 1 - centres[:, at[Code.MISSING]].sum(axis=1).clip(0, 1)
        means = {kind: centres[:, at[kind]] / np.maximum(present, 1e-6)[:, None] for kind in Code}
        value = np.full(len(centres), np.nan)
        for i in at[Code.LINEAR][:1]:
            value = origin[i] + span[i] * means[Code.LINEAR][:, 0]
        for i in at[Code.LOG][:1]:
            logged = origin[i] + span[i] * means[Code.LOG][:, 0].clip(-1, 2)
            value = np.sign(logged) * np.expm1(np.abs(logged).clip(max=69))
        if len(ramps := at[Code.RAMP]):
            own = rng.random(len(centres)) < _OWN_RANK
            rank = np.where(own, rng.random(len(centres)), shared_rank)
            place = _place(means[Code.RAMP].clip(0, 1), rank)
            between = np.interp(place, np.arange(len(knots)), knots)
            # Past the last knot only the log still tells values apart.
            value = np.where((place >= len(ramps)) & (value > 1.01 * between), value, between)
        if len(listed := at[Code.EQUALS]):
            below = means[Code.EQUALS].clip(0, 1).cumsum(axis=1) < rng.random((len(centres), 1))
            choice = below.sum(axis=1)
            value = np.where(choice < len(listed), np.append(origin[listed], 0)[choice], value)
        values[:, position] = np.where(rng.random(len(centres)) < present, value, np.nan).clip(
            -1e30, 1e30
        )
    return values


def _place(ramps: np.ndarray, rank: np.ndarray) -> np.ndarray:
    """For each group, a drawn position along a field's bins, from the means of its ramps.

    A ramp's mean is about the share of the group that lies beyond that bin.
    """
    mean = ramps.sum(axis=1)
    # One ramp part-way up may be a single value, but two can only be a spread.
    spread = 2 * (ramps * (np.cumsum(1 - ramps, axis=1) - (1 - ramps))).sum(axis=1)
    if_all_on_knots = spread + (ramps * (1 - ramps)).sum(axis=1)
    on_knot = (ramps > rank[:, None]).sum(axis=1)
    return mean + (on_knot - mean) * np.sqrt(spread / np.maximum(if_all_on_knots, 1e-9))
