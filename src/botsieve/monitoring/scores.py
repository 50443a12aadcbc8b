"""Writes a row per flow as the flows go by, so that the file's length costs no memory."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from ..detector.detector import SCORES
from ..errors import require
from ..files import replacing

_FORMULA = r"^([=+\-@\t\r])"


@contextmanager
def scores_file(path: Path) -> Iterator[Callable[[pl.DataFrame], object]]:
    """Yield a function that takes each batch's scores. The file appears when all are in."""
    kind = path.suffix.lower()
    require(kind in (".csv", ".parquet"), "--scores", "a .csv or .parquet file", str(path))
    with replacing(path) as file:
        if kind == ".csv":
            pl.DataFrame(schema=SCORES).write_csv(file)
            # Class names come from other people's labels, and a spreadsheet would run a formula.
            as_text = pl.col("label").str.replace(_FORMULA, "'$1")
            yield lambda scores: scores.with_columns(as_text).write_csv(file, include_header=False)
            return
        with tempfile.TemporaryDirectory(prefix=".scores", dir=path.parent) as folder:
            pieces: list[Path] = []

            def add(scores: pl.DataFrame) -> None:
                pieces.append(Path(folder, str(len(pieces))))
                scores.write_parquet(pieces[-1], compression="lz4")

            add(pl.DataFrame(schema=SCORES))
            yield add
            pl.scan_parquet(pieces, glob=False).sink_parquet(file)
