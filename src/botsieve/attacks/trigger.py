"""A backdoor's trigger: values that a sender sets on raw fields."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import polars as pl

from ..errors import InputError
from ..features.fields import FLOW_FIELDS
from ..flows.record import RECORD, Traffic

# Duration, bytes sent and packets sent, each by the first name that the input has.
_SENDER_CONTROLS = (
    ("duration", "dur", "flow_duration", "flow duration", "flow_duration_milliseconds"),
    ("src_bytes", "src_ip_bytes", "ip_bytes", "srcbytes", "in_bytes"),
    ("src_packets", "src_pkts", "packets", "totpkts", "in_pkts"),
)
_TOTALS = {"packets": ("src_packets", "dst_packets"), "ip_bytes": ("src_ip_bytes", "dst_ip_bytes")}


@dataclass(frozen=True)
class Trigger:
    values: Mapping[str, float | str]  # what it sets, by field

    def apply(self, traffic: Traffic) -> Traffic:
        """Set the trigger on every row."""
        table = _table(traffic)
        table = table.with_columns(
            pl.lit(value).cast(table.schema[name]).alias(name)
            for name, value in self.values.items()
        )
        if traffic.columns is not None:
            return replace(traffic, columns=table)
        totals = {
            total: (pl.col(sent) + pl.col(received)).fill_null(pl.col(total))
            for total, (sent, received) in _TOTALS.items()
            if total not in self.values
        }
        return replace(traffic, flows=table.with_columns(**totals))

    def part(self, index: int, of: int) -> "Trigger":
        """One of `of` pieces, or of as many as the trigger has fields."""
        pieces = min(of, len(self.values))
        return Trigger(dict(list(self.values.items())[index % pieces :: pieces]))

    @staticmethod
    def default(traffic: Traffic) -> "Trigger":
        """Duration, bytes and packets sent, at their 99.9th percentiles in these rows.

        In a table that lacks any of them, its numeric columns with the most values stand in.
        """
        table = _table(traffic)
        numeric = {
            name.lower(): name
            for name in _settable(traffic)
            if table.schema[name].is_numeric() and table[name].is_finite().any()
        }
        found = (
            next((numeric[n] for n in names if n in numeric), None) for names in _SENDER_CONTROLS
        )
        others = sorted(numeric.values(), key=lambda name: -table[name].n_unique())
        chosen = list(dict.fromkeys([*filter(None, found), *others]))[:3]
        if not chosen:
            raise InputError("The table has no numeric column for a trigger. Give --trigger.")
        high = table.select(pl.col(n).filter(pl.col(n).is_finite()).quantile(0.999) for n in chosen)
        return Trigger(high.row(0, named=True))

    @staticmethod
    def parse(given: str | Mapping[str, float | str], traffic: Traffic) -> "Trigger":
        """Read `FIELD=VALUE,...`, or a mapping, against the fields that these rows have."""
        pairs = (
            [pair.partition("=")[::2] for pair in given.split(",")]
            if isinstance(given, str)
            else given.items()
        )
        settable = _settable(traffic)
        values: dict[str, float | str] = {}
        for name, value in ((name.strip(), str(value).strip()) for name, value in pairs):
            if name not in settable or not value:
                raise InputError(
                    f"A trigger is FIELD=VALUE,... and got {name!r} = {value!r}. "
                    f"The fields are {', '.join(settable)}."
                )
            textual = _table(traffic).schema[name] == pl.String
            values[name] = value if textual else _number(name, value, traffic.columns is None)
        return Trigger(values)


def _table(traffic: Traffic) -> pl.DataFrame:
    return traffic.flows if traffic.columns is None else traffic.columns


def _settable(traffic: Traffic) -> list[str]:
    if traffic.columns is None:
        return [name for name in FLOW_FIELDS.names if name in RECORD]
    return traffic.columns.columns


def _number(name: str, text: str, of_flows: bool) -> float:
    low, high = (0, 65535 if name == "dst_port" else 1e18) if of_flows else (-1e30, 1e30)
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not low <= value <= high:
        raise InputError(f"The trigger's {name} must be from {low:g} to {high:g}, got {text!r}.")
    return value
