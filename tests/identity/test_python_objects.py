"""Callables that are handed over from Python are known by all that they can reach."""

import concurrent.futures
import functools
import importlib
import multiprocessing
import os
import sqlite3
import sys
import threading

import ioh
import numpy as np
import pydantic
import pytest
import scipy.spatial
import torch
from hypothesis import given
from hypothesis import strategies as st
from pydantic import create_model

import hpc_coevo
from hpc_coevo import methods
from hpc_coevo.config.experiment import load_experiment
from hpc_coevo.search.ga import Ga, GaSettings
from support import command, results

pytestmark = pytest.mark.filterwarnings("ignore:note")

SMALL = {"algorithm": "ga", "size": 4, "goal": "max", "budget": 3}


def id_of(fitness):
    return load_experiment({"algorithm": "ga", "problem.fitness": fitness}).runs[0].id


SCRIPT = """
import sys, hpc_coevo, sim
{setup}
best = hpc_coevo.optimise({fitness}, algorithm="ga", size=4, goal="max", budget=3, out="out")
print(best.fitness)
"""
SIM = """
import pathlib
GAIN = {}
def score(x):
    return GAIN * int(pathlib.Path(__file__).with_name("factor").read_text())
"""


def test_a_module_behind_a_lambda_counts_on_disk_and_in_memory(tmp_path):
    def answer(gain, factor, setup="", fitness="lambda x: sim.score(x)"):
        (tmp_path / "sim.py").write_text(SIM.format(gain))
        (tmp_path / "factor").write_text(str(factor))
        (tmp_path / "go.py").write_text(SCRIPT.format(setup=setup, fitness=fitness))
        done = command("-B", "go.py", program=[sys.executable], cwd=tmp_path)
        return float(done.stdout), len(results(tmp_path / "out"))

    assert answer(1, 1) == answer(1, 1, "# a comment") == (1, 1)
    assert answer(2, 1) == (2, 2)
    assert answer(2, 5) == (10, 3)
    assert answer(2, 5, "sim.GAIN = 3") == (15, 4)
    assert answer(2, 5, "sim.GAIN = 4", "lambda x: sim.score(x), workers=2") == (20, 5)


def test_data_that_is_kept_in_memory_is_never_passed_off_as_the_new_file(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "keeper.py").write_text(
        "kept = None\ndef gain():\n    global kept\n"
        "    return (kept := kept or int(open(__file__ + '.txt').read()))"
    )
    (tmp_path / "keeper.py.txt").write_text("1")
    keeper = importlib.import_module("keeper")
    arguments = {"fitness": lambda x: keeper.gain(), "out": tmp_path / "out", **SMALL}
    assert hpc_coevo.optimise(**arguments).fitness == 1
    (tmp_path / "keeper.py.txt").write_text("2")
    with pytest.raises(hpc_coevo.RunsFailed, match=r"keeper\.py\.txt has changed"):
        hpc_coevo.optimise(**arguments)
    keeper.kept = None
    assert hpc_coevo.optimise(**arguments).fitness == 2


def by_dictionary(read):
    loaded = {}

    def load(name):
        if name not in loaded:
            loaded[name] = read(name)
        return loaded[name]

    return load


def read_gain(name):
    with open(os.path.join("in", name + ".txt")) as file:
        return int(file.read())


def fitness_from(load):
    return lambda x: load("gain")


@pytest.fixture
def gain_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    return tmp_path / "in/gain.txt"


@pytest.mark.parametrize("remembering", [functools.cache, by_dictionary])
def test_a_file_that_was_loaded_before_the_run_counts(gain_file, remembering):
    for gain in 1, 2, 2:
        gain_file.write_text(str(gain))
        fitness = fitness_from(remembering(read_gain))
        assert fitness(None) == hpc_coevo.optimise(fitness, out="out", **SMALL).fitness == gain
        assert len(results(gain_file.parent.parent / "out")) == gain


def test_a_function_that_reads_afresh_needs_no_restart(gain_file):
    for gain, workers in (1, 1), (2, 2):
        gain_file.write_text(str(gain))
        fitness = fitness_from(read_gain)
        assert hpc_coevo.optimise(fitness, out="out", workers=workers, **SMALL).fitness == gain

    def total(x):
        return sum(read_gain(name.removesuffix(".txt")) for name in os.listdir("in"))

    for gain in 3, 4:
        next(gain_file.parent.iterdir()).unlink()
        gain_file.with_stem(str(gain)).write_text(str(gain))
        assert hpc_coevo.optimise(total, out="out", **SMALL).fitness == gain


def test_a_module_that_was_edited_but_not_reloaded_is_not_passed_off_as_the_new_one(tmp_path):
    (tmp_path / "late.py").write_text("GAIN = 1")
    (tmp_path / "go.py").write_text(
        "import hpc_coevo\ndef score(x):\n    import late\n    return late.GAIN\n"
        "for _ in range(2):\n"
        f"    print(hpc_coevo.optimise(score, out='out', **{SMALL}).fitness)\n"
        "    open('late.py', 'w').write('GAIN = 22')"
    )
    for expected in ["1.0", "1.0"], ["22.0", "22.0"]:
        done = command("-B", "go.py", program=[sys.executable], cwd=tmp_path)
        assert done.stdout.split() == expected


class Parameters:
    def __init__(self):
        self.values, self.loads = {}, []

    def set(self, key, value):
        self.values[key] = value
        return self

    def get(self, key):
        return self.values.get(key)

    def add(self, load):
        self.loads.append(load)
        return self


def with_a_model(gain):
    class Model(pydantic.BaseModel):
        gain: float

    return Model(gain=gain)


def with_a_database(gain):
    connection = sqlite3.connect(":memory:")
    connection.execute(f"create table gains as select {gain}")
    return connection


HOLDERS = {
    "a table of parameters": lambda gain: Parameters().set(0.5, gain),
    "a list of loads": lambda gain: Parameters().add(gain),
    "a named partial": lambda gain: functools.update_wrapper(functools.partial(max, gain), max),
    "a shared value": lambda gain: multiprocessing.Value("d", gain),
    "a shared array": lambda gain: multiprocessing.RawArray("d", [gain]),
    "a pool": lambda gain: concurrent.futures.ProcessPoolExecutor(1, None, abs, (gain,)),
    "a pydantic model": with_a_model,
    "a tree": lambda gain: scipy.spatial.KDTree([[gain], [0]]),
    "long doubles": lambda gain: np.ones(3, np.longdouble) * gain,
    "a database": with_a_database,
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_what_a_captured_object_holds_counts(holder):
    def capturing(held):
        return id_of(lambda x: held.loads)

    make = HOLDERS[holder]
    assert capturing(make(1)) == capturing(make(1)) != capturing(make(2))


def test_a_note_says_why_a_callable_is_never_reused(tmp_path):
    numbers = (number for number in range(9))
    with pytest.warns(UserWarning, match="cannot be looked into .*generator"):
        hpc_coevo.optimise(lambda x: next(numbers), out=tmp_path, **SMALL)


class Surrogate(torch.nn.Linear):
    _sign = 1

    def forward(self, x):
        return self._sign * super().forward(torch.tensor(x).float())


def test_the_weights_of_a_module_that_is_the_fitness_count(tmp_path):
    module = Surrogate(20, 1, bias=False)
    for weight, sign in (1, 1), (-1, 1), (-1, -1):
        module.weight.data[:], module._sign = weight, sign
        best = hpc_coevo.optimise(module, size=20, goal="max", budget=500, out=tmp_path)
        assert best.fitness == module(best.solution).item() == max(0, 20 * weight * sign)


def test_an_encoders_drawn_weights_do_not_count_but_its_hooks_do():
    def planned(encoder):
        model = {"encoder": encoder, "decoder": torch.nn.Linear(2, 5)}
        return load_experiment({"algorithm": "lipi-ae", "model": model}).runs[0].id

    hooked = torch.nn.Linear(5, 2)
    hooked.weight.register_hook(torch.zeros_like)
    assert (
        planned(torch.nn.Linear(5, 2)) == planned(torch.nn.Linear(5, 2).eval()) != planned(hooked)
    )


def test_what_ioh_hides_counts(tmp_path):
    def best(gain):
        def function(x):
            return float(gain)

        problem = ioh.wrap_problem(function, "f", ioh.ProblemClass.REAL, dimension=2, lb=0, ub=1)
        found = hpc_coevo.optimise(problem, algorithm="ga", budget=3, out=tmp_path)
        return found.fitness, problem.state.evaluations

    assert [best(1), best(2), best(1)] == [(1, 3), (2, 3), (1, 0)]
    plain, rugged = (ioh.problem.WModelOneMax(1, 12, 0, 0, 0, gamma) for gamma in (0, 30))
    assert id_of(plain) != id_of(rugged)


def with_a_dictionary(gain):
    memo = {}

    def fitness(x):
        if (key := x.tobytes()) not in memo:
            memo[key] = gain * x.sum()
        return memo[key]

    return lambda x: fitness(x)


def with_a_default(gain):
    def fitness(x, memo={}):  # noqa: B006
        return memo.setdefault(tuple(x), gain * x.sum())

    return fitness


def with_functools(gain):
    cached = functools.cache(lambda key: gain * sum(key))
    return lambda x: cached(tuple(x))


class WithAnAttribute:
    def __init__(self, gain):
        self.gain, self.memo, self.calls, self.lock = gain, {}, [], threading.Lock()

    def __call__(self, x):
        self.calls.append(x)
        try:
            return self.memo[str(x)]
        except KeyError:
            self.memo[str(x)] = self.gain * x.sum()
        return self.memo[str(x)]


@pytest.mark.parametrize(
    "make", [with_a_dictionary, with_a_default, with_functools, WithAnAttribute]
)
def test_memoising_changes_no_id(make):
    fitness = make(1)
    before = id_of(fitness)
    fitness(np.ones(3))
    assert id_of(fitness) == before != id_of(make(2))


def test_a_table_that_is_both_written_and_used_still_counts_but_a_run_is_no_edit(tmp_path):
    state = {"gain": 1, "calls": 0}

    def fitness(x):
        state["calls"] += 1
        return state["gain"]

    assert [hpc_coevo.optimise(fitness, out=tmp_path, **SMALL).fitness for _ in range(2)] == [1, 1]
    assert state["calls"] == 3
    state["gain"] = 2
    assert hpc_coevo.optimise(fitness, out=tmp_path, **SMALL).fitness == 2


VALUES = st.recursive(
    st.one_of(st.integers(), st.floats(allow_nan=False), st.text(max_size=3), st.none()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
)


@given(VALUES, VALUES)
def test_captured_values_count_by_what_they_are_and_not_by_which_object(one, other):
    def capturing(*values):
        return id_of(lambda x: len(values))

    assert capturing(one, one) == capturing(one, eval(repr(one), {"inf": np.inf}))
    assert (capturing(one) == capturing(other)) == (repr(one) == repr(other))


def test_a_new_setting_counts_only_when_it_is_set_and_a_revision_always(monkeypatch):
    def planned(**more):
        methods._built_in_method.cache_clear()
        (run,) = load_experiment({"algorithm": "ga", "problem.name": "hiff"} | more).runs
        return run.id, run.settings.recorded_tables()

    before = planned()
    with monkeypatch.context() as release:
        later = create_model("Later", __base__=GaSettings, elites=(int, 0))
        release.setattr(Ga, "search_settings", lambda real: later)
        assert planned() == planned(**{"search.elites": 0}) == before
        assert planned(**{"search.elites": 1})[0] != before[0]
        release.setattr(Ga, "revision", 2, raising=False)
        assert planned()[0] != before[0]
    assert planned() == before
