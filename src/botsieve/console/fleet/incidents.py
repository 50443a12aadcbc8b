"""The incidents that sites have chosen to report, and what several sites have in common."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from starlette.responses import Response

from ...deployment.reported_incidents import SiteIncidents, at_several_sites
from ...transport.incident_report import IncidentTally
from ..layout import Visit
from .listing import exactly, is_sought, page_of
from .reading import Fleet

_WORST_FIRST = ("high", "medium", "low", "info")


class CommonPeer(NamedTuple):
    name: str
    sites: list[str]


class Totals(NamedTuple):
    report: SiteIncidents
    open: int
    closed: int
    worst: IncidentTally | None  # of those that are open


def peers_at_several_sites(reports: Iterable[SiteIncidents]) -> list[CommonPeer]:
    """Those that two sites or more name beside an open incident, the most widespread first."""
    sites = defaultdict(list)
    for report in reports:
        for peer in _open_peers(report):
            sites[peer].append(report.site)
    common = (CommonPeer(peer, at) for peer, at in sites.items() if len(at) > 1)
    return sorted(common, key=lambda peer: (-len(peer.sites), peer.name))


def by_site(visit: Visit, fleet: Fleet) -> Response:
    reports, attack, peer = fleet.reports(), exactly(visit, "attack"), exactly(visit, "peer")
    rows = [
        _totals(report)
        for report in reports.values()
        if not attack or any((t.attack or t.behaviour) == attack for t in report.tallies if t.open)
        if not peer or peer in _open_peers(report)
        if is_sought(visit, report.site) or is_sought(visit, *_texts(report))
    ]
    rows.sort(key=lambda row: (_rank(row.worst), -row.open))
    shown = page_of(visit, rows)
    return visit.show("incidents.html", sites=fleet.sites(), reporting=len(reports), **shown)


def common_attacks(visit: Visit, fleet: Fleet) -> Response:
    shown = page_of(visit, at_several_sites(reports := fleet.reports().values()))
    return visit.show("common.html", kind="attack", reporting=len(reports), **shown)


def common_peers(visit: Visit, fleet: Fleet) -> Response:
    shown = page_of(visit, peers_at_several_sites(reports := fleet.reports().values()))
    return visit.show("common.html", kind="peer", reporting=len(reports), **shown)


def _open_peers(report: SiteIncidents) -> set[str]:
    return {peer for tally in report.tallies if tally.open for peer in tally.peers or ()}


def _texts(report: SiteIncidents) -> Iterator[str | None]:
    for tally in report.tallies:
        yield from (tally.behaviour, tally.attack, *(tally.devices or ()), *(tally.peers or ()))


def _totals(report: SiteIncidents) -> Totals:
    tallies = report.tallies
    worst = min((each for each in tallies if each.open), key=_rank, default=None)
    return Totals(report, sum(t.open for t in tallies), sum(t.closed for t in tallies), worst)


def _rank(tally: IncidentTally | None) -> int:
    return _WORST_FIRST.index(tally.severity) if tally else len(_WORST_FIRST)
