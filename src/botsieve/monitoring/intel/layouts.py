"""Finds the entries in a threat list's lines, however its feed lays them out.

Each layout takes a frame of `line` numbers and their `text` in lower case, and gives one with a row
for each entry. What a list rightly holds besides, such as comments and exceptions, is left out.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial

import polars as pl

from ...features.context.domains import HOST_NAME
from ...flows.parsing.column_names import plain
from ...flows.parsing.delimited import SEPARATORS, split
from .entries import FOREIGN, IPV4, refanged

Layout = Callable[[pl.DataFrame], pl.DataFrame]

_TEXT = pl.col("text")
_COMMENT = r"(?:[#;!]|//|```|[\s,;|\"\x00\x1a]*$)"
_BARE = r"^[a-z0-9][a-z0-9_./:-]*[a-z0-9/]$"
_ADDRESS = rf"(?:{IPV4}|[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*)"
_INDICATOR = re.compile(rf"(?:\w+://)?(?:\*?\.)?\[?(?:{_ADDRESS}|{HOST_NAME})(?:[\]/:.-].*| -.*)?")

# The names of columns, in their plain spelling, and of JSON's keys in the order of preference.
_KEYS = (
    "ioc_value", "indicator", "ioc", "cidr", "ip_address", "ipaddress", "ip", "url", "domain",
    "value", "network", "hostname", "host",
)  # fmt: skip
_ENTRY = re.compile(
    "|".join(map(plain, _KEYS)) + "|(dst|dest|c2)?ip(v[46])?(addr(ess)?)?|address|domainname|fqdn"
    "|subnet|(start|first|from)(ip)?|ip(start|from)"
)
_REMARK = re.compile("ref|link|report|source|meta|comment|desc|note|mail|contact|author|malware")
_END = re.compile("(end|last|to)(ip)?|ip(end|to)")
_PORT, _TYPE = re.compile("(dst|dest)?port"), re.compile("(indicator|ioc)?type")
_FOREIGN_TYPE = "hash|file|mail|user|software|cert|md5|sha|ja3|mutex|cve|path|yara|regkey"
_FOREIGN_ROW = rf"intel::\w*(?:{_FOREIGN_TYPE})"  # of Zeek's, with a header or without

_SINKHOLE = r"(?:0|(?:0|10|127|192\.168|255)\.[\d.]+|::[01]?|f[ef][0-9a-f]{2}::\S+)"
_RECORD = r"^\S+\s+(?:(?:\d[\dsmhdw]*|in)\s+){0,2}(?:cname|a|aaaa)\s"  # a TTL and a class
_NO_ENTRY = "|".join(
    [
        r"^(?:@@|[$@(\[\]),]+(?:\s|$)|\$\w|\[adblock|server:$|[\d\s]+\)?$)",  # headings, exceptions
        r"#[@?$%]?#|\$.*(?:badfilter|domain=|denyallow|client=)|^/.*/(?:\$.*)?$",  # other filters
        r"(?:^|\s)(?:soa|ns|txt)\s+\S+\.|rpz-(?:passthru|nsdname|nsip|client-ip)|transparent$",
        _FOREIGN_ROW,
        r"^server=/.*/[^/]+$",  # which forwards a domain, and does not block it
    ]
)
# Each rewrites the lines that have its first pattern, by replacing the second with the third.
_RULES = (
    (r"^(?:address|server|local)[= ]/", r"^\w+[= ]/|/[^/]*$|/", " "),  # dnsmasq
    (r"^(?:local-zone:|local-data:|zone)\s", r'^\S+\s+"?|["\s].*', ""),  # Unbound and BIND
    (r"^\|", r"^\|+|[\^$|].*", ""),  # Adblock
    (rf"^{_SINKHOLE}\s+\S*[a-z]", r"^\S+", ""),  # a hosts file
    (r"^(?:[-*•]|\d+[.)]|add \S+)\s", r"^(?:add )?\S+", ""),  # a list in prose, and ipset
    (rf"^{_ADDRESS}\s*[-\u2013]\s*{_ADDRESS}", r"\s*[-\u2013]\s*", "-"),
    (rf"^{IPV4}\s+255\.", r"^(\S+)\s+", "$1/"),
    (r"^[\d.]+\.0+\s+[\d.]+\.255\b", r"^(\S+)\s+", "$1-"),  # DShield's, without its header
)


def layout_of(opening: Sequence[str]) -> Layout:
    """By a list's first lines, in lower case."""
    rows = [line for line in opening if not re.match(_COMMENT, line)]
    if rows and re.match(r"\[?\s*\{|\[$", rows[0]):
        keys = (key for key in _KEYS if any(re.search(rf'"{key}"\s*:', row) for row in rows))
        if key := next(keys, None):
            return partial(_json, key)
    tables = (_table_of(opening, separator) for separator in SEPARATORS)
    origins = (re.match(r"\$origin\s+(\S+)\.|(\S+)\.\s.*\bsoa\s", line) for line in opening)
    origin = next((found[1] or found[2] for found in origins if found), None)
    heading = rows[0] if rows and _ENTRY.fullmatch(plain(rows[0]).removesuffix("s")) else ""
    return next(filter(None, tables), partial(_lines, heading, origin))


def _lines(heading: str, origin: str | None, lines: pl.DataFrame) -> pl.DataFrame:
    """An entry or a few on each line. `origin` is a zone's own name."""
    lines = lines.filter(heading != _TEXT) if heading else lines
    # Most lines are settled by these few quick steps.
    bare = lines["text"]
    if not (is_bare := bare.str.contains(_BARE)).all():
        bare = bare.str.strip_prefix("0.0.0.0 ").str.strip_prefix("127.0.0.1 ")
        bare = bare.str.strip_prefix("||").str.strip_suffix("^")
        is_bare = bare.str.contains(_BARE)
    simple, lines = lines.with_columns(bare).filter(is_bare), lines.filter(~is_bare)
    lines = lines.filter(~_TEXT.str.contains(f"^{_COMMENT}"))
    if lines.is_empty():
        return simple
    lines = lines.with_columns(refanged(_TEXT).str.replace(r"\s+(?:[#;]|//).*", ""))
    lines = lines.filter(~_TEXT.str.contains(_NO_ENTRY))
    if origin:
        lines = lines.with_columns(_TEXT.str.replace(rf"\.{re.escape(origin)}\.\s", " "))
    if (is_record := lines["text"].str.contains(rf"{_RECORD}|\.rpz-ip$")).any():
        lines = pl.concat([lines.filter(~is_record), _triggers(lines.filter(is_record))])
    for sign, old, new in _RULES:
        if (chosen := lines["text"].str.contains(sign)).any():
            rewritten = lines.filter(chosen).with_columns(_TEXT.str.replace_all(old, new))
            lines = pl.concat([lines.filter(~chosen), rewritten])
    return pl.concat([simple, _words(lines)])


def _triggers(records: pl.DataFrame) -> pl.DataFrame:
    """What the records of a response policy zone act on: a name, or a network written backwards."""
    records = records.select(
        "line", text=_TEXT.str.extract(r"^(\S+)"), alias=_TEXT.str.extract(r"\scname\s+(\S+)\.$")
    )
    # An alias of itself is the older way to let a name pass.
    records = records.filter(_TEXT.ne_missing(pl.col("alias"))).drop("alias")
    is_network = records["text"].str.ends_with(".rpz-ip")
    labels = _TEXT.str.strip_suffix(".rpz-ip").str.split(".")
    address = labels.list.slice(1).list.reverse().list.join(".")
    as_ipv6 = address.str.replace_all(".", ":", literal=True).str.replace(":?zz:?", "::")
    address = pl.when(address.str.contains(f"^{IPV4}$")).then(address).otherwise(as_ipv6)
    networks = records.filter(is_network).with_columns(text=address + "/" + labels.list.first())
    return pl.concat([records.filter(~is_network), networks])


def _words(lines: pl.DataFrame) -> pl.DataFrame:
    """A line's first word, and those that follow it while they are of its kind."""
    cut = _TEXT.str.strip_prefix('["').str.extract_all(r"""[^\s,;|"'`]+""")
    words = lines.with_columns(cut).explode("text").drop_nulls()
    if words["line"].is_unique().all():
        return words
    kind = (
        pl.when(_TEXT.str.contains(rf"^{_ADDRESS}(?:[-/:].*)?$"))
        .then(1)
        .when(_TEXT.str.contains(rf"^{HOST_NAME}\.?$"))
        .then(2)
        .otherwise(0)
    )
    is_first = pl.col("line").is_first_distinct()
    breaks = (~is_first & ((kind != kind.shift()) | (kind == 0))).cum_sum()
    return words.filter(breaks == pl.when(is_first).then(breaks).forward_fill())


def _json(key: str, lines: pl.DataFrame) -> pl.DataFrame:
    """The values of one key. Others, such as a reference or a reverse name, are no entries."""
    pairs = lines.filter(~_TEXT.str.contains('"asname"') | (key != "domain"))  # of whole operators
    pairs = pairs.with_columns(_TEXT.str.extract_all(rf'"{key}"\s*:\s*"[^"]+')).explode("text")
    value = _TEXT.str.replace(r'^.*"', "").str.replace_all("\\", "", literal=True)
    return pairs.drop_nulls().with_columns(refanged(value))


def _table_of(opening: Sequence[str], separator: str) -> Layout | None:
    """None unless most lines are rows with an entry in one column, and something else beside it."""
    texts = [line for line in opening if not re.match(_COMMENT, line)]
    cells = pl.Series(texts, dtype=pl.String).to_frame("text").select(refanged(_TEXT))["text"]
    rows = [_cells(text, separator) for text in cells if separator in text]
    if 2 * len(rows) <= len(texts) or any(text.startswith(("||", "@@", '["')) for text in texts):
        return None
    width = max(map(len, rows))
    held = [[row[at] for row in rows if at < len(row) and row[at]] for at in range(width)]
    fit = [at for at in range(width) if 2 * sum(map(_is_entry, held[at])) >= max(len(held[at]), 1)]
    heading, header = _header_of(opening, separator, fit)
    named = [at for at in fit if at < len(header) and _ENTRY.fullmatch(header[at])]
    columns = named or [at for at in fit if not _REMARK.search("".join(header[at : at + 1]))][:1]
    # Lines that begin with their entry, as those of a hosts file do, need no columns.
    if not columns or (not header and columns == [0]):
        return None
    return partial(_rows, separator, heading, header, columns)


def _header_of(opening: Sequence[str], separator: str, fit: list[int]) -> tuple[str, list[str]]:
    """The line that names the columns, which may be a comment, and the names in it."""
    found: tuple[str, list[str]] = "", []
    for line in opening:
        cells = _cells(re.sub(r"^#(fields\s)?\s*", "", line), separator)
        if (is_row := not re.match(_COMMENT, line)) and any(map(_INDICATOR.fullmatch, cells[:1])):
            break
        if is_row and any(_is_entry(cells[at]) for at in fit if at < len(cells)):
            break
        names = list(map(plain, cells))
        if any(_ENTRY.fullmatch(names[at]) for at in fit if at < len(names)) and len(names) > 1:
            return line, names
        if is_row and len(cells) > max(fit, default=0):
            found = line, names
    return found


def _rows(
    separator: str, heading: str, header: list[str], columns: list[int], lines: pl.DataFrame
) -> pl.DataFrame:
    """The first of `columns` that a row fills holds its entry."""
    lines = lines.filter(~_TEXT.str.contains(f"^{_COMMENT}|{_FOREIGN_ROW}"), heading != _TEXT)
    mark = re.escape(separator)
    # A separator at the front makes every cell a match, the empty ones too.
    cells = (separator + _TEXT).str.extract_all(rf'{mark}(?: *"[^"]*")*[^{mark}]*')

    def cell(at: int | None) -> pl.Expr:
        if at is None:
            return pl.lit(None, pl.String)
        text = _TEXT.list.get(at, null_on_oob=True).str.strip_chars(f"{separator}\"' \xa0")
        return pl.when(~text.is_in(["", "-"])).then(text)

    def under(name: re.Pattern[str] | str) -> pl.Expr:
        return cell(next((at for at, each in enumerate(header) if re.fullmatch(name, each)), None))

    rows = lines.with_columns(text=cells).filter(
        ~under(_TYPE).str.contains(_FOREIGN_TYPE).fill_null(False),
        under("metawhitelist").ne_missing("t"),
        under("metaremove").ne_missing("t"),
    )
    rows = rows.select(
        "line",
        text=pl.coalesce(map(cell, columns)),
        end=under(_END),
        port=under(_PORT).str.strip_suffix(".0"),
    ).with_columns(refanged(_TEXT), refanged(pl.col("end")))
    is_address = _TEXT.str.contains(f"^{_ADDRESS}$")
    return rows.drop_nulls("text").select(
        "line",
        text=pl.when(is_address, pl.col("end").str.contains(f"^{_ADDRESS}$"))
        .then(_TEXT + "-" + pl.col("end"))
        .when(is_address, pl.col("port").str.contains(r"^\d+$"))
        .then("[" + _TEXT + "]:" + pl.col("port"))
        .otherwise(_TEXT),
    )


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip("\"' \xa0") for cell in split(line, separator)]


def _is_entry(cell: str) -> bool:
    return bool(_INDICATOR.fullmatch(cell) or re.fullmatch(FOREIGN, cell))
