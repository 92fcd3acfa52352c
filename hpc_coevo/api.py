"""The Python interface: each command as a function. The examples here are run as tests."""

import os
import tempfile
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hpc_coevo.arrays import Array
from hpc_coevo.config.autoencoders import UserModel
from hpc_coevo.config.experiment import Source, keywords_of, load_experiment
from hpc_coevo.config.optimisers import UserFitness
from hpc_coevo.config.settings import Job, Run, SearchSettings
from hpc_coevo.config.site import SiteSource, load_site
from hpc_coevo.errors import UserError
from hpc_coevo.execution import checking
from hpc_coevo.execution import status as surveying
from hpc_coevo.execution.events import Event, EventSink, LogLines
from hpc_coevo.execution.exits import RunsFailed, Stopped
from hpc_coevo.execution.local import run_experiment
from hpc_coevo.execution.planning import unused_notes
from hpc_coevo.parallel.launch import current_world
from hpc_coevo.results import export as exporting
from hpc_coevo.results.result import Result
from hpc_coevo.store import submissions
from hpc_coevo.store.folder import Folder

if TYPE_CHECKING:
    from hpc_coevo.search.optimiser import Optimiser
    from hpc_coevo.slurm.submit import Submitted

Place = str | os.PathLike[str]
Overrides = Mapping[str, Any] | None


def _warn_of_notes(event: Event) -> None:
    if event.kind == "note":
        warnings.warn(event.line, stacklevel=1)


def _sink(verbose: bool) -> EventSink:
    return LogLines() if verbose else _warn_of_notes


def _result_of(run: Run, folder: Folder) -> Result:
    model = run.settings.tables().get("model")
    modules = (model.encoder, model.decoder) if isinstance(model, UserModel) else None
    return Result(folder.result(run.id), modules)


def run(
    experiment: Source,
    out: Place,
    overrides: Overrides = None,
    *,
    jobs: int = 1,
    index: int | None = None,
    verbose: bool = False,
) -> list[Result]:
    """Do the runs of an experiment that `out` lacks, and return all its results, in order.

    Args:
        experiment: The path of a TOML file, or its tables as a dictionary.
        out: The folder for results and checkpoints.
        overrides: Settings that win over the experiment's, such as `{"ring.cells": 8}`.
        jobs: How many runs to do at a time, each in its own process.
        index: Do only this run, counted from 0.
        verbose: Print progress. Otherwise only notes are shown, as warnings.

    >>> experiment = {"algorithm": "ga", "trials": 2, "problem": {"name": "max-ones", "size": 20}}
    >>> [result.summary["best_fitness"] for result in run(experiment, "runs")]
    [20.0, 20.0]
    """
    folder = Folder.at(out)
    runs = run_experiment(experiment, folder, overrides, jobs, index, _sink(verbose))
    results = [_result_of(one, folder) for one in runs]
    if absent := current_world().from_root(lambda: sum(not r.path.exists() for r in results)):
        raise UserError(f"other processes or jobs still have {absent:,} of these runs in hand")
    return results


def submit(
    experiment: Source,
    out: Place,
    overrides: Overrides = None,
    *,
    site: SiteSource = None,
    dry_run: bool = False,
    verbose: bool = False,
) -> "Submitted":
    """Queue the runs that `out` lacks and that are not queued already, as Slurm job arrays.

    Args:
        experiment, out, overrides, verbose: As for `run`.
        site: The path of a site profile, or its keys as a dictionary.
        dry_run: Only make the job scripts. This needs no Slurm.

    Returns:
        The `runs`, the `jobs` that they were given, their `scripts` and their `core_hours`.

    >>> submitted = submit({"algorithm": "lipi-ae", "trials": 30}, "runs", dry_run=True)
    >>> len(submitted.runs), "#SBATCH --ntasks=5" in submitted.scripts[0]
    (30, True)
    """
    from hpc_coevo.slurm.submit import submit_experiment

    folder, profile = Folder.at(out), load_site(site)
    return submit_experiment(experiment, folder, profile, overrides, dry_run, _sink(verbose))


def check(
    experiment: Source,
    overrides: Overrides = None,
    *,
    site: SiteSource = None,
    out: Place = "runs",
    verbose: bool = False,
) -> list[checking.Estimate]:
    """Find mistakes by taking real steps with each set of settings, and estimate their cost.

    Args:
        experiment, overrides, verbose: As for `run`.
        site: If given, a test job on two nodes also proves MPI, and that both can write to `out`.

    Returns:
        For each set of settings: `label`, `runs`, and one run's `cores`, `seconds`,
        `memory_bytes` and `disk_bytes`.

    >>> (estimate,) = check({"algorithm": "lipi-ae", "trials": 30, "data.dimensions": 50})
    >>> estimate.runs, estimate.cores
    (30, 5)
    """
    profile, loaded, emit = load_site(site), load_experiment(experiment, overrides), _sink(verbose)
    for note in unused_notes(loaded):
        emit(Event("note", note))
    estimates = checking.check(loaded.runs)
    if site is not None:
        from hpc_coevo.slurm.probe import probe_site

        probe_site(profile, Folder.at(out), emit)
    return estimates


def status(out: Place) -> list[surveying.RunStatus]:
    """Where each run of an output folder stands.

    Returns:
        For each run: `id`, `label`, `trial`, `detail`, the path of its `log`, and its `state`,
        which is "done", "running", "queued", "failed", "stopped" or "missing".

    >>> _ = run({"algorithm": "ga", "trials": 2, "problem.name": "max-ones"}, "runs", index=0)
    >>> [row.state for row in status("runs")]
    ['done', 'missing']
    """
    return surveying.status(Folder.at(out))


def cancel(out: Place) -> list[str]:
    """End the Slurm jobs of an output folder, and return their ids. Running ones save first.

    >>> _ = run({"algorithm": "ga", "problem.name": "max-ones"}, "runs")
    >>> cancel("runs")  # nothing was submitted
    []
    """
    return submissions.cancel(Folder.at(out))


def export(results: Place, out: Place) -> list[Path]:
    """Write best models as plain PyTorch files, and best solutions as plain arrays.

    Args:
        results: An output folder, or one result file.
        out: Each run gets a folder in this one.

    Returns:
        Those folders.

    >>> _ = run({"algorithm": "ga", "problem.name": "max-ones"}, "runs")
    >>> (folder,) = export("runs", "solutions")
    >>> sorted(file.name for file in folder.iterdir())
    ['run.json', 'solution.npy']
    """
    return exporting.export(Path(results), Path(out))


def load_result(path: Place, encoder: Any = None, decoder: Any = None) -> Result:
    """Open a result file.

    Args:
        path: Such as `runs/a/runs/<id>.h5`.
        encoder, decoder: The networks, named as in the experiment, if they were your own.

    >>> (result,) = run({"algorithm": "ga", "problem.name": "max-ones"}, "runs")
    >>> load_result(result.path).solution.shape
    (128,)
    """
    return Result(Path(path), None if encoder is None else (encoder, decoder))


class Best(NamedTuple):
    """What `optimise` found. The evaluations are those up to the target, or else all."""

    solution: Array
    fitness: float
    evaluations: int
    solved: bool


def _table_of(key: str) -> str:
    if key in UserFitness.model_fields:
        return "problem"
    return "job" if key in Job.model_fields else "search"


def _search_experiment(algorithm: Any, fitness: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """Put each keyword into its table."""
    experiment = {"algorithm": algorithm, "problem.fitness": fitness}
    optimisers_keywords = keywords_of(algorithm)
    for key, value in settings.items():
        if "." in key:
            experiment[key] = value
        elif key == "seed":
            experiment["seed"] = value
            if key in optimisers_keywords:
                experiment.setdefault("search.seed", value)
        elif (table := _table_of(key)) != "search" and key in optimisers_keywords:
            raise UserError(
                f"{key} could mean {table}.{key} or your optimiser's keyword; say which, as in "
                f'**{{"{table}.{key}": ..., "search.{key}": ...}}'
            )
        else:
            experiment[f"{table}.{key}"] = value
    return experiment


def _with_logs_quoted(message: str, out: Place) -> str:
    """A failure's message with the tracebacks that it refers to, for a folder that is to go."""
    for row in status(out):
        if row.log and (reference := f" (see {row.log})") in message:
            message = message.replace(reference, "\n" + Path(row.log).read_text().rstrip())
    return message


def optimise(
    fitness: Callable[..., Any] | str,
    *,
    algorithm: str | type = "daga-auto",
    out: Place | None = None,
    verbose: bool = False,
    **settings: Any,
) -> Best:
    """Search with your own fitness function.

    Args:
        fitness: It takes a solution of shape (size,), and returns a number. Or "file.py:name".
        algorithm: A method's name, "file.py:Class", or your own class.
        out: If given, the result is kept there, and a stopped call resumes.
        verbose: Print progress.
        settings: `seed`, and the keys of [problem], [search] and [job]. If your class has a
            keyword `seed`, it gets that too. Any other name that it shares with [problem] or [job]
            needs its table, as in `**{"problem.size": 30, "search.size": 10}`.

    Returns:
        The best `solution`, its `fitness`, the `evaluations` and whether the target was `solved`.

    >>> best = optimise(lambda x: x.sum(), size=30, goal="max", target=30)
    >>> best.solved, best.fitness, best.solution.shape
    (True, 30.0, (30,))
    """
    experiment = _search_experiment(algorithm, fitness, settings)
    if out is None and current_world().size > 1:
        raise UserError("under MPI, give out= a folder that all ranks see")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            (result,) = run(experiment, out or scratch, verbose=verbose)
        except Stopped:
            advice = "; call again to resume" if out else ""
            raise Stopped(f"stopped by a signal{advice}") from None
        except RunsFailed as failure:
            if out:
                raise
            raise RunsFailed(_with_logs_quoted(str(failure), scratch)) from None
        found = result.summary
        return Best(result.solution, found["best_fitness"], found["evaluations"], found["solved"])


def optimiser(algorithm: str | type, **settings: Any) -> "Optimiser":
    """An optimiser to drive yourself with `ask` and `tell`.

    Args:
        algorithm, settings: As for `optimise`.

    >>> es = optimiser("one-plus-one-es", size=2, bounds=[-1, 1], goal="min")
    >>> for _ in range(200):
    ...     solutions = es.ask()
    ...     es.tell(solutions, (solutions**2).sum(axis=1))
    >>> es.best_fitness < 1e-6
    True
    """
    from hpc_coevo.problems.user import users_space
    from hpc_coevo.randomness import Seeds
    from hpc_coevo.search.driver import Driver
    from hpc_coevo.search.optimiser import Optimiser

    # The caller does the evaluating, so any function will do as the fitness.
    experiment = load_experiment(_search_experiment(algorithm, sum, settings))
    resolved = experiment.runs[0].settings
    if not isinstance(resolved, SearchSettings) or resolved.users_fitness is None:
        raise UserError(f"{resolved.method.name} trains autoencoders, and is no optimiser")
    if experiment.unused:
        raise UserError(f"{resolved.method.name} has no use for {', '.join(experiment.unused)}")
    rng = Seeds(resolved.header.seed, 0).stream("search")
    return Optimiser(Driver(resolved, users_space(resolved.users_fitness), rng))
