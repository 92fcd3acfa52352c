"""Figures that look inside the median run of a ring."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from hpc_coevo_analysis.figures import style
from hpc_coevo_analysis.figures.style import Drawing
from hpc_coevo_analysis.grouping import Group, Panel
from hpc_coevo_analysis.study import Array, Study

_MOST_RINGS = 6  # whose heatmaps fit across a page
_MOST_LINES = 64  # cells whose learning rates are drawn
_ROLES = "encoder", "decoder"


def _read_median_run(study: Study, group: Group, name: str) -> Array:
    return np.asarray(study.read(style.median_run(group, "test_l1"), name))


def _diversity(study: Study, panel: Panel, rings: list[Group]) -> Figure:
    width = min(style.PAGE, 1.0 + 1.4 * len(rings))
    height = 3.4 if len(rings) < 5 else 2.9
    figure, grid = style.grid(panel.label, 2, len(rings), (width, height))
    for role, row in zip(_ROLES, grid, strict=True):
        matrices = [_read_median_run(study, group, f"diversity/{role}") for group in rings]
        most = max(matrix.max(initial=0, where=np.isfinite(matrix)) for matrix in matrices)
        for axes, group, matrix in zip(row, rings, matrices, strict=True):
            picture = axes.imshow(matrix, cmap="magma", vmin=0, vmax=most or 1)
            title = style.wrapped(group.label.replace("solution_concept", "concept"), 16)
            ends = [0, len(matrix) - 1]
            axes.set(xticks=ends, yticks=ends, xlabel="cell" if role == "decoder" else "")
            axes.set_title(title if role == "encoder" else "", size=7)
        row[0].set_ylabel("cell")
        figure.colorbar(picture, ax=row, label=f"{role} L2")
    return figure


def _ancestry(study: Study, panel: Panel, group: Group) -> Figure:
    figure, grid = style.grid(f"{panel.label}: {group.label}", 2, 1, (style.COLUMN, 3.0))
    for role, axes in zip(_ROLES, grid[:, 0], strict=True):
        founders = np.ma.masked_less(_read_median_run(study, group, f"history/{role}_founder").T, 0)
        cells = len(founders)
        # Once one line has taken over, the rest of the run shows nothing new.
        last_mixed = np.flatnonzero(np.ptp(founders.filled(0), axis=0)).max(initial=0)
        shown = founders[:, : max(10, int(1.5 * last_mixed))]
        extent = 0.5, shown.shape[1] + 0.5, cells - 0.5, -0.5
        picture = axes.imshow(
            shown, cmap="viridis", vmin=0, vmax=cells - 1, aspect="auto", extent=extent
        )
        axes.set(ylabel=f"cell ({role})", xlabel="generation" if role == "decoder" else "")
        axes.locator_params(integer=True)
    figure.colorbar(picture, ax=grid[:, 0], label="founding cell", ticks=[0, cells - 1])
    return figure


def _learning_rates(study: Study, panel: Panel, group: Group) -> Figure:
    figure, axes = style.plot(f"{panel.label}: {group.label}", "generation", "learning rate")
    rates = _read_median_run(study, group, "history/learning_rate")[:, :_MOST_LINES]
    axes.plot(np.arange(1, len(rates) + 1), rates, color=style.COLOURS[0], alpha=0.5, linewidth=0.7)
    axes.set_ylim(0)
    return figure


def _cells_and_radius(group: Group) -> tuple[int, int]:
    return group.settings.get("ring.cells", 1), group.settings.get("ring.radius", 0)


def ring_drawings(study: Study, panel: Panel) -> Iterator[Drawing]:
    """The figures for those methods of a panel that have several cells."""
    rings = [group for group in panel.groups if group.settings.get("ring.cells", 1) > 1]
    if not rings:
        return
    caption = "Distances between the cells' final networks in the median run."
    for number, start in enumerate(range(0, len(rings), _MOST_RINGS), 1):
        draw = partial(_diversity, study, panel, rings[start : start + _MOST_RINGS])
        yield Drawing(f"diversity-{number}", caption, draw, detail=True)
    largest = max(rings, key=_cells_and_radius)
    caption = "Whose first network each cell descends from, in the median run."
    yield Drawing("ancestry", caption, partial(_ancestry, study, panel, largest), detail=True)
    caption = "Each cell's learning rate in the median run."
    draw = partial(_learning_rates, study, panel, largest)
    yield Drawing("learning-rates", caption, draw, detail=True)
