"""What the report calls its sections and its methods."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from hpc_coevo_analysis.study import Settings
from hpc_coevo_analysis.versions import FILE_KEYS, FOLDER_KEYS
from hpc_coevo_analysis.wording import shown, told_apart

_DIGEST_DIGITS = 8  # enough to tell a few versions of a file apart


def of_panels(tables: Sequence[Settings], keys: Sequence[str]) -> list[str]:
    """For each panel's fixed settings: its task's name, and as many of `keys` as set it apart."""
    return told_apart([_task_name(table) for table in tables], tables, keys, _mention)


def of_methods(names: Sequence[str], tables: Sequence[Settings], keys: Sequence[str]) -> list[str]:
    """For each method of one panel: its name, and as many of `keys` as set it apart.

    Where two revisions of an algorithm meet, both say so, even if their labels differ already.
    """
    labels = told_apart(names, tables, [key for key in keys if key != "revision"], _mention)
    revisions = defaultdict(set)
    for table in tables:
        revisions[table["algorithm"]].add(table["revision"])
    for index, table in enumerate(tables):
        if len(revisions[table["algorithm"]]) > 1:
            labels[index] += f" {_mention('revision', table['revision'])}"
    return labels


def natural_order(label: str) -> list[tuple[float, str]]:
    """A key for sorting that puts "size=9" before "size=10"."""
    words = label.replace("=", " ").split()
    return [(len(word) if word.isdigit() else math.inf, word) for word in words]


def _mention(key: str, value: Any) -> str:
    """A setting in few words."""
    if key.endswith(".sha256"):
        return f"#{value[:_DIGEST_DIGITS]}"
    if key in FILE_KEYS:
        return re.sub(rf"(#[0-9a-f]{{{_DIGEST_DIGITS}}})[0-9a-f]+", r"\1", value)
    if key in FOLDER_KEYS:
        return f"in {value}"
    if key == "transfer.earlier":
        problems = (" ".join(map(shown, problem.values())) for problem in json.loads(value))
        return f"after {', '.join(problems)}"
    return f"{key.rpartition('.')[2]}={shown(value)}"


def _task_name(settings: Settings) -> str:
    if settings.get("data.source") == "binary-clustering":
        letters = {"data.dimensions": "n", "data.clusters": "k"}
        sizes = [f"{letters[key]}={shown(settings[key])}" for key in letters if key in settings]
        return " ".join(["binary clustering", *sizes])
    keys = ["data.source"]
    keys += [f"problem.{key}" for key in ("name", "fitness", "pattern", "size", "file")]
    if "problem.file" in settings:
        keys.append("problem.instance")
    words = [shown(settings[key]) for key in keys if key in settings]
    words += [flag for flag in ("shifted", "shuffled") if settings.get(f"problem.{flag}")]
    return " ".join(words) or "all"
