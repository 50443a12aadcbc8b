import ast
import re
import sys
from importlib.metadata import packages_distributions

import pytest
from dependencies.declared import LINES, PYPROJECT, lower_bound, required
from packaging.utils import canonicalize_name

ROOT = PYPROJECT.parent
RUN_TIME = [group for group in LINES if group != "dev"]
ONLY_CAPPED = {"click"}
# pandas is only named in types, and pydantic pins its own core.
UNDECLARED = {"pandas", "pydantic-core"}
# Imported in one branch of a test of Python's version.
OF_ANOTHER_PYTHON = {"backports"} if sys.version_info >= (3, 14) else {"compression"}


@pytest.fixture(scope="module")
def imported():
    """The distributions that the source imports from, lazily or not."""
    modules = set()
    for file in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                modules |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module)
    packages = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names
    packages.discard("botsieve")
    homes = packages_distributions()
    return {canonicalize_name(homes.get(package, [package])[0]) for package in packages}


def test_the_source_imports_what_is_declared_and_no_more(imported):
    declared = {requirement.name for requirement in required(*RUN_TIME)}
    assert imported - UNDECLARED - OF_ANOTHER_PYTHON == declared - ONLY_CAPPED


def test_each_has_a_lower_bound_and_a_reason():
    assert [r.name for r in required(*LINES) if not lower_bound(r)] == []
    text = PYPROJECT.read_text()
    lines = [line for group in LINES.values() for line in group]
    assert [line for line in lines if not re.search(f'"{re.escape(line)}", +# \\S', text)] == []
