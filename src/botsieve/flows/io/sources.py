"""What a user names as input, made into a list of single inputs."""

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import polars as pl

from ...errors import InputError
from ...storage.paths import matches
from ..parsing.column_names import check_width, distinct_names
from ..record import Traffic
from .spool import Spool

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = (
    "str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame | pd.DataFrame | Traffic | Spool"
)
Sources: TypeAlias = "Source | Sequence[Source]"


@dataclass(frozen=True)
class Input:
    name: str
    content: str | pl.DataFrame | Traffic | Spool  # a path, or rows that are already held
    label: str | None = None  # from FILE=LABEL
    shortest: float = 0  # seconds; briefer rows are left to another input, which has them too
    time: float | None = None  # of its first rows in microseconds, if they have been looked at


def inputs_of(sources: Sources) -> list[Input]:
    """Folders stay whole here. A missing file is refused now, before any other has been read."""
    several = list(sources) if isinstance(sources, list | tuple) else [sources]
    if not several:
        raise InputError("No input was given. Name a file or a folder.")
    inputs: list[Input] = []
    for place, source in enumerate(several, 1):
        if isinstance(source, str | os.PathLike):
            inputs += _named(os.fspath(source))
        else:
            name = f"frame {place}" if len(several) > 1 else "frame"
            rows = source if isinstance(source, Traffic | Spool) else _frame(source)
            inputs.append(Input(name, rows))
    if sum(each.name == "standard input" for each in inputs) > 1:
        raise InputError("Standard input (-) can be read only once.")
    return inputs


def _named(text: str) -> list[Input]:
    name, equals, label = text.rpartition("=")
    readings: list[tuple[str, str | None]] = [(text, None), *([(name, label)] if equals else [])]
    for path, given in readings:
        found = matches(os.path.expanduser(path))
        if found and given is not None and not given.strip():
            raise InputError(f"{text!r} has no label after its =. Write FILE=LABEL.")
        if found:
            return [Input("standard input" if p == "-" else p, p, given) for p in found]
    if re.match(r"\w+://", text):
        raise InputError(f"Cannot read {text}: botsieve reads local files. Download it first.")
    cause = "no file matches it" if re.search(r"[*?]", text) else "there is no such file"
    raise InputError(f"Cannot read {text!r}: {cause}.")


def _frame(source: Any) -> pl.DataFrame:
    if isinstance(source, pl.LazyFrame):
        return source.collect()
    if isinstance(source, pl.DataFrame):
        return source
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(source, pandas.DataFrame):
        raise InputError(
            f"Cannot read a {type(source).__name__}. Give a path, or a Polars or pandas frame."
        )
    check_width(source.shape[1], "The frame")
    if any(name is not None for name in source.index.names):  # such as the time
        source = source.reset_index(allow_duplicates=True)
    names = distinct_names(map(str, source.columns))
    return pl.DataFrame([_series(name, source.iloc[:, at]) for at, name in enumerate(names)])


def _series(name: str, column: Any) -> pl.Series:
    """Polars' own conversion needs pyarrow, and fails on a column of mixed types."""
    if column.dtype.kind == "M" and column.dt.tz is not None:
        return pl.Series(name, column.dt.tz_convert(None).to_numpy()).dt.replace_time_zone("UTC")
    if (values := column.to_numpy()).dtype.kind in "iufbMm":
        if values.dtype.kind in "Mm":
            values = values.astype(f"{values.dtype.kind}8[us]")
        return pl.Series(name, values, nan_to_null=True)
    texts = column.astype(str).to_numpy(dtype=object, copy=True)
    texts[column.isna().to_numpy()] = None
    return pl.Series(name, texts.tolist(), pl.String)
