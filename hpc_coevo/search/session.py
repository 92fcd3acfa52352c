"""A search as the run loop sees it: one problem, or several that share a denoiser."""

import time
from collections.abc import Callable, Mapping

import numpy as np

from hpc_coevo.algorithm import Outcome, Progress, Summary
from hpc_coevo.arrays import Array, State, branch, nest
from hpc_coevo.config.optimisers import ProblemSettings, Search
from hpc_coevo.config.settings import Settings
from hpc_coevo.errors import UserError
from hpc_coevo.problems.catalogue import build_problem
from hpc_coevo.problems.user import UsersProblem
from hpc_coevo.randomness import Seeds
from hpc_coevo.search.daga import Daga
from hpc_coevo.search.evaluator import EvaluationBackend, Evaluator
from hpc_coevo.search.methods import make_optimiser

_STEP_SECONDS = 0.05
_SAMPLES, _SAMPLED_VALUES = 100, 1 << 16
_LONGEST_ENUMERATED = 8  # bits, for the matrix of transitions


class SearchSession:
    """See `Algorithm`."""

    parts, lockstep = range(1), True

    def __init__(
        self,
        settings: Settings,
        seeds: Seeds,
        denoiser: Array | None,
        judge_for: Callable[[UsersProblem, int], EvaluationBackend],
    ) -> None:
        self._settings, self._seeds = settings, seeds
        self._search = settings.table("search", Search)
        self._evaluators = []
        for stage, chosen in enumerate(
            [*settings.earlier, settings.table("problem", ProblemSettings)]
        ):
            problem = build_problem(chosen, seeds)
            judge = judge_for(problem, stage) if isinstance(problem, UsersProblem) else None
            self._evaluators.append(Evaluator(problem, chosen.target, self._search, judge))
        if (
            len({(e.problem.space.size, e.problem.space.bounds is None) for e in self._evaluators})
            > 1
        ):
            raise UserError(
                "problems that share a denoiser must have one size, and all bits or all reals"
            )
        self._seconds, self._exhausted = 0.0, False
        self._enter(0, denoiser)

    def _enter(self, stage: int, denoiser: Array | None) -> None:
        self._stage, self._evaluator = stage, self._evaluators[stage]
        # Counted from the end, so the last problem starts from the same population as its control.
        rng = self._seeds.stream("search", len(self._evaluators) - 1 - stage)
        self._optimiser = make_optimiser(self._settings, self._evaluator.problem.space, rng)
        if isinstance(self._optimiser, Daga) and denoiser is not None:
            self._optimiser.adopt(denoiser)
        self._first_samples = self._samples()

    def _samples(self) -> Array:
        """What the denoiser makes of random inputs, the same ones each time."""
        space, rng = self._optimiser.space, self._seeds.stream("samples")
        if not isinstance(self._optimiser, Daga):
            return np.empty(0)
        count = max(1, min(_SAMPLES, _SAMPLED_VALUES // space.size))
        return self._optimiser.vary(space.random(count, rng), rng)

    def start(self, saved: Mapping[int, State]) -> None:
        self._optimiser.warm_up()
        if not self._evaluator.judge:  # compile now, so that the search's time is its own
            self._evaluator.problem(self._optimiser.space.random(1, np.random.default_rng(0)))
        for state in saved.values():
            self._enter(int(state["stage"]), None)
            self._optimiser.restore(branch("optimiser", state))
            for stage, evaluator in enumerate(self._evaluators):
                evaluator.restore(branch(f"evaluator{stage}", state))
            self._seconds, self._first_samples = float(state["seconds"]), state["samples"]

    @property
    def finished(self) -> bool:
        return self._exhausted or self._evaluators[-1].finished

    def step(self) -> None:
        began = time.perf_counter()
        while (
            not self.finished and self._generation() and time.perf_counter() - began < _STEP_SECONDS
        ):
            pass
        self._seconds += time.perf_counter() - began

    def _generation(self) -> bool:
        """False while slow evaluations are still under way."""
        if self._evaluator.finished:
            assert isinstance(self._optimiser, Daga)
            self._enter(self._stage + 1, self._optimiser.denoiser.parameters)
        batch = self._optimiser.batch
        self._exhausted = not len(batch)
        fitness = None if self._exhausted else self._evaluator.evaluate(batch)
        if fitness is not None and len(fitness) == len(batch):
            self._optimiser.tell(fitness)
        return fitness is not None

    def idle(self) -> None:
        pass

    def position(self, part: int) -> int:
        return sum(evaluator.used for evaluator in self._evaluators)

    def state(self, part: int) -> State:
        state = nest("optimiser", self._optimiser.state())
        for stage, evaluator in enumerate(self._evaluators):
            state |= nest(f"evaluator{stage}", evaluator.state())
        clock = {"stage": np.array(self._stage), "seconds": np.array(self._seconds)}
        return state | clock | {"samples": self._first_samples}

    def progress(self) -> Progress:
        budget, evaluator, stages = self._search.budget, self._evaluator, len(self._evaluators)
        note = f"{evaluator.used:,} of {budget:,} evaluations"
        note += f", best {evaluator.best_fitness:.10g}" if evaluator.improvements else ""
        note += f" (problem {self._stage + 1} of {stages})" if stages > 1 else ""
        return Progress(self._stage * budget + evaluator.used, stages * budget, note)

    def close(self) -> None:
        for evaluator in self._evaluators:
            if evaluator.judge:
                evaluator.judge.close()

    def population(self) -> State:
        return self._optimiser.population()

    def outcome(self) -> Outcome:
        evaluator, space = self._evaluator, self._optimiser.space
        if not evaluator.improvements:
            raise UserError(f"every evaluation failed. The first:\n{evaluator.failures[0][1]}")
        evaluations, generations = evaluator.solved_at()
        summary: Summary = {
            "best_fitness": evaluator.best_fitness,
            "evaluations": evaluations,
            "generations": generations,
            "solved": evaluator.solved,
            "search_seconds": self._seconds,
            "evaluations_used": evaluator.used,
            "failed_evaluations": evaluator.failed,
            "goal": space.goal,
            "size": space.size,
            "target": np.nan if evaluator.target is None else float(evaluator.target),
        }
        record = evaluator.state()
        at, generation, fitness = record["improvements"].T
        arrays = {
            "best/solution": space.for_users(evaluator.best),
            "history/evaluations": at.astype(np.int64),
            "history/generation": generation.astype(np.int64),
            "history/best_fitness": fitness,
        }
        if evaluator.failures:
            arrays["failures/evaluation"] = record["failed_evaluations"]
            arrays["failures/reason"] = record["reasons"]
        if earlier := self._evaluators[:-1]:
            arrays["earlier/evaluations"] = np.array([e.solved_at()[0] for e in earlier])
            arrays["earlier/solved"] = np.array([e.solved for e in earlier])
        if isinstance(self._optimiser, Daga):
            arrays["best/denoiser"] = self._optimiser.denoiser.parameters
            arrays |= {"samples/at_start": self._first_samples, "samples/at_end": self._samples()}
            if space.bounds is None and space.size <= _LONGEST_ENUMERATED:
                arrays["samples/transitions"] = self._optimiser.transitions()
        return Outcome(summary, arrays)
