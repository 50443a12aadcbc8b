"""The folder that `flwr run` takes. It holds no code, and names the installed botsieve's apps."""

import json
from importlib.metadata import version
from pathlib import Path

from ..errors import InputError
from ..storage.files import replacing
from .config import RunConfig

# Flower would install whatever is listed under `dependencies`, so nothing is.
_PROJECT = """\
[project]
name = "botsieve-federation"
version = "{version}"
description = "Trains a detector of botnets, with the botsieve that each machine has installed."
dependencies = []

[tool.flwr.app]
publisher = "botsieve"

[tool.flwr.app.components]
serverapp = "botsieve.flower_app.server:app"
clientapp = "botsieve.flower_app.client:app"

# Every SuperNode is sent these.
[tool.flwr.app.config]
{config}
"""


def write_app(out: str | Path, folder: str | Path) -> None:
    """`folder` is where the coordinator is to keep its files, on the machine that runs it."""
    project = Path(out, "pyproject.toml")
    if project.exists():
        raise InputError(f"{project} already exists. Give a new folder.")
    if Path(folder).resolve().is_relative_to(Path(out).resolve()):
        raise InputError(f"Flower sends {out} to every site, so {folder} must lie outside it.")
    config = RunConfig(folder=str(Path(folder).absolute())).model_dump(by_alias=True)
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in config.items())
    Path(out).mkdir(parents=True, exist_ok=True)
    with replacing(project) as file:
        file.write(_PROJECT.format(version=version("botsieve"), config="\n".join(lines)).encode())
