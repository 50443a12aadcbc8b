"""Taking part in a federation, with detection beside it or without."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from ..deployment import log
from ..deployment.documents import Invitation
from ..errors import InputError, require
from ..flows.options import ReadOptions
from ..flows.reading import Sources
from ..flows.record import Traffic
from ..site_state.samples import DAY, DAYS_KEPT
from .answering import Answerer, Gateway
from .contribution import Contribution
from .labelled_files import LabelledFiles
from .options import check_reporting
from .unflagged import QUIET_DAYS

A = TypeVar("A", bound=Answerer)

SETTLE = 3600.0
_MOST_SETTLE = (DAYS_KEPT - QUIET_DAYS) * DAY
_PARTING_SECONDS = 2.0


def join(
    invitation: str | Path,
    sources: "Sources | None",
    state: str | Path,
    *,
    stop: threading.Event | None = None,
    **options: Any,
) -> None:
    """Take part, and keep the site's own model fitted, until `stop` is set or the site is revoked.

    The rows are those of the labelled `sources` and the marks in `state`. With `unflagged`, the
    flows that `detect` has left unflagged there for `settle` seconds count as benign.
    `report_incidents` tells the coordinator their counts, to which `report_devices` and
    `report_peers` add. The other `options` are `rename`, and those of `read_flows`.
    """
    _gateway(invitation, sources, Path(state), **options).run(stop or threading.Event())


@contextmanager
def joined(
    invitation: str | Path, sources: "Sources | None", state: str | Path, **options: Any
) -> Iterator[None]:
    """`join` on a thread, for as long as the block lasts. Put `detect` in the block.

    Whatever becomes of the federation, the block goes on.
    """
    gateway = _gateway(invitation, sources, Path(state), unflagged=True, **options)
    stop = threading.Event()

    def take_part() -> None:
        try:
            gateway.run(stop)
        except (InputError, OSError) as error:
            log.error("Detection goes on without the federation. %s", error)

    thread = threading.Thread(target=take_part, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(_PARTING_SECONDS)  # it may be in a call that the coordinator holds open


def disclose(
    invitation: str | Path,
    sources: "Sources | None",
    state: str | Path | None = None,
    **options: Any,
) -> Iterator[dict[str, Any]]:
    """Each thing that `join` would send, with a key `sends` that says which it is."""
    from . import disclosure  # with the coordinator's code, which a running gateway can do without

    folder = Path(state or os.devnull)  # under which no file exists
    return disclosure.disclose(_gateway(invitation, sources, folder, **options))


def _gateway(
    invitation: str | Path, sources: "Sources | None", state: Path, **options: Any
) -> Gateway:
    return answerer(partial(Gateway, Invitation.read(invitation)), sources, state, **options)


def answerer(
    make: Callable[[Contribution, Path, Callable[[], Traffic]], A],
    sources: "Sources | None",
    state: Path,
    *,
    unflagged: bool = False,
    settle: float = SETTLE,
    rename: Mapping[str, str] | None = None,
    report_incidents: bool = False,
    report_devices: bool = False,
    report_peers: bool = False,
    short_lived: bool = False,
    **reading: Any,
) -> A:
    """A site's side of any transport, with the options of `join`."""
    require(0 <= settle <= _MOST_SETTLE, "--settle", f"from 0 to {_MOST_SETTLE:,} seconds", settle)
    check_reporting(report_incidents, report_devices, report_peers)
    files = None
    if sources is not None and not (isinstance(sources, Sequence) and not sources):
        files = LabelledFiles(sources, ReadOptions(**reading), rename)
    rows = Contribution(
        state, files, settle if unflagged else None, dict(rename or {}), short_lived
    )
    if not unflagged and not len(rows()):
        raise InputError(
            "There is nothing to train on. Give labelled files, or --follow LOG to learn from the "
            "site's own traffic, or --unflagged if `detect` already runs with this --state."
        )
    gateway = make(rows, state, rows.own)
    if report_incidents:
        from .incident_reporting import IncidentReporting

        gateway.incidents = IncidentReporting(state, report_devices, report_peers)
    return gateway
