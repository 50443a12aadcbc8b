"""Matrices as charts: heat maps, and confusion matrices."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from numpy.typing import ArrayLike

from .charts import LINE, WIDTH, Chart, grid, inches, label_columns, short, wrapped

_TEXT = 7.5  # points, in the cells
_MOST_WRITTEN = 40  # rows or columns; past this only the colours, and some names, are shown


@dataclass(frozen=True)
class HeatMap(Chart):
    """Panels of one shape, under one colour bar. None and NaN leave a cell blank."""

    panels: Mapping[str, ArrayLike]
    rows: Sequence[str]
    columns: Sequence[str]
    x: str  # what the columns are
    y: str  # what the rows are
    value: str  # the colour bar's name and unit
    _: KW_ONLY
    range: tuple[float, float] | None = None
    digits: int | None = 2  # None writes no numbers in the cells
    colours: str = "viridis"  # viridis, cividis and Blues suit colour-blind readers
    texts: Mapping[str, Sequence[Sequence[str]]] | None = None  # in place of the numbers

    def table(self) -> pl.DataFrame:
        cells = [
            (p, row, column) for p in self.panels for row in self.rows for column in self.columns
        ]
        table = pl.DataFrame(cells, ["panel", "row", "column"], orient="row")
        return table.with_columns(
            value=pl.Series(self._values().ravel(), nan_to_null=True), unit=pl.lit(self.value)
        )

    def draw(self, plot: Figure) -> None:
        values, texts = self._values(), self._texts()
        count, rows, columns = values.shape
        names = [short(name) for name in self.rows]
        margin = inches(names) + 0.55
        cell = inches((t for p in texts for row in p for t in row), _TEXT) + 0.08 if texts else 0
        least = max(columns * max(cell, LINE) if columns <= _MOST_WRITTEN else 3.0, 1.5)
        down = math.ceil(count / max(1, int((WIDTH - 1) / (least + margin))))
        across = math.ceil(count / down)
        wide = max(least, min((WIDTH - 1) / across - margin, columns * 0.9))
        tall = max(1.6, rows * min(0.45, max(0.2, 3 / rows))) if rows <= _MOST_WRITTEN else 4.5
        known = values[np.isfinite(values)]
        low, high = self.range or ((known.min(), known.max()) if known.size else (0, 1))
        panels, extra = grid(plot, count, across), 0.0
        for place, (axes, title) in enumerate(zip(panels, self.panels, strict=True)):
            image = axes.imshow(
                values[place],
                self.colours,
                aspect="auto",
                interpolation="none",
                vmin=low,
                vmax=high,
            )
            heading = wrapped(title, wide, 11)
            axes.set_title(heading)
            axes.set(xlabel=wrapped(self.x, wide), ylabel=wrapped(self.y, tall))
            axes.set_yticks(*_some(names, int(tall / LINE)))
            if columns <= _MOST_WRITTEN:
                below = label_columns(axes, self.columns, wide / columns)
            else:
                shown = [short(name) for name in self.columns]
                axes.set_xticks(*_some(shown, int(wide / (inches(shown) + 0.25)) or 1))
                below = 0
            extra = max(extra, below + 0.2 * heading.count("\n"))
            axes.grid(False)
            axes.spines[:].set_visible(False)
            if texts:
                _write(axes, image, values[place], texts[place])
        bar = {"fraction": 0.05, "pad": 0.02, "aspect": down * tall / 0.15}
        plot.colorbar(image, ax=panels, label=wrapped(self.value, down * tall), **bar)
        plot.set_size_inches(across * (wide + margin) + 1.1, down * (tall + extra + 0.85))

    def _values(self) -> np.ndarray:
        values = np.array([np.asarray(panel, float) for panel in self.panels.values()])
        if values.shape[1:] != (shape := (len(self.rows), len(self.columns))):
            raise ValueError(f"Panels of shape {values.shape[1:]} have names for {shape}.")
        return values

    def _texts(self) -> list[Sequence[Sequence[str]]]:
        if self.digits is None or max(len(self.rows), len(self.columns)) > _MOST_WRITTEN:
            return []
        if self.texts is not None:
            return [self.texts[title] for title in self.panels]
        return [
            [["" if np.isnan(v) else f"{v:.{self.digits}f}" for v in row] for row in panel]
            for panel in self._values()
        ]


@dataclass(frozen=True)
class Confusion(Chart):
    """Counts, with a row for each true class. Colour shows the share, so that rare classes show."""

    panels: Mapping[str, ArrayLike]
    classes: Sequence[str]

    def table(self) -> pl.DataFrame:
        counts = HeatMap(self.panels, self.classes, self.classes, "", "", "").table()
        return counts.select(
            "panel",
            true="row",
            predicted="column",
            rows=pl.col("value").cast(pl.Int64),
            share=pl.Series(np.ravel(list(self._shares().values())), nan_to_null=True),
        )

    def draw(self, plot: Figure) -> None:
        shares = self._shares()
        # Counts say more, but only percentages fit in the cells of a large matrix.
        if len(self.classes) <= 15:
            cells, unit = self.panels, "counts"
        else:
            cells, unit = {t: np.nan_to_num(100 * s).round() for t, s in shares.items()}, "%"
        blank = len(self.classes) > 4
        texts = {
            title: [["" if blank and not n else f"{n:,.0f}" for n in row] for row in np.asarray(m)]
            for title, m in cells.items()
        }
        HeatMap(
            {title: 100 * share for title, share in shares.items()},
            self.classes,
            self.classes,
            f"Predicted class ({unit})",
            "True class",
            "Share of the true class (%)",
            range=(0, 100),
            colours="Blues",
            texts=texts,
        ).draw(plot)

    def _shares(self) -> dict[str, np.ndarray]:
        with np.errstate(invalid="ignore"):
            counts = {title: np.asarray(panel, float) for title, panel in self.panels.items()}
            return {title: m / m.sum(axis=1, keepdims=True) for title, m in counts.items()}


def _some(names: list[str], most: int) -> tuple[range, list[str]]:
    step = next(s * 10**k for k in range(9) for s in (1, 2, 5) if len(names) <= most * s * 10**k)
    return range(0, len(names), step), names[::step]


def _write(
    axes: Axes, image: AxesImage, values: np.ndarray, texts: Sequence[Sequence[str]]
) -> None:
    # At this luminance, black and white text have the same contrast.
    dark = image.to_rgba(values)[..., :3] ** 2.2 @ (0.2126, 0.7152, 0.0722) < 0.18
    for row, column in zip(*np.nonzero(~np.isnan(values)), strict=True):
        if text := texts[row][column]:
            ink = "white" if dark[row, column] else "black"
            axes.text(
                column, row, text, size=_TEXT, color=ink, ha="center", va="center", in_layout=False
            )
