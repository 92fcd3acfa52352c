"""The figures of the DAGA paper: what a denoiser has learnt, and what it carries over."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hpc_coevo_analysis.figures import style
from hpc_coevo_analysis.figures.style import Drawing
from hpc_coevo_analysis.grouping import Group, Panel
from hpc_coevo_analysis.loading import Study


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
        return float((np.asarray(study.read(run, "samples/at_end")) == 0).sum(axis=1).mean())

    samples = [np.array(list(map(distance, group.runs.index[:30]))) for group in groups]
    return style.boxplot(Panel(panel.label, groups, None), samples, "Hamming distance to optimum")


def _patterns(study: Study, groups: list[Group]) -> Figure:
    figure, grid = style.grid(
        "samples from random inputs", len(groups), 1, (style.COLUMN, 0.3 + len(groups))
    )
    for axes, group in zip(grid[:, 0], groups, strict=True):
        samples = np.asarray(study.read(group.runs.index[0], "samples/at_start"))
        axes.imshow(style.tiled(samples[:16].reshape(2, 8, 9, 9)), cmap="cividis", vmin=0, vmax=1)
        axes.set_title(style.wrapped(group.label, 52), size=7)
        style.bare(axes)
    return figure


def transfer_figure(table: pd.DataFrame) -> Figure:
    saved = table.pivot_table("saved", "task", "method", sort=False).iloc[:32, :7]
    figure, axes = style.plot(
        "transfer", "generations saved", "", 0.9 + 0.08 * saved.size + 0.05 * len(saved)
    )
    places, height, bars = np.arange(len(saved)), 0.8 / saved.shape[1], []
    for number, method in enumerate(saved):
        look = {"color": style.COLOURS[number], "hatch": "////" * (number % 2), "align": "edge"}
        bars.append(axes.barh(places - 0.4 + number * height, saved[method], height, **look))  # type: ignore[arg-type]
    axes.set_yticks(places, [style.wrapped(task) for task in saved.index])
    axes.set_ylim(len(saved) - 0.5, -0.5)
    style.legend(figure, bars, list(saved.columns))
    return figure


def denoiser_drawings(study: Study, panel: Panel, first_pattern: bool) -> Iterator[Drawing]:
    groups = [group for group in panel.groups if group.settings["algorithm"] == "daga"]
    problems = {group.settings.get("problem.name") for group in groups}
    if problems == {"nearest-string"} and panel.first("size") <= 8:
        caption = (
            "The probability that variation turns one string into another, in the first trial."
        )
        yield Drawing("transitions", caption, partial(_transitions, study, panel, groups[0]))
    if problems == {"max-ones"}:
        caption = (
            "Mean distance of what the final denoiser makes of random strings; a dot is a trial."
        )
        yield Drawing(
            "hamming", caption, partial(_hamming, study, panel, groups[: style.MOST_GROUPS])
        )
    if problems == {"pattern"} and first_pattern:
        caption = "What the denoiser makes of random strings before the last problem begins."
        yield Drawing("samples", caption, partial(_patterns, study, groups[:6]))
