"""The user's data: checked, split, and scaled to [0, 1] by what the training rows show."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hpc_coevo.arrays import Array, Indices, State
from hpc_coevo.config.autoencoders import UserData
from hpc_coevo.data.columns import plain_name
from hpc_coevo.data.dataset import Dataset, flat_blocks
from hpc_coevo.data.files import read_table
from hpc_coevo.data.gaps import refuse_gaps, used_columns
from hpc_coevo.data.scaling import find_wild_rows, fit_scaling
from hpc_coevo.errors import UserError, require_memory
from hpc_coevo.parallel.world import World


@dataclass(frozen=True)
class _Sources:
    """What the user's files hold."""

    tables: dict[str, Array]  # by split, with only the used columns; "train" is first
    row_shape: tuple[int, ...]  # before any column was left out
    names: list[str]  # of the columns, if they have any
    used_columns: Indices | None  # of the flattened rows, unless all are used


def _read_sources(settings: UserData) -> _Sources:
    given = {"train": settings.source, "validation": settings.validation, "test": settings.test}
    sources = {split: source for split, source in given.items() if source is not None}
    tables = {split: read_table(source, settings) for split, source in sources.items()}
    row_shape = tables["train"].rows.shape[1:]
    names = next((list(table.names) for table in tables.values() if table.names), [])
    for split, table in tables.items():
        where = sources[split].text
        if table.rows.shape[1:] != row_shape:
            raise UserError(f"rows of {where} have shape {table.rows.shape[1:]}, not {row_shape}")
        if table.names and list(map(plain_name, table.names)) != list(map(plain_name, names)):
            raise UserError(f"{where} has columns {table.names}, and the training data {names}")

    arrays = {split: table.rows for split, table in tables.items()}
    used = used_columns(arrays.values())
    if used is not None and not len(used):
        raise UserError(f"{settings.source.text} holds nothing but gaps")
    for split, table in tables.items():
        refuse_gaps(sources[split].text, table, used)
    if used is not None:
        is_used = np.isin(np.arange(math.prod(row_shape)), used).reshape(row_shape)
        arrays = {split: rows[:, is_used] for split, rows in arrays.items()}
    return _Sources(arrays, row_shape, names, used)


def _split(tables: dict[str, Array], settings: UserData) -> dict[str, Indices]:
    """Rows of the tables laid end to end. Splits that were not given come out of the first."""
    count = len(tables["train"])
    left = np.random.default_rng(settings.split_seed).permutation(count)
    fractions = {"validation": settings.validation_fraction, "test": settings.test_fraction}
    splits, end = {}, count
    for name, fraction in fractions.items():
        if name in tables:
            splits[name] = np.arange(end, end + len(tables[name]))
            end += len(tables[name])
        else:
            size = max(1, round(count * fraction))
            splits[name], left = np.sort(left[:size]), left[size:]
    if not len(left):
        raise UserError(f"no row of {settings.source.text} is left to train on; it has {count}")
    return splits | {"train": np.sort(left)}


def _without(wild: Indices, splits: dict[str, Indices]) -> dict[str, Indices]:
    """Wild rows neither train nor steer. Test rows all stay, so that no error is flattered."""
    tame = {name: np.setdiff1d(splits[name], wild) for name in ("train", "validation")}
    return splits | {name: rows for name, rows in tame.items() if len(rows)}


def _outline(sources: _Sources | None, settings: UserData) -> Dataset:
    """The data set, but for the values of its rows."""
    assert sources is not None  # rank 0 has read them
    tables = sources.tables
    require_memory(4 * sum(table.size for table in tables.values()), "the data")
    shape, width = tuple(settings.shape or sources.row_shape), math.prod(sources.row_shape)
    if math.prod(shape) != width:
        raise UserError(f"data.shape {list(shape)} does not hold a row's {width} values")
    splits = _split(tables, settings)
    description: State = {}
    if not settings.keep_wild_rows:
        wild = find_wild_rows(list(tables.values()), splits["train"])
        if len(wild):
            splits, description["wild_rows"] = _without(wild, splits), wild
    offset, scale, units = fit_scaling(tables["train"], splits["train"], settings.scaling)
    description |= {"offset": offset, "scale": scale}
    row_count = sum(map(len, tables.values()))
    for split in "validation", "test":
        if split not in tables:
            description[f"{split}_rows"] = splits[split]
    if sources.names:
        description["columns"] = np.array(sources.names)
    if sources.used_columns is not None:
        description["used_columns"] = sources.used_columns
    no_values = np.empty((row_count, 0), np.float32)
    return Dataset(no_values, shape, **splits, units=units, description=description)


def user_dataset(settings: UserData, world: World) -> Dataset:
    """The data that `settings` name, split and scaled. All ranks must call this.

    One rank of each node reads the files, into memory that the node's ranks share.
    """
    sources = world.on_all_ranks(lambda: _read_sources(settings) if world.node_rank == 0 else None)
    outline = world.from_root(lambda: _outline(sources, settings))
    offset, scale = outline.description["offset"], outline.description["scale"]
    rows = world.node_array(len(outline.rows), len(offset))

    def fill() -> None:
        if sources is None:
            return
        end = 0
        for table in sources.tables.values():
            for _, block in flat_blocks(table):
                rows[end : end + len(block)] = (block - offset) / scale
                end += len(block)

    world.on_all_ranks(fill)
    return replace(outline, rows=rows)
