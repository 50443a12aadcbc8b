"""How detection is doing, as it last told the store. New fields take defaults."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel, ValidationError

from ..storage.files import replacing
from .own_model import FEDERATION

if TYPE_CHECKING:
    from .store import Store

TOLD_EVERY = 10.0  # seconds, while detection follows live input
_CONTACT = f"{FEDERATION}/contact.json"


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


class Contact(BaseModel):
    """A gateway's, with its coordinator. It has a file, since a gateway may run by itself."""

    coordinator: str
    complaint: str = ""  # why there is none

    @classmethod
    def read(cls, state: Path) -> "Contact | None":
        try:
            return cls.model_validate_json((state / _CONTACT).read_bytes())
        except (OSError, ValidationError):
            return None

    def write(self, state: Path) -> None:
        # A full disk must not end the site's part in the federation.
        with suppress(OSError), replacing(state / _CONTACT, secret=True) as file:
            file.write(self.model_dump_json().encode())
