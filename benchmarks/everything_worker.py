"""The measurements of everything.py that are made within a process. It prints each as JSON.

python everything_worker.py api|floor FOLDER ROWS CASE...
python everything_worker.py rules FOLDER ROWS SITES_A_ROUND RULE...
"""

import json
import resource
import shutil
import sys
import time
import traceback
import warnings
from dataclasses import replace
from pathlib import Path

from everything_cases import BY_NAME
from everything_files import SMALL, Files
from everything_site_cases import consoles

_ENOUGH, _TRIES = 0.4, 5  # work is tried again until it has taken so many seconds, or so often


def cpu_time():
    """With that of the programs that this one has run, such as nfdump."""
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def best_of(work, before=lambda: None):
    tries = []
    while len(tries) < _TRIES and sum(seconds for seconds, _ in tries) < _ENOUGH:
        before()
        wall, cpu = time.perf_counter(), cpu_time()
        work()
        tries.append((time.perf_counter() - wall, cpu_time() - cpu))
    return dict(zip(("seconds", "cpu"), map(min, zip(*tries, strict=True)), strict=True))


def api(files, case):
    """With the libraries and the kernels loaded, which the command's time includes."""

    def empty_out():
        shutil.rmtree(files.out, ignore_errors=True)
        files.out.mkdir()

    empty_out()
    # A console keeps what it has read of its folder, so a page is timed from its second visit.
    has_small = case.rows[0] == SMALL and case.floor != "static_file"
    case.call(replace(files, rows=SMALL) if has_small else files)
    return best_of(lambda: case.call(files), empty_out)


def floor(files, case):
    import everything_floors

    sample = replace(files, rows=SMALL).input
    return best_of(getattr(everything_floors, case.floor)(files.input, sample))


def cases(measure, folder, rows, names):
    for case in map(BY_NAME.get, names):
        try:
            yield {"case": case.name} | measure(Files(folder, rows, case.source), case)
        except Exception:
            yield {"case": case.name, "error": traceback.format_exc(-3)}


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
    job, folder, rows, *names = sys.argv[1:]
    if job == "rules":
        results = rules(Files(Path(folder), int(rows), None), int(names[0]), *names[1:])
    else:
        results = cases(globals()[job], Path(folder), int(rows), names)
    with consoles:
        for result in results:
            print(json.dumps(result), flush=True)
