"""The Python interface: each command as a function."""

import os
import tempfile
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hpc_coevo.arrays import Array
from hpc_coevo.config.autoencoders import UserModel
from hpc_coevo.config.experiment import Source, load_experiment
from hpc_coevo.config.optimisers import UserFitness
from hpc_coevo.config.settings import Job
from hpc_coevo.config.site import SiteSource, load_site
from hpc_coevo.errors import UserError
from hpc_coevo.execution import checking
from hpc_coevo.execution import status as surveying
from hpc_coevo.execution.events import Event, EventSink, LogLines, RunsFailed, Stopped
from hpc_coevo.execution.local import run_experiment
from hpc_coevo.parallel.launch import current_world
from hpc_coevo.results import export as exporting
from hpc_coevo.results.result import Result
from hpc_coevo.store import submissions
from hpc_coevo.store.folder import Folder

if TYPE_CHECKING:
    from hpc_coevo.search.optimiser import Optimiser
    from hpc_coevo.slurm.submit import Submitted

__all__ = ["Result", "RunsFailed", "Stopped", "UserError"]

Place = str | os.PathLike[str]
Overrides = Mapping[str, Any] | None


def _teller(verbose: bool) -> EventSink:
    def quietly(event: Event) -> None:
        if event.kind == "note" and not event.text.startswith("resuming at"):
            warnings.warn(event.line, stacklevel=1)

    return LogLines() if verbose else quietly


def run(
    experiment: Source,
    out: Place,
    overrides: Overrides = None,
    *,
    jobs: int = 1,
    index: int | None = None,
    verbose: bool = False,
) -> list[Result]:
    """Do the runs of an experiment that `out` lacks, and return all its results, in order."""
    folder, results = Folder.at(out), []
    for wanted in run_experiment(experiment, folder, overrides, jobs, index, _teller(verbose)):
        model = wanted.settings.tables.get("model")
        modules = (model.encoder, model.decoder) if isinstance(model, UserModel) else None
        results.append(Result(folder.result(wanted.id), modules))
    if absent := current_world().from_root(lambda: sum(not r.path.exists() for r in results)):
        raise UserError(f"{absent} of these runs are still running or queued elsewhere")
    return results


def submit(
    experiment: Source,
    out: Place,
    overrides: Overrides = None,
    *,
    site: SiteSource = None,
    dry_run: bool = False,
) -> "Submitted":
    """Queue the runs that `out` lacks and that are not queued already."""
    from hpc_coevo.slurm.submit import submit_experiment

    profile = load_site(site)
    return submit_experiment(
        experiment, Folder.at(out), profile, overrides, dry_run, _teller(False)
    )


def check(
    experiment: Source, overrides: Overrides = None, *, site: SiteSource = None, out: Place = "runs"
) -> list[checking.Estimate]:
    """Take real steps with each set of settings; with a site, also run a two-node test job."""
    profile = load_site(site)
    estimates = checking.check(load_experiment(experiment, overrides).runs)
    if site is not None:
        from hpc_coevo.slurm.probe import probe_site

        probe_site(profile, Folder.at(out), _teller(False))
    return estimates


def status(out: Place) -> list[surveying.RunStatus]:
    return surveying.status(Folder.at(out))


def cancel(out: Place) -> list[str]:
    return submissions.cancel(Folder.at(out))


def export(results: Place, out: Place) -> list[Path]:
    return exporting.export(Path(results), Path(out))


def load_result(path: Place, encoder: Any = None, decoder: Any = None) -> Result:
    """A result file. Name the networks again, as in the experiment, if they were your own."""
    return Result(Path(path), None if encoder is None else (encoder, decoder))


class Best(NamedTuple):
    solution: Array
    fitness: float
    evaluations: int
    solved: bool


def _search_experiment(algorithm: str, fitness: Any, settings: dict[str, Any]) -> dict[str, Any]:
    tables = {"problem": UserFitness.model_fields, "job": Job.model_fields, "": ["seed"]}
    experiment = {"algorithm": algorithm, "problem.fitness": fitness}
    for key, value in settings.items():
        table = next((name for name, keys in tables.items() if key in keys), "search")
        experiment[f"{table}.{key}".lstrip(".")] = value
    return experiment


def optimise(
    fitness: Callable[..., Any] | str,
    *,
    algorithm: str = "daga-auto",
    out: Place | None = None,
    verbose: bool = False,
    **settings: Any,
) -> Best:
    """Search with your own fitness function. With `out`, the result is kept and can resume.

    `settings` are those of [problem], [search] and [job], and `seed`: size=100, goal="max", ...
    """
    experiment = _search_experiment(algorithm, fitness, settings)
    with tempfile.TemporaryDirectory() as scratch:
        world = current_world()
        if out is None and world.size > 1:
            raise UserError("under MPI, give out= a folder that all ranks see")
        try:
            (result,) = run(experiment, out or scratch, verbose=verbose)
        except Stopped:
            raise Stopped(
                "stopped by a signal" + ("; call again to resume" if out else "")
            ) from None
        found = result.summary
        return Best(result.solution, found["best_fitness"], found["evaluations"], found["solved"])


def optimiser(algorithm: str, **settings: Any) -> "Optimiser":
    """An optimiser to drive yourself with `ask` and `tell`; `settings` as for `optimise`."""
    from hpc_coevo.problems.user import users_space
    from hpc_coevo.randomness import Seeds
    from hpc_coevo.search.methods import make_optimiser

    experiment = load_experiment(_search_experiment(algorithm, sum, settings))
    if experiment.unused:
        raise UserError(f"{algorithm} has no use for {', '.join(experiment.unused)}")
    resolved = experiment.runs[0].settings
    space = users_space(resolved.table("problem", UserFitness))
    return make_optimiser(resolved, space, Seeds(resolved.header.seed, 0).stream("search"))
