"""Whether detection runs and keeps up, and what to do where it does not."""

import shutil
import time
from collections.abc import Iterator

from starlette.responses import Response

from ...errors import InputError
from ...flows.collector import losses
from ...monitoring.state_folder import is_claimed
from ...monitoring.words import counted, span
from ...site_state.edits import Edits
from ...site_state.health import TOLD_EVERY, Contact, Health
from ...site_state.own_model import CATALOGUE, FEDERATION, JOIN_LOCK, MODEL, Note
from ...storage.locks import is_held
from ..layout import Visit
from .folder import Reading

_STALE = 12 * TOLD_EVERY
_LAGGING = 900.0  # seconds; routers may hold a flow for some minutes before they export it
_LITTLE_ROOM = 200_000_000


def problems(reading: Reading, health: Health | None) -> Iterator[tuple[str, str]]:
    """What is wrong, the worst first, each with what to do."""
    start = f"Start it: botsieve watch LOGS --state {reading.state}"
    if not is_claimed(reading.state):
        if health is None or health.live:
            yield "Detection is not running, so no new traffic is being judged.", start
    elif health and health.live and (age := time.time() - health.written) > _STALE:
        yield (
            f"Detection runs, but has saved nothing for {span(age)}.",
            "It may be starting, stuck or out of disk space. Read its log.",
        )
    elif health:
        yield from _of_running(health)
    if shutil.disk_usage(reading.state).free < _LITTLE_ROOM:
        yield "The disk is nearly full.", "Make room, or the history will stop being saved."
    try:
        Edits.read(reading.state)
    except InputError as error:
        yield "The console's allow rules and names cannot be read.", str(error)


def _of_running(health: Health) -> Iterator[tuple[str, str]]:
    if health.silent:
        yield "No flows are arriving.", "Check the sensor and its log."
    for exporter in (each for each in health.exporters if each.silent):
        yield f"The exporter {exporter.address} is silent.", "Check its flow export."
    for receiver in (each for each in health.receivers if each.complaint):
        waiting = counted(receiver.waiting, "alert")
        yield (
            f"Alerts are not reaching {receiver.label}.",
            f"The outbox, below, says why. It keeps {waiting} until the receiver is back.",
        )
    for sensor in (each for each in health.sensors if abs(each.lag or 0) > _LAGGING):
        if (lag := sensor.lag or 0) > 0:
            yield (
                f"The latest flows were {span(lag)} old when they were read.",
                f"That is usual while the history of {sensor.name} is read. If it lasts, check the "
                "sensor's clock, and the load on this machine.",
            )
        else:
            yield f"Flows are dated {span(-lag)} ahead.", f"Check the clock behind {sensor.name}."


def health_page(visit: Visit, reading: Reading) -> Response:
    state, health, federation = reading.state, Health.read(reading.store), None
    if (state / FEDERATION).is_dir():
        made = {n: (state / n).stat().st_mtime for n in (MODEL, CATALOGUE) if (state / n).exists()}
        federation = {
            "running": is_held(state / JOIN_LOCK),
            "contact": Contact.read(state),
            "model": made.get(MODEL),
            "catalogue": made.get(CATALOGUE),
            "why_shared": Note.read(state).why_shared,
        }
    dropped = health.dropped if health else {}
    return visit.show(
        "health.html",
        health=health,
        running=is_claimed(state),
        problems=list(problems(reading, health)),
        drops=[losses.describe(cause, n) for cause, n in dropped.items() if cause in losses.CAUSES],
        federation=federation,
        free=shutil.disk_usage(state).free,
    )
