"""The state of a federation, read from its folder whether or not the coordinator runs."""

from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, Field

from ..errors import InputError
from ..federation.disk import numbered
from .documents import Document
from .folder import Folder
from .locks import is_held


class SiteStatus(BaseModel):
    name: str
    online: bool = False
    last_seen: datetime | None = None
    revoked: bool = False
    has_model: bool = False  # whether it holds the current one
    rows: int = 0
    classes: list[str] = []
    last_round: int | None = None  # the last in which it was asked
    weight: float = 0.0
    flagged: bool = False
    reason: str = ""


class Dispute(BaseModel):
    classes: tuple[str, str]  # the label that the model follows, then the one set aside
    sites: tuple[tuple[str, ...], tuple[str, ...]]  # those that give each of the two labels

    @property
    def sentence(self) -> str:
        one, other = (", ".join(names) for names in self.sites)
        followed, set_aside = self.classes
        return f"what is {followed} at {one} (as in the model) is {set_aside} at {other}."


class Status(Document):
    kind = "status"

    round: int = 0  # how many are finished and on the disk
    model_round: int = 0
    running: bool = False
    activity: str = "stopped"
    classes: list[str] = Field(default_factory=list)
    sites: list[SiteStatus] = Field(default_factory=list)
    disputes: list[Dispute] = Field(default_factory=list)


def status(directory: str | Path) -> Status:
    folder = Folder.existing(directory)
    found, running = last_written(folder), is_held(folder.serving)
    known, sites = {site.name: site for site in found.sites}, []
    for name, seat in sorted(folder.read_roster().sites.items()):
        site = known.get(name, SiteStatus(name=name))
        if seat.revoked:
            reason = f"revoked on {seat.revoked:%Y-%m-%d}"
            site = SiteStatus(name=name, last_seen=site.last_seen, revoked=True, reason=reason)
        elif not site.last_seen and not site.reason:
            site.reason = "invited, and not yet seen"
        site.online &= running
        sites.append(site)
    if running != found.running:
        found.activity = "starting" if running else "stopped"
    found.round = max(numbered(folder.checkpoints, "round"), default=0)
    found.running, found.sites = running, sites
    return found


def last_written(folder: Folder) -> Status:
    """The file only mirrors the checkpoints, and the coordinator writes it again if it is lost."""
    try:
        return Status.read(folder.status)
    except InputError:
        return Status()
