"""What readers of files with several arrays or sheets have in common."""

import importlib
from collections.abc import Sequence
from typing import Any

from hpc_coevo.config.inputs import Input
from hpc_coevo.errors import UserError
from hpc_coevo.messages import suggestion

_LISTED_NAMES = 10


def chosen_member(source: Input, names: Sequence[str], kind: str = "array") -> str:
    """Which of a file's `names` follows the colon; if none does, the only one."""
    wanted = source.member.strip("/")
    if wanted in names:
        return wanted
    if not names:
        raise UserError(f"{source.path} holds no {kind}")
    if wanted:
        raise UserError(f"{source.path} has no {kind} {wanted}; {suggestion(wanted, names)}")
    if len(names) > 1:
        listed = ", ".join(names[:_LISTED_NAMES])
        raise UserError(
            f"{source.text} holds several {kind}s ({listed}); write {source.text}:{names[0]}"
        )
    return names[0]


def refuse_member(source: Input) -> None:
    """For a format that holds one table: refuse a name after the colon."""
    if source.member:
        raise UserError(f"{source.path} holds one table, so leave out ':{source.member}'")


def optional_library(name: str, source: Input) -> Any:
    """A module of the `formats` extra, or a message that says how to install it."""
    try:
        return importlib.import_module(name)
    except ImportError:
        library = name.partition(".")[0]
        raise UserError(
            f"reading {source.text} needs {library}: pip install 'hpc-coevo[formats]'"
        ) from None
