"""The names that parts give to flows, without the remark that sites dispute one."""

from ..detector.part import DISPUTED


def undisputed(label: str) -> str:
    while label.endswith(DISPUTED):
        label = label.removesuffix(DISPUTED)
    return label
