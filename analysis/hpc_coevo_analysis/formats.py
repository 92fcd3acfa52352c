"""Tables as CSV, Markdown and LaTeX. Text stays text in each."""

import math
import re
from collections.abc import Callable
from typing import Any

import pandas as pd

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*`"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def cell(value: Any) -> str:
    """A value for reading: four digits, but every digit before the point."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float):
        return (
            f"{value:,.0f}"
            if 1e4 <= abs(value) < 1e15
            else f"{value:,.5g}"
            if abs(value) >= 100
            else f"{value:.4g}"
        )
    return " ".join(str(value).split())


def cells(table: pd.DataFrame, escape: Callable[[str], str] = str) -> list[list[str]]:
    rows = [list(table.columns), *table.to_numpy(object).tolist()]
    return [[escape(cell(value)) for value in row] for row in rows]


def to_csv(table: pd.DataFrame) -> str:
    """Full precision. A quote goes before text that a spreadsheet would take for a formula."""
    safe = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        risky = (
            v for v in table[name].unique() if isinstance(v, str) and re.match(r"\s*[=+@-]", v)
        )
        if quoted := {text: f"'{text}" for text in risky}:
            safe[name] = table[name].replace(quoted)
    return safe.to_csv(index=False, lineterminator="\n")


def to_markdown(table: pd.DataFrame) -> str:
    def escape(text: str) -> str:
        text = re.sub(r"([\\`*_\[\]|~$])", r"\\\1", text)
        return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")

    header, *rows = cells(table, escape)
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def to_latex(table: pd.DataFrame) -> str:
    """A tabular that needs no package."""
    escaped = cells(table, lambda text: text.translate(str.maketrans(_LATEX)))
    header, *rows = (" & ".join(row) + r" \\" for row in escaped)
    columns = "".join("r" if pd.api.types.is_numeric_dtype(kind) else "l" for kind in table.dtypes)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *rows, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", ""])
