"""Where kernels' machine code is kept, and how a damaged file is noticed."""

import contextlib
import functools
import hashlib
import io
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile

_CHECKSUM_BYTES = hashlib.sha256().digest_size


@functools.cache
def cache_folder() -> Path | None:
    """A writable folder for this source on this CPU, or None if there is none.

    numba notices edits only to a kernel's own file, not to the helpers it inlines, and nodes
    with different CPUs would race on one index. Naming the folder after both avoids both.
    """
    digest = hashlib.sha256(llvmlite.binding.get_host_cpu_features().flatten().encode())
    digest.update(numba.__version__.encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        text = source.read_bytes()
        if source.parent.name == "jit" or b"hpc_coevo.jit" in text:
            digest.update(text)
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    root = os.environ.get("NUMBA_CACHE_DIR") or home
    folder = Path(root, "hpc-coevo", digest.hexdigest()[:16])
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder


def _is_whole(path: str) -> bool:
    """Whether a file can be read, and ends with the checksum of what comes before."""
    try:
        content = Path(path).read_bytes()
    except OSError:
        return False
    return hashlib.sha256(content[:-_CHECKSUM_BYTES]).digest() == content[-_CHECKSUM_BYTES:]


class _CheckedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """numba's index and data files, each followed by its SHA-256. A damaged one counts as absent.

    Catching pickle's errors would not be enough: damaged machine code unpickles without any.
    """

    @contextlib.contextmanager
    def _open_for_write(self, path: str) -> Iterator[io.BytesIO]:
        content = io.BytesIO()
        yield content
        with super()._open_for_write(path) as file:
            file.write(content.getvalue() + hashlib.sha256(content.getvalue()).digest())

    def _load_index(self) -> Any:
        return super()._load_index() if _is_whole(self._index_path) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if _is_whole(self._data_path(name)) else None

    def save(self, key: Any, code: Any) -> None:
        # A full disk only means that the next process compiles too.
        with contextlib.suppress(OSError):
            super().save(key, (key, code))

    def load(self, key: Any) -> Any:
        # A rebuilt index uses the names of data files again, so each file says what it holds.
        saved_key, code = super().load(key) or (None, None)
        return code if saved_key == key else None


def disk_cache(function: Callable[..., Any], folder: Path) -> Any:
    """numba's cache for `function`, in checked files under `folder`."""
    users_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(folder)  # numba reads this only while it makes the cache
    try:
        cache = FunctionCache(function)
    finally:
        numba.config.CACHE_DIR = users_folder
    source_stamp = cache._impl.locator.get_source_stamp()
    cache._cache_file = _CheckedFiles(cache.cache_path, cache._impl.filename_base, source_stamp)
    return cache
