"""From an experiment file, overrides, variants and sweeps to the list of runs."""

import itertools
import math
import os
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hpc_coevo.config.inputs import ComputeOnce, Locator
from hpc_coevo.config.keywords import keyword_defaults
from hpc_coevo.config.resolver import Resolver
from hpc_coevo.config.settings import Run, Settings
from hpc_coevo.errors import UserError
from hpc_coevo.garbage import collector_paused
from hpc_coevo.identity.digests import short_digest
from hpc_coevo.identity.run_ids import run_id, settings_id
from hpc_coevo_analysis.wording import told_apart

MAX_RUNS = 200_000  # planning that many takes seconds; more is probably a mistake in a sweep
Source = str | os.PathLike[str] | Mapping[str, Any]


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
            elif isinstance(value, list | tuple | range | np.ndarray) and len(value):
                swept[key.removeprefix("sweep.")] = list(value)
            else:
                raise UserError(f"{key} must be a list with at least one value")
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


def _algorithms_in(table: dict[str, Any]) -> Iterator[Any]:
    """Every value of `algorithm` in an experiment, its sweeps and its variants."""
    layers = [table]
    if isinstance(variants := table.get("variants"), list):
        layers += [_dotted(variant) for variant in variants if isinstance(variant, Mapping)]
    for layer in layers:
        fixed, swept = _layered(layer)
        yield from swept.get("algorithm", [])
        if "algorithm" in fixed:
            yield fixed["algorithm"]


def _code_places(settings: Settings, folder: Path) -> tuple[str, ...]:
    """Where its code is. The same text in another folder may have other data beside it."""
    in_files = (code for code in settings.users_code() if code.snapshot)
    return tuple(os.path.relpath(code.folder, folder) for code in in_files)


def _distinct(all_settings: Iterator[Settings], folder: Path) -> dict[str, Settings]:
    """The settings by their ids. Of equal ones, those with the most trials are kept."""
    distinct: dict[str, Settings] = {}
    first_places: dict[str, tuple[str, ...]] = {}
    for settings in all_settings:
        identity = settings_id(settings.id_tables(), settings.method.revision)
        places = _code_places(settings, folder)
        if first_places.setdefault(identity, places) != places:
            identity = short_digest(identity, places)
        if identity not in distinct or distinct[identity].header.trials < settings.header.trials:
            distinct[identity] = settings
    return distinct


def _labels(all_settings: list[Settings]) -> list[str]:
    """Each one's name, and just enough of its settings to tell it from others of that name."""
    labels = [settings.header.name or settings.method.name for settings in all_settings]
    tables = [_dotted(settings.recorded_tables()) for settings in all_settings]
    keys = dict.fromkeys(["algorithm", "problem.name", *(key for table in tables for key in table)])
    return told_apart(labels, tables, keys, lambda key, value: f"{key}={value}")


def keywords_of(algorithm: Any) -> set[str]:
    """The keywords of the constructor of a method that is named from Python."""
    resolver = Resolver(Locator(Path.cwd()))
    return set(keyword_defaults(resolver.find_method(algorithm).load()))


@collector_paused()
def load_experiment(
    source: Source,
    overrides: Mapping[str, Any] | None = None,
    compute_once: ComputeOnce = lambda compute: compute(),
) -> Experiment:
    """The runs of an experiment file, or of the same tables as a dictionary."""
    changes = _dotted(overrides or {})
    if isinstance(source, Mapping):
        table, folder, name = _dotted(source), Path.cwd(), ""
    else:
        path = Path(source).absolute()
        table, folder, name = _dotted(read_toml(path)), path.parent, str(path)
    typed = frozenset(os.fspath(v) for v in changes.values() if isinstance(v, str | os.PathLike))
    resolver = Resolver(Locator(folder, typed, compute_once))
    distinct = _distinct(map(resolver.resolve, _points(dict(table), dict(changes))), folder)
    is_replaced = not changes.keys().isdisjoint(["algorithm", "sweep.algorithm", "variants"])
    unused = resolver.unused_keys(_algorithms_in(table) if is_replaced else ())
    if sum(settings.header.trials for settings in distinct.values()) > MAX_RUNS:
        raise UserError(f"the experiment has more than {MAX_RUNS:,} runs; split it")
    labels = _labels(list(distinct.values()))
    runs = [
        Run(run_id(identity, trial), settings, trial, label)
        for (identity, settings), label in zip(distinct.items(), labels, strict=True)
        for trial in range(settings.header.trials)
    ]
    key = short_digest(name, changes) if name else short_digest(list(distinct))
    return Experiment(key, runs, unused)
