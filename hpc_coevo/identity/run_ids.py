"""A run's id: a digest of everything that is known beforehand to decide its result."""

from collections.abc import Mapping
from typing import Any

from hpc_coevo.identity.digests import short_digest

# The first release put these settings into every id, even at their defaults. Never add to this:
# any other setting counts only when it differs from its default, so that adding one keeps ids.
_ALWAYS_IN_IDS = {
    "data": "source dimensions clusters rows_per_cluster flip validation_fraction test_fraction "
    "split_seed scaling ignore",
    "model": "kind architecture hidden latent activation",
    "ring": "cells radius exchange topology data_share solution_concept tournament offspring",
    "training": "generations batch_size loss engine device learning_rate optimiser "
    "mutation_probability mutation_deviation",
    "problem": "size shuffled shifted pattern instance constraints batch noisy",
    "search": "budget stop_at_target population top_fraction epochs learning_rate corruption "
    "hidden window tournament batch_size weight_decay noise crossover width",
}
_ALWAYS_COUNTED = {table: frozenset(keys.split()) for table, keys in _ALWAYS_IN_IDS.items()}


def counts_in_id(table: str, key: str, is_default: bool) -> bool:
    return not is_default or key in _ALWAYS_COUNTED.get(table, ())


def settings_id(deciding: Mapping[str, Any], revision: int) -> str:
    """What all trials with these settings share. Results from before revisions have revision 1."""
    return short_digest(deciding if revision == 1 else {**deciding, "revision": revision})


def run_id(of_settings: str, trial: int) -> str:
    return short_digest(of_settings, trial)


def next_run_id(taken: str) -> str:
    """The id to try when `taken` belongs to the same run on other contents of the files it used."""
    return short_digest(taken, "next")
