"""Deals the training rows out to sites."""

from collections.abc import Collection

import numpy as np
import polars as pl

from ..errors import InputError
from ..features.statistics import fields_of
from ..flows.datasets.splits import sorted_codes
from ..flows.io.spool import Spool
from ..flows.record import Traffic
from ..models.network.perceptron import single_threaded_blas

PARTITIONS = ("labels", "attacks", "quantity", "features")
MAX_SITES = 10_000
_FEWEST_ROWS = 10
_DIRECTION_ROWS = 20_000
_FEWEST_OF_A_HOST = 20
_FIELDS = {"file": "file", "host": "src_ip"}
_UNKNOWN, _OTHER_HOSTS = "unknown", "other hosts"


def by_dirichlet(
    labels: pl.Series, n_sites: int, alpha: float, rng: np.random.Generator, even: str | None = None
) -> dict[str, np.ndarray]:
    """Each class goes to the sites in Dirichlet(alpha) shares, but `even` in equal ones."""
    site_of, (names, codes) = np.empty(len(labels), np.int16), sorted_codes(labels)
    for code in range(1, len(names) + 1):
        rows = np.flatnonzero(codes == code)
        shares = rng.dirichlet(np.full(n_sites, alpha))
        if names[code - 1] == even:
            shares[:] = 1 / n_sites
        ends = np.cumsum(shares)[:-1] * len(rows)
        site_of[rng.permutation(rows)] = np.searchsorted(ends, np.arange(len(rows)) + 0.5)
    return _topped_up(site_of, n_sites, rng)


def by_features(
    labels: pl.Series, places: np.ndarray, n_sites: int, alpha: float, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Every site gets an equal part of each class, but from its own stretch of the `places`.

    A class's ranks, from 0 to 1, are blurred by noise of deviation alpha before they are cut.
    """
    site_of, (names, codes) = np.empty(len(labels), np.int16), sorted_codes(labels)
    for code in range(1, len(names) + 1):
        rows = rng.permutation(np.flatnonzero(codes == code))
        rows = rows[np.argsort(places[rows], kind="stable")]
        ranks = np.arange(len(rows))
        rows = rows[np.argsort(ranks / len(rows) + rng.normal(0, alpha, len(rows)))]
        site_of[rows] = rng.permutation(n_sites)[ranks * n_sites // len(rows)]
    return _topped_up(site_of, n_sites, rng)


def main_direction(traffic: Spool, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Where each of these rows lies along the first principal component of their logged values."""
    some = traffic.take(rng.choice(rows, min(len(rows), _DIRECTION_ROWS), replace=False))
    fields = fields_of(some)
    numbers = [at for at, field in enumerate(fields.fields) if field.categories is None]
    fields = fields.select(numbers) if numbers else fields

    def logged(batch: Traffic) -> np.ndarray:
        return np.arcsinh(np.nan_to_num(fields.values(batch)), dtype=float)

    values = logged(some)
    spread = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), np.inf)
    with single_threaded_blas():
        direction = np.linalg.svd((values - values.mean(axis=0)) / spread, False)[2][0] / spread
    return np.concatenate([(logged(b) * direction).sum(axis=1) for b in traffic.batches()])[rows]


def _topped_up(
    site_of: np.ndarray, n_sites: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """A site left with under ten rows is topped up from the largest, so that all can train."""
    if len(site_of) < n_sites:
        raise InputError(
            f"There are {len(site_of)} training rows for {n_sites} sites. Lower --clients."
        )
    sizes = np.bincount(site_of, minlength=n_sites)
    shuffled = rng.permutation(len(site_of)).astype(np.uint32)
    held = [shuffled[places] for places in _groups(site_of[shuffled], n_sites)]
    fewest = min(_FEWEST_ROWS, len(site_of) // n_sites)
    for site in np.flatnonzero(sizes < fewest):
        while sizes[site] < fewest:
            donor = sizes.argmax()
            moved = min(fewest - sizes[site], sizes[donor] - fewest)
            held[site] = np.append(held[site], held[donor][:moved])
            held[donor] = held[donor][moved:]
            sizes[[site, donor]] += moved, -moved
    digits = len(str(n_sites - 1))
    return {f"site-{site:0{digits}}": np.sort(rows) for site, rows in enumerate(held)}


def by_origin(traffic: Spool, rows: np.ndarray, origin: str) -> dict[str, np.ndarray]:
    """A site for each file, each source host, or each value of the column that was kept.

    The sites hold places in `rows`.
    """
    field = _FIELDS.get(origin)
    names, codes = sorted_codes(traffic.column(field or origin, kept=field is None).gather(rows))
    if not names:
        raise InputError(f"--sites {origin} needs each row's {origin}, and the input has none.")
    sizes = np.bincount(codes)
    if origin == "host":
        busy = sizes[1:] >= _FEWEST_OF_A_HOST
        names = [name if own else _OTHER_HOSTS for name, own in zip(names, busy, strict=True)]
    if not sizes[0]:
        codes -= 1
    sites, site_of = sorted_codes(pl.Series([_UNKNOWN] * bool(sizes[0]) + names))
    if len(sites) > MAX_SITES:
        raise InputError(
            f"--sites {origin} makes {len(sites):,} sites; the limit is {MAX_SITES:,}."
        )
    return dict(zip(sites, _groups(site_of[codes] - 1, len(sites)), strict=True))


def origins(rows: Traffic, origin: str, sites: Collection[str]) -> pl.Series:
    """The site that `by_origin` would have given each of these rows."""
    table = rows.flows if origin in _FIELDS else rows.kept
    assert table is not None
    names = table[_FIELDS.get(origin, origin)].cast(pl.String).fill_null(_UNKNOWN)
    return names.replace_strict(list(sites), list(sites), default=_OTHER_HOSTS)


def _groups(codes: np.ndarray, count: int) -> list[np.ndarray]:
    """The ascending positions of each code."""
    ends = np.bincount(codes, minlength=count).cumsum()
    return np.split(np.argsort(codes, kind="stable"), ends[:-1])
