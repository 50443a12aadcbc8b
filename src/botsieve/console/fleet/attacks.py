"""The attacks in the catalogue, and the names that sites dispute."""

from collections import defaultdict
from typing import NamedTuple

from starlette.responses import Response

from ..layout import Visit
from .listing import is_sought, page_of
from .reading import Fleet


class Attack(NamedTuple):
    name: str
    sites: list[str]  # that have summarised it
    waits: bool  # for a decision, at one of them
    disputed: bool


def catalogue(visit: Visit, fleet: Fleet) -> Response:
    sites, holders = fleet.sites(), defaultdict(list)
    for site in sites.admitted:
        for name in site.attacks:
            holders[name].append(site.name)
    waiting = {each.label for each in sites.status.proposals}
    disputed = {name for each in sites.status.disputes for name in each.classes}
    rows = [
        Attack(name, at, name in waiting, name in disputed)
        for name, at in holders.items()
        if is_sought(visit, name, *at)
    ]
    rows.sort(key=lambda attack: (-len(attack.sites), attack.name))
    return visit.show("attacks.html", sites=sites, **page_of(visit, rows))


def disputes(visit: Visit, fleet: Fleet) -> Response:
    sites = fleet.sites()
    return visit.show("disputes.html", sites=sites, **page_of(visit, sites.status.disputes))
