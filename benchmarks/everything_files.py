"""What a case of everything.py is, and where it finds its files. It imports nothing heavy."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

# The tests' writers of logs and of a federation's folder.
sys.path += (str(Path(__file__).parents[1] / "tests" / folder) for folder in ("", "console/fleet"))

SMALL = 100
ONCE = (SMALL, SMALL)
ROUNDS = 50  # of `simulate`
# Inputs that are made only once.
FIXED = ("models", "federation", "allow_list", "label_rules", "site_baseline", "owners")


@dataclass(frozen=True)
class Files:
    """Where the inputs of one size lie. `{f.input}` and the like name them in a command."""

    folder: Path
    rows: int
    source: str | None

    def __getitem__(self, name):
        is_fixed = name.partition("/")[0] in FIXED
        return self.folder / name if is_fixed else self.folder / str(self.rows) / name

    input = property(lambda self: self[self.source])
    out = property(lambda self: self.folder / "out")
    model = property(lambda self: self["models"] / "all")
    clients = property(lambda self: min(100, self.rows // 20))
    # The runner's receivers, and a port that is free for a service.
    webhook = property(lambda _: f"json://127.0.0.1:{os.environ['WEBHOOK_PORT']}/")
    syslog = property(lambda _: f"syslog+tcp://127.0.0.1:{os.environ['SYSLOG_PORT']}")
    port = property(lambda _: os.environ["SERVICE_PORT"])

    @property
    def flows(self):
        """Of a folder of Zeek's logs."""
        return int((self.input / ".flows").read_text())

    @property
    def incident(self):
        from botsieve.monitoring.state_folder import read_store

        with read_store(self.input) as store:
            return store.query("SELECT id FROM incidents WHERE NOT notice")[0][0]


@dataclass(frozen=True)
class Case:
    name: str
    source: str | None  # a maker of everything_inputs.py
    floor: str  # a function of everything_floors.py, or Python for a process to run
    command: str | None
    call: Callable[[Files], object] | None = None
    needs: tuple[str, ...] = ()  # other inputs
    rows: tuple[int, int] = (SMALL, 10**9)  # the sizes at which it makes sense
    bounded: bool = False  # whether the command's memory must stay flat
    is_done: Callable[[Files], bool] | None = None  # for a service, which is then stopped
    by_name: bool = False  # whether it takes so long that it runs only if `--only` is given
