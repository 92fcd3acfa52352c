"""What all tables of settings have in common."""

import functools
import numbers
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from hpc_coevo.errors import UserError
from hpc_coevo.messages import suggestion

Count = Annotated[int, Field(ge=1, le=10**12)]
Whole = Annotated[int, Field(ge=0, lt=2**63)]
Width = Annotated[int, Field(ge=1, le=10**7)]
Positive = Annotated[float, Field(gt=0)]
Probability = Annotated[float, Field(ge=0, le=1)]
Share = Annotated[float, Field(gt=0, le=1)]


def plain(value: Any) -> Any:
    """Let 5e5, tuples, and NumPy's scalars and arrays pass strict validation."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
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

    data_fields: ClassVar[tuple[str, ...]] = ()  # they may hold a whole data set

    @classmethod
    @functools.cache
    def defaults(cls) -> dict[str, Any]:
        fields = cls.model_fields.items()
        return {key: field.get_default(call_default_factory=True) for key, field in fields}

    @field_validator("*", mode="before")
    @classmethod
    def _accept_equivalents(cls, value: Any, info: ValidationInfo) -> Any:
        return value if info.field_name in cls.data_fields else plain(value)


AnySection = TypeVar("AnySection", bound=Section)


def refuse_unknown(keys: Iterable[str], known: Iterable[str]) -> None:
    options = set(known)
    for key in keys:
        if key not in options:
            name = key.split(".")[-1]
            misplaced = sorted(option for option in options if option.split(".")[-1] == name)
            hint = f"did you mean {' or '.join(misplaced)}?" if misplaced else None
            raise UserError(f"unknown setting {key}; {hint or suggestion(key, options)}")


def plain_reason(message: str) -> str:
    """One of pydantic's messages, as the second half of a sentence."""
    return message.removeprefix("Value error, ").replace("Input should", "it should")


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
    reason = plain_reason(error["msg"])
    if not error["loc"]:
        raise UserError(reason)
    key = f"{prefix}{error['loc'][0]}"
    if error["type"] == "missing":
        raise UserError(f"{key} must be given")
    raise UserError(f"{key} cannot be {values[str(error['loc'][0])]!r}: {reason}")
