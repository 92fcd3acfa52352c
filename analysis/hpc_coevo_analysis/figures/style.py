"""What all figures share. Lines differ in dash as well as in colour (Okabe and Ito's)."""

import math
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, NullLocator

from hpc_coevo_analysis.grouping import Group, Panel
from hpc_coevo_analysis.study import Array

COLUMN = 3.4  # inches: one column of a two-column paper
PAGE = 7.0  # inches: both columns
MOST_GROUPS = 14  # in one figure; more cannot be told apart
LINE_POINTS = 200  # along a curve; more would not show at this width
COLOURS = "#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00", "#56B4E9"
_DASHES = "-", "--", "-.", ":"
SETTINGS: Any = {
    "font.size": 8,
    "axes.titlesize": 8,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1.2,
    "image.interpolation": "nearest",
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,  # a $ in a user's name stays a $
    "text.usetex": False,
}


class Drawing(NamedTuple):
    """A figure that has not been drawn yet."""

    name: str
    caption: str
    draw: Callable[[], Figure]
    detail: bool = False  # drawn only after every panel has had its main figures


def wrapped(label: str, width: int = 24) -> str:
    """A label on up to four lines of `width` characters."""
    return "\n".join(textwrap.wrap(label, width, max_lines=4))


def line_style(number: int) -> dict[str, Any]:
    """The colour and the dashes of a figure's line with this number."""
    return {"color": COLOURS[number % len(COLOURS)], "linestyle": _DASHES[number % len(_DASHES)]}


def plot(title: str, x: str, y: str, height: float = 2.3) -> tuple[Figure, Axes]:
    """An empty plot with the axis labels `x` and `y`, one column wide and `height` inches high."""
    figure = Figure((COLUMN, height), layout="constrained")
    figure.suptitle(wrapped(title, 52), fontsize=8)
    return figure, figure.add_subplot(xlabel=x, ylabel=y)


def grid(title: str, rows: int, columns: int, size: tuple[float, float]) -> tuple[Figure, Any]:
    """A figure of `size` inches, and its axes as an array of shape (rows, columns)."""
    figure = Figure(size, layout="constrained")
    figure.suptitle(wrapped(title, int(15 * size[0])), fontsize=8)
    return figure, figure.subplots(rows, columns, squeeze=False)


def legend(figure: Figure, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """Below the plot, where it hides no data."""
    columns = 2 if max(map(len, labels)) <= 24 else 1
    texts = [wrapped(label, 50) for label in labels]
    lines = sum(text.count("\n") + 1 for text in texts)
    figure.set_figheight(figure.get_figheight() + 0.15 * math.ceil(lines / columns))
    figure.legend(handles, texts, loc="outside lower center", ncols=columns)


def logarithmic(axes: Axes, which: str, counts: bool = False) -> None:
    """Make the axis "x" or "y" logarithmic, with plain numbers; `counts` are shown as 10k or 1M."""
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    low, high = axis.get_data_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
    if counts:
        axis.set_major_formatter(EngFormatter(sep=""))
    else:
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())


def boxplot(panel: Panel, samples: Sequence[Array], measure: str) -> Figure:
    """A box for each group's sample, with a dot for each trial. `measure` labels the axis."""
    groups = panel.groups[:MOST_GROUPS]
    labels = [wrapped(group.label, 22) for group in groups]
    tallest = max(label.count("\n") + 1 for label in labels)
    figure, axes = plot(panel.label, measure, "", 0.9 + len(groups) * (0.14 + 0.12 * tallest))
    finite = [sample[np.isfinite(sample)] for sample in samples[:MOST_GROUPS]]
    look = {"widths": 0.6, "showfliers": False, "medianprops": {"color": COLOURS[1]}}
    axes.boxplot(finite, orientation="horizontal", tick_labels=labels, **look)  # type: ignore[arg-type]
    # The dots are spread over the box's height, so that equal values do not hide each other.
    heights = [row + np.linspace(-0.15, 0.15, len(sample)) for row, sample in enumerate(finite, 1)]
    x, y = np.concatenate(finite), np.concatenate(heights)
    axes.scatter(x, y, s=5, c=COLOURS[0], alpha=0.6, linewidths=0, zorder=3)
    axes.invert_yaxis()
    axes.locator_params("x", nbins=3)
    return figure


def bands(figure: Figure, axes: Axes, lines: Sequence[tuple[Group, Array, Array]]) -> None:
    """Draw the median of each group's trials, and shade their middle half.

    Each of `lines` is a group, `x` of shape (points,), and values of shape (trials, points).
    """
    handles = []
    for number, (_, x, trials) in enumerate(lines):
        low, high = np.quantile(trials, [0.25, 0.75], axis=0, method="nearest")
        axes.fill_between(x, low, high, color=line_style(number)["color"], alpha=0.15, linewidth=0)
        axes.update_datalim(np.c_[x, x], updatey=False)  # also where the values are infinite
        marker = "o" if len(x) == 1 else None
        handles += axes.plot(x, np.median(trials, axis=0), marker=marker, **line_style(number))
    legend(figure, handles, [group.label for group, *_ in lines])


def bare(axes: Axes) -> None:
    """Remove the ticks and the frame, for an image."""
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)


def median_run(group: Group, column: str) -> str:
    """The run with the median value in `column`; of two in the middle, the lower."""
    ordered = group.runs[column].sort_values(kind="stable").index
    return str(ordered[(len(ordered) - 1) // 2])


def tiled(images: Array) -> Array:
    """Images of shape (rows, columns, height, width), as one image with gaps between them."""
    padded = np.pad(images.astype(float), ((0, 0), (0, 0), (0, 1), (0, 1)), constant_values=np.nan)
    return np.concatenate(np.concatenate(padded, axis=1), axis=1)[:-1, :-1]
