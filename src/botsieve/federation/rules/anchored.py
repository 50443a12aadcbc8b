"""Rules that judge updates on labelled rows of the coordinator's own."""

from dataclasses import dataclass

from ...errors import InputError
from ..evidence import EncodedRows
from .base import Needs, Round, Rule


@dataclass(frozen=True)
class Anchored(Rule):
    """These judge updates on an anchor: labelled rows that the coordinator holds.

    Give them with `--anchor FILE`. Without it, a simulation gives ten validation rows of each
    class.
    """

    @property
    def needs(self) -> Needs:
        return Needs(server_rows=True)

    def anchor(self, round: Round) -> EncodedRows:
        if not round.anchor:
            raise InputError(f"{self.name} needs labelled rows at the coordinator. Give --anchor.")
        return round.anchor
