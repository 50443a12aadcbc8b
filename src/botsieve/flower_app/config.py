"""The settings of a run and of a SuperNode, which Flower hands over as flat tables."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from ..errors import InputError
from ..flows.options import BackgroundChoice, FeatureChoice
from ..gateway.api import SETTLE


class _Config(BaseModel):
    model_config = ConfigDict(extra="forbid", alias_generator=lambda name: name.replace("_", "-"))

    option: ClassVar[str]  # of Flower's, by which these are given
    prefix: ClassVar[str] = ""

    @classmethod
    def of(cls, table: Mapping[str, Any]) -> Self:
        ours = {k.removeprefix(cls.prefix): v for k, v in table.items() if k.startswith(cls.prefix)}
        try:
            return cls.model_validate(ours)
        except ValidationError as error:
            fault = error.errors()[0]
            keys = ", ".join(f"{cls.prefix}{field.alias}" for field in cls.model_fields.values())
            raise InputError(
                f"{cls.option}, {cls.prefix}{fault['loc'][0]}: {fault['msg']}. The keys are {keys}."
            ) from None


class RunConfig(_Config):
    """The options of `federation serve`. Flower has no value for "none", so 0 stands for it."""

    option = "--run-config"

    folder: str
    rounds: int = 0
    min_sites: int = 0
    seed: int | Literal["secret"] = "secret"
    per_round: int = 10
    anchor: str = ""
    deadline: float = 120.0  # a site's answer includes its start, its reading and perhaps a fit


class NodeConfig(_Config):
    """The options of `federation join`. The prefix leaves other keys to a node's other apps."""

    option = "--node-config"
    prefix = "botsieve-"

    state: Path
    files: str = ""
    unflagged: bool = False
    settle: float = SETTLE
    report_incidents: bool = False
    report_devices: bool = False
    report_peers: bool = False
    rename: str = ""
    features: FeatureChoice | None = None
    label: str | None = None
    labels: Path | None = None
    background: BackgroundChoice = "unlabelled"
    timezone: str | None = None
    format: str | None = None


def items(listed: str) -> list[str]:
    """Flower has no lists either, so commas make one."""
    return [item.strip() for item in listed.split(",") if item.strip()]
