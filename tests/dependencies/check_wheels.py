"""Run by `make wheels`, since it asks the package index. It installs nothing."""

import re
import subprocess
import sys

import pytest
from dependencies.declared import PYPROJECT

OLDEST, NEWEST = "3.11", "3.15"
ARM, INTEL, MAC = "aarch64-manylinux_2_28", "x86_64-manylinux_2_28", "aarch64-apple-darwin"


def resolved(platform, python, *options):
    """The name of every package that is needed, transitive ones too, from wheels alone."""
    command = [
        sys.executable, "-m", "uv", "pip", "compile", PYPROJECT, "--only-binary", ":all:",
        "--python", sys.executable, "--python-platform", platform, "--python-version", python,
        *options,
    ]  # fmt: skip
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return re.findall(r"^(\S+)==", done.stdout, re.MULTILINE)


@pytest.mark.parametrize("python", [OLDEST, NEWEST])
@pytest.mark.parametrize("platform", [ARM, INTEL, MAC])
def test_the_core_has_wheels_and_needs_no_pytorch_flower_or_cuda(platform, python):
    names = resolved(platform, python)
    assert "llvmlite" in names
    assert [name for name in names if re.search("torch|flwr|nvidia|cuda|triton", name)] == []


@pytest.mark.parametrize("platform", [ARM, INTEL])
def test_a_gateways_extras_have_wheels(platform):
    names = resolved(platform, OLDEST, "--extra", "capture", "--extra", "federation")
    assert {"pcapy-ng", "cryptography", "uvloop"} <= set(names)
    assert "flwr" not in names
