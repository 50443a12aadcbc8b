"""Approving, revoking and rolling back. A GET shows what the POST to the same address will do."""

import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import urlencode

from starlette.responses import Response

from ...deployment import admin
from ...deployment.status import SiteStatus
from ...errors import InputError
from ..layout import NotFound, Visit
from ..login import Message
from .listing import exactly
from .reading import Fleet
from .rounds import saved_rounds


class Plan(NamedTuple):
    template: str
    shown: dict[str, Any]
    grounds: object  # what must still be as it was shown, when the operator agrees
    back: str
    carry_out: Callable[[], object]
    outcome: str

    @property
    def digest(self) -> str:
        return hashlib.sha256(ascii((self.template, self.grounds)).encode()).hexdigest()


Planner = Callable[[Visit, Fleet], Plan]


def preview(planner: Planner, visit: Visit, fleet: Fleet) -> Response:
    plan = planner(visit, fleet)
    return visit.show(plan.template, plan=plan, sites=fleet.sites(), **plan.shown)


def carry_out(planner: Planner, visit: Visit, fleet: Fleet) -> Response:
    plan = planner(visit, fleet)
    if visit.form.get("seen") != plan.digest:
        raise InputError("This has changed since you saw it. Go back, and look at it again.")
    plan.carry_out()
    return visit.done(Message(plan.outcome))


def approval(visit: Visit, fleet: Fleet) -> Plan:
    (site, key), label, sites = _admitted(visit, fleet), exactly(visit, "class"), fleet.sites()
    if label not in site.classes:
        raise NotFound(f"{site.name} has no class {label[:80]!r}. Its page lists those it has.")
    claim = sites.claims.get(site.name, {}).get(label)
    disputes = [
        each
        for each in sites.status.disputes
        if label in each.classes and site.name in each.sites[each.classes.index(label)]
    ]
    return Plan(
        "approve.html",
        {"site": site, "label": label, "claim": claim, "disputes": disputes},
        (key, label, site.rows, claim),
        _page_of(site),
        lambda: admin.approve(fleet.folder.path, site.name, label),
        f"Approved {label} at {site.name}.",
    )


def withdrawal(visit: Visit, fleet: Fleet) -> Plan:
    (site, key), label = _admitted(visit, fleet), exactly(visit, "class")
    if label not in site.approved:
        raise NotFound(
            f"{site.name} has no approval of {label[:80]!r}. Its page lists those it has."
        )
    others = [s.name for s in fleet.sites().admitted if label in s.classes and s.name != site.name]
    return Plan(
        "withdraw.html",
        {"site": site, "label": label, "others": others},
        (key, label),
        _page_of(site),
        lambda: admin.withdraw(fleet.folder.path, site.name, label),
        f"Withdrew the approval of {label} at {site.name}.",
    )


def revocation(visit: Visit, fleet: Fleet) -> Plan:
    site, key = _admitted(visit, fleet)
    others = (each for each in fleet.sites().admitted if each.name != site.name)
    lost = set(site.attacks).difference(*(each.attacks for each in others))
    return Plan(
        "revoke.html",
        {"site": site, "lost": sorted(lost)},
        key,
        _page_of(site),
        lambda: admin.revoke(fleet.folder.path, site.name),
        f"Revoked {site.name}. To undo its part in the model, roll back to a round before it.",
    )


def rolling_back(visit: Visit, fleet: Fleet) -> Plan:
    saved, asked = saved_rounds(fleet), visit.asked("round")
    if not asked.isdecimal() or (number := int(asked)) not in saved:
        raise NotFound(f"There is no checkpoint of round {asked[:20]!r}. Choose one under Rounds.")

    def roll_back() -> None:
        from ...deployment.rollback import rollback  # which loads all that training needs

        rollback(fleet.folder.path, number)

    return Plan(
        "rollback.html",
        {"number": number, "saved": saved[number], "newest": max(saved)},
        (number, saved[number]),  # after another rollback, the number is of another model
        "/rounds",
        roll_back,
        f"Round {number} is now the newest. The gateways get its model from the coordinator.",
    )


def _admitted(visit: Visit, fleet: Fleet) -> tuple[SiteStatus, str]:
    """The site, and its key: a name may be revoked and then given to another."""
    site = fleet.sites().named(visit.asked("site"))
    if (key := fleet.folder.read_roster().keys.get(site.name)) is None:
        raise InputError(f"{site.name} is revoked. To take it back, invite it again.")
    return site, key


def _page_of(site: SiteStatus) -> str:
    return f"/site?{urlencode({'name': site.name})}"
