"""Every command, format, rule and output, each beside a peer or a floor. Linux only.

    python benchmarks/everything.py FOLDER                          100 and 200,000 rows
    python benchmarks/everything.py FOLDER --rows 1000000 10000000 --only '^(detect|inspect)'

All input is generated. Results are added to FOLDER/results.jsonl, and a run skips what that holds.
It ends with the gaps, worst first, and fails if a limit on start-up or on scaling is broken.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

import everything_ranking as ranking
from everything_cases import CASES, FIXED, SMALL, Files

HERE = Path(__file__).resolve().parent
WORKER = HERE / "everything_worker.py"
SITES_A_ROUND = (10, 50)
RULE_ROWS = 20_000
_SHORT, _TRIES = 0.6, 3  # a process of under so many seconds is tried so many times


def run(*arguments, stdin=None):
    """A Python process's output, seconds, CPU seconds and peak memory."""
    command = [sys.executable, *map(str, arguments)]
    with (
        open(stdin or os.devnull, "rb") as given,
        tempfile.TemporaryFile() as out,
        tempfile.TemporaryFile() as errors,
    ):
        began = time.perf_counter()
        process = subprocess.Popen(command, stdin=given, stdout=out, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, status
        out.seek(0), errors.seek(0)
        if status:
            raise RuntimeError(f"{shlex.join(command)}\n{errors.read().decode()[-1000:]}")
        cpu, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024
        return out.read(1 << 16), {"seconds": seconds, "cpu": cpu, "mb": megabytes}


def best_run(*arguments, stdin=None, before=lambda: None):
    tries = []
    while len(tries) < _TRIES and (not tries or tries[-1]["seconds"] < _SHORT):
        before()
        tries.append(run(*arguments, stdin=stdin)[1])
    return min(tries, key=lambda each: each["seconds"])


def make(files, name):
    path = files[name]
    if path.exists():
        return
    if files.rows > SMALL and name not in FIXED:
        sample = replace(files, rows=SMALL)[name]
        needed = 2 * files.rows // SMALL * (sample.stat().st_size if sample.exists() else 0)
        if needed > shutil.disk_usage(files.folder).free:
            raise RuntimeError(f"{path} and its outputs need {needed / 1e9:.0f} GB")
    # So that an interrupted run leaves no half-written input.
    draft = path.with_name(f"draft-{name}")
    shutil.rmtree(draft, ignore_errors=True)
    path.parent.mkdir(exist_ok=True)
    run(HERE / "everything_inputs.py", name, files.rows, draft)
    draft.rename(path)


def floors(files, case):
    """For the command, a whole process; for the API, only the work within it."""
    if not case.floor.isidentifier():
        return {"command": best_run("-c", case.floor)}
    output, whole = run(WORKER, "floor", files.folder, files.rows, case.name)
    within = json.loads(output)
    whole["seconds"] -= within["spare"]
    return {"command": whole, "api": whole | within}


def measure(files, case, via, floor):
    def empty_out():
        shutil.rmtree(files.out, ignore_errors=True)
        files.out.mkdir()

    if via == "command":
        words = [word.format(f=files) for word in case.command.split()]
        stdin = files.input if "-" in words else None
        ours = best_run("-m", "botsieve", *words, stdin=stdin, before=empty_out)
    else:
        empty_out()
        output, whole = run(WORKER, "api", files.folder, files.rows, case.name)
        ours = whole | json.loads(output)
    heading = {"case": case.name, "via": via, "rows": files.rows, "against": case.floor}
    figures = {key: ours[key] for key in ("seconds", "cpu", "mb")}
    return heading | figures | {"floor": floor["seconds"], "floor_mb": floor["mb"]}


def measure_cases(folder, rows, wanted):
    """Yield each result, or the error that took its place."""
    measured_floors = {}
    for case in CASES:
        ways = [via for via, way in (("command", case.command), ("api", case.call)) if way]
        ways = [via for via in ways if wanted(case.name, via, rows)]
        if not (ways and case.rows[0] <= rows <= case.rows[1]):
            continue
        files, key = Files(folder, rows, case.source), (case.floor, case.source)
        try:
            for size in SMALL, rows:
                for name in filter(None, (*case.needs, case.source)):
                    make(replace(files, rows=size), name)
            if key not in measured_floors:
                measured_floors[key] = floors(files, case)
            yield from (measure(files, case, via, measured_floors[key][via]) for via in ways)
        except RuntimeError as error:
            yield error


def measure_rules(folder, wanted):
    """Here `rows` are the sites of a round, and the memory is that of all the simulations."""
    for sites in SITES_A_ROUND:
        if names := [name for name in rule_names() if wanted(f"rule {name}", "round", sites)]:
            make(Files(folder, RULE_ROWS, None), "labelled")
            output, whole = run(WORKER, "rules", folder, RULE_ROWS, sites, *names)
            for result in map(json.loads, output.splitlines()):
                heading = {"case": f"rule {result.pop('rule')}", "via": "round", "rows": sites}
                yield heading | result | {"mb": whole["mb"], "against": "the round's training"}


@cache
def rule_names():
    code = (
        f"import sys; sys.path.append({str(HERE)!r}); import everything_rules as r; print(*r.RULES)"
    )
    return run("-c", code)[0].decode().split()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, nargs="*", default=[SMALL, 200_000])
    parser.add_argument("--only", default="", help="a pattern for 'CASE VIA', such as 'xz api'")
    parser.add_argument("--no-rules", action="store_true", help="leave out the rules")
    parser.add_argument("--again", action="store_true", help="measure what has a result, too")
    parser.add_argument("--keep", action="store_true", help="keep the inputs, for another run")
    asked = parser.parse_args()
    folder = asked.folder.resolve()
    folder.mkdir(exist_ok=True)
    journal, errors = folder / "results.jsonl", []
    past = map(json.loads, journal.read_text().splitlines() if journal.exists() else [])
    results = {(each["case"], each["via"], each["rows"]): each for each in past}

    def chosen(name, via):
        return re.search(asked.only, f"{name} {via}")

    def wanted(name, via, rows):
        return chosen(name, via) and (asked.again or (name, via, rows) not in results)

    def note(measurements):
        for result in measurements:
            if isinstance(result, RuntimeError):
                errors.append((False, str(result)))
                continue
            results[result["case"], result["via"], result["rows"]] = result
            with open(journal, "a") as file:
                print(json.dumps(result), file=file)
            print(ranking.line(result), file=sys.stderr)

    for rows in asked.rows:
        note(measure_cases(folder, rows, wanted))
        if rows > SMALL and not asked.keep:
            shutil.rmtree(folder / str(rows), ignore_errors=True)
    if not asked.no_rules:
        note(measure_rules(folder, wanted))
    shutil.rmtree(folder / "out", ignore_errors=True)
    shown = [each for each in results.values() if chosen(each["case"], each["via"])]
    ranking.print_gaps(shown)
    found = [*ranking.checks(shown), *errors]
    for holds, what in found:
        print("ok    " if holds else "FAILED", what)
    return not all(holds for holds, _ in found)


if __name__ == "__main__":
    sys.exit(main())
