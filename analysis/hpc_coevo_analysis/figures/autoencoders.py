"""Figures that compare autoencoders."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from hpc_coevo_analysis.figures import style
from hpc_coevo_analysis.figures.rings import ring_drawings
from hpc_coevo_analysis.figures.style import Drawing
from hpc_coevo_analysis.grouping import Panel
from hpc_coevo_analysis.loading import Study
from hpc_coevo_analysis.tables import values


def _units(panel: Panel) -> str:
    return "" if panel.first("units") == "original" else " (scaled)"


def _final(panel: Panel) -> Figure:
    errors = [values(group, "test_l1") for group in panel.groups]
    return style.boxplot(panel, errors, f"hold-out L1{_units(panel)}")


def _curves(study: Study, panel: Panel, by_cost: bool) -> Figure:
    along = "CPU seconds of all cells" if by_cost else "generation"
    figure, axes = style.plot(panel.label, along, f"training L1{_units(panel)}")
    lines = []
    for group in panel.groups[: style.MOST_GROUPS]:
        curves = [study.curves[run] for run in group.runs.index]
        xs = [np.asarray(curve.cpu_seconds if by_cost else curve.steps) for curve in curves]
        first, last = max(1e-6, *(x[0] for x in xs)), min(x[-1] for x in xs)
        common = np.unique((np.geomspace if by_cost else np.linspace)(first, max(first, last), 200))
        trials = [np.interp(common, x, c.values) for x, c in zip(xs, curves, strict=True)]
        lines.append((group, common, np.array(trials)))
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
    computing, waiting = (
        np.array([np.median(values(group, column)) for group in groups]) / cells
        for column in ("compute_seconds", "wait_seconds")
    )
    places = range(len(groups))
    bars = [
        axes.barh(places, computing, color=style.COLOURS[0]),
        axes.barh(places, waiting, left=computing, color=style.COLOURS[5], hatch="///"),
    ]
    axes.set_yticks(places, [style.wrapped(group.label, 22) for group in groups])
    axes.invert_yaxis()
    style.legend(figure, bars, ["computing", "waiting"])
    return figure


def _reconstructions(study: Study, panel: Panel) -> Figure:
    best = min(panel.groups, key=lambda group: np.median(values(group, "test_l1")))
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
            images = rows[:6].reshape(1, -1, int(np.prod(shape[:-2])), *shape[-2:]).mean(axis=2)
            picture = axes.imshow(style.tiled(images), cmap="cividis", vmin=0, vmax=1)
            style.bare(axes)
        else:
            first = max(0, rows.shape[1] // 2 - 50)  # the edges of flattened images are blank
            middle = rows[:20, first : first + 100]
            extent = first - 0.5, first + middle.shape[1] - 0.5, len(middle) - 0.5, -0.5
            picture = axes.imshow(middle, "cividis", vmin=0, vmax=1, aspect="auto", extent=extent)
            axes.locator_params(integer=True)
            axes.set_xlabel("column" if label == "output" else "")
        axes.set_ylabel(label)
    figure.colorbar(picture, ax=grid[:, 0], label=f"value{_units(panel)}")
    return figure


def autoencoder_drawings(study: Study, panel: Panel) -> Iterator[Drawing]:
    band = "The line is the median of the trials, and the band their middle half."
    yield Drawing(
        "final-l1", "Hold-out L1 of the best pair; a dot is a trial.", partial(_final, panel)
    )
    caption = f"L1 of the best cell on 96 training rows. {band}"
    yield Drawing("l1-by-generation", caption, partial(_curves, study, panel, False))
    caption = "The same against CPU time, to compare at equal cost."
    yield Drawing("l1-by-cpu-time", caption, partial(_curves, study, panel, True))
    yield from ring_drawings(study, panel)
    caption = "Some rows and their reconstructions, from the median run of the best method."
    yield Drawing("reconstructions", caption, partial(_reconstructions, study, panel), True)
    caption = "Median wall-clock time. Waiting includes the exchange and checkpoints."
    yield Drawing("time", caption, partial(_time, panel), True)
