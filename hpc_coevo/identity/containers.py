"""Files that hold named arrays, and the other files from which an HDF5 array takes its values."""

import contextlib
import itertools
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_SMALLEST_USER_BLOCK = 512  # bytes that may precede the signature, as MATLAB's header does
_AFTER_SUFFIX = re.compile(r"(.*?\.\w+):(.+)", re.DOTALL)

# What h5py raises for a damaged file, a dangling link or a circle of links.
HDF5_ERRORS = (OSError, KeyError, RuntimeError, ValueError)


def split_member(text: str, exists: Callable[[str], bool]) -> tuple[str, str]:
    """The file's name in `file:member`, and the member ("" if there is none).

    Both may hold colons, so the file is the longest beginning of `text` that `exists`.
    """
    colons = [at for at, character in enumerate(text) if character == ":"]
    for end in reversed([*colons, len(text)]):
        if exists(text[:end]):
            return text[:end], text[end + 1 :]
    # There is no such file. This is the name that the message will give.
    likely = _AFTER_SUFFIX.fullmatch(text)
    return (likely[1], likely[2]) if likely else (text, "")


def is_hdf5(path: Path) -> bool:
    """Whether the file has HDF5's signature, as NetCDF-4 and MATLAB 7.3 files do too."""
    with path.open("rb") as file:
        offset = 0
        while found := file.read(len(HDF5_SIGNATURE)):
            if found == HDF5_SIGNATURE:
                return True
            offset = file.seek(max(2 * offset, _SMALLEST_USER_BLOCK))
    return False


def open_hdf5(path: Path) -> Any:
    """An `h5py.File` for reading. It takes no lock, which many clusters' disks cannot give."""
    import h5py

    return h5py.File(path, "r", locking=False)


def array_names(file: Any) -> list[str]:
    """The path of each array in an open HDF5 file. One with several paths is named once."""
    import h5py

    names, seen, groups = [], {file["/"]}, [("", file)]
    while groups:
        prefix, group = groups.pop(0)
        for name in group:
            with contextlib.suppress(*HDF5_ERRORS):  # a link may lead nowhere
                item = group[name]
                if item in seen:
                    continue
                seen.add(item)
                if isinstance(item, h5py.Group):
                    groups.append((f"{prefix}{name}/", item))
                elif isinstance(item, h5py.Dataset):
                    names.append(prefix + name)
    return names


def _source_file(dataset: Any, name: str) -> Path:
    """The file that HDF5 opens for a virtual source; if there is none, where it should be."""
    holder = Path(dataset.file.filename)
    if name == ".":
        return holder
    places = []
    if os.path.isabs(name):
        places.append(Path(name))
        name = os.path.basename(name)
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", str(holder.parent))
    places += [Path(prefix, name) for prefix in prefixes.split(":") if prefix]
    places += [folder / name for folder in (holder.parent, Path(), holder.resolve().parent)]
    return next((place for place in places if place.is_file()), places[0]).absolute()


def _has_array(path: Path, name: str) -> bool:
    with contextlib.suppress(*HDF5_ERRORS), open_hdf5(path) as file:
        return name in file
    return False


def virtual_sources(dataset: Any) -> Iterator[tuple[Path, str]]:
    """The file and the name of each array that a virtual dataset shows; none for any other."""
    if not dataset.is_virtual:
        return
    # Dataset.virtual_sources() fails on a mapping that selects nothing.
    layout = dataset.id.get_create_plist()
    for mapping in range(layout.get_virtual_count()):
        patterns = layout.get_virtual_filename(mapping), layout.get_virtual_dsetname(mapping)
        # "%b" stands for 0, 1, 2, ... for as long as there are such sources.
        for block in itertools.count():
            file, name = (text.replace("%b", str(block)).replace("%%", "%") for text in patterns)
            path = _source_file(dataset, file)
            if block > 0 and not _has_array(path, name):
                break
            yield path, name
            if "%b" not in "".join(patterns):
                break


def external_storage(dataset: Any) -> list[tuple[Path, int, int]]:
    """The file, offset and size in bytes of each part of an array that is kept in a raw file."""
    if not dataset.external:
        return []
    folder = os.fsdecode(dataset.id.get_access_plist().get_efile_prefix())
    return [(Path(folder, name).absolute(), start, size) for name, start, size in dataset.external]


def _files_behind(path: Path, member: str, seen: set[tuple[Path, str]]) -> Iterator[Path]:
    """Every file on the way to an array's values. Virtual datasets can form circles."""
    import h5py

    if (path.resolve(), member) in seen:
        return
    seen.add((path.resolve(), member))
    yield path
    # Whatever cannot be opened here is refused, with its cause, when the array is read.
    with contextlib.suppress(*HDF5_ERRORS), open_hdf5(path) as file:
        for name in [member] if member else array_names(file):
            dataset = file[name]
            if not isinstance(dataset, h5py.Dataset):
                continue
            yield Path(dataset.file.filename).absolute()  # another, behind an external link
            yield from (raw_file for raw_file, _, _ in external_storage(dataset))
            for source, source_name in virtual_sources(dataset):
                yield from _files_behind(source, source_name, seen)


def linked_files(path: Path, member: str) -> list[Path]:
    """The other files that the values of the HDF5 array `member` come from, in a fixed order.

    These are virtual sources, external links and external storage, to any depth. Without
    `member`, those of all arrays. Files that are missing are left out. A file that is not HDF5
    has none.
    """
    if not is_hdf5(path):
        return []
    files = dict.fromkeys(file.resolve() for file in _files_behind(path, member, set()))
    return [file for file in files if file != path.resolve() and file.is_file()]
