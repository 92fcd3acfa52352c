"""What all figures share. Lines differ in dash as well as in colour (Okabe and Ito's)."""

import textwrap
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, NullLocator

from hpc_coevo_analysis.grouping import Group, Panel
from hpc_coevo_analysis.loading import Array

COLUMN, PAGE = 3.4, 7.0  # inches
MOST_GROUPS = 14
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
    return "\n".join(textwrap.wrap(label, width, max_lines=4))


def line_style(number: int) -> dict[str, Any]:
    return {"color": COLOURS[number % len(COLOURS)], "linestyle": _DASHES[number % len(_DASHES)]}


def plot(title: str, x: str, y: str, height: float = 2.3) -> tuple[Figure, Axes]:
    figure = Figure((COLUMN, height), layout="constrained")
    figure.suptitle(wrapped(title, 52), fontsize=8)
    return figure, figure.add_subplot(xlabel=x, ylabel=y)


def grid(title: str, rows: int, columns: int, size: tuple[float, float]) -> tuple[Figure, Any]:
    figure = Figure(size, layout="constrained")
    figure.suptitle(wrapped(title, int(15 * size[0])), fontsize=8)
    return figure, figure.subplots(rows, columns, squeeze=False)


def legend(figure: Figure, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """Below the plot, where it hides no data."""
    columns = 2 if max(map(len, labels)) <= 24 else 1
    texts = [wrapped(label, 50) for label in labels]
    lines = sum(text.count("\n") + 1 for text in texts)
    figure.set_figheight(figure.get_figheight() + 0.15 * -(-lines // columns))
    figure.legend(handles, texts, loc="outside lower center", ncols=columns)


def logarithmic(axes: Axes, which: str, counts: bool = False) -> None:
    axis = axes.xaxis if which == "x" else axes.yaxis
    (axes.set_xscale if which == "x" else axes.set_yscale)("log")
    low, high = axis.get_data_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
    axis.set_major_formatter(
        EngFormatter(sep="") if counts else FuncFormatter(lambda v, _: f"{v:g}")
    )
    axis.set_minor_locator(NullLocator())


def boxplot(panel: Panel, samples: Sequence[Array], measure: str) -> Figure:
    groups = panel.groups[:MOST_GROUPS]
    labels = [wrapped(group.label, 22) for group in groups]
    tallest = max(label.count("\n") + 1 for label in labels)
    figure, axes = plot(panel.label, measure, "", 0.9 + len(groups) * (0.14 + 0.12 * tallest))
    finite = [sample[np.isfinite(sample)] for sample in samples[:MOST_GROUPS]]
    look = {"widths": 0.6, "showfliers": False, "medianprops": {"color": COLOURS[1]}}
    axes.boxplot(finite, orientation="horizontal", tick_labels=labels, **look)  # type: ignore[arg-type]
    rows = np.concatenate([np.linspace(-0.15, 0.15, len(s)) + at for at, s in enumerate(finite, 1)])
    axes.scatter(np.concatenate(finite), rows, 5, COLOURS[0], alpha=0.6, linewidths=0, zorder=3)
    axes.invert_yaxis()
    axes.locator_params("x", nbins=3)
    return figure


def bands(figure: Figure, axes: Axes, lines: Sequence[tuple[Group, Array, Array]]) -> None:
    """For each group and its trials' values at `x`: the median, and the middle half shaded."""
    handles = []
    for number, (_, x, trials) in enumerate(lines):
        low, high = np.quantile(trials, [0.25, 0.75], axis=0, method="nearest")
        axes.fill_between(x, low, high, color=line_style(number)["color"], alpha=0.15, linewidth=0)
        axes.update_datalim(np.c_[x, x], updatey=False)  # also where the values are infinite
        marker = "o" if len(x) == 1 else None
        handles += axes.plot(x, np.median(trials, axis=0), marker=marker, **line_style(number))
    legend(figure, handles, [group.label for group, *_ in lines])


def bare(axes: Axes) -> None:
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)


def median_run(group: Group, column: str) -> str:
    return str(group.runs[column].sort_values(kind="stable").index[(len(group.runs) - 1) // 2])


def tiled(images: Array) -> Array:
    """Rows of images, as one image with gaps."""
    gaps = np.pad(images.astype(float), ((0, 0), (0, 0), (0, 1), (0, 1)), constant_values=np.nan)
    return np.concatenate(np.concatenate(gaps, axis=1), axis=1)[:-1, :-1]
