"""The bytes of a file or pipe, unpacked, in blocks of whole lines."""

import io
import os
import queue
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ...errors import InputError
from ...storage.files import writing_to
from ..options import BLOCK
from ..report import FileReport, Unrecognised
from .prefetch import Ahead
from .unpacking import DAMAGE, MAGIC_BYTES, opener_of, zip_member

_FIRST_BLOCK = 512 << 10  # the header must be cut off it, and the types learnt from it
_TYPED = (b"{", b"#separator")  # how JSON and Zeek's logs open, which have no types to learn
MAX_LINE = 4 << 20
MAX_EXPANSION = 200  # real logs unpack to between 5 and 50 times their size
_FREE_EXPANSION = 8 << 20  # a small file may be as repetitive as it likes
_PART = 1 << 20
_HEAD = 64 << 10
_GATHER_SECONDS = 0.1  # how long a pipe's rows wait for company
_IDLE_SECONDS = 1.0


class Stream:
    """One input. `head` is its first bytes, after unpacking."""

    def __init__(self, path: str, report: FileReport, block: int = BLOCK) -> None:
        self.path, self.report, self.block = path, report, block
        try:
            self._raw = open(0 if path == "-" else path, "rb", closefd=path != "-")  # noqa: SIM115
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        if self._raw.isatty():
            raise InputError("Standard input is a terminal. Pipe traffic into it, or name a file.")
        status = os.fstat(self._raw.fileno())
        self.is_pipe, self.size = not stat.S_ISREG(status.st_mode), status.st_size
        self.taken = 0  # bytes of the input as it is stored
        self._given = 0
        self._ended = False
        self._reading_ahead = False
        try:
            self._file = self._unpacked()
            self.is_plain_file = self._file is self._raw and not self.is_pipe
            self.head = self.read(_HEAD)
        except BaseException:
            self._raw.close()
            raise

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *_: object) -> None:
        # A thread that waits on a pipe holds the file's lock, and closes the file itself.
        if not (self.is_pipe and self._reading_ahead):
            self._raw.close()

    def chunks(self) -> Iterator[bytes]:
        """Every byte from the first. An empty chunk says that a pipe has gone quiet."""
        if self.is_plain_file:
            self._raw.seek(-len(self.head), os.SEEK_CUR)
            size = self.block if self.head.startswith(_TYPED) else min(_FIRST_BLOCK, self.block)
            while chunk := self._raw.read(self._to_line_end(size)):
                self.taken, size = self._raw.tell(), self.block
                yield chunk
            return
        # A thread unpacks ahead, and lets us stop waiting on a pipe without losing a read.
        self._reading_ahead = True
        with Ahead(self._parts(), self.block // _PART + 1, may_block=self.is_pipe) as arrivals:
            parts, size, due = [self.head], len(self.head), time.monotonic() + _GATHER_SECONDS
            while True:
                wait = max(due - time.monotonic(), 0) if parts else _IDLE_SECONDS
                try:
                    parts.append(arrivals.take(wait if self.is_pipe else None))
                except StopIteration:
                    break
                except queue.Empty:
                    size = self.block
                else:
                    size += len(parts[-1])
                    due = time.monotonic() + _GATHER_SECONDS if len(parts) == 1 else due
                if size >= self.block:
                    yield b"".join(parts)
                    parts, size = [], 0
        if size:
            yield b"".join(parts)

    def blocks(self) -> Iterator[bytes]:
        """Whole lines, each ending in a newline. An empty block says that a pipe has gone quiet."""
        old_mac = b"\n" not in self.head and b"\r" in self.head.rstrip(b"\r")
        rest = b""
        for chunk in self.chunks():
            chunk = chunk.replace(b"\r", b"\n") if old_mac else chunk
            end = chunk.rfind(b"\n") + 1
            if end:
                yield b"".join((rest, memoryview(chunk)[:end])) if rest else chunk[:end]
                rest = b""
            elif not chunk:
                yield b""
            rest += chunk[end:]
            if len(rest) > MAX_LINE:
                raise line_too_long(self.report.name, self.report.lines + 1)
        if rest and not self.report.cut_short:
            yield rest + b"\n"

    @contextmanager
    def as_file(self) -> Iterator[str]:
        """The name of a file with these bytes, for a library that must seek in them."""
        if self.is_plain_file and self.path != "-":
            yield os.path.abspath(self.path)
            return
        with tempfile.NamedTemporaryFile(prefix="botsieve-") as copy:
            with writing_to(copy.name), open(copy.name, "wb") as file:
                file.writelines(self.chunks())
            yield copy.name

    def _to_line_end(self, size: int) -> int:
        """Reading on to a line's end saves copying the block to cut it there."""
        return size + os.pread(self._raw.fileno(), _HEAD, self._raw.tell() + size).find(b"\n") + 1

    def _parts(self) -> Iterator[bytes]:
        with self._raw:
            yield from iter(lambda: self.read(_PART), b"")

    def read(self, size: int) -> bytes:
        """Up to `size` more bytes, after `head`: from a pipe, whatever has arrived."""
        parts: list[bytes] = []
        try:
            while size > 0 and not self._ended and not (parts and self.is_pipe):
                parts.append(self._file.read1(size))
                size -= len(parts[-1])
                self._ended = not parts[-1]
        except EOFError:
            self._ended = self.report.cut_short = True
        except DAMAGE as error:
            raise InputError(f"Cannot read {self.report.name}: it is damaged ({error}).") from None
        self._given += sum(map(len, parts))
        if self._file is self._raw:
            self.taken = self._given
        self._check_expansion(self._given)
        return b"".join(parts)

    def _unpacked(self) -> Any:
        magic = self._raw.peek(MAGIC_BYTES)
        if opener := opener_of(magic):
            return opener(_CountingReader(self, self._raw))
        if not magic.startswith(b"PK\x03\x04"):
            return self._raw
        file, member = zip_member(self._raw, self.report.name)
        self.taken = min(member.compress_size, self.size)
        self._check_expansion(member.file_size)
        return file

    def _check_expansion(self, unpacked: int) -> None:
        if unpacked > _FREE_EXPANSION + MAX_EXPANSION * self.taken:
            raise InputError(
                f"{self.report.name} unpacks to more than {MAX_EXPANSION} times its size, as a "
                "compression bomb does. If it is real traffic, unpack it first."
            )


def line_too_long(name: str, line: int) -> Unrecognised:
    return Unrecognised(
        f"{name}, line {line} is longer than {MAX_LINE >> 20} MiB, the limit for a line: it has "
        "far too many columns, or no line ends. Give a log with one flow a line."
    )


class _CountingReader(io.RawIOBase):
    """Counts packed bytes, and hands on those that have arrived without waiting for more."""

    def __init__(self, stream: Stream, raw: io.BufferedReader) -> None:
        self._stream, self._raw = stream, raw

    def read(self, size: int = -1) -> bytes:
        data = self._raw.read1(size)
        self._stream.taken += len(data)
        return data
