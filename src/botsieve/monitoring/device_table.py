"""The devices that have been seen. Spoofed addresses can neither fill the table nor drown it."""

from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from ..features.context.windows import stable_keys
from ..flows.grouping import Groups
from ..storage.archive import Stored
from ..storage.frames import as_array, as_frame, detached
from .alerts import POOLED, SHARED
from .clock import HOUR, latest_possible

MAX_DEVICES = 20_000  # besides those of the baseline and the user's list
# Addresses that appear within an hour of each other and, from so many on:
NOTICE_CROWD = 10  # get no notice until they have settled
LISTING_CROWD = 500  # are listed as one until then
# and addresses that send their first flagged flow so, and share their incidents until then:
UNANSWERED_CROWD, ANSWERED_CROWD = 10, 100

_SETTLED_SECONDS, _SETTLED_FLOWS = 60.0, 3  # of ordinary flows; a spoofed address has none
_PAUSE = HOUR
# A few pooled addresses leave the pool if they have so many times the flagged flows of all others.
_MOST_APART, _STANDS_OUT = 9, 3

NAMES = pl.Schema(
    dict.fromkeys(("device", "address", "hardware", "alias"), pl.String()) | {"nat": pl.Boolean()}
)
# Each column, with its value for a device that has had no flow.
COLUMNS: dict[str, np.generic] = {
    "key": np.uint64(0),
    "first": np.float64(np.inf),
    "last": np.float64(-np.inf),
    "flows": np.int64(0),
    "flagged": np.int64(0),
    "ordinary": np.int64(0),
    "company": np.int64(0),  # how many appeared within an hour of it, itself included
    "known": np.False_,
    "announced": np.False_,
    "suspect": np.False_,  # whether it has had a flagged flow before it settled
    "pooled": np.False_,
}


class Entered(NamedTuple):
    stranger: np.ndarray  # for each flow, whether its device has yet to settle
    pooled: np.ndarray  # and whether that is one of a crowd of such, all with flagged flows
    quiet: np.ndarray  # and whether it is in no crowd at all, so that its flows are worth keeping
    newcomers: np.ndarray  # the position of a flow of each device that is due a notice
    crowding: int | None  # and of one of a great crowd's newest members


class DeviceTable:
    def __init__(self, names: pl.DataFrame | None = None, **columns: np.ndarray) -> None:
        self.names = pl.DataFrame(schema=NAMES) if names is None else names
        self._columns = {
            name: np.full(self.names.height, columns.get(name, empty), empty.dtype)
            for name, empty in COLUMNS.items()
        }
        self._forgotten = np.zeros(
            2, np.int64
        )  # the flows and flagged flows of rows that made room
        self._arrivals = {name: np.empty(0) for name in ("any", "answered", "unanswered")}

    def enter(
        self,
        rows: pl.DataFrame,
        flagged: np.ndarray,
        learnt: frozenset[str],
        listed: frozenset[str],
    ) -> Entered:
        """Count a batch. The devices that a baseline has `learnt`, or the user has `listed`, never
        give up their rows and are never pooled."""
        held, time, position = self.names.height, rows["time"].to_numpy(), np.arange(rows.height)
        keys = np.concatenate([self._columns["key"], rows["device_hash"].to_numpy()])
        groups = Groups(keys)
        device, count = groups.numbers[held:], len(groups)
        table = self._columns = {
            name: np.append(column, np.full(count - held, COLUMNS[name]))
            for name, column in self._columns.items()
        }
        table["key"], before = keys[groups.firsts], table["last"].copy()
        raised = flagged | rows["malicious"].to_numpy()  # also what a rule or a mark has cleared

        def least(values: np.ndarray, chosen: np.ndarray, otherwise: float) -> np.ndarray:
            found = np.full(count, otherwise, values.dtype)
            np.minimum.at(found, device[chosen], values[chosen])
            return found

        upkeep, failed, home, inbound, nat = (
            rows[name].to_numpy() for name in ("upkeep", "failed", "home", "inbound", "nat")
        )
        working = ~upkeep & ~failed
        np.minimum.at(table["first"], device, time)
        np.maximum.at(table["last"], device, time)
        for name, chosen in (
            ("flows", position),
            ("flagged", flagged),
            ("ordinary", working & ~raised),
        ):
            table[name] += np.bincount(device[chosen], minlength=count)
        is_learnt = np.isin(table["key"], _keys_of(learnt))
        is_learnt[device[nat | rows["alias"].is_not_null().to_numpy()]] = True
        table["known"] |= is_learnt | np.isin(table["key"], _keys_of(listed))

        settled, is_new = self._settled(), (np.arange(count) >= held) & ~table["known"]
        table["company"] += self._company("any", is_new, table["first"])
        since = least(time, raised, np.inf)
        suspect = np.isfinite(since) & ~settled & ~table["pooled"]
        # One that comes back after a pause arrives anew, as does a reused spoofed address.
        suspect &= ~table["suspect"] | (np.abs(np.where(suspect, since, 0) - before) > _PAUSE)
        if suspect.any():
            table["suspect"] |= suspect
            answered = np.bincount(device[raised & working], minlength=count) > 0
            for kind, chosen, crowd in (
                ("answered", answered, ANSWERED_CROWD),
                ("unanswered", ~answered, UNANSWERED_CROWD),
            ):
                table["pooled"] |= self._company(kind, suspect & chosen, since) >= crowd
        if (pooled := table["pooled"] & ~settled).sum() > _MOST_APART:
            usual = np.partition(table["flagged"][pooled], -_MOST_APART - 1)[-_MOST_APART - 1]
            pooled &= table["flagged"] < _STANDS_OUT * max(usual, 1)
        due = ~is_learnt & ~table["announced"] & (settled | (table["company"] < NOTICE_CROWD))
        active_at = least(position, due[device] & home & ~upkeep & ~inbound, rows.height)
        crowding = (is_new & ~settled & (table["company"] >= LISTING_CROWD))[device]
        entered = Entered(
            ~settled[device],
            pooled[device],
            ~self._in_crowd()[device],
            np.sort(active_at[active_at < rows.height]),
            int(crowding.argmax()) if crowding.any() else None,
        )
        self._keep(rows, groups.reduce(np.maximum, np.arange(len(keys))))
        return entered

    def correct_dates(self, now: float) -> None:
        """A sensor's wrong clock is believed for as long as it lasts, and no longer."""
        for times in self._columns["first"], self._columns["last"]:
            times[times > latest_possible(now)] = now

    def announce(self, keys: list[int]) -> None:
        self._columns["announced"] |= np.isin(self._columns["key"], np.array(keys, np.uint64))

    def listed(self, besides: Collection[str] = ()) -> pl.DataFrame:
        """The NAMES, counts and times. Crowds share one row, but for the devices `besides`."""
        device = pl.col("device")
        table = self.names.with_columns(
            pl.when(~device.is_in(SHARED)).then(pl.col("address", "hardware")),
            **{name: self._columns[name] for name in ("flows", "flagged", "first", "last")},
        )
        hidden = pl.lit(pl.Series(self._in_crowd())) & ~device.is_in(list(besides)) | (
            device == POOLED
        )
        flows, flagged = self._forgotten + table.filter(hidden)["flows", "flagged"].sum().row(0)
        pool = pl.DataFrame({"device": [POOLED], "flows": [flows], "flagged": [flagged]})
        return pl.concat([table.filter(~hidden), pool.head(min(flows, 1))], how="diagonal")

    @property
    def count(self) -> int:
        return int(
            (~self._in_crowd() & ~np.isin(self._columns["key"], _keys_of(frozenset()))).sum()
        )

    def to_stored(self) -> Stored:
        rest = {"names": as_array(self.names), "forgotten": self._forgotten}
        return Stored({}, self._columns | self._arrivals | rest)

    @classmethod
    def from_stored(cls, stored: Stored) -> "DeviceTable":
        arrays = dict(stored.arrays)
        devices = cls(as_frame(arrays.pop("names"), NAMES), **arrays)
        devices._forgotten[:] = arrays["forgotten"]
        devices._arrivals = {name: arrays[name] for name in devices._arrivals}
        return devices

    def _settled(self) -> np.ndarray:
        table = self._columns
        lasting = table["last"] - table["first"] >= _SETTLED_SECONDS
        return table["known"] | (lasting & (table["ordinary"] >= _SETTLED_FLOWS))

    def _in_crowd(self) -> np.ndarray:
        crowded = self._columns["pooled"] | (self._columns["company"] >= LISTING_CROWD)
        return crowded & ~self._settled()

    def _company(self, kind: str, chosen: np.ndarray, when: np.ndarray) -> np.ndarray:
        """For each chosen device, how many such came within an hour before or after it."""
        company = np.zeros(len(chosen), np.int64)
        if len(times := when[chosen]):
            both = np.concatenate([self._arrivals[kind], times])
            self._arrivals[kind], both = both[-LISTING_CROWD:].copy(), np.sort(both)
            company[chosen] = both.searchsorted(times + HOUR) - both.searchsorted(times - HOUR)
        return company

    def _keep(self, rows: pl.DataFrame, latest: np.ndarray) -> None:
        """Make room if need be. `latest` is each device's last row, among the table's and these."""
        table = self._columns
        if (excess := len(latest) - int(table["known"].sum()) - MAX_DEVICES) > 0:
            # Members of crowds go first, and of those the ones with least against them.
            standing = table["known"].astype(np.int64) + self._settled() + ~self._in_crowd()
            worth = (standing << 56) + (np.minimum(table["flagged"], 2**20) << 32) + latest
            kept = np.sort(np.argpartition(worth, excess)[excess:])
            self._columns, latest = (
                {name: column[kept] for name, column in table.items()},
                latest[kept],
            )
            for n, name in enumerate(("flows", "flagged")):
                self._forgotten[n] += table[name].sum() - self._columns[name].sum()
        self.names = detached(pl.concat([self.names, rows[list(NAMES)]])[latest])


@lru_cache(maxsize=4)
def _keys_of(devices: frozenset[str]) -> np.ndarray:
    """With the stand-ins, which are no newcomers either."""
    return stable_keys(pl.Series([*devices, *SHARED]))
