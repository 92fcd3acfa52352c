"""Users' own optimisers, as files, classes and entry points."""

import os
import re
import shutil
from dataclasses import make_dataclass

import numpy as np
import pandas as pd
import pytest

import hpc_coevo
from hpc_coevo import methods
from support import (
    ROOT,
    assert_identical,
    checkpoints,
    command,
    interrupted,
    kill_tree,
    results,
    start,
    wait_until,
)

pytestmark = pytest.mark.filterwarnings("ignore:note")

BITS = {"problem.name": "max-ones", "problem.size": 8, "search.budget": 60}


def test_the_climber_runs_beside_ga_resumes_after_a_kill_and_is_in_the_report(tmp_path):
    experiment = shutil.copytree(ROOT / "examples/climber", tmp_path / "c") / "experiment.toml"
    sets = (
        "--set=trials=2",
        "--set=search.stop_at_target=false",
        "--set=job.checkpoint_seconds=0.05",
    )
    job = start("run", experiment, "--out", tmp_path / "out", *sets)
    wait_until(lambda: checkpoints(tmp_path / "out"))
    kill_tree(job)
    done = command("run", experiment, "--out", tmp_path / "out", "--jobs=2", *sets)
    assert "mine.py:Climber search.flips=1, trial 0: resuming at" in done.stdout
    for plain in hpc_coevo.run(experiment, tmp_path, {"trials": 2, "search.stop_at_target": False}):
        assert_identical(plain.path, tmp_path / "out/runs" / plain.path.name)
    command("report", tmp_path / "out", "--out", tmp_path / "r", "--against=ga", "--figures=0")
    table = pd.read_csv(tmp_path / "r/tables/optimisers.csv")
    climbers = {f"mine.py:Climber flips={flips}" for flips in (1, 2)}
    assert set(table["method"]) == {"ga", "annealing", *climbers}


class Sampler:
    def __init__(self, space, rng, count: int = 4, budget=None):
        self.space, self.count, self.told = space, count, []
        assert budget in (60, 100_000)

    def ask(self):
        return np.random.uniform(*self.space.bounds, (self.count, self.space.size))

    def tell(self, solutions, fitness):
        assert fitness.tolist() == solutions.sum(axis=1).tolist()  # with the user's own sign


def test_a_class_gets_its_keywords_workers_and_seeded_global_generators(tmp_path):
    arguments = {"algorithm": Sampler, "size": 2, "bounds": [1, 2], "goal": "min", "budget": 60}
    here, on_workers = (hpc_coevo.optimise(np.sum, workers=n, **arguments) for n in (1, 2))
    assert here.evaluations == 60 and here.fitness == on_workers.fitness < 2.5
    assert len(hpc_coevo.optimiser(Sampler, size=2, bounds=[1, 2], goal="min", count=7).ask()) == 7
    for mistake, message in ({"count": "x"}, "count cannot be 'x'"), ({"cont": 3}, "search.count?"):
        with pytest.raises(hpc_coevo.UserError, match=message):
            hpc_coevo.optimise(np.sum, **arguments, **mistake)


def asking(solutions):
    class Fixed:
        def __init__(self, space, rng):
            self.space, self.rng = space, rng

        def ask(self):
            return solutions(self.space, self.rng)

        def tell(self, solutions, fitness):
            assert (2 * solutions - 1).min() == -1  # bits do not wrap around

    return Fixed


@pytest.mark.parametrize(
    ("solutions", "message"),
    [
        (lambda space, rng: np.zeros(8), r"Fixed.ask returned shape \(8,\).*\(count, 8\)"),
        (lambda space, rng: np.zeros((2, 7)), r"returned shape \(2, 7\)"),
        (lambda space, rng: [[0], [0, 1]], "rows of different lengths"),
        (lambda space, rng: None, "returned None, not an array"),
        (lambda space, rng: np.full((1, 8), 0.5), "its value 1 is 0.5, and must be 0 or 1"),
        (lambda space, rng: [], "asked for no solution"),
        (lambda space, rng: space.random(), r"(?s)Fixed raised.*TypeError"),
    ],
)
def test_a_wrong_answer_is_named(tmp_path, solutions, message):
    with pytest.raises(hpc_coevo.RunsFailed, match=message):
        hpc_coevo.run(BITS | {"algorithm": asking(solutions)}, tmp_path)


@pytest.mark.parametrize("value", [5.2, np.nan])
def test_leaving_the_box_is_named(value):
    with pytest.raises(hpc_coevo.UserError, match=f"is {value}, and must be from -5.12 to 5.12"):
        hpc_coevo.check({"algorithm": asking(lambda *_: [[value] * 10]), "problem.name": "sphere"})


def test_one_that_does_not_repeat_itself_cannot_resume(tmp_path):
    unseeded = asking(lambda space, rng: space.random(9, np.random.default_rng()))
    settings = BITS | {"algorithm": unseeded, "search.stop_at_target": False}
    interrupted(settings, tmp_path)
    with pytest.raises(hpc_coevo.RunsFailed, match="Fixed does not repeat itself"):
        hpc_coevo.run(settings, tmp_path)


class WithoutRng(Sampler):
    def __init__(self, space):
        pass


class SettingForRng(Sampler):
    def __init__(self, space, flips=1):
        pass


class Swapped(Sampler):
    def __init__(self, rng, space):
        pass


class ShortTell(Sampler):
    def tell(self, fitness):
        pass


@pytest.mark.parametrize(
    ("algorithm", "message"),
    [
        (ShortTell, r"tell\(self, solutions, fitness\)"),
        (dict, "neither an optimiser"),
        (len, "must be a class"),
        ("mine.py", "file.py:name"),
        ("mine.DE", 'as "mine.py:DE"'),
        (WithoutRng, r"__init__\(self, space, rng, ...\)"),
        (SettingForRng, "flips stands in the place of rng"),
        (Swapped, "rng stands in the place of space"),
        ("anealing", "did you mean annealing?"),
    ],
)
def test_what_is_no_method_is_refused(tmp_path, algorithm, message):
    with pytest.raises(hpc_coevo.UserError, match=message):
        hpc_coevo.run(BITS | {"algorithm": algorithm}, tmp_path)


def test_an_installed_package_offers_one_and_a_new_version_runs_again(tmp_path):
    site = tmp_path / "site-packages"
    (about := site / "climbers.dist-info").mkdir(parents=True)
    shutil.copy(ROOT / "examples/climber/mine.py", site / "climbers.py")
    (about / "entry_points.txt").write_text("[hpc_coevo.methods]\nclimb = climbers:Climber\n")
    (tmp_path / "e.toml").write_text('algorithm = "climb"\nproblem.name = "max-ones"\ntrials = 2')
    path = os.pathsep.join([str(site), *filter(None, [os.environ.get("PYTHONPATH")])])
    for version in 1, 2:
        (about / "METADATA").write_text(f"Name: climbers\nVersion: {version}\n")
        done = command(
            "run", "e.toml", "--jobs=2", cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}
        )
        assert "climb, trial 1: best fitness 128" in done.stdout
        assert len(results(tmp_path / "runs")) == 2 * version


def test_a_built_in_one_takes_one_line_of_the_registry(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples/climber")
    monkeypatch.setitem(methods.BUILT_IN, "climber", "mine:Climber")
    settings = BITS | {"algorithm": "climber", "search.flips": 2, "search.stop_at_target": False}
    interrupted(settings, tmp_path / "stopped", steps=9)
    resumed, plain = (hpc_coevo.run(settings, tmp_path / out)[0] for out in ("stopped", "plain"))
    assert_identical(resumed.path, plain.path)
    assert plain.config["search"]["flips"] == 2


class Declaring:
    """An optimiser with declared state, whose one field a test chooses."""

    state: object
    field, first_value = "count", 0

    def __init__(self, space, rng):
        self.space, self.rng, self.population = space, rng, space.random(3, rng)
        self.state = make_dataclass("State", [self.field])(self.first_value)

    def ask(self):
        return self.space.random(1 + getattr(self.state, self.field) % 3, self.rng)

    def tell(self, solutions, fitness):
        setattr(self.state, self.field, getattr(self.state, self.field) + 1)


@pytest.fixture
def declaring(monkeypatch):
    monkeypatch.setitem(methods.BUILT_IN, "declaring", f"{__name__}:Declaring")
    return BITS | {"algorithm": "declaring", "search.stop_at_target": False}


@pytest.mark.usefixtures("declaring")
def test_a_field_of_a_declared_state_may_have_any_name(monkeypatch):
    for name in hpc_coevo.optimiser("declaring", size=8, goal="max").state():
        monkeypatch.setattr(Declaring, "field", name)
        original, copy = (hpc_coevo.optimiser("declaring", size=8, goal="max") for _ in range(2))
        original.tell(original.ask().sum(axis=1))
        copy.restore(original.state())
        assert copy.ask().tolist() == original.ask().tolist()


@pytest.mark.parametrize("value", [None, {"a": 1}, [[1], [1, 2]], (1, 2), [np.zeros(2)], {1}])
def test_a_field_that_cannot_be_saved_is_refused_at_once(declaring, monkeypatch, value):
    monkeypatch.setattr(Declaring, "first_value", value)
    with pytest.raises(hpc_coevo.UserError, match=r"declaring's state\.count cannot be"):
        hpc_coevo.check(declaring)


def test_an_attribute_called_population_is_not_called(declaring, tmp_path):
    hpc_coevo.run(declaring | {"job.save_population": True}, tmp_path)
    assert len(list(tmp_path.glob("population*/**/*.h5"))) == 1


def test_a_users_class_is_checked_even_if_it_declares_state():
    class Outside(Declaring):
        state: object

        def ask(self):
            return [[2] * 8]

    with pytest.raises(hpc_coevo.UserError, match="must be 0 or 1"):
        hpc_coevo.check(BITS | {"algorithm": Outside})


@pytest.mark.usefixtures("declaring")
def test_a_failure_without_a_folder_carries_its_traceback(monkeypatch):
    monkeypatch.setattr(Declaring, "tell", lambda self, solutions, fitness: 1 / 0)
    with pytest.raises(
        hpc_coevo.RunsFailed, match=f"(?s)Traceback.*{re.escape(__file__)}"
    ) as error:
        hpc_coevo.optimise(np.sum, algorithm="declaring", size=8, goal="max")
    assert "(see" not in str(error.value)


def test_the_keywords_of_a_replaced_class_are_unused_and_not_unknown():
    with pytest.warns(UserWarning, match=r"no run has a use for search\.flips"):
        hpc_coevo.check(ROOT / "examples/climber/experiment.toml", {"algorithm": "random"})
    sweeping = BITS | {"algorithm": Sampler, "sweep": {"search.count": [1, 2]}}
    with pytest.raises(hpc_coevo.UserError, match=r"did you mean search\.count"):
        hpc_coevo.check(sweeping, {"algorithm": "ga", "search.cont": 1})


def test_a_keyword_that_shares_a_name_with_ours_is_never_dropped():
    class Sized(Sampler):
        def __init__(self, space, rng, seed=0, size=1):
            self.space, self.count = space, seed + size

    box = {"bounds": [1, 2], "goal": "min"}
    sizes = {"problem.size": 2, "search.size": 3}
    assert hpc_coevo.optimiser(Sized, seed=10, **box, **sizes).ask().shape == (13, 2)
    with pytest.raises(hpc_coevo.UserError, match=r"size could mean problem\.size or your"):
        hpc_coevo.optimise(np.sum, algorithm=Sized, size=2, **box)
