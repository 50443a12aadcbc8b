"""`botsieve.hunt`: what deserves a look, with no model and no clean day."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from ..detector.detector import Detector
from ..flows.reading import Sources
from .analysers.base import Given
from .api import detect
from .summary import Detection


class NoModel(Detector):
    """It flags nothing, which leaves every finding to the other analysers."""

    def __init__(self) -> None:
        self.parts = ()


def hunt(
    sources: Sources,
    *,
    site: str | None = None,
    allow: str | os.PathLike[str] | None = None,
    intel: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
    asn: str | os.PathLike[str] | None = None,
    analysers: Given | Sequence[Given] = (),
    threads: int | None = None,
    progress: Callable[[str, float, float], None] | None = None,
    **options: Any,
) -> Detection:
    """Rank what deserves a look in traffic, worst first, with no model.

    Healthy devices beacon and hold connections open too, so those are only `low` or `info` until
    other signs join them. The arguments are those of `detect`.
    """
    return detect(
        NoModel(),
        sources,
        site=site,
        allow=allow,
        intel=intel,
        asn=asn,
        analysers=analysers,
        threads=threads,
        progress=progress,
        **options,
    )
