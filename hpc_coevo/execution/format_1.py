"""Whether a result in format 1 is still what its run gives.

Release 0.1 misread some data files, compiled some networks wrongly and trusted some false optima.
The fixes changed no id, so such a result is compared with the run's inputs as they are read now.
"""

import numpy as np

from hpc_coevo import ioh_adapter
from hpc_coevo.config.autoencoders import UserData
from hpc_coevo.config.settings import RingSettings, Run, SearchSettings, Settings
from hpc_coevo.execution.inputs import inputs_key
from hpc_coevo.parallel.world import World
from hpc_coevo.randomness import Seeds
from hpc_coevo.store.folder import Folder
from hpc_coevo.store.results import ResultFile


def may_be_affected_by_fixes(settings: Settings) -> bool:
    """Apart from the user's code, only their data can be."""
    return isinstance(settings, RingSettings) and isinstance(settings.data, UserData)


def _outdated_training(settings: RingSettings, result: ResultFile) -> str | None:
    from hpc_coevo.ring.conclusion import sample_inputs
    from hpc_coevo.ring.setup import build_context

    context, _ = build_context(settings, Seeds(settings.header.seed, result.trial), World())
    then, now = result.arrays("samples")["inputs"], sample_inputs(context.data)
    if then.shape != now.shape or not np.allclose(then, now, atol=1e-6, equal_nan=True):
        return "release 0.1 read the data in another way"
    if result.summary["engine"] == "compiled" != context.engine.name:
        return "release 0.1 did not train these networks as PyTorch does"
    return None


def _outdated_search(settings: SearchSettings, result: ResultFile) -> str | None:
    fitness = settings.users_fitness
    if fitness is None or not fitness.may_be_ioh:
        return None
    if not ioh_adapter.is_problem(problem := fitness.fitness.load_object()):
        return None
    if fitness.bounds is not None:
        return "release 0.1 ignored problem.bounds"
    trusted_ioh = fitness.target is None and np.isfinite(result.summary["target"])
    if trusted_ioh and ioh_adapter.target_of(problem) is None:
        return "release 0.1 trusted a false optimum"
    return None


class Format1Results:
    """Looks at one result for each set of inputs."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._keys: dict[int, str] = {}
        self._verdicts: dict[str, str | None] = {}

    def why_outdated(self, run_id: str, run: Run) -> str | None:
        settings, result = run.settings, ResultFile(self._folder.result(run_id))
        if id(settings) not in self._keys:
            self._keys[id(settings)] = inputs_key(settings)
        if (key := self._keys[id(settings)]) not in self._verdicts:
            if isinstance(settings, RingSettings):
                self._verdicts[key] = _outdated_training(settings, result)
            elif isinstance(settings, SearchSettings):
                self._verdicts[key] = _outdated_search(settings, result)
        return self._verdicts[key]
