"""From the results of everything.py to a ranked list of gaps, and the checks that can fail."""

from everything_cases import BY_NAME

MOST_TIME, MOST_MEMORY = 12, 2  # at ten times the rows
MOST_AT_START = {"help": 3, "start": 2.5}  # at start-up, over the libraries' import
_BRIEF = 0.1  # seconds, under which a gap costs nobody anything


def ratio(result):
    return result["seconds"] / result["floor"]


def line(result):
    cpu, floor_cpu, memory = (
        format(result[key], form) if key in result else "-"
        for key, form in (("cpu", ".3f"), ("floor_cpu", ".3f"), ("mb", ","))
    )
    return (
        f"{ratio(result):8.2f}x  {result['case']:30}{result['via']:8}{result['rows']:>11,}"
        f"{result['seconds']:9.3f}{result['floor']:9.3f}{cpu:>9}{floor_cpu:>9}{memory:>7}"
        f"  {result['against']}"
    )


def print_gaps(results):
    figures = "".join(f"{name:>9}" for name in ("s", "floor", "CPU s", "floor"))
    print(f"{'gap':>9}  {'case':30}{'via':8}{'rows':>11}{figures}{'MB':>7}")
    for result in sorted(results, key=lambda each: (each["seconds"] < _BRIEF, -ratio(each))):
        print(line(result))


def checks(results):
    """Each as (whether it holds, what was found)."""
    cases = {(r["case"], r["via"], r["rows"]): r for r in results if r["via"] != "round"}
    for (name, via, rows), result in cases.items():
        if most := MOST_AT_START.get(name.split()[0]):
            yield ratio(result) <= most, f"{name}: {ratio(result):.1f}x the import, of {most}x"
        if (larger := cases.get((name, via, 10 * rows))) is not None:
            time, cpu = (larger[key] / result[key] for key in ("seconds", "cpu"))
            holds = max(time, cpu) <= MOST_TIME
            found = f"{name}, {via}: from {rows:,} rows, {time:.1f}x the time, {cpu:.1f}x the CPU"
            if via == "command":
                memory = larger["mb"] / result["mb"]
                holds &= memory <= MOST_MEMORY or not BY_NAME[name].bounded
                found += f", {memory:.2f}x the memory"
            yield holds, found
