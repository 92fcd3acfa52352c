"""What is pooled and what is kept apart, on real results whose attributes are edited."""

import hashlib
import json
import shutil
import tempfile
from pathlib import Path

import h5py
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hpc_coevo
from hpc_coevo_analysis import AnalysisError, load, report
from hpc_coevo_analysis.grouping import panels_of
from support import SMALL_RING, results, write_toml

pytestmark = pytest.mark.xdist_group("analysis")

SEARCH = {"algorithm": "ga", "search.population": 10, "search.budget": 40, "trials": 4}
ONES = SEARCH | {"problem.name": "max-ones", "problem.size": 30}
SIMULATION = """from pathlib import Path
def score(x):
    return float(Path(__file__).with_name("weight.txt").read_text()) * float(x.sum())
"""


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


def used(**contents):
    return json.dumps({name: [digest(text), 0] for name, text in contents.items()})


def edit(paths, settings=(), summary=(), **attributes):
    """Set root attributes (None removes one), entries of the config, and of the summary."""
    for path in paths:
        with h5py.File(path, "r+") as file:
            file.attrs["config"] = json.dumps(json.loads(file.attrs["config"]) | dict(settings))
            file["summary"].attrs.update(summary)
            for name, value in attributes.items():
                file.attrs.pop(name, None)
                if value is not None:
                    file.attrs[name] = value


def as_format_1(paths):
    edit(paths, format_version=1, revision=None, family=None, used_files=None)


def layout(*places):
    """The number of trials, by task and method."""
    panels = panels_of(load(*places))
    return {p.label: {group.label: len(group.runs) for group in p.groups} for p in panels}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    root = tmp_path_factory.mktemp("originals")
    hpc_coevo.run(ONES, root / "ones")
    hpc_coevo.run(SMALL_RING | {"trials": 4, "ring.cells": 2}, root / "ring")
    hpc_coevo.run(ONES | {"algorithm": "daga"}, root / "daga")
    problem = {"fitness": "sim.py:score", "size": 30, "goal": "max"}
    for name, weight in ("a", 1), ("b", 2):
        (root / name).mkdir()
        (root / name / "sim.py").write_text(SIMULATION)
        (root / name / "weight.txt").write_text(str(weight))
        settings = SEARCH | {"problem": problem}
        hpc_coevo.run(write_toml(root / name / "e.toml", settings), root / name)
    return root


@pytest.fixture
def copy(originals, tmp_path):
    return lambda name, to=None: shutil.copytree(originals / name, tmp_path / (to or name))


def test_format_1_gets_a_family_and_revision_1_and_format_3_is_not_guessed_at(copy, tmp_path):
    ones, ring = results(copy("ones")), results(copy("ring"))
    as_format_1(ones + ring)
    edit(ones[:1], format_version=2, revision=1, family="search", used_files="{}")
    edit(ring[:1], format_version=3)
    study = load(tmp_path)
    assert study.runs.groupby(["family", "revision"]).size().to_dict() == {
        ("ring", 1): 3,
        ("search", 1): 4,
    }
    assert "newer hpc-coevo" in study.unfinished["detail"].item()


def test_revisions_are_apart_and_always_shown(copy, tmp_path):
    edit(results(copy("daga")), revision=3)
    edit(results(copy("ones"))[:1], revision=2)
    assert layout(tmp_path) == {"max-ones 30": {"daga": 4, "ga revision=1": 3, "ga revision=2": 1}}
    with pytest.raises(AnalysisError, match="ga revision=1; ga revision=2"):
        report(tmp_path, tmp_path / "report", against="ga")
    page = report(tmp_path, tmp_path / "report", against="ga,revision=1", figures=0).read_text()
    assert "<th>method</th><th>revision</th>" in page and "<td>daga</td><td>3</td>" in page
    tables = tmp_path / "report/tables"
    for name in "optimisers", "settings", "runs":
        assert set(pd.read_csv(tables / f"{name}.csv")["revision"]) == {1, 2, 3}
    tests = pd.read_csv(tables / "comparisons.csv")
    assert (set(tests["revision"]), set(tests["its revision"])) == ({2, 3}, {1})


def test_a_revision_is_in_the_label_even_if_the_names_differ(copy, tmp_path):
    copy("ones", "old")
    edit(results(copy("ones", "new")), revision=2, name="tuned")
    assert layout(tmp_path) == {"max-ones 30": {"ga revision=1": 4, "tuned revision=2": 4}}


def test_trials_that_used_other_subsets_of_files_are_pooled(copy):
    paths = results(folder := copy("a"))
    subsets = used(x="1"), used(y="1"), used(x="1", z="1"), None
    for path, files in zip(paths, subsets, strict=True):
        edit([path], used_files=files)
    assert layout(folder) == {"sim.py:score 30": {"ga": 4}}


def test_other_content_makes_another_task_of_a_fitness_and_else_another_method(copy):
    one, two = (f"x #{digest(text)[:8]}" for text in "12")
    for name in "a", "ones":
        paths = results(copy(name))
        edit(paths[:2], used_files=used(x="1", y="1"))
        edit(paths[2:3], used_files=used(x="1"))
        edit(paths[3:], used_files=used(x="2", y="1"))
    assert layout(paths[0].parents[2]) == {
        "max-ones 30": {f"ga {one}": 3, f"ga {two}": 1},
        f"sim.py:score 30 {one}": {"ga": 3},
        f"sim.py:score 30 {two}": {"ga": 1},
    }


def test_methods_that_saw_other_data_are_not_compared(copy):
    paths = results(folder := copy("a"))
    edit(paths[:2], used_files=used(x="1"))
    edit(paths[2:], {"algorithm": "tabu"}, used_files=used(x="2"))
    assert sorted(map(list, layout(folder).values())) == [["ga"], ["tabu"]]


FILES = st.dictionaries(st.sampled_from("xyz"), st.sampled_from("12"))


@given(st.lists(st.tuples(st.sampled_from("abc"), FILES), min_size=2, max_size=7))
def test_runs_that_disagree_on_a_file_are_never_pooled(originals, runs):
    with tempfile.TemporaryDirectory() as root:
        for number, (folder, files) in enumerate(runs):
            Path(root, folder).mkdir(exist_ok=True)
            path = shutil.copy(results(originals / "ones")[0], Path(root, folder, f"{number}.h5"))
            edit([path], id=str(number), used_files=used(**files))
        (panel,) = panels_of(load(root))

    def agree(numbers):
        entries = {entry for number in numbers for entry in runs[int(number)][1].items()}
        return len(entries) == len(dict(entries))

    assert all(agree(group.runs.index) for group in panel.groups)
    assert sum(len(group.runs) for group in panel.groups) == len(runs)
    assert len({group.label for group in panel.groups}) == len(panel.groups)
    assert (len(panel.groups) == 1) == agree(range(len(runs)))


@pytest.mark.parametrize("recorded", [False, True], ids=["format 1", "used files"])
def test_the_same_code_beside_other_data_is_two_tasks(copy, tmp_path, recorded):
    a, b = copy("a"), copy("b")
    for folder, weight in (a, "1"), (b, "2"):
        as_format_1(results(folder))
        for path in results(folder):
            with h5py.File(path, "r+") as file:
                file.attrs["id"] = f"trial{file.attrs['trial']}"
        shutil.rmtree(folder / "plans")
        if recorded:
            edit(results(folder), format_version=2, used_files=used(weight=weight))
    assert layout(a, b) == {"sim.py:score 30 in a": {"ga": 4}, "sim.py:score 30 in b": {"ga": 4}}
    report([a, b], tmp_path / "report", figures=2)
    means = pd.read_csv(tmp_path / "report/tables/optimisers.csv")["mean"]
    assert means[1] == 2 * means[0]
    assert load(a, b).read("trial0@b", "history/best_fitness")[-1] > 30


def test_folders_that_differ_in_one_run_each_keep_all_their_trials(copy, tmp_path):
    one, two, backup = copy("ring", "one/out"), copy("ring", "two/out"), copy("ring", "backup")
    edit(results(two)[:1], summary={"test_l1": 0.5}, ranks=2)
    results(two)[1].unlink()
    (methods,) = layout(one, two).values()
    assert methods == {"lipi-ae in one/out": 4, "lipi-ae in two/out": 3}
    (panel,) = panels_of(load(one, two))
    assert [group.unfinished for group in panel.groups] == [0, 1]
    (methods,) = layout(one, two, backup).values()
    assert methods == {"lipi-ae in one/out+backup": 4, "lipi-ae in two/out": 3}


def test_a_difference_in_any_array_counts_even_within_one_folder(copy):
    path = results(folder := copy("ring"))[0]
    with h5py.File(shutil.copy(path, path.with_name("other.h5")), "r+") as file:
        file["best/encoder"][0] += 1
    assert len(load(folder).runs) == 5
    assert len(panels_of(load(folder))[0].groups) == 2


def test_a_repeated_run_counts_once_whatever_its_timings(copy, tmp_path):
    first, again = copy("ring"), tmp_path / "again"
    hpc_coevo.run(SMALL_RING | {"trials": 5, "ring.cells": 2}, again)
    edit(results(again), summary={"bytes_sent_per_rank": 7}, ranks=2, hosts="elsewhere")
    results(first)[0].unlink()
    assert list(layout(first, again).values()) == [{"lipi-ae": 5}]
    assert load(first, again).unfinished.empty


def test_a_release_that_records_more_settings_neither_doubles_nor_hides_a_run(copy, tmp_path):
    copy("ones", "before")
    later = results(copy("ones", "later"))
    edit(later, {"new": 0})
    assert len(load(tmp_path).runs) == 4
    edit(later[:1], summary={"best_fitness": 0.0})
    assert load(tmp_path).runs["best_fitness"].min() == 0


def as_own_optimiser(paths, algorithm, source):
    for path in paths:
        with h5py.File(path) as file:
            inputs = json.loads(file.attrs["inputs"]) | {"algorithm": digest(source)}
        settings = {"algorithm": algorithm, "search": {"budget": 40, "flips": [1, 2], "rule": None}}
        attributes = {"inputs": json.dumps(inputs), "used_files": used(**{"mine.py": source})}
        edit([path], settings, algorithm=algorithm, id=algorithm + source + path.stem, **attributes)


@pytest.mark.parametrize("against", ["Climber", "mine.py:Climber"])
def test_a_users_optimiser_is_a_method_like_any_other(copy, tmp_path, against):
    copy("ones")
    as_own_optimiser(results(copy("ones", "climber")), "mine.py:Climber", "one file")
    as_own_optimiser(results(copy("ones", "walker")), "mine.py:Walker", "one file")
    report(tmp_path, tmp_path / "report", against=against, figures=2)
    tests = pd.read_csv(tmp_path / "report/tables/comparisons.csv")
    assert set(tests["method"]) == {"ga", "mine.py:Walker"}
    assert set(tests["against"]) == {"mine.py:Climber"}


def test_an_edited_optimiser_is_another_method_on_the_same_fitness(copy, tmp_path):
    copy("a")
    for source in "first", "second":
        as_own_optimiser(results(copy("a", source)), "mine.py:Climber", source)
    edited = {f"mine.py:Climber #{digest(source)[:8]}": 4 for source in ("first", "second")}
    assert layout(tmp_path) == {"sim.py:score 30": {"ga": 4} | edited}


def test_the_denoisers_figures_go_by_the_arrays(copy, tmp_path):
    as_own_optimiser(results(copy("daga")), "mine.py:Denoising", "code")
    edit(results(copy("ones")), {"algorithm": "daga"})
    assert "-hamming" in report(tmp_path / "daga", tmp_path / "out", figures=1).read_text()
    assert "-hamming" not in report(tmp_path / "ones", tmp_path / "out", figures=1).read_text()
