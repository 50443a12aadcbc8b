"""Joins NetFlow's one-way records into flows that have both directions.

A router also cuts a long connection into pieces. Each piece stays a flow, so that the connection
is seen while it lasts, but it takes the originator and the TCP flags of the pieces before it.
"""

import numpy as np
import polars as pl

from ..states import ACK, FIN, RST, SYN, state_from_flags, state_of
from .partial import BOTH_WAYS, EMPTY, HEARD, ORDINARY, PACKET, UNPAIRABLE
from .waiting import has_waited

HORIZON = 50_000  # records within which the other direction must come
MOST_REMEMBERED = 50_000  # established conversations, and as many others
_ECHOES, _ECHO_REQUESTS = [0, 8, 128, 129], [8, 128]
_COUNTS = ("packets", "bytes", "ip_bytes")
_IS_ICMP = pl.col("protocol") == "icmp"

MEMORY = pl.Schema(
    {"key": pl.UInt64, "end": pl.Int64, "originator": pl.Int8, "sent0": pl.Int16, "sent1": pl.Int16}
)
_Columns = dict[str, np.ndarray]


class Pairing:
    def __init__(self, memory: pl.DataFrame | None = None, horizon: int = HORIZON) -> None:
        self.memory = MEMORY.to_frame() if memory is None else memory
        self.horizon = horizon

    def pair(
        self, records: pl.DataFrame, *, before: int, now: float | None = None
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The flows that are due, each in the place of its first record, and the other records.

        Records have a `serial` number and the time that they `arrived`. A flow is due if it begins
        `before` that number, or if at the time `now` it is complete or has waited enough.
        """
        from .pairing_kernels import flow_starts  # here, so that other formats need no numba

        facts = _facts(records)
        key, side, kind, start, end, serial = (
            facts[name] for name in ("key", "side", "kind", "start", "end", "serial")
        )
        begins = flow_starts(key, side, kind, facts["asks"], start, end, serial, self.horizon)
        firsts = np.flatnonzero(begins)
        due = np.minimum.reduceat(serial, firsts) < before
        if now is not None:
            due |= _is_ready(facts, firsts, now)
        taken = due[np.cumsum(begins) - 1]
        rest = records[np.sort(facts["row"][~taken])]
        if not taken.any():
            return records.clear(), rest
        facts = {name: values[taken] for name, values in facts.items()}
        return self._flows(records, facts, np.flatnonzero(begins[taken])), rest

    def _flows(self, records: pl.DataFrame, facts: _Columns, firsts: np.ndarray) -> pl.DataFrame:
        row, side, kind = facts["row"], facts["side"], facts["kind"]
        end = np.maximum.reduceat(facts["end"], firsts)
        # Each side's first record, or else the other side's.
        position = np.arange(len(row))
        leads = [
            np.minimum.reduceat(np.where(side == s, position, len(row)), firsts) for s in (0, 1)
        ]
        leads = [np.where(lead < len(row), lead, firsts) for lead in leads]
        own, answer = facts["flags"] | HEARD, (kind == BOTH_WAYS) * HEARD
        sent = np.column_stack(
            [np.bitwise_or.reduceat(np.where(side == s, own, answer), firsts) for s in (0, 1)]
        ).astype(np.int16)
        originator = side[_originators_record(facts, leads[0], leads[1], sent)]
        originator, sent = self._continued(facts, firsts, end, originator, sent)

        lead = np.where(originator, leads[1], leads[0])
        sizes = np.diff(firsts, append=len(row))
        outward = side == np.repeat(originator, sizes)
        order = np.argsort(np.minimum.reduceat(row, firsts))
        flows = records[row[lead[order]]]
        made = {
            "turned": side[lead] != originator,
            "joined": sizes > 1,
            "lasted": (end - facts["start"][lead]) / 1e6,
            "src_sent": np.where(originator, sent[:, 1], sent[:, 0]),
            "dst_sent": np.where(originator, sent[:, 0], sent[:, 1]),
        }
        for name in _COUNTS:
            if records[f"src_{name}"].count():
                there, back = (
                    records[f"{e}_{name}"].fill_null(0).to_numpy() for e in ("src", "dst")
                )
                there, back = there[row], back[row]
                given = records[f"src_{name}"].is_not_null().to_numpy()
                made[f"has_{name}"] = np.logical_or.reduceat(given[row], firsts)
                made[f"all_src_{name}"] = np.add.reduceat(np.where(outward, there, back), firsts)
                made[f"all_dst_{name}"] = np.add.reduceat(np.where(outward, back, there), firsts)
        flows = flows.hstack([pl.Series(name, values[order]) for name, values in made.items()])
        return _finished(flows).select(records.columns)

    def _continued(
        self,
        facts: _Columns,
        firsts: np.ndarray,
        end: np.ndarray,
        originator: np.ndarray,
        sent: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each flow's originator and flags in the light of the past, which they then join."""
        from .pairing_kernels import carry_on

        new = pl.DataFrame(
            {name: facts[name][firsts] for name in ("key", "is_tcp", "start", "is_piece")}
            | {"end": end, "originator": originator, "sent0": sent[:, 0], "sent1": sent[:, 1]}
            | {"row": facts["row"][firsts], "flow": np.arange(len(firsts))}
        )
        known = self.memory["key"].is_in(new["key"].implode())
        both = pl.concat([self.memory.filter(known), new], how="diagonal")
        both = both.sort("key", maintain_order=True).with_columns(
            pl.col("start").fill_null(0), pl.col("is_tcp", "is_piece").fill_null(False)
        )
        names = ("key", "is_tcp", "start", "end", "originator", "is_piece")
        key, is_tcp, start, end, originator, is_piece = (
            both[name].to_numpy(writable=True) for name in names
        )
        sent = np.column_stack([both["sent0"], both["sent1"]])
        carry_on(key, is_tcp, start, end, originator, sent, is_piece)
        both = both.with_columns(end=end, originator=originator, sent0=sent[:, 0], sent1=sent[:, 1])
        is_last = (pl.col("key") != pl.col("key").shift(-1)).fill_null(True)
        latest = both.filter(is_last, "is_piece").sort("row").select(*MEMORY)
        self._remember(pl.concat([self.memory.filter(~known), latest]))
        is_new = both["flow"].is_not_null().to_numpy()
        return originator[is_new], sent[is_new]

    def _remember(self, memory: pl.DataFrame) -> None:
        """Established conversations have room of their own, from which no scan can push them."""
        one, other = memory["sent0"], memory["sent1"]
        lasting = ((one & other & HEARD) != 0) & (((one | other) & (FIN | RST)) == 0)
        parts = (memory.filter(which).tail(MOST_REMEMBERED) for which in (lasting, ~lasting))
        self.memory = pl.concat(parts, rechunk=True)


def _facts(records: pl.DataFrame) -> _Columns:
    """What pairing needs of each record, sorted by conversation and then by time."""
    ends = [
        pl.col(f"{side}_ip").hash()
        ^ pl.when(_IS_ICMP).then(0).otherwise(f"{side}_port").hash(seed=1)
        for side in ("src", "dst")
    ]
    # Multiplied, so that swapping the ports alone makes another conversation.
    mixed = [(end ^ (end // 2**29)) * pl.lit(0x9E3779B97F4A7C15, pl.UInt64) for end in ends]
    start, timed = pl.col("start").to_physical().fill_null(0), pl.col("start").is_not_null()
    addressed = pl.col("src_ip").is_not_null() & pl.col("dst_ip").is_not_null()
    joinable = timed & pl.col("label").is_null()  # a data set's rows are paired and no more
    is_tcp = pl.col("protocol").eq_missing("tcp")
    # A sampled packet's record lasts no time, but counts all the packets that it stands for.
    is_sample = (pl.col("src_packets") > 1) & (pl.col("duration") == 0)
    is_sample &= pl.col("flags") & SYN == 0
    kind = (
        pl.when(~addressed | _IS_ICMP & ~pl.col("src_port").is_in(_ECHOES).fill_null(True))
        .then(UNPAIRABLE)
        .when((pl.col("dst_packets") > 0) | (pl.col("dst_ip_bytes") > 0))
        .then(BOTH_WAYS)
        .when(joinable, (pl.col("src_packets") == 1) | is_sample)
        .then(PACKET)
        .when(joinable, *(pl.col(f"src_{name}").fill_null(0) == 0 for name in _COUNTS))
        .then(EMPTY)
        .otherwise(ORDINARY)
    )
    asks = (pl.col("flags") & (SYN | ACK) == SYN) | _IS_ICMP & pl.col("src_port").is_in(
        _ECHO_REQUESTS
    )
    facts = (
        records.lazy()
        .select(
            "arrived",
            "serial",
            row=pl.int_range(pl.len()),
            key=mixed[0] + mixed[1] + pl.col("protocol").hash(),
            side=(ends[0] < ends[1]).cast(pl.Int8),
            kind=kind.cast(pl.Int8),
            start=start,
            end=start + (pl.col("duration").fill_null(0).clip(0, 1e9) * 1e6).round().cast(pl.Int64),
            flags=(pl.col("flags") * is_tcp).cast(pl.Int16),
            asks=asks.fill_null(False),
            port=pl.col("src_port").fill_null(0),
            is_tcp=is_tcp,
            is_piece=timed & addressed & (is_tcp | pl.col("protocol").eq_missing("udp")),
        )
        .sort("key", "start", maintain_order=True)
        .collect(engine="in-memory")
    )
    return {column.name: column.to_numpy(writable=True) for column in facts.iter_columns()}


def _is_ready(facts: _Columns, firsts: np.ndarray, now: float) -> np.ndarray:
    def extremes(name: str) -> tuple[np.ndarray, np.ndarray]:
        return np.minimum.reduceat(facts[name], firsts), np.maximum.reduceat(facts[name], firsts)

    paired = np.not_equal(*extremes("side"))
    may_grow = np.logical_and.reduceat(facts["kind"] == PACKET, firsts)
    whole = np.maximum.reduceat(facts["kind"], firsts) >= BOTH_WAYS
    return paired & ~may_grow | whole | has_waited(*extremes("arrived"), now)


def _originators_record(
    facts: _Columns, one: np.ndarray, other: np.ndarray, sent: np.ndarray
) -> np.ndarray:
    """Of two records, the one that asks, or else began first, or else has the higher port."""
    flags = sent[:, 0] | sent[:, 1]
    # In the middle of a connection, either side may be the first to speak.
    timing = np.where((flags & ACK != 0) & (flags & SYN == 0), 0, -1)
    chosen = np.where(facts["row"][one] < facts["row"][other], one, other)
    for name, sign in (("port", 1), ("start", timing), ("asks", 1)):
        ours, theirs = facts[name][one] * sign, facts[name][other] * sign
        chosen = np.where(ours == theirs, chosen, np.where(ours > theirs, one, other))
    return chosen


def _finished(flows: pl.DataFrame) -> pl.DataFrame:
    """The record's fields, from a flow's leading record and the sums over all its records."""
    fields = {
        f"{end}_{name}": pl.when("turned").then(f"{other}_{name}").otherwise(f"{end}_{name}")
        for end, other in (("src", "dst"), ("dst", "src"))
        for name in ("ip", "port", "mac")
    }
    for name in (name for name in _COUNTS if f"all_src_{name}" in flows):
        given = pl.when(f"has_{name}")
        src, dst = given.then(f"all_src_{name}"), given.then(f"all_dst_{name}")
        fields |= {f"src_{name}": src, f"dst_{name}": dst} | {name: src + dst}
    answered = pl.col("dst_sent") & HEARD != 0
    src_flags, dst_flags = (pl.col(name).cast(pl.Int64) & 255 for name in ("src_sent", "dst_sent"))
    # Where the exporter paired the directions it merged their flags, and the state is unknown.
    merged = answered & (dst_flags == 0)
    tcp = pl.when(~merged).then(state_from_flags(src_flags, dst_flags))
    # A record that counts nothing, such as a NAT's event, does not say that nothing came back.
    is_known = pl.any_horizontal(answered, pl.col(f"src_{name}" for name in _COUNTS).is_not_null())
    return flows.with_columns(
        **fields,
        duration=pl.when("joined", pl.col("duration").is_not_null())
        .then("lasted")
        .otherwise("duration"),
        state=state_of(tcp, pl.when(is_known).then(answered)).cast(pl.String),
    )
