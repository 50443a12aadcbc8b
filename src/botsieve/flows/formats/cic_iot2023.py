"""CIC-IoT2023. A row sums up a window of packets and is no flow, so only its columns serve."""

from collections.abc import Sequence
from typing import ClassVar

from ..names import by_plain
from .base import Format

_WINDOW = "follows the window's size, which the data set chose by class"


class CicIot2023(Format):
    name = "cic-iot2023"
    default_features = "columns"
    leaks: ClassVar = {"Number": _WINDOW, "Weight": _WINDOW}

    @classmethod
    def recognises(cls, names: Sequence[str]) -> bool:
        return by_plain(names).keys() >= {"headerlength", "protocoltype", "totsum"}
