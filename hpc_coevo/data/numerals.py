"""Numbers as spreadsheets write them: either decimal mark, digit groups, TRUE and FALSE."""

import re

_WORDS = {"true": 1.0, "false": 0.0}
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{groups} \xa0\u202f'\u2019]\d{{3}})+([{mark}]\d*)?")
    for mark, groups in ((".", ","), (",", "."))
}
_PLAIN = {mark: re.compile(rf"[+-]?(\d+[{mark}]?\d*|[{mark}]\d+)([eE][+-]?\d+)?") for mark in ".,"}


def parse_number(cell: str, decimal: str) -> float | None:
    text = cell.strip().replace("\u2212", "-")
    if _PLAIN[decimal].fullmatch(text):
        return float(text.replace(",", "."))
    if _GROUPED[decimal].fullmatch(text):
        return float(re.sub(rf"[^\d{decimal}-]", "", text).replace(",", "."))
    return _WORDS.get(text.casefold())


def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark with which it is a number."""
    values = {mark: parse_number(cell, mark) for mark in ".,"}
    return {mark: value for mark, value in values.items() if value is not None}
