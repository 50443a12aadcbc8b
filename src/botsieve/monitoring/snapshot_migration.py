"""Reads `detect.state`, the snapshot in which releases up to 0.2.0 kept all their state."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ..detector.detector import Scored
from ..errors import InputError
from ..features.context.computers import Computers
from ..features.context.devices import Devices
from ..features.context.inventory import Inventory
from ..features.context.observer import Observer
from ..features.context.windows import stable_keys
from ..flows.live.rotation import LogFamily, Place
from ..flows.options import ReadOptions
from ..flows.parsing.decoding import Decoder
from ..flows.record import LATER_FIELDS, RECORD, Traffic
from ..flows.report import FileReport
from ..site_state.store import Store
from ..storage import archive
from ..storage.damage import damage_in
from .acquaintance import with_acquaintance
from .alerter import Alerter
from .alerts import POOLED, SHARED, Alert, SampleFlow
from .analysers.base import Knowledge
from .analysers.model import Model
from .behaviours import SENSOR_SILENT
from .clock import Clock, Times
from .counted import Counted
from .device_table import NAMES, DeviceTable
from .incidents.incident import Facts, Incident, Totals
from .incidents.tallies import CONTACT, DEVICE, OPENS_ANY, PEER, SERVICE
from .incidents.totalling import Members, add_ends
from .incidents.tracker import Findings, as_findings
from .rows import rows_of
from .state import State

_FEW_CONTACTS = 4
# What a flow's verdict is taken to be where the snapshot kept none.
_UNJUDGED = {
    "malicious": True,
    "verdict": "anomaly",
    "score": 0.5,
    "part": "baseline",
    "finding": 2,
}


def read_snapshot(path: Path) -> tuple[State, list[Incident]]:
    """The state, and the incidents that had closed."""
    stored = archive.read(path, "detection state")
    with damage_in(path):
        head = stored.member("head")
        frames = {name: pl.read_parquet(array.tobytes()) for name, array in head.arrays.items()}
        state = _state(head.settings, frames["leases"])
        state.windows = stored.member("windows").arrays
        incidents = _incidents(stored.member("incidents"))
        closed = incidents[: head.settings["closed"]]
        if incidents:
            kept = _rows(frames["kept"], state).partition_by("group", as_dict=True)
            for number, incident in enumerate(incidents):
                _adopt(state, incident, kept[incident.facts.group,], is_open=number >= len(closed))
        if len(pending := frames.get("pending", pl.DataFrame())):
            _replay(state, _rows(pending, state), stored.member("groups").arrays)
        return state, closed


def as_store(path: Path) -> Store:
    """A temporary store that holds the snapshot."""
    state, closed = read_snapshot(path)
    alerter, store = Alerter(state), Store(None)
    alerter.file_away(closed)
    alerter.restate()
    changes = alerter.changes()
    changes.state = state.archives()
    store.save(changes)
    return store


def recount_logs(places: dict[str, Any], reading: ReadOptions) -> None:
    """0.1.0 knew how many bytes of a log it had followed, but not how many flows those held."""
    counted = Counted(places.setdefault("files", {}))
    for key, saved in places.items():
        live_name, _, path = key.partition(" ")
        if live_name != "conn.log" or not Path(path).parent.is_dir():
            continue
        old = {
            Place(each["digest"], each["head"]): each
            for each in saved
            if each["lines"] and not each.get("first_flow")
        }
        if not old:
            continue
        logs, decoders = LogFamily(Path(path), list(old), live_name), dict[Place, Decoder]()
        try:
            for place, file, text in logs.read():
                if place in old and (left := old[place]["offset"] - place.offset + len(text)) > 0:
                    decoder = decoders.setdefault(place, Decoder(FileReport(str(file)), reading))
                    for batch in filter(len, (*decoder.feed(text[:left]), *decoder.release())):
                        list(counted.split(batch, place, str(file)))
                    old[place] |= {"first_flow": place.first_flow, "flows": place.flows}
        except InputError:
            continue  # the run that reads this log will say what is wrong with it
        finally:
            logs.close()


def _state(head: dict[str, Any], leases: pl.DataFrame) -> State:
    old = head["ledger"]
    state = State.fresh(old["site"], kept=True)
    plain = {name: old[name] for name in ("site", "flows", "flagged", "timeline", "crowded_at")}
    if silence := head["silence"]:
        silence = Alert.model_validate(silence | {"kind": SENSOR_SILENT}).to_json()
    state.ledger = state.ledger.model_validate(
        plain | {"places": head["places"], "silence": silence}
    )
    state.clock = Clock.at(old["clock"]) if old["flows"] else Clock()
    members = {key: each for key, each in old["roster"]["members"].items() if each["flows"]}
    state.devices = Devices(
        Inventory.model_validate(head.get("inventory", {})), leases
    ).remembering(
        (key, each["address"], each["hardware"])
        for key, each in sorted(members.items(), key=lambda item: item[1]["last"])
        if key not in SHARED
    )
    names = pl.DataFrame([each | {"device": key} for key, each in members.items()], NAMES)
    kept = {
        name: np.array([each[name] for each in members.values()])
        for name in ("first", "last", "flows", "flagged", "active")
    }
    state.device_table = DeviceTable(
        names,
        **kept,
        key=stable_keys(names["device"]),
        ordinary=kept["flows"] - kept["flagged"],
        announced=kept["active"],
    )
    return state


def _incidents(stored: archive.Stored) -> list[Incident]:
    arrays, incidents = stored.arrays, []
    targets = np.split(arrays["targets"], np.cumsum(arrays["target_counts"]))[:-1]
    bits = np.unpackbits(arrays["ports"].reshape(-1, 65536 // 8), axis=1, bitorder="little")
    for old, hashes, ports in zip(stored.settings["facts"], targets, bits, strict=True):
        totals = Totals(**old["totals"], dated=True)
        totals.rate = totals.minute_flows
        samples = [SampleFlow(**flow) for flow in old["samples"]]
        facts = Facts(
            **old | {"totals": totals, "samples": samples}, analyser=Model.name, allowed=0
        )
        facts.labels, facts.parts = Counter(old["labels"]), Counter(old["parts"])
        facts.weights = [0.0] * len(samples)  # they were merely its first, so any later one wins
        facts.told = old["told"] and tuple(old["told"])
        incidents.append(Incident(facts, hashes, np.flatnonzero(ports).astype(np.uint16)))
    return incidents


def _rows(old: pl.DataFrame, state: State) -> pl.DataFrame:
    """The snapshot's flows with today's columns. Each keeps its device, number and verdict."""
    old = old.sort("row").with_columns(
        pl.lit(value).alias(name) for name, value in _UNJUDGED.items() if name not in old
    )
    flows = old.with_columns(
        pl.lit(None, RECORD[name]).alias(name) for name in LATER_FIELDS
    ).select(*RECORD)
    scores = old.select("malicious", pl.col("score").cast(pl.Float32), "part", label="verdict")
    seen = Observer(state.devices).observe(flows)
    batch = Scored(Traffic(flows), scores, seen, old["finding"].to_numpy().astype(np.int8))
    rows = rows_of(batch, 0, old["time"][0]).with_columns(old["device", "group", "row"])
    rows = with_acquaintance(rows, Knowledge(), Computers())
    return rows.with_columns(device_hash=stable_keys(rows["device"]), allowed=pl.lit(0, pl.Int64))


def _adopt(state: State, incident: Incident, rows: pl.DataFrame, *, is_open: bool) -> None:
    """Give an incident its peers and flows, and make later flows like those continue it."""
    tracker, facts = state.tracker, incident.facts
    facts.group, facts.totals.share = tracker.evidence.new_group(), facts.totals.flows * 0.2
    rows = rows.with_columns(group=pl.lit(facts.group, pl.Int64), weight=0.2)
    facts.totals.bulk = round(facts.totals.flows * float(rows["bulk"].sum()) / rows.height)
    add_ends(members := Members(rows), [incident])
    tracker.samples.add(members)
    if not is_open:
        return
    tracker.open[facts.group] = incident
    found = Findings(
        np.ones(rows.height), np.full(rows.height, OPENS_ANY), pooled=facts.device == POOLED
    )
    findings = as_findings(Model.name, rows, found)
    findings["end"] = facts.totals.last
    # As if it had last been heard of when its last flow came.
    times = _times(state, rows.height, min(facts.totals.last - state.clock.now, 0))
    if rows.select("service_id", "peer_key").n_unique() <= _FEW_CONTACTS:
        tracker.evidence.reopen(findings, CONTACT, facts.group, times)
        return
    # A scan goes on through each service that had many peers, and each peer with many services.
    rest = np.ones(rows.height, bool)
    for level, fixed, free in (SERVICE, "service_id", "peer_key"), (PEER, "peer_key", "service_id"):
        wide = (
            rows.select(pl.col(free).n_unique().over(fixed) > _FEW_CONTACTS).to_series().to_numpy()
        )
        tracker.evidence.reopen(findings[wide], level, facts.group, times)
        rest &= ~wide
    tracker.evidence.reopen(findings[rest], DEVICE, facts.group, times)


def _replay(state: State, rows: pl.DataFrame, groups: dict[str, np.ndarray]) -> None:
    """Flows that were no incident yet keep the weight that their group had left."""
    left = dict(zip(groups["id"].tolist(), groups["evidence"].tolist(), strict=True))
    share = pl.col("group").replace_strict(left, default=0.0) / pl.len().over("group")
    weight = rows.select(share).to_series().to_numpy()
    found = Findings(np.where(weight > 0, weight, -1), np.full(rows.height, OPENS_ANY, np.uint8))
    state.tracker.add(state.ledger.site, Model.name, rows, found, _times(state, rows.height, 0))


def _times(state: State, count: int, elapsed: float) -> Times:
    return Times(
        np.full(count, state.clock.now), np.full(count, float(elapsed)), np.zeros(count, bool)
    )
