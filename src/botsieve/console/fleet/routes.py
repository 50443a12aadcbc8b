"""Which page answers at which path, and the frame around them."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from starlette.responses import Response

from ...errors import InputError
from ..layout import Frame, Pages, Tab, templates_of
from . import actions, attacks, incidents, rounds, sites
from .reading import Fleet

ACTIONS = {
    "/approve": actions.approval,
    "/withdraw": actions.withdrawal,
    "/revoke": actions.revocation,
    "/rollback": actions.rolling_back,
}
ROUTES: dict[str, Callable[..., Response]] = {
    "GET /": sites.overview,
    "GET /sites": sites.site_list,
    "GET /site": sites.site_page,
    "GET /attacks": attacks.catalogue,
    "GET /attacks/disputed": attacks.disputes,
    "GET /incidents": incidents.by_site,
    "GET /incidents/attacks": incidents.common_attacks,
    "GET /incidents/peers": incidents.common_peers,
    "GET /rounds": rounds.round_list,
    **{f"GET {path}": partial(actions.preview, plan) for path, plan in ACTIONS.items()},
    **{f"POST {path}": partial(actions.carry_out, plan) for path, plan in ACTIONS.items()},
}


def fleet_pages(path: Path) -> Pages:
    fleet, templates = Fleet(path), templates_of(__package__)
    templates.globals["folder"] = str(path)
    routes = {route: partial(page, fleet=fleet) for route, page in ROUTES.items()}
    return Pages(routes, templates, partial(_frame, fleet))


def _frame(fleet: Fleet) -> Frame:
    needs, disputes, warning = 0, 0, ""
    with suppress(InputError, OSError):  # the page meets the same error, and shows it in this frame
        now = fleet.sites()
        needs, disputes = len(now.suspected) + len(now.status.proposals), len(now.status.disputes)
        if not now.status.running:
            warning = "The coordinator is not running, so nothing here is being renewed."
    tabs = [
        Tab("Overview", "/", f"{needs:,}" if needs else "", urgent=True),
        Tab("Sites", "/sites"),
        Tab("Attacks", "/attacks", f"{disputes:,}" if disputes else ""),
        Tab("Incidents", "/incidents"),
        Tab("Rounds", "/rounds"),
    ]
    return Frame(fleet.folder.path.resolve().name, tabs, warning, "/")
