"""The look that all figures share, and their way into PDF and SVG."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import matplotlib.figure
import matplotlib.style
from matplotlib.font_manager import fontManager
from matplotlib.layout_engine import ConstrainedLayoutEngine

from stepweave.reports.document import Figure
from stepweave.reports.escaping import printable
from stepweave.reports.labels import on_corpus, shorten
from stepweave.runs.records import Run

GREY = "#7a7f87"
# Okabe and Ito's palette, which readers with colour blindness can tell apart. Markers do the same in print.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222")
_MARKERS = "osD^vPX*"
_WIDE, _NARROW = 7.5, 4.9  # inches: a printed page, and a window of 500 pixels
_LETTER = 0.075  # inches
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
    "axes.titley": 1.0,  # else every draw measures every tick to place the title
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e8eb",
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4.5,
}


class Canvas:
    """A grid of panels with one legend below."""

    def __init__(self, name: str, panels: int, columns: int, height: float) -> None:
        self._name, self._columns, self._height = name, min(columns, panels), height
        self._figure = matplotlib.figure.Figure()
        self.panels = [self._figure.add_subplot(1, panels, index + 1) for index in range(panels)]
        self.shares_rows = False  # then only the panels on the left have their names
        for panel in self.panels:
            panel.locator_params(nbins=5)

    def finish(self, run: Run, title: str, caption: str) -> Figure:
        if run.corpus["synthetic"]:  # the file may travel without its caption
            self._figure.suptitle("Synthetic corpus", x=0.995, ha="right", size=8.5, color=GREY)
        return self.figure(title, f"{caption} Measured on {on_corpus(run)}.")

    def figure(self, title: str, caption: str) -> Figure:
        """Shrinking it for a narrow window would shrink its text, so it is laid out a second time."""
        for axis in (each for panel in self.panels for each in (panel.xaxis, panel.yaxis)):
            if not axis.get_label_text():
                axis.set_label_coords(0.5, 0.5)  # else every draw measures every tick to place it
        svg = self._draw(self._columns, _WIDE if self._columns > 1 else _NARROW)
        for artist in self._figure.findobj():
            if hasattr(artist, "set_fontfeatures"):  # a text, from matplotlib 3.11 on
                artist.set_fontfeatures(["-liga"])  # for the "fi" of "infill", a PDF embeds its font twice
        self._figure.savefig(pdf := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
        narrow = self._draw(2, _NARROW) if self._columns > 1 else ""
        return Figure(self._name, title, caption, svg, narrow, pdf.getvalue())

    def _draw(self, columns: int, width: float) -> str:
        rows = math.ceil(len(self.panels) / columns)
        grid = self._figure.add_gridspec(rows, columns)
        for index, panel in enumerate(self.panels):
            panel.set_subplotspec(grid[index])
            panel.set_title(textwrap.fill(panel.get_title(), int(width / columns / _LETTER) - 1))
            panel.tick_params(labelleft=not (self.shares_rows and index % columns))
        self._figure.set_size_inches(width, rows * self._height + 0.3 + self._add_legend(width))
        ConstrainedLayoutEngine().execute(self._figure)  # once, rather than for each format
        # Both layouts stand in one page, which must not hold an id twice.
        with matplotlib.rc_context({"svg.hashsalt": f"{self._name} {width}"}):
            metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
            self._figure.savefig(svg := io.StringIO(), format="svg", metadata=metadata)
        drawing = svg.getvalue()
        return re.sub(r'<g id="[^"]*"', "<g", drawing[drawing.index("<svg") :])

    def _add_legend(self, width: float) -> float:
        """Returns its height in inches."""
        self._figure.legends.clear()
        handles = {}
        for panel in self.panels:
            for handle, label in zip(*panel.get_legend_handles_labels(), strict=True):
                handles[label] = handle
        if not handles:
            return 0
        labels = sorted(handles, key=lambda label: label.startswith(" floor: "))
        rows = math.ceil(len(labels) / max(1, int(width / (0.7 + 0.07 * max(map(len, labels))))))
        entries, columns = [handles[label] for label in labels], math.ceil(len(labels) / rows)
        self._figure.legend(entries, labels, loc="outside lower center", ncols=columns, handlelength=2.6)
        return 0.2 * rows


@contextmanager
def canvas(name: str, panels: int, columns: int = 3, height: float = 2.3) -> Iterator[Canvas]:
    """Draw and finish inside this block, where the user's own matplotlib settings do not apply."""
    installed = {font.name for font in fontManager.ttflist}
    fonts = ["DejaVu Sans", *(font for font in _CJK_FONTS if font in installed), "sans-serif"]
    style = _STYLE | {"font.family": fonts}
    with matplotlib.style.context(["default", style]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield Canvas(name, panels, columns, height)


def drawable(text: str, most: int = 60) -> str:
    return shorten(printable(text), most)


def legend_label(text: str) -> str:
    """The space keeps a name that starts with an underscore, which matplotlib would leave out."""
    return f" {drawable(text)}"


def pens(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    return {
        name: {"color": COLOURS[index % len(COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}
        for index, name in enumerate(dict.fromkeys(names))
    }
