"""What all figures share: their size, their type, and each design's colour and marker."""

import io
import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import matplotlib as mpl
import seaborn as sns
from matplotlib import font_manager, style, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

WIDTH = 5.5  # inches: the text column of an ICLR or NeurIPS paper
MAX_LABEL = 26  # characters
# Okabe and Ito's colours, then Paul Tol's. Thirteen hues cannot all be told apart, so markers differ too.
COLOURS = (
    *("#E69F00", "#56B4E9", "#009E73", "#D55E00", "#0072B2", "#CC79A7"),
    *("#999933", "#882255", "#44AA99", "#332288", "#888888", "#AA4499"),
)
MARKERS = "s^DvP<X>p*hd8"
BASELINE = ("#000000", "o")


class Picture(NamedTuple):
    name: str
    caption: str
    png: bytes
    pdf: bytes


@dataclass(frozen=True)
class Looks:
    """A colour and a marker for each label. The baseline is black."""

    by_label: dict[str, tuple[str, str]]

    @classmethod
    def of(cls, labels: Iterable[str], baseline: str | None = None) -> "Looks":
        others = [label for label in dict.fromkeys(labels) if label != baseline]
        looks = {label: (COLOURS[i % len(COLOURS)], MARKERS[i % len(MARKERS)]) for i, label in enumerate(others)}
        return cls(looks | ({baseline: BASELINE} if baseline else {}))

    def __call__(self, label: str) -> dict[str, Any]:
        return dict(zip(("color", "marker"), self.by_label[label], strict=True))

    def legend(self, holder: Figure | Axes, labels: Iterable[str], **place: Any) -> None:
        names = list(dict.fromkeys(labels))
        handles = [Line2D([], [], markersize=4, **self(label)) for label in names]
        # A leading underscore would hide the entry.
        holder.legend(handles, [f" {drawable(name)}" for name in names], frameon=False, handletextpad=0.2, **place)


@contextmanager
def paper_style() -> Iterator[None]:
    sizes = {"font.size": 8, "axes.titlesize": 8, "axes.labelsize": 8, "legend.fontsize": 7.5}
    sizes |= {"xtick.labelsize": 7, "ytick.labelsize": 7}
    plain = {"text.parse_math": False, "font.family": "DejaVu Sans", "pdf.fonttype": 42, "lines.linewidth": 1.2}
    frame = {"axes.spines.top": False, "axes.spines.right": False, "axes.grid": True, "grid.color": "0.92"}
    with mpl.rc_context(), warnings.catch_warnings(action="ignore"):
        style.use(["default", sns.axes_style("ticks") | sizes | plain | frame])
        yield


def panels(count: int, columns: int, height: float, extra: float = 0.4, **share: Any) -> tuple[Figure, list[Axes]]:
    """`count` panels in rows of `height` inches."""
    columns = min(count, columns)
    rows = math.ceil(count / columns)
    figure = Figure((WIDTH, rows * height + extra), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **share).flat)
    for index in range(count, len(axes)):
        axes[index].remove()
        axes[index - columns].tick_params(labelbottom=True)
    return figure, axes[:count]


def log_scale(axes: Axes, which: str, values: Iterable[float]) -> None:
    """For values that span more than a factor of ten, so that one bad design does not flatten the rest."""
    numbers = list(values)
    if numbers and 0 < 10 * min(numbers) < max(numbers):
        axes.set(**{f"{which}scale": "log", f"{which}lim": (min(numbers) / 1.5, max(numbers) * 1.5)})
        axis = axes.xaxis if which == "x" else axes.yaxis
        axis.set_major_locator(ticker.LogLocator(subs=(1, 3) if max(numbers) < 100 * min(numbers) else (1,)))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_locator(ticker.NullLocator())


def drawable(text: str, otherwise: str | None = None) -> str:
    """Short enough for a figure, and without characters that its font would draw as boxes."""
    font = font_manager.get_font(font_manager.findfont("DejaVu Sans"))
    if not all(font.get_char_index(ord(character)) for character in text):
        text = otherwise or text.encode("ascii", "backslashreplace").decode()
    return text if len(text) <= MAX_LABEL else f"{text[: MAX_LABEL - 11]}…{text[-10:]}"


def finish(name: str, caption: str, figure: Figure) -> Picture:
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=170)
    figure.set_layout_engine("none")  # it is laid out already, and that is half the cost
    figure.savefig(pdf, format="pdf", dpi=300, metadata={"CreationDate": None})
    return Picture(name, caption, png.getvalue(), pdf.getvalue())
