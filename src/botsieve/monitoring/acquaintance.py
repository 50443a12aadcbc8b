"""Adds to each flow what kind of device it is from, and whether that device knows the peer."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ..detector.baseline.peers import Acquaintance, key_of
from ..detector.part import Finding
from ..features.context.computers import WEB_PORTS, Computers
from ..features.context.domains import parties_of
from ..features.context.names import party_keys
from ..features.context.windows import stable_keys
from ..flows.record import BENIGN
from ..site_state.marks import Mark
from .analysers.base import Knowledge
from .suppression.false_positives import FEW_PEERS

_FIRST_HIGH_PORT = 1024
_TIME_AND_NAMES = (53, 123)
_DNS_OVER_TLS = 853
_SMALL = 200  # bytes of a packet that asks the time or a name, or answers

# A device may change these servers at any time. A flow that carries more is no such question.
_ASKS_TIME_OR_NAME = pl.all_horizontal(
    pl.col("port").is_in(_TIME_AND_NAMES),
    pl.col("protocol") == "udp",
    pl.col("bytes_sent") <= _SMALL * pl.col("src_packets"),
    (pl.col("port") == 53) | (pl.col("bytes") <= _SMALL * pl.col("packets")),
).fill_null(False)
# Whether the Internet is there, as devices ask in an outage.
_PINGS = pl.all_horizontal(
    "outside", pl.col("protocol") == "icmp", pl.col("bytes") <= _SMALL * pl.col("packets")
).fill_null(False)
# Music, video or an update. No order to a bot is so large.
_STREAM, _received = 500_000, pl.col("bytes") - pl.col("bytes_sent")
_STREAMS = ((_received >= _STREAM) & (_received >= 5 * pl.col("bytes_sent"))).fill_null(False)
# A call, on whatever port the other end's NAT may have opened.
_PUNCHES = (
    pl.col("outside")
    & (pl.col("protocol") == "udp")
    & (pl.col("port") >= _FIRST_HIGH_PORT)
    & (pl.col("one_way_packets") == 0)
    & ~(pl.col("failed") & pl.col("bulk"))
).fill_null(False)
_on_the_web = pl.col("port").is_in([*WEB_PORTS, _DNS_OVER_TLS]).fill_null(False) & pl.col("learnt")
# A new service of these kinds is no alarm by itself. If it lasts, its peer is judged.
_HARMLESS = pl.any_horizontal(
    _ASKS_TIME_OR_NAME,
    _PINGS,
    _PUNCHES,
    pl.col("outside") & (pl.col("known_peer") | _on_the_web | (_STREAMS & pl.col("learnt"))),
)
# A fixed-function device has a whole exchange with a stranger whom it did not look up.
_UNEXPLAINED = pl.all_horizontal(
    "outside", "learnt", ~pl.any_horizontal("computer", "known_peer", "probe"),
    pl.col("party").is_null(), pl.col("protocol").eq_missing("tcp"), ~_STREAMS,
)  # fmt: skip


def with_acquaintance(
    rows: pl.DataFrame,
    knowledge: Knowledge,
    computers: Computers,
    marks: Sequence[Mark] = (),
) -> pl.DataFrame:
    """`computers` learns from these flows. `marks` are of benign."""
    keys, nobody = rows["device_hash"].to_numpy(), np.zeros(rows.height, bool)
    met = Acquaintance(*[nobody] * len(Acquaintance._fields))
    unprofiled = ~nobody
    if (baseline := knowledge.baseline) is not None:
        keys, unprofiled = baseline.hashes_of(rows), nobody
        if baseline.peers is not None:
            met = baseline.peers.meet(keys, rows)
        if knowledge.learning:
            unprofiled = ~baseline.has_profile(keys) | rows["nat"].to_numpy()
            rows = _unflagged(rows, unprofiled & rows["part"].eq_missing("baseline").to_numpy())
    if (tenant := met.known_party & ~met.known & ~met.suspect).any():
        claim = pl.when(pl.Series(tenant)).then("claim")
        claims = rows.select(claim).to_series()
        rows = rows.with_columns(
            peer_name=pl.coalesce(claim, "peer_name"),
            peer_key=party_keys(parties_of(claims), rows["peer_key"]),
        )
    if marks:
        vouched = _vouched(rows, marks)
        met = met._replace(known=met.known | vouched, suspect=met.suspect & ~vouched)
    browsing = rows["browsing"].to_numpy() & ~met.known & ~met.computer
    computer, turning = computers.add(rows, browsing)
    began_browsing = nobody.copy()
    began_browsing[turning] = True
    columns = {
        "baseline_key": keys,
        "unprofiled": unprofiled,  # no profile judges it, so scans and floods must be hunted for
        "learnt": met.learnt,
        "known_peer": met.known,
        "suspect_peer": met.suspect,
        "computer": computer | met.computer | rows["nat"].to_numpy(),
        "began_browsing": began_browsing,
    }
    return rows.hstack([*map(pl.Series, columns, columns.values())]).with_columns(
        asks_time=_ASKS_TIME_OR_NAME,
        punches=_PUNCHES,
        fruitless=pl.col("probe") | pl.col("dst_packets").eq_missing(0),
        pings=_PINGS,
        streams=_STREAMS,
        to_maker=pl.col("known_peer") & pl.col("party").is_not_null(),
        named=pl.col("party").is_not_null(),
        harmless=_HARMLESS,
        unexplained=_UNEXPLAINED,
    )


def _unflagged(rows: pl.DataFrame, chosen: np.ndarray) -> pl.DataFrame:
    """A device that is still being learnt is not held to other devices' habits."""
    if not chosen.any():
        return rows
    plain = {"malicious": False, "part": None, "verdict": BENIGN, "score": 0.0}
    return rows.with_columns(
        pl.when(pl.Series(chosen))
        .then(pl.lit(value, rows.schema[name]))
        .otherwise(name)
        .alias(name)
        for name, value in (plain | {"finding": int(Finding.PLAUSIBLE)}).items()
    )


def _vouched(rows: pl.DataFrame, marks: Sequence[Mark]) -> np.ndarray:
    """The flows of contacts that the operator has looked at, and called benign."""
    contacts = [
        (verdict.device, verdict.service, key)
        for verdict in (mark.verdict for mark in marks)
        for key in verdict.peer_keys
        if len(set(verdict.peer_keys)) <= FEW_PEERS
    ]
    if not contacts:
        return np.zeros(rows.height, bool)
    devices, services, peers = map(pl.Series, zip(*contacts, strict=True))
    ours = (rows[name].to_numpy() for name in ("device_hash", "service_id", "peer_key"))
    return np.isin(
        key_of(*ours), key_of(stable_keys(devices), services.to_numpy(), peers.to_numpy())
    )
