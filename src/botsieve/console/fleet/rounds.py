"""The rounds that are kept, to any of which the federation can go back."""

from contextlib import suppress

from starlette.responses import Response

from ..layout import Visit
from .listing import page_of
from .reading import Fleet


def saved_rounds(fleet: Fleet) -> dict[int, float]:
    """When each checkpoint was written, the newest round first."""
    saved = {}
    for path in fleet.folder.checkpoints.glob("round-*"):
        # A running coordinator thins them out meanwhile.
        with suppress(FileNotFoundError, ValueError):
            saved[int(path.name.removeprefix("round-"))] = path.stat().st_mtime
    return dict(sorted(saved.items(), reverse=True))


def round_list(visit: Visit, fleet: Fleet) -> Response:
    shown = page_of(visit, list(saved_rounds(fleet).items()))
    return visit.show("rounds.html", sites=fleet.sites(), **shown)
