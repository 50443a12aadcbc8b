"""How detection is doing, as it last told the store. New fields take defaults."""

from typing import TYPE_CHECKING

from pydantic import BaseModel

if TYPE_CHECKING:
    from .store import Store

TOLD_EVERY = 10.0  # seconds, while detection follows live input


class Sensor(BaseModel):
    name: str
    flows: int = 0  # records read in this run
    heard: float | None = None  # when one was last read, in epoch seconds
    lag: float | None = None  # how long before that the latest of them had ended
    skipped: int = 0  # damaged lines


class Exporter(BaseModel):
    address: str
    packets: int
    silent: bool


class Receiver(BaseModel):
    label: str  # which holds no secret
    waiting: int  # alerts
    complaint: str = ""  # why they wait


class Health(BaseModel):
    written: float  # epoch seconds
    started: float
    live: bool  # false for a run over files
    site: str
    parts: list[str] = []  # of the model
    flows: int = 0  # of all runs
    flagged: int = 0
    silent: bool = False
    sensors: list[Sensor] = []
    exporters: list[Exporter] = []
    dropped: dict[str, int] = {}  # by the collector, by cause
    receivers: list[Receiver] = []

    @classmethod
    def read(cls, store: "Store") -> "Health | None":
        rows = store.query("SELECT report FROM health")
        return cls.model_validate_json(rows[0][0]) if rows else None
