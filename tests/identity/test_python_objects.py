"""Callables that are handed over from Python are known by all that they can reach."""

import functools
import importlib
import sys
import threading

import ioh
import numpy as np
import pytest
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
        "import functools\n@functools.cache\ndef gain(): return int(open(__file__ + '.txt').read())"
    )
    (tmp_path / "keeper.py.txt").write_text("1")
    keeper = importlib.import_module("keeper")
    arguments = {"fitness": lambda x: keeper.gain(), "out": tmp_path / "out", **SMALL}
    assert hpc_coevo.optimise(**arguments).fitness == 1
    (tmp_path / "keeper.py.txt").write_text("2")
    with pytest.raises(hpc_coevo.RunsFailed, match=r"keeper\.py\.txt has changed"):
        hpc_coevo.optimise(**arguments)
    keeper.gain.cache_clear()
    assert hpc_coevo.optimise(**arguments).fitness == 2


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
