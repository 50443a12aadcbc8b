"""Find botnets and intrusions in IoT traffic, with a detector that sites train together."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .detector.detector import Detector, load
    from .errors import InputError
    from .flows.inspection import inspect
    from .flows.reading import read_flows
    from .monitoring.api import detect
    from .simulation.run import simulate
    from .training.api import train

__all__ = ["Detector", "InputError", "detect", "inspect", "load", "read_flows", "simulate", "train"]

# Imported on first use, so that `--help` and `detect` never pay for the training libraries.
_HOMES = {
    "Detector": "detector.detector",
    "InputError": "errors",
    "detect": "monitoring.api",
    "inspect": "flows.inspection",
    "load": "detector.detector",
    "read_flows": "flows.reading",
    "simulate": "simulation.run",
    "train": "training.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'botsieve' has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
