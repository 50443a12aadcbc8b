"""Which format an input is, from its content; or else what it is instead."""

import re
from collections.abc import Sequence

from ...errors import InputError
from ...plugins import discover, find
from ..formats.base import Format
from ..formats.table import Table
from ..io.streams import Stream
from ..names.conversion import expect_names
from ..names.zeek import ZeekNames
from ..options import ReadOptions
from ..record import COUNTS
from ..report import Unrecognised
from .column_names import check_width
from .delimited import SEPARATORS, numbers_in, split
from .headers import any_header, known_header
from .iot23_columns import unpacked_names
from .json_lines import JsonLines, objects_in
from .syntax import Syntax
from .syslog import PrefixedJson, is_syslog, prefixed_json

OPENING_LINES = 200  # the header must come within these
_FEWEST_COLUMNS = 5  # that a file must share with a format to look like it

_OTHER_FILES = {
    rb"(?s).{0,8}\xe5\x71\x2d\xcb|\x83[\x10\x20]\x00\x20": (
        "a binary Argus file. Convert it: ra -r FILE -n -u -Z b -c , "
        "-s stime dur proto saddr sport dir daddr dport state spkts dpkts sbytes dbytes"
    ),
    rb"\xde\xad\xbe\xef": "a SiLK file. Convert it with rwsilk2ipfix and collect that with nfcapd",
    rb"\x00[\x05\x09\x0a]": "raw NetFlow or IPFIX. Collect it with nfcapd, and give its files",
    rb"Event time +Event": "nfdump's layout for firewall events. Print flows: nfdump -o csv",
    rb"[\d-]{10} [\d:.]{12} .* -> ": "nfdump's text with no header. Use nfdump -o csv, not -q",
    rb'\[?\s*{\s*("cnt" ?: ?\d+,\s*)?"type" ?: ?"FLOW"': (
        "nfdump's JSON. Give nfcapd's file, or use nfdump -o csv"
    ),
    rb"\xff\xfe|\xfe\xff": "UTF-16 text. Save it as UTF-8",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook. Save it as CSV",
    rb"ARROW1": "an Arrow file. Save it as Parquet",
    rb"SQLite format": "a SQLite database. Export the table as CSV",
    rb"(?s).{257}ustar": "a tar archive. Unpack it, and give the folder",
    rb"7z\xbc\xaf|Rar!|\x04\x22\x4d\x18|\x1f\x8b|PK\x03\x04": "an archive. Unpack it first",
    rb"version https://git-lfs": "a Git LFS pointer, not the data. Run git lfs pull",
    rb"(?i)\s*<(!doctype|html|\?xml)": "a web page or XML. Download the raw file instead",
    rb"%PDF|\x89PNG|\xff\xd8\xff|\x7fELF": "a document, picture or program, and not traffic",
}


def formats() -> dict[str, type[Format]]:
    return discover("botsieve.flows.formats", Format)


def candidates(options: ReadOptions) -> list[type[Format]]:
    if options.format is None:
        return [*formats().values(), *[ZeekNames] * (options.names and not options.reads_tables)]
    if isinstance(options.format, str):
        return [find("format", options.format, formats(), Format)]
    if not issubclass(options.format, Format):
        raise InputError(f"format must be a name or a subclass of Format, got {options.format!r}.")
    return [options.format]


def binary_format(stream: Stream, options: ReadOptions) -> type[Format] | None:
    """None for text. What is neither text nor a format that we read is refused by its name."""
    head, source = stream.head, stream.report.name
    for kind in [*candidates(options), *formats().values()]:
        if kind.recognises_bytes(head):
            return kind
    for pattern, what in _OTHER_FILES.items():
        if re.match(pattern, head):
            raise Unrecognised(f"{source} is {what}.")
    start = head[:4096].strip(b"\0")  # a power cut leaves runs of NUL in a log
    if len(re.findall(rb"[\0-\x08\x0e-\x1a]", start)) > max(len(start) / 20, 2):
        raise Unrecognised(f"{source} is binary, and not in a format that botsieve reads.")
    return None


def known_format(names: Sequence[str], options: ReadOptions) -> type[Format] | None:
    """Of the formats that these columns would do for, the one that uses most of them."""
    names = unpacked_names(names)
    able = [kind for kind in candidates(options) if kind.recognises(names)]
    return max(able, key=lambda kind: len(kind.locate(names)), default=None)


def recognise_table(names: Sequence[str], options: ReadOptions, source: str) -> type[Format]:
    check_width(len(names), source)
    if not names:
        raise InputError(f"{source} has no columns.")
    if kind := known_format(names, options):
        return kind
    if options.format is None:
        for kind in candidates(options):
            kind.refuse_relatives(names, source)
        if options.features == "flow":
            _refuse_incomplete(unpacked_names(names), source)
    elif candidates(options) != [Table]:
        raise Unrecognised(f"{source} lacks the columns of {candidates(options)[0].name}.")
    return Table


def _refuse_incomplete(names: Sequence[str], source: str) -> None:
    """Refuse a flow log that lacks one column which its format needs.

    As a plain table it would give flows with no protocol or ports, and all would look new.
    """
    near = [
        kind
        for kind in formats().values()
        if kind.default_features == "flow" and len(kind.lacking(names)) == 1
    ]
    if kind := max(near, key=lambda kind: len(kind.locate(names)), default=None):
        (need,), used = kind.lacking(names), len(kind.locate(names))
        if used >= _FEWEST_COLUMNS and (need == "protocol" or used > len(Table.locate(names))):
            columns = " or ".join(repr(kind.cells[role].names[0]) for role in need.split("|"))
            raise InputError(
                f"{source} looks like {kind.name} flows, but has no column {columns}. Export it "
                "with that column, or read it as it is with --input-format table."
            )


def recognise_text(
    opening: Sequence[str], options: ReadOptions, source: str, *, ended: bool, quiet: bool
) -> tuple[Syntax, type[Format]] | None:
    """None while more lines may yet make it clear. A table we do not know is the last resort."""
    syntax = known_syntax(opening, options, source)
    if syntax is None or known_format(syntax.names, options) is None:
        if not (ended or quiet):
            return None
        has_rows = sum(bool(line.strip()) and line[0] != "#" for line in opening) > 1
        if syntax is None and (ended or has_rows) and not is_syslog(opening):
            syntax = any_header(opening, source)
        if syntax is None:
            if ended:
                raise Unrecognised(f"{source} {what_is_wrong(opening)}")
            return None
    kind = recognise_table(syntax.names, options, source)
    kind.adapt(syntax)
    if options.names:
        kind = expect_names(syntax, kind, options)
    if isinstance(syntax, PrefixedJson) and kind.signature:
        # Zeek's other logs have a time, addresses and a protocol too, but count nothing.
        syntax.marks = [name for role, name in kind.locate(syntax.names).items() if role in COUNTS]
        if options.names and kind.name == ZeekNames.name:
            syntax.marks += ZeekNames.naming(syntax.names)
    return syntax, kind


def known_syntax(opening: Sequence[str], options: ReadOptions, source: str) -> Syntax | None:
    if any(line.lstrip(" \t\0[")[:1] == "{" for line in opening[:20]) and (
        samples := objects_in(opening)
    ):
        # Whatever has neither a brace nor a quote is a title, and not the end of a cut record.
        first_row = next(at for at, line in enumerate(opening) if re.search('[{}"]', line))
        return JsonLines(samples, first_row)
    for kind in formats().values() if options.format in (None, "table") else candidates(options):
        if syntax := kind.own_syntax(opening, source):
            return syntax
    if header := known_header(opening, lambda names: known_format(names, options) is not None):
        return header
    prefixed = prefixed_json(opening)
    return prefixed if prefixed and known_format(prefixed.names, options) else None


def what_is_wrong(opening: Sequence[str]) -> str:
    lines = [line.strip(" \t\0") for line in opening if line.strip(" \t\0")]
    if not lines:
        return "is empty."
    if re.match(r"\[\s*({|$)|{", lines[0]):
        return (
            "is not JSON with one whole object a line. Convert an array with jq -c '.[]', and "
            "indented objects with jq -c ."
        )
    if is_syslog(lines):
        return (
            "has a syslog prefix on its lines, and behind it no flow in JSON. Have the sensor send "
            "its flows as JSON, and check that syslog does not cut them short."
        )
    if any(numbers_in(split(lines[0][:10_000], separator)) > 1 for separator in SEPARATORS):
        return "has no header. Add a first line that names the columns."
    if len(lines) == 1 and any(separator in lines[0] for separator in SEPARATORS):
        return "has one line and no rows."
    return (
        "is not in a format that botsieve reads: no line names the columns of a table. It reads "
        "Zeek, Argus, nfdump, Suricata EVE, goflow2, pmacct, AWS VPC flow logs, CICFlowMeter, "
        "captures, CSV and Parquet."
    )
