"""One look for every plot, and a way to put a plot inside a page."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib.style
from matplotlib.figure import Figure

# Okabe and Ito's palette, which stays distinct under colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#000000", "#999999")
MUTED = "#b8c2cc"

_STYLE = {
    "axes.prop_cycle": f"cycler(color={[colour[1:] for colour in COLOURS]})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8793a0",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "grid.color": "#e8ecf0",
    "figure.constrained_layout.h_pad": 0.07,
    "figure.constrained_layout.w_pad": 0.07,
    "font.size": 9,
    "legend.frameon": False,
    "svg.hashsalt": "botsieve",  # the same plot gives the same bytes
    "text.parse_math": False,  # names from traffic may hold dollar signs
}


@contextmanager
def figure(width: float = 10, height: float = 3.5) -> Iterator[Figure]:
    """A figure in the shared style, sized in inches. Draw and save it inside the block."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure((width, height), layout="constrained")


def svg(plot: Figure) -> bytes:
    file = io.BytesIO()
    plot.savefig(file, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type", "Format")))
    return file.getvalue()


def embedded(plot: Figure | bytes) -> str:
    """A plot, or its SVG, as the `src` of an image, where nothing in it can act on the page."""
    drawn = plot if isinstance(plot, bytes) else svg(plot)
    return "data:image/svg+xml;base64," + base64.b64encode(drawn).decode()
