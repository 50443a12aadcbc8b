"""Sites that join late, leave early, or now and then fail to answer."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..federation.messages import Cohort, Failure, Reply, Request, Train
from ..seeds import stream
from .settings import Settings


@dataclass(frozen=True)
class Attendance:
    """It follows from the seed alone, so every rule meets the same absences."""

    late: frozenset[str] = frozenset()
    leaving: frozenset[str] = frozenset()
    dropout: float = 0.0

    @staticmethod
    def draw(sites: Sequence[str], settings: Settings) -> "Attendance":
        order = [sites[at] for at in stream(settings.seed, "attendance").permutation(len(sites))]
        late, leaving = (
            min(math.floor(share * len(sites) + 0.5), len(sites) - 1)
            for share in (settings.join_late, settings.leave_early)
        )
        leavers = order[late:][::-1][:leaving]
        return Attendance(frozenset(order[:late]), frozenset(leavers), settings.dropout)


EVERYONE = Attendance()


class AttendingCohort:
    """Those of a cohort's sites that are there."""

    def __init__(self, cohort: Cohort, attendance: Attendance, seed: int) -> None:
        self._cohort, self._attendance, self._seed = cohort, attendance, seed
        self._away = attendance.late

    def turn_over(self) -> list[str]:
        """The late sites come, and are returned. Those that leave early go."""
        self._away = self._attendance.leaving
        return [site for site in self.sites() if site in self._attendance.late]

    def sites(self) -> Sequence[str]:
        return [site for site in self._cohort.sites() if site not in self._away]

    def ask(self, requests: Mapping[str, Request]) -> Mapping[str, Reply | Failure]:
        heard = {site: each for site, each in requests.items() if not self._misses(site, each)}
        silent = dict.fromkeys(requests, Failure("it dropped out of the round"))
        return {**silent, **(self._cohort.ask(heard) if heard else {})}

    def _misses(self, site: str, request: Request) -> bool:
        if not (self._attendance.dropout and isinstance(request, Train)):
            return False
        return (
            stream(self._seed, "dropout", request.round, site).random() < self._attendance.dropout
        )
