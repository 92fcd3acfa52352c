"""Figures that compare autoencoders."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from hpc_coevo_analysis.figures import style
from hpc_coevo_analysis.figures.rings import ring_drawings
from hpc_coevo_analysis.figures.style import Drawing
from hpc_coevo_analysis.grouping import Panel
from hpc_coevo_analysis.study import Array, Curve, Study

_MOST_IMAGES = 6  # that fit side by side in a column
_MOST_ROWS = 20  # of a table of values, in a heatmap
_MOST_COLUMNS = 100  # of the same


def _units(panel: Panel) -> str:
    return "" if panel.shared("units") == "original" else " (scaled)"


def _final(panel: Panel) -> Figure:
    errors = [group.values("test_l1") for group in panel.groups]
    return style.boxplot(panel, errors, f"hold-out L1{_units(panel)}")


def _on_common_axis(curves: list[Curve], by_cost: bool) -> tuple[Array, Array]:
    """Points in the range that all trials cover, and each trial's values at them."""
    xs = [np.asarray(curve.cpu_seconds if by_cost else curve.steps) for curve in curves]
    first = max(1e-6, *(x[0] for x in xs))  # a logarithmic axis cannot begin at 0
    last = max(first, min(x[-1] for x in xs))
    spaced = np.geomspace if by_cost else np.linspace
    common = np.unique(spaced(first, last, style.LINE_POINTS))
    trials = [np.interp(common, x, curve.values) for x, curve in zip(xs, curves, strict=True)]
    return common, np.array(trials)


def _curves(study: Study, panel: Panel, by_cost: bool) -> Figure:
    along = "CPU seconds of all cells" if by_cost else "generation"
    figure, axes = style.plot(panel.label, along, f"training L1{_units(panel)}")
    lines = []
    for group in panel.groups[: style.MOST_GROUPS]:
        curves = [study.curves[run] for run in group.runs.index]
        lines.append((group, *_on_common_axis(curves, by_cost)))
    style.bands(figure, axes, lines)
    if by_cost:
        style.logarithmic(axes, "x")
    low, high = axes.yaxis.get_data_interval()
    if high > 3 * low > 0:
        style.logarithmic(axes, "y")
    return figure


def _time(panel: Panel) -> Figure:
    groups = panel.groups[: style.MOST_GROUPS]
    figure, axes = style.plot(panel.label, "seconds a cell", "", 0.9 + 0.34 * len(groups))
    cells = [group.settings.get("ring.cells", 1) for group in groups]
    computing = np.array([np.median(group.values("compute_seconds")) for group in groups]) / cells
    waiting = np.array([np.median(group.values("wait_seconds")) for group in groups]) / cells
    places = range(len(groups))
    bars = [
        axes.barh(places, computing, color=style.COLOURS[0]),
        axes.barh(places, waiting, left=computing, color=style.COLOURS[5], hatch="///"),
    ]
    axes.set_yticks(places, [style.wrapped(group.label, 22) for group in groups])
    axes.invert_yaxis()
    style.legend(figure, bars, ["computing", "waiting"])
    return figure


def _show_images(axes: Axes, rows: Array, shape: Array) -> AxesImage:
    """The first rows as images of `shape`, with their channels averaged."""
    height, width = shape[-2:]
    channels = int(np.prod(shape[:-2]))
    images = rows[:_MOST_IMAGES].reshape(1, -1, channels, height, width).mean(axis=2)
    style.bare(axes)
    return axes.imshow(style.tiled(images), cmap="cividis", vmin=0, vmax=1)


def _show_rows(axes: Axes, rows: Array) -> AxesImage:
    """The middle columns as a heatmap, since the edges of flattened images are blank."""
    first = max(0, (rows.shape[1] - _MOST_COLUMNS) // 2)
    middle = rows[:_MOST_ROWS, first : first + _MOST_COLUMNS]
    extent = first - 0.5, first + middle.shape[1] - 0.5, len(middle) - 0.5, -0.5
    picture = axes.imshow(middle, "cividis", vmin=0, vmax=1, aspect="auto", extent=extent)
    axes.locator_params(integer=True)
    return picture


def _reconstructions(study: Study, panel: Panel) -> Figure:
    best = min(panel.groups, key=lambda group: np.median(group.values("test_l1")))
    run = style.median_run(best, "test_l1")
    names = {
        "data/centroids": "centroids",
        "samples/inputs": "hold-out",
        "samples/reconstructions": "output",
    }
    arrays = {label: study.read(run, name) for name, label in names.items()}
    shown = {label: array for label, array in arrays.items() if array is not None}
    shape, title = np.asarray(study.read(run, "data/shape")), f"{panel.label}: {best.label}"
    figure, grid = style.grid(title, len(shown), 1, (style.COLUMN, 0.7 + 0.8 * len(shown)))
    for axes, (label, rows) in zip(grid[:, 0], shown.items(), strict=True):
        if len(shape) in (2, 3):
            picture = _show_images(axes, rows, shape)
        else:
            picture = _show_rows(axes, rows)
            axes.set_xlabel("column" if label == "output" else "")
        axes.set_ylabel(label)
    figure.colorbar(picture, ax=grid[:, 0], label=f"value{_units(panel)}")
    return figure


def autoencoder_drawings(study: Study, panel: Panel) -> Iterator[Drawing]:
    """The figures for a panel of autoencoders."""
    band = "The line is the median of the trials, and the band their middle half."
    yield Drawing(
        "final-l1", "Hold-out L1 of the best pair; a dot is a trial.", partial(_final, panel)
    )
    caption = f"L1 of the best cell on 96 training rows. {band}"
    yield Drawing("l1-by-generation", caption, partial(_curves, study, panel, by_cost=False))
    caption = "The same against CPU time, to compare at equal cost."
    yield Drawing("l1-by-cpu-time", caption, partial(_curves, study, panel, by_cost=True))
    yield from ring_drawings(study, panel)
    caption = "Some rows and their reconstructions, from the median run of the best method."
    yield Drawing("reconstructions", caption, partial(_reconstructions, study, panel), detail=True)
    caption = "Median wall-clock time. Waiting includes the exchange and checkpoints."
    yield Drawing("time", caption, partial(_time, panel), detail=True)
