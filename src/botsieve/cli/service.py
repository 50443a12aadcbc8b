"""What the commands that run as services share."""

from importlib.util import find_spec

from ..errors import InputError


def check_federation() -> None:
    if not all(map(find_spec, ("cryptography", "uvloop"))):
        raise InputError(
            "A federation needs an extra. In botsieve's clone: pip install '.[federation]'."
        )
