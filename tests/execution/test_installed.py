"""The package as users get it: a wheel, outside the checkout, on other CPUs."""

import os
import site
import subprocess
import sys

import numpy as np
import pytest

import hpc_coevo
from hpc_coevo.jit.simd import GROUP
from support import BIN, ROOT, command


def test_a_wheel_runs_the_quick_start_from_a_read_only_place_with_a_cold_cache(tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT], check=True)
    (wheel,), place = tmp_path.glob("*.whl"), tmp_path / "site"
    subprocess.run(
        [*pip, "install", "--no-deps", "--no-compile", "--target", place, wheel], check=True
    )
    installed = sorted(place.rglob("*"))
    # -S leaves out the checkout, which an editable installation puts on the path.
    variables = {
        "PYTHONPATH": os.pathsep.join([str(place), *site.getsitepackages()]),
        "PYTHONDONTWRITEBYTECODE": "1",
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "MPI4PY_LIBMPI": str(BIN.parent / "lib/libmpi.so.12"),
    }
    options = {"cwd": tmp_path, "env": os.environ | variables}
    options["program"] = [sys.executable, "-S", place / "bin/hpc-coevo"]
    command("init", **options)
    assert "exists already" in command("init", status=2, **options).stderr
    command("init", "search.toml", "--search", **options)
    no_slurm = options | {"env": variables | {"PATH": str(place)}}
    assert "#SBATCH" in command("submit", "search.toml", "--dry-run", **no_slurm).stdout
    done = command("run", "experiment.toml", "--set", "training.generations=5", ranks=2, **options)
    assert "hold-out L1 0.0" in done.stdout
    command("report", "runs", "--figures", 1, **options)
    assert "lipi-auto" in (tmp_path / "report/index.html").read_text()
    assert sorted(place.rglob("*")) == installed


OLDEST = os.environ | {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": "+sse2"}
AVX2 = os.environ | {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
on_x86 = pytest.mark.skipif(os.uname().machine != "x86_64", reason="it imitates other x86 CPUs")


@on_x86
@pytest.mark.parametrize("cpu", [OLDEST, AVX2][: GROUP // 8], ids=lambda cpu: cpu["NUMBA_CPU_NAME"])
def test_an_older_cpu_gets_its_own_code_with_the_same_results(cpu):
    test = f"{ROOT}/tests/nets/test_engines.py::test_both_engines_match_torch_optim"
    done = command("-q", test, program=[sys.executable, "-m", "pytest"], env=cpu)
    assert "2 passed" in done.stdout


@on_x86
def test_saved_state_moves_to_a_cpu_with_narrower_vectors(tmp_path):
    optimiser = hpc_coevo.optimiser("daga-auto", size=40, goal="max")
    for _ in range(3000):
        optimiser.tell(np.sin(optimiser.ask() @ np.arange(40)))
    saved = optimiser.state()
    assert saved["searches/1/denoiser/steps"] > 0
    np.savez(tmp_path / "here.npz", **saved)
    script = """import hpc_coevo, numpy
optimiser = hpc_coevo.optimiser("daga-auto", size=40, goal="max")
optimiser.restore(numpy.load("here.npz"))
numpy.savez("there.npz", **optimiser.state())"""
    command("-c", script, program=[sys.executable], env=OLDEST, cwd=tmp_path)
    np.testing.assert_equal(dict(np.load(tmp_path / "there.npz")), saved)
