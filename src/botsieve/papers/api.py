"""Reproducing a paper by its name."""

from importlib import import_module
from pathlib import Path
from typing import Any

from ..errors import require_choice
from ..flows.io.sources import Sources
from .document import Document

PAPERS = ("fedsecure", "ga-ensemble")


def reproduce(paper: str, sources: Sources, out: str | Path, **options: Any) -> Document:
    """Run a paper's experiments on `sources`, and write its tables and figures to the folder `out`.

    `paper` is "fedsecure" or "ga-ensemble". Both take `quick`, `seeds`, `sample`, `threads`,
    `cluster`, `progress` and the options of `read_flows`; the first also takes `test` and `rounds`.
    A run that was interrupted resumes from what `out` holds.
    """
    require_choice("paper", paper, PAPERS)
    module = import_module(f".{paper.replace('-', '_')}.api", __package__)
    return module.reproduce(sources, out, **options)
