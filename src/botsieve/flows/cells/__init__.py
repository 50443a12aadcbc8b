"""Kinds of cell, and how each is read. A reader returns null for a cell that it cannot read."""

from .base import FORMULA_START, CellKind, Context, word
from .numbers import COUNT, DURATION, NUMBER, PORT, WHOLE_DURATION
from .words import ADDRESS, MAC, PROTOCOL, SERVICE, STATE, VLAN, WORD

__all__ = [
    "ADDRESS", "COUNT", "DURATION", "FORMULA_START", "MAC", "NUMBER", "PORT", "PROTOCOL", "SERVICE",
    "STATE", "VLAN", "WHOLE_DURATION", "WORD", "CellKind", "Context", "word",
]  # fmt: skip
