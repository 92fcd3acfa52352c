"""From an experiment file, overrides, variants and sweeps to the list of runs."""

import hashlib
import itertools
import json
import math
import os
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpc_coevo.config.inputs import Locator
from hpc_coevo.config.section import refuse_unknown
from hpc_coevo.config.settings import Resolver, Settings, known_keys
from hpc_coevo.errors import UserError

MAX_RUNS = 200_000
Source = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Run:
    id: str
    settings: Settings
    trial: int
    label: str  # what sets its settings apart from the rest of the experiment

    @property
    def title(self) -> str:
        return f"{self.label}, trial {self.trial}"


@dataclass(frozen=True)
class Experiment:
    key: str  # the same for the same file and overrides, whatever the file now holds
    runs: list[Run]
    unused: list[str]  # keys that were given but that no run has a use for


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}") from None


def parse_override(text: str) -> tuple[str, Any]:
    """`key=value`, where the value is TOML or else plain text."""
    key, equals, value = text.partition("=")
    if not equals:
        raise UserError(f"--set needs key=value, not {text!r}")
    key = key.strip().replace('"', "")
    try:
        parsed = tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value
    return key, value if key == "name" and not isinstance(parsed, str) else parsed


def _dotted(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, Mapping):
            flat |= _dotted(value, f"{prefix}{key}.")
        elif value is not None:
            flat[f"{prefix}{key}"] = value
    return flat


def _layered(*layers: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, list[Any]]]:
    """Fixed values and swept ones. Later layers win, whether they fix a key or sweep it."""
    fixed: dict[str, Any] = {}
    swept: dict[str, list[Any]] = {}
    for layer in layers:
        for key, value in sorted(layer.items(), key=lambda item: item[0].startswith("sweep.")):
            if not key.startswith("sweep."):
                fixed[key] = value
                swept.pop(key, None)
            elif isinstance(value, list | tuple | range) and value:
                swept[key.removeprefix("sweep.")] = list(value)
            else:
                raise UserError(f"{key} must be a list with at least one value")
    refuse_unknown([*fixed, *swept], known_keys())
    return fixed, swept


def _points(table: dict[str, Any], overrides: dict[str, Any]) -> Iterator[dict[str, Any]]:
    variants = overrides.pop("variants", table.pop("variants", None)) or [{}]
    if not isinstance(variants, list) or not all(isinstance(v, Mapping) for v in variants):
        raise UserError("each variant must be a table of its own, written as [[variants]]")
    for variant in variants:
        fixed, swept = _layered(table, _dotted(variant), overrides)
        if math.prod(map(len, swept.values())) > MAX_RUNS:
            raise UserError(f"the sweep has more than {MAX_RUNS:,} runs; split it")
        for values in itertools.product(*swept.values()):
            yield fixed | dict(zip(swept, values, strict=True))


def _digest(*parts: Any) -> str:
    text = json.dumps(parts, sort_keys=True, default=lambda value: type(value).__name__)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _labels(all_settings: list[Settings]) -> list[str]:
    """Each one's name, and just enough of its settings to tell it from others of that name."""
    labels = [settings.header.name or settings.algorithm for settings in all_settings]
    tables = [_dotted(settings.resolved()) for settings in all_settings]
    keys = dict.fromkeys(["algorithm", "problem.name", *(key for table in tables for key in table)])
    for key in keys:
        seen: dict[str, set[str]] = {}
        for label, table in zip(labels, tables, strict=True):
            seen.setdefault(label, set()).add(str(table.get(key)))
        labels = [
            f"{label} {key}={table[key]}" if key in table and len(seen[label]) > 1 else label
            for label, table in zip(labels, tables, strict=True)
        ]
    return labels


def load_experiment(
    source: Source,
    overrides: Mapping[str, Any] | None = None,
    share: Callable[[Callable[[], Any]], Any] = lambda compute: compute(),
) -> Experiment:
    """The runs of an experiment file, or of the same tables as a dictionary."""
    changes = _dotted(overrides or {})
    if isinstance(source, Mapping):
        table, folder, name = _dotted(source), Path.cwd(), ""
    else:
        path = Path(source).absolute()
        table, folder, name = _dotted(read_toml(path)), path.parent, str(path)
    typed = frozenset(os.fspath(v) for v in changes.values() if isinstance(v, str | os.PathLike))
    resolver = Resolver(Locator(folder, typed, share))
    distinct: dict[str, Settings] = {}
    given: set[str] = set()
    for point in _points(table, dict(changes)):
        given.update(point)
        settings = resolver.resolve(point)
        identity = _digest(settings.resolved("identity"))
        if identity not in distinct or distinct[identity].header.trials < settings.header.trials:
            distinct[identity] = settings
    if sum(settings.header.trials for settings in distinct.values()) > MAX_RUNS:
        raise UserError(f"the experiment has more than {MAX_RUNS:,} runs; split it")
    labels = _labels(list(distinct.values()))
    runs = [
        Run(_digest(identity, trial), settings, trial, label)
        for (identity, settings), label in zip(distinct.items(), labels, strict=True)
        for trial in range(settings.header.trials)
    ]
    key = _digest(name, changes) if name else _digest(list(distinct))
    return Experiment(key, runs, sorted(given - resolver.used))
