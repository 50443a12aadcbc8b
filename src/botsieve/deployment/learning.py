"""What a coordinator has learned, and its checkpoints. `serve` and `rollback` share it."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ..errors import InputError
from ..federation.approvals.admission import classes_to_publish
from ..federation.approvals.supervision import SupervisedCoordinator
from ..federation.checkpoint import RoundCheckpoints
from ..federation.messages import Cohort, Publish, Summary
from ..federation.recipe import RECIPES
from ..federation.rules.sieve import Sieve
from ..federation.screening import check
from ..federation.state import Federation
from ..flows.options import ReadOptions
from ..flows.reading import read_traffic
from ..flows.record import BENIGN, Traffic
from ..transport import wire
from . import log
from .agreed_names import AgreedNames
from .checkpoint_checks import check_sound
from .documents import Roster
from .downloads import catalogue_to_send, model_to_send
from .folder import Folder

ROUNDS_FOR_NEWCOMERS = 200  # after a new site or class
ROUNDS_FOR_CHANGES = 50  # after new rows of known classes, or a revocation


@dataclass(frozen=True)
class Enrolment:
    key: str  # the fingerprint of the key that the site then had
    rows: str  # its token for the rows that it summarised; empty if it gave no summary


@dataclass(frozen=True)
class CheckpointNotes:
    """What a checkpoint holds beside the federation."""

    seed: int = field(default_factory=lambda: secrets.randbits(127))
    anchor: tuple[str, ...] = ()
    per_round: int = 10
    train_until: int = 0  # the round at which to idle
    enrolled: Mapping[str, Enrolment] = field(default_factory=dict)


class Learning:
    def __init__(
        self, folder: Folder, roster: Roster, round: int | None = None, **given: Any
    ) -> None:
        """Go on from a round, by default the newest. `given` replaces fields of its notes."""
        self.checkpoints = RoundCheckpoints(folder.checkpoints)
        self.state: Federation | None = None
        notes, kept = CheckpointNotes(), self.checkpoints.rounds()
        if round is not None and round not in kept:
            nearest = sorted(sorted(kept, key=lambda other: abs(other - round))[:3])
            hint = f"The nearest are {', '.join(map(str, nearest))}" if kept else "None is finished"
            raise InputError(f"There is no checkpoint of round {round}. {hint}.")
        if kept:
            try:
                self.state, notes = _load(self.checkpoints, round or kept[-1])
            except InputError as error:
                remedy = "Restore it, or go to an earlier round with `federation rollback`."
                raise InputError(f"{error} {remedy}") from error
        self.notes = notes = replace(notes, **given)
        self.coordinator = SupervisedCoordinator(
            Sieve(),
            RECIPES["tuned"],
            per_round=notes.per_round,
            seed=notes.seed,
            anchor=_read_anchor(notes.anchor),
            approvals=roster.approvals,
        )
        if self.state and not self._drop_revoked(roster.keys):
            self._adopt(self.coordinator.weigh_evidence(self.state))
            self._recall_left_out()

    @property
    def round(self) -> int:
        return self.state.round if self.state else 0

    @property
    def tokens(self) -> dict[str, str]:
        """Each site's token for the rows that it has summarised."""
        return {site: then.rows for site, then in self.notes.enrolled.items() if then.rows}

    def enrol(self, cohort: Cohort, tokens: Mapping[str, str], keys: Mapping[str, str]) -> None:
        """Take in the sites that `tokens` names, each with its token for the rows that it has."""
        before = self.state
        named = AgreedNames(cohort, before.schema.classes if before else (BENIGN,))
        self._adopt(state := self.coordinator.enrol(before, named, tokens))
        members, summaries = (before.members, _latest(before)) if before else ({}, {})
        latest = _latest(state)
        enrolled = dict(self.notes.enrolled)
        for site in sorted(tokens):
            if state.members.get(site) is members.get(site):
                continue
            summarised = latest.get(site) is not summaries.get(site)
            enrolled[site] = Enrolment(_key_id(keys[site]), tokens[site] if summarised else "")
            if summarised:
                log.info("%s has %s labelled rows.", site, f"{state.members[site].rows:,}")
            if lacking := _left_out(state, site):
                log.warning("There is no room for %d of the classes of %s.", len(lacking), site)
        self.notes = replace(self.notes, enrolled=enrolled)

    def follow(self, roster: Roster) -> None:
        """Take up the operator's revocations and approvals, if they have changed."""
        self._drop_revoked(roster.keys)
        if (approvals := roster.approvals) != self.coordinator.approvals:
            self.coordinator = replace(self.coordinator, approvals=approvals)
            if self.state:
                self._adopt(self.coordinator.weigh_evidence(self.state))

    def _adopt(self, state: Federation) -> None:
        """Train for whatever now counts. A claim that must wait leaves the model as it is."""
        before, self.state = self.state, state
        if before and before.summaries is state.summaries and before.granted == state.granted:
            return
        familiar = before and _outline(before) == _outline(state)
        rounds = ROUNDS_FOR_CHANGES if familiar else ROUNDS_FOR_NEWCOMERS
        # With no attack to tell from benign, there is nothing to learn but a model to hand out.
        self._train_for(rounds if len(classes_to_publish(state)) > 1 else 1)

    def _drop_revoked(self, keys: Mapping[str, str]) -> bool:
        """Forget each site whose key is no longer admitted, and say whether there was one."""
        enrolled, state = self.notes.enrolled, self.state
        gone = {site for site, then in enrolled.items() if then.key != _key_id(keys.get(site, ""))}
        if not gone or state is None:
            return False

        def rest(of_sites: Mapping[str, Any]) -> dict[str, Any]:
            return {site: value for site, value in of_sites.items() if site not in gone}

        state = replace(
            state,
            members=rest(state.members),
            summaries=rest(state.summaries),
            waiting=rest(state.waiting),
            granted=rest(state.granted),
            standings=rest(state.standings),
            memory={k: a for k, a in state.memory.items() if k.partition("/")[2] not in gone},
        )
        self.state = state
        self._adopt(self.coordinator.weigh_evidence(state))
        self.notes = replace(self.notes, enrolled=rest(enrolled))
        self._recall_left_out()
        self._train_for(ROUNDS_FOR_CHANGES)
        log.info("Dropped what %s had described: revoked.", ", ".join(sorted(gone)))
        return True

    def _recall_left_out(self) -> None:
        """Have the sites enrol again that hold a class for which there was no room."""
        assert self.state
        enrolled = {
            site: replace(then, rows="") if _left_out(self.state, site) else then
            for site, then in self.notes.enrolled.items()
        }
        self.notes = replace(self.notes, enrolled=enrolled)

    def model(self, cohort: Cohort | None = None) -> Publish:
        """The sites of `cohort` appraise the candidates for it."""
        assert self.state
        return Publish(self.round, model_to_send(self.coordinator.publish(self.state, cohort)))

    def catalogue(self) -> bytes:
        assert self.state
        catalogue = self.coordinator.catalogue(self.state)
        return catalogue_to_send(catalogue) if catalogue else b""

    def _train_for(self, rounds: int) -> None:
        until = max(self.notes.train_until, self.round + rounds)
        self.notes = replace(self.notes, train_until=until)


def _load(checkpoints: RoundCheckpoints, round: int) -> tuple[Federation, CheckpointNotes]:
    state, notes = checkpoints.load(round, CheckpointNotes)
    try:
        check_sound(state)
        check(state.round == round, "it is of another round")
        check(notes.enrolled.keys() <= state.members.keys(), "it notes a site that it lacks")
        check(notes.seed >= 0 and notes.per_round >= 1, "its settings are unfit")
    except InputError as fault:
        raise InputError(f"Round {round} in {checkpoints.folder} is damaged: {fault}.") from fault
    return state, notes


def _left_out(state: Federation, site: str) -> set[str]:
    return set(state.members[site].classes).difference(state.schema.classes)


def _latest(state: Federation) -> dict[str, Summary]:
    return {**state.summaries, **state.waiting}


def _outline(state: Federation) -> object:
    labels = {label for summary in state.summaries.values() for label in summary.labels.tolist()}
    return set(state.summaries), labels, state.granted


def _key_id(key: str) -> str:
    return wire.fingerprint(key.encode())


def _read_anchor(sources: tuple[str, ...]) -> Traffic | None:
    if not sources:
        return None
    try:
        rows = read_traffic(list(sources), ReadOptions()).labelled()
    except InputError as error:
        raise InputError(f"The anchor cannot be used. {error}") from error
    if not len(rows):
        raise InputError("No row of the anchor has a label. Give it as FILE=LABEL.")
    return rows
