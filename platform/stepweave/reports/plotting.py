"""The look that all figures share, and their way into PDF and SVG."""

import io
import math
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.figure
import matplotlib.style
from matplotlib.font_manager import fontManager

from stepweave.reports.document import Figure
from stepweave.reports.escaping import printable
from stepweave.reports.labels import on_corpus, shorten
from stepweave.runs.records import Run

GREY = "#7a7f87"
# Okabe and Ito's palette, which readers with colour blindness can tell apart. Markers do the same in print.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222")
_MARKERS = "osD^vPX*"
_WIDTH = 9.0
_CJK_FONTS = ("Noto Sans CJK JP", "IPAGothic", "Hiragino Sans", "Yu Gothic")
_STYLE = {
    "font.size": 9,
    "text.parse_math": False,
    "svg.fonttype": "none",  # the browser sets the text, in any script
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.titlesize": 9.5,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e8eb",
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4.5,
}


class Canvas:
    """A grid of panels with one legend below."""

    def __init__(self, name: str, panels: int, columns: int, height: float) -> None:
        columns = min(columns, panels)
        rows = math.ceil(panels / columns)
        size = (min(_WIDTH, 2.5 + 3.25 * columns), rows * height + 0.7)
        self._name = name
        self._figure = matplotlib.figure.Figure(figsize=size, layout="constrained")
        self.panels = [self._figure.add_subplot(rows, columns, index + 1) for index in range(panels)]
        for panel in self.panels:
            panel.locator_params(nbins=5)

    def finish(self, run: Run, title: str, caption: str) -> Figure:
        self.add_legend()
        if run.corpus["synthetic"]:  # the file may travel without its caption
            self._figure.suptitle("Synthetic corpus", x=0.995, ha="right", size=8, color=GREY)
        self._figure.savefig(pdf := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
        self._figure.set_layout_engine(None)  # laying out is half of the time, and is done
        return Figure(
            self._name, title, f"{caption} Measured on {on_corpus(run)}.", self.svg(), pdf.getvalue()
        )

    def svg(self) -> str:
        svg = io.StringIO()
        self._figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
        drawing = svg.getvalue()
        # Every figure numbers its groups from 1, and a page must not hold an id twice.
        return re.sub(r'<g id="[^"]*"', "<g", drawing[drawing.index("<svg") :])

    def add_legend(self) -> None:
        handles = {}
        for panel in self.panels:
            for handle, label in zip(*panel.get_legend_handles_labels(), strict=True):
                handles[label] = handle
        if handles:
            labels = sorted(handles, key=lambda label: label.startswith(" floor: "))
            fitting = int(self._figure.get_figwidth() / (0.7 + 0.07 * max(map(len, labels))))
            columns = math.ceil(len(labels) / math.ceil(len(labels) / max(1, fitting)))
            entries = [handles[label] for label in labels]
            self._figure.legend(entries, labels, loc="outside lower center", ncols=columns, handlelength=2.6)


@contextmanager
def canvas(name: str, panels: int, columns: int = 3, height: float = 2.3) -> Iterator[Canvas]:
    """Draw and finish inside this block, where the user's own matplotlib settings do not apply."""
    installed = {font.name for font in fontManager.ttflist}
    fonts = ["DejaVu Sans", *(font for font in _CJK_FONTS if font in installed), "sans-serif"]
    style = _STYLE | {"font.family": fonts, "svg.hashsalt": name}
    with matplotlib.style.context(["default", style]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield Canvas(name, panels, columns, height)


def drawable(text: str) -> str:
    return shorten(printable(text), 60)


def legend_label(text: str) -> str:
    """The space keeps a name that starts with an underscore, which matplotlib would leave out."""
    return f" {drawable(text)}"


def pens(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    return {
        name: {"color": COLOURS[index % len(COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}
        for index, name in enumerate(dict.fromkeys(names))
    }
