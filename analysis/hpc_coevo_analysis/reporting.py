"""Putting a report together."""

import os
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
from hpc_coevo_analysis.grouping import Panel, panels_of, shown
from hpc_coevo_analysis.loading import AnalysisError, Place, Study, load
from hpc_coevo_analysis.output import Output, Picture

_FIGURES, _LISTED = 32, 200


@dataclass
class _Section:
    title: str
    summary: list[list[str]]
    drawings: list[Drawing]
    notes: list[str] = field(default_factory=list)
    folded: dict[str, list[list[str]]] = field(default_factory=dict)
    figures: list[Picture] = field(default_factory=list)


def _panel_section(
    study: Study, panel: Panel, rows: dict[str, list[tables.Row]], first_pattern: bool
) -> _Section:
    """Also adds the panel's rows to the report's tables."""
    kind = "autoencoders" if panel.trains else "optimisers"
    row_of = tables.autoencoder_row if panel.trains else tables.optimiser_row
    own = {
        kind: [row_of(panel, group) for group in panel.groups],
        "comparisons": list(tables.comparison_rows(panel)),
        "anova": list(tables.anova_rows(panel)),
    }
    grids = {}
    for name, found in own.items():
        rows.setdefault(name, []).extend(found)
        if found:
            grids[name] = cells(pd.DataFrame(found).drop(columns="task"))
    keys = [key for key in study.settings if any(key in group.settings for group in panel.groups)]
    grids["settings"] = [["setting", *(group.label for group in panel.groups)]]
    grids["settings"] += [
        [key, *(shown(g.settings.get(key, "")) for g in panel.groups)] for key in keys
    ]
    if panel.trains:
        drawings = list(autoencoder_drawings(study, panel))
        units = panel.first("units")
        notes = [
            f"L1 is the mean absolute error of a value, in {units}"
            + " units" * (units == "original")
            + "."
        ]
    else:
        drawings = [
            *denoiser_drawings(study, panel, first_pattern),
            *optimiser_drawings(study, panel),
        ]
        target = shown(panel.first("target")).replace("nan", "none")
        notes = [f"Goal: {panel.first('goal')}. Target: {target}."]
        for group in panel.groups:
            failed, used = (
                tables.values(group, name).sum()
                for name in ("failed_evaluations", "evaluations_used")
            )
            if failed:
                notes.append(f"{group.label}: {failed:,.0f} of {used:,.0f} evaluations failed.")
    if len(panel.groups) > MOST_GROUPS:
        notes.append(
            f"The figures show the first {MOST_GROUPS} methods; --by makes smaller panels."
        )
    return _Section(panel.label, grids.pop(kind), drawings, notes, grids)


def _draw(sections: Sequence[_Section], output: Output, most: int) -> int:
    """Gives the number of figures that were left out."""
    queue = [(d.detail, at, d) for at, section in enumerate(sections) for d in section.drawings]
    for _, at, drawing in sorted(queue, key=lambda entry: entry[:2])[:most]:
        sections[at].figures.append(output.figure(f"{at + 1} {sections[at].title}", drawing))
    return max(0, len(queue) - most)


def _write(
    study: Study, panels: list[Panel], output: Output, figures: int, sources: list[str]
) -> Path:
    rows: dict[str, list[tables.Row]] = {}
    patterns = [
        panel for panel in panels if panel.groups[0].settings.get("problem.name") == "pattern"
    ]
    sections = [
        _panel_section(study, p, rows, any(p is one for one in patterns[:1])) for p in panels
    ]
    if len(transfer := pd.DataFrame(tables.transfer_rows(panels))):
        caption = "Mean generations that a kept denoiser saves over starting afresh."
        drawing = Drawing("saved", caption, partial(transfer_figure, transfer))
        note = f"Transfer is faster in {(transfer['saved'] > 0).sum()} of {len(transfer)} cases."
        sections.insert(0, _Section("transfer", cells(transfer), [drawing], [note]))
    undrawn = _draw(sections, output, figures)
    unfinished = study.unfinished.reset_index()
    for name, found in rows.items():
        output.table(name, pd.DataFrame(found))
    output.table("transfer", transfer)
    output.table("unfinished", unfinished)
    output.table("runs", study.runs.reset_index(), for_reading=False)
    output.table("settings", tables.settings_table(panels), for_reading=False)
    for goal in "min", "max":  # IOHanalyzer takes one direction for each file
        if chosen := [
            panel for panel in panels if not panel.trains and panel.first("goal") == goal
        ]:
            output.table(f"iohanalyzer-{goal}", tables.iohanalyzer_table(study, chosen), False)
    template = resources.files(__package__).joinpath("page.html").read_text()
    page = jinja2.Template(template, autoescape=True, trim_blocks=True).render(
        runs=len(study.runs),
        sources=sources,
        sections=sections,
        undrawn=undrawn,
        unfinished=cells(unfinished.sort_values("state").head(_LISTED)) if len(unfinished) else [],
        lacking=", ".join(
            f"{n} {state}" for state, n in unfinished["state"].value_counts().items()
        ),
    )
    index = output.write("index.html", page.lstrip())
    output.remove_outdated()
    return index


def report(
    results: Place | Sequence[Place],
    out: Place = "report",
    by: str | Sequence[str] = (),
    against: str | None = None,
    figures: int | None = None,
) -> Path:
    """Write index.html, figures and tables for one or more results folders."""
    places = [results] if isinstance(results, str | os.PathLike) else list(results)
    study = load(*places)
    along = [key for keys in ([by] if isinstance(by, str) else by) for key in keys.split(",")]
    panels, most = (
        panels_of(study, along, against),
        _FIGURES if figures is None else max(figures, 0),
    )
    try:
        return _write(
            study, panels, Output(Path(out)), most, [Path(p).resolve().name for p in places]
        )
    except OSError as error:
        raise AnalysisError(f"cannot write the report to {out}: {error}") from None
