"""A federation as a scikit-learn classifier."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ..detector.part import Judgement
from ..errors import InputError, listed, require
from ..federation.coordinator import HIDDEN, Coordinator
from ..federation.rules.base import Rule
from ..federation.site import Site
from ..fitting.ensemble import job_count, seed_of
from ..flows.datasets.labels import class_name
from ..flows.record import BENIGN, RECORD, Traffic, check_class_count
from ..models.network.perceptron import single_threaded_blas
from ..seeds import stream
from .cohort import LocalCohort
from .methods import Methods, check_options, expecting
from .partition import MAX_SITES
from .references import Reference
from .settings import DEFAULT_RULE, Settings

_SERVER_ROWS_PER_CLASS = 10


class FederatedClassifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier that trains the shared network across the sites of its rows.

    `fit(X, y, sites)` takes numbers, with NaN where one is missing, and each row's site. The
    settings are those of `simulate`, whose `set` is `options` here. `benign` is the class of
    ordinary traffic: by default one with a name such as benign or Normal, or else the first.
    """

    # Training without the sites would be no federation, so they are asked for by default.
    __metadata_request__fit: ClassVar = {"sites": True}

    def __init__(
        self,
        rule: str | Rule = DEFAULT_RULE,
        *,
        recipe: str = "tuned",
        rounds: int = 200,
        per_round: int = 10,
        hidden: Sequence[int] = HIDDEN,
        guard: bool | None = None,
        options: Mapping[str, Any] | None = None,
        benign: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.rule = rule
        self.recipe = recipe
        self.rounds = rounds
        self.per_round = per_round
        self.hidden = hidden
        self.guard = guard
        self.options = options
        self.benign = benign
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sites: Any = None) -> Self:
        """Without `sites`, one site holds every row."""
        X, y = validate_data(self, X, y, dtype=np.float64, ensure_all_finite="allow-nan")
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        self._names = _class_names(self.classes_.tolist(), self.benign)
        rows = self._traffic(X, pl.Series(self._names).gather(codes))
        held = _rows_of_sites(sites, len(X))
        settings = self._settings()
        methods = Methods.of(settings)
        check_options(settings.set, [methods])
        if isinstance(methods.rule, Reference):
            raise InputError(f"{methods.rule.name} is a row of a grid, and no federation's rule.")
        rule, seed = expecting(methods.rule, 1), settings.seed
        anchor = rows.take(_server_rows(codes, seed)) if rule.needs.server_rows else None
        coordinator = Coordinator(
            rule,
            methods.recipe,
            settings.hidden,
            min(settings.per_round, len(held)),
            seed,
            anchor,
            settings.guard,
            learner=methods.learner,
            of_flows=False,
        )
        threads = job_count(self.n_jobs)
        with ThreadPoolExecutor(threads) as workers, single_threaded_blas():
            pool = workers if threads > 1 else None
            coordinator = replace(coordinator, pool=pool)
            cohort = LocalCohort((Site(name, rows.take(at)) for name, at in held.items()), pool)
            state = coordinator.enrol(None, cohort)
            for _ in range(settings.rounds):
                state = coordinator.step(state, cohort)
            self.detector_ = coordinator.publish(state, cohort)
        self.site_verdicts_ = dict(sorted(state.standings.items()))
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The model's verdicts. Where the guard vetoes benign, it is the likeliest attack."""
        judgement, positions = self._judge(X)
        return self.classes_[positions[judgement.predicted]]

    def predict_proba(self, X: Any) -> np.ndarray:
        """A column for each of `classes_`."""
        judgement, positions = self._judge(X)
        shares = np.zeros((len(judgement.score), len(self.classes_)))
        shares[:, positions] = judgement.probabilities
        return shares / shares.sum(axis=1, keepdims=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _settings(self) -> Settings:
        require(np.iterable(self.hidden), "hidden", "the widths of the layers", self.hidden)
        return Settings(
            rule=self.rule,
            recipe=self.recipe,
            per_round=self.per_round,
            rounds=self.rounds,
            seed=seed_of(self.random_state),
            hidden=tuple(self.hidden),
            guard=self.guard,
            set=self.options or {},
        )

    def _judge(self, X: Any) -> tuple[Judgement, np.ndarray]:
        """The network's judgement, and the position of each of its classes in `classes_`."""
        check_is_fitted(self, "detector_")
        X = validate_data(self, X, reset=False, dtype=np.float64, ensure_all_finite="allow-nan")
        (network,) = self.detector_.classifiers
        judgement = network.judge(self._traffic(X), probabilities=True)
        return judgement, np.array([self._names.index(name) for name in network.classes])

    def _traffic(self, X: np.ndarray, labels: pl.Series | None = None) -> Traffic:
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(X.shape[1])])
        columns = pl.DataFrame(X, schema=list(names), orient="row").fill_nan(None)
        flows = pl.DataFrame(schema=RECORD).clear(len(X))
        return Traffic(flows if labels is None else flows.with_columns(label=labels), columns)


def _class_names(classes: list[Any], benign: Any) -> list[str]:
    """What the federation calls each class. It always has one that is named benign."""
    if len(classes) < 2:
        raise InputError(f"Training needs two classes, and y has 1 class: {classes[0]!r}.")
    check_class_count(len(classes))
    if benign is None:
        named = (each for each in classes if isinstance(each, str) and class_name(each) == BENIGN)
        benign = BENIGN if BENIGN in classes else next(named, classes[0])
    require(benign in classes, "benign", f"one of the classes {listed(map(str, classes))}", benign)
    if benign != BENIGN and BENIGN in classes:
        raise InputError(f"benign is {benign!r}, but another class is named {BENIGN!r}. Rename it.")
    return [BENIGN if each == benign else str(each) for each in classes]


def _rows_of_sites(sites: Any, n_rows: int) -> dict[str, np.ndarray]:
    given = np.full(n_rows, "all") if sites is None else np.asarray(sites, object)
    require(given.shape == (n_rows,), "The shape of sites", f"({n_rows},), as of y", given.shape)
    rows: dict[str, list[int]] = {}
    for row, site in enumerate(given.tolist()):
        # NaN, NaT and pandas' NA are the values that are not plainly equal to themselves.
        if site is None or str(site == site) != "True":
            raise InputError(f"Row {row} has no site: got {site!r}.")
        rows.setdefault(str(site), []).append(row)
    require(len(rows) <= MAX_SITES, "The number of sites", f"at most {MAX_SITES:,}", len(rows))
    return {name: np.array(held) for name, held in rows.items()}


def _server_rows(codes: np.ndarray, seed: int) -> np.ndarray:
    """A few rows of each class, for the rules that assume a coordinator has some."""
    order = stream(seed, "server rows").permutation(len(codes))
    return np.concatenate(
        [order[codes[order] == code][:_SERVER_ROWS_PER_CLASS] for code in np.unique(codes)]
    )
