"""Writes who holds which rows, so that another tool can run on the same partition."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from ..errors import InputError
from ..flows.io.export import check_table_name, exporting
from .settings import Settings
from .world import Data, Deal

_DECIDING = ("seed", "alpha", "attackers", "clients", "split", "partition", "sites", "hold_out")
_PARTS = ("training", "validation", "test", "held out")


def check_one_partition(path: str | Path, runs: Sequence[Settings]) -> None:
    check_table_name(path)
    for name in _DECIDING:
        if len({getattr(run, name) for run in runs}) > 1:
            option = name.replace("_", "-")
            raise InputError(f"--export-partition writes one partition. Give one --{option}.")


def write_partition(path: Path, data: Data, settings: Settings, *, attacked: bool) -> None:
    """The labelled rows in input order and unpoisoned, each with its part and its site."""
    deal, count = Deal.draw(data, settings), len(data.traffic)
    parts, holders = np.full(count, 2, np.uint8), np.full(count, len(deal.sites), np.uint16)
    parts[deal.validation], parts[deal.withheld] = 1, 3
    for number, rows in enumerate(deal.sites.values()):
        parts[rows], holders[rows] = 0, number
    positions = np.arange(count) if data.used is None else np.flatnonzero(data.used)
    names, done = pl.Series([*deal.sites, None], dtype=pl.String), 0
    with exporting(path) as add:
        for batch in data.traffic.batches():
            these = slice(done, done := done + len(batch))
            sites, table = names.gather(holders[these]), batch.table()
            dealt = pl.DataFrame(
                {
                    "row": positions[these].astype(np.uint32),
                    "part": pl.Series(_PARTS).gather(parts[these]),
                    "site": sites,
                    "attacker": sites.is_in(list(deal.compromised) if attacked else []),
                }
            )
            add(dealt.hstack(table.rename({n: f"input {n}" for n in dealt.columns if n in table})))
