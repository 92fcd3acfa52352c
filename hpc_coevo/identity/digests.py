"""Digests of files and of plain values."""

import hashlib
import json
import os
from typing import Any

Stamp = tuple[int, ...]

_ID_LENGTH = 16  # hexadecimal digits; a clash among a million runs has a chance of 3e-8
_ENCODER = json.JSONEncoder(sort_keys=True, default=lambda value: type(value).__name__)


def file_digest(path: str | os.PathLike[str]) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_stamp(path: str | os.PathLike[str]) -> Stamp:
    """It changes whenever the file does, so an equal stamp saves reading the file again.

    The time of the last status change is there because tools can set the other time back.
    """
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def short_digest(*parts: Any) -> str:
    """A name for some values that JSON can hold. Other values count only by their type."""
    return hashlib.sha256(_ENCODER.encode(parts).encode()).hexdigest()[:_ID_LENGTH]
