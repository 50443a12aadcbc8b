"""Find botnets and intrusions in IoT traffic, with a detector that sites train together."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import kernel_cache

if TYPE_CHECKING:
    from .detector.detector import Detector as Detector
    from .detector.detector import load as load
    from .errors import InputError as InputError
    from .errors import InputWarning as InputWarning
    from .flows.inspection import inspect as inspect
    from .flows.reading import read_flows as read_flows
    from .monitoring.api import detect as detect
    from .monitoring.baseline_update import undo_baseline as undo_baseline
    from .monitoring.baseline_update import update_baseline as update_baseline
    from .monitoring.blocking.api import block as block
    from .monitoring.history import incidents as incidents
    from .monitoring.hunting import hunt as hunt
    from .monitoring.marking import mark as mark
    from .monitoring.marking import unmark as unmark
    from .onnx_export.api import export as export
    from .papers.api import reproduce as reproduce
    from .reports.simulation import write_report as write_report
    from .simulation.classifier import FederatedClassifier as FederatedClassifier
    from .simulation.grid import simulate_grid as simulate_grid
    from .simulation.run import simulate as simulate
    from .training.api import train as train
    from .watching.api import watch as watch

# Imported on first use, so that `--help` and `detect` never pay for the training libraries.
_HOMES = {
    "Detector": "detector.detector",
    "FederatedClassifier": "simulation.classifier",
    "InputError": "errors",
    "InputWarning": "errors",
    "block": "monitoring.blocking.api",
    "detect": "monitoring.api",
    "export": "onnx_export.api",
    "hunt": "monitoring.hunting",
    "incidents": "monitoring.history",
    "inspect": "flows.inspection",
    "load": "detector.detector",
    "mark": "monitoring.marking",
    "read_flows": "flows.reading",
    "reproduce": "papers.api",
    "simulate": "simulation.run",
    "simulate_grid": "simulation.grid",
    "train": "training.api",
    "undo_baseline": "monitoring.baseline_update",
    "unmark": "monitoring.marking",
    "update_baseline": "monitoring.baseline_update",
    "watch": "watching.api",
    "write_report": "reports.simulation",
}
__all__ = list(_HOMES)

kernel_cache.provide()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'botsieve' has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
