"""Every command, format, analyser, sink, page and rule, each beside a peer or a floor. Linux only.

    python benchmarks/everything.py FOLDER                          100 and 200,000 rows
    python benchmarks/everything.py FOLDER --rows 1000000 10000000 --only '^(detect|inspect)'

All input is generated. Each case also runs on a tenth of the rows: through the API where it has
one, since a command's start-up would hide how its work grows. In the inputs `devices`, `peers` and
`names`, those grow with the rows. `reproduce` takes minutes, and runs only if `--only` chooses it.

Results are added to FOLDER/results.jsonl, and a run skips what that holds. It ends with the gaps,
worst first, and fails if a limit on start-up or on scaling is broken.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import everything_ranking as ranking
import loopback
from everything_cases import CASES
from everything_files import SMALL, Files

HERE = Path(__file__).resolve().parent
WORKER = HERE / "everything_worker.py"
SITES_A_ROUND = (10, 50)
RULE_ROWS = 20_000
_IMPORTS = "import numpy, polars, numba"
_TRIES = 3  # of a process whose start-up is what is measured


def run(*arguments, stdin=None, is_done=None):
    """A Python process's output, seconds, CPU seconds and peak memory."""
    command = [sys.executable, *map(str, arguments)]
    with (
        open(stdin or os.devnull, "rb") as given,
        tempfile.TemporaryFile() as out,
        tempfile.TemporaryFile() as errors,
    ):
        began = time.perf_counter()
        process = subprocess.Popen(command, stdin=given, stdout=out, stderr=errors)

        def is_running():
            return not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)

        finished = is_done is None or loopback.wait_until(is_done, is_running)
        if is_done is not None:
            os.kill(process.pid, signal.SIGTERM)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, status
        out.seek(0), errors.seek(0)
        if status or not finished:
            raise RuntimeError(f"{shlex.join(command)}\n{errors.read().decode()[-1000:]}")
        cpu, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024
        return out.read(1 << 20), {"seconds": seconds, "cpu": cpu, "mb": megabytes}


def best(tries):
    return min(tries, key=lambda each: each["seconds"])


@cache
def start_up(code):
    return best(run("-c", code)[1] for _ in range(_TRIES))


def make(folder, rows, names):
    """Yield an error if any could not be made."""
    missing = [
        name for name in dict.fromkeys(names) if not Files(folder, rows, name).input.exists()
    ]
    if missing and (said := run(HERE / "everything_inputs.py", folder, rows, *missing)[0]):
        yield RuntimeError(said.decode())


def within_process(job, folder, rows, cases):
    """By the name of each case."""
    output = run(WORKER, job, folder, rows, *(case.name for case in cases))[0] if cases else b""
    return {each.pop("case"): each for each in map(json.loads, output.splitlines())}


def command(files, case):
    words = [word.format(f=files) for word in case.command.split()]
    stdin = files.input if "-" in words else None
    is_done = case.is_done and (lambda: case.is_done(files))

    def once():
        shutil.rmtree(files.out, ignore_errors=True)
        files.out.mkdir()
        return run("-m", "botsieve", *words, stdin=stdin, is_done=is_done)[1]

    is_start_up = case.name.split()[0] in ranking.MOST_AT_START
    try:
        return best(once() for _ in range(_TRIES if is_start_up else 1))
    except RuntimeError as error:
        return {"error": str(error)}


def result_of(case, via, rows, ours, work):
    """`work` is what the floor took within a process, if it is such a one."""
    if error := ours.get("error") or work.get("error"):
        return RuntimeError(f"{case.name}, {via}, {rows:,} rows: {error}")
    start = start_up(_IMPORTS if work else case.floor) if via == "command" else {}
    floor, cpu = (work.get(key, 0) + start.get(key, 0) for key in ("seconds", "cpu"))
    heading = {"case": case.name, "via": via, "rows": rows, "against": case.floor}
    return heading | ours | {"floor": floor, "floor_cpu": cpu}


def measure_cases(folder, rows, cases, wanted, *, is_tenth):
    """Yield each result, or the error that took its place."""
    cases = [case for case in cases if case.rows[0] <= rows <= case.rows[1]]
    calls = [case for case in cases if case.call and wanted(case.name, "api", rows)]
    commands = [c for c in cases if c.command and not (is_tenth and c.call)]
    commands = [case for case in commands if wanted(case.name, "command", rows)]
    inputs = [name for case in (*calls, *commands) for name in (*case.needs, case.source) if name]
    for size in dict.fromkeys((SMALL, rows)):
        yield from make(folder, size, inputs)
    floored = {(c.floor, c.source): c for c in (*calls, *commands) if c.floor.isidentifier()}
    measured = within_process("floor", folder, rows, floored.values())
    floors = {key: measured[case.name] for key, case in floored.items()}
    called = within_process("api", folder, rows, calls)
    for case in calls:
        yield result_of(case, "api", rows, called[case.name], floors[case.floor, case.source])
    for case in commands:
        ours = command(Files(folder, rows, case.source), case)
        yield result_of(case, "command", rows, ours, floors.get((case.floor, case.source), {}))


def measure_rules(folder, wanted):
    """Here `rows` are the sites of a round, and the memory is that of all the simulations."""
    for sites in SITES_A_ROUND:
        if names := [name for name in rule_names() if wanted(f"rule {name}", "round", sites)]:
            yield from make(folder, RULE_ROWS, ["labelled"])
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

    os.environ |= {
        "WEBHOOK_PORT": str(loopback.receiver(loopback.Webhook)),
        "SYSLOG_PORT": str(loopback.receiver(loopback.Syslog)),
        "SERVICE_PORT": str(loopback.spare_port()),
    }
    cases = [case for case in CASES if asked.only or not case.by_name]
    for rows in sorted({*asked.rows, *(rows // 10 for rows in asked.rows if rows >= 100 * SMALL)}):
        note(measure_cases(folder, rows, cases, wanted, is_tenth=rows not in asked.rows))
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
