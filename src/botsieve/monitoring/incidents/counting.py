"""Adds the weights of findings to their tallies, which time and ordinary flows wear down."""

import math

import numpy as np

from ..clock import DAY, HOUR, Times
from .crowds import CROWD, ENOUGH, is_crowd, judge
from .tallies import (
    BULK,
    CONTACT,
    DEVICE,
    LEVELS,
    OPEN,
    PEER,
    SERVICE,
    SOURCES,
    TALK,
    Filed,
    Record,
    compiled,
    find,
    key_of,
    protect,
    total,
    touch,
)

_LEAK = 0.0025  # what an ordinary flow takes from the tallies that it would have added to
_NOTHING = 1e-6  # above the weights of flows that are only held in case an incident follows
_PERSISTENT, _PERSISTENCE = 600.0, 0.05  # coming back after so many seconds adds up to this weight
_MOMENT = 60.0  # seconds of traffic that are counted together before any of them is judged
_PAUSE = 3.0  # times the crowd's usual gap between members, after which it has ended
# The seconds in which one more becomes free. A real conversation is worth an alert of its own.
_RECOVERY, _EXIT_RECOVERY = (2 * HOUR, 60.0, HOUR), 2 * HOUR
_MOST_PROTECTED = 256  # contacts of one device and kind, lately


@compiled
def add_findings(
    keys: np.ndarray,
    tallies: np.ndarray,
    serial: np.ndarray,
    findings: np.ndarray,
    times: Times,
    filed: Filed,
) -> None:
    """Count a moment's findings, and only then judge them: a scan's first target is then seen to
    be one of many, however often it was tried."""
    start = 0
    while start < len(findings):
        stop, began = start, findings[start].end
        while stop < len(findings):
            finding = findings[stop]
            if not (-HOUR < finding.end - began <= _MOMENT or times.wild[stop]):
                break
            if finding.weight > 0:
                _count(keys, tallies, serial, finding, times, filed, stop)
            elif finding.weight == 0 and serial[0]:
                _leak(keys, tallies, finding)
            stop += 1
        for i in range(start, stop):
            if findings[i].weight > 0:
                judge(tallies, findings[i], filed, i)
        start = stop


@compiled
def _count(
    keys: np.ndarray,
    tallies: np.ndarray,
    serial: np.ndarray,
    finding: Record,
    times: Times,
    filed: Filed,
    i: int,
) -> None:
    kind, slots = finding.kind, filed.slots[i]
    slots[CONTACT], is_new = touch(keys, tallies, serial, finding, CONTACT, times, i)
    contact = tallies[slots[CONTACT]]
    filed.tallies[i, CONTACT] = contact.id
    if contact.group:
        return
    returns = _move_on(contact, finding.end) >= _PERSISTENT and not is_new
    finding.weight += min(finding.weight, _PERSISTENCE) * returns
    contact.weight[kind] += finding.weight
    rank, contact.rank = contact.rank, OPEN  # so that its own wide tallies cannot displace it
    in_scan, joined = False, 0
    for level in range(SERVICE, LEVELS):
        if level == SOURCES and not finding.stranger:
            continue
        slots[level], _ = touch(keys, tallies, serial, finding, level, times, i)
        wide = tallies[slots[level]]
        filed.tallies[i, level] = wide.id
        before = wide.time
        _fade(wide, level, finding.end)
        # A contact joins again if the wide tally has begun anew, is another, or has faded.
        renewed = wide.id > contact.latest or contact.crowd_class != finding.crowd_class
        if renewed or (returns and (level == DEVICE or (level == PEER and kind == TALK))):
            contact.joined &= ~(0b111 << 3 * level)
            contact.apart &= ~(1 << level)
        joins = not contact.joined & 1 << 3 * level + kind
        contact.joined |= 1 << 3 * level + kind
        joined |= joins << level
        _note_streak(wide, level, contact, finding, before)
        if level == DEVICE:
            contact.lone = not in_scan if joins else contact.lone
            if not contact.lone:
                continue
        in_scan |= wide.members[kind] >= CROWD
        wide.members[kind] += joins
        wide.weight[kind] += contact.weight[kind] if joins else finding.weight
    contact.latest, contact.crowd_class = serial[0], finding.crowd_class
    contact.rank = rank
    if joined:
        device = tallies[slots[DEVICE]]
        for level in (SERVICE, PEER):
            if joined & 1 << level:
                _note_scan(device, tallies[slots[level]], level)
        if not in_scan and device.members[kind] <= _MOST_PROTECTED:
            for level in range(LEVELS):
                if filed.tallies[i, level]:
                    protect(tallies[slots[level]])


@compiled
def _note_scan(device: Record, wide: Record, level: int) -> None:
    at = level - SERVICE
    if wide.joined:
        device.scan_members[at] += 1
    elif is_crowd(wide, level):
        wide.joined = 1
        if device.scans[at] < _MOST_PROTECTED:
            protect(wide)
            protect(device)
        device.scans[at] += 1
        device.recent_scans[at] += 1
        device.scan_members[at] += total(wide.members)


@compiled
def _note_streak(wide: Record, level: int, contact: Record, finding: Record, before: float) -> None:
    """Mark a contact as `apart` from its crowd if it goes on after the rest have paused.

    Otherwise a scan that has ended would hide what comes next. `before` is the time of the wide
    tally's previous flow.
    """
    if wide.latest != contact.id:
        wide.pace += 0.25 * (abs(before - wide.other_time) - wide.pace) if wide.other_time else 0
        wide.other_time, wide.streak = before if wide.latest else 0.0, 0
        wide.latest = contact.id
    wide.streak += finding.weight
    paused = abs(finding.end - wide.other_time) >= max(_MOMENT, _PAUSE * wide.pace)
    if wide.streak >= ENOUGH and wide.other_time and paused:
        contact.apart |= 1 << level


@compiled
def _fade(wide: Record, level: int, time: float) -> None:
    passed = _move_on(wide, time)
    if passed and level == PEER:  # a peer's answered services are a crowd only if they come fast
        wide.members[TALK] *= math.exp(-passed / 600)
        wide.weight[TALK] *= math.exp(-passed / 600)
    if passed == 0 or level < SOURCES:
        return
    minutes, hour, day = math.exp(-passed / 600), math.exp(-passed / HOUR), math.exp(-passed / DAY)
    for kind in range(3):
        wide.exits[kind] = max(wide.exits[kind] - passed / _EXIT_RECOVERY, 0.0)
        wide.opened[kind] = max(wide.opened[kind] - passed / _RECOVERY[kind], 0.0)
        if level == DEVICE:
            wide.members[kind] *= minutes
            wide.weight[kind] *= minutes
            wide.loose[kind] *= day
    for each in range(2):
        wide.recent_scans[each] *= hour


@compiled
def _move_on(tally: Record, time: float) -> float:
    """The seconds since its last flow. Flows are logged a little out of order, which is no time."""
    passed = time - tally.time
    if -HOUR < passed <= 0:
        return 0.0
    tally.time = time
    return abs(passed)


@compiled
def _leak(keys: np.ndarray, tallies: np.ndarray, finding: Record) -> None:
    """Let an ordinary flow take a little weight from the tallies that it would have added to.

    Otherwise a few odd flows among many ordinary ones would add up for ever. The device's tally
    loses only what the service's did, so that traffic to other services cannot drain it.
    """
    kind, leaked = finding.kind, 0.0
    if kind == BULK:
        return
    for level in range(LEVELS):
        if (level == SOURCES and not finding.stranger) or (level == DEVICE and not leaked):
            continue
        slot = find(keys, key_of(finding, level))
        if slot < 0 or (tallies[slot].group and level != DEVICE):
            continue
        weights = tallies[slot].weight if level == CONTACT else tallies[slot].loose
        lost = min(weights[kind], leaked if level == DEVICE else _LEAK)
        weights[kind] -= lost
        leaked = lost if level == SERVICE else leaked
        if lost > _NOTHING > total(weights) and level != DEVICE:
            keys[slot] = tallies[slot].id = 0
