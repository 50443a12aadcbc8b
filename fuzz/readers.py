"""Every format, as text or in Parquet, with each way of reading it."""

import io

import harness
import polars as pl
from flows import writers

with harness.instrumented():
    from botsieve.flows.options import ReadOptions
    from botsieve.flows.parsing.recognition import formats
    from botsieve.flows.reading import read_traffic
    from botsieve.flows.record import COUNTS, RECORD, STATES

    formats()

INPUTS = harness.TESTS / "flows/inputs"
TEXTS = [write(writers.invent(6)) for write in writers.WRITERS]
TEXTS += [path.read_text() for path in sorted(INPUTS.iterdir()) if path.suffix in (".txt", ".csv")]
TEXTS += [
    (INPUTS / name).read_text() for name in ("eve_icmp_without_ports.json", "zeek_iso_time.json")
]
TEXTS += [
    "timestamp;size;mode;type;label\n" + "31/01/2026 10:00;1,5;on;scan;1\n1/2/26;7;;normal;0\n" * 3,
    '{"a":{"b":1.5,"c":"x"},"d":[1],"ts":"2026-01-01","label":"a"}\n' * 4,
    "start,protocol,duration,src_packets\n" + "2026-01-15 13:05:09.5,6,1,1\n" * 5,
]
COLLECTORS = [writers.goflow2, writers.goflow2_version_1, writers.pmacct_csv, writers.pmacct_json]
TEXTS += [write(writers.invent(4, seed=1)) for write in (*COLLECTORS, writers.aws_vpc)] * 2
ENDS = "10.0.0.1:40000", "10.0.0.2:80"
CAPTURES = [
    (INPUTS / "cut_short.pcap").read_bytes(),
    writers.pcap([(0, *ENDS, "S", b""), (1, *ENDS[::-1], "SA", b""), (2, *ENDS, None, b"")]),
]


def as_parquet(data, choose):
    """With one column in a type that text cannot have."""
    types = [pl.Boolean, pl.Date, pl.Time, pl.Datetime("ms"), pl.Datetime("ns", "Asia/Tokyo")]
    types += [pl.Duration("ms"), pl.UInt64, pl.Int8, pl.Float32, pl.Binary, pl.List(pl.Int64)]
    types += [pl.Decimal(38, 2), pl.Categorical, pl.Null, pl.Int128, pl.Float16]
    try:
        table = pl.read_csv(data, truncate_ragged_lines=True)
        column = choose.pick(table.get_columns())
        table = table.with_columns(column.cast(choose.pick(types), strict=False))
        table.write_parquet(buffer := io.BytesIO(), compression="uncompressed")
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        return data
    return buffer.getvalue()


def in_any_form(text, choose):
    if text.startswith("{"):
        return harness.through_syslog(harness.edited_json(text, choose), choose)
    return text.partition("\n")[2] if choose.below(8) == 1 else text  # as CloudWatch has no header


def read(choose, folder):
    options = ReadOptions(
        features=choose.pick([None, "flow", "columns"]),
        timezone=choose.pick([None, "Europe/Prague"]),
        keep_rest=choose.ConsumeBool(),
        block_bytes=choose.pick([10**6] * 5 + [1000]),
    )
    form = choose.below(16)
    if form == 1:
        data = harness.damaged(choose.pick(CAPTURES), choose)
    else:
        data = harness.edited(in_any_form(choose.pick(TEXTS), choose), choose)
    if form == 2:
        data += harness.edited(choose.pick(TEXTS), choose)
    elif form in (3, 4, 5):
        data = as_parquet(data, choose)
    elif form == 6:
        data = harness.damaged(data, choose)
    (path := folder / "input").write_bytes(data)
    check(read_traffic(folder if form == 8 else path, options))


def check(traffic):
    """What the record promises to the kernels that take it."""
    flows = traffic.flows
    assert flows.schema == RECORD
    for row in flows.head(50).iter_rows(named=True):
        assert all(0 <= (row[name] or 0) < float("inf") for name in ("duration", *COUNTS)), row
        assert all(0 <= (row[name] or 0) <= 65535 for name in ("src_port", "dst_port")), row
        assert row["state"] in (None, *STATES), row
        assert row["start"] is None or 1969 <= row["start"].year <= 2200, row
    if traffic.columns is not None:
        assert traffic.table().height == flows.height
        assert set(traffic.columns.dtypes) <= {pl.Float64, pl.String}


if __name__ == "__main__":
    harness.compile_capture_kernels()
    harness.run(read)
