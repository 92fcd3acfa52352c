"""The report's tables, as data frames."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from hpc_coevo_analysis import statistics
from hpc_coevo_analysis.grouping import Group, Panel, is_task
from hpc_coevo_analysis.loading import Array, Study

_ALL_PAIRS = 12  # groups; a larger panel is compared with its best group only
_LEVEL = 0.05

Row = dict[str, Any]


def values(group: Group, column: str) -> Array:
    return group.runs[column].to_numpy(np.float64)


def _about(panel: Panel, group: Group) -> Row:
    counts = {"trials": len(group.runs), "unfinished": group.unfinished}
    return {"task": panel.label, "method": group.label, **counts}


def _spread(sample: Array) -> Row:
    deviation = sample.std(ddof=1) if len(sample) > 1 and np.isfinite(sample).all() else np.nan
    with np.errstate(invalid="ignore"):  # infinities of both signs
        mean = sample.mean()
    return {"min": sample.min(), "max": sample.max(), "mean": mean, "sd": deviation}


def autoencoder_row(panel: Panel, group: Group) -> Row:
    errors = values(group, "test_l1")
    low, high = statistics.median_interval(errors)
    middle = {"median L1": np.median(errors), "95% low": low, "95% high": high}
    cost = {"CPU s": np.median(values(group, "cpu_seconds"))}
    if panel.first("units") != "original":
        cost["median L1, original units"] = np.median(values(group, "test_l1_original"))
    return _about(panel, group) | middle | _spread(errors) | cost


def optimiser_row(panel: Panel, group: Group) -> Row:
    evaluations, solved = values(group, "evaluations"), values(group, "solved")
    fitness = _about(panel, group) | _spread(values(group, "best_fitness"))
    if pd.isna(panel.first("target")):
        return fitness | {"mean evals": evaluations.mean()}
    low, high = statistics.running_time_interval(evaluations, solved)
    effort = {
        "solved": int(solved.sum()),
        "mean evals": evaluations.mean(),
        "sd evals": _spread(evaluations)["sd"],
        "median evals": np.median(evaluations),
        "ERT": float(statistics.expected_running_time(evaluations, solved)),
        "95% low": low,
        "95% high": high,
    }
    return fitness | effort


def _measures(panel: Panel) -> list[str]:
    if panel.trains:
        return ["test_l1"]
    return ["best_fitness"] + (["evaluations"] if pd.notna(panel.first("target")) else [])


def _tested(group: Group, measure: str) -> Array:
    """How far past its target a run happened to stop says nothing of its method."""
    if measure == "best_fitness" and group.settings["search.stop_at_target"]:
        return np.where(values(group, "solved"), values(group, "target"), values(group, measure))
    return values(group, measure)


def _ranked(group: Group, measure: str) -> Array:
    """Lower is better, and a trial that missed the target ranks behind any that reached it."""
    if measure == "evaluations":
        return np.where(values(group, "solved"), values(group, measure), np.inf)
    maximised = measure == "best_fitness" and group.runs["goal"].iloc[0] == "max"
    return -_tested(group, measure) if maximised else _tested(group, measure)


def _pairs(panel: Panel, measure: str) -> list[tuple[Group, Group]]:
    if panel.baseline is None and len(panel.groups) <= _ALL_PAIRS:
        return [(later, earlier) for earlier, later in combinations(panel.groups, 2)]
    best = panel.baseline or min(panel.groups, key=lambda g: np.median(_ranked(g, measure)))
    return [(group, best) for group in panel.groups if group is not best]


def comparison_rows(panel: Panel) -> Iterator[Row]:
    for measure in _measures(panel):
        pairs, count = _pairs(panel, measure), len(panel.groups)
        # A best group that the data has picked stands for all the pairs that it was picked from.
        family = len(pairs) if panel.baseline else count * (count - 1) // 2
        for group, other in pairs:
            ranked = _ranked(group, measure), _ranked(other, measure)
            p, effect = statistics.rank_sum_p(*ranked), statistics.chance_lower(*ranked)
            welch = statistics.welch_p(_tested(group, measure), _tested(other, measure))
            corrected = statistics.bonferroni(p, family)
            yield {
                "task": panel.label,
                "measure": measure,
                "method": group.label,
                "against": other.label,
                "A": effect,
                "rank-sum p": p,
                "corrected p": corrected,
                "corrected t-test p": statistics.bonferroni(welch, family),
                "verdict": "undecided"
                if corrected >= _LEVEL
                else "better"
                if effect > 0.5
                else "worse",
            }


def anova_rows(panel: Panel) -> Iterator[Row]:
    for measure in _measures(panel) if len(panel.groups) > 2 else ():
        f, p = statistics.anova([_tested(group, measure) for group in panel.groups])
        yield {"task": panel.label, "measure": measure, "groups": len(panel.groups), "F": f, "p": p}


def transfer_rows(panels: Sequence[Panel]) -> Iterator[Row]:
    """Each run that kept a denoiser, beside the same settings without one."""

    def apart_from_transfer(group: Group) -> Any:
        return tuple(item for item in group.settings.items() if not item[0].startswith("transfer."))

    pairs = [(panel, group) for panel in panels for group in panel.groups]
    controls = {tuple(group.settings.items()): group for _, group in pairs}
    for panel, group in pairs:
        control = controls.get(apart_from_transfer(group))
        if control and control.settings != group.settings:
            afresh, after = (values(one, "generations").mean() for one in (control, group))
            solved = {"solved afresh": int(values(control, "solved").sum())}
            solved["solved after"] = int(values(group, "solved").sum())
            generations = {"generations afresh": afresh, "generations after": after}
            yield _about(panel, group) | solved | generations | {"saved": afresh - after}


def settings_table(panels: Sequence[Panel]) -> pd.DataFrame:
    rows = [
        _about(panel, group) | dict(sorted(group.settings.items(), key=lambda i: not is_task(i[0])))
        for panel in panels
        for group in panel.groups
    ]
    return pd.DataFrame(rows)


def iohanalyzer_table(study: Study, panels: Sequence[Panel]) -> pd.DataFrame:
    """Each improvement of each run, and its last evaluation, in IOHanalyzer's custom CSV form."""
    steps, fitness, about = [], [], []
    for panel in panels:
        for group in panel.groups:
            runs = zip(group.runs.index, values(group, "evaluations_used"), strict=True)
            for number, (run, used) in enumerate(runs, 1):
                curve = study.curves[run]
                last = used > curve.steps[-1]
                steps.append(np.append(curve.steps, [int(used)] * int(last)).astype(int))
                fitness.append(np.append(curve.values, curve.values[-1:] if last else []))
                about.append((panel.label, group.label, int(group.runs["size"].iloc[0]), number))
    table = pd.DataFrame(about, columns=["function_id", "algorithm_id", "dimension", "run_id"])
    table = table.loc[table.index.repeat(list(map(len, steps)))]
    return table.assign(evaluations=np.concatenate(steps), best_y=np.concatenate(fitness))
