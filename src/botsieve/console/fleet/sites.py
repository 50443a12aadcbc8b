"""The overview, the list of sites, and one site's page."""

from collections.abc import Callable

from starlette.responses import Response

from ...deployment.reported_incidents import at_several_sites
from ...deployment.status import SiteStatus
from ..layout import Visit
from .incidents import peers_at_several_sites
from .listing import exactly, is_sought, page_of
from .reading import Fleet, Sites


def overview(visit: Visit, fleet: Fleet) -> Response:
    sites, reports = fleet.sites(), fleet.reports().values()
    return visit.show(
        "overview.html",
        sites=sites,
        counts={
            name: sum(map(is_in, sites.status.sites)) for name, is_in in _groups(sites).items()
        },
        reporting=len(reports),
        attacks=at_several_sites(reports),
        peers=peers_at_several_sites(reports),
    )


def site_list(visit: Visit, fleet: Fleet) -> Response:
    sites = fleet.sites()
    groups, attack = _groups(sites), exactly(visit, "attack")
    is_shown = groups.get(visit.asked("show"), lambda _: True)
    calls, against = exactly(visit, "calls"), exactly(visit, "against")
    side = {
        name
        for dispute in sites.status.disputes
        if {*dispute.classes} == {calls, against}
        for name in dispute.sites[dispute.classes.index(calls)]
    }
    rows = [
        site
        for site in sites.status.sites
        if is_shown(site) and is_sought(visit, site.name, site.reason, *site.classes)
        if (not attack or attack in site.attacks) and (not calls or site.name in side)
    ]
    if visit.asked("order") != "name":
        rows.sort(key=lambda s: (s.revoked, not s.flagged, s.name not in sites.claims, s.online))
    return visit.show("sites.html", sites=sites, **page_of(visit, rows))


def site_page(visit: Visit, fleet: Fleet) -> Response:
    sites = fleet.sites()
    site = sites.named(visit.asked("name"))
    disputes = [d for d in sites.status.disputes if any(site.name in side for side in d.sites)]
    report = fleet.reports().get(site.name)
    return visit.show("site.html", sites=sites, site=site, disputes=disputes, report=report)


def _groups(sites: Sites) -> dict[str, Callable[[SiteStatus], bool]]:
    return {
        "online": lambda site: site.online,
        "offline": lambda site: not (site.online or site.revoked),
        "suspected": lambda site: site.flagged,
        "waiting": lambda site: site.name in sites.claims,
        "behind": lambda site: not (site.has_model or site.revoked),
        "no-own-model": lambda site: not (site.own_model or site.revoked),
        "revoked": lambda site: site.revoked,
    }
