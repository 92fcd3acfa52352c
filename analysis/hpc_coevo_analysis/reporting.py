"""Putting a report together."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib import resources
from pathlib import Path

import jinja2
import pandas as pd

from hpc_coevo_analysis import tables
from hpc_coevo_analysis.figures.autoencoders import autoencoder_drawings
from hpc_coevo_analysis.figures.denoisers import denoiser_drawings, transfer_figure
from hpc_coevo_analysis.figures.optimisers import optimiser_drawings
from hpc_coevo_analysis.figures.style import MOST_GROUPS, Drawing
from hpc_coevo_analysis.formats import cells
from hpc_coevo_analysis.grouping import Panel, panels_of
from hpc_coevo_analysis.loading import load
from hpc_coevo_analysis.output import Output, Picture
from hpc_coevo_analysis.study import AnalysisError, Place, Study
from hpc_coevo_analysis.wording import plural, shown

_DEFAULT_FIGURES = 32  # drawing takes most of a report's time
_MOST_LISTED_UNFINISHED = 200  # on the page; the table's files have all

Grid = list[list[str]]  # a header and rows, as the page shows them
Rows = dict[str, list[tables.Row]]  # by the name of their table


@dataclass
class _Section:
    """A part of the page. `folded` holds the tables that open on a click."""

    title: str
    summary: Grid
    drawings: list[Drawing]
    notes: list[str]
    folded: dict[str, Grid] = field(default_factory=dict)
    figures: list[Picture] = field(default_factory=list)


def report(
    results: Place | Sequence[Place],
    out: Place = "report",
    by: str | Sequence[str] = (),
    against: str | None = None,
    figures: int | None = None,
) -> Path:
    """Write index.html, figures and tables for one or more results folders.

    Args:
        results: A results folder, or several.
        out: The folder to write to. Files of an earlier report there are replaced.
        by: Settings to compare along, with a section for each combination of the others.
            By default, each task has one section with all its methods.
        against: The baseline for the tests: a name, an algorithm, `KEY=VALUE`, or several of
            these with commas between them. By default, all pairs are tested.
        figures: The most figures to draw; by default 32.

    Returns:
        The path of index.html.

    Raises:
        AnalysisError: If there are no results, `by` or `against` does not fit them, or `out`
            cannot be written.

    Example:
        >>> print(report("runs/a", "report", by="ring.cells", against="cells=2", figures=1))
        report/index.html
    """
    places = [results] if isinstance(results, str | os.PathLike) else list(results)
    study = load(*places)
    lists_of_keys = [by] if isinstance(by, str) else by
    panels = panels_of(study, [key for keys in lists_of_keys for key in keys.split(",")], against)
    most_figures = _DEFAULT_FIGURES if figures is None else max(figures, 0)
    sources = [Path(place).resolve().name for place in places]
    try:
        return _write(study, panels, Output(Path(out)), most_figures, sources)
    except OSError as error:
        raise AnalysisError(f"cannot write the report to {out}: {error}") from None


def _write(
    study: Study, panels: list[Panel], output: Output, most_figures: int, sources: list[str]
) -> Path:
    sections = []
    all_rows: Rows = defaultdict(list)
    all_rows["transfer"] = list(tables.transfer_rows(panels))
    if all_rows["transfer"]:
        sections.append(_transfer_section(pd.DataFrame(all_rows["transfer"])))
    # The denoiser's samples look alike for all patterns, so they are drawn for the first only.
    patterns = [p for p in panels if p.groups[0].settings.get("problem.name") == "pattern"]
    for panel in panels:
        rows = _panel_rows(panel)
        sections.append(_panel_section(study, panel, rows, panel in patterns[:1]))
        for name in rows:
            all_rows[name] += rows[name]
    undrawn = _draw(sections, output, most_figures)
    _write_tables(study, panels, all_rows, output)
    index = output.write("index.html", _page(study, sections, undrawn, sources))
    output.remove_outdated()
    return index


def _panel_rows(panel: Panel) -> Rows:
    """The panel's part of each of the report's tables."""
    if panel.trains:
        rows = {"autoencoders": [tables.autoencoder_row(panel, group) for group in panel.groups]}
    else:
        rows = {"optimisers": [tables.optimiser_row(panel, group) for group in panel.groups]}
    rows["comparisons"] = list(tables.comparison_rows(panel))
    rows["anova"] = list(tables.anova_rows(panel))
    return {name: found for name, found in rows.items() if found}


def _panel_section(study: Study, panel: Panel, rows: Rows, first_pattern: bool) -> _Section:
    grids = {name: cells(pd.DataFrame(found).drop(columns="task")) for name, found in rows.items()}
    grids["settings"] = _settings_grid(study, panel)
    if panel.trains:
        summary = grids.pop("autoencoders")
        drawings = list(autoencoder_drawings(study, panel))
        notes = [_units_note(panel)]
    else:
        summary = grids.pop("optimisers")
        drawings = list(denoiser_drawings(study, panel, first_pattern))
        drawings += optimiser_drawings(study, panel)
        notes = _search_notes(panel)
    if len(panel.groups) > MOST_GROUPS:
        notes.append(f"Figures show the first {MOST_GROUPS} methods; --by makes smaller panels.")
    return _Section(panel.label, summary, drawings, notes, grids)


def _settings_grid(study: Study, panel: Panel) -> Grid:
    """A row for each setting, and a column for each method."""
    grid = [["setting", *(group.label for group in panel.groups)]]
    for key in study.settings:
        if any(key in group.settings for group in panel.groups):
            grid.append([key, *(shown(group.settings.get(key, "")) for group in panel.groups)])
    return grid


def _units_note(panel: Panel) -> str:
    units = panel.shared("units")
    if units == "original":
        units = "original units"
    return f"L1 is the mean absolute error of a value, in {units}."


def _search_notes(panel: Panel) -> list[str]:
    target = shown(panel.shared("target")) if panel.has_target else "none"
    notes = [f"Goal: {panel.shared('goal')}. Target: {target}."]
    for group in panel.groups:
        failed = group.values("failed_evaluations").sum()
        if failed:
            used = plural(group.values("evaluations_used").sum(), "evaluation")
            notes.append(f"{group.label}: {failed:,.0f} of {used} failed.")
    return notes


def _transfer_section(table: pd.DataFrame) -> _Section:
    caption = "Mean generations that a kept denoiser saves over starting afresh."
    drawing = Drawing("saved", caption, partial(transfer_figure, table))
    note = f"Transfer is faster in {(table['saved'] > 0).sum()} of {plural(len(table), 'case')}."
    return _Section("transfer", cells(table), [drawing], [note])


def _draw(sections: Sequence[_Section], output: Output, most: int) -> int:
    """Draw every section's main figures before any details. Gives how many were left out."""
    queue = [
        (number, section, drawing)
        for number, section in enumerate(sections, 1)
        for drawing in section.drawings
    ]
    queue.sort(key=lambda entry: entry[2].detail)
    for number, section, drawing in queue[:most]:
        section.figures.append(output.figure(f"{number} {section.title}", drawing))
    return len(queue[most:])


def _write_tables(study: Study, panels: list[Panel], rows: Rows, output: Output) -> None:
    for name, found in rows.items():
        output.table(name, pd.DataFrame(found))
    output.table("unfinished", study.unfinished.reset_index())
    output.table("runs", study.runs.reset_index(), csv_only=True)
    output.table("settings", tables.settings_table(panels), csv_only=True)
    for goal in "min", "max":  # IOHanalyzer takes one direction for each file
        chosen = [panel for panel in panels if not panel.trains and panel.shared("goal") == goal]
        if chosen:
            table = tables.iohanalyzer_table(study, chosen)
            output.table(f"iohanalyzer-{goal}", table, csv_only=True)


def _page(study: Study, sections: list[_Section], undrawn: int, sources: list[str]) -> str:
    unfinished = study.unfinished.reset_index().sort_values("state", kind="stable")
    counts = unfinished["state"].value_counts()
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True, trim_blocks=True).render(
        plural=plural,
        runs=len(study.runs),
        sources=sources,
        sections=sections,
        undrawn=undrawn,
        unfinished=cells(unfinished.head(_MOST_LISTED_UNFINISHED)),
        lacking=", ".join(f"{count} {state}" for state, count in counts.items()),
    )
    return str(page).lstrip()
