"""What each case of everything.py is measured against: a peer, or the least that the job takes.

Each takes the input and its twin of 100 rows, and returns the work to time. A command's floor adds
the start of a process that imports NumPy, Polars and numba, as any that reads traffic must.
"""

import bz2
import io
import json
import lzma
import sqlite3
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import parsers
import polars as pl
from everything_files import ROUNDS
from everything_site_cases import visitor

zeek, zeek_tsv = parsers.zeek(2), parsers.zeek(5)
csv, headless_csv = parsers.csv(), parsers.csv(has_header=False)
ndjson, aligned = parsers.ndjson, parsers.aligned
spaced = parsers.csv(separator=" ", null_values="-")


def logs(path, sample, parser=None):
    """Each of a folder's logs. Their types come from their own rows, since a sample has too few."""
    parsing = [(parser or parsers.zeek(3))(log, log) for log in path.glob("*.log")]
    return lambda: [parse() for parse in parsing]


def json_logs(path, sample):
    return logs(path, sample, ndjson)


def lines(path, sample):
    return lambda: pl.read_lines(path)


def history(path, sample):
    """Read and decode every incident of a state folder."""

    def work():
        with closing(sqlite3.connect(f"file:{path}/detect.sqlite?mode=ro", uri=True)) as store:
            return [json.loads(alert) for (alert,) in store.execute("SELECT alert FROM details")]

    return work


def static_file(path, sample):
    client = visitor(path)
    return lambda: client.get("/static/console.css").raise_for_status()


def nfdump(path, sample):
    return lambda: subprocess.run(
        ["nfdump", "-R", path, "-o", "csv"], capture_output=True, check=True
    )


def parquet(path, sample):
    return lambda: pl.read_parquet(path)


def each_file(path, sample):
    return zeek(path / "*", next(sample.iterdir()))


def unpack_and_parse(path, sample):
    """For the packers that Polars cannot read."""
    unpack = {"bz2": bz2.decompress, "xz": lzma.decompress}[path.name]
    return lambda: zeek(unpack(path.read_bytes()), unpack(sample.read_bytes()))()


def zeek_to_parquet(path, sample):
    parse = zeek(path, sample)
    return lambda: parse().write_parquet(io.BytesIO())


def zeek_to_csv(path, sample):
    parse = zeek(path, sample)
    return lambda: parse().write_csv(io.BytesIO())


def unzip(path, sample):
    """Inflate an archive, or each in a folder, and parse its tables."""
    # `is_zipfile` would also take a database that holds an archive near its end.
    files = filter(Path.is_file, [path, *path.rglob("*")])
    archives = [file for file in files if file.read_bytes().startswith(b"PK")]

    def work():
        for file in archives:
            with zipfile.ZipFile(file) as archive:
                for data in map(archive.read, archive.namelist()):
                    if data.startswith(b"PAR1"):
                        pl.read_parquet(data)

    return work


def nfstream(path, sample):
    from nfstream import NFStreamer

    return lambda: sum(1 for _ in NFStreamer(source=str(path), n_meters=1))


def xgboost(path, sample):
    """One default XGBoost model, with no search and no test."""
    from xgboost import XGBClassifier

    parse = (csv if path.name == "wide" else zeek)(path, sample)

    def work():
        table = parse()
        labels = table[:, -1].rank("dense") - 1
        XGBClassifier().fit(table.select(pl.selectors.numeric()).to_numpy(), labels.to_numpy())

    return work


def local_training(path, sample):
    """The log parsed, and as many steps of the bare training kernel as the sites take."""
    from botsieve.models.learner import Batches, Descent
    from botsieve.models.network.perceptron import Network

    parse, rng, network = (
        zeek(path, sample),
        np.random.default_rng(0),
        Network((232, 128, 64, 32, 5)),
    )
    inputs = (rng.random((2000, 232)) < 0.25).astype(np.float32)
    site = network.initial(rng), inputs, rng.integers(5, size=2000)
    steps = Batches.of_steps(2000, 60, 64, rng)

    def work():
        parse()
        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            list(pool.map(lambda _: network.train(*site, steps, Descent()), range(ROUNDS * 10)))

    return work
