"""How a format says that a row is only a part of a flow.

Such a row cannot have a connection state until it has been joined with the rest. So its `state`
holds a tag instead, which `Conversations` reads and replaces.
"""

import polars as pl

from ..record import STATES

_ONE_WAY, _INTERIM = "one-way ", "interim "
_LONGEST_STATE = max(map(len, STATES))
_NO_FLAGS, _FLAG_VALUES, _POINTS = 256, 512, 2**31
_NO_COPY = _FLAG_VALUES * _POINTS

# What a one-way record turns out to hold: one direction, one packet of it, no traffic, both
# directions since the exporter has paired them, or something that has no other direction.
ORDINARY, PACKET, EMPTY, BOTH_WAYS, UNPAIRABLE = range(5)
HEARD = 256  # kept beside a side's TCP flags: it has sent something

IS_ONE_WAY = pl.col("state").str.starts_with(_ONE_WAY).fill_null(False)
IS_INTERIM = pl.col("state").str.starts_with(_INTERIM).fill_null(False)
WITHOUT_INTERIM_TAG = pl.col("state").str.strip_prefix(_INTERIM).replace("", None)
_CODE = pl.col("state").str.strip_prefix(_ONE_WAY).cast(pl.Int64, strict=False)
POINT = (_CODE // _FLAG_VALUES % _POINTS).cast(pl.Int32)  # null but for one-way records
# The state of what is new since a connection's last record, which may well equal the part before.
AS_NO_COPY = pl.coalesce(pl.lit(_ONE_WAY) + (_CODE + _NO_COPY).cast(pl.String), "state")


def one_way(flags: pl.Expr, *seen_at: str) -> pl.Expr:
    """The `state` of a NetFlow-like record, which has the TCP `flags` that its source sent.

    The columns `seen_at` name the observation point: the exporter and its interfaces.
    """
    point = pl.struct(seen_at).hash() % _POINTS if seen_at else pl.lit(0)
    code = point.cast(pl.Int64) * _FLAG_VALUES + (flags & 255).fill_null(_NO_FLAGS)
    return pl.lit(_ONE_WAY) + code.cast(pl.String)


def interim(state: pl.Expr, where: pl.Expr) -> pl.Expr:
    """The `state` of rows which, `where` this holds, give the totals so far of an open flow."""
    return pl.when(where).then(pl.lit(_INTERIM) + state.fill_null("")).otherwise(state)


def has_tags(flows: pl.DataFrame) -> bool:
    lengths = flows.get_column("state").str.len_bytes()
    return bool((lengths > _LONGEST_STATE).any())


def one_way_fields(records: pl.DataFrame) -> pl.DataFrame:
    """Add `flags`, which is 0 where there are none, the observation `point`, and `may_be_copy`."""
    code = records.get_column("state").str.slice(len(_ONE_WAY)).cast(pl.Int64)
    return records.with_columns(
        state=pl.lit(None, pl.String),
        flags=(code % _NO_FLAGS).cast(pl.UInt8),
        point=(code // _FLAG_VALUES % _POINTS).cast(pl.Int32),
        may_be_copy=code < _NO_COPY,
    )
