"""From a run's settings to its algorithm, and finding bad input before anything is written."""

import contextlib
import itertools
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from threadpoolctl import ThreadpoolController

from hpc_coevo.algorithm import Algorithm
from hpc_coevo.config.experiment import Run
from hpc_coevo.config.optimisers import Transfer
from hpc_coevo.config.settings import Settings
from hpc_coevo.errors import UserError
from hpc_coevo.parallel.signals import StopRequest
from hpc_coevo.parallel.world import World
from hpc_coevo.randomness import Seeds
from hpc_coevo.store.journal import Journal
from hpc_coevo.store.results import ResultFile

if TYPE_CHECKING:
    from hpc_coevo.evaluation.backend import WorkerPool
    from hpc_coevo.problems.user import UsersProblem


def build(
    run: Run,
    world: World,
    journals: Path | None = None,
    stop: StopRequest | None = None,
    ranks: "WorkerPool | None" = None,
) -> Algorithm:
    settings = run.settings
    seeds = Seeds(settings.header.seed, run.trial)
    world.patience = max(World.patience, settings.job.stall_seconds)  # while reading and compiling
    if "data" in settings.tables:
        from hpc_coevo.ring.setup import build_ring

        return build_ring(settings, seeds, world)
    from hpc_coevo.evaluation.backend import FitnessRunner
    from hpc_coevo.search.session import SearchSession

    def judge_for(problem: "UsersProblem", stage: int) -> FitnessRunner:
        journal = Journal(journals / f"evaluations-{stage}.log") if journals else None
        request = StopRequest() if stop is None else stop
        return FitnessRunner(problem, settings.job, ranks, journal, request)

    transfer, denoiser = settings.tables.get("transfer"), None
    if isinstance(transfer, Transfer) and transfer.denoiser:
        denoiser = ResultFile(transfer.denoiser.unchanged_path()).arrays("best").get("denoiser")
        if denoiser is None:
            raise UserError(f"{transfer.denoiser.text} is not a daga result, so has no denoiser")
    return SearchSession(settings, seeds, denoiser, judge_for)


def _inputs(settings: Settings) -> str:
    """The settings that can turn out wrong only when files are read or networks are built."""
    tables = settings.resolved("identity")
    training, search = tables.get("training", {}), tables.get("search", {})
    telling = [tables.get(name) for name in ("algorithm", "data", "model", "problem", "transfer")]
    telling += [training.get(key) for key in ("loss", "engine", "device")]
    return json.dumps([telling, search.get("hidden") if "transfer" in tables else None])


def representatives(runs: Iterable[Run]) -> list[Run]:
    """The first run with each set of inputs."""
    by_inputs: dict[str, Run] = {}
    for _, trials in itertools.groupby(runs, lambda run: id(run.settings)):
        run = next(trials)
        by_inputs.setdefault(_inputs(run.settings), run)
    return list(by_inputs.values())


_controllers: dict[int, ThreadpoolController] = {}


@contextlib.contextmanager
def limited_threads(threads: int) -> Iterator[None]:
    """Libraries would each start a thread for every core of a node that many ranks share."""
    if len(sys.modules) not in _controllers:  # looking for thread pools takes milliseconds
        _controllers[len(sys.modules)] = ThreadpoolController()
    with contextlib.ExitStack() as stack:
        stack.enter_context(_controllers[len(sys.modules)].limit(limits=threads))
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(threads)
        yield
