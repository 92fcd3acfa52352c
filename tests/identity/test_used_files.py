"""A result is reused exactly as long as all that the user's code has used is unchanged."""

import json
import os
import py_compile
import shutil
import sqlite3
import sys
import time

import h5py
import netCDF4
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hpc_coevo
from hpc_coevo_analysis import load
from support import SMALL_RING, command, interrupted, results, write_toml

pytestmark = pytest.mark.filterwarnings("ignore:note")

HEAD = """
import contextlib, glob, importlib, os, pathlib, shutil, sqlite3, subprocess, sys, tempfile
import numpy as np
HERE = pathlib.Path(__file__).parent
"""


def text(name, template="{}"):
    def write(folder, value):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(template.format(value))

    return write


def hdf5(folder, value):
    with h5py.File(folder / "gain.h5", "w") as file:
        file["gain"] = value


def netcdf(folder, value):
    (folder / "fields").mkdir(exist_ok=True)
    with netCDF4.Dataset(folder / "fields/gain.nc", "w") as file:
        file.gain = value


def database(folder, value):
    connection = sqlite3.connect(folder / "gain.db")
    connection.execute(f"pragma user_version = {value}")
    connection.close()


def retargeted_link(folder, value):
    text(f"v{value}/g.txt")(folder, value)
    (folder / "current").unlink(missing_ok=True)
    (folder / "current").symlink_to(f"v{value}")


def in_scratch(prepare, name):
    return (
        "def gain():\n    with tempfile.TemporaryDirectory() as scratch:\n"
        f"        {prepare}\n        return int(open(scratch + '/{name}').read())"
    )


def more_files(folder, value):
    for number in range(value):
        text(f"parts/{number}.dat")(folder, "")


def only_if_two(folder, value):
    if value == 2:
        text("override.txt")(folder, 2)


MODULE = "GAIN = {}"
# How the code gets its gain: lines at import, an expression for each call, and the input's writer.
WAYS = {
    "a file at import": ("G = int((HERE / 'g.txt').read_text())", "G", text("g.txt")),
    "a file in each call": ("", "np.loadtxt(HERE / 'g.txt')", text("g.txt")),
    "a file from the working folder": ("", "int(open('g.txt').read())", text("g.txt")),
    "a file that was absent": (
        "try: G = int(open(HERE / 'override.txt').read())\nexcept OSError: G = 1",
        "G",
        only_if_two,
    ),
    "a module by sys.path": (
        "sys.path.insert(0, str(HERE / 'lib')); import far",
        "far.GAIN",
        text("lib/far.py", MODULE),
    ),
    "a package from above": (
        "sys.path.insert(0, str(HERE.parent)); import proj.model",
        "proj.model.GAIN",
        text("model.py", MODULE),
    ),
    "importlib": ("", "importlib.import_module('la' + 'te').GAIN", text("late.py", MODULE)),
    "a script": ("", "int(subprocess.check_output(['sh', HERE / 's']))", text("s", "echo {}")),
    "a shell line": ("", "int(os.popen(f'cat <{HERE}/g.txt').read())", text("g.txt")),
    "h5py": ("import h5py", "h5py.File(HERE / 'gain.h5')['gain'][()]", hdf5),
    "h5py, open for writing too": (
        "import h5py\nwith h5py.File('gain.h5', 'r+') as f: G = f['gain'][()]",
        "G",
        hdf5,
    ),
    "netCDF4": (
        "import netCDF4\nwith netCDF4.Dataset(HERE / 'fields' / 'gain.nc') as f: G = f.gain",
        "G",
        netcdf,
    ),
    "sqlite3": (
        "",
        "sqlite3.connect('file:gain.db?mode=ro', uri=True).execute('pragma user_version')"
        ".fetchone()[0]",
        database,
    ),
    "a file that did not exist": ("", "1 + os.path.exists('override.txt')", only_if_two),
    "a path that did not exist": ("", "1 + (HERE / 'override.txt').is_file()", only_if_two),
    "a copy in a scratch folder": (
        in_scratch("shutil.copy('g.txt', scratch)", "g.txt"),
        "gain()",
        text("g.txt"),
    ),
    "a link in a scratch folder": (
        in_scratch("os.symlink(HERE / 'mesh', scratch + '/link')", "link/g.txt"),
        "gain()",
        text("mesh/g.txt"),
    ),
    "a link that is resolved": (
        "",
        "int(((HERE / 'current').resolve() / 'g.txt').read_text())",
        retargeted_link,
    ),
    "another working folder": (
        "open('g.txt', 'a').close()\nwith contextlib.chdir('case'): G = int(open('g.txt').read())",
        "G",
        text("case/g.txt"),
    ),
    "an environment variable": (
        "",
        "int(os.environ['GAIN_OF_A_TEST']) + 0 * len(os.environ.get('SLURM_JOB_NAME', ''))",
        lambda folder, value: os.environ.update(GAIN_OF_A_TEST=str(value)),
    ),
    "glob": ("", "len(glob.glob(f'{HERE}/parts/*.dat'))", more_files),
    "a listing": ("", "len(list((HERE / 'parts').iterdir()))", more_files),
    "a forked pool": (
        "import multiprocessing\ndef read(_): return int((HERE / 'g.txt').read_text())\n"
        "def pooled():\n    with multiprocessing.Pool(1) as pool: return pool.map(read, [0])[0]",
        "pooled()",
        text("g.txt"),
    ),
}


def project(folder, at_import, gain, **changes):
    folder.mkdir(exist_ok=True)
    (folder / "sim.py").write_text(f"{HEAD}{at_import}\ndef score(x):\n    return {gain}\n")
    problem = {"fitness": "sim.py:score", "size": 4, "goal": "max"}
    settings = {"algorithm": "ga", "problem": problem, "search.budget": 3}
    return write_toml(folder / "e.toml", {"variants": [settings | changes]})


def best(experiment, out, **overrides):
    (result,) = hpc_coevo.run(experiment, out, overrides)
    return result.summary["best_fitness"]


@pytest.mark.parametrize("isolate", [True, False])
@pytest.mark.parametrize("way", WAYS)
def test_an_edit_gives_the_new_answer_and_a_rerun_nothing(tmp_path, monkeypatch, way, isolate):
    at_import, gain, write = WAYS[way]
    experiment = project(folder := tmp_path / "proj", at_import, gain, **{"job.isolate": isolate})
    monkeypatch.chdir(folder)
    for value in 1, 2:
        write(folder, value)
        assert best(experiment, tmp_path / "out") == best(experiment, tmp_path / "out") == value
        assert len(results(tmp_path / "out")) == value


OWN_OUTPUTS = {
    "a log": "open(HERE / 'log', 'a').write('.')",
    "a counter": "(n := HERE / 'n').write_text(str(len(n.read_text()) if n.exists() else 0) * 9)",
    "scratch": "np.save(HERE / 's.npy', np.random.rand()); np.load(HERE / 's.npy')",
    "a program's output": "os.system(f'date +%N > {HERE}/o'); (HERE / 'o').read_text()",
    "a program's own file": "subprocess.run(['sh', HERE / 'w']); (HERE / 'made').read_text()",
    "a database": "sqlite3.connect(HERE / 'db').execute(f'create table t{os.urandom(4).hex()}(a)')",
    "a file that is made if missing": "(n := HERE / 'm').exists() or n.write_text('.')",
    "a library": "import scipy.special, json",
}


@pytest.mark.parametrize("output", OWN_OUTPUTS)
def test_what_the_code_writes_itself_causes_no_false_alarm(tmp_path, output):
    (tmp_path / "w").write_text(f"date +%N > {tmp_path}/made")
    experiment = project(tmp_path, f"def work():\n    {OWN_OUTPUTS[output]}", "work() or 1")
    for trials in 1, 2, 2:  # the second trial finds the first one's files
        hpc_coevo.run(experiment, tmp_path, {"trials": trials})
        assert len(results(tmp_path)) == trials
    for path in results(tmp_path):
        with h5py.File(path) as file:
            assert set(json.loads(file.attrs["used_files"])) <= {"w", "n"}


@settings(max_examples=15)
@given(st.lists(st.tuples(st.sampled_from(["a.py", "b.py", "c", "unused"]), st.integers(1, 3))))
def test_any_edit_of_a_used_input_shows_and_nothing_else_does(tmp_path_factory, edits):
    folder = tmp_path_factory.mktemp("edits")
    gain = "100 * a.G + 10 * b.G + int((HERE / 'c').read_text()[-1])"
    experiment = project(folder, "import a, b", gain, **{"job.isolate": False})
    values, seen = {"a.py": 1, "b.py": 2, "c": 1}, set()
    for name, value in [*values.items(), *edits]:
        (folder / name).write_text(f"G = {value}")
        values[name] = value
        if (folder / "c").exists():
            seen.add(expected := 100 * values["a.py"] + 10 * values["b.py"] + values["c"])
            assert best(experiment, folder / "out") == expected
            assert len(results(folder / "out")) == len(seen)


def test_a_file_that_an_earlier_trial_has_read_counts_for_later_ones(tmp_path):
    cached = "import functools\n@functools.cache\ndef gain(): return int((HERE / 'g').read_text())"
    experiment = project(tmp_path, cached, "gain()", trials=2, **{"job.isolate": False})
    for value in 1, 2:
        (tmp_path / "g").write_text(str(value))
        found = [r.summary["best_fitness"] for r in hpc_coevo.run(experiment, tmp_path / "out")]
        assert found == [value, value]


def test_workers_and_ranks_record_what_they_read(tmp_path):
    experiment = project(tmp_path, "", "np.loadtxt(HERE / 'g')", trials=2)
    for value, ranks, jobs in (1, 2, 1), (2, None, 2), (3, 2, 1):
        (tmp_path / "g").write_text(str(value))
        done = command("run", experiment, "--out", tmp_path / "out", "--jobs", jobs, ranks=ranks)
        assert done.stdout.count(f"best fitness {value},") == 2
    assert f"{tmp_path}/g has changed, so 2 runs must start again" in done.stdout


def test_depends_on_covers_what_only_a_child_program_reads(tmp_path):
    (tmp_path / "solver").write_text(f"cat {tmp_path}/mesh/*.dat | wc -c")
    gain = "int(subprocess.check_output(['sh', HERE / 'solver']))"
    experiment = project(tmp_path, "", gain, **{"problem.depends_on": ["mesh/*.dat"]})
    with pytest.raises(hpc_coevo.UserError, match=r"no file in .* matches mesh/\*\.dat"):
        best(experiment, tmp_path / "out")
    for name, content, expected in ("a", "x", 1), ("a", "xx", 2), ("b", "x", 3), ("b", "x", 3):
        text(f"mesh/{name}.dat")(tmp_path, content)
        assert best(experiment, tmp_path / "out") == expected
    assert len(results(tmp_path / "out")) == 3


def test_the_same_text_in_two_folders_is_two_runs_and_a_project_can_move(tmp_path):
    for name, value in ("a", 1), ("b", 2):
        project(tmp_path / name, "", "np.loadtxt(HERE / 'g')")
        (tmp_path / name / "g").write_text(str(value))
    both = {"sweep": {"problem.fitness": ["../a/sim.py:score", "../b/sim.py:score"]}}
    for _ in range(2):
        found = hpc_coevo.run(tmp_path / "a/e.toml", tmp_path / "out", both)
        assert [result.summary["best_fitness"] for result in found] == [1, 2]
    assert len(load(tmp_path / "out").runs) == 2
    command("report", tmp_path / "out", "--out", tmp_path / "r", "--figures", 0)
    assert (tmp_path / "r/tables/optimisers.csv").read_text().count("\n") == 3
    shutil.move(tmp_path / "a", tmp_path / "moved")
    assert best(tmp_path / "moved/e.toml", tmp_path / "out") == 1
    assert len(results(tmp_path / "out")) == 2
    assert best(tmp_path / "b/e.toml", tmp_path / "out") == 2


def test_a_checkpoint_is_not_resumed_on_other_data(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    project(tmp_path, "", "np.loadtxt(HERE / 'g')")
    settings = {"algorithm": "annealing", "problem.fitness": "sim.py:score", "search.budget": 9}
    settings |= {"problem.size": 4, "problem.goal": "max", "job.isolate": False}
    (tmp_path / "g").write_text("5")
    interrupted(settings, "out")
    for value, resumes in (2, False), (5, True):
        (tmp_path / "g").write_text(str(value))
        assert hpc_coevo.run(settings, "out", verbose=True)[0].summary["best_fitness"] == value
        printed = capsys.readouterr().out
        assert ("resuming at" in printed) == resumes != ("g has changed" in printed)


def test_a_file_that_is_edited_during_a_run_fails_it(tmp_path):
    (tmp_path / "g").write_text("1")
    edit = "os.write(EDITOR, b'1') * int((HERE / 'g').read_text())"
    with open(tmp_path / "g", "a") as editor:  # opened unseen by the watcher
        experiment = project(
            tmp_path, f"EDITOR = {editor.fileno()}", edit, **{"job.isolate": False}
        )
        with pytest.raises(hpc_coevo.RunsFailed, match="g changed while the run was using it"):
            best(experiment, tmp_path / "out")


def test_a_script_that_is_edited_during_its_first_call_is_no_output(tmp_path):
    script = tmp_path / "s.sh"
    script.write_text(f"grep -q '^#' {script} || echo '# an edit' >> {script}; echo 1\n")
    experiment = project(tmp_path, "", "int(subprocess.check_output(['sh', HERE / 's.sh']))")
    with pytest.raises(hpc_coevo.RunsFailed, match=r"s\.sh changed while the run was using it"):
        best(experiment, tmp_path / "out")


def test_a_variable_that_the_code_sets_itself_causes_no_false_alarm(tmp_path):
    experiment = project(tmp_path, "os.environ['SET_BY_A_TEST'] = 'yes'", "1")
    for _ in range(2):
        best(experiment, tmp_path / "out")
    assert len(results(tmp_path / "out")) == 1


def test_a_file_that_only_joblibs_processes_read_counts(tmp_path):
    reader = "import joblib\ndef read(): return int((HERE / 'g.txt').read_text())"
    experiment = project(tmp_path, reader, "joblib.Parallel(2)([joblib.delayed(read)()])[0]")
    for value in 1, 2:
        text("g.txt")(tmp_path, value)
        assert best(experiment, tmp_path / "out") == value


def test_a_cache_that_is_saved_at_exit_causes_no_false_alarm(tmp_path):
    cache = (
        "import atexit\nSAVED = (HERE / 'c').read_text() if (HERE / 'c').exists() else ''\n"
        "atexit.register(lambda: (HERE / 'c').write_text(SAVED + '.'))"
    )
    experiment = project(tmp_path, cache, "1", trials=2)
    for _ in range(2):
        command("run", experiment, "--out", tmp_path / "out")
        assert len(results(tmp_path / "out")) == 2


def test_networks_have_their_files_recorded_too(tmp_path):
    (tmp_path / "nets.py").write_text(
        f"{HEAD}from torch import nn\nWIDTH = int((HERE / 'width').read_text())\n"
        "def encoder(): return nn.Linear(37, WIDTH)\ndef decoder(): return nn.Linear(WIDTH, 37)"
    )
    networks = {"model.encoder": "nets.py:encoder", "model.decoder": "nets.py:decoder"}
    experiment = write_toml(tmp_path / "e.toml", SMALL_RING | networks)
    for width in 2, 3, 3:
        (tmp_path / "width").write_text(str(width))
        (result,) = hpc_coevo.run(experiment, tmp_path / "out")
        assert len(result.arrays("best")["encoder"]) == 38 * width
    assert len(results(tmp_path / "out")) == 2


def test_bytecode_from_the_same_second_is_not_trusted(tmp_path):
    experiment = project(tmp_path, *WAYS["importlib"][:2])
    second = int(time.time()) + 5
    for value in 1, 2:
        (tmp_path / "late.py").write_text(f"GAIN = {value}")
        os.utime(tmp_path / "late.py", (second, second))
        if value == 1:
            py_compile.compile(tmp_path / "late.py")
        assert best(experiment, tmp_path / "out") == value


def test_the_callers_imports_are_left_as_they_were(tmp_path):
    before = list(sys.path)
    text("lib/far.py", MODULE)(tmp_path, 1)
    best(project(tmp_path, *WAYS["a module by sys.path"][:2]), tmp_path / "out")
    assert sys.path == before and not {"sim", "far"} & set(sys.modules)


def test_masks_and_packing_are_part_of_an_arrays_identity(tmp_path):
    rows = np.ma.masked_array(np.random.default_rng(0).random((20, 3)), False)
    settings = {"algorithm": "canonical-ae", "training.generations": 1, "data.source": rows}
    (whole,) = hpc_coevo.run(settings, tmp_path)
    rows[:, 1] = np.ma.masked
    assert hpc_coevo.run(settings, tmp_path)[0].path != whole.path
