import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpc_coevo.config.experiment import load_experiment, parse_override
from hpc_coevo.config.resolver import known_keys
from hpc_coevo.config.site import load_site
from hpc_coevo.errors import UserError
from support import ROOT, command, write_toml

RING = {"algorithm": "lipi-ae"}
HIFF = {"algorithm": "daga", "problem.name": "hiff"}


def ids(source, overrides=None):
    return [run.id for run in load_experiment(source, overrides).runs]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (RING | {"ring.cels": 3}, "unknown setting ring.cels; did you mean ring.cells?"),
        (RING | {"cells": 3}, "did you mean ring.cells?"),
        (RING | {"ring.seed": 3}, "did you mean seed?"),
        (RING | {"sweep": {"ring.radios": [1]}}, "did you mean ring.radius?"),
        (RING | {"sweep": {"ring.radius": []}}, "at least one value"),
        (RING | {"ring.cells": 0}, "ring.cells cannot be 0"),
        (RING | {"ring.cells": True}, "ring.cells cannot be True"),
        (RING | {"ring.cells": 10**6}, "less than or equal to 4096"),
        (RING | {"ring.offspring": 4}, "cannot exceed a neighbourhood's 3 cells"),
        (RING | {"ring.exchange": "lazy"}, "'sync' or 'async'"),
        (RING | {"training.learning_rate": float("nan")}, "finite"),
        (RING | {"data.source": "absent.npy"}, "there is no file"),
        (RING | {"model.encoder": "nets.Encoder"}, "file.py:name"),
        (RING | {"trials": 10**9}, "more than 200,000 runs"),
        ({}, "algorithm must be given"),
        (HIFF | {"problem.name": "hif"}, "did you mean hiff?"),
        (HIFF | {"problem.size": 100}, "power of two"),
        (
            HIFF
            | {"problem.name": "knapsack", "problem.file": "mknap1.txt", "problem.folder": "."},
            "brunel",
        ),
        (HIFF | {"transfer.earlier": [{"name": "hiff", "sise": 4}]}, "no use for sise"),
    ],
)
def test_mistakes_are_named(settings, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError) as error:
        load_experiment(settings)
    assert message in str(error.value)


VALUES = st.recursive(
    st.one_of(st.booleans(), st.integers(-2, 40), st.floats(), st.text("ab.:/ ", max_size=4)),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("name"), inner),
)


@given(
    st.sampled_from([RING, HIFF]),
    st.dictionaries(st.sampled_from(sorted(known_keys())), VALUES, max_size=2),
)
def test_any_value_is_accepted_or_refused_with_a_message(base, changes):
    try:
        assert load_experiment(base, changes).runs
    except UserError as error:
        assert "\n" not in str(error)


def test_a_sweep_skips_keys_that_a_variant_does_not_use():
    variants = [{"algorithm": "lipi-ae"}, {"algorithm": "canonical-ae"}]
    experiment = load_experiment(
        {"trials": 2, "sweep": {"ring.cells": [5, 10]}, "variants": variants}
    )
    labels = ["lipi-ae ring.cells=5", "lipi-ae ring.cells=10", "canonical-ae"]
    assert [run.label for run in experiment.runs[::2]] == labels
    assert len({run.id for run in experiment.runs}) == 6
    assert experiment.unused == []
    assert load_experiment(RING | {"model.noise": 0.1}).unused == ["model.noise"]


def test_an_override_beats_sweeps_and_variants():
    table = RING | {"sweep": {"ring.cells": [5, 10]}, "variants": [{"ring": {"cells": 7}}, {}]}
    assert [run.settings.cells for run in load_experiment(table).runs] == [7, 5, 10]
    assert ids(table, {"ring.cells": 3}) == ids(RING | {"ring.cells": 3})


def test_ids_follow_what_decides_the_result_and_nothing_else():
    same = {"name": "x", "trials": 3, "job.checkpoint_seconds": 1, "training.generations": 4e2}
    assert ids(RING | same)[:1] == ids(RING) == ["4959c35412d9db44"]  # stable across releases
    assert len({*ids(RING), *ids(RING | {"seed": 2}), *ids(RING | {"ring.radius": 2})}) == 3


def test_ids_follow_the_content_of_data_and_of_imported_code(tmp_path):
    def planned(folder, value=1, helper="GAIN = 1"):
        (tmp_path / folder / "tools").mkdir(parents=True, exist_ok=True)
        np.save(tmp_path / folder / "x.npy", [[value]])
        (tmp_path / folder / "nets.py").write_text("from tools import gain\nE = D = gain.GAIN")
        (tmp_path / folder / "tools/__init__.py").write_text("")
        (tmp_path / folder / "tools/gain.py").write_text("from .inner import GAIN")
        (tmp_path / folder / "tools/inner.py").write_text(helper)
        inputs = {
            "data.source": "x.npy",
            "model.encoder": "nets.py:E",
            "model.decoder": "nets.py:D",
        }
        return load_experiment(write_toml(tmp_path / folder / "e.toml", RING | inputs)).runs[0]

    first = planned("a")
    assert first.id == planned("b").id != planned("b", value=2).id
    edited = planned("a", helper="GAIN = 2")
    assert edited.id != first.id
    loaded = [run.settings.model.encoder.load_object() for run in (first, edited, first)]
    assert loaded == [1, 2, 1]


SCRIPT = """
from hpc_coevo.config.experiment import load_experiment
WORDS = {"a", "b", "c", "d", "e"}
class Score:
    def __call__(self, x):
        return len(WORDS) + GAIN * isinstance(self, Score)
print(load_experiment({"algorithm": "ga", "problem.fitness": Score()}).runs[0].id)
"""


def test_a_users_class_has_one_id_in_every_process():
    def planned(opening):
        return command("-c", opening + SCRIPT, program=[sys.executable]).stdout

    assert planned("GAIN = 1") == planned("\n\nGAIN = 1") != planned("GAIN = 2")


def test_ids_follow_what_a_callable_has_captured():
    def planned(gain):
        return ids({"algorithm": "ga", "problem.fitness": lambda x: gain * x.sum()})

    assert planned(1) == planned(1) != planned(2)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a=1e-3", 1e-3),
        ("a=[1, 2]", [1, 2]),
        ("a=best", "best"),
        ("a=x.h5:/d", "x.h5:/d"),
        ("name=5", "5"),
    ],
)
def test_overrides_are_toml_or_text(text, value):
    assert parse_override(text)[1] == value


@pytest.mark.parametrize(
    ("written", "minutes"),
    [(90, 90), ("90", 90), ("1:30", 2), ("1:30:00", 90), ("1-2", 1560), ("1-0:5", 1445)],
)
def test_time_limits_are_read_as_slurm_reads_them(written, minutes):
    assert load_site({"time": written}).time == minutes


@pytest.mark.parametrize(
    "site",
    [
        {"time": 0},
        {"time": "00:00:00"},
        {"account": "a\nrm x"},
        {"sbatch": {"array": "1"}},
        {"acount": "a"},
    ],
)
def test_bad_site_profiles_are_refused(site):
    with pytest.raises(UserError, match=next(iter(site))):
        load_site(site)


@pytest.mark.parametrize("path", sorted(ROOT.glob("slurm/*.toml")), ids=lambda path: path.name)
def test_the_shipped_site_profiles_load(path):
    assert load_site(path).partition


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/**/*.toml")), ids=lambda path: path.name)
def test_the_shipped_experiments_load(path, request):
    if "file =" in path.read_text():
        request.getfixturevalue("instances")
    assert load_experiment(path).unused == []
