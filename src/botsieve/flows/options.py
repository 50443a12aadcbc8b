"""How input is to be read. Imports nothing heavy, so that commands can build it at once."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from ..errors import InputError, require, require_choice

FeatureChoice = Literal["flow", "columns"]
BackgroundChoice = Literal["unlabelled", "benign"]

BLOCK = 10 << 20


@dataclass(frozen=True)
class ReadOptions:
    features: FeatureChoice | None = None  # None: flow, wherever the format maps to flows
    label: str | None = None  # the label column
    labels: Path | None = None  # TOML rules that label flows by address, port and time
    background: BackgroundChoice = "unlabelled"
    timezone: str | None = None  # of times that name no zone; None is UTC
    keep: tuple[str, ...] = ()  # columns to carry in `Traffic.kept`, and not use as features
    keep_rest: bool = False  # also carry the columns of labelled flows that the record leaves out
    format: str | type | None = None  # a name, package.module:Name or a class; None recognises it
    block_bytes: int = BLOCK  # of input in a batch; reading holds about 15 times as much
    as_records: bool = False  # leave a sensor's records unjoined, for the caller's `Conversations`
    names: bool = False  # also read the DNS, TLS, HTTP and DHCP names, into `Traffic.names`
    by_time: bool = False  # read the inputs in the order of their times, and not as they are given

    @property
    def reads_tables(self) -> bool:
        """Whether any file that is named, even a dns.log, is wanted for its own columns."""
        return self.features == "columns" or self.format == "table"

    def __post_init__(self) -> None:
        if self.features is not None:
            require_choice("features", self.features, ("flow", "columns"))
        require_choice("background", self.background, ("unlabelled", "benign"))
        require(self.block_bytes >= 1, "block_bytes", "at least 1", self.block_bytes)
        if self.timezone is not None:
            try:
                ZoneInfo(self.timezone)
            except (ZoneInfoNotFoundError, ValueError, OSError):
                raise InputError(
                    f"Unknown time zone {self.timezone!r}. Give a name such as Europe/Prague."
                ) from None
