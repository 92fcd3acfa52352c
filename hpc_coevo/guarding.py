"""Calling the user's optimiser or cell, so that it repeats itself and its errors are its own."""

from collections.abc import Callable
from typing import Any

from hpc_coevo.errors import UserError, users_traceback
from hpc_coevo.randomness import seed_global_generators


def guarded_call(name: str, seed: int, function: Callable[..., Any], *arguments: Any) -> Any:
    """Seed the global generators and call the function. An exception becomes a `UserError`.

    Args:
        name: Of the user's class, for the message.
        seed: For `random`, `np.random` and torch.
    """
    seed_global_generators(seed)
    try:
        return function(*arguments)
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        raise UserError(f"{name} raised:\n{users_traceback(error).rstrip()}") from None
