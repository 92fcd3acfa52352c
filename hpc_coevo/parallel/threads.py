"""Limiting the threads of BLAS, OpenMP and PyTorch."""

import contextlib
import sys
from collections.abc import Iterator

from threadpoolctl import ThreadpoolController

# Looking for thread pools takes milliseconds, so that is done again only after an import.
_controllers_by_module_count: dict[int, ThreadpoolController] = {}


@contextlib.contextmanager
def limited_threads(threads: int) -> Iterator[None]:
    """Libraries would each start a thread for every core of a node that many ranks share."""
    if (count := len(sys.modules)) not in _controllers_by_module_count:
        _controllers_by_module_count[count] = ThreadpoolController()
    with contextlib.ExitStack() as stack:
        stack.enter_context(_controllers_by_module_count[count].limit(limits=threads))
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(threads)
        yield
