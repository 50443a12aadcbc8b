"""Recognises a sensor that sees only part of the traffic: one direction, or a sample of packets.

To such a sensor most flows look unanswered, and that says nothing of them. It is told by stretches
of time and not by counts of flows. And one connection that is seen from its opening to its close
vouches for the sensor for a day, so that no attack makes a sound sensor seem partial meanwhile.

A sample can hold such a connection too, so sampling is also told by counts. An attacker could sway
those, so they never overrule what a baseline learnt of the sensor from clean traffic.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

from ..errors import require

_STRETCH, _FADE = 600, 0.9  # seconds; and what is left of a stretch's weight after the next
_VOUCHED = 144  # stretches, which make a day
_STRETCHES_HEEDED = 100  # of one batch; those before have faded to nothing
_ENOUGH_STRETCHES, _MOST_STRETCHES = 2.5, 0.8  # three, as they fade; and their share of all
_ANSWERED_SHARE = 0.4  # of a stretch's flows, which only a sound sensor reaches
_SINGLE_SHARE = 0.7  # of the fragments, that are one or two packets where the sensor samples
_LEAST_RATE, _FLOWS_FOR_RATE = 4, 10
_ENOUGH_EXCHANGES, _EXCHANGES_HEEDED = 10, 500
_FLOWS_FOR_FIELDS = 50  # after which a field that none of them had is one that the sensor lacks
_HEADERS = 80  # bytes; a larger TCP packet carries data, and so follows a handshake
_LOOKUP_PORTS = [53, 123]  # name and time servers always answer, and are all that some devices call
FEW_SAMPLES = 10  # below so many packets seen, a sampled flow's size is next to unknown

# The record's fields in which kinds of sensor differ, and their names in a message.
_FIELDS = {
    "packets": "packets",
    "ip_bytes": "IP bytes",
    "src_bytes": "payload bytes",
    "start": "times",
    "duration": "durations",
    "service": "application protocols",
}

_LAST, _PARTIAL, _WHOLE, _SINGLES, _FRAGMENTS, _DIVISOR, _COUNTED, _INSTANT, _WAS_WHOLE = range(9)
_PROVEN = 9  # the latest stretch that had a connection from its opening to its close
_BOTH_WAYS = 10  # whether any flow has had both sides
_QUESTIONS, _ANSWERS, _EXCHANGES = 11, 12, 13  # of late: seen alone, seen alone, and seen whole
_STATE_SIZE = 14


@dataclass(frozen=True)
class SensorDescription:
    """What a baseline keeps of the sensor that its flows came from."""

    one_sided: bool = False
    samples: bool = False
    scale: int = 1
    fields: str | None = None  # those of _FIELDS that it gives, with spaces; None if it is too soon

    def __post_init__(self) -> None:
        require(1 <= self.scale <= 2**62, "A sensor's scale", "from 1 to 2^62", self.scale)

    def differences(self, earlier: "SensorDescription") -> list[str]:
        """Each as the words that follow "it"."""
        found = []
        if self._view() != earlier._view():
            found.append(f"{self._view()}, where that one {earlier._view()}")
        if self.fields is not None and earlier.fields is not None:
            ours, theirs = (
                [words for name, words in _FIELDS.items() if name in fields.split()]
                for fields in (self.fields, earlier.fields)
            )
            if lost := [words for words in theirs if words not in ours]:
                found.append(f"gives no {' or '.join(lost)}")
            if gained := [words for words in ours if words not in theirs]:
                found.append(f"also gives {' and '.join(gained)}")
        return found

    def _view(self) -> str:
        if self.samples:
            return f"samples 1 packet in {self.scale:,}" if self.scale > 1 else "samples packets"
        return "sees one direction" if self.one_sided else "sees all the traffic"


class Sensor:
    """Give it every flow in order. Its verdict is on the latest hours."""

    def __init__(self, state: np.ndarray | None = None) -> None:
        self.state = np.zeros(_STATE_SIZE)
        if state is not None:
            self.state[: len(state)] = state
        self.expected: SensorDescription | None = None  # a baseline's; holds until flows refute it
        # These start afresh with each run, since the sensor may have been changed in between.
        self._given: set[str] = set()
        self._telling = 0
        self._said: set[str] = set()

    @property
    def scale(self) -> int:
        """The packets that each sampled one stands for, where the counts were multiplied so."""
        state = self.state
        if self.expected and state[_COUNTED] < _FLOWS_FOR_RATE and state[_DIVISOR] != 1:
            return self.expected.scale
        scaled = state[_INSTANT] and state[_COUNTED] >= _FLOWS_FOR_RATE
        return int(state[_DIVISOR]) if scaled and state[_DIVISOR] >= _LEAST_RATE else 1

    @property
    def is_partial(self) -> bool:
        partial, whole = self.state[_PARTIAL], self.state[_WHOLE]
        mostly = partial >= max(_ENOUGH_STRETCHES, _MOST_STRETCHES * (partial + whole))
        is_refuted = self.state[_PROVEN] or whole >= _ENOUGH_STRETCHES
        as_expected = self.expected and self.expected.one_sided and not is_refuted
        by_stretches = mostly and not self._vouched(self.state[_LAST])
        return bool(by_stretches or as_expected or self._samples_throughout)

    @property
    def samples(self) -> bool:
        singles = self.state[_SINGLES] > _SINGLE_SHARE * self.state[_FRAGMENTS]
        is_one_sided = self.expected and self.expected.one_sided
        return self._samples_throughout or bool(self.is_partial and singles and not is_one_sided)

    @property
    def _samples_throughout(self) -> bool:
        """Whether it samples, whatever whole connections it has shown."""
        if self.scale > 1:
            return True
        if self.expected is None:
            return self._splits_exchanges
        is_refuted = self.state[_EXCHANGES] >= _ENOUGH_EXCHANGES and not self._splits_exchanges
        return self.expected.samples and not is_refuted

    @property
    def _splits_exchanges(self) -> bool:
        """Only a sample often has a question without its answer, and as often the reverse."""
        halves = min(self.state[_QUESTIONS], self.state[_ANSWERS])
        return bool(halves >= max(_ENOUGH_EXCHANGES, self.state[_EXCHANGES]))

    def describe(self) -> SensorDescription:
        samples = self.samples or self._splits_exchanges
        fields = " ".join(sorted(self._given)) if self._telling >= _FLOWS_FOR_FIELDS else None
        return SensorDescription(self.is_partial and not samples, samples, self.scale, fields)

    def remark(self) -> str | None:
        if self.samples:
            rate = f", about 1 in {self.scale:,}" * (self.scale > 1)
            return (
                f"The sensor samples packets{rate}. Services and peers are judged, but not whether "
                "a flow was answered, nor the size of a small one. Most short flows are never seen."
            )
        if self.is_partial:
            return (
                "The sensor sees only one direction of the traffic. The other is taken as unknown, "
                "and not as unanswered. Check its mirror port, or which interfaces it exports."
            )
        return None

    def news(self) -> list[str]:
        """Its remark, and how it differs from the `expected` sensor. Each is given only once."""
        remarks = [self.remark()]
        if self.expected and (found := self.describe().differences(self.expected)):
            remarks.append(
                "The sensor is not like the one that the baseline learnt from: it "
                f"{'; it '.join(found)}. Sensors cut and merge flows in their own ways, so usual "
                "traffic may be flagged. Train the baseline again on this sensor's flows."
            )
        new = [remark for remark in remarks if remark and remark not in self._said]
        self._said.update(new)
        return new

    def add(self, flows: pl.DataFrame) -> None:
        self._add_counts(flows)
        self._add_fields(flows)
        closed = flows.select(_is_closed()).to_series()
        self._add_exchanges(flows, closed)
        if not self.state[_BOTH_WAYS]:
            self.state[_BOTH_WAYS] = flows.select((~_lacks_a_side()).any()).item()
        if flows["start"].null_count() == flows.height:
            return
        if len(proofs := (closed & flows["start"].is_not_null()).arg_true()):
            flows = flows.slice(proofs[-1])  # whatever spoke against the sensor before is void
            self.state[_LAST : _FRAGMENTS + 1] = 0
        signs = flows.select(_signs())
        stretch = signs.drop_in_place("stretch").to_numpy()
        if len(proofs):
            self.state[_PROVEN] = stretch[0]
        numbers, stretch = np.unique(stretch, return_inverse=True)
        totals = (np.bincount(stretch, sign.to_numpy())[-_STRETCHES_HEEDED:] for sign in signs)
        for number, *counts in zip(numbers[-_STRETCHES_HEEDED:], *totals, strict=True):
            self._add_stretch(number, *counts)

    def unseen(self, flows: pl.DataFrame) -> np.ndarray:
        """Which flows may have had an answer, or a question, that the sensor missed."""
        if not self.is_partial:
            return np.zeros(flows.height, bool)
        if self.samples:  # it may have packets of both sides, and only one's SYN or FIN
            unseen = _lacks_a_side() | pl.col("state").is_in(["S0", "SH", "SHR", "RSTOS0", "RSTRH"])
        else:  # whoever sees all of a client's packets sees that it never went on from its SYN
            unseen = _lacks_a_side() & ~_is_lone_syn()
        return flows.select(unseen.fill_null(False)).to_series().to_numpy() & self._in_doubt(flows)

    def vague(self, flows: pl.DataFrame) -> np.ndarray:
        """Which flows rest on too few samples for their size to mean anything."""
        if not self.samples:
            return np.zeros(flows.height, bool)
        few = flows["packets"].fill_null(0).to_numpy() < FEW_SAMPLES * self.scale
        return few & self._in_doubt(flows)

    def sampled_syns(self, flows: pl.DataFrame) -> np.ndarray:
        """Which flows are a sample of a SYN, after which the connection may have gone on."""
        if not self.samples:
            return np.zeros(flows.height, bool)
        return flows.select(_is_lone_syn().fill_null(False)).to_series().to_numpy()

    def _in_doubt(self, flows: pl.DataFrame) -> np.ndarray:
        """A verdict at the end of a batch does not reach back to when the sensor was sound."""
        stretch = flows.select(_signs()[0]).to_series().to_numpy()
        return ~self._vouched(stretch) | self._samples_throughout

    def _vouched(self, stretch: np.ndarray) -> np.ndarray:
        proven = self.state[_PROVEN]
        return (proven > 0) & (stretch <= proven + _VOUCHED)

    def _add_counts(self, flows: pl.DataFrame) -> None:
        state = self.state
        if state[_DIVISOR] == 1:  # as it is after a few flows of any sensor that does not scale
            return
        packets = flows["packets"].fill_null(0).to_numpy()
        state[_DIVISOR] = math.gcd(int(state[_DIVISOR]), int(np.gcd.reduce(packets)))
        state[_COUNTED] += np.count_nonzero(packets)
        # Several packets in no time at all were one, multiplied.
        state[_INSTANT] += np.count_nonzero((packets > 0) & (flows["duration"].to_numpy() == 0))

    def _add_fields(self, flows: pl.DataFrame) -> None:
        self._given.update(name for name in _FIELDS if flows[name].count())
        if self._telling < _FLOWS_FOR_FIELDS:  # Zeek gives a lone packet no duration or payload
            self._telling += int(flows["packets"].ne_missing(1).sum())

    def _add_exchanges(self, flows: pl.DataFrame, closed: pl.Series) -> None:
        state = self.state
        questions, answers, looked_up = flows.select(_exchange_signs())
        exchanges = closed | looked_up
        # Lone questions make nothing fade, or else any scan would wash out the rest.
        fading = (answers | exchanges).arg_true().to_numpy()
        for at, sign in (_QUESTIONS, questions), (_ANSWERS, answers), (_EXCHANGES, exchanges):
            rows = sign.arg_true().tail(10 * _EXCHANGES_HEEDED).to_numpy()
            ages = len(fading) - np.searchsorted(fading, rows, side="right")
            state[at] *= math.exp(-len(fading) / _EXCHANGES_HEEDED)
            state[at] += np.exp(-ages / _EXCHANGES_HEEDED).sum()

    def _add_stretch(self, number: int, *counts: int) -> None:
        complete, fragments, singles, with_data, transfers, lookups, others, answered = counts
        state = self.state
        whole = complete > 0 or answered > _ANSWERED_SHARE * others
        if not state[_BOTH_WAYS]:
            against = fragments or lookups
        else:  # what a scan sends is then no sign, since the sensor has shown that it sees answers
            against = with_data if self.expected is None else transfers
        if not (whole or against):
            return
        # Flows are logged a little out of order, and such a one counts with the latest stretch.
        if not 0 <= state[_LAST] - number <= 1:
            state[_PARTIAL : _FRAGMENTS + 1] *= _FADE
            state[_LAST], state[_WAS_WHOLE] = number, False
            state[_PARTIAL] += 1
        if whole and not state[_WAS_WHOLE]:  # which a stretch's later flows may yet show
            state[_PARTIAL] -= 1
            state[_WHOLE] += 1
            state[_WAS_WHOLE] = True
        state[_SINGLES] += singles
        state[_FRAGMENTS] += fragments


def _lacks_a_side() -> pl.Expr:
    return (pl.col("src_packets") == 0) | (pl.col("dst_packets") == 0)


def _is_closed() -> pl.Expr:
    closed = (pl.col("protocol") == "tcp") & (pl.col("state") == "SF")
    return (closed & ~_lacks_a_side()).fill_null(False)


def _is_empty() -> pl.Expr:
    return (pl.col("ip_bytes") <= _HEADERS * pl.col("packets")).fill_null(True)


def _is_lone_syn() -> pl.Expr:
    unopened = pl.col("state").is_in(["S0", "REJ", "RSTOS0"])
    return (pl.col("protocol") == "tcp") & unopened & _is_empty()


@cache
def _exchange_signs() -> list[pl.Expr]:
    source, target, lacking = pl.col("src_port"), pl.col("dst_port"), _lacks_a_side()
    lookup = pl.any_horizontal(end == port for end in (source, target) for port in _LOOKUP_PORTS)
    lookup &= pl.col("protocol") == "udp"
    half = (
        lacking & (pl.col("packets") <= 2) & (lookup | (pl.col("protocol") == "tcp") & ~_is_empty())
    )
    from_client = (pl.col("src_packets") > 0) == (source >= target)
    signs = [half & from_client, half & ~from_client, lookup & ~lacking]
    return [sign.fill_null(False).alias(str(at)) for at, sign in enumerate(signs)]


@cache
def _signs() -> list[pl.Expr]:
    tcp, udp, lacking = pl.col("protocol") == "tcp", pl.col("protocol") == "udp", _lacks_a_side()
    fragment, single = tcp & lacking & ~_is_lone_syn(), pl.col("packets") <= 2
    signs = {
        # A sample next to never holds both halves of a handshake.
        "complete": tcp & ~lacking & pl.col("state").is_in(["SF", "S1", "REJ", "RSTO", "RSTR"]),
        "fragments": fragment,
        "singles": fragment & single,
        "with_data": fragment & ~_is_empty(),
        "transfers": fragment & ~_is_empty() & ~single,
        "lookups": udp & lacking & pl.col("dst_port").is_in(_LOOKUP_PORTS),
        "others": udp | (tcp & ~_is_lone_syn()),
        "answered": (udp | tcp) & ~lacking,
    }
    seconds = pl.col("start").to_physical().fill_null(strategy="forward").fill_null(0) // 10**6
    return [
        (seconds // _STRETCH).alias("stretch"),
        *(sign.fill_null(False).alias(name) for name, sign in signs.items()),
    ]
