"""Packed files, captures and Parquet, damaged a few bytes at a time."""

import bz2
import gzip
import io
import lzma
import zipfile

import harness
import polars as pl
from flows import writers

with harness.instrumented():
    from botsieve.flows.io.streams import Stream
    from botsieve.flows.io.unpacking import zstd
    from botsieve.flows.options import ReadOptions
    from botsieve.flows.parsing.recognition import binary_format, formats
    from botsieve.flows.report import FileReport

    formats()

TEXT = writers.ton_iot(writers.invent(2)).encode()
ENDS = "10.0.0.1:40000", "10.0.0.2:80"
PACKETS = [(0, *ENDS, "S", b""), (1, *ENDS, "PA", b"GET / HTTP/1.1\r\n\r\n"), (2, *ENDS, None, b"")]


def zipped(data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("fl\u00f6ws.csv"), data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def parquet(compression):
    table = pl.DataFrame({"n": [1, None, 3], "word": ["a", "b", "a"], "list": [[1], [], [2]]})
    table.write_parquet(buffer := io.BytesIO(), compression=compression)
    return buffer.getvalue()


FILES = [pack(TEXT) for pack in (bz2.compress, lzma.compress, zstd.compress, zipped, zipped)]
FILES += [gzip.compress(TEXT, mtime=0), parquet("uncompressed"), parquet("zstd")]
FILES += [writers.pcap(PACKETS), (harness.TESTS / "flows/inputs/cut_short.pcap").read_bytes()]
FILES += [
    writers.pcap(PACKETS).replace(b"\xff\xff\0\0\1\0", b"\xff\xff\0\0\x14\1")
]  # tcpdump -i any


def read(choose, folder):
    (path := folder / "input").write_bytes(harness.damaged(choose.pick(FILES), choose))
    with Stream(str(path), FileReport("input")) as stream:
        kind = binary_format(stream, ReadOptions())
        list(kind.tables(stream) if kind else stream.blocks())


if __name__ == "__main__":
    harness.compile_capture_kernels()
    harness.run(read)
