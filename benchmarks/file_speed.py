"""Reading a large CSV file, against `pandas.read_csv` with its defaults."""

import functools
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import milliseconds, side_by_side, table
from hpc_coevo.config.autoencoders import UserData
from hpc_coevo.data.delimited import read_delimited

ROWS = 200_000
COLUMNS = 50


def _files():
    """For each kind of file: its name, its values, and the options that write and read it."""
    rng = np.random.default_rng(0)
    reals = pd.DataFrame(rng.normal(size=(ROWS, COLUMNS)))
    yield "17 digits", reals, {}
    yield "4 decimals", reals.round(4), {}
    yield "4 decimals, semicolons and decimal commas", reals.round(4), {"sep": ";", "decimal": ","}
    whole = pd.DataFrame(rng.integers(256, size=(ROWS, COLUMNS)))
    yield "Whole numbers to 255", whole, {}
    mixed = pd.concat([reals.round(4).iloc[:, ::2], whole.iloc[:, 1::2]], axis=1)
    yield "Half 4 decimals, half whole numbers", mixed, {}


def _compared(path):
    for name, values, options in _files():
        values.add_prefix("x").to_csv(path, index=False, **options)
        # We are told nothing about the file; pandas is told its separator and decimal mark.
        ours = functools.partial(read_delimited, path, UserData(source=path))
        theirs = functools.partial(pd.read_csv, path, **options)
        if not np.array_equal(ours().rows, values):
            raise SystemExit(f"{name}: the values were not read exactly")
        our_seconds, their_seconds = side_by_side(ours, theirs)
        ratio = f"{our_seconds / their_seconds:.2f}"
        yield name, milliseconds(our_seconds), milliseconds(their_seconds), ratio


def read_csv():
    with tempfile.TemporaryDirectory() as folder:
        table(
            f"Reading a CSV file of {ROWS:,} x {COLUMNS}, with pandas {pd.__version__}",
            ["Values", "hpc-coevo (ms)", "pandas.read_csv (ms)", "Ratio"],
            _compared(Path(folder, "table.csv")),
        )
