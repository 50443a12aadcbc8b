"""Turns counts of clean flows into a profile: a few shapes for each service, and a threshold."""

import numba
import numpy as np
import polars as pl

from ..features.services import FIRST_HIGH_PORT, HIGH_PORTS, ICMP, INBOUND
from ..models.baseline import (
    CLOSE,
    MANY_RARE_PORTS,
    MAX_SHAPES,
    MAX_THRESHOLD,
    MIN_THRESHOLD,
    Profile,
    Profiles,
    distance,
)

MAX_SERVICES = 4096
_FALSE_POSITIVES = 0.005  # asked for, on the clean flows that came last
_EARLIER = 2 / 3
_RARE = 2
_DESCRIBING = ("service", "shape", "peak_flows", "peak_peers")

# A device has few cells, and for so few a step in NumPy costs a tenth of one in Polars.
_Columns = dict[str, np.ndarray]


def fit_profile(cells: pl.DataFrame, flows: int, hours: float) -> Profile:
    """Learn from a row per distinct `service` and `shape`.

    A row also has its `count` of flows, the `peak_flows` and `peak_peers` in a minute among them,
    and the positions of the `first` and the `last` of them.
    """
    began = cells["first"].to_numpy().min()
    length = cells["last"].to_numpy().max() - began + 1
    columns = _columns(_pool_high_ports(cells), *_DESCRIBING, "count", "first")
    columns = _rows(columns, np.lexsort((columns["first"], -columns["count"], columns["service"])))
    threshold, novelty = MIN_THRESHOLD, 0.0
    is_early = (columns["first"] - began) / length < _EARLIER
    if is_early.any() and not is_early.all():
        # Flows next to each other are alike, so only later traffic shows how far clean flows stray.
        earlier, later = _rows(columns, is_early), _rows(columns, ~is_early)
        known = Profiles([Profile(flows, hours, threshold, novelty, **_arrays(earlier))])
        entries = known.entries(np.zeros(len(later["service"])), later["service"])
        distances, counts = known.distances(entries, later["shape"]), later["count"]
        n_later = flows * (1 - _EARLIER)
        novelty = min(counts[entries < 0].sum() / n_later, 1.0)
        order = np.argsort(-distances)[(entries < 0).sum() :]
        past = np.cumsum(counts[order]) > max(_FALSE_POSITIVES * n_later, 1)
        if past.any():
            threshold = np.clip(distances[order][past][0], MIN_THRESHOLD, MAX_THRESHOLD)
    return Profile(flows, hours, float(threshold), float(novelty), **_arrays(columns))


def extend_profile(profile: Profile, cells: pl.DataFrame, flows: int) -> Profile:
    """Add cells to a profile. Its own shapes come first, and its threshold stays."""
    entry = np.repeat(np.arange(len(profile.services)), profile.shape_counts)
    known = (
        profile.services[entry],
        profile.shapes,
        profile.peak_flows[entry],
        profile.peak_peers[entry],
    )
    added = _columns(_pool_high_ports(cells), *_DESCRIBING, "count")
    added = _rows(added, np.argsort(-added["count"], kind="stable"))
    both = {
        name: np.concatenate([own, added[name]])
        for name, own in zip(_DESCRIBING, known, strict=True)
    }
    arrays = _arrays(_rows(both, np.argsort(both["service"], kind="stable")))
    return Profile(
        profile.flows + flows, profile.hours, profile.threshold, profile.novelty, **arrays
    )


def _pool_high_ports(cells: pl.DataFrame) -> pl.DataFrame:
    """Where many high ports were each used once or twice, the next one will be new as well."""
    if cells["service"].n_unique() < MANY_RARE_PORTS:
        return cells
    service, port = pl.col("service"), pl.col("service") % INBOUND
    rare = port.is_between(FIRST_HIGH_PORT, ICMP - 1) & (
        pl.col("count").sum().over("service") <= _RARE
    )
    many = service.filter("rare").n_unique().over(service // INBOUND) >= MANY_RARE_PORTS
    pooled = cells.with_columns(rare=rare).with_columns(
        service=pl.when(pl.col("rare") & many).then(service - port + HIGH_PORTS).otherwise(service)
    )
    if pooled["service"].n_unique() <= MAX_SERVICES:
        return pooled
    uses = pooled.group_by("service").agg(pl.col("count").sum())
    return pooled.join(uses.top_k(MAX_SERVICES, by=["count", "service"]), on="service", how="semi")


def _arrays(cells: _Columns) -> dict[str, np.ndarray]:
    service, shapes = cells["service"], cells["shape"]
    services, starts = np.unique(service, return_index=True)
    kept = _cover(shapes, np.append(starts, len(service)))
    arrays = {
        name: np.maximum.reduceat(cells[name], starts) for name in ("peak_flows", "peak_peers")
    }
    arrays |= {"services": services, "shape_counts": np.add.reduceat(kept.astype(int), starts)}
    return {name: a.astype(np.int32) for name, a in arrays.items()} | {"shapes": shapes[kept]}


def _columns(cells: pl.DataFrame, *names: str) -> _Columns:
    return {name: cells[name].to_numpy() for name in names}


def _rows(columns: _Columns, chosen: np.ndarray) -> _Columns:
    return {name: values[chosen] for name, values in columns.items()}


@numba.njit(cache=True, nogil=True)
def _cover(shapes: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Keep each shape that lies far from those kept before it, widening "far" until few are."""
    kept = np.zeros(len(shapes), np.bool_)
    chosen = np.empty(MAX_SHAPES + 1, np.int64)
    for service in range(len(bounds) - 1):
        radius, count = CLOSE, MAX_SHAPES + 1
        while count > MAX_SHAPES:
            count = 0
            for row in range(bounds[service], bounds[service + 1]):
                for other in chosen[:count]:
                    if distance(shapes[row], shapes[other]) <= radius:
                        break
                else:
                    chosen[count] = row
                    count += 1
                    if count > MAX_SHAPES:
                        break
            radius *= 1.25
        kept[chosen[:count]] = True
    return kept
