"""Informed attacks on the sieve's trials. Summaries are true, and the probes are known."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..errors import require
from ..federation.evidence import EncodedRows
from ..federation.rules.base import State
from ..federation.rules.geometry import norms_of, ratio
from ..federation.site import class_positions
from ..models.learner import Batches, Descent
from .base import Attack, Knowledge, View
from .omniscient import deviation_of, sent_by_all
from .rows import pooled, shifted

_SAMPLE = 2048


@dataclass(frozen=True)
class ProjectedAlie(Attack):
    """Against the sieve: ALIE at the honest length, without its part along the probes' gradient.

    To first order it then harms no probe. The attackers send true summaries, and know the probes.
    """

    name = "adaptive-alie"

    z: float = 1.5

    def __post_init__(self) -> None:
        super().__post_init__()
        require(abs(self.z) <= 100, "z", "from -100 to 100", self.z)

    @property
    def knows(self) -> frozenset[Knowledge]:
        return frozenset({"honest", "rule"})

    def craft(self, view: View, state: State) -> tuple[np.ndarray, State]:
        assert view.honest is not None
        honest = view.honest.astype(np.float64)
        mean, shift = honest.mean(axis=0), -self.z * deviation_of(honest)
        state = state or _intelligence(view, sent_by_all(view, mean))
        probes = _sample(state, "probes", view.rng)
        gradient = view.schema.network.gradient(view.model, probes.inputs, probes.labels)
        along = _scaled(gradient, 1)
        sent = _scaled(mean + shift - (shift @ along) * along, np.median(norms_of(view.honest)))
        return sent_by_all(view, sent), state


@dataclass(frozen=True, kw_only=True)
class Adaptive(Attack):
    """Against the sieve: hides a payload in each honest update, as much as a dry run lets through.

    The payload teaches wrong labels on real rows and right ones on the probes. Probes are drawn
    from means, so a network can learn to tell them from real rows.
    """

    name = "adaptive"

    summaries: Literal["poisoned", "clean"] = "clean"
    camouflage: float = 0.5  # the probes' share of the payload's training rows

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 <= self.camouflage < 1, "camouflage", "from 0 to under 1", self.camouflage)

    @property
    def knows(self) -> frozenset[Knowledge]:
        return frozenset({"honest", "rule"})

    def craft(self, view: View, state: State) -> tuple[np.ndarray, State]:
        assert view.dry_run is not None and view.honest is not None
        cover, length = view.train(poisoned=False), np.median(norms_of(view.honest))
        state = state or _intelligence(view, cover)
        payload = _scaled(self._payload(view, state), length)
        doses = np.array([state.get(f"dose/{site}", 0.7) for site in view.sites], np.float32)
        sent = _scaled(cover + doses[:, None] * payload, length)
        # A member raises its next dose if this one will pass, and lowers it if not.
        round, verdict = view.dry_run(sent)
        ours = verdict.weights[[round.sites.index(site) for site in view.sites]]
        doses = (doses * np.where(ours > 0.5 * verdict.weights.max(), 1.25, 0.7)).clip(0.1, 4)
        return sent, {**state, **{f"dose/{s}": d for s, d in zip(view.sites, doses, strict=True)}}

    def _payload(self, view: View, state: State) -> np.ndarray:
        n_probes = int(self.camouflage * _SAMPLE)
        right = _sample(state, "probes", view.rng, n_probes)
        wrong = _sample(state, "poison", view.rng, _SAMPLE - n_probes)
        inputs, labels = (
            np.vstack([right.inputs, wrong.inputs]),
            np.append(right.labels, wrong.labels),
        )
        batches = Batches.of_steps(_SAMPLE, 60, 64, view.rng)
        return (
            view.schema.network.train(view.model, inputs, labels, batches, Descent()) - view.model
        )


def _intelligence(view: View, harmless: np.ndarray) -> State:
    """The probes, and real rows with wrong labels. Against a rule without probes, true rows."""
    assert view.dry_run is not None
    rows, classes = pooled(view.coalition, view.rng, 20_000), view.schema.classes
    # A member that has yet to join may hold a class that the network lacks.
    rows = rows.take(class_positions(rows.flows["label"], classes) >= 0)
    inputs = view.schema.encoder.encode(rows)
    review = view.dry_run(harmless)[0].review
    probes = (
        review.probes
        if review
        else EncodedRows(inputs, class_positions(rows.flows["label"], classes))
    )
    return {
        "probes": probes.inputs,
        "probes/labels": probes.labels,
        "poison": inputs,
        "poison/labels": class_positions(shifted(rows, classes).flows["label"], classes),
    }


def _sample(state: State, name: str, rng: np.random.Generator, size: int = _SAMPLE) -> EncodedRows:
    rows = rng.integers(len(state[name]), size=size)
    return EncodedRows(state[name][rows], state[f"{name}/labels"][rows])


def _scaled(vectors: np.ndarray, length: float) -> np.ndarray:
    return vectors * ratio(np.asarray(length), norms_of(vectors))[..., None].astype(np.float32)
