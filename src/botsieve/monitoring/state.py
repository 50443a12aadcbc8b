"""All that `detect` needs in order to go on, and its form in the store."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel

from ..features.context.computers import Computers
from ..features.context.devices import Devices
from ..features.context.names import Names
from ..flows.conversations.stage import Conversations
from ..site_state.store import DamagedStore, Store
from ..storage import quick_archive
from ..storage.archive import Stored
from ..storage.damage import damage_in
from ..storage.frames import as_array
from ..storage.versions import Kind, NewerFormat
from .clock import Clock
from .device_table import DeviceTable
from .incidents.flow_samples import FlowSamples
from .incidents.incident import Incident
from .incidents.tally_table import TallyTable
from .incidents.tracker import Tracker
from .timeline import Timeline

# The store holds an archive of each.
_KINDS: dict[str, Kind[Stored]] = {
    name: Kind(f"saved {name}")
    for name in (
        "ledger", "devices", "device table", "windows", "evidence", "waiting", "analysers",
        "conversations", "names",
    )
}  # fmt: skip
_OPTIONAL = ("conversations", "names")  # which older stores lack


class Ledger(BaseModel):
    """The plain data. New fields take defaults."""

    site: str
    flows: int = 0
    flagged: int = 0
    lookups: int = 0  # that were findings
    computers: list[int] = []  # the hashes of the devices that have browsed
    timeline: Timeline = Timeline()
    places: dict[str, Any] = {}  # how far each log has been read
    silence: dict[str, Any] | None = None  # the open alert about a silent sensor
    crowded_at: float | None = None  # when there were last too many new addresses
    notices: list[float] = []  # when the latest about new devices were raised
    allow_list: str = ""  # a digest of the rules by which the open incidents were judged


@dataclass
class State:
    ledger: Ledger
    tracker: Tracker
    clock: Clock = field(default_factory=Clock)
    devices: Devices = field(default_factory=Devices)
    device_table: DeviceTable = field(default_factory=DeviceTable)
    windows: dict[str, np.ndarray] = field(default_factory=dict)
    analysers: dict[str, Stored] = field(default_factory=dict)  # by name
    conversations: Conversations = field(default_factory=Conversations)
    names: Names = field(default_factory=Names)
    computers: Computers = field(default_factory=Computers)

    @property
    def places(self) -> dict[str, Any]:
        return self.ledger.places

    @classmethod
    def fresh(cls, site: str, *, kept: bool) -> "State":
        return cls(Ledger(site=site), Tracker(FlowSamples(whole=kept)))

    def archives(self) -> dict[str, bytes]:
        """All but the open incidents, which the store holds as rows."""
        waiting = {str(n): as_array(rows) for n, rows in enumerate(self.tracker.waiting.values())}
        analysers = {str(n): stored for n, stored in enumerate(self.analysers.values())}
        nested = Stored.nest(analysers)
        self.ledger.computers = self.computers.keys.tolist()
        parts = {
            "ledger": Stored(self.ledger.model_dump(mode="json"), {"clock": self.clock.state}),
            "devices": self.devices.to_stored(),
            "device table": self.device_table.to_stored(),
            "windows": Stored({}, self.windows),
            "evidence": self.tracker.evidence.to_stored(),
            "waiting": Stored({"names": list(self.tracker.waiting)}, waiting),
            "analysers": Stored({"names": list(self.analysers), **nested.settings}, nested.arrays),
            "conversations": self.conversations.to_stored(),
            "names": self.names.to_stored(),
        }
        return {name: quick_archive.pack(_KINDS[name], stored) for name, stored in parts.items()}

    @classmethod
    def load(cls, store: Store) -> "State | None":
        """None if nothing has been saved yet."""
        if not (archives := store.state()):
            return None
        try:
            parts = {name: _unpacked(name, archives, store) for name in _KINDS}
            rows = store.details("open")
            with damage_in(store.path):
                return cls._from(parts, [Incident.from_row(*row[1:]) for row in rows])
        except (NewerFormat, DamagedStore):
            raise
        except ValueError as error:
            raise DamagedStore(str(error)) from error

    @classmethod
    def _from(cls, parts: Mapping[str, Stored], incidents: list[Incident]) -> "State":
        tracker, waiting, analysers = (
            Tracker(FlowSamples(whole=True)),
            parts["waiting"],
            parts["analysers"],
        )
        tracker.evidence = TallyTable.from_stored(parts["evidence"])
        tracker.open = {incident.facts.group: incident for incident in incidents}
        for n, name in enumerate(waiting.settings["names"]):
            tracker.hold(name, pl.read_parquet(waiting.arrays[str(n)].tobytes()))
        return cls(
            Ledger.model_validate(parts["ledger"].settings),
            tracker,
            Clock(parts["ledger"].arrays["clock"]),
            Devices.from_stored(parts["devices"]),
            DeviceTable.from_stored(parts["device table"]),
            parts["windows"].arrays,
            {name: analysers.member(str(n)) for n, name in enumerate(analysers.settings["names"])},
            Conversations.from_stored(parts["conversations"]),
            Names.from_stored(parts["names"]),
            Computers(parts["ledger"].settings.get("computers", ())),
        )


def saved_devices(store: Store) -> tuple[Devices, DeviceTable]:
    archives = store.state()
    devices, table = (_unpacked(name, archives, store) for name in ("devices", "device table"))
    with damage_in(store.path):
        return Devices.from_stored(devices), DeviceTable.from_stored(table)


def _unpacked(name: str, archives: Mapping[str, bytes], store: Store) -> Stored:
    if name in _OPTIONAL and name not in archives:
        return Stored()
    return quick_archive.unpack(_KINDS[name], archives.get(name, b""), str(store.path))
