"""The allow-list: behaviour that the operator expects, and does not want to hear of."""

import re
import tomllib
import warnings
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from ..errors import InputError, InputWarning
from ..features.addresses import Net, as_numbers, canonical, parse_networks, within
from ..features.devices import Devices
from .behaviours import BEHAVIOURS

MAX_BYTES = 1 << 20


class Rule(BaseModel):
    """Matches where every condition that it states does; a list is a choice."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    device: tuple[str, ...] = ()
    network: tuple[Net, ...] = ()
    port: tuple[tuple[int, int], ...] = ()
    behaviour: tuple[str, ...] = ()
    expires: datetime | None = None
    note: str = Field("", alias="reason")

    @field_validator("device", mode="before")
    @classmethod
    def _devices(cls, value: object) -> list[str]:
        return [canonical(text) or text.strip() for text in _texts(value)]

    @field_validator("network", mode="before")
    @classmethod
    def _networks(cls, value: object) -> tuple[Net, ...]:
        return parse_networks(_texts(value), "not a network")

    @field_validator("port", mode="before")
    @classmethod
    def _ports(cls, value: object) -> list[tuple[int, int]]:
        spans = []
        for text in _texts(value):
            match = re.fullmatch(r"\s*(\d{1,5})\s*(?:-\s*(\d{1,5})\s*)?", text)
            low, high = (int(match[1]), int(match[2] or match[1])) if match else (1, 0)
            if not low <= high <= 65535:
                raise ValueError(f"expected a port or a range such as '8000-8080', got {text!r}")
            spans.append((low, high))
        return spans

    @field_validator("behaviour", mode="before")
    @classmethod
    def _behaviours(cls, value: object) -> list[str]:
        names = [re.sub("[ _]", "-", text.strip().lower()) for text in _texts(value)]
        if unknown := set(names) - set(BEHAVIOURS):
            raise ValueError(f"expected one of {', '.join(BEHAVIOURS)}, got {min(unknown)!r}")
        return names

    @field_validator("expires", mode="before")
    @classmethod
    def _expiry(cls, value: object) -> datetime:
        text = str(value).strip()
        try:
            # A bare date includes its whole day.
            end = datetime.combine(date.fromisoformat(text), time.max)
        except ValueError:
            try:
                end = datetime.fromisoformat(text)
            except ValueError:
                raise ValueError(f"expected a date such as 2030-01-31, got {text!r}") from None
        return end if end.tzinfo else end.replace(tzinfo=UTC)

    def matches(self, rows: pl.DataFrame, devices: Devices) -> np.ndarray:
        """Which flows meet the conditions on device, network and port."""
        met = pl.lit(True)
        if self.device:
            met &= devices.is_called(self.device)
        if self.port:
            on_port = (pl.col("dst_port").is_between(low, high) for low, high in self.port)
            met &= pl.any_horizontal(on_port) & pl.col("protocol").ne_missing("icmp")
        found = rows.with_columns(met=met.fill_null(False))["met"].to_numpy(writable=True)
        if self.network and len(rest := np.flatnonzero(found)):
            ends = (as_numbers(rows[end].gather(rest)) for end in ("src_ip", "dst_ip"))
            found[rest] = np.logical_or(*(within(numbers, self.network) for numbers in ends))
        return found


@dataclass(frozen=True)
class AllowList:
    rules: tuple[Rule, ...] = ()

    def in_force(self) -> list[Rule]:
        now = datetime.now(UTC)
        return [rule for rule in self.rules if rule.expires is None or now <= rule.expires]

    def allowed(self, rows: pl.DataFrame, devices: Devices) -> np.ndarray:
        """Which flows are allowed whatever behaviour they are part of."""
        found = np.zeros(rows.height, bool)
        for rule in self.in_force():
            if not rule.behaviour:
                found |= rule.matches(rows, devices)
        return found

    def silences(self, behaviour: str, rows: pl.DataFrame, devices: Devices) -> bool:
        """Whether every one of an alert's flows is allowed, for an alert of this behaviour."""
        rules = [r for r in self.in_force() if not r.behaviour or behaviour in r.behaviour]
        return bool(rules) and bool(np.any([r.matches(rows, devices) for r in rules], axis=0).all())

    def silences_site(self, behaviour: str) -> bool:
        """The same, for an alert that has no flows."""
        rules = (r for r in self.in_force() if not (r.device or r.network or r.port))
        return any(behaviour in rule.behaviour for rule in rules)


def read_allow_list(path: Path) -> AllowList:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES:,} bytes")
        content = tomllib.loads(data.decode("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"Cannot read the allow-list {path} as UTF-8 TOML: {error}.") from error
    entries = content.pop("allow", [])
    if content:
        raise InputError(f"{path}: unknown key {min(content)!r}. Begin each rule with [[allow]].")
    entries = entries if isinstance(entries, list) else [entries]
    allow = AllowList(tuple(_rule(e, f"{path}, rule {n}") for n, e in enumerate(entries, start=1)))
    if expired := len(allow.rules) - len(allow.in_force()):
        warnings.warn(f"{path}: {expired} of its rules have expired.", InputWarning, stacklevel=2)
    return allow


def _rule(entry: object, where: str) -> Rule:
    if isinstance(entry, dict):
        entry = {key.lower().replace("behavior", "behaviour"): v for key, v in entry.items()}
    try:
        rule = Rule.model_validate(entry)
    except ValidationError as error:
        fault = error.errors()[0]
        cause = fault["msg"].removeprefix("Value error, ").rstrip(".")
        if fault["type"] == "extra_forbidden":
            cause = "expected device, network, port, behaviour, expires or reason"
        raise InputError(f"{where}, {'.'.join(map(str, fault['loc']))!r}: {cause}.") from None
    if not (rule.device or rule.network or rule.port or rule.behaviour):
        raise InputError(
            f"{where} would allow everything. Give a device, network, port or behaviour."
        )
    return rule


def _texts(value: object) -> list[str]:
    texts = [str(each) for each in (value if isinstance(value, list) else [value])]
    # An empty condition would drop out of its rule, which would then allow more than was meant.
    if not texts or not all(text.strip(" ,") for text in texts):
        raise ValueError("it is empty")
    return texts
