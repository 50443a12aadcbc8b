"""Long lists, searched and shown a page at a time."""

from collections.abc import Sequence
from typing import Any

from ..layout import PAGE_SIZE, Visit


def page_of(visit: Visit, rows: Sequence[object]) -> dict[str, Any]:
    """The values that a list's template takes."""
    start = (visit.page_number - 1) * PAGE_SIZE
    return {
        "rows": rows[start : start + PAGE_SIZE],
        "found": len(rows),
        "more": len(rows) > start + PAGE_SIZE,
    }


def is_sought(visit: Visit, *texts: str | None) -> bool:
    sought = visit.asked("q").casefold()
    return not sought or any(text and sought in text.casefold() for text in texts)


def exactly(visit: Visit, name: str) -> str:
    """A value of the query as it was sent, since a class's name may begin or end with a space."""
    return visit.request.query_params.get(name, "")
