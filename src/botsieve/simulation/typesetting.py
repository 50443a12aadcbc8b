"""A grid's tables for a paper, as LaTeX or Markdown: methods by conditions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..errors import printable, require_choice
from .references import REFERENCES
from .summary import FIGURES, Gap, Grid, gaps
from .tables import HEADINGS

_LEVEL = 0.05
_LATEX_COLUMNS = 4  # that fit across a page
_IN_LATEX = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "*": "$^{*}$",
}
# LaTeX defines \@nodocument as \relax once a document has begun.
_LATEX_START = r"""% Compile this by itself, or \input it into a paper. It needs no package there.
\expandafter\ifx\csname @nodocument\endcsname\relax
  \def\botsieveend{}
\else
  \documentclass{article}
  \usepackage[margin=15mm]{geometry}
  \def\botsieveend{\end{document}}
  \begin{document}
\fi
"""


@dataclass(frozen=True)
class _Table:
    caption: str
    header: list[str]
    rows: list[list[str]]


def check_figures(figures: Sequence[str]) -> None:
    for figure in figures:
        require_choice("figure", figure, FIGURES)


def latex(grid: Grid, figures: Sequence[str]) -> str:
    floats = []
    for table in _tables(grid, figures):
        for start in range(1, len(table.header), _LATEX_COLUMNS):
            header, *rows = (
                [_for_latex(cell) for cell in (row[0], *row[start : start + _LATEX_COLUMNS])]
                for row in (table.header, *table.rows)
            )
            stacked = (r"\shortstack{" + name.replace(", ", r"\\") + "}" for name in header)
            lines = [
                r"\begin{table}[htbp]\centering\small",
                rf"\caption{{{_for_latex(table.caption) if start == 1 else 'Continued.'}}}",
                rf"\begin{{tabular}}{{l{'c' * (len(header) - 1)}}}\hline",
                " & ".join(stacked) + r" \\ \hline",
                *(" & ".join(row) + r" \\" for row in rows if set(row[1:]) != {"-"}),
                r"\hline\end{tabular}",
                r"\end{table}",
            ]
            floats.append("\n".join(lines) + "\n")
    # LaTeX can hold back only so many tables for later pages.
    pages = ["\n".join(floats[start : start + 16]) for start in range(0, len(floats), 16)]
    return "\n".join([_LATEX_START, "\\clearpage\n".join(pages), "\\botsieveend\n"])


def markdown(grid: Grid, figures: Sequence[str]) -> str:
    blocks = []
    for table in _tables(grid, figures):
        header, *rows = (list(map(_for_markdown, row)) for row in (table.header, *table.rows))
        lines = (f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
        blocks += [_for_markdown(table.caption), "\n".join(lines)]
    return "\n\n".join(blocks) + "\n"


def _tables(grid: Grid, figures: Sequence[str]) -> Iterator[_Table]:
    check_figures(figures)
    cells = grid.cells
    conditions = list(dict.fromkeys(cell.condition for cell in cells))
    methods = list(dict.fromkeys(cell.method for cell in cells))
    common = [word for word in conditions[0].words if all(word in c.words for c in conditions)]
    names = [", ".join(word for word in c.words if word not in common) for c in conditions]
    seeds, where = len(cells[0].runs), f" ({', '.join(common)})" if common else ""

    def table(caption: str, heading: str, texts: Sequence[str | None]) -> _Table:
        given = {(c.method, c.condition): text for c, text in zip(cells, texts, strict=True)}
        rows = [[m, *(given.get((m, c)) or "-" for c in conditions)] for m in methods]
        rows = [row for row in rows if set(row[1:]) != {"-"}]
        return _Table(caption, ["Method", *(name or heading for name in names)], rows)

    for figure in figures or _main_figures(grid):
        heading, tests = HEADINGS[figure], gaps(cells, figure)
        caption = f"{heading[0].upper()}{heading[1:]} on test rows{where}: "
        caption += f"mean ± standard deviation over {seeds} seeds." if seeds > 1 else "one seed."
        tested = any(test.p_value is not None for test in tests)
        if tested:
            caption += f" * differs from {methods[0]} at p < {_LEVEL}."
        if any(run.settings["rule"] in REFERENCES for run in grid.runs):
            caption += " No attack reaches the rows trained alone or pooled."
        means = [
            f"{mean:.3f}{'*' * _is_significant(test)}" if mean else None
            for mean, test in zip((cell.mean(figure) for cell in cells), tests, strict=True)
        ]
        yield table(caption, heading, means)
        if tested:
            caption = (
                f"The gap in {heading} from {methods[0]}{where}, and its p: a paired t-test over "
                "the seeds, with Holm's correction for this table's tests."
            )
            yield table(caption, "gap", list(map(_gap, tests)))


def _main_figures(grid: Grid) -> list[str]:
    """F1, and those that F1 would hide."""
    others = ("backdoor_success", "held_out_caught", "site_held_out_caught")
    return ["f1_weighted", *(f for f in others if any(cell.mean(f) for cell in grid.cells))]


def _is_significant(test: Gap) -> bool:
    return test.p_value is not None and test.p_value < _LEVEL


def _gap(test: Gap) -> str | None:
    if test.p_value is None:
        return None if test.difference is None else f"{test.difference:+.3f}"
    p = "p < 0.001" if test.p_value < 0.001 else f"p = {test.p_value:.2g}"
    return f"{test.difference:+.3f} ({p})"


def _for_latex(text: str) -> str:
    """pdfLaTeX stops at most letters beyond ASCII, so those are spelt out by their numbers."""
    spelt = (c if c == "±" else c.encode("ascii", "backslashreplace").decode() for c in text)
    escaped = printable("".join(spelt)).translate(str.maketrans(_IN_LATEX))
    return re.sub(r"^-(?=\d)", "$-$", escaped)


def _for_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~!])", r"\\\1", printable(text))
