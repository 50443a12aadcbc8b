"""Fetches, checks and keeps the reports of the sites that have chosen to report incidents."""

import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from ..errors import InputError
from ..federation.messages import ReportIncidents
from ..federation.replies import ask
from ..site_state.shared_peers import fit_to_share
from ..storage.folders import private_folder
from ..transport.incident_report import MAX_REPORT_BYTES, IncidentReport
from . import log
from .cohort import RemoteCohort
from .documents import now
from .folder import Folder
from .reported_incidents import SiteIncidents, report_path

PAUSE_SECONDS = 10.0  # between two reports of one site
_IN_A_TURN = 100


class IncidentCollector:
    """A report stands, also while its site is away, until the site opts out or is revoked."""

    def __init__(self, cohort: RemoteCohort, folder: Folder) -> None:
        self._cohort, self._folder = cohort, folder
        self._tokens = dict.fromkeys(folder.incidents.glob("*.json"), "")  # of the last one sent
        for path in self._tokens:
            with suppress(InputError):
                self._tokens[path] = SiteIncidents.read(path).token
        self._next_report: dict[str, float] = {}
        self._next_turn = 0.0

    def turn(self, keys: Mapping[str, str]) -> None:
        """`keys` are those of the admitted sites."""
        if (began := time.monotonic()) < self._next_turn:
            return
        try:
            self._collect(keys)
        except (OSError, InputError) as error:
            log.warning("Cannot keep the sites' reports of incidents, for now: %s", error)
        # Four times as long is left for training, however often sites change their reports.
        self._next_turn = began + 5 * (time.monotonic() - began)

    def _collect(self, keys: Mapping[str, str]) -> None:
        began, said = time.monotonic(), self._cohort.presences()
        tokens = {site: seen.incidents for site, seen in said.items() if seen.online}
        if not (self._tokens or any(tokens.values())):
            return
        paths = {
            s: report_path(self._folder, key) for s, key in keys.items() if tokens.get(s) != ""
        }
        for path in self._tokens.keys() - paths.values():
            self._keep(path, None, "")
            del self._tokens[path]
        due = [
            site
            for site in self._cohort.reachable()
            if site in paths and tokens.get(site) not in (None, self._tokens.get(paths[site]))
            if began >= self._next_report.get(site, 0)
        ]
        due = sorted(due, key=lambda site: self._next_report.get(site, 0))[:_IN_A_TURN]
        self._next_report |= dict.fromkeys(due, began + PAUSE_SECONDS)
        for site, reply in ask(self._cohort, dict.fromkeys(due, ReportIncidents())).replies.items():
            self._keep(paths[site], _checked(site, reply.report, tokens[site]), tokens[site])

    def _keep(self, path: Path, report: SiteIncidents | None, token: str) -> None:
        with self._folder.changing():
            if report:
                private_folder(path.parent)
                report.write(path)
            else:
                path.unlink(missing_ok=True)
        self._tokens[path] = token


def _checked(site: str, data: bytes, token: str) -> SiteIncidents | None:
    if not data:  # it has opted out since its last call
        return None
    try:
        if len(data) > MAX_REPORT_BYTES:
            raise InputError(f"it has over {MAX_REPORT_BYTES:,} bytes")
        report = IncidentReport.model_validate_json(data)
    except (InputError, ValidationError) as error:
        log.warning("%s: its report of incidents is refused: %s.", site, _cause(error))
        return None
    for tally in report.tallies:
        tally.peers = tally.peers and fit_to_share(tally.peers)
    return SiteIncidents(site=site, received=now(), token=token, **dict(report))


def _cause(error: InputError | ValidationError) -> str:
    if isinstance(error, InputError):
        return str(error)
    fault = error.errors()[0]
    return ": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"]]))
