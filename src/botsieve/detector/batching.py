"""Joins small batches, since each costs as much as thousands of rows however few it has."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..flows.record import Traffic

_ENOUGH_BYTES = 2 << 20
_MOST_PIECES = 200


def merged(batches: Iterable[Traffic]) -> Iterator[Traffic]:
    """The same rows in the same order. Only batches that have the same fields are joined, since
    a field that all of a batch lacks is taken to be one that its format cannot give."""
    held: list[Traffic] = []
    size, layout = 0.0, None
    for batch in batches:
        if len(batch):  # names alone go with any flows
            before, layout = layout, _layout(batch)
            if layout != before and any(held):
                yield _joined(held)
                size = 0
        held.append(batch)
        size += batch.table().estimated_size()
        size += 0 if batch.names is None else batch.names.estimated_size()
        if size >= _ENOUGH_BYTES or len(held) >= _MOST_PIECES:
            yield _joined(held)
            size = 0
    if held:
        yield _joined(held)


def _layout(batch: Traffic) -> object:
    absent = [column.null_count() == len(batch) for column in batch.flows.iter_columns()]
    return absent, None if batch.columns is None else batch.columns.schema


def _joined(held: list[Traffic]) -> Traffic:
    """Empties the list, so that the pieces can be freed."""
    whole = Traffic.concat(held) if held[1:] else held[0]
    held.clear()
    # The parser leaves many chunks too, and each later step would pay for every one.
    return replace(whole, flows=whole.flows.rechunk())
