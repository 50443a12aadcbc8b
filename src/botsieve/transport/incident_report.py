"""What a site that has opted in says of its incidents. New fields take defaults."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field

from ..errors import printable

MAX_REPORT_BYTES = 32 << 10
MOST_TALLIES, MOST_NAMED = 50, 10
LONGEST_TEXT = 256
LAST_SECOND = 253_402_300_799  # of the year 9999
DAYS = 7  # for which an incident is still counted once it has closed


def fit_text(text: str) -> str:
    return printable(text[:LONGEST_TEXT])[:LONGEST_TEXT]


def _in_utc(moment: datetime) -> datetime:
    if not 0 <= moment.timestamp() <= LAST_SECOND:
        raise ValueError("the time is out of range")
    return moment.astimezone(UTC)


_Time = Annotated[AwareDatetime, AfterValidator(_in_utc)]
_Text = Annotated[str, Field(min_length=1, max_length=LONGEST_TEXT), AfterValidator(fit_text)]
_Count = Annotated[int, Field(ge=0, le=10**9)]
_Named = Annotated[list[_Text], Field(max_length=MOST_NAMED)]


class IncidentTally(BaseModel):
    """A site's incidents of one behaviour, attack and severity."""

    behaviour: _Text
    attack: _Text | None = None  # one of the federation's classes
    severity: Literal["info", "low", "medium", "high"]
    open: _Count
    closed: _Count
    first: _Time  # both are rounded down to the hour
    last: _Time
    devices: _Named | None = None  # None unless the site has chosen to report them
    peers: _Named | None = None


class IncidentReport(BaseModel):
    tallies: list[IncidentTally] = Field(default=[], max_length=MOST_TALLIES)  # the worst first
    omitted: _Count = 0  # incidents for whose tallies there was no room
