"""Brings batches from files of different layouts to one set of columns."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace

import polars as pl

from ...errors import InputError, InputWarning, listed
from ..record import RECORD, Traffic
from .column_names import by_plain, plain


def joined(batches: Sequence[Traffic]) -> Traffic:
    if not batches:
        return Traffic(pl.DataFrame(schema=RECORD))
    align = aligner([batch for batch in batches if len(batch) or batch.names is None])
    return Traffic.concat([batch if batch.columns is None else align(batch) for batch in batches])


def aligner(batches: Sequence[Traffic]) -> Callable[[Traffic], Traffic]:
    """What gives any batch that is laid out like one of these the columns that they all have.

    A column that only some files have would tell a model which file a row is from.
    """
    tables = [batch.columns for batch in batches if batch.columns is not None]
    if tables and len(tables) < len(batches):
        files = pl.concat([batch.flows["file"] for batch in batches if batch.columns is not None])
        raise InputError(
            f"{next(iter(files), 'A file')} is read by its own columns, and other input as flows. "
            "Give them separately, or choose for all with --features."
        )
    layouts = list(dict.fromkeys(tuple(table.columns) for table in tables))
    if len(layouts) <= 1:
        return lambda batch: batch
    spellings = {names: {**by_plain(names), **{n: n for n in names}} for names in layouts}
    common = [n for n in layouts[0] if all(plain(n) in held for held in spellings.values())]
    shared = set(map(plain, common))
    dropped = dict.fromkeys(n for layout in layouts for n in layout if plain(n) not in shared)
    if len(common) < len(dropped):
        raise InputError(
            f"The files have different columns: only some have {listed(dropped)}. "
            "Give files of one layout, or flow logs with --features flow."
        )
    if dropped:
        message = f"Left out {listed(dropped)}, which only some of the files have."
        warnings.warn(message, InputWarning, stacklevel=3)

    def align(batch: Traffic) -> Traffic:
        table = batch.columns
        assert table is not None
        held = spellings[tuple(table.columns)]
        columns = {name: table.get_column(held.get(name) or held[plain(name)]) for name in common}
        return replace(batch, columns=pl.DataFrame(columns))

    return align
