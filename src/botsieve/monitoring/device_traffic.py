"""Adds up each device's traffic by the hour and by peer, for the store's tables of devices.

The totals go into the same transaction as the places in the logs, so no flow is counted twice.
"""

import time
from collections.abc import Callable, Mapping

import numpy as np
import polars as pl

from ..features.context.windows import stable_keys
from ..flows.grouping import Groups, mixed
from ..site_state.device_tables import HOUR_COLUMNS, PEER_COLUMNS, DeviceChanges, DeviceRow
from ..storage.frames import detached
from .alerter import Alerter
from .alerts import SHARED
from .analysers.base import FAINT, Analyser
from .clock import HOUR
from .incidents.tallies import OPENS_ANY
from .incidents.tracker import Findings
from .state import State

MOST_HELD = 100_000  # rows of each table, between two saves
# A large site's tables are saved less often, so that this takes about 1% of the time.
_ROWS_A_SECOND, _SOONEST, _LATEST = 1000, 2.0, 120.0
_HOW: dict[str, np.ufunc] = {"first": np.minimum, "last": np.maximum, "known": np.maximum}


class _Totals:
    """Rows that are added up by a key. Only a key's first row has its text copied."""

    def __init__(self, worth: str, most: int) -> None:
        """Rows are kept by the column `worth`, once there are more than `most`."""
        self._worth, self._most = worth, most
        self.clear()

    def clear(self) -> None:
        self._keys, self._at = np.empty(0, np.uint64), np.empty(0, np.int64)  # sorted by key
        self._labels: list[pl.DataFrame] = []
        self._figures: dict[str, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self._keys)

    @property
    def is_full(self) -> bool:
        return len(self) > self._most

    def add(
        self,
        keys: np.ndarray,
        figures: dict[str, np.ndarray],
        labels_of: Callable[[np.ndarray], pl.DataFrame],
    ) -> None:
        """`labels_of` gives the other columns of the rows at some positions."""
        groups, held = Groups(keys), len(self)
        keys = keys[groups.firsts]
        order = keys.argsort()  # a search for sorted keys stays within the processor's cache
        keys, firsts = keys[order], groups.firsts[order]
        place = self._keys.searchsorted(keys)
        new = self._keys.take(place, mode="clip") != keys if held else np.ones(len(keys), bool)
        old = self._at[place[~new]]
        for name, values in figures.items():
            how = _HOW.get(name)
            total = groups.reduce(how, values) if how else np.bincount(groups.numbers, values)
            total, column = total[order], self._figures.get(name, total[:0])
            column[old] = (how or np.add)(column[old], total[~new])
            self._figures[name] = np.append(column, total[new]) if new.any() else column
        if new.any():
            self._labels.append(detached(labels_of(firsts[new])))
            self._keys = np.insert(self._keys, place[new], keys[new])
            self._at = np.insert(self._at, place[new], held + np.arange(new.sum()))

    def table(self) -> pl.DataFrame:
        return pl.concat(self._labels).hstack(pl.DataFrame(self._figures))

    def make_room(self, devices: pl.Series) -> None:
        """Keep half, those of these `devices` first."""
        table = self.table()
        worth = table[self._worth].to_numpy(), table["device"].is_in(devices.implode()).to_numpy()
        kept = np.zeros(len(self), bool)
        kept[np.lexsort(worth)[-self._most // 2 :]] = True
        self._labels = [detached(pl.concat(self._labels).filter(kept))]
        self._figures = {name: column[kept] for name, column in self._figures.items()}
        stays = kept[self._at]
        self._keys, self._at = self._keys[stays], (kept.cumsum() - 1)[self._at[stays]]


class DeviceTraffic:
    def __init__(self, state: State, alerter: Alerter) -> None:
        self._state, self._alerter = state, alerter
        self._hours, self._peers = _Totals("hour", MOST_HELD), _Totals("flows", MOST_HELD)
        self._stale, self._not_before = True, 0.0

    def observe(self, rows: pl.DataFrame, found: dict[Analyser, Findings]) -> None:
        flagged = np.any([(f.weight > FAINT) & (f.opens == OPENS_ANY) for f in found.values()], 0)
        device, when = rows["device_hash"].to_numpy(), rows["time"].to_numpy()
        size, hour = rows["bytes"].fill_null(0).to_numpy(), (when / HOUR).astype(np.int64)
        figures = {"flows": np.ones(rows.height), "flagged": flagged, "bytes": size}
        self._hours.add(
            mixed(device, hour),
            figures | {"sent": rows["bytes_sent"].fill_null(0).to_numpy()},
            lambda at: pl.DataFrame({"device": rows["device"].gather(at), "hour": hour[at]}),
        )
        # An address that never answered is no peer, and a scan has thousands.
        met = np.flatnonzero((~rows["failed"] & rows["peer"].is_not_null()).to_numpy())
        if len(met):
            name = rows["peer_name"]
            keys = [rows["address_key"], rows["service_id"]]
            keys += [name.hash()] if name.null_count() < rows.height else []
            figures |= {"known": rows["known_peer"].to_numpy().view(np.uint8)}
            self._peers.add(
                mixed(device, *(key.to_numpy() for key in keys))[met],
                {n: v[met] for n, v in (figures | {"first": when, "last": when}).items()},
                lambda at: rows["device", "peer", "peer_name", "service_id"][met[at]],
            )
        for totals in self._hours, self._peers:
            if totals.is_full:
                totals.make_room(self._state.device_table.listed()["device"])
        self._stale = True

    def restate(self) -> None:
        """Have the devices saved again, as their names or their baseline may have changed."""
        self._stale = True

    @property
    def is_due(self) -> bool:
        # History is read far faster than it happened, and is saved before room has to be made.
        is_filling = len(self._hours) > MOST_HELD // 4
        return self._stale and (is_filling or time.monotonic() >= self._not_before)

    def changes(self, progress: Mapping[str, float]) -> DeviceChanges:
        hours, peers = [], []
        if len(self._hours):
            hours = self._hours.table().sort("hour").select(HOUR_COLUMNS).rows()
        if len(self._peers):
            table = self._peers.table().rename({"peer": "address", "service_id": "service"})
            table = table.with_columns(name=pl.col("peer_name").fill_null(""))
            peers = table.select(PEER_COLUMNS).sort("device", "address").rows()
        return DeviceChanges(self._devices(progress), hours, peers)

    def saved(self, changes: DeviceChanges) -> None:
        rows = len(changes.devices) + len(self._hours) + len(self._peers)
        self._not_before = time.monotonic() + min(max(rows / _ROWS_A_SECOND, _SOONEST), _LATEST)
        self._stale = False
        self._hours.clear()
        self._peers.clear()

    def _devices(self, progress: Mapping[str, float]) -> list[DeviceRow]:
        state, baseline, described = self._state, self._alerter.baseline, []
        listed = state.device_table.listed()
        browses = np.isin(stable_keys(listed["device"]), state.computers.keys)
        if baseline is not None and (learnt := baseline.peers) is not None:
            keys = stable_keys(listed["alias"].fill_null(listed["device"]))
            browses |= np.isin(keys, learnt.devices[learnt.computers])
        for row in listed.with_columns(browses=browses).iter_rows(named=True):
            key, kind, standing = row["device"], None, None
            if key not in SHARED:
                kind = "nat" if row["nat"] else "computer" if row["browses"] else "fixed-function"
                if baseline is not None:
                    standing = baseline.standing(key, row["alias"], row["nat"])
            identity = self._alerter.identity(key, row["address"], row["hardware"])
            name = self._alerter.devices.naming.name_of(key, row["address"], row["hardware"])
            described.append(
                DeviceRow(
                    key=key,
                    name=name,
                    kind=kind,
                    baseline=standing,
                    progress=progress.get(key),
                    **{n: identity[n] for n in ("address", "hardware", "maker", "host_name")},
                    **{n: row[n] for n in ("first", "last", "flows", "flagged")},
                )
            )
        return described
