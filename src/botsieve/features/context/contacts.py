"""The last day of each contact (one device, peer and service), and its rhythm. Its size is fixed.

Rhythm is a running log-likelihood ratio: how much better the gaps between visits are explained by
a timer, with any jitter, than by chance. It needs no list of times, and no choice of period.
"""

import math
from typing import Any

import numba
import numpy as np
import polars as pl

from ...storage.archive import Stored
from .blank_tables import blank_table
from .windows import NO_COUNTING, mixed

HOURS = 24  # that the counts cover
RHYTHMIC = 10.0  # the rhythm that takes 5 exact gaps, or 25 that vary by a quarter

_SIZE, _WAYS = 1 << 15, 8
_RING = 48  # hours; more than a day, since flows are not logged in order
# Flows closer than this are one visit. A slow beacon may open several connections each time.
_SCALES = (0.3, 30.0)
_JITTERS = (0.03, 0.12, 0.35)  # deviations of a gap's logarithm, that a timer may have
_SAME = 0.004  # the share by which two gaps of one timer may differ
_MISSES = 0.1  # the share of a timer's gaps that fit no period
_MOST_RHYTHM = 3 * RHYTHMIC  # so that a beacon that has stopped is soon no longer one

_ENTRY = np.dtype(
    [
        ("rank", np.float64),
        ("hour", np.int64),  # the latest in the rings
        ("peers", np.uint8, (_RING,)),  # active in each hour; for a contact, 0 or 1
        ("answering", np.uint8, (_RING,)),
        ("flows", np.uint16, (_RING,)),  # answered ones
        ("time", np.float64),  # up to which these two have faded
        ("sent", np.float64),
        ("seconds", np.float64),
        ("latest", np.float64),  # start of a flow
        ("visit", np.float64, (2,)),  # these have a value for each scale
        ("period", np.float32, (2,)),  # as a logarithm
        ("gap", np.float32, (2,)),  # likewise
        ("repeats", np.float32, (2,)),
        ("jitter", np.float32, (2,)),
        ("rhythm", np.float32, (2,)),
        ("visits", np.int32, (2,)),
        ("missed", np.uint8, (2,)),
    ],
    align=True,
)
_FLOW = np.dtype(
    [
        ("device", np.uint64),
        ("peer", np.uint64),
        ("service", np.uint64),
        ("start", np.float64),
        ("end", np.float64),
        ("sent", np.float64),
        ("answered", np.bool_),
        ("wanted", np.bool_),
    ],
    align=True,
)
# What is known of a flow's contact, that flow included. Counts are of the day up to its end.
HISTORY = (
    "new_hours",  # clock hours in which no earlier flow of the contact was active
    "new_answered_hours",
    "hours",  # in which it was active; from here on, only for flows that are `wanted`
    "window",  # hours from the first of those until now
    "answered_flows",
    "others_hours",  # these three sum the device's other peers on this service, over the window
    "others_answered_hours",
    "others_answered_flows",
    "sent",  # bytes; these two fade by the day
    "seconds",
    "rhythm",
    "beat",  # the seconds between visits
    "jitter",  # the usual share by which a gap differs from that
    "visits",  # since the rhythm began
    "repeats",  # the share of gaps that equal the last, as a plain timer's do even if it skips
)
Record = Any
_compiled = numba.njit(cache=True, nogil=True, error_model="numpy", **NO_COUNTING)


class Contacts:
    """No scan displaces a contact that was answered, or that has been active for longer."""

    def __init__(self) -> None:
        self._keys, self._entries = np.zeros(_SIZE, np.uint64), blank_table(_SIZE + 1, _ENTRY)
        # Each key's entry, and last the number in use. They are given out in order, from 1, so
        # that the table takes only the memory that it needs.
        self._places = np.zeros(_SIZE + 1, np.int32)

    def add(self, rows: pl.DataFrame, wanted: np.ndarray | bool = True) -> pl.DataFrame:
        """The HISTORY of each. They need `device_hash`, `peer_key`, `service_id`, `time`, `end`,
        `bytes_sent` and `failed`."""
        flows = np.empty(rows.height, _FLOW)
        flows["device"], flows["service"] = rows["device_hash"], rows["service_id"]
        flows["peer"] = rows["peer_key"].to_numpy().view(np.uint64)
        flows["start"], flows["end"], flows["sent"] = rows["time"], rows["end"], rows["bytes_sent"]
        flows["answered"], flows["wanted"] = ~rows["failed"].to_numpy(), wanted
        history = np.zeros((len(HISTORY), rows.height), np.float32)
        _add(self._keys, self._places, self._entries, flows, history)
        return pl.DataFrame([*map(pl.Series, HISTORY, history)])

    def to_stored(self) -> Stored:
        slots = np.flatnonzero(self._keys)
        arrays = {name: self._entries[name][self._places[slots]] for name in _ENTRY.names or ()}
        return Stored({}, arrays | {"slot": slots, "key": self._keys[slots]})

    def restore(self, stored: Stored) -> None:
        slots = stored.arrays["slot"]
        self._keys[slots] = stored.arrays["key"]
        self._places[slots], self._places[-1] = np.arange(len(slots)) + 1, len(slots)
        for name in _ENTRY.names or ():
            self._entries[name][1 : len(slots) + 1] = stored.arrays[name]


@_compiled
def _add(
    keys: np.ndarray,
    places: np.ndarray,
    entries: np.ndarray,
    flows: np.ndarray,
    history: np.ndarray,
) -> None:
    for i in range(len(flows)):
        flow = flows[i]
        last, key = math.floor(flow.end / 3600), mixed(flow.device, flow.service)
        service = entries[_place(keys, places, entries, key, last)]
        service.rank = last + 2 * _RING  # above any contact's, so that the next cannot take it
        contact = entries[_place(keys, places, entries, mixed(key, flow.peer), last)]
        for hour in range(max(math.floor(flow.start / 3600), last + 1 - HOURS), last + 1):
            at = hour % _RING
            if not contact.peers[at]:
                contact.peers[at], service.peers[at] = 1, min(service.peers[at] + 1, 255)
                history[0, i] += 1
            if flow.answered and not contact.answering[at]:
                contact.answering[at] = 1
                service.answering[at] = min(service.answering[at] + 1, 255)
                history[1, i] += 1
        if flow.answered:
            at = last % _RING
            contact.flows[at] = min(contact.flows[at] + 1, 65535)
            service.flows[at] = min(service.flows[at] + 1, 65535)
        if flow.wanted:
            _sum_up(contact, service, last, history, i)
            _add_amounts(contact, flow, history, i)
            _add_visit(contact, flow.start, history, i)
        contact.rank = last + 4 * flow.answered + history[2, i]


@_compiled
def _place(
    keys: np.ndarray, places: np.ndarray, entries: np.ndarray, key: np.uint64, hour: int
) -> int:
    """The key's entry, made if need be, with its rings moved on to that hour."""
    slot = first = int(key >> np.uint64(8)) & _SIZE - _WAYS
    for other in range(first, first + _WAYS):
        if keys[other] == key:
            slot = other
            break
    else:
        lowest = np.inf
        for other in range(first, first + _WAYS):
            # One from the far future would else stay for ever.
            in_use = keys[other] != 0 and entries[places[other]].hour <= hour + _RING
            rank = entries[places[other]].rank if in_use else -np.inf
            if rank < lowest:
                slot, lowest = other, rank
    if not places[slot]:
        places[-1] += 1
        places[slot] = places[-1]
    entry = entries[places[slot]]
    if keys[slot] != key or hour <= entry.hour - _RING:
        keys[slot], entry.hour = key, hour - _RING
        entry.time = entry.sent = entry.seconds = 0.0
        entry.latest = -np.inf
        for scale in range(2):
            entry.visits[scale] = entry.rhythm[scale] = entry.jitter[scale] = 0
    for passed in range(max(entry.hour, hour - _RING) + 1, hour + 1):
        at = passed % _RING
        entry.peers[at] = entry.answering[at] = entry.flows[at] = 0
    entry.hour = max(entry.hour, hour)
    return places[slot]


@_compiled
def _sum_up(contact: Record, service: Record, last: int, history: np.ndarray, i: int) -> None:
    first = max(last + 1 - HOURS, service.hour + 1 - _RING)
    at = np.uint64(first % _RING)
    hours = window = flows = others = answering = others_flows = 0
    for _ in range(first, last + 1):
        if window or contact.peers[at]:
            hours, window = hours + contact.peers[at], window + 1
            flows += contact.flows[at]
            others += _beyond(service.peers[at], contact.peers[at])
            answering += _beyond(service.answering[at], contact.answering[at])
            others_flows += _beyond(service.flows[at], contact.flows[at])
        at = at + np.uint64(1) if at < _RING - 1 else np.uint64(0)
    history[2, i], history[3, i], history[4, i] = hours, window, flows
    history[5, i], history[6, i], history[7, i] = others, answering, others_flows


@_compiled
def _beyond(total: int, own: int) -> int:
    return int(np.int64(max(total, own)) - np.int64(own))


@_compiled
def _add_amounts(contact: Record, flow: Record, history: np.ndarray, i: int) -> None:
    left = math.exp(-max(flow.end - contact.time, 0.0) / (HOURS * 3600))
    contact.time = max(contact.time, flow.end)
    contact.sent = history[8, i] = contact.sent * left + flow.sent
    contact.seconds = history[9, i] = contact.seconds * left + flow.end - flow.start


@_compiled
def _add_visit(contact: Record, start: float, history: np.ndarray, i: int) -> None:
    for scale in range(2):
        if start - contact.latest >= _SCALES[scale]:
            if contact.visits[scale]:
                _add_gap(contact, scale, math.log(start - contact.visit[scale]))
            contact.visit[scale] = start
            contact.visits[scale] += 1
    contact.latest = max(contact.latest, start)
    # The slower wins a tie, since retries within each visit have a rhythm too.
    best = int(min(contact.rhythm[1], RHYTHMIC) >= min(contact.rhythm[0], RHYTHMIC))
    history[10, i], history[11, i] = contact.rhythm[best], math.exp(contact.period[best])
    history[12, i], history[13, i] = contact.jitter[best], contact.visits[best]
    history[14, i] = contact.repeats[best]


@_compiled
def _add_gap(contact: Record, scale: int, gap: float) -> None:
    """`gap` is a logarithm."""
    repeats = abs(gap - contact.gap[scale]) <= _SAME
    contact.repeats[scale] += (repeats - contact.repeats[scale]) / min(contact.visits[scale], 100)
    contact.gap[scale] = gap
    if contact.visits[scale] == 1:
        contact.period[scale], contact.missed[scale] = gap, True
        return
    off, density = gap - contact.period[scale], 0.0
    for jitter in _JITTERS:
        density += math.exp(-0.5 * (off / jitter) ** 2) / (jitter * math.sqrt(2 * math.pi))
    by_chance = math.exp(off - math.exp(min(off, 1.0)))  # the log of an exponential gap
    ratio = _MISSES + (1 - _MISSES) * density / len(_JITTERS) / max(by_chance, 0.05)
    contact.rhythm[scale] = min(max(contact.rhythm[scale] + math.log(ratio), 0.0), _MOST_RHYTHM)
    fits = abs(off) <= 2.5 * _JITTERS[-1]
    if fits:
        visits = contact.visits[scale]
        contact.period[scale] += off / min(visits, 12)
        contact.jitter[scale] += (abs(off) - contact.jitter[scale]) / min(visits, 100)
    elif contact.missed[scale] > 0 or contact.rhythm[scale] == 0:
        contact.period[scale], contact.jitter[scale], contact.rhythm[scale] = gap, 0, 0
        contact.visits[scale] = 1
    contact.missed[scale] = not fits
