"""Writes who holds which rows, so that another tool can run on the same partition."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from ..errors import InputError
from ..flows.export import exporting
from .settings import Settings
from .world import Data, Deal


def check_table_name(path: str | Path) -> None:
    if Path(path).suffix.lower() not in (".parquet", ".csv"):
        raise InputError(f"Cannot export to {path}: its name must end in .parquet or .csv.")


def check_one_partition(path: str | Path, runs: Sequence[Settings]) -> None:
    check_table_name(path)
    if len({(run.seed, run.alpha, run.attackers) for run in runs}) > 1:
        raise InputError(
            "--export-partition writes one partition. Give one seed, alpha and share of attackers."
        )


def write_partition(path: Path, data: Data, settings: Settings, *, attacked: bool) -> None:
    """The labelled rows in input order and unpoisoned, each with its part and its site."""
    deal, count = Deal.draw(data, settings), len(data.traffic)
    parts, holders = np.full(count, 2), np.full(count, len(deal.sites))
    parts[deal.validation] = 1
    for number, rows in enumerate(deal.sites.values()):
        parts[rows], holders[rows] = 0, number
    sites = pl.Series([*deal.sites, None], dtype=pl.String).gather(holders)
    dealt = pl.DataFrame(
        {
            "row": data.positions,
            "part": pl.Series(["training", "validation", "test"]).gather(parts),
            "site": sites,
            "attacker": sites.is_in(list(deal.compromised) if attacked else []),
        }
    )
    table = data.traffic.table()
    table = table.rename({name: f"input {name}" for name in table.columns if name in dealt.columns})
    with exporting(path) as add:
        add(dealt.hstack(table))
