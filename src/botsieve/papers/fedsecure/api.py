"""`reproduce fedsecure`: from files to the report."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...errors import require
from ...flows.io.sources import Sources
from ...flows.options import ReadOptions
from ...simulation.cluster import check_address
from ...simulation.result import Run
from ...simulation.resuming import ResumableRuns
from ...simulation.world import Data, Progress
from ...threads import core_count
from ..document import Document
from ..output import Output
from . import additions, experiments, open_questions, published
from .claims import claims
from .plan import QUICK, Comparison, ExperimentPlan, Method, Point
from .results import Results, Runs

_SECTIONS = (
    experiments.heterogeneity,
    experiments.poisoning,
    experiments.every_share,
    experiments.both_at_once,
    experiments.costs,
    additions.references,
    additions.zero_day,
    open_questions.settings,
    open_questions.limits,
    open_questions.evidence,
)
MAX_SEEDS = 50


def reproduce(
    sources: Sources,
    out: str | Path,
    *,
    quick: bool = False,
    seeds: Sequence[int] | None = None,
    test: "Sources | None" = None,
    rounds: int | None = None,
    sample: int | None = None,
    threads: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
    **reading: Any,
) -> Document:
    plan, cores = QUICK if quick else ExperimentPlan(), core_count(threads)
    changes: dict[str, Any] = {"rounds": rounds, "sample": sample}
    if seeds is not None:
        require(
            1 <= len(seeds) <= MAX_SEEDS, "The number of seeds", f"1 to {MAX_SEEDS}", len(seeds)
        )
        changes["seeds"] = tuple(dict.fromkeys(seeds))
    plan = replace(plan, **{name: value for name, value in changes.items() if value is not None})
    list(plan.runs([plan.transfer]))  # refuses a bad seed or number of rounds before any reading
    check_address(cluster)
    options = {"quick": quick, "rounds": rounds, "sample": sample}
    output = Output(out, sources, test=test, reading=reading, options=options, threads=threads)
    data = Data.read(sources, test, None, ReadOptions(**reading), progress, plan.sample)
    plan = plan.on(data.counts)

    def measure(rows: Data, studies: Sequence[Comparison]) -> Runs:
        planned = list(plan.runs(studies))
        finished = ResumableRuns(rows, output.cache, cluster).measure_all(
            [s for *_, s in planned], cores, progress
        )
        runs: dict[tuple[Method, Point], dict[int, Run]] = defaultdict(dict)
        for (method, point, settings), run in zip(planned, finished, strict=True):
            runs[method, point][settings.seed] = run
        return dict(runs)

    # First, so that a test set which the models cannot score is refused in seconds.
    other = None if test is None else measure(data, [plan.transfer])
    runs = measure(replace(data, test=None), plan.studies)
    results = Results(plan, output.name(), data.counts, runs, output.name("test"), other)
    return output.write(document(results))


def document(results: Results) -> Document:
    return Document(
        "fedsecure",
        "FedSecure, reproduced",
        published.CITATION,
        results.data,
        results.plan.seeds,
        claims(results),
        [section(results) for section in _SECTIONS],
        _notes(results),
    )


def _notes(results: Results) -> list[str]:
    plan, rows = results.plan, sum(results.counts.values())
    notes = [
        "Claims are judged by the methods as published, on the paper's recipe. Beside them stand "
        "the same rules on botsieve's tuned recipe, and its own rule, the sieve. A claim that does "
        "not hold on other data than the paper's is not thereby wrong on the paper's."
    ]
    if 0 < plan.sample < rows:
        notes.append(
            f"The runs use a sample of about {plan.sample:,} of the {rows:,} labelled rows, "
            "in which small classes have more than their share. Metrics are weighted back to the "
            "input's class shares. --sample sets its size, and 0 takes every row."
        )
    if plan.rounds < ExperimentPlan.rounds:
        notes.append(
            f"These runs stop after round {plan.rounds} of the paper's {ExperimentPlan.rounds}. "
            "The models are not fully trained, so the verdicts say little."
        )
    return notes
