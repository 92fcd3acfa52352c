"""Files that appear whole or not at all, without locks."""

import contextlib
import json
import os
import secrets
from pathlib import Path
from typing import Any

from hpc_coevo.errors import UserError


def _link(temporary: Path, path: Path) -> bool:
    try:
        os.link(temporary, path)
    except FileExistsError:
        return False
    except OSError:  # a file system without hard links
        if path.exists():
            return False
        os.replace(temporary, path)
    return True


def _flush_folder(folder: Path) -> None:
    with contextlib.suppress(OSError):  # not every file system can
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def publish(
    path: Path,
    content: bytes,
    *,
    overwrite: bool = True,
    durable: bool = True,
    scratch: Path | None = None,
) -> bool:
    """Write under a temporary name, then rename. False if the file was left as it was."""
    temporary = (scratch or path.parent) / f".{secrets.token_hex(8)}.tmp"
    try:
        for folder in {path.parent, temporary.parent}:
            folder.mkdir(parents=True, exist_ok=True)
        with temporary.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if overwrite:
            os.replace(temporary, path)
        elif not _link(temporary, path):
            return False
        if durable:
            _flush_folder(path.parent)
        return True
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def publish_json(path: Path, value: Any, *, overwrite: bool = True, durable: bool = False) -> bool:
    """`publish` a value as JSON."""
    return publish(path, json.dumps(value).encode(), overwrite=overwrite, durable=durable)


def read_json(path: Path) -> Any:
    """The file's value, or None if it is gone or was cut short by a crash."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
