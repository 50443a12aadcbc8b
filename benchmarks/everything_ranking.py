"""From the results of everything.py to a ranked list of gaps, and the checks that can fail."""

from everything_cases import BY_NAME

MOST_TIME, MOST_MEMORY = 12, 2  # at ten times the rows
MOST_AT_START = {"help": 3, "start": 2.5}  # at start-up, over the libraries' import
_BRIEF = 0.1  # seconds, under which a gap costs nobody anything


def ratio(result):
    return result["seconds"] / result["floor"]


def line(result):
    floor_memory = f"{result['floor_mb']:,}" if "floor_mb" in result else "-"
    return (
        f"{ratio(result):8.2f}x  {result['case']:28}{result['via']:8}{result['rows']:>11,}"
        f"{result['seconds']:9.3f}{result['floor']:9.3f}{result['mb']:7,}{floor_memory:>7}"
        f"  {result['against']}"
    )


def print_gaps(results):
    print(
        f"{'gap':>9}  {'case':28}{'via':8}{'rows':>11}{'s':>9}{'floor s':>9}{'MB':>7}{'floor':>7}"
    )
    for result in sorted(results, key=lambda each: (each["seconds"] < _BRIEF, -ratio(each))):
        print(line(result))


def checks(results):
    """Each as (whether it holds, what was found)."""
    commands = {(r["case"], r["rows"]): r for r in results if r["via"] == "command"}
    for (name, rows), result in commands.items():
        if most := MOST_AT_START.get(name.split()[0]):
            yield ratio(result) <= most, f"{name}: {ratio(result):.1f}x the import, of {most}x"
        if (larger := commands.get((name, 10 * rows))) is not None:
            time, memory = (larger[key] / result[key] for key in ("seconds", "mb"))
            yield (
                time <= MOST_TIME and (memory <= MOST_MEMORY or not BY_NAME[name].bounded),
                f"{name}: from {rows:,} rows to {10 * rows:,}, {time:.1f}x the time and "
                f"{memory:.2f}x the memory",
            )
