"""The allow-list: behaviour that the operator expects, and does not want to hear of."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from ...errors import InputError, InputWarning, listed, warn
from ...features.context.devices import Devices
from ...features.context.domains import as_in_dns, covers, is_shared
from ...flows.addresses import Network, as_numbers, canonical, parse_networks, within
from ...flows.cells.numbers import in_ranges, port_range
from ...storage.files import read_toml
from ..behaviours import BEHAVIOURS

EVERYTHING = 2**48 - 1  # of the bits that stand for behaviours


class AllowRule(BaseModel):
    """Matches where every condition that it states does; a list is a choice."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    device: tuple[str, ...] = ()
    network: tuple[Network, ...] = ()
    domain: tuple[str, ...] = ()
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
    def _networks(cls, value: object) -> tuple[Network, ...]:
        return parse_networks(_texts(value), "not a network")

    @field_validator("domain", mode="before")
    @classmethod
    def _domains(cls, value: object) -> list[str]:
        given = [each for text in _texts(value) for each in text.replace(",", " ").split()]
        domains = [as_in_dns(each.lower().removeprefix("*.").strip(".")) for each in given]
        for text, domain in zip(given, domains, strict=True):
            if not re.fullmatch(r"([a-z0-9_-]+\.)*[a-z][a-z0-9_-]*", domain):
                raise ValueError(f"expected a domain such as maker.example, got {text[:80]!r}")
        return domains

    @field_validator("port", mode="before")
    @classmethod
    def _ports(cls, value: object) -> list[tuple[int, int]]:
        return [port_range(text) for text in _texts(value)]

    @field_validator("behaviour", mode="before")
    @classmethod
    def _behaviours(cls, value: object, info: ValidationInfo) -> list[str]:
        known = {_spelt(name): name for name in info.context or BEHAVIOURS}
        names = [_spelt(text) for text in _texts(value)]
        if unknown := set(names) - set(known):
            raise ValueError(f"expected one of {', '.join(known)}, got {min(unknown)!r}")
        return [known[name] for name in names]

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

    @property
    def is_of_flows(self) -> bool:
        return bool(self.device or self.network or self.domain or self.port)

    def covered(self, names: pl.Series) -> np.ndarray:
        """For each name, whether it meets the condition on the domain."""
        likely = names.filter(names.str.contains_any(list(self.domain))).unique()
        covered = [name for name in likely if any(covers(each, name) for each in self.domain)]
        return names.is_in(covered).fill_null(False).to_numpy()

    def condition(self, devices: Devices, names: Mapping[str, str]) -> pl.Expr:
        """Whether a flow meets the conditions on device and port."""
        met = pl.lit(True)
        if self.device:
            wanted = {text.lower() for text in self.device}
            renamed = [key for key, name in names.items() if name.lower() in wanted]
            met &= devices.naming.is_called(self.device) | (
                bool(renamed) and pl.col("device").is_in(renamed)
            )
        if self.port:
            met &= in_ranges(pl.col("dst_port"), self.port) & pl.col("protocol").ne_missing("icmp")
        return met.fill_null(False)


@dataclass(frozen=True)
class AllowList:
    rules: tuple[AllowRule, ...] = ()
    behaviours: Sequence[str] = tuple(BEHAVIOURS)  # each has the bit of its position
    names: Mapping[str, str] = field(default_factory=dict)  # given in the console, by device key

    def in_force(self) -> list[AllowRule]:
        now = datetime.now(UTC)
        return [rule for rule in self.rules if rule.expires is None or now <= rule.expires]

    def allowed(self, rows: pl.DataFrame, devices: Devices) -> np.ndarray:
        """For each flow, the behaviours that it may be part of, as bits; or EVERYTHING."""
        allowed, rules, ends = np.zeros(rows.height, np.int64), self.in_force(), []
        if any(rule.network for rule in rules):
            ends = [as_numbers(rows[end]) for end in ("src_ip", "dst_ip")]
        for rule in rules:
            met = rows.with_columns(met=rule.condition(devices, self.names))["met"].to_numpy(
                writable=True
            )
            if rule.network:
                met[met] = np.logical_or(*(within(numbers[met], rule.network) for numbers in ends))
            if rule.domain:
                # Not `peer_name`, which may be no more than what the sender claims.
                met[met] = rule.covered(rows["trusted_name"].filter(met))
            allowed[met] |= sum(map(self.bit, set(rule.behaviour))) or EVERYTHING
        return allowed

    def bit(self, behaviour: str) -> int:
        known = behaviour in self.behaviours
        return 1 << (self.behaviours.index(behaviour) if known else EVERYTHING.bit_length() - 1)

    def silences_site(self, behaviour: str) -> bool:
        """Whether a rule allows an alert that has no flows."""
        rules = (r for r in self.in_force() if not r.is_of_flows)
        return any(behaviour in rule.behaviour for rule in rules)


def read_allow_list(path: Path, behaviours: Sequence[str]) -> AllowList:
    content = read_toml(path, "allow-list")
    entries = content.pop("allow", [])
    if content:
        raise InputError(f"{path}: unknown key {min(content)!r}. Begin each rule with [[allow]].")
    entries = entries if isinstance(entries, list) else [entries]
    rules = (
        checked_rule(e, f"{path}, rule {n}", behaviours) for n, e in enumerate(entries, start=1)
    )
    allow = AllowList(tuple(rules), behaviours)
    if expired := len(allow.rules) - len(allow.in_force()):
        warnings.warn(f"{path}: {expired} of its rules have expired.", InputWarning, stacklevel=2)
    return allow


def checked_rule(entry: object, where: str, behaviours: Sequence[str]) -> AllowRule:
    if isinstance(entry, dict):
        entry = {key.lower().replace("behavior", "behaviour"): v for key, v in entry.items()}
    try:
        rule = AllowRule.model_validate(entry, context=behaviours)
    except ValidationError as error:
        fault = error.errors()[0]
        cause = fault["msg"].removeprefix("Value error, ").rstrip(".")
        if fault["type"] == "extra_forbidden":
            cause = "expected device, network, domain, port, behaviour, expires or reason"
        raise InputError(f"{where}, {'.'.join(map(str, fault['loc']))!r}: {cause}.") from None
    if not (rule.is_of_flows or rule.behaviour):
        raise InputError(
            f"{where} would allow everything. Give a device, network, domain, port or behaviour."
        )
    if shared := [domain for domain in rule.domain if is_shared(domain)]:
        warn(
            f"{where} allows no name below {listed(shared)}, since those have many owners. "
            "Give the whole name that the device uses."
        )
    return rule


def _spelt(behaviour: str) -> str:
    return re.sub("[ _]", "-", behaviour.strip().lower())


def _texts(value: object) -> list[str]:
    texts = [str(each) for each in (value if isinstance(value, list) else [value])]
    # An empty condition would drop out of its rule, which would then allow more than was meant.
    if not texts or not all(text.strip(" ,") for text in texts):
        raise ValueError("it is empty")
    return texts
