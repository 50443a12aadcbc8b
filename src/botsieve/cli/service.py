"""What the commands that run as services share."""

import logging
from importlib.util import find_spec

from ..errors import InputError, printable


def check_federation() -> None:
    if not all(map(find_spec, ("cryptography", "uvloop"))):
        raise InputError(
            "A federation needs an extra. In botsieve's clone: pip install '.[federation]'."
        )


class _PlainLines(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


def log_to_stderr() -> None:
    from ..deployment import log

    handler = logging.StreamHandler()
    handler.setFormatter(_PlainLines("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
