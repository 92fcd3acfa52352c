"""Small pieces of text: values, plurals, and labels that tell things apart."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any


def shown(value: Any) -> str:
    """A setting's value as a user would write it."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def plural(count: float, noun: str) -> str:
    """For example "1 run" or "2,000 runs"."""
    ending = "" if count == 1 else "s"
    return f"{count:,.0f} {noun}{ending}"


def encodable(text: str) -> str:
    """The text without lone surrogates, which file names and error messages can hold."""
    return text.encode(errors="backslashreplace").decode()


def told_apart(
    labels: Sequence[str],
    tables: Sequence[Mapping[str, Any]],
    keys: Iterable[str],
    mention: Callable[[str, Any], str],
) -> list[str]:
    """Lengthen equal labels until they differ.

    Args:
        labels: One for each thing.
        tables: What is known of each thing.
        keys: The entries of the tables to try, in this order.
        mention: Gives the words to add for a key and its value.
    """
    labels = list(labels)
    for key in keys:
        values_by_label = defaultdict(set)
        for label, table in zip(labels, tables, strict=True):
            values_by_label[label].add(repr(table.get(key)))
        for index, table in enumerate(tables):
            if key in table and len(values_by_label[labels[index]]) > 1:
                labels[index] = f"{labels[index]} {mention(key, table[key])}".lstrip()
    return labels
