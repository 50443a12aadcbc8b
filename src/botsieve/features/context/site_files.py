"""Reads the user's list of devices and Zeek's dhcp.log."""

import os
import re
from pathlib import Path
from typing import Any

import polars as pl

from ...errors import InputError
from ...flows.addresses import canonical, parse_networks
from ...flows.cells import ADDRESS, MAC, WORD, CellKind, Context
from ...flows.cells.base import tidy
from ...flows.io.sources import Sources, inputs_of
from ...flows.live.log_files import rotated_names
from ...flows.parsing.column_names import by_plain, plain
from ...flows.parsing.delimited import SEPARATORS, split
from ...flows.parsing.side_tables import read_side_table, whole_text
from ...flows.report import FileReport
from ...flows.times import TIME
from ...storage.paths import files_in
from ..site_options import SiteOptions
from .devices import Devices
from .inventory import Inventory, parse_addresses
from .leases import NO_LEASES

MAX_LISTED = 100_000
_MAX_LIST_BYTES = 20 << 20
DHCP_LOG = "dhcp.log"

_NAME_COLUMNS = ("name", "devicename", "device", "hostname", "host")
_ADDRESS_COLUMN = re.compile(r"(ip(v[46])?|mac|hardware|hw)(addr(ess)?)?|addr(ess(es)?)?")
_KINDS = {"nat": "nats", "router": "routers"}
_LIKE_AN_ADDRESS = re.compile(r"\d+\.\d+\.\d+\.\d|(\w\w[:-]){4}\w")


def devices_of(
    site: SiteOptions, sources: "Sources | None", learnt: Devices | None = None
) -> Devices:
    """What was `learnt`, amended by the options, and by the leases that go with `sources`."""
    stated: dict[str, Any] = {} if site.devices is None else read_device_list(Path(site.devices))
    if networks := parse_networks(site.several("home_net"), "--home-net"):
        stated["home_net"] = tuple(map(str, networks))
    if nats := parse_addresses(site.several("nat"), "--nat"):
        stated["nats"] = (*stated.get("nats", ()), *nats)
    devices = learnt or Devices()
    devices = devices.with_inventory(devices.inventory.amended(Inventory(**stated)))
    if sources is None:
        return devices
    return devices.with_leases(pl.concat([NO_LEASES, *map(read_leases, _dhcp_logs(site, sources))]))


def read_device_list(path: Path) -> dict[str, Any]:
    """Rows of a name, its addresses and perhaps `nat` or `router`, as what an Inventory states."""
    lines = [
        (n, line) for n, line in enumerate(_lines(path), 1) if not re.match(r"\s*(#|```)", line)
    ]
    separator = max(SEPARATORS, key=lambda each: sum(each in line for _, line in lines))
    found: dict[str, Any] = {"names": {}}
    header: list[str] = []
    started = False
    for number, line in lines:
        cells = [c.strip() for c in (split(line, separator) if separator in line else line.split())]
        columns = [plain(cell) for cell in cells]
        if any(map(_ADDRESS_COLUMN.fullmatch, columns)) and not _LIKE_AN_ADDRESS.search(line):
            header, started = columns, True
        elif any(cells) and (
            started or any(map(canonical, cells)) or _LIKE_AN_ADDRESS.search(line)
        ):
            _add_device(found, header, cells, f"{path}, line {number}")
            started = True
    if not any(found.values()):
        raise InputError(f"{path} lists no device. Give lines such as: camera,192.168.1.20")
    return found


def _add_device(found: dict[str, Any], header: list[str], cells: list[str], where: str) -> None:
    under = dict(zip(header, cells, strict=False))
    if header:
        written = [cell for column, cell in under.items() if _ADDRESS_COLUMN.fullmatch(column)]
    else:
        written = [cell for cell in cells if canonical(cell) or _LIKE_AN_ADDRESS.match(cell)]
    addresses = parse_addresses(written, where)
    if not addresses:
        raise InputError(f"{where}: expected a hardware or IP address for {cells[0][:60]!r}.")
    rest = [cell for cell in cells if cell and cell not in written]
    kind = under.get("kind", under.get("type", "")) if header else rest[-1] if rest[1:] else ""
    first = rest[0] if rest and (rest[1:] or rest[0] != kind) else ""
    name = next((under[column] for column in _NAME_COLUMNS if column in under), first)
    for address in addresses if name else ():
        if found["names"].setdefault(address, name) != name:
            raise InputError(f"{where}: {address} is already named {found['names'][address]!r}.")
    if key := _KINDS.get(tidy(kind)):
        found[key] = (*found.get(key, ()), *addresses)


def _lines(path: Path) -> list[str]:
    data = whole_text(FileReport(str(path)), _MAX_LIST_BYTES)
    if data.count(b"\n") > MAX_LISTED:
        raise InputError(f"{path} is too long for a list of {MAX_LISTED:,} devices.")
    try:
        return data.decode("utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text ({error.reason}). Save it as UTF-8.") from None


def read_leases(path: str | Path) -> pl.DataFrame:
    """The leases granted in a dhcp.log, and for each whether it is a `renewal`."""
    if not os.path.getsize(path):
        return NO_LEASES
    table = read_side_table(path)
    held, context = by_plain(table.columns), Context(FileReport(str(path)))
    if not {"ts", "mac"} <= held.keys():
        raise InputError(f"{path} is not Zeek's dhcp.log: it lacks the columns ts and mac.")

    def column(kind: CellKind, *names: str) -> pl.Series:
        name = next((held[name] for name in names if name in held), None)
        cells = table[name] if name else pl.Series([None] * table.height, dtype=pl.String)
        return kind.read(cells, context)

    had, messages = pl.col("had"), pl.col("messages").fill_null("ack")
    entries = pl.DataFrame(
        {
            "assigned": column(ADDRESS, "assignedaddr", "assignedip"),
            "had": column(ADDRESS, "clientaddr"),
            "since": column(TIME, "ts").dt.epoch("ms"),
            "hardware": column(MAC, "mac"),
            "messages": column(WORD, "msgtypes"),
        }
    )
    return (
        entries.filter(messages.str.contains(r"\back\b"))
        .with_columns(address=pl.coalesce("assigned", had))
        .with_columns(
            renewal=had.eq_missing(pl.col("address")) & ~messages.str.contains("discover")
        )
        .select(NO_LEASES.columns)
        .drop_nulls()
    )


def _dhcp_logs(site: SiteOptions, sources: Sources) -> list[str]:
    """Those named; or else those in a folder of logs, or beside one of Zeek's conn logs."""
    named, pattern = site.several("dhcp"), rotated_names(Path(DHCP_LOG))
    given: Any = named or (sources if isinstance(sources, list | tuple) else [sources])
    paths = [each for each in given if isinstance(each, str | os.PathLike)]
    logs: set[Path] = set()
    for path in (Path(each.name) for each in (inputs_of(paths) if paths else [])):
        if path.is_dir():
            files = map(Path, files_in(str(path)))
            logs.update(log for log in files if pattern.fullmatch(log.name))
        elif named:
            logs.add(path)
        elif path.name.startswith("conn"):
            logs.update(log for log in path.parent.glob("dhcp*") if pattern.fullmatch(log.name))
    return sorted(map(str, logs))
