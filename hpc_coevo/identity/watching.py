"""Seeing what the user's code opens, imports and starts, through Python's audit hooks."""

import contextlib
import functools
import glob
import importlib.util
import itertools
import os
import re
import shutil
import sys
import threading
import urllib.parse
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from hpc_coevo.identity import extra_events
from hpc_coevo.identity.locations import is_installed, is_ours
from hpc_coevo.identity.usage import Usage

_WORDS_OF_A_COMMAND = re.compile(r"""[^\s"'=<>|;&()]+""")
_FOLDER_LISTERS = ("iterdir", "walk", "_walk")  # of pathlib and os
_SCRIPT_SUFFIXES = (".sh", ".bash", ".py", ".r", ".jl", ".m", ".pl")
_PASSING_ON = (__file__, extra_events.__file__)  # these only stand between the user and an event

_usages: list[Usage] = []  # more than one if a run is started from within another, or from a thread
_thread = threading.local()


def call_users_code(function: Callable[..., Any], argument: Any) -> Any:
    """Call a function so that the files which it opens count, even if it is a library's."""
    return function(argument)


def _done_by_users_code(frame: FrameType | None) -> bool:
    """Whether the user's code, rather than ours, is the nearest cause of an event."""
    while frame is not None:
        code = frame.f_code
        if is_ours(code.co_filename) and code.co_filename not in _PASSING_ON:
            return False
        if not is_installed(code.co_filename) or code is call_users_code.__code__:
            return True
        frame = frame.f_back
    return True  # a thread that the user's code has started


def _is_path(value: Any) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


def _on_bytecode(usage: Usage, bytecode: str) -> None:
    """Python trusts bytecode if its source has the size and the second that it had before."""
    with contextlib.suppress(ValueError, FileNotFoundError):
        source = importlib.util.source_from_cache(bytecode)
        usage.read(source)
        if os.stat(source).st_mtime_ns >= os.stat(bytecode).st_mtime_ns:
            raise OSError("the source may be newer")  # upon which Python compiles it again


def _on_open(usage: Usage, file: Any, mode: Any, flags: int) -> None:
    if not _is_path(file) or is_installed(os.path.abspath(name := os.fsdecode(file))):
        return
    if "__pycache__" in name:
        if name.endswith(".pyc") and not flags & os.O_CREAT:
            _on_bytecode(usage, name)
    elif flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
        usage.wrote(name)
    else:
        usage.read(name, may_write=bool(flags & os.O_RDWR))


def _on_program(usage: Usage, command: Any, folder: Any = None) -> None:
    """The files that a command line names are inputs, unless the program then changes them."""
    arguments = list(map(os.fsdecode, [command] if _is_path(command) else command))
    words = [word for argument in arguments for word in _WORDS_OF_A_COMMAND.findall(argument)]
    modules = [f"{name}.py" for flag, name in itertools.pairwise(words) if flag == "-m"]
    program = shutil.which(words[0]) if words else None
    scripts = [word for word in words[:2] if word.lower().endswith(_SCRIPT_SUFFIXES)] + modules
    for word in filter(None, {*arguments, *words, *modules, program}):
        if os.path.isfile(name := os.path.join(os.fsdecode(folder or ""), word)):
            usage.named_to_a_program(name, is_script=word in scripts)
    usage.started_program()


def _on_library(usage: Usage, file: Any, may_write: bool = False) -> None:
    if _is_path(file) and os.path.isfile(file):
        usage.read(os.fsdecode(file), may_write)


def _on_database(usage: Usage, database: Any) -> None:
    if isinstance(database, str) and database.startswith("file:"):
        database = urllib.parse.unquote(urllib.parse.urlsplit(database).path)
    _on_library(usage, database, may_write=True)


def _on_absence(usage: Usage, file: Any) -> None:
    if _is_path(file):
        usage.read(os.fsdecode(file), may_write=True)  # code often looks before it makes a file


def _named_from(folder_descriptor: int, file: Any) -> str:
    """`shutil.rmtree`, for one, names files from an open folder. Without one it is -1."""
    folder = os.readlink(f"/proc/self/fd/{folder_descriptor}") if folder_descriptor >= 0 else ""
    return os.path.join(folder, os.fsdecode(file))


def _on_removal(usage: Usage, file: Any, folder_descriptor: int) -> None:
    usage.wrote(_named_from(folder_descriptor, file))


def _on_renaming(usage: Usage, old: Any, new: Any, old_folder: int, new_folder: int) -> None:
    usage.wrote(_named_from(old_folder, old))
    usage.wrote(_named_from(new_folder, new))


def _on_symbolic_link(usage: Usage, target: Any, link: Any, folder_descriptor: int) -> None:
    link = _named_from(folder_descriptor, link)
    target = os.path.join(os.path.dirname(link), os.fsdecode(target))
    _on_library(usage, target, may_write=True)
    usage.same_place(link, target)


def _on_resolving(usage: Usage, name: Any, real_path: Any) -> None:
    usage.same_place(os.fsdecode(real_path), os.fsdecode(name))


def _on_new_folder(usage: Usage, folder: Any, _mode: int, parent_descriptor: int) -> None:
    if not os.path.exists(name := _named_from(parent_descriptor, folder)):
        usage.wrote(name)


def _on_pattern(usage: Usage, folder: Any, pattern: Any) -> None:
    start = glob.escape(os.fsdecode(folder or ""))
    usage.read(os.path.join(start, os.fsdecode(pattern)), is_pattern=True)


def _on_listing(usage: Usage, folder: Any) -> None:
    """Libraries list folders all the time, as to import, so only the user's own calls count."""
    caller = _thread.caller.f_code
    if _is_path(folder) and (
        not is_installed(caller.co_filename) or caller.co_name in _FOLDER_LISTERS
    ):
        _on_pattern(usage, folder, "*")


# The events and their arguments are listed in Python's "Audit events table".
_HANDLERS: dict[str, Callable[..., None]] = {
    "open": _on_open,
    "import": lambda usage, name, extension, *_: _on_library(usage, extension),
    "ctypes.dlopen": _on_library,
    "sqlite3.connect": _on_database,
    "subprocess.Popen": lambda usage, _, words, folder, __: _on_program(usage, words, folder),
    "os.system": _on_program,
    "os.exec": lambda usage, _, words, __: _on_program(usage, words),
    "os.posix_spawn": lambda usage, _, words, __: _on_program(usage, words),
    "os.fork": Usage.started_program,
    "os.rename": _on_renaming,
    "os.remove": _on_removal,
    "os.symlink": _on_symbolic_link,
    "os.link": lambda usage, target, *_: _on_library(usage, target, may_write=True),
    "os.mkdir": _on_new_folder,
    "os.listdir": _on_listing,
    "os.scandir": _on_listing,
    "glob.glob/2": lambda usage, pattern, _, folder, __: _on_pattern(usage, folder, pattern),
    "pathlib.Path.glob": _on_pattern,
    "pathlib.Path.rglob": lambda usage, folder, name: _on_pattern(usage, folder, f"**/{name}"),
    extra_events.OPENED_IN_C: _on_open,
    extra_events.LOOKED_IN_VAIN: _on_absence,
    extra_events.RESOLVED: _on_resolving,
}


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _HANDLERS or not _usages or getattr(_thread, "caller", None):
        return
    _thread.caller = sys._getframe(1)  # while it is set, the handlers' own reading is not watched
    try:
        if _done_by_users_code(_thread.caller):
            for usage in list(_usages):
                _HANDLERS[event](usage, *arguments)
    finally:
        _thread.caller = None


@functools.cache
def _install_hooks() -> None:
    """An audit hook cannot be removed, so it is added only once users' code is about to run."""
    sys.addaudithook(_on_event)
    extra_events.install()


@contextlib.contextmanager
def watching(usage: Usage) -> Iterator[None]:
    """Tell `usage` of all that the user's code does with files."""
    _install_hooks()
    _usages.append(usage)
    try:
        yield
    finally:
        _usages.remove(usage)


def settle() -> None:
    """Call this when the user's code has returned, so that its outputs are told from its inputs."""
    for usage in _usages:
        usage.settle()


def has_started_programs() -> bool:
    """Whether the code that is being watched has ever started another process."""
    return bool(_usages) and _usages[-1].started_programs
