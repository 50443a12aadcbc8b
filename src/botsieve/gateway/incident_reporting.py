"""Makes the report of a site's incidents, with no more in it than the operator has chosen."""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from ..deployment import log
from ..errors import InputError
from ..monitoring.behaviours import Severity
from ..monitoring.incidents.incident import FACTS
from ..monitoring.outside_peers import outside_peers
from ..monitoring.state_folder import read_store
from ..site_state.marks import read_marks
from ..site_state.own_model import CATALOGUE
from ..site_state.samples import DAY
from ..site_state.store import Store
from ..storage.reloading import Reloader
from ..transport.catalogue_file import unpack_catalogue
from ..transport.incident_report import (
    DAYS,
    LAST_SECOND,
    MAX_REPORT_BYTES,
    MOST_NAMED,
    MOST_TALLIES,
    IncidentReport,
    IncidentTally,
    fit_text,
)

PAUSE_SECONDS = 30.0  # between two looks at the store, or fifty times what one takes
_LATEST = 50  # incidents of a tally, among which its devices and peers are sought

_COUNTED = """
    SELECT number, behaviour, severity, open, first, last, (
        SELECT value FROM json_each(?1) WHERE value = json_extract(alert, '$.attack')
    ) AS attack
    FROM incidents JOIN details ON incident = number
    WHERE NOT notice AND NOT silenced AND (open OR last >= ?2)
        AND id NOT IN (SELECT value FROM json_each(?3))
"""
_TALLIES = f"""
    SELECT behaviour, attack, severity, sum(open), sum(NOT open), min(first), max(last),
        json_group_array(number) FILTER (WHERE recency <= {_LATEST})
    FROM (
        SELECT *, row_number() OVER (
            PARTITION BY behaviour, attack, severity ORDER BY open DESC, last DESC
        ) AS recency FROM ({_COUNTED})
    )
    GROUP BY behaviour, attack, severity
    ORDER BY sum(open) > 0 DESC, severity DESC, count(*) DESC, behaviour, attack
"""
_DETAILS = """
    SELECT name, facts FROM incidents JOIN details ON incident = number
    WHERE number IN (SELECT value FROM json_each(?)) ORDER BY open DESC, last DESC, number
"""


@dataclass
class IncidentReporting:
    """Calling it gives the report as it is sent, or nothing while the store cannot be read."""

    state: Path
    devices: bool = False
    peers: bool = False

    def __post_init__(self) -> None:
        self._report, self._complaint, self._next_look = b"", "", 0.0
        self._classes = Reloader([self.state / CATALOGUE], self._known_classes, log.warning)

    def __call__(self) -> bytes:
        if (began := time.monotonic()) >= self._next_look:
            try:
                with read_store(self.state) as store:
                    self._report, self._complaint = self._make(store), ""
            except (InputError, OSError, ValueError) as error:
                if self._complaint != str(error):
                    log.info("There are no incidents to report as yet. %s", error)
                self._report, self._complaint = b"", str(error)
            self._next_look = began + max(PAUSE_SECONDS, 50 * (time.monotonic() - began))
        return self._report

    def _known_classes(self) -> tuple[str, ...]:
        """Any other name of an attack is from the site's own marks or models, and stays here."""
        try:
            return unpack_catalogue((self.state / CATALOGUE).read_bytes(), "it").classes
        except (InputError, OSError):
            return ()

    def _make(self, store: Store) -> bytes:
        self._classes.refresh()
        benign = [mark.verdict.incident for mark in read_marks(self.state) if mark.benign]
        given = json.dumps(self._classes.current), time.time() - DAYS * DAY, json.dumps(benign)
        rows, report = store.query(_TALLIES, *given), IncidentReport()
        for behaviour, attack, severity, open, closed, first, last, latest in rows[:MOST_TALLIES]:
            tally = IncidentTally(
                behaviour=fit_text(behaviour),
                attack=attack,
                severity=Severity(severity).word,  # type: ignore[arg-type]
                open=open,
                closed=closed,
                first=_hour(first),
                last=_hour(last),
            )
            details = store.query(_DETAILS, latest) if self.devices or self.peers else []
            if self.devices:
                tally.devices = _few(name for name, _ in details if name)
            if self.peers:
                facts = (FACTS.validate_json(each) for _, each in details if each)
                tally.peers = _few(peer for each in facts for peer in outside_peers(each))
            report.tallies.append(tally)
        while True:
            report.omitted = sum(row[3] + row[4] for row in rows[len(report.tallies) :])
            if len(data := report.model_dump_json(exclude_none=True).encode()) <= MAX_REPORT_BYTES:
                return data
            report.tallies.pop()


def _few(names: Iterable[str]) -> list[str]:
    found: dict[str, None] = {}
    for name in names:
        found[fit_text(name)] = None
        if len(found) == MOST_NAMED:
            break
    return list(found)


def _hour(seconds: float) -> datetime:
    return datetime.fromtimestamp(min(max(seconds, 0), LAST_SECOND) // 3600 * 3600, UTC)
