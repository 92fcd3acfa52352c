"""Stopped or killed runs end exactly as undisturbed ones do."""

import random
import resource
import signal
import time

import pytest
from soak import soak

import hpc_coevo
from support import (
    SMALL_RING,
    assert_identical,
    checkpoints,
    command,
    finish,
    interrupted,
    kill_tree,
    rank_process,
    results,
    start,
    wait_until,
    write_toml,
)

LONG_RING = SMALL_RING | {"training.generations": 300, "job.checkpoint_seconds": 0.1}
ENDLESS_RING = LONG_RING | {"training.generations": 10**7, "ring.cells": 3}
SEARCH = {"problem.name": "rastrigin", "search.budget": 12_000, "search.stop_at_target": False}


@pytest.mark.parametrize(
    ("settings", "number"),
    [
        (SMALL_RING, signal.SIGUSR1),
        (SMALL_RING | {"algorithm": "canonical-ae"}, signal.SIGUSR2),
        (SMALL_RING | {"algorithm": "canonical-ae", "training.engine": "autograd"}, signal.SIGINT),
        (SMALL_RING | {"ring.exchange": "async"}, signal.SIGTERM),
        (
            SEARCH | {"algorithm": "daga", "transfer.earlier": [{"name": "sphere", "target": 99}]},
            signal.SIGINT,
        ),
        (SEARCH | {"algorithm": "ga"}, signal.SIGTERM),
    ],
)
def test_each_signal_saves_and_the_run_resumes_identically(tmp_path, settings, number):
    for _ in range(2):
        interrupted(settings, tmp_path / "stopped", number)
    assert [row.state for row in hpc_coevo.status(tmp_path / "stopped")] == ["stopped"]
    resumed, plain = (hpc_coevo.run(settings, tmp_path / name)[0] for name in ("stopped", "plain"))
    assert_identical(resumed.path, plain.path)
    assert not checkpoints(tmp_path / "stopped")


def test_an_edit_that_leaves_a_checkpoint_behind_is_pointed_out(tmp_path):
    interrupted(SMALL_RING, tmp_path)
    with pytest.warns(UserWarning, match="not resumed: 1 unfinished run in"):
        hpc_coevo.run(SMALL_RING | {"ring.radius": 0}, tmp_path)


def test_a_ring_resumes_on_other_numbers_of_ranks(tmp_path):
    experiment, out = write_toml(tmp_path / "e.toml", LONG_RING), tmp_path / "out"
    job = start("run", experiment, "--out", out, ranks=3)
    wait_until(lambda: checkpoints(out))
    rank_process(job, 2).send_signal(signal.SIGUSR1)
    assert finish(job).returncode == 75
    assert "resuming at generation" in command("run", experiment, "--out", out, ranks=2).stdout
    assert_identical(*results(out), hpc_coevo.run(experiment, tmp_path / "plain")[0].path)


def test_an_async_ring_resumes_each_cell_from_its_own_checkpoint(tmp_path):
    changes = {"ring.exchange": "async", "ring.cells": 3, "training.generations": 1000}
    experiment = write_toml(tmp_path / "e.toml", LONG_RING | changes)
    job = start("run", experiment, "--out", tmp_path, ranks=3)
    wait_until(lambda: len(checkpoints(tmp_path)) >= 6)
    kill_tree(job)
    newest = max(int(path.stem[2:]) for path in checkpoints(tmp_path) if path.stem[0] == "2")
    done = command("run", experiment, "--out", tmp_path, ranks=2)
    assert "resuming at" in done.stdout
    history = hpc_coevo.load_result(*results(tmp_path)).arrays("history")
    assert 0 < newest < len(history["l1"]) == 1000
    assert (history["l1"] > 0).all()


def test_kills_at_random_moments_do_no_harm(tmp_path):
    assert soak(tmp_path, kills=6, rng=random.Random(1)) >= 6


def test_a_damaged_checkpoint_falls_back_and_never_silently_restarts(tmp_path):
    for out in "one", "both":
        for _ in range(2):
            interrupted(SMALL_RING, tmp_path / out)
    for path in [
        *tmp_path.glob("one/checkpoints/*/3-4.h5"),
        *tmp_path.glob("both/checkpoints/*/3-*.h5"),
    ]:
        content = bytearray(path.read_bytes())
        content[-500] ^= 1
        path.write_bytes(content)
    with pytest.warns(UserWarning, match="3-4.h5 is damaged; resuming from the state before it"):
        (resumed,) = hpc_coevo.run(SMALL_RING, tmp_path / "one")
    assert_identical(resumed.path, hpc_coevo.run(SMALL_RING, tmp_path / "plain")[0].path)
    with pytest.raises(hpc_coevo.RunsFailed, match="is damaged, and there is no earlier state"):
        hpc_coevo.run(SMALL_RING, tmp_path / "both")


def test_a_write_that_fails_keeps_the_last_good_state(tmp_path):
    interrupted(LONG_RING, tmp_path)
    before = {path: path.read_bytes() for path in checkpoints(tmp_path)}
    experiment = write_toml(tmp_path / "e.toml", LONG_RING)

    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))

    done = command("run", experiment, "--out", tmp_path, preexec_fn=no_room, status=1)
    assert "cannot write" in done.stderr and "Traceback" not in done.stderr
    assert {path: path.read_bytes() for path in checkpoints(tmp_path)} == before
    assert "resuming at generation 2 " in command("run", experiment, "--out", tmp_path).stdout


def test_a_second_process_leaves_a_running_run_alone_and_sees_it_die(tmp_path):
    experiment = write_toml(tmp_path / "e.toml", ENDLESS_RING)
    job = start("run", experiment, "--out", tmp_path)
    try:
        wait_until(
            lambda: checkpoints(tmp_path) and "generation" in hpc_coevo.status(tmp_path)[0].detail
        )
        assert "1 already running" in command("run", experiment, "--out", tmp_path).stdout
    finally:
        kill_tree(job)
    assert "was killed at generation" in command("status", tmp_path, status=1).stdout


@pytest.mark.parametrize("exchange", ["sync", "async"])
def test_a_frozen_rank_ends_the_job(tmp_path, exchange):
    changes = {"ring.exchange": exchange, "job.stall_seconds": 2}
    job = start(
        "run", write_toml(tmp_path / "e.toml", ENDLESS_RING | changes), "--out", tmp_path, ranks=3
    )
    wait_until(lambda: checkpoints(tmp_path) or job.poll() is not None)
    rank_process(job, 1).suspend()
    frozen = time.monotonic()
    assert finish(job, 60).returncode != 0
    assert time.monotonic() - frozen < 2 + 10
    assert "a rank is frozen" in hpc_coevo.status(tmp_path)[0].detail
