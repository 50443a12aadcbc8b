"""`botsieve baseline`: brings a baseline up to date, without letting it creep.

Every update starts again from the baseline as it was trained, and adds only what that one accepts
or the operator has marked benign. So updates never build on each other, and nothing can walk the
baseline away in small steps.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ..detector.baseline.cells import cells_of
from ..detector.baseline.fitting import extend_profile, fit_profiles, totals_of
from ..detector.baseline.learning import MAX_PROFILES, MIN_FLOWS
from ..detector.baseline.part import SiteBaseline
from ..detector.baseline.profiles import Profile
from ..detector.baseline.updates import in_force, save_update, undo_update
from ..detector.detector import Detector
from ..errors import InputError, listed, require
from ..features.context.devices import Devices
from ..features.context.observer import Observer
from ..features.context.services import describe
from ..flows.record import RECORD, Traffic
from ..site_state.marks import read_marks
from ..site_state.samples import DAYS_KEPT, FLOWS_A_DAY
from ..storage.folders import existing
from .alerts import SHARED
from .analysers.model import Model
from .device_table import DeviceTable
from .quiet_flows import doubts, quiet_flows
from .rows import BULK_BYTES, BYTES_SENT
from .settings import DetectSettings
from .state import saved_devices
from .state_folder import read_store
from .suppression.false_positives import FalsePositives

_RATES = ("minute_flows", "minute_peers")


@dataclass(frozen=True)
class BaselineUpdate:
    devices: list[dict[str, Any]]  # device, name, flows, new_services, baseline (own or site)
    incidents: list[str]  # open, and so left out
    drifted: list[dict[str, Any]]  # name, service and flows: beyond what an update may learn


def update_baseline(
    model: str | Path, state: str | Path, *, device: str | None = None, days: float = 7
) -> BaselineUpdate:
    """Learn from the flows that `detect` has kept in `state`, for every device or for one."""
    require(0 < days <= DAYS_KEPT, "--days", f"above 0 and at most {DAYS_KEPT}", days)
    folder = existing(state)
    detector = DetectSettings([Path(model)], state=folder).load_detector(updated=False)
    if (trained := detector.baseline) is None:
        raise InputError(f"{model} holds no baseline. Make one with `train --baseline`.")
    marks = read_marks(folder)
    with read_store(folder) as store:
        (devices, seen_devices), doubted = saved_devices(store), doubts(store, marks)
    rows = quiet_flows(folder, doubted, days=days, settle=0, most=7 * FLOWS_A_DAY)
    seen = (
        Observer(devices)
        .observe(rows.select(*RECORD))
        .drop("device", "device_hash", "service_id", *_RATES)
    )
    false_positives = FalsePositives(marks, devices)
    rows = rows.hstack(seen).with_columns(malicious=False)
    if rows.height:
        rows = rows.with_columns(malicious=_flagged(detector, rows))
    cleared = pl.Series(
        false_positives.cover(rows, rows["malicious"].to_numpy(), Model.name, trained.known).cleared
    )
    rows = rows.with_columns(malicious=pl.col("malicious") & ~cleared, marked=cleared)
    marked = [f.with_columns(malicious=False, marked=True) for f in false_positives.observed]
    rows = pl.concat([rows, *marked], how="diagonal_relaxed").filter(
        ~pl.col("device").is_in(SHARED),
        devices.naming.is_called([device]) if device else True,
        # A profile is not by peer, so it would take a marked upload to excuse one to anywhere.
        ~pl.col("marked") | (BYTES_SENT < BULK_BYTES),
    )
    clean = rows.filter(~pl.col("malicious")).sort("start", maintain_order=True)
    if clean.is_empty():
        if device:
            _check_known(device, devices, seen_devices)
        raise InputError(
            f"{folder} has no recent flow{f' of {device!r}' if device else ''} to learn from. "
            "`detect --state` keeps them, and those around an incident are left out until it is "
            "marked benign."
        )
    current = in_force(folder, trained)
    updated, table = _extended(trained, current if device else trained, clean, whole=not device)
    save_update(folder, trained, updated)
    for row in table:
        known_as = row["device"], row.pop("address"), None
        row |= {
            "device": devices.naming.identifier_of(*known_as),
            "name": devices.naming.name_of(*known_as),
        }
    drifted = rows.filter("malicious").group_by("device", "service_id")
    concerned = set(rows["device"])
    return BaselineUpdate(
        table,
        [d.incident for d in doubted if d.last == np.inf and (not device or d.device in concerned)],
        [
            {
                "name": devices.naming.name_of(owner, address),
                "service": describe(service),
                "flows": count,
            }
            for owner, service, address, count in sorted(
                drifted.agg(pl.col("address").last(), pl.len()).rows(), key=lambda row: row[:2]
            )
        ],
    )


def undo_baseline(state: str | Path) -> int:
    """Go back to the baseline before the last update, and return how many updates are left."""
    return undo_update(existing(state))


def _check_known(device: str, devices: Devices, seen: DeviceTable) -> None:
    known = seen.listed()["device", "address", "hardware"].filter(~pl.col("device").is_in(SHARED))
    if known.filter(devices.naming.is_called([device])).is_empty():
        names = (devices.naming.name_of(*row) for row in known.rows())
        raise InputError(f"No device is called {device!r}. There are: {listed(names) or 'none'}.")


def _flagged(detector: Detector, rows: pl.DataFrame) -> pl.Series:
    traffic = Traffic(rows.select(*RECORD))
    return detector.examine(traffic, rows.drop(*RECORD)).scores["malicious"]


def _extended(
    trained: SiteBaseline, start: SiteBaseline, clean: pl.DataFrame, *, whole: bool
) -> tuple[SiteBaseline, list[dict[str, Any]]]:
    keys = {pair[0]: trained.key_of(*pair) for pair in clean["device", "alias"].unique().rows()}
    clean = clean.with_columns(pl.col("device").replace(keys))
    cells = cells_of(clean.select(*RECORD), clean.drop(*RECORD))
    own, room = cells.filter("owned"), MAX_PROFILES - len(start.profiles)
    totals, theirs = totals_of(own), own.partition_by("device", as_dict=True)
    earlier: dict[str, Profile | None] = {}  # of each device that is to have its own
    for device, flows in totals.select("device", "flows").rows():
        before = trained.profiles.get(device)
        if before or (flows >= MIN_FLOWS and room > 0):
            earlier[device] = before
            room -= device not in start.profiles
    fresh = fit_profiles(own.filter(pl.col("device").is_in([d for d in earlier if not earlier[d]])))
    changes = {
        device: extend_profile(before, theirs[device,]) if before else fresh[device]
        for device, before in earlier.items()
    }
    gained = {
        device: np.setdiff1d(after.services, (earlier[device] or trained.site).services).tolist()
        for device, after in changes.items()
    }
    table = [
        {
            "device": device,
            "address": address,
            "flows": flows,
            "new_services": [describe(service) for service in gained.get(device, [])],
            "baseline": "own" if device in changes else "site",
        }
        for device, address, flows in totals.select("device", "address", "flows").rows()
    ]
    updated = start.with_profiles(changes)
    known = updated.known | {row["device"] for row in table}
    # What one device was excused must not pass for every newcomer, so the site's profile learns
    # only from the NATs, which have no other.
    shared = cells.filter(~pl.col("owned"))
    site = extend_profile(trained.site, shared) if shared.height else trained.site
    return replace(updated, known=known, site=site if whole or shared.height else start.site), table
