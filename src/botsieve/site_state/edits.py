"""The allow rules and the devices' names that were made in the console.

Only the console writes this file. Detection reads it again when it changes, beside the user's own.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from pydantic import AwareDatetime, BaseModel, ValidationError

from ..errors import InputError
from ..storage.files import replacing
from ..storage.folders import private_folder

CONSOLE = "console"  # its folder within a state folder
EDITS = f"{CONSOLE}/edits.json"


class TimedRule(BaseModel):
    incident: str  # that it was made for, which has no other
    conditions: dict[str, list[str]]  # as in the user's allow-list
    words: str  # what the operator was told that it covers
    made: AwareDatetime
    expires: AwareDatetime


class Edits(BaseModel):
    """New fields take defaults."""

    names: dict[str, str] = {}  # by the device's key
    rules: list[TimedRule] = []

    @classmethod
    def read(cls, state: Path) -> "Edits":
        try:
            return cls.model_validate_json((state / EDITS).read_bytes())
        except FileNotFoundError:
            return cls()
        except OSError as error:
            raise InputError(f"Cannot read {state / EDITS}: {error.strerror}.") from None
        except ValidationError as error:
            cause = error.errors()[0]["msg"]
            raise InputError(f"{state / EDITS} is damaged ({cause}). Mend or delete it.") from None

    def in_force(self) -> list[TimedRule]:
        return [rule for rule in self.rules if rule.expires > datetime.now(UTC)]


@contextmanager
def editing(state: Path) -> Iterator[Edits]:
    """Change them within the block. Rules that have expired are dropped."""
    from ..storage.locks import waiting_for  # which Windows lacks, and only a state folder needs

    with waiting_for(private_folder(state, CONSOLE) / "edits.lock"):
        edits = Edits.read(state)
        edits.rules = edits.in_force()
        yield edits
        with replacing(state / EDITS, secret=True) as file:
            file.write(edits.model_dump_json(indent=2).encode())
