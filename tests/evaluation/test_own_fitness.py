"""Users' fitness functions that are slow, parallel or unreliable."""

import numpy as np
import pytest

import hpc_coevo
from support import (
    assert_identical,
    command,
    finish,
    kill_tree,
    rank_process,
    results,
    start,
    wait_until,
    write_toml,
)

SIMULATION = """
import os, pathlib, random, time

def jittery(x):
    time.sleep(random.random() / 200)
    return x.sum()

def many(rows):
    if rows[:, :3].all(axis=1).any():
        raise ValueError("three ones")
    return rows.sum(axis=1)

def one(x):
    return many(x[None])[0]

def unreliable(x):
    fault = int("".join(map(str, x[:5])), 2)
    if fault == 1:
        raise ValueError("no licence")
    if fault == 2:
        os._exit(3)
    if fault == 3:
        time.sleep(600)
    return float("nan") if fault == 4 else x.sum()

def logged(x):
    time.sleep(0.01)
    with pathlib.Path(__file__).with_name("calls").open("a") as calls:
        calls.write(".")
    return x.sum()

def fatal(x):
    return os._exit(1) if x[:4].all() else x.sum()

def broken(x):
    return x.summ()
"""


@pytest.fixture
def experiment(tmp_path):
    (tmp_path / "sim.py").write_text(SIMULATION)

    def write(function, **changes):
        problem = {"fitness": f"sim.py:{function}", "size": 20, "goal": "max"}
        settings = {"algorithm": "daga-auto", "problem": problem, "search.budget": 150}
        return write_toml(tmp_path / "e.toml", {"variants": [settings | changes]})

    return write


def test_the_result_is_the_same_here_on_workers_and_on_ranks(tmp_path, experiment):
    path = experiment("jittery", **{"search.width": 4, "problem.target": 18})
    (here,) = hpc_coevo.run(path, tmp_path / "here")
    (on_workers,) = hpc_coevo.run(path, tmp_path / "workers", {"job.workers": 3})
    command("run", path, "--out", tmp_path / "ranks", ranks=3)
    assert_identical(here.path, on_workers.path)
    assert_identical(here.path, *results(tmp_path / "ranks"))


def test_in_a_batch_only_the_solutions_at_fault_fail(tmp_path, experiment):
    (batched,) = hpc_coevo.run(experiment("many", **{"problem.batch": True}), tmp_path)
    (single,) = hpc_coevo.run(experiment("one"), tmp_path)
    np.testing.assert_equal(batched.arrays("history"), single.arrays("history"))
    assert 0 < batched.summary["failed_evaluations"] == single.summary["failed_evaluations"] < 150


def test_failures_are_recorded_and_the_run_goes_on(tmp_path, experiment):
    changes = {
        "algorithm": "ga",
        "search.budget": 70,
        "problem.timeout_seconds": 1,
        "job.workers": 2,
    }
    (result,) = hpc_coevo.run(experiment("unreliable", **changes), tmp_path)
    reasons = "\n".join(result.arrays("failures")["reason"])
    for reason in "ValueError: no licence", "exit status 3", "time limit of 1 s", "returned NaN":
        assert reason in reasons
    assert result.summary["evaluations"] == 70
    assert result.summary["best_fitness"] == result.solution.sum()


def test_a_function_that_always_fails_stops_early_with_its_own_traceback(tmp_path, experiment):
    done = command(
        "run", experiment("broken", **{"search.budget": 10**9}), "--out", tmp_path, status=1
    )
    assert "the first 50 evaluations all failed" in done.stderr
    assert "return x.summ()" in done.stderr and "hpc_coevo" not in done.stderr


def test_by_default_a_crash_costs_one_evaluation(tmp_path, experiment):
    (result,) = hpc_coevo.run(
        experiment("fatal", algorithm="ga", **{"search.budget": 30}), tmp_path
    )
    assert 0 < result.summary["failed_evaluations"] < result.summary["evaluations"] == 30


def test_a_frozen_evaluating_rank_ends_the_job(tmp_path, experiment):
    limits = {"search.budget": 10**6, "problem.timeout_seconds": 1, "job.stall_seconds": 3}
    job = start("run", experiment("logged", **limits), "--out", tmp_path, ranks=2)
    wait_until((tmp_path / "calls").exists)
    rank_process(job, 1).suspend()
    assert finish(job, 60).returncode != 0
    assert "frozen" in hpc_coevo.status(tmp_path)[0].detail


def test_a_forgotten_return_is_named():
    def forgetful(x):
        x.sum()

    with pytest.raises(hpc_coevo.RunsFailed, match=r"forgetful.* returned None"):
        hpc_coevo.optimise(forgetful, size=20, goal="max")


def test_the_goal_must_be_stated():
    with pytest.raises(hpc_coevo.UserError, match=r"problem\.goal must be given"):
        hpc_coevo.optimise(sum, size=5)


def test_a_resumed_run_does_not_pay_again(tmp_path, experiment):
    path, calls = experiment("logged", algorithm="ga"), tmp_path / "calls"
    job = start("run", path, "--out", tmp_path)
    wait_until(lambda: calls.exists() and calls.stat().st_size > 40)
    kill_tree(job)
    assert not results(tmp_path)
    (resumed,) = hpc_coevo.run(path, tmp_path)
    assert 150 <= calls.stat().st_size <= 151
    assert_identical(resumed.path, hpc_coevo.run(path, tmp_path / "plain")[0].path)


def test_bits_arrive_as_integers_that_do_not_wrap_around():
    best = hpc_coevo.optimise(lambda x: sum(2 * x - 1), size=300, goal="min", target=-300)
    assert best.solved and not best.solution.any()
