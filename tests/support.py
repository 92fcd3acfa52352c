"""Starting the program as users do, and comparing what it writes."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest

import hpc_coevo
from hpc_coevo.ring.ring import CellRing
from hpc_coevo.search.run import SearchRun

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
PROGRAM = [sys.executable, "-m", "hpc_coevo"]

SMALL_RING = {
    "algorithm": "lipi-ae",
    "data.dimensions": 37,
    "data.clusters": 3,
    "data.rows_per_cluster": 15,
    "model.hidden": [9],
    "model.latent": 3,
    "training.generations": 6,
    "training.batch_size": 4,
    "training.learning_rate": 0.01,
}


def need(*programs):
    path = f"{os.environ['PATH']}:/usr/sbin"
    if missing := [program for program in programs if not shutil.which(program, path=path)]:
        refuse = pytest.fail if os.environ.get("HPC_COEVO_REQUIRE_PROGRAMS") else pytest.skip
        refuse(f"{', '.join(missing)} is not installed")


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{key}" = {toml(entry)}' for key, entry in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    if isinstance(value, str | Path):
        return '"' + str(value).replace("\\", "\\\\").replace('"', '\\"') + '"'
    return str(value).lower()


def write_toml(path, settings):
    path.write_text("".join(f"{key} = {toml(value)}\n" for key, value in settings.items()))
    return path


def start(*arguments, ranks=None, program=PROGRAM, **options):
    launcher = [BIN / "mpiexec", "-n", ranks] if ranks else []
    command = list(map(str, [*launcher, *program, *arguments]))
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    return subprocess.Popen(command, text=True, **streams | options)


def kill_tree(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(True)]
        for member in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()
        wait_until(lambda: not any(map(_alive, family)))
    process.communicate()


def _alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def finish(process, timeout=240):
    try:
        out, errors = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        kill_tree(process)
        raise
    return subprocess.CompletedProcess(process.args, process.returncode, out, errors)


def command(*arguments, status=0, **options):
    done = finish(start(*arguments, **options))
    assert done.returncode == status, done.stdout + done.stderr
    return done


def rank_process(launcher, rank):
    for child in psutil.Process(launcher.pid).children(recursive=True):
        if child.environ().get("PMI_RANK") == str(rank):
            return child
    raise LookupError(f"rank {rank} is not running")


def wait_until(condition, timeout=100):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def interrupted(settings, out, number=signal.SIGUSR1, steps=2, overrides=None):
    """Run here, with a signal after some steps."""

    count = iter(range(steps - 1))

    def signalling(step):
        def step_and_signal(algorithm):
            step(algorithm)
            if next(count, None) is None:
                os.kill(os.getpid(), number)

        return step_and_signal

    with pytest.MonkeyPatch.context() as patch, pytest.raises(hpc_coevo.Stopped):
        for owner in SearchRun, CellRing:
            patch.setattr(owner, "step", signalling(owner.step))
        patch.setattr("hpc_coevo.search.run._STEP_SECONDS", 0)
        hpc_coevo.run(settings, out, overrides)


def results(out):
    return sorted(Path(out, "runs").glob("*.h5"))


def checkpoints(out):
    with contextlib.suppress(FileNotFoundError):
        return sorted(Path(out, "checkpoints").glob("*/*.h5"))
    return []


def numbers(path):
    """Everything in a result that does not depend on the clock or on the ranks."""
    with h5py.File(path) as file:
        names = []
        file.visit(names.append)
        found = {name: file[name][()] for name in names if isinstance(file[name], h5py.Dataset)}
        found |= {f"summary/{name}": value for name, value in file["summary"].attrs.items()}
    return {name: v for name, v in found.items() if "seconds" not in name and "bytes" not in name}


def assert_identical(one, other):
    np.testing.assert_equal(numbers(one), numbers(other))
