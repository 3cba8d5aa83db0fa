"""A plot is a list of panels. A file has them side by side, and the page has each on its own."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from zsbench._utils.escaping import printable
from zsbench.store.outcomes import MeasureRecord

_STYLE: Any = {
    "text.parse_math": False,  # A name with dollar signs stays a name.
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "legend.columnspacing": 1.2,
    "lines.markersize": 4.5,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "zsbench",
}
_PANEL_INCHES = 3.4  # One column of a paper, and about the width of a phone.
_KEY_LINE_INCHES = 0.19
_KEY_LETTERS = 46  # That fit under a panel.
_MARKERS = "os^DvPX"

Key = Mapping[str, Any]
"""What stands for each name."""
Panel = Callable[[Axes], Key | None]
"""Draws itself, and gives its part of the key that the plot's panels share."""


@dataclass(frozen=True)
class Plot:
    kind: str
    title: str
    caption: str
    panels: Sequence[Panel]
    height: float = 2.5
    """Of a panel, in inches."""
    parameter: str = ""
    """Of a sweep."""

    def figure(self, panels: Sequence[Panel], synthetic: bool = False) -> Figure:
        columns = 2 if len(panels) == 4 else min(3, len(panels))
        rows = math.ceil(len(panels) / columns)
        with plot_style():
            figure, key = Figure(layout="constrained"), dict[str, Any]()
            for place, draw in enumerate(panels, 1):
                key |= draw(figure.add_subplot(rows, columns, place)) or {}
            height = rows * self.height + _add_key(figure, key, columns)
            figure.set_size_inches(columns * _PANEL_INCHES, height)
            if synthetic:  # A saved figure has no page around it to say so.
                figure.suptitle("Synthetic data", x=0.01, ha="left", color="grey", fontsize=8)
        return figure


def _add_key(figure: Figure, key: Key, panels_across: int) -> float:
    """Put it under the panels, and give its height in inches."""
    if not key:
        return 0
    names = [wrapped(name, _KEY_LETTERS - 8) for name in key]
    widest = max(len(line) for name in names for line in name.splitlines())
    across = max(1, min(len(names), panels_across * _KEY_LETTERS // (widest + 8)))
    legend(figure, key, loc="outside lower center", ncols=across)
    lines = [name.count("\n") + 1 for name in names]
    return 0.1 + _KEY_LINE_INCHES * math.ceil(sum(lines) / across)


def legend(holder: Figure | Axes, key: Key, **options: Any) -> None:
    """The texts are set afterwards, as matplotlib would hide a name that starts with `_`."""
    box = holder.legend(list(key.values()), ["name"] * len(key), **options)
    for text, name in zip(box.get_texts(), key, strict=True):
        text.set_text(wrapped(name, _KEY_LETTERS - 8))


@contextmanager
def plot_style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # In SVG, the browser's own fonts draw the text.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def encoded(figure: Figure, format: str) -> bytes:
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(format)
    with plot_style():
        file = io.BytesIO()
        figure.savefig(file, format=format, dpi=200, metadata=undated)
    return file.getvalue()


def colour(index: int) -> Any:
    """Ten strong colours, then their pale twins."""
    return matplotlib.colormaps["tab20"]((2 * index + index // 10) % 20)


def look(index: int) -> dict[str, Any]:
    """With a marker, which tells curves apart in grey print too."""
    return {"color": colour(index), "marker": _MARKERS[index % len(_MARKERS)]}


def wrapped(name: str, width: int = 32) -> str:
    """On up to three lines. A spec breaks after its colon or a comma, if that is enough."""
    spaced = re.sub(r"(?<=[:,=])(?=\S)", "\t", printable(name))
    lines = textwrap.wrap(spaced, width, expand_tabs=False, replace_whitespace=False)
    return "\n".join(lines[:3]).replace("\t", "") + ("…" if lines[3:] else "") or " "


def measure_label(measure: MeasureRecord) -> str:
    direction = "" if measure.higher_is_better else ", lower is better"
    return wrapped(f"{measure.scenario} {measure.heading} (%{direction})")
