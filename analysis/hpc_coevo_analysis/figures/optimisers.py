"""Figures that compare optimisers."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from hpc_coevo_analysis.figures import style
from hpc_coevo_analysis.figures.style import Drawing
from hpc_coevo_analysis.grouping import Panel
from hpc_coevo_analysis.study import Array, Curve, Study


def _fitness_label(panel: Panel) -> str:
    return f"best fitness ({'higher' if panel.shared('goal') == 'max' else 'lower'} is better)"


def _final(panel: Panel) -> Figure:
    finals = [group.values("best_fitness") for group in panel.groups]
    return style.boxplot(panel, finals, _fitness_label(panel))


def _best_so_far(curve: Curve, evaluations: Array) -> Array:
    latest_improvement = np.searchsorted(curve.steps, evaluations, side="right") - 1
    return curve.values[latest_improvement]


def _progress(study: Study, panel: Panel) -> Figure:
    figure, axes = style.plot(panel.label, "evaluations", _fitness_label(panel))
    lines = []
    for group in panel.groups[: style.MOST_GROUPS]:
        curves = [study.curves[run] for run in group.runs.index]
        last = group.values("evaluations_used").max()
        # The line begins once every trial has a value, and spans three decades at most.
        first = max(last / 1000, *(curve.steps[0] for curve in curves))
        x = np.unique(np.geomspace(first, last, style.LINE_POINTS).round())
        trials = [_best_so_far(curve, x) for curve in curves]
        lines.append((group, x, np.array(trials)))
    style.bands(figure, axes, lines)
    style.logarithmic(axes, "x", counts=True)
    low, high = axes.yaxis.get_data_interval()
    if high > 100 * low > 0:
        style.logarithmic(axes, "y")
    return figure


def _ecdf(panel: Panel) -> Figure:
    """The empirical distribution function of the evaluations that it took to reach the target."""
    figure, axes = style.plot(panel.label, "evaluations", "share of trials at the target")
    groups, handles = panel.groups[: style.MOST_GROUPS], []
    first = min(group.values("evaluations").min() for group in groups) / 2
    for number, group in enumerate(groups):
        times = np.sort(group.values("evaluations")[group.values("solved") > 0])
        budget = group.settings.get("search.budget", group.values("evaluations_used").max())
        x = [first, *times, budget]
        shares = np.minimum(np.arange(len(x)), len(times)) / len(group.runs)
        handles += axes.step(x, shares, where="post", **style.line_style(number))
    axes.set_ylim(-0.03, 1.03)
    style.logarithmic(axes, "x", counts=True)
    style.legend(figure, handles, [group.label for group in groups])
    return figure


def optimiser_drawings(study: Study, panel: Panel) -> Iterator[Drawing]:
    """The figures for a panel of optimisers."""
    caption = "Best so far. The line is the median of the trials, and the band their middle half."
    yield Drawing("progress", caption, partial(_progress, study, panel))
    if np.isfinite(panel.shared("target")):
        caption = "Trials that have reached the target, out of all finished ones."
        yield Drawing("ecdf", caption, partial(_ecdf, panel))
    yield Drawing(
        "final-fitness", "Final fitness; a dot is a trial.", partial(_final, panel), detail=True
    )
