"""What the pages know of a federation's folder."""

from collections.abc import Hashable
from functools import cached_property, lru_cache
from pathlib import Path

from ...deployment.folder import Folder
from ...deployment.reported_incidents import SiteIncidents, reported_incidents
from ...deployment.status import SiteStatus, Status, status
from ...federation.approvals.objections import Proposal
from ...storage.locks import is_held
from ...storage.reloading import stamp
from ..layout import NotFound


class Fleet:
    """Open pages ask every few seconds, so files are parsed again only once they have changed."""

    def __init__(self, path: Path) -> None:
        self.folder = folder = Folder.existing(path)
        self._sites = lru_cache(1)(lambda _: Sites(status(path)))
        self._reports = lru_cache(1)(lambda _: {r.site: r for r in reported_incidents(path)})
        self._status_files = folder.status, folder.roster, folder.checkpoints

    def sites(self) -> "Sites":
        return self._sites((is_held(self.folder.serving), _stamps(*self._status_files)))

    def reports(self) -> dict[str, SiteIncidents]:
        return self._reports(_stamps(self.folder.roster, self.folder.incidents))


class Sites:
    """One reading of the status."""

    def __init__(self, found: Status) -> None:
        self.status = found
        self.by_name = {site.name: site for site in found.sites}
        self.admitted = [site for site in found.sites if not site.revoked]
        self.suspected = [site for site in found.sites if site.flagged]

    @cached_property
    def claims(self) -> dict[str, dict[str, Proposal]]:
        """Those that await a decision, by site and class."""
        claims: dict[str, dict[str, Proposal]] = {}
        for each in self.status.proposals:
            claims.setdefault(each.site, {})[each.label] = each
        return claims

    def named(self, name: str) -> SiteStatus:
        if name not in self.by_name:
            raise NotFound(f"No site is called {name[:80]!r}. Look for it under Sites.")
        return self.by_name[name]


def _stamps(*paths: Path) -> Hashable:
    return tuple(map(stamp, paths))
