"""Opening the user's text files, compressed or not, and errors that point at a line."""

import bz2
import contextlib
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TextIO

from hpc_coevo.errors import UserError

# The first bytes of each kind of compressed file, and what opens it.
_COMPRESSIONS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_SIGNATURE_BYTES = 16  # enough for the signature of every format that we know


class BadFile(UserError):
    """A fault on one line of a file. Lines count from 1."""

    def __init__(self, path: Path | str, line: int, cause: str) -> None:
        super().__init__(f"{path}, line {line}: {cause}")


def first_bytes(path: Path) -> bytes:
    """The beginning of a file, by which its format is known."""
    with path.open("rb") as file:
        return file.read(_SIGNATURE_BYTES)


def decompressor(path: Path) -> Callable[..., Any] | None:
    """The `open` of gzip, bz2 or lzma if the file's content needs it, whatever its suffix."""
    start = first_bytes(path)
    for signature, opener in _COMPRESSIONS.items():
        if re.match(signature, start):
            return opener
    return None


@contextlib.contextmanager
def open_text(path: Path, errors: str = "strict") -> Iterator[TextIO]:
    """The file as UTF-8 text with its own line ends. `errors` is as for `open`."""
    opener = decompressor(path) or open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors=errors, newline="") as file:
            yield file
    except UnicodeDecodeError:
        raise not_text(path) from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise UserError(f"cannot read {path}, which may be cut short: {error}") from None


def not_text(path: Path) -> UserError:
    """The error for a file that is binary, or text in another encoding."""
    return UserError(f"{path} is not UTF-8 text, nor in another format we read; save it as UTF-8")
