"""Small pieces of text for messages."""

import difflib
from collections.abc import Iterable


def counted(count: int, noun: str) -> str:
    """Such as "1 run" or "2,000 runs"."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def suggestion(word: str, options: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest option, or all of them."""
    known = sorted(options)
    nearest = difflib.get_close_matches(word, known, n=1)
    return f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(known)}"


def printable(text: str) -> str:
    """Text from the user's code, without what HDF5 or a terminal would choke on."""
    return text.replace("\0", "\\0").encode(errors="backslashreplace").decode()
