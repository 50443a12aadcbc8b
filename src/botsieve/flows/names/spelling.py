"""From names as a sensor or a packet has them to the record's one spelling."""

import polars as pl

from ..cells import ADDRESS, Context
from ..repeats import once_each
from ..report import FileReport
from .record import HOST, HTTP, LOOKUP, NAMES, PROXIED

LONGEST = 255
_LOCAL_NAME_PORTS = [137, 5353, 5355]  # NetBIOS, mDNS and LLMNR
_MULTICAST = r"^(2(2[4-9]|3\d)\.|ff[0-9a-f]{2}:|255\.255\.255\.255)"
_LIKE_AN_ADDRESS = r"^(?:[0-9.]{7,15}|[0-9a-fA-F]*:[0-9a-fA-F:.]+)$"
_URL = r"^[a-zA-Z][a-zA-Z0-9+.-]*://(?:[^/?#]*@)?([^/?#]+)"
_NO_NAME = ["", "-", "(empty)"]
_IS_WHOLE = pl.all_horizontal(
    ~pl.col("name").is_in(_NO_NAME), pl.col("start").is_not_null(), pl.col("src_ip").is_not_null()
)
_ANSWERS = pl.when(pl.col("kind") == LOOKUP).then(pl.col("answers").fill_null([]))
_src, _dst = pl.col("src_port"), pl.col("dst_port")
_ON_LOCAL_PORT = _dst.is_in(_LOCAL_NAME_PORTS) | (_src.is_in(_LOCAL_NAME_PORTS) & (_dst != 53))


def request_fields(method: pl.Expr, target: pl.Expr, host: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    """An HTTP request's kind and name. A proxy goes by the target, whatever the Host says."""
    connects = (method == "CONNECT").fill_null(False)
    asked = pl.when(connects).then(pl.coalesce(target, host)).otherwise(target.str.extract(_URL))
    kind = pl.when(asked.is_not_null()).then(pl.lit(PROXIED)).otherwise(pl.lit(HTTP))
    return kind, pl.coalesce(asked, host)


def addresses_among(texts: pl.Expr) -> pl.Expr:
    """Of a list of answers, which may also be aliases or text."""
    spelt = pl.element().map_batches(
        lambda answers: once_each(_answered_addresses, answers), pl.String, is_elementwise=True
    )
    return texts.list.eval(spelt).list.drop_nulls()


def _answered_addresses(answers: pl.Series) -> pl.Series:
    """Null for any other answer. One from a list in JSON may still have its quotes."""
    bare = answers.str.strip_chars('"[] ')
    return _addresses(bare.set(~bare.str.contains(_LIKE_AN_ADDRESS).fill_null(False), None))


def as_names(rows: pl.DataFrame) -> pl.DataFrame:
    """Give these rows the record's schema, less those that are no names. The order stays."""
    rows = pl.DataFrame(
        [
            rows[name].cast(dtype)
            if name in rows
            else pl.Series(name, dtype=dtype).clear(rows.height)
            for name, dtype in NAMES.items()
        ]
    )
    kind, name = rows["kind"], once_each(_spelt, rows["name"])
    if (is_host := kind.eq_missing(HOST)).any():
        name = _trimmed(rows["name"]).zip_with(is_host, name)
    has_colon = name.str.contains(":", literal=True)
    if len(places := (has_colon & (kind != LOOKUP) & ~is_host).arg_true()):
        hosts = _without_port(rows["name"].gather(places).str.to_lowercase())
        name = name.rechunk().clone().scatter(places, _trimmed(hosts))
    rows = rows.with_columns(name, _ANSWERS)
    return rows.filter(rows.select(_IS_WHOLE).to_series() & ~_local_lookups(rows))


def _spelt(names: pl.Series) -> pl.Series:
    return _trimmed(names.str.to_lowercase())


def _trimmed(names: pl.Series) -> pl.Series:
    # The end of an overlong name is kept, since that is its domain.
    return names.str.strip_chars_end(".").str.tail(LONGEST)


def _local_lookups(rows: pl.DataFrame) -> pl.Series:
    local = _ON_LOCAL_PORT
    if rows["dst_port"].has_nulls():
        local |= _dst.is_null() & pl.col("dst_ip").str.contains(_MULTICAST)
    return rows.select(((pl.col("kind") == LOOKUP) & local).fill_null(False)).to_series()


def _without_port(hosts: pl.Series) -> pl.Series:
    """A bare IPv6 address ends as a port does, so addresses are looked for first."""
    bare = hosts.str.replace(r":\d*$", "")
    return _addresses(hosts).fill_null(_addresses(bare)).fill_null(bare)


def _addresses(texts: pl.Series) -> pl.Series:
    return ADDRESS.read(texts, Context(FileReport("names")))
