"""The report's tables, as data frames."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from hpc_coevo_analysis import statistics
from hpc_coevo_analysis.grouping import Group, Panel
from hpc_coevo_analysis.study import Array, Study, is_task

_MOST_GROUPS_FOR_ALL_PAIRS = 12  # a larger panel is compared with its best group only
_SIGNIFICANCE_LEVEL = 0.05

Row = dict[str, Any]


def _about(panel: Panel, group: Group) -> Row:
    """The columns with which a row about one method begins."""
    return {
        "task": panel.label,
        "method": group.label,
        "revision": group.settings["revision"],
        "trials": len(group.runs),
        "unfinished": group.unfinished,
    }


def _spread(sample: Array) -> Row:
    deviation = sample.std(ddof=1) if len(sample) > 1 and np.isfinite(sample).all() else np.nan
    with np.errstate(invalid="ignore"):  # infinities of both signs
        mean = sample.mean()
    return {"min": sample.min(), "max": sample.max(), "mean": mean, "sd": deviation}


def autoencoder_row(panel: Panel, group: Group) -> Row:
    """A method's hold-out error and its cost."""
    errors = group.values("test_l1")
    low, high = statistics.median_interval(errors)
    middle = {"median L1": np.median(errors), "95% low": low, "95% high": high}
    cost = {"CPU s": np.median(group.values("cpu_seconds"))}
    if panel.shared("units") != "original":
        cost["median L1, original units"] = np.median(group.values("test_l1_original"))
    return _about(panel, group) | middle | _spread(errors) | cost


def optimiser_row(panel: Panel, group: Group) -> Row:
    """A method's best fitness and, if there is a target, the evaluations that it took."""
    evaluations, solved = group.values("evaluations"), group.values("solved")
    fitness = _about(panel, group) | _spread(group.values("best_fitness"))
    if not panel.has_target:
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
    """The entries of the summary by which the panel's methods are compared."""
    if panel.trains:
        return ["test_l1"]
    return ["best_fitness", "evaluations"] if panel.has_target else ["best_fitness"]


def _tested(group: Group, measure: str) -> Array:
    """The trials' values for a statistical test."""
    if measure == "best_fitness" and group.settings.get("search.stop_at_target", True):
        # How far past its target a run happened to stop says nothing of its method.
        return np.where(group.values("solved"), group.values("target"), group.values(measure))
    return group.values(measure)


def _ranked(group: Group, measure: str) -> Array:
    """Lower is better, and a trial that missed the target ranks behind any that reached it."""
    if measure == "evaluations":
        return np.where(group.values("solved"), group.values(measure), np.inf)
    maximised = measure == "best_fitness" and group.runs["goal"].iloc[0] == "max"
    return -_tested(group, measure) if maximised else _tested(group, measure)


def _pairs(panel: Panel, measure: str) -> list[tuple[Group, Group]]:
    """Each method with the one that it is tested against."""
    if panel.baseline is None and len(panel.groups) <= _MOST_GROUPS_FOR_ALL_PAIRS:
        return [(later, earlier) for earlier, later in combinations(panel.groups, 2)]
    best = panel.baseline or min(panel.groups, key=lambda g: np.median(_ranked(g, measure)))
    return [(group, best) for group in panel.groups if group is not best]


def _verdict(corrected_p: float, effect: float) -> str:
    if corrected_p >= _SIGNIFICANCE_LEVEL:
        return "undecided"
    return "better" if effect > 0.5 else "worse"


def comparison_rows(panel: Panel) -> Iterator[Row]:
    """A row for each measure and each pair of methods that is tested."""
    for measure in _measures(panel):
        pairs = _pairs(panel, measure)
        # A best group that the data has picked stands for all the pairs that it was picked from.
        tests = len(pairs) if panel.baseline else math.comb(len(panel.groups), 2)
        for group, other in pairs:
            ranked = _ranked(group, measure), _ranked(other, measure)
            effect = statistics.chance_lower(*ranked)
            rank_sum_p = statistics.rank_sum_p(*ranked)
            corrected_p = statistics.bonferroni(rank_sum_p, tests)
            welch_p = statistics.welch_p(_tested(group, measure), _tested(other, measure))
            yield {
                "task": panel.label,
                "measure": measure,
                "method": group.label,
                "revision": group.settings["revision"],
                "against": other.label,
                "its revision": other.settings["revision"],
                "A": effect,
                "rank-sum p": rank_sum_p,
                "corrected p": corrected_p,
                "corrected t-test p": statistics.bonferroni(welch_p, tests),
                "verdict": _verdict(corrected_p, effect),
            }


def anova_rows(panel: Panel) -> Iterator[Row]:
    """A row for each measure, if there are more methods than one t-test covers."""
    if len(panel.groups) <= 2:
        return
    for measure in _measures(panel):
        f, p = statistics.anova([_tested(group, measure) for group in panel.groups])
        yield {"task": panel.label, "measure": measure, "groups": len(panel.groups), "F": f, "p": p}


def transfer_rows(panels: Sequence[Panel]) -> Iterator[Row]:
    """Each method that kept a denoiser, beside the same settings without one."""
    by_settings = {tuple(g.settings.items()): g for panel in panels for g in panel.groups}
    for panel in panels:
        for group in panel.groups:
            others = [
                item for item in group.settings.items() if not item[0].startswith("transfer.")
            ]
            control = by_settings.get(tuple(others))
            if control is None or control.settings == group.settings:
                continue
            afresh = control.values("generations").mean()
            after = group.values("generations").mean()
            yield _about(panel, group) | {
                "solved afresh": int(control.values("solved").sum()),
                "solved after": int(group.values("solved").sum()),
                "generations afresh": afresh,
                "generations after": after,
                "saved": afresh - after,
            }


def settings_table(panels: Sequence[Panel]) -> pd.DataFrame:
    """A row for each method on each task, with the task's settings first."""
    rows = []
    for panel in panels:
        for group in panel.groups:
            task = {key: value for key, value in group.settings.items() if is_task(key)}
            rows.append(_about(panel, group) | task | group.settings)
    return pd.DataFrame(rows)


def iohanalyzer_table(study: Study, panels: Sequence[Panel]) -> pd.DataFrame:
    """Each improvement of each run, and its last evaluation, in IOHanalyzer's custom CSV form."""
    about, all_steps, all_fitness = [], [], []
    for panel in panels:
        for group in panel.groups:
            size = int(group.values("size")[0])
            runs = zip(group.runs.index, group.values("evaluations_used"), strict=True)
            for number, (run, used) in enumerate(runs, 1):
                steps, fitness, _ = study.curves[run]
                if used > steps[-1]:
                    steps, fitness = np.append(steps, used), np.append(fitness, fitness[-1])
                about.append((panel.label, group.label, size, number))
                all_steps.append(steps.astype(int))
                all_fitness.append(fitness)
    table = pd.DataFrame(about, columns=["function_id", "algorithm_id", "dimension", "run_id"])
    table = table.loc[table.index.repeat([len(steps) for steps in all_steps])]
    return table.assign(evaluations=np.concatenate(all_steps), best_y=np.concatenate(all_fitness))
