"""What all tables of settings have in common."""

import numbers
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from hpc_coevo.errors import UserError, suggestion

Count = Annotated[int, Field(ge=1, le=10**12)]
Whole = Annotated[int, Field(ge=0, lt=2**63)]
Width = Annotated[int, Field(ge=1, le=10**7)]
Positive = Annotated[float, Field(gt=0)]
Probability = Annotated[float, Field(ge=0, le=1)]
Share = Annotated[float, Field(gt=0, le=1)]


def _plain(value: Any) -> Any:
    """Let 5e5, numpy's scalars and tuples pass strict validation."""
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    number = float(value)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


class Section(BaseModel):
    """One table of an experiment file."""

    model_config = ConfigDict(
        frozen=True, strict=True, extra="forbid", allow_inf_nan=False, defer_build=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _accept_equivalents(cls, value: Any) -> Any:
        return _plain(value)


AnySection = TypeVar("AnySection", bound=Section)


def refuse_unknown(keys: Iterable[str], known: Iterable[str]) -> None:
    options = set(known)
    for key in keys:
        if key not in options:
            misplaced = sorted(o for o in options if o.split(".")[-1] == key.split(".")[-1])
            hint = f"did you mean {' or '.join(misplaced)}?" if misplaced else None
            raise UserError(f"unknown setting {key}; {hint or suggestion(key, options)}")


def validated(
    kind: type[AnySection], table: str, values: Mapping[str, Any], context: Any = None
) -> AnySection:
    """`values` as a `kind`, or a message about the first one that is wrong."""
    prefix = f"{table}." if table else ""
    refuse_unknown((prefix + key for key in values), (prefix + key for key in kind.model_fields))
    try:
        return kind.model_validate(values, context=context)
    except ValidationError as invalid:
        error = invalid.errors()[0]
    reason = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if not error["loc"]:
        raise UserError(reason)
    key = f"{prefix}{error['loc'][0]}"
    if error["type"] == "missing":
        raise UserError(f"{key} must be given")
    raise UserError(f"{key} cannot be {values[str(error['loc'][0])]!r}: {reason}")
