"""What the fuzzers share. An input is a list of edits to a sound file, and not the file itself.

A call into Polars takes milliseconds, so an input that fails at its first byte would be wasted.
"""

import json
import re
import sys
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import atheris

TESTS = Path(__file__).resolve().parents[1] / "tests"
RELEASED = TESTS / "released/format-1"
sys.path.insert(0, str(TESTS))  # for the tests' writers of each format

CELLS = [
    "", "-", " ", "0", "-1", "1.5", "1,5", "1.234", "1e309", "-1e308", "1.2E+11", "9" * 19,
    "9" * 400, "nan", "inf", "0x", "0x" + "f" * 17, "65536", "2147483648", "1e18", "\u0663",
    "\u00b2", "\ufdfa", "\0", "\r", "\n", '"', '""', '"a\nb"', "\\", "\ufeff", "\udcff", "\\ud800",
    "#", "#fields\ta\tb", "true", "null", "[]", "[1]", "[[1],{}]", "{}", '{"a":1}', "*", "^a$",
    "=1", "a   label   b", "::", "::1%e", "::ffff:1.2.3.4", "1.2.3", "1.2.3.4:5", "0.0.0.0",
    "0.0.0.0/0", "fe80..1", "8.0", "02:00:00:00:00:01", "tcp", "icmp", "man", "S_", "...AP.SF",
    "1.2 M", "99999 T", "9d 99:99:99.9", "0000-00-00", "9999-12-31 23:59:59",
    "0001-01-01T00:00:00+23:59", "2026-02-30 25:61:61", "1:2:3", "2026-03-29 02:30:00",
    "13/13/13 13:13 PM", "31.01.26", "Jan 1, 2026 1:00 am", "20260101", "2026-01-01T00:00:60.5Z",
    "Thu Jan  1 00:00:00 1970", "1-Sept-26", "total", "Summary", "benign", "label", "type", "ts",
    "file", "line", "start", "duration", "kept label", "0.1", "date", "src", "srcAddr", "flow",
    "flow.start", "id", "_path", "Unnamed: 0", "Date first seen  Proto", "x\x9c",
]  # fmt: skip
_HEADINGS = [
    "Jan  1 00:00:02 firewall sensor[41]: ",
    "2026-01-01T00:00:02.5+01:00 firewall sensor: @cee: ",
    '<134>1 2026-01-01T00:00:02Z firewall sensor 41 - [meta a="{1}"] \ufeff',
]
_KERNELS = re.compile(r"^(import|from) numba|^@_?(kernel|compiled|helper)", re.MULTILINE)
_CELL = re.compile(r'[^\s,;|"{}\[\]=]+(?: \d[^\s,"]+)?')


class Choices(atheris.FuzzedDataProvider):
    def below(self, count):
        return self.ConsumeIntInRange(0, max(count - 1, 0))

    def pick(self, values):
        return values[self.below(len(values))]

    def cell(self):
        if self.below(8):
            return self.pick(CELLS)
        return self.ConsumeUnicodeNoSurrogates(self.below(12))


def edited(text, choose):
    """`text` after a few edits of its cells, columns and lines."""
    lines = text.splitlines() or [""]
    for _ in range(choose.below(7)):
        at, edit = choose.below(len(lines)), choose.below(9)
        if edit < 6:
            place, new = choose.below(48), choose.cell()
            if edit == 4:  # one of the file's own names or values, in another place
                new = choose.pick(_CELL.findall(choose.pick(lines)) or [""])
            how = "{1}" if edit < 5 else choose.pick(["{0}{1}", "{1}{0}", '"{1}"'])
            for row in range(at, len(lines) if choose.below(3) == 1 else at + 1):
                if cells := list(_CELL.finditer(line := lines[row])):
                    old = cells[place % len(cells)]
                    lines[row] = line[: old.start()] + how.format(old[0], new) + line[old.end() :]
        elif edit == 6:
            lines[at:at] = [choose.pick([*lines, choose.cell()])] * choose.pick([1] * 7 + [210])
        elif edit == 7:
            del lines[at : at + choose.pick([1, 1, 1000])]
            lines = lines or [""]
        else:
            lines[at] = lines[at][: choose.below(len(lines[at]))]
    return "".join(line + "\n" for line in lines).encode(errors="surrogateescape")


def edited_values(rows, choose):
    """JSON's objects, of which one may have a value of another type, at any depth."""
    rows = json.loads(json.dumps(rows))
    node = choose.pick(rows)
    while node and choose.below(4):
        key = choose.pick(list(node) if isinstance(node, dict) else range(len(node)))
        if not isinstance(node[key], dict | list) or choose.below(3) == 1:
            node[key] = choose.pick(
                [None, True, -1, 1.5, 2**70, [], [None], [[]], {}, choose.cell()]
            )
            break
        node = node[key]
    return rows


def edited_json(text, choose):
    rows = edited_values(list(map(json.loads, text.splitlines())), choose)
    return "".join(json.dumps(row) + "\n" for row in rows)


def through_syslog(text, choose):
    """Now and then with a heading before each line, and a line of another program."""
    if not (heading := choose.pick(["", "", "", *_HEADINGS])):
        return text
    lines = text.splitlines()
    lines.insert(choose.below(len(lines)), choose.pick(["started {", '{"other": 1}', "{}"]))
    return "".join(f"{heading}{line}\n" for line in lines)


def damaged(data, choose):
    """`data` with a few of its bytes replaced, and perhaps cut short."""
    data = bytearray(data)
    for _ in range(choose.below(4)):
        at, new = choose.below(len(data)), choose.ConsumeBytes(choose.pick([1, 1, 2, 4]))
        data[at : at + len(new)] = new
    return bytes(data if choose.below(6) != 1 else data[: choose.below(len(data))])


def instrumented():
    """Import the parsers under this. numba cannot compile instrumented code."""
    source = TESTS.parent / "src"
    kernels = [path for path in source.rglob("*.py") if _KERNELS.search(path.read_text())]
    names = [".".join(path.relative_to(source).with_suffix("").parts) for path in kernels]
    return atheris.instrument_imports(include=["botsieve"], exclude=names)


def compile_capture_kernels():
    """Before `run`: with a cold cache, compiling them would count as a slow input."""
    from flows.names.named import dns_packet, read_names
    from flows.packets import frames

    lookup = frames.ipv4(frames.udp(dns_packet(b"a.example"), (53, 53)))
    with tempfile.TemporaryDirectory() as folder:
        (sound := Path(folder) / "sound").write_bytes(frames.as_pcap([lookup], 101))
        read_names(sound)


def named(targets):
    """The one that the command line names, or else all."""
    chosen = [each for each in targets if each.__name__ in sys.argv]
    for each in chosen:
        sys.argv.remove(each.__name__)
    return chosen or targets


def run_any(targets):
    chosen = named(targets)
    run(lambda choose, folder: choose.pick(chosen)(choose, folder))


def run(target):
    """`target(choose, folder)` may return or raise InputError. Anything else is a finding."""
    from botsieve.errors import InputError

    def one_input(data):
        with tempfile.TemporaryDirectory() as folder, suppress(InputError):
            target(Choices(data), Path(folder))

    warnings.simplefilter("ignore")
    limits = ["-timeout=20", "-rss_limit_mb=2048", "-max_len=160", "-len_control=0"]
    atheris.Setup([sys.argv[0], *limits, *sys.argv[1:]], one_input)
    atheris.Fuzz()
