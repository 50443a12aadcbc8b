"""The command line as soak.py runs it: `python soak_service.py FOLDER watch ...`.

The store's retention is short enough to act within a month, and goes by the soak's clock.
"""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

KEPT_DAYS = 7  # in place of 400


def set_clock(folder, seconds):
    (draft := folder / "clock.new").write_text(str(seconds))
    draft.rename(folder / "clock")


if __name__ == "__main__":
    from botsieve.site_state import store

    clock = Path(sys.argv.pop(1), "clock")

    def now():
        return float(clock.read_text())

    store.time, store.KEPT_DAYS = SimpleNamespace(time=now, monotonic=now), KEPT_DAYS
    runpy.run_module("botsieve", run_name="__main__")
