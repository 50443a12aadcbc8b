"""The state of a federation, read from its folder whether or not the coordinator runs."""

from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, Field

from ..errors import InputError
from ..federation.approvals.objections import Dispute, Proposal
from ..storage.folders import numbered
from ..storage.locks import is_held
from ..storage.versions import Kind, NewerFormat
from .documents import JsonFile
from .folder import Folder

OUTDATED = "it runs botsieve 0.2.0, and must be upgraded"


class SiteStatus(BaseModel):
    name: str
    online: bool = False
    last_seen: datetime | None = None
    revoked: bool = False
    has_model: bool = False  # whether it holds the current network and catalogue
    own_model: bool = False  # whether it says that it runs a model of its own
    outdated: bool = False  # whether its gateway last called as 0.2.0, which cannot take part
    rows: int = 0
    classes: list[str] = []
    attacks: list[str] = []  # the classes that it has summarised for the catalogue
    approved: list[str] = []
    last_round: int | None = None  # the last in which it was asked
    weight: float = 0.0
    flagged: bool = False
    reason: str = ""


class Status(JsonFile):
    kind = Kind("status")
    most_bytes = 1 << 30  # it grows with what sites say, and they must not be able to hide it

    round: int = 0  # how many are finished and on the disk
    model_round: int = 0
    running: bool = False
    activity: str = "stopped"
    classes: list[str] = Field(default_factory=list)
    sites: list[SiteStatus] = Field(default_factory=list)
    disputes: list[Dispute] = Field(default_factory=list)
    proposals: list[Proposal] = Field(default_factory=list)  # that await a decision


def status(directory: str | Path) -> Status:
    """The round, each site, and what awaits a decision, whether or not `serve` is running."""
    folder = Folder.existing(directory)
    found, running = last_written(folder), is_held(folder.serving)
    known, sites = {site.name: site for site in found.sites}, []
    for name, seat in sorted(folder.read_roster().sites.items()):
        site = known.get(name, SiteStatus(name=name))
        if seat.revoked:
            reason = f"revoked on {seat.revoked:%Y-%m-%d}"
            site = SiteStatus(name=name, last_seen=site.last_seen, revoked=True, reason=reason)
        elif site.outdated and not site.flagged:
            site.reason = OUTDATED
        elif not site.last_seen and not site.reason:
            site.reason = "invited, and not yet seen"
        site.online &= running
        site.approved = [] if seat.revoked else sorted(seat.approved)
        sites.append(site)
    gone = {site.name for site in sites if site.revoked}
    found.proposals = [each for each in found.proposals if each.site not in gone]
    if running != found.running:
        found.activity = "starting" if running else "stopped"
    found.round = max(numbered(folder.checkpoints, "round"), default=0)
    found.running, found.sites = running, sites
    return found


def last_written(folder: Folder) -> Status:
    """The file only mirrors the checkpoints, and the coordinator writes it again if it is lost."""
    try:
        return Status.read(folder.status)
    except NewerFormat:
        raise
    except InputError:
        return Status()
