"""What a gateway does to its labelled rows, whether they come from files, marks or detection."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import polars as pl

from ..deployment.spelling import respell
from ..detector.part import undisputed
from ..flows.record import MEASURES, RECORD, Traffic
from ..flows.sampling import draw_sample

MAX_ROWS = 100_000
NO_ROWS = Traffic(pl.DataFrame(schema=RECORD))


def renamed(rows: Traffic, rename: Mapping[str, str]) -> Traffic:
    held = rows.flows["label"].unique().sort().to_list()
    # Labels that were copied from scores may carry the remark, which is no part of a name.
    plain = {name: undisputed(name) for name in held}
    spelt = respell(plain.values(), rename)
    return relabelled(rows, {old: rename.get(spelt[name], name) for old, name in plain.items()})


def anonymous(traffic: Traffic, but: str = "") -> Traffic:
    """Without addresses, times and source ports: what a gateway does not hold, it cannot send."""
    unused = (name for name in RECORD if name not in (*MEASURES, "label", "file", but))
    blanks = [pl.lit(None, RECORD[name]).alias(name) for name in unused]
    return Traffic(traffic.flows.with_columns(blanks), traffic.columns)


def hashed(rows: Traffic) -> bytes:
    """Differs once a measure, a label or the order does."""
    tables = rows.flows.select(*MEASURES, "label"), rows.columns
    held = (table for table in tables if table is not None and table.width)
    return b"".join(table.hash_rows().to_numpy().tobytes() for table in held)


def relabelled(traffic: Traffic, names: Mapping[str, str]) -> Traffic:
    changes = {old: new for old, new in names.items() if old != new}
    if not changes:
        return traffic
    return replace(traffic, flows=traffic.flows.with_columns(pl.col("label").replace(changes)))


def sample(batches: Iterable[Traffic]) -> Traffic:
    """Every row, in order, up to the limit. Past that, the largest classes are evenly thinned."""
    return draw_sample(batches, most=MAX_ROWS, even=1).traffic
