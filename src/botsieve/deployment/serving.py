"""The coordinator's process: when to enrol, train, publish and wait."""

import math
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from ..detector.detector import Detector
from ..errors import InputError, require
from ..federation.messages import Publish
from ..federation.state import Federation
from ..models.network.perceptron import single_threaded_blas
from ..storage.files import replacing
from ..storage.locks import sole_holder
from . import log
from .cohort import HttpsCohort, RemoteCohort
from .enrolling import Enroller
from .folder import CurrentRoster, Folder
from .incident_collector import IncidentCollector
from .learning import Learning
from .peer_exchange import PeerExchange
from .publisher import Publisher
from .quorum import Quorum
from .reporting import Reporter
from .status import last_written

FIRST_ROUND_FOR_GATEWAYS = 30  # an earlier model raises false alarms, unless it is the last
_PUBLISH_SECONDS = 5  # between models in the middle of training, or ten times what one takes
TICK_SECONDS = 1.0

CohortMaker = Callable[[Folder, CurrentRoster, float], RemoteCohort]  # the last is the deadline


def serve(
    directory: str | Path,
    *,
    rounds: int | None = None,
    min_sites: int | None = None,
    seed: int | None = None,
    per_round: int = 10,
    anchor: Sequence[str | Path] = (),
    deadline: float = 30,
    stop: threading.Event | None = None,
) -> None:
    """Coordinate from the last checkpoint on: for `rounds` more, or else until `stop` is set."""
    serve_on(HttpsCohort, directory, rounds, min_sites, seed, per_round, anchor, deadline, stop)


def serve_on(
    cohort: CohortMaker,
    directory: str | Path,
    rounds: int | None,
    min_sites: int | None,
    seed: int | None,
    per_round: int,
    anchor: Sequence[str | Path],
    deadline: float,
    stop: threading.Event | None = None,
) -> None:
    for name, count in ("rounds", rounds), ("min_sites", min_sites), ("per_round", per_round):
        require(count is None or count >= 1, name, "at least 1", count)
    require(seed is None or seed >= 0, "seed", "0 or more", seed)
    require(0 < deadline <= 3600, "deadline", "above 0 and at most 3,600 seconds", deadline)
    given: dict[str, Any] = {"anchor": tuple(map(os.path.abspath, anchor)), "per_round": per_round}
    if seed is not None:
        given["seed"] = seed
    folder, stop = Folder.existing(directory), stop or threading.Event()
    if not folder.serving.exists():
        with folder.changing():
            folder.serving.touch(0o600)
    with (
        sole_holder(folder.serving, f"A coordinator is already serving {directory}."),
        single_threaded_blas(),
        closing(_Service(folder, given, Quorum(min_sites), deadline, stop, cohort)) as service,
        suppress(_Stopped),
    ):
        service.run(rounds)


class _Stopped(Exception):
    pass


class _RolledBack(Exception):
    pass


class _Service:
    def __init__(
        self,
        folder: Folder,
        given: dict[str, Any],
        quorum: Quorum,
        deadline: float,
        stop: threading.Event,
        cohort: CohortMaker,
    ) -> None:
        self.folder, self.given, self.quorum, self.stop = folder, given, quorum, stop
        self.roster, self.reporter = CurrentRoster(folder), Reporter(folder)
        self.published: Federation | None = None
        self.appraised = False  # whether the sites had their say on what was last published
        self.catalogued: tuple[object, ...] = ()
        self.next_publication = 0.0
        self._resume()
        self.cohort = cohort(folder, self.roster, deadline)
        self.enroller, self.publisher = Enroller(self.cohort), Publisher(self.cohort)
        self.exchange = PeerExchange(self.cohort, folder)
        self.collector = IncidentCollector(self.cohort, folder)

    def run(self, rounds: int | None) -> None:
        left = rounds or math.inf
        while not self.stop.is_set():
            try:
                if not left:
                    self._publish(appraised=True)
                    self.publisher.deliver()
                    return
                left -= self._turn(regardless=rounds is not None)
            except _RolledBack:
                self._resume()
                log.info("Rolled back to round %d.", self.learning.round)

    def close(self) -> None:
        self.cohort.close()
        with suppress(_Stopped, _RolledBack):
            # An interruption can fall just after a checkpoint is written.
            if self.learning.round != max(self.learning.checkpoints.rounds(), default=0):
                self._resume()
            self._publish(patiently=False)
            self._report("stopped", running=False)

    def _resume(self) -> None:
        with self.folder.changing():
            for folder in self.folder.path, self.folder.checkpoints, self.folder.incidents:
                for draft in folder.glob(".*.tmp"):  # of a write that was killed
                    draft.unlink()
            self.learning = Learning(self.folder, self.roster(), **self.given)
            self.finished = self._finished_model()
        self.reporter.status.round = self.learning.round

    def _finished_model(self) -> tuple[Federation, Publish] | None:
        """That of an idle federation. Made again, it would lack the say of any absent site."""
        learning = self.learning
        idle = learning.notes.train_until <= learning.round == last_written(self.folder).model_round
        if learning.state and idle and not learning.notes.anchor:
            with suppress(InputError, OSError):
                Detector.from_bytes(data := self.folder.model.read_bytes(), "the model")
                return learning.state, Publish(learning.round, data)
        return None

    def _turn(self, regardless: bool) -> bool:
        """Do the next thing that needs doing, and say whether that finished a round."""
        self.cohort.changed.clear()
        learning = self.learning
        if learning.checkpoints.disturbed():
            raise _RolledBack
        self.cohort.refresh()
        learning.follow(self.roster())
        waiting = self._reason_to_wait()
        self._hand_out_catalogue()
        self.exchange.turn(self.roster().keys)
        self.collector.turn(self.roster().keys)
        if not waiting and (regardless or learning.round < learning.notes.train_until):
            self._train()
            return True
        self._publish(appraised=not waiting)
        self.publisher.deliver()
        self._report(waiting or "idle until a site has new rows")
        self.cohort.changed.wait(TICK_SECONDS)
        return False

    def _reason_to_wait(self) -> str | None:
        learning, roster = self.learning, self.roster()
        online, members = len(self.cohort.reachable()), len(learning.notes.enrolled)
        too_few = self.quorum.to_begin(online, members, len(roster.keys))
        # The first enrolment settles the encoder. A later one needs no quorum, as training does.
        if too_few and (learning.state is None or self.quorum.gathering):
            return too_few
        self.reporter.note_presences(self.cohort.presences(), self.publisher.is_current)
        self.enroller.enrol(learning, roster)
        waiting = learning.state.waiting if learning.state else {}
        self.cohort.enrolled = {s: rows for s, rows in learning.tokens.items() if s not in waiting}
        reason = self.quorum.to_go_on(len(self.cohort.sites()), len(self.cohort.enrolled))
        return too_few or self.enroller.fault or reason

    def _hand_out_catalogue(self) -> None:
        """It follows the summaries alone, and so waits for no round, quorum or decision."""
        # After a restart, sites first bring back the summaries that no checkpoint holds yet.
        if (state := self.learning.state) is None or self.quorum.gathering:
            return
        sources = state.schema, state.summaries, state.waiting
        if list(map(id, sources)) != list(map(id, self.catalogued)):
            self.publisher.replace_catalogue(self.learning.catalogue())
            self.catalogued = sources
        self.publisher.deliver(with_model=False)

    def _train(self) -> None:
        learning, before = self.learning, self.learning.state
        assert before
        state = learning.coordinator.step(before, self.cohort)
        self._write(partial(learning.checkpoints.save, state, learning.notes))
        learning.state = state
        if (began := time.monotonic()) >= self.next_publication:
            self._publish()
            if state.round >= FIRST_ROUND_FOR_GATEWAYS:
                self.publisher.deliver()
            spent = time.monotonic() - began
            self.next_publication = began + spent + min(max(_PUBLISH_SECONDS, 10 * spent), 60)
        if state.events.get("no_updates") == before.events.get("no_updates"):
            self._report("training")
        else:
            self._report("training, but the last round had no sound update")
            self.stop.wait(TICK_SECONDS)

    def _publish(self, patiently: bool = True, appraised: bool = False) -> None:
        """An appraisal asks every site, so it is kept for the model with which training ends."""
        if self.finished:
            (self.published, model), self.finished, self.appraised = self.finished, None, True
            self.reporter.status.model_round = model.round
            self.publisher.replace(model)
        state, last = self.learning.state, self.published
        if not state or not state.round:
            return
        same = last and last.round == state.round and last.summaries is state.summaries
        if same and (self.appraised or not appraised):
            return
        model = self.learning.model(self.cohort if appraised else None)

        def write() -> None:
            with replacing(self.folder.model) as file:
                file.write(model.model)

        self._write(write, patiently)
        self.appraised = appraised
        self.published, self.reporter.status.model_round = self.learning.state, model.round
        self.publisher.replace(model)

    def _write(self, write: Callable[[], None], patiently: bool = True) -> None:
        """Nothing goes on until it is on the disk, so a full disk loses no round."""
        while True:
            try:
                with self.folder.changing():
                    if self.learning.checkpoints.disturbed():
                        raise _RolledBack
                    return write()
            except OSError as error:
                self._report(f"waiting for the disk, which cannot be written: {error.strerror}")
            if not patiently or self.stop.wait(TICK_SECONDS):
                raise _Stopped

    def _report(self, activity: str, running: bool = True) -> None:
        if self.learning.state:
            self.reporter.note_learning(self.learning.state)
        self.reporter.note_presences(self.cohort.presences(), self.publisher.is_current)
        self.reporter.note_activity(activity, running)
        with suppress(OSError), self.folder.changing():
            self.reporter.write()
