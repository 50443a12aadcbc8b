"""Where a gateway keeps the model that it runs, and its note on how that model came about."""

import warnings
from pathlib import Path

from pydantic import BaseModel, ValidationError

from ..errors import InputWarning
from ..storage.files import replacing

MODEL = "model.botsieve"  # the site's own model, or the shared network until it can have one
FEDERATION = "federation"  # the gateway's folder within a state folder, which detection shares
NETWORK, CATALOGUE = f"{FEDERATION}/network.botsieve", f"{FEDERATION}/catalogue"
JOIN_LOCK = f"{FEDERATION}/join.lock"
_NOTE = f"{FEDERATION}/model.json"


class Note(BaseModel):
    model: str = ""  # the fingerprint of the file that it is about
    fitted_on: str = ""  # a token for the rows and the catalogue, if it is the site's own model
    why_shared: str = ""  # if it is not

    @classmethod
    def read(cls, state: Path) -> "Note":
        """An empty one if it is lost, which costs no more than a fit."""
        try:
            return cls.model_validate_json((state / _NOTE).read_bytes())
        except (OSError, ValidationError):
            return cls()

    def write(self, state: Path) -> None:
        with replacing(state / _NOTE, secret=True) as file:
            file.write(self.model_dump_json(indent=2).encode())

    @property
    def sentence(self) -> str:
        return f"This site runs the shared network, and no model of its own: {self.why_shared}."


def warn_if_shared(state: Path) -> bool:
    """Return whether there was anything to say."""
    if (note := Note.read(state)).why_shared:
        warnings.warn(note.sentence, InputWarning, stacklevel=2)
    return bool(note.why_shared)
