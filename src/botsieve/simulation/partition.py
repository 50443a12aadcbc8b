"""Deals the training rows out to sites."""

import numpy as np
import polars as pl

from ..errors import InputError
from ..flows.record import Traffic

MAX_SITES = 10_000
_FEWEST_ROWS = 10
_FEWEST_OF_A_HOST = 20


def by_dirichlet(
    labels: pl.Series, n_sites: int, alpha: float, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Each class goes to the sites in shares drawn from Dirichlet(alpha).

    A site left with under ten rows is topped up from the largest, so that all can train.
    """
    if len(labels) < n_sites:
        raise InputError(
            f"There are {len(labels)} training rows for {n_sites} sites. Lower --clients."
        )
    site_of = np.empty(len(labels), np.int64)
    for rows in _groups(labels).values():
        ends = np.cumsum(rng.dirichlet(np.full(n_sites, alpha)))[:-1] * len(rows)
        site_of[rng.permutation(rows)] = np.searchsorted(ends, np.arange(len(rows)) + 0.5)
    sizes = np.bincount(site_of, minlength=n_sites)
    shuffled = rng.permutation(len(labels))
    held = np.split(shuffled[np.argsort(site_of[shuffled], kind="stable")], np.cumsum(sizes)[:-1])
    fewest = min(_FEWEST_ROWS, len(labels) // n_sites)
    for site in np.flatnonzero(sizes < fewest):
        while sizes[site] < fewest:
            donor = sizes.argmax()
            moved = min(fewest - sizes[site], sizes[donor] - fewest)
            held[site] = np.append(held[site], held[donor][:moved])
            held[donor] = held[donor][moved:]
            sizes[[site, donor]] += moved, -moved
    digits = len(str(n_sites - 1))
    return {f"site-{site:0{digits}}": np.sort(rows) for site, rows in enumerate(held)}


def by_origin(traffic: Traffic, origin: str) -> dict[str, np.ndarray]:
    """A site for each file, each source host, or each value of the column that was kept."""
    if origin == "file":
        names = traffic.flows["file"].cast(pl.String)
    elif origin == "host":
        host = pl.col("src_ip")
        busy = pl.len().over(host) >= _FEWEST_OF_A_HOST
        named = pl.when(busy | host.is_null()).then(host).otherwise(pl.lit("other hosts"))
        names = traffic.flows.select(named).to_series()
    else:
        assert traffic.kept is not None
        names = traffic.kept.to_series()
    if names.null_count() == len(names):
        raise InputError(f"--sites {origin} needs each row's {origin}, and the input has none.")
    if (count := names.n_unique()) > MAX_SITES:
        raise InputError(f"--sites {origin} makes {count:,} sites; the limit is {MAX_SITES:,}.")
    return _groups(names.fill_null("unknown"))


def _groups(values: pl.Series) -> dict[str, np.ndarray]:
    grouped = values.to_frame("value").with_row_index().group_by("value").agg("index").sort("value")
    return {value: rows.to_numpy() for value, rows in zip(*grouped.get_columns(), strict=True)}
