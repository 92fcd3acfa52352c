"""Tables as CSV, Markdown and LaTeX. Text stays text in each."""

import math
import re
from collections.abc import Callable
from typing import Any

import pandas as pd

from hpc_coevo_analysis import latex

_FORMULA = re.compile(r"\s*[=+@-]")  # how text begins that a spreadsheet would evaluate


def _readable(value: Any) -> str:
    """A value on one line. A number gets four or five digits, and all of those before the point."""
    if value is None:
        return ""
    if not isinstance(value, float):
        return " ".join(str(value).split())
    if math.isnan(value):
        return ""
    if 1e4 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    if abs(value) >= 100:
        return f"{value:,.5g}"
    return f"{value:.4g}"


def cells(table: pd.DataFrame, escape: Callable[[str], str] = str) -> list[list[str]]:
    """The header and the rows as text for reading, each cell passed through `escape`."""
    rows = [list(table.columns), *table.to_numpy(object).tolist()]
    return [[escape(_readable(value)) for value in row] for row in rows]


def to_csv(table: pd.DataFrame) -> str:
    """Full precision. A quote goes before text that a spreadsheet would take for a formula."""
    safe = table.copy()
    for column in table.select_dtypes(exclude=["number", "bool"]):
        texts = [value for value in table[column].unique() if isinstance(value, str)]
        quoted = {text: f"'{text}" for text in texts if _FORMULA.match(text)}
        if quoted:
            safe[column] = table[column].replace(quoted)
    return safe.to_csv(index=False, lineterminator="\n")


def to_markdown(table: pd.DataFrame) -> str:
    """A table in GitHub's Markdown."""

    def escape(text: str) -> str:
        text = re.sub(r"([\\`*_\[\]|~$])", r"\\\1", text)
        return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")

    header, *rows = cells(table, escape)
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def to_latex(table: pd.DataFrame) -> str:
    """A tabular that needs no package."""
    header, *rows = (" & ".join(row) + r" \\" for row in cells(table, latex.escape))
    columns = "".join("r" if pd.api.types.is_numeric_dtype(kind) else "l" for kind in table.dtypes)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *rows, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", ""])
