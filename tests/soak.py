"""SIGKILLs at random moments: `python tests/soak.py 200`.

Every run must resume after every kill, and end bit-identical to an undisturbed one.
"""

import random
import sys
import tempfile
import time
from pathlib import Path

import hpc_coevo
from support import SMALL_RING, assert_identical, kill_tree, numbers, results, start, write_toml

SEARCH = {"problem.name": "rastrigin", "search.stop_at_target": False}
EXPERIMENTS = [
    (SMALL_RING | {"ring.cells": 3, "training.generations": 60}, [None, 2, 3]),
    (SEARCH | {"algorithm": "daga", "search.budget": 150_000}, [None]),
    (SEARCH | {"algorithm": "cma-es", "search.budget": 5000}, [None]),
    (SEARCH | {"algorithm": "ga", "search.budget": 800_000}, [None]),
    (SEARCH | {"algorithm": "one-plus-one-es", "search.budget": 15_000}, [None]),
    (
        SMALL_RING | {"algorithm": "lipi-auto", "ring.cells": 2, "training.generations": 100},
        [None, 2],
    ),
    ({"algorithm": "daga-auto", "problem.name": "hiff", "search.budget": 10_000}, [None]),
]


def soak(folder, kills, rng):
    """Gives the number of kills that hit a live run."""
    landed = 0
    for number in range(10**6):
        settings, launches = EXPERIMENTS[number % len(EXPERIMENTS)]
        # Saving after every step puts many of the kills in the middle of a write.
        experiment = write_toml(folder / "e.toml", settings | {"job.checkpoint_seconds": 1e-6})
        out = folder / str(number)
        while not results(out) and landed < kills:
            job = start("run", experiment, "--out", out, ranks=rng.choice(launches))
            assert job.stdout.readline(), job.stderr.read()  # start-up is over
            time.sleep(rng.uniform(0, 0.8))
            assert job.poll() in (None, 0), job.stderr.read()
            landed += job.poll() is None
            kill_tree(job)
            assert all(map(numbers, results(out)))
        (survivor,), (plain,) = (
            hpc_coevo.run(settings, out),
            hpc_coevo.run(settings, folder / "plain"),
        )
        assert_identical(survivor.path, plain.path)
        if landed >= kills:
            return landed
    raise AssertionError("the runs end too quickly to be killed")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(soak(Path(scratch), int(sys.argv[1]), random.Random(1)), "kills did no harm")
