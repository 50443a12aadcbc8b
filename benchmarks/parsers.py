"""Polars' bare parsers. Each takes a file and a sample of it, and returns the work to time."""

import polars as pl


def csv(**options):
    # Every column typed, since guessing from a hundred rows fails on real files.
    def parser(path, sample):
        schema = pl.read_csv(sample, infer_schema_length=None, **options).schema
        return lambda: pl.read_csv(path, schema=schema, **options)

    return parser


def ndjson(path, sample):
    schema = pl.read_ndjson(sample, infer_schema_length=None).schema
    return lambda: pl.read_ndjson(path, schema=schema)


def aligned(path, sample):
    # Polars has no reader for aligned text; this only cuts each line into its cells.
    return lambda: pl.read_lines(path).select(pl.first().str.extract_all(r"\S+"))


def zeek(lines):
    return csv(separator="\t", has_header=False, skip_lines=lines, null_values="-", quote_char=None)
