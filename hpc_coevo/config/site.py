"""A site profile: what one cluster needs to know about a job."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, field_validator

from hpc_coevo.arrays import ceil_div
from hpc_coevo.config.experiment import read_toml
from hpc_coevo.config.section import Count, Section, Whole, validated

Line = Annotated[str, Field(pattern=r"^[^\n\r\\]+$")]  # what an #SBATCH line can hold as it is
Option = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_-]*$")]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
SiteSource = str | os.PathLike[str] | Mapping[str, Any] | None

# `submit` sets these itself, and tracks its jobs by them.
_OURS = {"array", "output", "error", "open-mode", "signal", "ntasks", "nodes", "time", "wait"}


def _minutes(text: str) -> int:
    """Slurm's forms: M, M:S, H:M:S, D-H, D-H:M and D-H:M:S."""
    if not (match := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", text)):
        raise ValueError('it should be minutes, or look like "12:00:00" or "2-00:00:00"')
    fields = list(map(int, match[2].split(":")))
    units = (3600, 60, 1) if match[1] or len(fields) == 3 else (60, 1)
    seconds = int(match[1] or 0) * 86400 + sum(f * u for f, u in zip(fields, units, strict=False))
    return ceil_div(seconds, 60)


class Site(Section):
    """A site profile: what one cluster's Slurm must be told for every job."""

    account: Line | None = None
    partition: Line | None = None
    time: Count | None = None  # minutes
    memory: Annotated[str, Field(pattern=r"^\d+[KMGT]?$")] | None = None  # for each CPU
    gpus_per_node: Count | Line | None = None
    tasks_per_node: Count | None = None
    mpi: Line | None = None
    modules: list[Line] = Field(default_factory=list)
    environment: dict[Variable, str] = Field(default_factory=dict)
    setup: list[str] = Field(default_factory=list)
    max_running: Count = 256
    max_array_size: Count | None = None
    runs_per_job: Count | None = None
    grace_seconds: Annotated[int, Field(ge=1, le=65535)] = 120
    max_requeues: Whole = 100
    sbatch: dict[Option, bool | int | Line] = Field(default_factory=dict)

    @field_validator("time", mode="before")
    @classmethod
    def _in_minutes(cls, value: Any) -> Any:
        return _minutes(value) if isinstance(value, str) else value

    @field_validator("sbatch")
    @classmethod
    def _not_ours(cls, options: dict[str, Any]) -> dict[str, Any]:
        for name in _OURS & {name.replace("_", "-") for name in options}:
            raise ValueError(f"hpc-coevo sets {name} itself")
        return options


def load_site(source: SiteSource) -> Site:
    values = source if isinstance(source, Mapping) else read_toml(Path(source)) if source else {}
    return validated(Site, "", values)
