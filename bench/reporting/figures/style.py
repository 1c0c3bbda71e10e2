"""The style of every figure: its size, fonts and panels, and its division into pages."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import matplotlib as mpl
import seaborn as sns
from matplotlib import font_manager, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

COLUMN_WIDTH = 3.25  # inches: one column of a two-column paper, so that text is printed at its stated size
PAGE_HEIGHT = 7.6  # inches of panels; a taller figure is split into several
SMALLEST_FONT = 6  # points
MAX_LABEL = 22  # characters

Item = TypeVar("Item")


class Picture(NamedTuple):
    name: str
    caption: str
    png: bytes
    pdf: bytes


@contextmanager
def paper_style() -> Iterator[None]:
    sizes = {"font.size": 7, "axes.titlesize": 7, "axes.labelsize": 7, "figure.labelsize": 7, "legend.fontsize": 6.5}
    sizes |= {"xtick.labelsize": 6.5, "ytick.labelsize": 6.5, "xtick.major.size": 2, "ytick.major.size": 2}
    tight = {"axes.titlepad": 3, "axes.labelpad": 2, "xtick.major.pad": 2, "ytick.major.pad": 2}
    legend = {"legend.frameon": False, "legend.handlelength": 1.3, "legend.handletextpad": 0.1}
    legend |= {"legend.columnspacing": 0.8, "legend.labelspacing": 0.3, "legend.borderaxespad": 0.1}
    plain = {"text.parse_math": False, "font.family": "DejaVu Sans", "pdf.fonttype": 42, "lines.linewidth": 1}
    frame = {"axes.spines.top": False, "axes.spines.right": False, "axes.grid": True, "grid.color": "0.92"}
    with mpl.rc_context(), warnings.catch_warnings(action="ignore"):
        style.use(["default", sns.axes_style("ticks") | sizes | tight | legend | plain | frame])
        yield


def panels(count: int, columns: int, height: float, extra: float = 0.4, **share: Any) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels in rows of `height` inches, and `extra` inches for its legend and labels."""
    rows = math.ceil(count / columns)
    figure = Figure((COLUMN_WIDTH, rows * height + extra), layout="constrained")
    return figure, grid(figure, count, columns, **share)


def grid(figure: Figure | SubFigure, count: int, columns: int, **share: Any) -> list[Axes]:
    columns = min(count, columns)
    axes = list(figure.subplots(math.ceil(count / columns), columns, squeeze=False, **share).flat)
    for index in range(count, len(axes)):
        axes[index].remove()
        axes[index - columns].tick_params(labelbottom=True)
    return axes[:count]


def pages(name: str, items: Sequence[Item], height: float, columns: int = 1) -> Iterator[tuple[str, list[Item]]]:
    """Splits rows of `height` inches evenly among as few page-sized figures as possible: name, name-2 and so on."""
    rows = math.ceil(len(items) / columns)
    count = math.ceil(rows / max(1, PAGE_HEIGHT // height))
    for page in range(count):
        first, last = (columns * math.ceil(rows * each / count) for each in (page, page + 1))
        yield f"{name}-{page + 1}" if page else name, list(items[first:last])


def drawable(text: str, otherwise: str | None = None, width: int = MAX_LABEL) -> str:
    """The text, shortened to `width`. If the font lacks one of its characters, `otherwise` or an escaped form."""
    font = font_manager.get_font(font_manager.findfont("DejaVu Sans"))
    if not all(font.get_char_index(ord(character)) for character in text):
        text = otherwise or text.encode("ascii", "backslashreplace").decode()
    return text if len(text) <= width else f"{text[: width // 2]}…{text[-((width - 1) // 2) :]}"


def export(name: str, caption: str, figure: Figure) -> Picture:
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=220)
    figure.set_layout_engine("none")  # saving the PNG has laid it out, and a second layout would double the time
    figure.savefig(pdf, format="pdf", dpi=300, metadata={"CreationDate": None})
    return Picture(name, caption, png.getvalue(), pdf.getvalue())
