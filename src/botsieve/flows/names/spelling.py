"""From names as a sensor or a packet has them to the record's one spelling."""

import polars as pl

from ..cells import ADDRESS, Context
from ..report import FileReport
from .record import HOST, HTTP, LOOKUP, NAMES, PROXIED

LONGEST = 255
_LOCAL_NAME_PORTS = [137, 5353, 5355]  # NetBIOS, mDNS and LLMNR
_MULTICAST = r"^(2(2[4-9]|3\d)\.|ff[0-9a-f]{2}:|255\.255\.255\.255)"
_LIKE_AN_ADDRESS = r"^(?:[0-9.]{7,15}|[0-9a-fA-F]*:[0-9a-fA-F:.]+)$"
_URL = r"^[a-zA-Z][a-zA-Z0-9+.-]*://(?:[^/?#]*@)?([^/?#]+)"
_NO_NAME = ["", "-", "(empty)"]


def request_fields(method: pl.Expr, target: pl.Expr, host: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    """An HTTP request's kind and name. A proxy goes by the target, whatever the Host says."""
    connects = (method == "CONNECT").fill_null(False)
    asked = pl.when(connects).then(pl.coalesce(target, host)).otherwise(target.str.extract(_URL))
    kind = pl.when(asked.is_not_null()).then(pl.lit(PROXIED)).otherwise(pl.lit(HTTP))
    return kind, pl.coalesce(asked, host)


def addresses_among(texts: pl.Expr) -> pl.Expr:
    """Of a list of answers, which may also be aliases or text."""
    likely = texts.list.eval(pl.element().filter(pl.element().str.contains(_LIKE_AN_ADDRESS)))
    spelt = pl.element().map_batches(_addresses, pl.String, is_elementwise=True)
    return likely.list.eval(spelt).list.drop_nulls()


def as_names(rows: pl.DataFrame) -> pl.DataFrame:
    """Give these rows the record's schema, less those that are no names. The order stays."""
    rows = rows.with_columns(
        pl.col(name).cast(dtype) if name in rows else pl.lit(None, dtype).alias(name)
        for name, dtype in NAMES.items()
    )
    kind, name = pl.col("kind"), pl.col("name")
    rows = rows.with_columns(
        name=pl.when(kind == HOST).then(name).otherwise(name.str.to_lowercase()),
        answers=pl.when(kind == LOOKUP).then(pl.col("answers").fill_null([])),
    )
    has_colon = rows["name"].str.contains(":", literal=True)
    if len(places := (has_colon & ~rows["kind"].is_in([LOOKUP, HOST])).arg_true()):
        hosts = _without_port(rows["name"].gather(places))
        rows = rows.with_columns(rows["name"].rechunk().clone().scatter(places, hosts))
    # The end of an overlong name is kept, since that is its domain.
    rows = rows.with_columns(name.str.strip_chars_end(".").str.tail(LONGEST))
    is_whole = (
        ~name.is_in(_NO_NAME) & pl.col("start").is_not_null() & pl.col("src_ip").is_not_null()
    )
    return rows.filter(is_whole & ~_is_local_lookup()).select(*NAMES)


def _is_local_lookup() -> pl.Expr:
    src, dst = pl.col("src_port"), pl.col("dst_port")
    local = (
        dst.is_in(_LOCAL_NAME_PORTS)
        | (src.is_in(_LOCAL_NAME_PORTS) & (dst != 53))
        | (dst.is_null() & pl.col("dst_ip").str.contains(_MULTICAST))
    )
    return ((pl.col("kind") == LOOKUP) & local).fill_null(False)


def _without_port(hosts: pl.Series) -> pl.Series:
    """A bare IPv6 address ends as a port does, so addresses are looked for first."""
    bare = hosts.str.replace(r":\d*$", "")
    return _addresses(hosts).fill_null(_addresses(bare)).fill_null(bare)


def _addresses(texts: pl.Series) -> pl.Series:
    return ADDRESS.read(texts, Context(FileReport("names")))
