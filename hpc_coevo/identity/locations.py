"""Telling the user's own files from those of Python, installed libraries and the system."""

import functools
import os
import sys
import sysconfig
from types import ModuleType

_OUR_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LIBRARY_FOLDERS = ("/site-packages/", "/dist-packages/")
_KERNEL_AND_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/bin", "/sbin", "/lib", "/lib64")
# A virtual environment may be the project's own folder, so only these parts of it are left out.
_INSTALLED_BELOW_A_PREFIX = ("bin", "sbin", "lib", "lib64", "libexec", "share", "include")
_SHARED_MEMORY = "/dev/shm/"  # a place for users' files, unlike the rest of /dev


@functools.cache
def _installed_prefixes() -> tuple[str, ...]:
    prefixes = {"/usr", sys.prefix, sys.base_prefix}
    folders = [f"{prefix}/{part}" for prefix in prefixes for part in _INSTALLED_BELOW_A_PREFIX]
    folders += [*_KERNEL_AND_SYSTEM, sysconfig.get_path("stdlib")]
    return (*(folder + os.sep for folder in folders), _OUR_PACKAGE)


def is_installed(path: str) -> bool:
    """Whether a file, or the source of a code object, is not the user's own."""
    if path.startswith("<frozen") or any(folder in path for folder in _LIBRARY_FOLDERS):
        return True
    return path.startswith(_installed_prefixes()) and not path.startswith(_SHARED_MEMORY)


def is_ours(path: str) -> bool:
    return path.startswith(_OUR_PACKAGE)


def location_of(module: ModuleType | None) -> str | None:
    """A module's file, or the folder of a package that has none. None for built-in modules."""
    members = getattr(module, "__dict__", {})  # getattr would wake lazy modules
    if file := members.get("__file__"):
        return os.path.abspath(str(file))
    return next(iter(members.get("__path__", ())), None)


def is_users_module(module: ModuleType | None) -> bool:
    location = location_of(module)
    return location is not None and os.path.exists(location) and not is_installed(location)
