"""Run by `make lowest`. A bound is untested if some other package has forced a later release."""

from importlib.metadata import version

import pytest
from dependencies.declared import LINES, lower_bound, required
from packaging.specifiers import Specifier


@pytest.mark.parametrize("requirement", required(*LINES), ids=lambda each: each.name)
def test_the_installed_release_is_the_lower_bound(requirement):
    assert version(requirement.name) in Specifier(f"=={lower_bound(requirement)}")
