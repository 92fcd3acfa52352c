"""The figures of the DAGA paper: what a denoiser has learnt, and what it carries over."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hpc_coevo_analysis.figures import style
from hpc_coevo_analysis.figures.style import Drawing
from hpc_coevo_analysis.grouping import Group, Panel
from hpc_coevo_analysis.study import Study

_MOST_HAMMING_TRIALS = 30  # of a method; each is a file to open
_MOST_PATTERN_METHODS = 6  # whose samples fit on a page
_MOST_TRANSFER_TASKS = 32  # as many as the paper has
_PATTERN_SIDE = 9  # the problem "pattern" is a square of bits


def _transitions(study: Study, panel: Panel, group: Group) -> Figure:
    chances = np.asarray(study.read(group.runs.index[0], "samples/transitions"))
    figure = Figure((style.COLUMN, 3.6), layout="constrained")
    figure.suptitle(style.wrapped(f"{panel.label}: {group.label}", 52), fontsize=8)
    above, axes = figure.subplots(2, sharex=True, height_ratios=[1, 3])
    above.bar(range(len(chances)), chances.mean(axis=0), 1, color=style.COLOURS[0])
    above.set_ylabel("mean")
    picture = axes.imshow(chances, cmap="cividis", aspect="auto")
    axes.set(xlabel="offspring, as a binary number", ylabel="parent, as a binary number")
    figure.colorbar(picture, ax=[above, axes], label="probability")
    return figure


def _hamming(study: Study, panel: Panel, groups: list[Group]) -> Figure:
    def distance(run: str) -> float:
        """The optimum of max-ones is all ones, so the distance is the number of zeros."""
        strings = np.asarray(study.read(run, "samples/at_end"))
        return float((strings == 0).sum(axis=1).mean())

    samples = [
        np.array(list(map(distance, group.runs.index[:_MOST_HAMMING_TRIALS]))) for group in groups
    ]
    return style.boxplot(Panel(panel.label, groups, None), samples, "Hamming distance to optimum")


def _patterns(study: Study, groups: list[Group]) -> Figure:
    size = style.COLUMN, 0.3 + len(groups)
    figure, grid = style.grid("samples from random inputs", len(groups), 1, size)
    for axes, group in zip(grid[:, 0], groups, strict=True):
        samples = np.asarray(study.read(group.runs.index[0], "samples/at_start"))
        two_rows_of_eight = samples[:16].reshape(2, 8, _PATTERN_SIDE, _PATTERN_SIDE)
        axes.imshow(style.tiled(two_rows_of_eight), cmap="cividis", vmin=0, vmax=1)
        axes.set_title(style.wrapped(group.label, 52), size=7)
        style.bare(axes)
    return figure


def transfer_figure(table: pd.DataFrame) -> Figure:
    """A bar for each task and method of the table `transfer`."""
    saved = table.pivot_table("saved", "task", "method", sort=False)
    saved = saved.iloc[:_MOST_TRANSFER_TASKS, : len(style.COLOURS)]
    inches = 0.9 + 0.08 * saved.size + 0.05 * len(saved)
    figure, axes = style.plot("transfer", "generations saved", "", inches)
    places = np.arange(len(saved))
    height = 0.8 / saved.shape[1]
    bars = []
    for number, method in enumerate(saved):
        look = {"color": style.COLOURS[number], "hatch": "////" * (number % 2), "align": "edge"}
        bars.append(axes.barh(places - 0.4 + number * height, saved[method], height, **look))  # type: ignore[arg-type]
    axes.set_yticks(places, [style.wrapped(task) for task in saved.index])
    axes.set_ylim(len(saved) - 0.5, -0.5)
    style.legend(figure, bars, list(saved.columns))
    return figure


def denoiser_drawings(study: Study, panel: Panel, first_pattern: bool) -> Iterator[Drawing]:
    """Figures on the paper's problems, for the methods whose results hold a denoiser's samples.

    `first_pattern` says whether this is the report's first panel on the problem "pattern".
    """

    def groups_with(problem: str, array: str) -> list[Group]:
        groups = [group for group in panel.groups if group.settings.get("problem.name") == problem]
        return [group for group in groups if study.read(group.runs.index[0], array) is not None]

    if groups := groups_with("nearest-string", "samples/transitions"):
        caption = "The probability that variation turns one string into another, in one trial."
        yield Drawing("transitions", caption, partial(_transitions, study, panel, groups[0]))
    if groups := groups_with("max-ones", "samples/at_end"):
        caption = "Mean distance of the last denoiser's output for random inputs; a dot is a trial."
        draw = partial(_hamming, study, panel, groups[: style.MOST_GROUPS])
        yield Drawing("hamming", caption, draw)
    if first_pattern and (groups := groups_with("pattern", "samples/at_start")):
        caption = "What the denoiser makes of random strings before the last problem begins."
        yield Drawing("samples", caption, partial(_patterns, study, groups[:_MOST_PATTERN_METHODS]))
