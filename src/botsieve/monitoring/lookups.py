"""DNS lookups as analysers see them, and as the flows that stand for them in an incident."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ..detector.combining import combine
from ..detector.detector import Scored
from ..detector.part import Finding
from ..features.context.devices import Devices
from ..features.context.domains import domains_of
from ..features.context.names import party_keys
from ..features.context.observer import Observer
from ..features.context.windows import stable_keys
from ..flows.addresses import as_numbers
from ..flows.names.record import LOOKUP
from ..flows.record import RECORD, Traffic
from .rows import rows_of

if TYPE_CHECKING:
    from ..detector.baseline.part import SiteBaseline

ADDRESS_QUERIES = [1, 28]
_DNS = 53
_ASKED = (pl.col("kind") == LOOKUP) & pl.col("src_ip").is_not_null()
_OF_FLOW = {
    **{name: pl.col(name) for name in ("start", "src_ip", "src_port", "dst_ip", "src_mac")},
    "dst_port": pl.col("dst_port").fill_null(_DNS),
    "protocol": pl.lit("udp"),
    "service": pl.lit("dns"),
}
_AS_FLOW = [_OF_FLOW.get(name, pl.lit(None, kind)).alias(name) for name, kind in RECORD.items()]
# Chrome asks for three made-up hosts of this form, to learn whether its resolver lies.
BROWSER_PROBE = r"^[a-z]{7,15}(\.|$)"
MANY_DOMAINS = 30  # in a day; a fixed-function device looks up fewer
# A resolver never browses, so a baseline takes it for fixed-function. It asks for far more.
_A_HANDFUL, _MOST_OF_FIXED = 12, 100
# A device that has looked up fewer domains than this asks no blocklist and loads no advertisements.
# What would excuse a computer's lookups does not excuse its own, since a bot can imitate that.
STRICT_BELOW = (
    pl.when(pl.any_horizontal("nat", "computer", "known_peer"))
    .then(0)
    .when("learnt")
    .then(_MOST_OF_FIXED)
    .otherwise(_A_HANDFUL)
)


def lookups_of(
    names: pl.DataFrame, devices: Devices, baseline: "SiteBaseline | None" = None
) -> pl.DataFrame:
    """The lookups that the site's devices made, each with its `device` and its `domain`.

    The baseline may have `learnt` the device, as a `computer` or not, and the domain as its
    `known_peer`.
    """
    lookups = names.filter(_ASKED)
    if lookups.is_empty():
        return lookups
    flows = _as_flows(lookups)
    source, target = as_numbers(flows["src_ip"]), as_numbers(flows["dst_ip"])
    _, ends = devices.identify(flows, source, target, np.zeros(flows.height, bool))
    lookups = lookups.hstack(ends["device", "device_hash", "address", "hardware", "alias", "nat"])
    if ends["inbound"].any():
        lookups = lookups.filter(~ends["inbound"])
    columns = [
        pl.Series("time", lookups["start"].to_physical().to_numpy() / 1e6),
        pl.Series("position", np.arange(lookups.height)),
        domains_of(lookups["name"]).alias("domain"),
    ]
    return _with_acquaintance(lookups.hstack(columns), baseline)


def _with_acquaintance(lookups: pl.DataFrame, baseline: "SiteBaseline | None") -> pl.DataFrame:
    if baseline is None or baseline.peers is None or lookups.is_empty():
        return lookups.with_columns(learnt=False, computer=False, known_peer=False)
    # Not each name's own party, for which a made-up name passes for a new customer's.
    parties = lookups["domain"]
    peers = pl.DataFrame({"party": parties, "peer_key": stable_keys(parties).view(np.int64)})
    peers = peers.with_columns(address_key=0, proxied=False, claim=None)
    met = baseline.peers.meet(baseline.hashes_of(lookups), peers)
    return lookups.with_columns(learnt=met.learnt, computer=met.computer, known_peer=met.known)


def as_rows(
    lookups: pl.DataFrame, contacts: pl.Series, devices: Devices, counted: int
) -> pl.DataFrame:
    """One flow to the resolver for each lookup. Those with the same `contacts` are one contact."""
    flows = _as_flows(lookups)
    seen = Observer(devices).observe(flows)
    finding = np.full(flows.height, Finding.PLAUSIBLE, np.int8)
    rows = rows_of(Scored(Traffic(flows), combine({}, finding), seen, finding), counted, 0)
    return rows.with_columns(
        peer_name=lookups["domain"],
        party=lookups["domain"],
        trusted_name=lookups["name"],
        peer_key=party_keys(contacts, rows["peer_key"]),
    )


def _as_flows(lookups: pl.DataFrame) -> pl.DataFrame:
    return lookups.select(_AS_FLOW)
