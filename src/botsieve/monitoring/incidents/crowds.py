"""Decides which tally's incident each flow belongs to.

A crowd is a wide tally with many contacts in it, such as a scan. A tally becomes an incident once
its weights add up to 1, and a flow belongs to the narrowest one that is an incident. A contact does
not become an incident while it is an ordinary member of a crowd, or its device has just opened many
incidents. A wider tally then becomes the incident in its place. So a scan is one incident, and
whatever else the device does, even on a port that it scanned, is another.
"""

import math

import numpy as np

from ..clock import HOUR
from .tallies import (
    BULK,
    CONTACT,
    DEVICE,
    LEVELS,
    OPEN,
    OPENS_ANY,
    OPENS_CONTACT,
    PEER,
    PROBE,
    SERVICE,
    SOURCES,
    Filed,
    Record,
    compiled,
    total,
)

ENOUGH = 0.999
_ENOUGH_SPREAD = 2.999  # for flows that are spread too thinly to be a contact's or a crowd's

# The contacts that make a crowd: on one service or unanswered, and else with one peer, from
# unknown devices, or with nothing in common.
CROWD, _MANY_SERVICES, _MANY_SOURCES, _SCATTERED_PROBES, _THRONG = 5, 50, 20, 15, 100
_MANY_SCANS = 2.5  # three within the hour, as they fade
_STANDS_OUT = 2.25  # times the mean of the rest of its crowd

# How many incidents a device opens freely, by kind, and how many contacts leave its crowds so.
# Each further one needs twice the weight, so no flood is many alerts and whatever goes on gets out.
_FREE_INCIDENTS, _FREE_EXITS = (5, 200, 20), 4


@compiled
def judge(tallies: np.ndarray, finding: Record, filed: Filed, i: int) -> None:
    slots, ids = filed.slots[i], filed.tallies[i]
    for level in range(LEVELS):
        if tallies[slots[level]].id != ids[level]:
            ids[level] = 0  # displaced within the moment, or never touched
    level = _home(tallies, finding, slots, ids)
    if level == LEVELS:
        return
    home = tallies[slots[level]]
    if not home.group:
        home.group, home.rank, home.rate_time, filed.opened[i] = home.id, OPEN, finding.end, True
        # The device's strays of the days before are no part of a scan.
        is_scan = level == DEVICE and total(home.loose) < _ENOUGH_SPREAD
        filed.since[i] = finding.end - HOUR if is_scan else -np.inf
    passed = finding.end - home.rate_time
    if abs(passed) > HOUR:
        home.rate, home.rate_time = 1, finding.end
    elif passed > 0:
        home.rate, home.rate_time = home.rate * math.exp(-passed / 60) + 1, finding.end
    else:
        home.rate += math.exp(passed / 60)
    filed.group[i], filed.level[i], filed.rate[i] = home.group, level, home.rate


@compiled
def _home(tallies: np.ndarray, finding: Record, slots: np.ndarray, ids: np.ndarray) -> int:
    """The level of the tally that takes a finding, and which is an incident from now on."""
    contact, device, kind = tallies[slots[CONTACT]], tallies[slots[DEVICE]], finding.kind
    if ids[CONTACT] and contact.group:
        return CONTACT
    ripe = ids[CONTACT] != 0 and total(contact.weight) >= ENOUGH
    if ripe and finding.opens >= OPENS_CONTACT and _opens_alone(tallies, kind, slots, ids):
        return CONTACT
    if finding.opens < OPENS_ANY:
        return LEVELS
    for level in range(SERVICE, DEVICE):
        if ids[level] and tallies[slots[level]].group:
            return level
    for level in range(LEVELS):
        if ids[level]:
            tallies[slots[level]].loose[kind] += finding.weight
    spills = ripe  # a contact that is held back must still be in some incident
    for level in range(SERVICE, DEVICE):
        wide = tallies[slots[level]]
        if not (ids[level] and _is_ripe(wide, level, kind, ripe)):
            continue
        if level == SOURCES or not ids[DEVICE] or _opens_apart(wide, level, kind, device):
            _withdraw(device, wide)
            return level
        spills = True
    if not ids[DEVICE]:
        return LEVELS
    scattered = ids[CONTACT] != 0 and contact.lone and is_crowd(device, DEVICE)
    if spills or (scattered and (device.group != 0 or total(device.loose) >= ENOUGH)):
        for each in range(3):  # or the scan would go on taking strays long after it had ended
            device.loose[each] = 0
        return DEVICE
    device.loose[kind] = min(device.loose[kind], 2 * _ENOUGH_SPREAD)
    return DEVICE if total(device.loose) >= _ENOUGH_SPREAD else LEVELS


@compiled
def _is_ripe(wide: Record, level: int, kind: int, holds_back: bool) -> bool:
    """Whether a wide tally has enough weight outside other incidents to become one itself.

    `holds_back` says that the flow's contact would be an incident, were it not in a crowd.
    """
    loose, members = total(wide.loose), total(wide.members)
    if is_crowd(wide, level):
        return holds_back or loose >= ENOUGH
    # A few uploads, or a few addresses of one sender, add up as if they were a crowd.
    few = kind == BULK or (level == SOURCES and members >= CROWD)
    return members > 1.2 and loose >= (ENOUGH if few else _ENOUGH_SPREAD)


@compiled
def _opens_alone(tallies: np.ndarray, kind: int, slots: np.ndarray, ids: np.ndarray) -> bool:
    """Whether a contact stands out from every crowd that it is in. If so, take it out of them."""
    contact, device = tallies[slots[CONTACT]], tallies[slots[DEVICE]]
    own, widest, needed = contact.weight[kind], LEVELS if contact.lone else DEVICE, 0.0
    exits = device.exits[kind] * (ids[DEVICE] != 0)
    for level in range(SERVICE, widest):
        wide = tallies[slots[level]]
        if ids[level] and is_crowd(wide, level):
            others, needed = wide.members[kind] - 1, max(needed, 1.0)
            if others > 0.5 and not contact.apart & 1 << level:
                needed = max(_STANDS_OUT * (wide.weight[kind] - own) / others, needed)
            exits = max(exits, wide.exits[kind])
    if needed:
        if own < ENOUGH * needed * _price(exits, _FREE_EXITS):
            return False
    elif ids[DEVICE] and not _affords(device, kind, total(contact.weight)):
        # One that comes after all the others have ended is no part of their flood.
        if not contact.apart & 1 << DEVICE or own < ENOUGH * _price(exits, _FREE_EXITS):
            return False
        needed = 1.0
    for level in range(SERVICE, LEVELS):
        if ids[level]:
            wide = tallies[slots[level]]
            wide.exits[kind] += needed > 0 and level >= SOURCES
            _withdraw(wide, contact)
            if level < widest:
                # It stays a member, of the least weight, so that a trickle adds up to a crowd.
                wide.weight[kind] = max(wide.weight[kind] - max(own - 1, 0.0), 0.0)
    return True


@compiled
def _opens_apart(scan: Record, level: int, kind: int, device: Record) -> bool:
    """Whether a scan is an incident, or a part of its device's. One of 100 hosts on 5 ports is
    neither 5 sweeps nor 100 port scans."""
    at, members = level - SERVICE, total(scan.members)
    scan.pooled |= scan.joined != 0 and device.recent_scans[at] >= _MANY_SCANS
    usual = (device.scan_members[at] - members) / max(device.scans[at] - 1, 1.0)
    if scan.pooled and members < max(_STANDS_OUT * usual, _SCATTERED_PROBES):
        return False
    return _affords(device, kind, max(total(scan.weight), 1.0))


@compiled
def _affords(device: Record, kind: int, weight: float) -> bool:
    """Whether evidence of this weight may open one more incident. If so, count it."""
    affords = weight >= ENOUGH * _price(device.opened[kind], _FREE_INCIDENTS[kind])
    device.opened[kind] += affords
    return affords


@compiled
def _price(spent: float, free: int) -> float:
    """The weight that one more incident needs: 1 for the `free` ones, and then doubling."""
    return 2.0 ** max(spent - free, 0.0)


@compiled
def _withdraw(wide: Record, narrow: Record) -> None:
    """Take a narrower tally's weight from a wide one's `loose`, as it is now in an incident."""
    for kind in range(3):
        wide.loose[kind] = max(wide.loose[kind] - narrow.loose[kind], 0.0)


@compiled
def is_crowd(wide: Record, level: int) -> bool:
    probes, members = wide.members[PROBE], total(wide.members)
    if level == SERVICE:
        return members >= CROWD
    if level == PEER:
        return probes >= CROWD or members >= _MANY_SERVICES
    # An answer shows that an address is real, and that a service was no guess.
    if level == SOURCES:
        return probes >= CROWD or members >= _MANY_SOURCES
    return probes >= _SCATTERED_PROBES or members >= _THRONG
