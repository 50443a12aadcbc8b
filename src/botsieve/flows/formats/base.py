"""What a format is: how to recognise it, which cells it has, and how they make flows."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple

import polars as pl

from ..cells import CellKind, Context
from ..io.streams import Stream
from ..options import FeatureChoice
from ..parsing.column_names import by_plain, plain
from ..parsing.syntax import Syntax
from ..record import COUNTS, RECORD
from ..report import FileReport

ETHERNET_HEADER = 14
DURATION_FROM_TIMES = ((pl.col("end") - pl.col("start")).dt.total_microseconds() / 1e6).clip(0)


class Cell(NamedTuple):
    kind: CellKind
    names: tuple[str, ...]  # matched without regard to case and punctuation
    excused: bool | pl.Expr = False  # where an unreadable cell is left missing, and is no damage


class NamedTable(NamedTuple):
    """Flows that were made from packets, with the names in the same packets."""

    table: pl.DataFrame
    names: pl.DataFrame | None


def cell(kind: CellKind, *names: str, excused: bool | pl.Expr = False) -> Cell:
    return Cell(kind, names, excused)


class Format:
    """Most formats are tables, known by their columns whether in CSV, JSON, Parquet or a frame.

    Such a format declares `cells` and `signature`, and overrides `flows` if it has more to do than
    rename. A binary format overrides `recognises_bytes` and `tables` instead. An instance reads
    one input.
    """

    name: ClassVar[str]
    cells: ClassVar[dict[str, Cell]] = {}  # by role; one named as in the record goes there
    signature: ClassVar[tuple[str, ...]] = ()  # roles that must be there; "a|b" is either
    default_features: ClassVar[FeatureChoice] = "flow"
    has_own_columns: ClassVar[bool] = True  # False where a row is not one flow
    day_first: ClassVar[bool | None] = None
    leaks: ClassVar[dict[str, str]] = {}  # columns known to give the label away, and how

    def __init__(self, names: Sequence[str], context: Context) -> None:
        self.sources = self.locate(names)
        self.context = context

    @classmethod
    def locate(cls, names: Sequence[str]) -> dict[str, str]:
        """The column that plays each role, for the roles that some column does."""
        held = by_plain(names)
        return {
            role: held[plain(name)]
            for role, declared in cls.cells.items()
            for name in reversed(declared.names)
            if plain(name) in held
        }

    @classmethod
    def recognises(cls, names: Sequence[str]) -> bool:
        return bool(cls.signature) and not cls.lacking(names)

    @classmethod
    def lacking(cls, names: Sequence[str]) -> list[str]:
        """The parts of the signature that these columns do not meet."""
        found = cls.locate(names).keys()
        return [need for need in cls.signature if not found & need.split("|")]

    @classmethod
    def recognises_bytes(cls, head: bytes) -> bool:
        return False

    @classmethod
    def tables(cls, stream: Stream) -> Iterator[pl.DataFrame]:
        """A binary input as tables, which are then recognised by their columns like any other."""
        raise NotImplementedError

    @classmethod
    def named_tables(cls, stream: Stream) -> Iterator[pl.DataFrame | NamedTable]:
        """`tables`, where names are asked for too."""
        return cls.tables(stream)

    @classmethod
    def own_syntax(cls, opening: Sequence[str], source: str) -> Syntax | None:
        """For a format whose text is neither JSON nor CSV with a header."""
        return None

    @classmethod
    def adapt(cls, syntax: Syntax) -> None:
        """Tell the syntax what else to expect among this format's rows."""

    @classmethod
    def refuse_relatives(cls, names: Sequence[str], source: str) -> None:
        """Raise Unrecognised, with advice, for a file of the same tool that holds no flows."""

    def maps_to_flows(self) -> bool:
        return self.default_features == "flow" or any(name in self.sources for name in COUNTS)

    def identifying(self) -> set[str]:
        """Columns that are never features."""
        roles = ("start", "src_ip", "dst_ip", "src_port", "src_mac", "dst_mac", "file")
        return {self.sources[role] for role in roles if role in self.sources}

    def label_of_file(self, name: str) -> str | None:
        """The label of all the rows of a file that has no label column."""
        return None

    def wanted_rows(self, table: pl.DataFrame) -> pl.Series | None:
        """Which raw rows are flows, where some are other events."""
        return None

    def gather(self, cells: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """The rows to go on with. A format may hold some back until `release`."""
        yield cells

    def release(self) -> Iterator[pl.DataFrame]:
        yield from ()

    def flows(self, cells: pl.LazyFrame) -> pl.LazyFrame:
        """Add the record's columns to the cells, which have a column for every role.

        A row that is only a part of a flow takes its `state` from `conversations.partial`.
        """
        return cells

    def finish(self, report: FileReport) -> None:
        """Say what must be said of the input as a whole."""


def ip_bytes(frame_bytes: pl.Expr, packets: pl.Expr) -> pl.Expr:
    """An estimate, since VLAN tags and the padding of short frames cannot be told apart."""
    return (frame_bytes - ETHERNET_HEADER * packets.clip(0, 2**56)).clip(0)


def icmp_ports(icmp_type: pl.Expr, icmp_code: pl.Expr) -> list[pl.Expr]:
    """The two ports, with ICMP's type and code in them."""
    is_icmp = pl.col("protocol") == "icmp"
    return [
        pl.when(is_icmp).then(value.cast(RECORD[port], strict=False)).otherwise(port).alias(port)
        for port, value in (("src_port", icmp_type), ("dst_port", icmp_code))
    ]
