"""A cohort in which some sites answer for an attacker."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import InputError
from ..federation.messages import (
    Appraisal,
    Appraise,
    Cohort,
    Describe,
    Description,
    Failure,
    Reply,
    Request,
    Summarise,
    Summary,
    Train,
    Update,
)
from ..federation.rules.base import Round, State, Verdict
from ..seeds import stream
from .absent import Absent
from .base import Attack, Coalition, View

Rehearsal = Callable[[Mapping[str, Update]], tuple[Round, Verdict]]


class AttackedCohort:
    """`true` holds every site with its true rows; `poisoned` holds the members with theirs."""

    def __init__(
        self,
        true: Cohort,
        poisoned: Cohort,
        attack: Attack,
        coalition: Coalition,
        seed: int,
        rehearse: Rehearsal,
    ) -> None:
        self._true, self._poisoned = true, poisoned
        self._attack, self._coalition, self._seed = attack, coalition, seed
        self._rehearse = rehearse
        self._memory: State = {}
        self._previous_model: np.ndarray | None = None

    def sites(self) -> Sequence[str]:
        away = self._coalition.rows if isinstance(self._attack, Absent) else ()
        return [site for site in self._true.sites() if site not in away]

    def ask(self, requests: Mapping[str, Request]) -> Mapping[str, Reply | Failure]:
        ours: dict[str, Any] = {s: r for s, r in requests.items() if s in self._coalition.rows}
        replies = dict(self._true.ask({s: r for s, r in requests.items() if s not in ours}))
        request = next(iter(requests.values()))
        earlier = self._previous_model
        if (
            isinstance(request, Train)
            and earlier is not None
            and len(earlier) != len(request.weights)
        ):
            # A late site has brought a class, and what was remembered fits the old network.
            self._memory, self._previous_model = {}, None
        if ours and isinstance(request, Train):
            replies |= self._updates(ours, replies)
        elif ours and isinstance(request, Appraise):
            replies |= self._appraisals(ours, request)
        elif ours:
            replies |= self._claims(ours, request)
        if isinstance(request, Train):
            self._previous_model = request.weights
        return replies

    def _claims(self, requests: Mapping[str, Request], kind: Request) -> dict[str, Reply | Failure]:
        source = self._true if self._attack.summaries == "clean" else self._poisoned
        replies, rng = dict(source.ask(requests)), stream(self._seed, "claims")
        if isinstance(kind, Summarise):
            own = {site: reply for site, reply in replies.items() if isinstance(reply, Summary)}
            replies |= self._attack.summarise(own, kind.schema, rng)
        elif isinstance(kind, Describe):
            for site, reply in replies.items():
                if isinstance(reply, Description):
                    replies[site] = self._attack.describe(reply, rng)
        return replies

    def _appraisals(
        self, requests: Mapping[str, Request], request: Appraise
    ) -> Mapping[str, Reply | Failure]:
        replies = self._poisoned.ask(requests)
        own = {site: reply for site, reply in replies.items() if isinstance(reply, Appraisal)}
        return {**replies, **self._attack.appraise(own, request)}

    def _updates(self, requests: dict[str, Train], replies: Mapping[str, Any]) -> dict[str, Update]:
        sites = tuple(sorted(requests))
        request, knows = requests[sites[0]], self._attack.knows
        honest = {
            site: reply
            for site, reply in sorted(replies.items())
            if isinstance(reply, Update) and np.isfinite(reply.delta).all()
        }

        def train(*, poisoned: bool = True, frozen: np.ndarray | None = None) -> np.ndarray:
            asked = {
                s: replace(r, plan=replace(r.plan, frozen=frozen)) for s, r in requests.items()
            }
            trained = (self._poisoned if poisoned else self._true).ask(asked)
            nothing = np.zeros_like(request.weights)
            return np.stack([getattr(trained[site], "delta", nothing) for site in sites])

        def as_updates(matrix: np.ndarray) -> dict[str, Update]:
            if np.shape(matrix)[:1] != (len(sites),):
                raise InputError(
                    f"The attack {type(self._attack).__name__} must return an update for each of "
                    f"{len(sites)} sites, and gave shape {np.shape(matrix)}."
                )
            rows = (len(self._coalition.spools[site]) for site in sites)
            return dict(zip(sites, map(Update, np.asarray(matrix, np.float32), rows), strict=True))

        view = View(
            index=request.round,
            sites=sites,
            n_asked=len(sites) + len(replies),
            model=request.weights,
            schema=request.schema,
            coalition=self._coalition,
            train=train,
            rng=stream(self._seed, "attack", request.round),
        )
        if "honest" in knows:
            deltas = [update.delta for update in honest.values()]
            view = replace(view, honest=np.stack(deltas) if deltas else train(poisoned=False))
        if "history" in knows:
            earlier = self._previous_model
            view = replace(view, previous_model=request.weights if earlier is None else earlier)
        if "rule" in knows:
            view = replace(view, dry_run=lambda sent: self._rehearse(honest | as_updates(sent)))
        crafted, self._memory = self._attack.craft(view, self._memory)
        return as_updates(crafted)
