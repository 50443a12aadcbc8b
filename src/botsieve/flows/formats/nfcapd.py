"""nfcapd's binary files, which nfdump itself reads for us."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from functools import cache

import polars as pl

from ...errors import InputError
from ..io.streams import Stream
from .base import Format

# Each field of nfdump's, under the name that it has in nfdump's own CSV.
_FIELDS = (
    "td", "pr", "sa", "sp", "da", "dp", "flg", "ipkt", "opkt", "ibyt", "obyt", "ismc", "ra", "in",
    "out", "svln",
)  # fmt: skip


class Nfcapd(Format):
    name = "nfcapd"

    @classmethod
    def recognises_bytes(cls, head: bytes) -> bool:
        return head.startswith((b"\x0c\xa5", b"\xa5\x0c"))

    @classmethod
    def tables(cls, stream: Stream) -> Iterator[pl.DataFrame]:
        name = stream.report.name
        if (program := shutil.which("nfdump")) is None:
            raise InputError(
                f"{name} is one of nfcapd's binary files, and nfdump is not installed. Install "
                "it, or convert the file where it is: nfdump -r FILE -o csv."
            )
        rows = 0
        with stream.as_file() as path, tempfile.TemporaryFile() as complaints:
            fields = _fields_of(program)
            layout = "fmt:%tsr," + ",".join(f"%{field}" for field in fields)
            command = [program, "-r", path, "-q", "-N", "-6", "-o", layout]
            with subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=complaints
            ) as process:
                assert process.stdout is not None
                while text := process.stdout.read(stream.block) + process.stdout.readline():
                    table = _table(text, fields, name)
                    rows += table.height
                    yield table
            complaints.seek(0)
            said = " ".join(complaints.read(300).decode(errors="replace").split())
        if process.returncode or said:
            if not rows:
                raise InputError(f"nfdump cannot read {name}: {said or 'it failed'}")
            stream.report.note(f"nfdump could not read all of it: {said or 'it failed'}")


@cache
def _fields_of(program: str) -> tuple[str, ...]:
    """Only some builds of nfdump know a firewall's events, and the rest refuse that field."""
    with tempfile.NamedTemporaryFile() as empty:
        command = [program, "-r", empty.name, "-o", "fmt:%evt"]
        said = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    return _FIELDS if b"parse error" in said.stderr else (*_FIELDS, "evt")


def _table(text: bytes, fields: tuple[str, ...], name: str) -> pl.DataFrame:
    try:
        table = pl.read_csv(
            text.translate(None, b" "),
            has_header=False,
            schema={"ts": pl.Float64(), **dict.fromkeys(fields, pl.String())},
            comment_prefix="No",  # "No matching flows", of a quiet five minutes
            raise_if_empty=False,
        )
    except pl.exceptions.PolarsError:
        raise InputError(f"nfdump cannot read {name}: it printed {text[:80]!r}.") from None
    milliseconds = (pl.col("ts") * 1e3).round().cast(pl.Int64, strict=False)
    return table.with_columns(milliseconds.cast(pl.Datetime("ms", "UTC")))
