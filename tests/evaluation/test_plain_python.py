"""The user's code runs as it does in plain Python, and nothing that we have spoilt is kept."""

import errno
import itertools
import os
import random
import signal
import subprocess
import sys
import time

import ioh
import numpy as np
import psutil
import pytest
import torch

import hpc_coevo
from hpc_coevo import ioh_adapter
from support import command, finish, start, wait_until, write_toml

pytestmark = pytest.mark.filterwarnings("ignore:note")

SIMULATION = """
import atexit, concurrent.futures, multiprocessing, os, pathlib, random, signal, subprocess, time
import numpy as np
HERE = pathlib.Path(__file__).parent

def square(v):
    return float(v * v)

def pooled(x):
    with multiprocessing.Pool(2) as pool:
        return sum(pool.map(square, x))

def spawned(x):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return sum(pool.map(square, x))

def with_joblib(x):
    from joblib import Parallel, delayed
    return sum(Parallel(2)(delayed(square)(v) for v in x))

def reads_stdin(x):
    subprocess.run(["sh", "-c", "read answer; true"])
    return float(x @ x)

def ends_a_child(x):
    (child := multiprocessing.Process(target=time.sleep, args=[600])).start()
    child.terminate()
    child.join()
    return float(x @ x) if child.exitcode == -signal.SIGTERM else None

def with_an_alarm(x):
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.001)
    try:
        time.sleep(600)
    except KeyboardInterrupt:
        return float(x @ x)

kept_pool = None
def killed_with_a_pool(x):
    global kept_pool
    kept_pool = kept_pool or concurrent.futures.ProcessPoolExecutor(1)
    value = kept_pool.submit(square, 2).result()
    if x.tobytes() == (HERE / "doomed").read_bytes():
        os.kill(os.getpid(), signal.SIGKILL)
    return value

buffered = open(HERE / "buffered", "a")
def buffers(x):
    return buffered.write(".")

def solver(x):
    script = f"for i in 1 2 3 4; do echo 25; [ -e {HERE}/slow ] && exec sleep 600; done"
    output = subprocess.run(["sh", "-c", script], capture_output=True).stdout
    (HERE / "calls").open("a").write(".")
    return sum(map(int, output.split())) + x.sum()

DRAWN_AT_IMPORT = np.random.rand()
def draws(x):
    import torch
    values = DRAWN_AT_IMPORT, random.random(), np.random.rand(), torch.rand(1).item()
    with (HERE / "draws").open("a") as log:
        log.write(f"{values[1]}\\n{values[2]}\\n{values[3]}\\n")
    return sum(values)
"""


@pytest.fixture
def experiment(tmp_path):
    (tmp_path / "sim.py").write_text(SIMULATION)

    def write(function, **changes):
        problem = {"fitness": f"sim.py:{function}", "size": 3, "goal": "min", "bounds": [0, 1]}
        settings = {"algorithm": "ga", "problem": problem, "search.budget": 3}
        return write_toml(tmp_path / "e.toml", {"variants": [settings | changes]})

    return write


@pytest.mark.parametrize("isolate", [True, False])
@pytest.mark.parametrize(
    "function", ["pooled", "spawned", "with_joblib", "reads_stdin", "ends_a_child", "with_an_alarm"]
)
def test_children_signals_and_stdin_work(tmp_path, experiment, function, isolate):
    command("run", experiment(function, **{"job.isolate": isolate}), "--out", tmp_path)
    result = hpc_coevo.load_result(next(tmp_path.glob("runs/*.h5")))
    assert result.summary["failed_evaluations"] == 0
    assert result.summary["best_fitness"] == pytest.approx(result.solution @ result.solution)


def test_a_scripts_own_functions_can_go_to_a_pool_inside_a_worker(tmp_path):
    call = "print(hpc_coevo.optimise(pooled, size=2, goal='max', budget=4, workers=2).fitness)"
    (tmp_path / "go.py").write_text(f"{SIMULATION}\nimport hpc_coevo\n{call}")
    assert float(command("go.py", program=[sys.executable], cwd=tmp_path).stdout) == 2


def test_a_killed_worker_with_a_pool_costs_one_evaluation(tmp_path, experiment):
    first = hpc_coevo.optimiser("ga", size=3, goal="min", bounds=[0, 1]).ask()[1]
    (tmp_path / "doomed").write_bytes(first.tobytes())
    (result,) = hpc_coevo.run(experiment("killed_with_a_pool"), tmp_path)
    assert result.arrays("failures")["evaluation"].tolist() == [2]
    assert "SIGKILL" in result.arrays("failures")["reason"][0]


def test_a_worker_flushes_the_users_files(tmp_path, experiment):
    hpc_coevo.run(experiment("buffers"), tmp_path)
    assert (tmp_path / "buffered").read_text() == "..."


@pytest.mark.parametrize("isolate", [True, False])
@pytest.mark.parametrize("budget", [1, 60])
def test_a_solver_that_the_stop_reaches_first_is_evaluated_again(
    tmp_path, experiment, budget, isolate
):
    changes = {"algorithm": "one-plus-one-es", "search.budget": budget, "job.isolate": isolate}
    path = experiment("solver", **changes, **{"job.checkpoint_seconds": 0.01})
    (tmp_path / "slow").touch()
    job = start("run", path, "--out", tmp_path)
    family = psutil.Process(job.pid)
    (solver,) = wait_until(lambda: [p for p in family.children(True) if p.name() == "sleep"])
    time.sleep(0.5)
    solver.terminate()
    wait_until((tmp_path / "calls").exists)  # its partial sum has been returned
    time.sleep(0.1)
    job.terminate()
    assert finish(job).returncode == 75
    (tmp_path / "slow").unlink()
    assert hpc_coevo.run(path, tmp_path)[0].summary["best_fitness"] >= 100


@pytest.mark.parametrize(
    ("algorithm", "budget", "pause"), [("daga-auto", 2000, 0), ("ga", 2000, 0), ("ga", 30, 0.003)]
)
def test_a_broken_environment_stops_the_run_with_its_budget_unspent(
    tmp_path, algorithm, budget, pause
):
    def fitness(x):
        time.sleep(pause)
        if len(os.environ.setdefault("SCRATCH_USED", "")) >= int(os.environ["SCRATCH_ROOM"]):
            raise OSError("no space left")
        os.environ["SCRATCH_USED"] += "."
        return x.sum()

    problem = {"fitness": fitness, "size": 40, "goal": "max"}
    settings = {"algorithm": algorithm, "problem": problem, "search.budget": budget}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SCRATCH_USED", "")
        patch.setenv("SCRATCH_ROOM", "5")
        with pytest.raises(hpc_coevo.RunsFailed, match=r"(?s)in a row failed.*no space left"):
            hpc_coevo.run(settings | {"job.checkpoint_seconds": 1e-6}, tmp_path)
        assert hpc_coevo.status(tmp_path)[0].state == "failed"
        patch.setenv("SCRATCH_ROOM", "99999")
        summary = hpc_coevo.run(settings, tmp_path)[0].summary
        assert (summary["evaluations"], summary["failed_evaluations"]) == (budget, 0)
        assert (
            not pause or len(os.environ["SCRATCH_USED"]) == budget
        )  # slow ones are not paid for twice


def test_a_full_disk_stops_a_function_that_remembers_its_answers():
    memo = {}

    def fitness(x):
        if x.tobytes() not in memo and len(memo) == 5:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return memo.setdefault(x.tobytes(), x.sum())

    with pytest.raises(hpc_coevo.RunsFailed, match="50 evaluations in a row failed"):
        hpc_coevo.optimise(fitness, algorithm="ga", size=40, goal="max", budget=300)


def stopped_and_resumed(folder, script):
    """Signal a script's whole group once it has made `mark`, as Slurm does, and run it again."""
    call = "optimise(score, algorithm='random', size=9, goal='min', budget=4, out='out')"
    (folder / "go.py").write_text(
        f"{SIMULATION}{script}\nimport hpc_coevo\nprint(hpc_coevo.{call}.fitness)"
    )
    job = subprocess.Popen([sys.executable, "go.py"], cwd=folder, start_new_session=True)
    try:
        wait_until((folder / "mark").exists)
        os.killpg(job.pid, signal.SIGTERM)
        assert job.wait(30) != 0
    finally:
        job.kill()
    return command("go.py", program=[sys.executable], cwd=folder)


def test_a_stop_does_not_wait_for_a_pool_that_it_has_ended(tmp_path):
    script = """
def work(_):
    subprocess.run(["sh", "-c", "[ -e mark ] || { touch mark; sleep 600; }"])
    return 100
def score(x):
    with multiprocessing.Pool(1) as pool:
        return sum(pool.map(work, [0]))
"""
    assert float(stopped_and_resumed(tmp_path, script).stdout) == 100


def test_a_solver_that_was_started_before_the_run_leaves_no_partial_sum(tmp_path):
    script = """
SERVER = "while read go; do echo 7; [ -e mark ] || { touch mark; sleep 600; }; echo 93; done"
server = subprocess.Popen(["sh", "-c", SERVER], stdin=-1, stdout=-1, text=True, bufsize=1)
orders, answers = server.stdin, server.stdout
def score(x):
    orders.write("go\\n")
    return sum(float(answers.readline() or 0) for _ in range(2))
"""
    assert float(stopped_and_resumed(tmp_path, script).stdout) == 100


def test_an_output_that_a_stopped_solver_has_rewritten_costs_no_checkpoint(tmp_path):
    (tmp_path / "s.sh").write_text("echo $$ > $1; [ $1 = 2.out ] && mkdir mark && sleep 600; true")
    (tmp_path / "2.out").write_text("of an earlier run")
    (tmp_path / "sim.py").write_text(
        "import itertools, subprocess\ncalls = itertools.count()\n"
        "def score(x): return subprocess.call(['sh', 's.sh', f'{next(calls)}.out'])"
    )
    problem = {"fitness": "sim.py:score", "size": 9, "goal": "max"}
    path = write_toml(
        tmp_path / "e.toml", {"algorithm": "ga", "problem": problem, "search.budget": 4}
    )
    job = start("run", path, "--out", "out", cwd=tmp_path)
    wait_until((tmp_path / "mark").exists)
    job.terminate()
    assert finish(job).returncode == 75
    assert "start again" not in command("run", path, "--out", "out", cwd=tmp_path).stdout


def test_a_streak_that_is_the_solutions_own_fault_does_not_stop_the_run():
    (lucky, *_) = hpc_coevo.optimiser("ga", size=40, goal="max").ask()
    arguments = {"algorithm": "ga", "size": 40, "goal": "max", "budget": 300}
    best = hpc_coevo.optimise(lambda x: 1 if (x == lucky).all() else np.nan, **arguments)
    assert (best.fitness, best.evaluations) == (1, 300)


def raising(message):
    raise ValueError(message)


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (lambda: raising("a\0b"), r"a\0b"),
        (lambda: raising("a\udc80b"), r"a\udc80b"),
        (lambda: np.ma.masked, "returned NaN"),
        (lambda: np.ma.masked_array([0.0], [True]), "returned NaN"),
        (lambda: np.complex64(1j), "a complex number"),
        (lambda: (0, 0), "shape (2,) for one solution"),
        (lambda: sys.exit(0), "SystemExit"),
    ],
)
def test_what_is_no_fitness_is_one_failed_evaluation(tmp_path, bad, reason):
    problem = {"fitness": lambda x: (5.0,) if x[0] else bad(), "size": 9, "goal": "min"}
    (result,) = hpc_coevo.run({"algorithm": "ga", "problem": problem, "search.budget": 9}, tmp_path)
    assert result.summary["best_fitness"] == 5
    assert reason in result.arrays("failures")["reason"][0]


def test_masked_rows_of_a_batch_fail_and_bounds_may_be_an_array():
    def fitness(rows):
        return np.ma.masked_less(rows[:, 0], 1.5)

    box = np.array([[1, 2], [3, 4]])
    best = hpc_coevo.optimise(fitness, bounds=box, goal="min", batch=True, budget=np.int64(99))
    assert 1.5 <= best.fitness < 2 and 3 <= best.solution[1] <= 4


@pytest.mark.parametrize("name", ["run", "check"])
def test_exiting_on_import_is_a_message(tmp_path, experiment, name):
    path = experiment("square")
    (tmp_path / "sim.py").write_text("import sys\nsquare = sys.exit(0)")
    assert "sim.py called sys.exit(0)" in command(name, path, cwd=tmp_path, status=2).stderr


def test_draws_follow_the_seed_wherever_they_are_made(tmp_path, experiment):
    def drawn(out, **overrides):
        (tmp_path / "draws").write_text("")
        (result,) = hpc_coevo.run(experiment("draws", **{"search.budget": 8}), out, overrides)
        return result.summary["best_fitness"], sorted((tmp_path / "draws").read_text().split())

    states = random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()
    here = drawn(tmp_path / "here", **{"job.isolate": False})
    np.testing.assert_equal(
        (random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()), states
    )
    assert len(set(here[1])) == 24
    assert drawn(tmp_path / "workers", **{"job.workers": 2}) == here
    assert not set(drawn(tmp_path / "other", seed=2, **{"job.isolate": False})[1]) & set(here[1])


def test_a_quick_function_that_draws_only_late_is_seeded_too(monkeypatch):
    def best():
        np.random.seed(None)
        fitness = lambda x: x.sum() + (np.random.rand() if x.sum() > 45 else 0)  # noqa: E731
        return hpc_coevo.optimise(fitness, algorithm="ga", size=50, goal="max", budget=9000).fitness

    skipping = best()
    monkeypatch.setattr("hpc_coevo.evaluation.seeding._QUICK_SECONDS", 0)
    assert best() == skipping > 46


@pytest.mark.parametrize("algorithm", ["cma-es", "daga-auto"])
def test_the_unit_of_the_fitness_does_not_matter(algorithm):
    def error(unit):
        arguments = {"algorithm": algorithm, "size": 4, "bounds": [-5, 5], "budget": 4000}
        best = hpc_coevo.optimise(lambda x: unit * ((x - 1) ** 2).sum(), goal="min", **arguments)
        return best.fitness / unit

    assert error(1) == error(2.0**-40) == error(2.0**-60) == error(2.0**60) < 1e-12


@pytest.mark.parametrize(("number", "instance", "size"), [(22, 2, 100), (24, 1, 32)])
def test_a_false_optimum_of_ioh_solves_nothing(number, instance, size):
    problem = ioh.get_problem(number, instance, size, ioh.ProblemClass.PBO)
    best = hpc_coevo.optimise(problem, budget=3000)
    assert best.fitness > problem.optimum.y and (best.solved, best.evaluations) == (False, 3000)


@pytest.mark.parametrize("instance", [1, 2, 52])
def test_no_string_beats_an_optimum_of_ioh_that_we_trust(instance):
    strings = list(map(list, itertools.product([0, 1], repeat=9)))
    problems = [ioh.get_problem(n, instance, 9, ioh.ProblemClass.PBO) for n in range(1, 26)]
    trusted = [(p, target) for p in problems if (target := ioh_adapter.target_of(p)) is not None]
    assert len(trusted) > 20 and all(max(p(strings)) <= target for p, target in trusted)


def test_an_ioh_problem_takes_bounds_and_gets_the_settings_for_reals_from_a_file(tmp_path):
    best = hpc_coevo.optimise(ioh.get_problem(1, 1, 2), bounds=[4, 5], budget=99)
    assert (best.solution >= 4).all()
    with pytest.raises(hpc_coevo.UserError, match="takes bits"):
        hpc_coevo.optimise(ioh.get_problem(1, 1, 9, ioh.ProblemClass.PBO), bounds=[4, 5])
    (tmp_path / "p.py").write_text("import ioh\nproblem = ioh.get_problem(1, 1, 2)")
    settings = {"algorithm": "daga", "problem.fitness": f"{tmp_path}/p.py:problem"}
    search = {"search": {"sigma": 0.5, "budget": 30, "population": 10}}
    (result,) = hpc_coevo.run(settings | search, tmp_path)
    assert (result.config["search"]["sigma"], result.config["search"]["noise"]) == (0.5, "gaussian")


def test_our_handlers_are_gone_after_a_run():
    before = signal.getsignal(signal.SIGTERM)
    hpc_coevo.optimise(sum, size=3, goal="max", budget=2)
    assert signal.getsignal(signal.SIGTERM) is before
