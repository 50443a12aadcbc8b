"""Fits honest sites' own models as their gateways would, and measures them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ..attacks.trigger import Trigger
from ..detector.detector import Detector
from ..federation.site_fit.catalogue import Catalogue
from ..federation.site_fit.site_model import fit_site_model
from ..federation.summaries import SMALLEST_GROUP
from ..flows.record import BENIGN, Traffic
from ..flows.sampling import draw_sample
from ..seeds import stream
from .measuring import backdoor_success, caught, measured
from .partition import origins
from .settings import Settings
from .world import World

_WORST = {
    "detection_rate": min,
    "worst_class_recall": min,
    "false_positive_rate": max,
    "held_out_caught": min,
    "backdoor_success": max,
    "backdoor_success_without_attack": max,
}
_BY_DEFAULT = 3  # each takes as long as several rounds
_MOST_REAL_SITES = 32
_MOST_ROWS = 100_000  # as on a gateway


class PublishedToSites(NamedTuple):
    """What a run hands to its sites."""

    shared: Detector
    catalogue: Catalogue | None  # None under a rule without summaries

    def at(self, rows: Traffic) -> Detector:
        """What a site with these rows runs."""
        model = self.catalogue and fit_site_model(rows, self.catalogue)
        return Detector([model]) if model else self.shared


def chosen_sites(honest: Sequence[str], settings: Settings) -> list[str]:
    """All of them, where the run is about sites that hold their own benign traffic."""
    count = settings.site_models
    if count is None:
        every = len(honest) if settings.partition == "attacks" else _BY_DEFAULT
        count = _MOST_REAL_SITES if settings.sites else every
    return some_sites(honest, count, settings.seed)


def some_sites(names: Sequence[str], count: int, seed: int) -> list[str]:
    order = stream(seed, "site models").permutation(len(names))
    return sorted(names[position] for position in order[:count])


def site_metrics(
    world: World,
    honest: Sequence[str],
    settings: Settings,
    published: PublishedToSites,
    unattacked: PublishedToSites | None,
    trigger: Trigger | None,
    threads: int,
) -> dict[str, Any] | None:
    """`unattacked` comes with a trigger, and is of the same run without the attack."""
    if not (chosen := chosen_sites(honest, settings)):
        return None
    known = _summarised_classes(world, honest)

    def of_site(site: str) -> dict[str, Any]:
        rows = _held(world, site, settings)
        detector, success, without = published.at(rows), None, None
        metrics = measured(detector, world.test, _seen_at(site, world, settings))
        if trigger and unattacked:
            success = backdoor_success(detector, trigger, world.test)
            without = backdoor_success(unattacked.at(rows), trigger, world.test)
        own = detector is not published.shared
        backdoor = {"backdoor_success": success, "backdoor_success_without_attack": without}
        return _figures(site, own, metrics, known, settings) | backdoor

    with ThreadPoolExecutor(threads) as pool:
        return _gathered(list(pool.map(of_site, chosen)))


def lone_site_metrics(
    world: World, settings: Settings, detectors: Mapping[str, Detector]
) -> dict[str, Any]:
    """The same figures, of models that these sites trained by themselves."""
    known, sites = _summarised_classes(world, list(world.sites)), []
    for site, detector in detectors.items():
        metrics = measured(detector, world.test, _seen_at(site, world, settings))
        sites.append(_figures(site, True, metrics, known, settings))
    return _gathered(sites)


def _figures(
    site: str, own_model: bool, metrics: dict[str, Any], known: set[str], settings: Settings
) -> dict[str, Any]:
    flagged = caught(metrics)
    recalls = {name: rate for name, rate in flagged.items() if name in known}
    return (
        {"name": site, "own_model": own_model}
        | dict.fromkeys(_WORST)
        | {
            "detection_rate": metrics.get("detection_rate"),
            "worst_class_recall": min(recalls.values(), default=None),
            "false_positive_rate": metrics.get("false_positive_rate"),
            "held_out_caught": flagged.get(settings.hold_out or ""),
            "class_recall": recalls,
        }
    )


def _gathered(sites: list[dict[str, Any]]) -> dict[str, Any]:
    given = {name: [site[name] for site in sites if site[name] is not None] for name in _WORST}
    return {
        "mean": {name: float(np.mean(each)) if each else None for name, each in given.items()},
        "worst": {name: _WORST[name](each, default=None) for name, each in given.items()},
        "sites": sites,
    }


def _held(world: World, site: str, settings: Settings) -> Traffic:
    """In the order of time, if the test rows come later. Else no order is like their draw."""
    rows = draw_sample(world.sites[site].batches(), most=_MOST_ROWS, even=1).traffic
    if settings.split == "time":
        return rows.take(rows.flows["start"].arg_sort().to_numpy())
    return rows.take(stream(settings.seed, "order", site).permutation(len(rows)))


def _seen_at(site: str, world: World, settings: Settings) -> Callable[[Traffic], Traffic]:
    """A real site meets anyone's attacks, but only its own benign flows."""

    def seen(rows: Traffic) -> Traffic:
        if not settings.sites or world.tested_apart:
            return rows
        own = origins(rows, settings.sites, world.sites) == site
        return rows.take((own | (rows.flows["label"] != BENIGN)).to_numpy())

    return seen


def _summarised_classes(world: World, honest: Sequence[str]) -> set[str]:
    largest: Counter[str] = Counter()
    for site in honest:
        labels: pl.Series = world.sites[site].column("label")
        largest |= Counter(dict(labels.value_counts().iter_rows()))
    return {name for name, count in largest.items() if count >= SMALLEST_GROUP} - {BENIGN}
