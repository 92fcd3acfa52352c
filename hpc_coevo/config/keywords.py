"""The settings of a method that takes them as keyword arguments of its constructor."""

import functools
import inspect
import json
from collections.abc import Mapping
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from hpc_coevo.config.section import Section, plain, plain_reason
from hpc_coevo.errors import UserError

_POSITIONAL = 2  # an optimiser's space and generator, or a cell's number and context


def _has_base_constructor(kind: type) -> bool:
    """Whether the constructor is `Cell`'s own, whose arguments are for subclasses to pass."""
    owner = next(base for base in kind.__mro__ if "__init__" in vars(base))
    return inspect.isabstract(owner) and owner.__module__.startswith("hpc_coevo.")


@functools.lru_cache(maxsize=64)  # each point of a sweep asks again
def _keyword_parameters(kind: type) -> dict[str, inspect.Parameter]:
    if _has_base_constructor(kind):
        return {}
    try:
        signature = inspect.signature(kind, eval_str=True)
    except NameError:  # an annotation names something that is imported only for type checkers
        signature = inspect.signature(kind)
    return dict(list(signature.parameters.items())[_POSITIONAL:])


def keyword_defaults(kind: type) -> dict[str, Any]:
    """Each keyword that the constructor names. One without a default has `Parameter.empty`."""
    return {
        name: parameter.default
        for name, parameter in _keyword_parameters(kind).items()
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    }


def plain_defaults(kind: type) -> dict[str, Any]:
    """Those defaults that a result can record."""
    defaults = keyword_defaults(kind).items()
    return {key: value for key, value in defaults if value is not None and _is_plain_data(value)}


def takes_any_keyword(kind: type) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in _keyword_parameters(kind).values())


def _is_plain_data(value: Any) -> bool:
    try:
        json.dumps(value)
    except (TypeError, ValueError):
        return False
    return True


def _checked(dotted: str, value: Any, parameter: inspect.Parameter | None) -> Any:
    if not _is_plain_data(value := plain(value)):
        raise UserError(f"{dotted} must be a number, text, true or false, or a list of those")
    if parameter is None or parameter.annotation is parameter.empty:
        is_real = parameter is not None and type(parameter.default) is float
        return float(value) if is_real and type(value) is int else value
    try:
        converted = TypeAdapter(parameter.annotation).validate_python(value)
    except ValidationError as invalid:
        reason = plain_reason(invalid.errors()[0]["msg"])
        raise UserError(f"{dotted} cannot be {value!r}: {reason}") from None
    except PydanticUserError:
        return value  # pydantic does not know this type, so the class must check it itself
    return converted if _is_plain_data(converted) else value


def constructor_keywords(kind: type, section: Section, given: Mapping[str, Any]) -> dict[str, Any]:
    """The given keywords, and whatever the constructor names of its table, or the whole table."""
    offered = dict(section) | {"settings": section}
    return {key: offered[key] for key in keyword_defaults(kind) if key in offered} | dict(given)


def checked_keywords(kind: type, table: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The given values that differ from their defaults, checked against any annotations."""
    parameters, defaults = _keyword_parameters(kind), keyword_defaults(kind)
    values = {key: _checked(f"{table}.{key}", v, parameters.get(key)) for key, v in given.items()}
    return {key: value for key, value in values.items() if value != plain(defaults.get(key))}
