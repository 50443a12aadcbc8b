"""One measurement of everything.py, in a process of its own. It prints JSON, an object a line.

python everything_worker.py api|floor FOLDER ROWS CASE
python everything_worker.py rules FOLDER ROWS SITES_A_ROUND RULE...
"""

import json
import shutil
import sys
import time
import warnings
from dataclasses import replace
from pathlib import Path

from everything_cases import BY_NAME, SMALL, Files

_QUICK, _TRIES = 0.5, 3  # work under so many seconds is tried so many times


def best_of(work, before=lambda: None):
    """The best try's times, and `spare`: how much of this process the other tries took."""
    tries = []
    while len(tries) < _TRIES and (not tries or tries[-1][0] < _QUICK):
        before()
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        tries.append((time.perf_counter() - wall, time.process_time() - cpu))
    seconds, cpu = min(tries)
    return {"seconds": seconds, "cpu": cpu, "spare": sum(each for each, _ in tries[1:])}


def api(files, case):
    """With the libraries and the kernels loaded, which the command's time includes."""

    def empty_out():
        shutil.rmtree(files.out)
        files.out.mkdir()

    small = case.rows[0] == SMALL and files.rows > SMALL
    case.call(replace(files, rows=SMALL) if small else files)
    yield best_of(lambda: case.call(files), empty_out)


def floor(files, case):
    import everything_floors
    import numba  # noqa: F401

    sample = replace(files, rows=SMALL).input
    yield best_of(getattr(everything_floors, case.floor)(files.input, sample))


def rules(files, per_round, *names):
    from everything_rules import measure

    import botsieve

    flows = botsieve.read_flows(files["labelled"]).gather_every(
        files.rows // (200 * per_round) or 1
    )
    for name in names:
        seconds, training = measure(name, flows, per_round)
        yield {"rule": name, "seconds": seconds, "floor": training}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    job, folder, rows, name, *more = sys.argv[1:]
    if job == "rules":
        results = rules(Files(Path(folder), int(rows), None), int(name), *more)
    else:
        case = BY_NAME[name]
        results = globals()[job](Files(Path(folder), int(rows), case.source), case)
    for result in results:
        print(json.dumps(result), flush=True)
