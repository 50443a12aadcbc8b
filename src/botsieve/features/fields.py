"""The fields that a model looks at, and their raw values as one matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated

import numpy as np
import polars as pl
from pydantic import FailFast

from ..errors import InputError, listed
from ..flows.parsing.column_names import plain
from ..flows.parsing.own_columns import is_identifying
from ..flows.record import MEASURES, RECORD, STATES, Traffic

PROTOCOLS = ("tcp", "udp", "icmp")
SERVICES = (
    "none", "dns", "http", "ssl", "ftp", "ssh", "dhcp", "ntp", "smb", "irc", "smtp", "mqtt",
)  # fmt: skip
_DERIVED = {
    f"{side}_packet_size": pl.col(f"{side}_ip_bytes") / pl.col(f"{side}_packets").clip(1)
    for side in ("src", "dst")
}


@dataclass(frozen=True)
class Field:
    """A number, or with `categories` a category: its position there, or one past the end."""

    name: str
    categories: Annotated[tuple[str, ...] | None, FailFast()] = None


@dataclass(frozen=True)
class Fields:
    """What a model takes, either from the flow record or from a file's own columns."""

    from_flows: bool
    # pydantic would describe every bad item, and a small model file can unpack to a million.
    fields: Annotated[tuple[Field, ...], FailFast()]

    def __post_init__(self) -> None:
        for field in self.fields:
            if field.categories is not None and len(set(field.categories)) < len(field.categories):
                raise ValueError(f"the field {field.name!r} lists a category twice")
            text = RECORD.get(field.name) == pl.String
            known = field.name in (*MEASURES, *_DERIVED) and text == (field.categories is not None)
            if self.from_flows and not known:
                raise ValueError(f"the flow record has no such measure as {field.name!r}")

    @property
    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    @property
    def whole_flows(self) -> bool:
        """Whether they are all the fields of a flow. The paper's recipe drops some."""
        return self == FLOW_FIELDS

    def select(self, positions: Sequence[int]) -> "Fields":
        return Fields(self.from_flows, tuple(self.fields[i] for i in positions))

    def values(self, traffic: Traffic) -> np.ndarray:
        """A float32 matrix with a column per field. It is finite, but for NaN where missing."""
        frame = _flow_frame(traffic) if self.from_flows else self._own_columns(traffic)
        columns = _as_numbers(self, tuple(frame.schema.items()))
        return frame.select(columns).to_numpy(order="c", writable=True)

    def _own_columns(self, traffic: Traffic) -> pl.DataFrame:
        table = pl.DataFrame() if traffic.columns is None else traffic.columns
        spellings = {plain(name): name for name in table.columns}
        held = {name: name if name in table else spellings.get(plain(name)) for name in self.names}
        if absent := [name for name, spelling in held.items() if spelling is None]:
            if unread := list(filter(is_identifying, absent)):
                raise InputError(
                    f"The model was fitted on {listed(unread, 12)}, and a column that identifies "
                    "a row is never read from a table. Rename or drop it, and fit again."
                )
            raise InputError(
                "The model was trained on a table's own columns, and the input lacks "
                f"{listed(absent, 12)}."
            )
        return pl.DataFrame({name: table[str(spelling)] for name, spelling in held.items()})


FLOW_FIELDS = Fields(
    from_flows=True,
    fields=(
        Field("duration"),
        Field("src_packets"),
        Field("dst_packets"),
        Field("packets"),
        Field("src_bytes"),
        Field("dst_bytes"),
        Field("src_ip_bytes"),
        Field("dst_ip_bytes"),
        Field("ip_bytes"),
        Field("src_packet_size"),
        Field("dst_packet_size"),
        Field("dst_port"),
        Field("protocol", PROTOCOLS),
        Field("service", SERVICES),
        Field("state", STATES),
    ),
)

_COUNTS = ("packets", "src_packets", "src_bytes", "src_ip_bytes", "ip_bytes")
_LARGEST = 1e30  # stands for infinity, with room left for arithmetic in float32


def as_category(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """One spelling of a category, whether its file gave `TCP` or `tcp`, `6` or `6.0`."""
    if dtype == pl.String:
        return column.str.strip_chars().str.to_lowercase()
    return column.cast(pl.String).str.strip_suffix(".0")


@lru_cache(maxsize=32)
def _as_numbers(fields: Fields, layout: tuple[tuple[str, pl.DataType], ...]) -> list[pl.Expr]:
    schema = pl.Schema(layout)
    return [
        _as_number(field, fields.from_flows, schema).alias(str(position))
        for position, field in enumerate(fields.fields)
    ]


def _as_number(field: Field, from_flows: bool, schema: pl.Schema) -> pl.Expr:
    # By position, since Polars reads some names as patterns.
    held = field.name in schema
    column = pl.nth(schema.names().index(field.name)) if held else _DERIVED[field.name]
    if field.categories is None:
        return column.cast(pl.Float64, strict=False).clip(-_LARGEST, _LARGEST).cast(pl.Float32)
    text = column if from_flows else as_category(column, schema[field.name])
    code = text.cast(pl.Enum(field.categories), strict=False).to_physical().cast(pl.Float32)
    return pl.when(text.is_not_null()).then(code.fill_null(len(field.categories)))


def _flow_frame(traffic: Traffic) -> pl.DataFrame:
    flows = traffic.flows
    if flows.height and all(flows[name].null_count() == flows.height for name in _COUNTS):
        raise InputError(
            "The model takes flows, and the input has no count of packets or bytes. Give it a "
            "flow log, or train a model on this table with --features columns."
        )
    return flows
