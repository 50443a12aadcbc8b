"""Writes batches of rows as one Parquet or CSV file, without holding them in memory."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from ...errors import InputError, listed
from ...storage.files import check_writable, replacing, writing_to
from ..cells import FORMULA_START
from ..parsing.column_names import plain
from .scratch import check_room


def check_table_name(path: str | Path) -> None:
    if Path(path).suffix.lower() not in (".parquet", ".csv"):
        raise InputError(f"Cannot export to {path}: its name must end in .parquet or .csv.")


@contextmanager
def exporting(path: Path, *, inputs: object = ()) -> Iterator[Callable[..., None]]:
    """Yield a function that takes each batch, and its rank if it is not to follow the last.

    The file appears once all have been given."""
    check_table_name(path)
    check_writable(path, inputs=inputs)
    parts: list[tuple[int, pl.LazyFrame]] = []
    names: list[str] = []
    # Beside the file, because the system's own temporary folder is often in memory.
    with tempfile.TemporaryDirectory(prefix=".botsieve-", dir=path.parent) as folder:

        def add(batch: pl.DataFrame, rank: int = 0) -> None:
            names[:] = names or batch.columns
            if batch.columns != names:
                batch = _under(names, batch)
            check_room(path.parent, int(batch.estimated_size()), "Export to a larger disk.")
            part = Path(folder, str(len(parts)))
            with writing_to(path), _system_errors():
                batch.write_ipc(part, compression="lz4")
            parts.append((rank, pl.scan_ipc(part, glob=False)))

        yield add
        parts.sort(key=lambda part: part[0])
        rows = pl.concat([part for _, part in parts], how="vertical_relaxed")
        with replacing(path) as file, _system_errors():
            if path.suffix.lower() == ".parquet":
                rows.sink_parquet(file)
            else:
                _as_plain_text(rows).sink_csv(file, datetime_format="%Y-%m-%dT%H:%M:%S%.6fZ")


@contextmanager
def _system_errors() -> Iterator[None]:
    """Polars gives the system's error only as text, and for Parquet calls it a faulty file."""
    try:
        yield
    except (OSError, pl.exceptions.ComputeError) as error:
        if found := re.search(r"\(os error (\d+)\)", str(error)):
            raise OSError(int(found[1]), os.strerror(int(found[1]))) from error
        raise


def _under(names: list[str], batch: pl.DataFrame) -> pl.DataFrame:
    held = {plain(name): name for name in batch.columns}
    if odd := held.keys() ^ set(map(plain, names)):
        raise InputError(
            f"Cannot export these inputs as one table: only some have {listed(sorted(odd))}."
        )
    return pl.DataFrame({name: batch.get_column(held[plain(name)]) for name in names})


def _as_plain_text(rows: pl.LazyFrame) -> pl.LazyFrame:
    """An apostrophe stops a spreadsheet from running a cell; our readers take it off again."""
    formula = f"^({FORMULA_START})"
    names = rows.collect_schema().names()
    safe = pl.Series(names, dtype=pl.String).str.replace(formula, "'$1")
    texts = pl.selectors.string() | pl.selectors.categorical()
    rows = rows.with_columns(texts.cast(pl.String).str.replace(formula, "'$1"))
    return rows.rename(dict(zip(names, safe, strict=True)))
