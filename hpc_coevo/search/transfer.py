"""DAGA's transfer: problems that are solved one after another with the same denoiser."""

from collections.abc import Mapping, Sequence

import numpy as np

from hpc_coevo.algorithm import Outcome, Progress
from hpc_coevo.arrays import Array, State, branch, nest
from hpc_coevo.config.settings import SearchSettings
from hpc_coevo.errors import UserError
from hpc_coevo.evaluation.evaluator import Evaluator
from hpc_coevo.randomness import Seeds
from hpc_coevo.search import probes
from hpc_coevo.search.daga import Daga
from hpc_coevo.search.run import SearchRun


class TransferRun:
    """A `SearchRun` for each problem, or *stage*, in turn. The last gives the result.

    See `Algorithm`.

    Args:
        evaluators: One for each stage.
        denoiser: The parameters to start from, if they come from another run.
    """

    parts, lockstep = range(1), True

    def __init__(
        self,
        settings: SearchSettings,
        evaluators: Sequence[Evaluator],
        seeds: Seeds,
        denoiser: Array | None,
    ) -> None:
        spaces = [evaluator.problem.space for evaluator in evaluators]
        if len({(type(space), space.size) for space in spaces}) > 1:
            raise UserError(
                "problems that share a denoiser must have one size, and all bits or all reals"
            )
        self._settings, self._evaluators, self._seeds = settings, evaluators, seeds
        self._enter(0, denoiser, seconds=0.0)

    def _enter(self, stage: int, denoiser: Array | None, seconds: float) -> None:
        # The random streams are counted from the last stage. So the last problem starts from the
        # same population as in a run without earlier problems, with which it will be compared.
        rng = self._seeds.stream("search", len(self._evaluators) - 1 - stage)
        self._stage, self._search = stage, SearchRun(self._settings, self._evaluators[stage], rng)
        self._search.seconds = seconds
        if denoiser is not None:
            self._daga.adopt(denoiser)
        self._first_samples = probes.samples(self._daga, self._seeds)

    @property
    def _daga(self) -> Daga:
        optimiser: Daga = self._search.driver.optimiser
        return optimiser

    def start(self, saved: Mapping[int, State]) -> None:
        if saved:
            state = saved[0]
            self._enter(int(state["stage"]), None, float(state["seconds"]))
            self._search.driver.restore(branch("optimiser", state))
            for stage, evaluator in enumerate(self._evaluators):
                evaluator.restore(branch(f"evaluator{stage}", state))
            self._first_samples = state["samples"]
        self._search.start({})

    @property
    def finished(self) -> bool:
        return self._evaluators[-1].finished

    def step(self) -> None:
        if self._search.finished:
            self._enter(self._stage + 1, self._daga.denoiser.parameters, self._search.seconds)
        self._search.step()

    def idle(self) -> None:
        pass

    def position(self, part: int) -> int:
        return sum(evaluator.used for evaluator in self._evaluators)

    def state(self, part: int) -> State:
        state = self._search.state(part)
        for stage, evaluator in enumerate(self._evaluators):
            state |= nest(f"evaluator{stage}", evaluator.state())
        return state | {"stage": np.array(self._stage), "samples": self._first_samples}

    def progress(self) -> Progress:
        (done, budget, note), stages = self._search.progress(), len(self._evaluators)
        if stages > 1:
            note += f" (problem {self._stage + 1} of {stages})"
        return Progress(self._stage * budget + done, stages * budget, note)

    def withdraw_doubtful(self) -> int | None:
        positions, before = [], 0  # each stage counts its evaluations from 0
        for evaluator in self._evaluators:
            if evaluator.backend and (first := evaluator.backend.withdraw_doubtful()) is not None:
                positions.append(before + first)
            before += evaluator.used
        return min(positions, default=None)

    def close(self) -> None:
        for evaluator in self._evaluators:
            if evaluator.backend:
                evaluator.backend.close()

    def population(self) -> State:
        return self._search.population()

    def result_bytes(self) -> int:
        return self._search.result_bytes() + self._daga.denoiser.parameters.nbytes

    def outcome(self) -> Outcome:
        last = self._search.outcome()
        arrays = {"best/denoiser": self._daga.denoiser.parameters}
        arrays |= nest("samples", probes.at_end(self._daga, self._seeds, self._first_samples))
        if earlier := self._evaluators[:-1]:
            arrays["earlier/evaluations"] = np.array([one.solved_at()[0] for one in earlier])
            arrays["earlier/solved"] = np.array([one.solved for one in earlier])
        return Outcome(last.summary, last.arrays | arrays)
