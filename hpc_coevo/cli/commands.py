"""The commands. Each imports what it needs when it is called, so that all start quickly."""

from pathlib import Path
from typing import Annotated, Any

import typer

from hpc_coevo.cli import printing
from hpc_coevo.errors import UserError
from hpc_coevo.messages import counted
from hpc_coevo.store.atomic import publish
from hpc_coevo.store.folder import Folder

app = typer.Typer(
    help="Coevolved autoencoders (Lipi-AE) and autoencoder-guided search (DAGA) on clusters.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ExperimentFile = Annotated[Path, typer.Argument(help="The experiment's TOML file.")]
Results = Annotated[Path, typer.Argument(help="The folder that was given as --out.")]
Out = Annotated[Path, typer.Option(help="The folder for results.")]
Sets = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a setting.")
]
SiteFile = Annotated[Path | None, typer.Option(help="A site profile.")]


def _overrides(sets: list[str] | None) -> dict[str, Any]:
    from hpc_coevo.config.experiment import parse_override

    return dict(map(parse_override, sets or []))


@app.command()
def init(
    path: Annotated[Path, typer.Argument(help="The file to write.")] = Path("experiment.toml"),
    search: Annotated[bool, typer.Option("--search", help="For an optimiser.")] = False,
) -> None:
    """Write an experiment file to start from."""
    name = "search.toml" if search else "autoencoder.toml"
    starter = Path(__file__).with_name("starters") / name
    if not publish(path, starter.read_bytes(), overwrite=False):
        raise UserError(f"{path} exists already; name another file")
    print(f"wrote {path}")


@app.command()
def check(
    experiment: ExperimentFile, sets: Sets = None, site: SiteFile = None, out: Out = Path("runs")
) -> None:
    """Find mistakes before the queue, and estimate the cost. With --site, test MPI and --out."""
    from hpc_coevo import api

    printing.estimates(api.check(experiment, _overrides(sets), site=site, out=out, verbose=True))


@app.command()
def run(
    experiment: ExperimentFile,
    out: Out = Path("runs"),
    sets: Sets = None,
    jobs: Annotated[int, typer.Option(help="Runs at a time, each in its own process.")] = 1,
    index: Annotated[int | None, typer.Option(help="Only this run, counted from 0.")] = None,
) -> None:
    """Do the runs that are missing, here or on the ranks of mpiexec or srun."""
    from hpc_coevo.cli.progress import display
    from hpc_coevo.execution.local import run_experiment

    folder = Folder.at(out)
    with display() as shown:
        runs = run_experiment(experiment, folder, _overrides(sets), jobs, index, shown)
    if not shown.runs_to_do:
        printing.earlier_results(runs, folder)


@app.command()
def submit(
    experiment: ExperimentFile,
    out: Out = Path("runs"),
    sets: Sets = None,
    site: SiteFile = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show, but do not submit.")] = False,
) -> None:
    """Queue the runs that are missing as Slurm job arrays."""
    from hpc_coevo import api

    overrides = _overrides(sets)
    submitted = api.submit(experiment, out, overrides, site=site, dry_run=dry_run, verbose=True)
    if dry_run:
        printing.dry_run(submitted)


@app.command()
def status(
    results: Results, as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False
) -> None:
    """Show what is done, running, queued or failed. Exits with 1 if a run has failed."""
    from hpc_coevo.execution.status import status as survey

    rows = survey(Folder.at(results))
    printing.status(rows, as_json)
    raise typer.Exit(int(any(row.state == "failed" for row in rows)))


@app.command()
def cancel(results: Results) -> None:
    """End a sweep's Slurm jobs. Running ones save their state first."""
    from hpc_coevo.store import submissions

    print(f"cancelled {counted(len(submissions.cancel(Folder.at(results))), 'job')}")


@app.command()
def report(
    results: Annotated[list[Path], typer.Argument(help="One or more results folders.")],
    out: Annotated[Path, typer.Option(help="The folder to write to.")] = Path("report"),
    by: Annotated[list[str] | None, typer.Option(help="Compare along this setting only.")] = None,
    against: Annotated[
        str | None, typer.Option(help="The baseline: a name, an algorithm or KEY=VALUE.")
    ] = None,
    figures: Annotated[int | None, typer.Option(help="The most figures to draw.")] = None,
) -> None:
    """Write index.html, figures and tables."""
    import hpc_coevo_analysis as analysis

    try:
        print(analysis.report(results, out, by or (), against, figures))
    except analysis.AnalysisError as error:
        raise UserError(str(error)) from None


@app.command()
def export(
    results: Annotated[Path, typer.Argument(help="A results folder, or one result file.")],
    out: Annotated[Path, typer.Option(help="The folder to write to.")] = Path("models"),
) -> None:
    """Write best models as PyTorch state dicts, and best solutions as .npy."""
    from hpc_coevo.results.export import export as write

    print(*write(results, out), sep="\n")
