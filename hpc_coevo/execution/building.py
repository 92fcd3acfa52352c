"""From a run's settings to its algorithm, which is where bad files and networks come to light."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from hpc_coevo.algorithm import Algorithm
from hpc_coevo.arrays import Array
from hpc_coevo.config.optimisers import ProblemSettings, Transfer
from hpc_coevo.config.settings import RingSettings, Run, SearchSettings
from hpc_coevo.errors import UserError
from hpc_coevo.identity.environment import running
from hpc_coevo.identity.usage_log import UsageLog
from hpc_coevo.parallel.signals import StopRequest
from hpc_coevo.parallel.world import USUAL_PATIENCE, World
from hpc_coevo.randomness import Seeds
from hpc_coevo.store.folder import Folder
from hpc_coevo.store.results import ResultFile

if TYPE_CHECKING:
    from hpc_coevo.evaluation.evaluator import Evaluator
    from hpc_coevo.evaluation.pools import WorkerPool


@dataclass(frozen=True)
class Surroundings:
    """What a search needs to evaluate the user's fitness in a real run.

    The defaults do for an algorithm that is built only to check its inputs or to time it.

    Attributes:
        folder: Where the journal of slow evaluations goes.
        log: Records the files that the fitness uses.
        stop: Says whether a signal has come.
        ranks: The other MPI ranks, if they are to evaluate.
    """

    folder: Folder | None = None
    log: UsageLog | None = None
    stop: StopRequest = field(default_factory=StopRequest)
    ranks: "WorkerPool | None" = None


def build(run: Run, world: World, surroundings: Surroundings | None = None) -> Algorithm:
    """This rank's share of the run, ready for `start`.

    The libraries that a family needs are imported here, since they are slow to load.
    """
    settings, seeds = run.settings, Seeds(run.settings.header.seed, run.trial)
    patience = max(USUAL_PATIENCE, settings.job.stall_seconds)  # while reading and compiling
    with running(settings.users_code()), world.waiting_up_to(patience):
        if isinstance(settings, RingSettings):
            from hpc_coevo.ring.setup import build_ring

            return build_ring(settings, seeds, world)
        assert isinstance(settings, SearchSettings)
        return _build_search(run.id, settings, seeds, surroundings or Surroundings())


def _build_search(
    run_id: str, settings: SearchSettings, seeds: Seeds, around: Surroundings
) -> Algorithm:
    from hpc_coevo.evaluation.backend import UsersFitnessBackend
    from hpc_coevo.evaluation.evaluator import Evaluator
    from hpc_coevo.problems.catalogue import build_problem
    from hpc_coevo.problems.user import UsersProblem

    def evaluator(stage: int, chosen: ProblemSettings) -> "Evaluator":
        problem, backend = build_problem(chosen, seeds), None
        if isinstance(problem, UsersProblem):
            first_seed = int(seeds.stream("evaluations", stage).integers(2**32))
            journal = around.folder.journal(run_id, stage) if around.folder else None
            backend = UsersFitnessBackend(
                problem, settings.job, first_seed, around.stop, around.ranks, journal, around.log
            )
        return Evaluator(problem, chosen.target, settings.search, backend)

    problems = [*settings.earlier, settings.problem]
    evaluators = [evaluator(stage, problem) for stage, problem in enumerate(problems)]
    if settings.transfer is None:
        from hpc_coevo.search.run import SearchRun

        return SearchRun(settings, evaluators[0], seeds.stream("search"))
    from hpc_coevo.search.transfer import TransferRun

    return TransferRun(settings, evaluators, seeds, _earlier_denoiser(settings.transfer))


def _earlier_denoiser(transfer: Transfer) -> Array | None:
    if transfer.denoiser is None:
        return None
    best = ResultFile(transfer.denoiser.unchanged_path()).arrays("best")
    if "denoiser" not in best:
        raise UserError(f"{transfer.denoiser.text} is not a daga result, so has no denoiser")
    return best["denoiser"]
