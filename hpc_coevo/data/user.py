"""The user's data: checked, split, and scaled to [0, 1] by what the training rows show."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hpc_coevo.arrays import Array, Doubles, Indices, State
from hpc_coevo.config.autoencoders import UserData
from hpc_coevo.data.columns import column_label, plain_name
from hpc_coevo.data.dataset import Dataset
from hpc_coevo.data.files import read_table
from hpc_coevo.errors import UserError, require_memory
from hpc_coevo.parallel.world import World


def _blocks(table: Array) -> Iterator[tuple[int, Doubles]]:
    """Flat rows, a few megabytes at a time, so that no large array is ever copied whole."""
    step = max(1, 2**19 // table[0].size)
    for start in range(0, len(table), step):
        block = table[start : start + step]
        yield start, block.reshape(len(block), -1).astype(np.float64)


def _read_splits(settings: UserData) -> tuple[dict[str, Array], list[str]]:
    sources = {"train": settings.source, "validation": settings.validation, "test": settings.test}
    tables: dict[str, Array] = {}
    columns: list[str] = []
    for split, source in sources.items():
        if source is None:
            continue
        table, names = read_table(source, settings)
        columns = columns or names
        if table.shape[1:] != (shape := tables.get("train", table).shape[1:]):
            raise UserError(f"rows of {source.text} have shape {table.shape[1:]}, not {shape}")
        if names and list(map(plain_name, names)) != list(map(plain_name, columns)):
            raise UserError(f"{source.text} has columns {names}, and the training data {columns}")
        for start, block in _blocks(table):
            for row, column in np.argwhere(~np.isfinite(block))[:1]:
                place = f"row {start + row + 1}, {column_label(names, column)}"
                raise UserError(f"{source.text} holds {block[row, column]} in {place} (from 1)")
        tables[split] = table
    return tables, columns


def _split(tables: dict[str, Array], settings: UserData) -> dict[str, Indices]:
    """Rows of the tables laid end to end. Splits that were not given come out of the first."""
    count = len(tables["train"])
    left = np.random.default_rng(settings.split_seed).permutation(count)
    splits, end = {}, count
    for name in "validation", "test":
        if name in tables:
            splits[name] = np.arange(end, end := end + len(tables[name]))
        else:
            size = max(1, round(count * getattr(settings, f"{name}_fraction")))
            splits[name], left = np.sort(left[:size]), left[size:]
    if not len(left):
        raise UserError(f"no row of {settings.source.text} is left to train on; it has {count}")
    return splits | {"train": np.sort(left)}


def _fit_scaling(table: Array, train: Indices, how: str) -> tuple[Doubles, Doubles, str]:
    """An offset and a scale for each column, and the units that they lead to."""
    training = np.zeros((len(table), 1), bool)
    training[train] = True
    low, high = np.full(table[0].size, np.inf), np.full(table[0].size, -np.inf)
    for start, block in _blocks(table):
        chosen = training[start : start + len(block)]
        low = np.minimum(low, block.min(0, where=chosen, initial=np.inf))
        high = np.maximum(high, block.max(0, where=chosen, initial=-np.inf))
    spans, whole = high - low, high.max() - low.min()
    if how == "auto" and low.min() >= 0 and high.max() <= 1:
        return np.zeros_like(low), np.ones_like(low), "original"
    # Pixels share one range. Stretching a rarely lit one would blow up its hold-out error.
    if how == "global" or (how == "auto" and 2 * np.median(spans) >= whole):
        units = f"fractions of the training range {low.min():g} to {high.max():g}"
        return np.full_like(low, low.min()), np.full_like(low, whole or 1), units
    return low, np.where(spans > 0, spans, 1), "fractions of each column's training range"


def _outline(tables: dict[str, Array], columns: list[str], settings: UserData) -> Dataset:
    """The data set, but for its rows."""
    first = tables["train"]
    require_memory(4 * sum(table.size for table in tables.values()), "the data")
    shape = tuple(settings.shape or first.shape[1:])
    if math.prod(shape) != first[0].size:
        raise UserError(f"data.shape {list(shape)} does not hold a row's {first[0].size} values")
    splits = _split(tables, settings)
    offset, scale, units = _fit_scaling(first, splits["train"], settings.scaling)
    description: State = {"offset": offset, "scale": scale}
    description |= {f"{n}_rows": splits[n] for n in ("validation", "test") if n not in tables}
    if columns:
        description["columns"] = np.array(columns)
    return Dataset(np.empty(0, np.float32), shape, **splits, units=units, description=description)


def user_dataset(settings: UserData, world: World) -> Dataset:
    """One rank of each node reads the files, into memory that the node's ranks share."""
    reads = world.node_rank == 0
    tables, columns = world.on_all_ranks(lambda: _read_splits(settings) if reads else ({}, []))
    outline = world.from_root(lambda: _outline(tables, columns, settings))
    count = len(outline.train) + len(outline.validation) + len(outline.test)
    rows = world.node_array(count, math.prod(outline.shape))

    def fill() -> None:
        end = 0
        for table in tables.values():
            for _, block in _blocks(table):
                block -= outline.description["offset"]
                rows[end : (end := end + len(block))] = block / outline.description["scale"]

    world.on_all_ranks(fill)
    return replace(outline, rows=rows)
