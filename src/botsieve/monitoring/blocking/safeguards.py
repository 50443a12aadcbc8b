"""What the site depends on, and so is not to be blocked whatever an incident says."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import polars as pl

from ...errors import listed
from ...features.context.domains import is_public_domain
from ...flows.addresses import as_numbers, is_public, within
from ...site_state.device_tables import clean_users
from ...site_state.marks import Mark
from ...site_state.samples import recent_days
from ...site_state.store import Store
from ..behaviours import DNS_TUNNEL
from ..state import saved_devices
from .candidates import LOCAL, RESOLVER, RESOLVER_PORTS
from .entries import kind_of


def objections_of_site(
    peers: Collection[str], state: Path, store: Store, marks: Sequence[Mark]
) -> dict[str, str]:
    """For those of these addresses and domains that the site has a reason to keep, that reason."""
    devices = saved_devices(store)[0]
    addresses = pl.Series([peer for peer in peers if kind_of(peer) != "domain"], dtype=pl.String)
    infected = {mark.verdict.device for mark in marks if not mark.benign}
    users = defaultdict(set, {p: set(u) for p, u in clean_users(store, peers, infected).items()})
    for verdict in (mark.verdict for mark in marks if mark.benign):
        theirs = [*(verdict.peers or []), *verdict.names]
        for peer in peers:
            if any(each == peer or each.endswith(f".{peer}") for each in theirs):
                users[peer].add(verdict.name)
    # Where a sensor misses the answers, a device's ordinary flows bear the name that it last asked
    # for. Those of a device with a tunnel then bear the tunnel's.
    for verdict in (mark.verdict for mark in marks if not mark.benign):
        for name in verdict.names if DNS_TUNNEL.name in verdict.signs else ():
            users[name].discard(verdict.name)
    resolvers = set()
    # The sample reaches back to before the store had tables of peers, and knows each flow's port.
    for device, sender, peer, port in _quiet_contacts(state, addresses):
        if port in RESOLVER_PORTS:
            resolvers.add(peer)
        elif device not in infected and not users[peer]:
            users[peer].add(devices.naming.name_of(device, sender))
    objections = {
        peer: f"it is in the clean traffic of {listed(sorted(names), 3)}"
        for peer, names in users.items()
        if names
    }
    for peer in peers:
        if kind_of(peer) == "domain" and not is_public_domain(peer):
            objections[peer] = "it is the site's own name, or one that many owners share"
    objections |= dict.fromkeys(resolvers, RESOLVER)
    if len(addresses):
        numbers, inventory = as_numbers(addresses), devices.inventory
        is_own = addresses.is_in([*inventory.names, *inventory.nats]).to_numpy()
        is_local = is_own | within(numbers, devices.home_net) | ~is_public(numbers)
        objections |= dict.fromkeys(addresses.filter(is_local), LOCAL)
    return objections


def _quiet_contacts(state: Path, addresses: pl.Series) -> Iterator[tuple[str, str, str, int]]:
    for rows in recent_days(state) if len(addresses) else ():
        theirs = rows.filter(pl.col("dst_ip").is_in(addresses.implode()))
        yield from (
            theirs["device", "src_ip", "dst_ip", "dst_port"].unique(maintain_order=True).rows()
        )
