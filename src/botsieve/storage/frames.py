"""Tables as members of an archive."""

import io

import numpy as np
import polars as pl

from .archive import Stored


def as_array(frame: pl.DataFrame) -> np.ndarray:
    buffer = io.BytesIO()
    frame.write_parquet(buffer, compression="lz4", statistics=False)
    return np.frombuffer(buffer.getvalue(), np.uint8)


def as_frame(array: np.ndarray, schema: pl.Schema) -> pl.DataFrame:
    """A column that a later release adds is null in older files, and ignored by older releases."""
    frame = pl.read_parquet(array.tobytes())
    return frame.with_columns(
        (pl.col(name) if name in frame else pl.lit(None)).cast(dtype).alias(name)
        for name, dtype in schema.items()
    ).select(*schema)


def stored_frames(**frames: pl.DataFrame) -> Stored:
    return Stored({}, {name: as_array(frame) for name, frame in frames.items()})


def stored_frame(stored: Stored, name: str) -> pl.DataFrame:
    return pl.read_parquet(stored.arrays[name].tobytes())


def detached(rows: pl.DataFrame) -> pl.DataFrame:
    """A copy of the text too, which would otherwise keep its whole batch in memory."""
    return rows.with_columns(pl.col(pl.String) + "").rechunk()
