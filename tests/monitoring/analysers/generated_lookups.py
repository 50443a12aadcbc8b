"""Generated lookups, for the tests of the analysers that judge them."""

import random
import string
from datetime import UTC, datetime

import polars as pl
from monitoring.traffic import CAMERA, T0, T1, learnt, usual, write

import botsieve
from botsieve.features.context.devices import Devices
from botsieve.flows.names.record import LOOKUP
from botsieve.flows.names.spelling import as_names
from botsieve.flows.record import RECORD, Traffic
from botsieve.monitoring.lookups import lookups_of

HEX, LETTERS = "0123456789abcdef", string.ascii_lowercase
BASE32, BASE64 = LETTERS + "234567", LETTERS * 2 + string.digits + "-_"
WORDS = """
    garden winter market silver bright travel kitchen river music paper little orange doctor
    window summer castle forest family corner letter animal morning station island brother
    picture weather country evening machine journey village history library student company
""".split()  # noqa: SIM905


def texts(count, alphabet, shortest, longest=None, seed=0):
    draw = random.Random(seed)
    lengths = (draw.randint(shortest, longest or shortest) for _ in range(count))
    return ["".join(draw.choices(alphabet, k=length)) for length in lengths]


def phrases(count, seed=0):
    draw = random.Random(seed)
    return ["".join(draw.sample(WORDS, 2)) for _ in range(count)]


def asked(names, every, device=CAMERA, start=T1, code=None, answer=None, query_type=None):
    """One lookup for each name. `answer` makes an address of a lookup's number."""
    rows = pl.DataFrame({"name": names}).with_columns(
        start=pl.lit(datetime.fromtimestamp(start, UTC))
        + pl.duration(microseconds=(pl.int_range(pl.len()) * every * 1e6).cast(pl.Int64)),
        kind=pl.lit(LOOKUP),
        src_ip=pl.lit(device) if isinstance(device, str) else pl.Series(device),
        dst_ip=pl.lit("192.168.1.1"),
        response_code=pl.lit(0 if answer else code),
        query_type=pl.lit(query_type),
    )
    if answer:
        rows = rows.with_columns(answers=pl.Series([[answer(n)] for n in range(len(names))]))
    return as_names(rows)


def browsing(pages=300, every=240, **options):
    """A computer's day: four sites' hosts for each page."""
    parts = [
        asked(
            [f"www.{site}.com" for site in phrases(pages, n)], every, start=T1 + n / 10, **options
        )
        for n in range(4)
    ]
    return together(*parts)


def together(*parts):
    return pl.concat(parts).sort("start", maintain_order=True)


def other_domains(count, **options):
    """A device's own few, each looked up every hour for a day."""
    names = [f"api.{site}.org" for site in phrases(count, 5)]
    return asked(names * 24, 3600 / count, start=T1 - 3600, **options)


def found_by(kind, *parts, baseline=None):
    return kind().observe_lookups(lookups_of(together(*parts), Devices(), baseline))


def worst(kind, *parts, baseline=None):
    return found_by(kind, *parts, baseline=baseline)["severity"].max() or 0


def baseline_with(folder, names):
    """Of the camera and the plug, of which the camera looked up these names."""
    flows = botsieve.read_flows(write(folder / "conn.log", usual(T0)))
    return learnt(Traffic(flows, names=asked(names, 900, start=T0, code=0))).baseline


def in_pieces(kind, names, size):
    """What is found with a restart after every batch."""
    pieces, analyser = [], kind()
    for piece in lookups_of(names, Devices()).iter_slices(size):
        pieces.append(analyser.observe_lookups(piece))
        stored, analyser = analyser.to_stored(), kind()
        analyser.restore(stored)
    return pl.concat(pieces)


def hunted(*parts):
    return botsieve.hunt(Traffic(pl.DataFrame(schema=RECORD), names=together(*parts))).incidents


def recorded(path):
    """The lookups of a derived log, with only their time, client and name."""
    rows = pl.read_ndjson(path).select(
        start=pl.from_epoch((pl.col("ts") * 1e6).cast(pl.Int64), "us").dt.replace_time_zone("UTC"),
        kind=pl.lit(LOOKUP),
        src_ip="id.orig_h",
        name="query",
    )
    return as_names(rows)
