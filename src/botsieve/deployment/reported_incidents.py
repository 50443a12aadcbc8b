"""The incidents that sites have reported, read from the folder whether or not `serve` runs."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from ..errors import InputError, warn
from ..storage.versions import Kind, NewerFormat
from ..transport.incident_report import IncidentReport
from .documents import JsonFile
from .folder import Folder


class SiteIncidents(JsonFile, IncidentReport):
    """A site's latest report. It is the site's own word, so show its text as text."""

    kind = Kind("incident report")

    site: str
    received: datetime  # it is sent only when it changes, so `status` says if it still holds
    token: str  # by which the gateway knows it


@dataclass(frozen=True)
class Spread:
    """An attack, or a behaviour that has no attack's name, and where it is open."""

    name: str
    sites: tuple[str, ...]
    incidents: int


def reported_incidents(directory: str | Path) -> list[SiteIncidents]:
    """The latest report of each site that has opted in and is not revoked, by the site's name."""
    folder, found = Folder.existing(directory), []
    for _, key in sorted(folder.read_roster().keys.items()):
        path = report_path(folder, key)
        try:
            found.append(SiteIncidents.read(path))
        except NewerFormat:
            raise
        except InputError as error:
            if path.exists():
                warn(f"{error} Restart the coordinator, and the site will send it again.")
    return found


def at_several_sites(reports: Iterable[SiteIncidents]) -> list[Spread]:
    """What is open at two sites or more, the most widespread first."""
    counts: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for report in reports:
        for tally in report.tallies:
            if tally.open:
                counts[tally.attack or tally.behaviour][report.site] += tally.open
    spreads = (Spread(name, tuple(sorted(at)), sum(at.values())) for name, at in counts.items())
    return sorted((s for s in spreads if len(s.sites) > 1), key=lambda s: (-len(s.sites), s.name))


def report_path(folder: Folder, key: str) -> Path:
    """By its key, so that a site invited under a revoked one's name inherits nothing."""
    return folder.incidents / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"
