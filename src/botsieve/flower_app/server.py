"""The ServerApp: the coordinator of `federation serve`, with a SuperLink in place of its port."""

from functools import partial
from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from ..deployment.documents import FlowerSettings, Roster
from ..deployment.folder import Folder
from ..deployment.logs import log_to_stderr
from ..deployment.serving import serve_on
from ..errors import InputError, require
from ..storage.folders import private_folder
from .cohort import FlowerCohort
from .config import RunConfig, items

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    log_to_stderr()  # which `flwr log` shows
    config = RunConfig.of(context.run_config)
    require(Path(config.folder).is_absolute(), "folder", "an absolute path", config.folder)
    _prepare(Folder(config.folder))
    serve_on(
        partial(FlowerCohort, grid),
        config.folder,
        rounds=config.rounds or None,
        min_sites=config.min_sites or None,
        seed=None if config.seed == "secret" else config.seed,
        per_round=config.per_round,
        anchor=items(config.anchor),
        deadline=config.deadline,
    )


def _prepare(folder: Folder) -> None:
    """The first run makes the folder, and later ones resume from it."""
    if folder.authority.exists():
        raise InputError(f"{folder.path} is the folder of an embedded federation. Give a new one.")
    private_folder(folder.path)
    with folder.changing():
        if not folder.settings.exists():
            if not folder.roster.exists():
                Roster().write(folder.roster)
            FlowerSettings().write(folder.settings)
    FlowerSettings.read(folder.settings)
