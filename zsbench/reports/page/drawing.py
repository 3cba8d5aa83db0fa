"""What all plots share: style, panels, names and saving."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from zsbench._utils.escaping import printable

_STYLE: Any = {
    "text.parse_math": False,  # A name with dollar signs stays a name.
    "figure.constrained_layout.h_pad": 0.08,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "zsbench",
}
_PAGE_INCHES = 11


class Plot(NamedTuple):
    slug: str
    title: str
    caption: str
    figure: Figure


@contextmanager
def plot_style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # In the page, the browser's own fonts draw the text.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def panels(count: int, across: int = 3, height: float = 2.8) -> tuple[Figure, list[Axes]]:
    rows, columns = math.ceil(count / across), min(count, across)
    width = _PAGE_INCHES * max(columns / across, 0.6)
    figure = Figure((width, rows * height), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def colour(index: int) -> Any:
    """Ten strong colours, then their pale twins."""
    return matplotlib.colormaps["tab20"]((2 * index + index // 10) % 20)


def short(name: str, width: int = 32) -> str:
    return textwrap.fill(printable(name), width, max_lines=3, placeholder="…")


def legend(
    holder: Figure | Axes, lines: Sequence[Any], names: Sequence[str], **options: Any
) -> None:
    """The texts are set afterwards, as matplotlib would hide a name that starts with `_`."""
    box = holder.legend(list(lines), ["name"] * len(names), **options)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set_text(short(name))


def encoded(figure: Figure, format: str) -> bytes:
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(format)
    with plot_style():
        file = io.BytesIO()
        figure.savefig(file, format=format, dpi=200, metadata=undated)
    return file.getvalue()
