"""Names travel with batches of flows, though they belong to no row."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import polars as pl

from ..record import RECORD, Traffic

_NO_FLOWS = pl.DataFrame(schema=RECORD)


def only_names(names: pl.DataFrame) -> Traffic:
    return Traffic(_NO_FLOWS, names=names)


def with_names(batches: Iterable[Traffic], names: pl.DataFrame | None) -> Iterator[Traffic]:
    """The batches, with the names in the first, or else in a batch of their own."""
    for batch in batches:
        yield batch if names is None else replace(batch, names=names)
        names = None
    if names is not None:
        yield only_names(names)


def around(stage: Callable[[Traffic], Iterable[Traffic]], records: Traffic) -> Iterator[Traffic]:
    """What a stage that knows only flows makes of these records. Their names do not wait."""
    flows = stage(replace(records, names=None)) if len(records) else ()
    return with_names(flows, records.names)
