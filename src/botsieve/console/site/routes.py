"""Which page answers at which path, and the frame around them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from starlette.responses import Response

from ...errors import InputError
from ...site_state.health import Health
from ..layout import Frame, Pages, Tab, Visit, templates_of
from . import devices, health, incident, queue, verdicts
from .folder import Folder

ROUTES: dict[str, Callable[..., Response]] = {
    "GET /": queue.incidents,
    "GET /changes": queue.changes,
    "POST /acknowledge": queue.acknowledge,
    "POST /unacknowledge": queue.unacknowledge,
    "GET /incidents/{}": incident.incident_page,
    "POST /incidents/{}/mark": verdicts.mark,
    "POST /incidents/{}/unmark": verdicts.unmark,
    "POST /incidents/{}/allow": verdicts.allow,
    "POST /incidents/{}/disallow": verdicts.disallow,
    "POST /incidents/{}/note": verdicts.note,
    "GET /decisions": verdicts.decisions,
    "GET /devices": devices.device_list,
    "GET /device": devices.device_page,  # a key may hold a slash, so it is in the query
    "POST /device": devices.rename,
    "GET /health": health.health_page,
}


def site_pages(state: Path) -> Pages:
    folder = Folder(state)

    def with_reading(page: Callable[..., Response], visit: Visit, *ids: str) -> Response:
        with folder.reading() as reading:
            return page(visit, reading, *ids)

    routes = {route: partial(with_reading, page) for route, page in ROUTES.items()}
    return Pages(routes, templates_of(__package__), partial(_frame, folder))


def _frame(folder: Folder) -> Frame:
    report, serious, mild, problems = None, 0, 0, []
    try:
        with folder.reading() as reading:
            report = Health.read(reading.store)
            problems = [problem for problem, _ in health.problems(reading, report)]
            serious, mild = (
                queue.unjudged(reading, among).count(reading)
                for among in (queue.SERIOUS, queue.MILD)
            )
    except (InputError, OSError):
        pass  # the page meets the same error, and shows it within this frame
    tabs = [
        Tab("Incidents", "/", queue.count_words(serious) if serious else "", urgent=True),
        Tab("Changes", "/changes", queue.count_words(mild) if mild else ""),
        Tab("Devices", "/devices"),
        Tab("Decisions", "/decisions"),
        Tab("Health", "/health", "!" if problems else "", urgent=True),
    ]
    return Frame(report.site if report else "", tabs, next(iter(problems), ""), "/health")
