import re
import subprocess
import sys
from pathlib import Path

import pytest

import botsieve

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", botsieve.__all__)
def test_every_public_name_exists(name):
    assert getattr(botsieve, name).__name__ == name


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "botsieve", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\| +(\w+)$", done.stderr, re.MULTILINE))
    assert "typer" in imported and not imported & {"numpy", "polars", "numba", "sklearn"}


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_links_in_the_manual_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
