"""What pyproject.toml requires."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement

PYPROJECT = Path(__file__).resolve().parents[2] / "pyproject.toml"
_PROJECT = tomllib.loads(PYPROJECT.read_text())["project"]
LINES = {"core": _PROJECT["dependencies"], **_PROJECT["optional-dependencies"]}


def required(*groups):
    """The requirements of these groups that apply to this machine."""
    every = (Requirement(line) for group in groups for line in LINES[group])
    return [r for r in every if r.name != "botsieve" and (not r.marker or r.marker.evaluate())]


def lower_bound(requirement):
    bounds = (s.version for s in requirement.specifier if s.operator in (">=", "=="))
    return next(bounds, None)
