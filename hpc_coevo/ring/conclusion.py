"""The end of a ring: its best pair and its diversity, without any rank holding all cells."""

from collections.abc import Mapping, Sequence

import numpy as np

from hpc_coevo.algorithm import Outcome, Summary
from hpc_coevo.arrays import Array, Doubles, Floats, Indices, State, ceil_div, nest
from hpc_coevo.data.dataset import Dataset, widened
from hpc_coevo.errors import UserError
from hpc_coevo.nets.interface import ROLES, Role
from hpc_coevo.nets.pca import one_blas_thread, row_blocks
from hpc_coevo.parallel.world import World
from hpc_coevo.ring.cell import Cell, CellContext
from hpc_coevo.ring.exchange import Blocks
from hpc_coevo.ring.history import by_field
from hpc_coevo.ring.member import Member

_SAMPLES = 20  # test rows that a result keeps with their reconstructions, for one figure
_BLOCK = 256  # rows that are reconstructed at a time, to bound the memory


def _broadcast(world: World, count: int, mine: Mapping[int, Member], number: int) -> Member:
    """That cell's member, on all ranks. `mine` are this rank's, and `count` is the ring's size."""
    shown = mine.get(number) or next(iter(mine.values())).blank()
    world.broadcast(shown.buffer, Blocks(count, world.size).rank_of(number))
    return shown


def _distances_to_later_cells(world: World, count: int, cells: Sequence[Cell]) -> Floats:
    """Each member is shown to all ranks in turn."""
    mine = {cell.number: cell.member for cell in cells}
    distances = np.zeros((len(cells), len(ROLES), count), np.float32)
    for number in range(count):
        shown = _broadcast(world, count, mine, number)
        for row, cell in zip(distances, cells, strict=True):
            if cell.number < number:
                row[:, number] = [_distance(cell.member, shown, role) for role in ROLES]
    return distances


@np.errstate(over="ignore", invalid="ignore")  # a cell may have diverged
def _distance(one: Member, other: Member, role: Role) -> float:
    return float(np.linalg.norm(one.network(role) - other.network(role)))


def _sample_rows(data: Dataset) -> Indices:
    # Users' files are often sorted by class, so their samples are spread over the split.
    step = 1 if "centroids" in data.description else max(1, len(data.test) // _SAMPLES)
    return data.test[::step][:_SAMPLES].copy()


def sample_inputs(data: Dataset) -> Array:
    """The test rows that a result keeps."""
    return widened(data.rows[_sample_rows(data)], data.shape, data.used_columns)


@np.errstate(divide="ignore", invalid="ignore")  # the mean may predict every test row
def _beside_baselines(context: CellContext, mse: float) -> Summary:
    """The model's RMSE and PCA's on the test rows, over that of predicting the training mean."""
    data, pca = context.data, context.pca()
    width, squares = data.rows.shape[1], np.zeros(2)
    with one_blas_thread():
        for block in row_blocks(data.test, width):
            rows = data.rows[block]
            squares += np.sum((rows - pca.mean) ** 2), np.sum((rows - pca.reconstruct(rows)) ** 2)
    of_mean, of_pca = squares / (len(data.test) * width)
    return {
        "test_relative_rmse": float(np.sqrt(mse / of_mean)),
        "pca_relative_rmse": float(np.sqrt(of_pca / of_mean)),
    }


def _wild_counts(data: Dataset) -> Summary:
    if (wild := data.description.get("wild_rows")) is None:
        return {}
    used = np.concatenate([data.train, data.validation, data.test])
    return {
        "wild_rows_left_out": len(np.setdiff1d(wild, used)),
        "wild_test_rows": len(np.intersect1d(wild, data.test)),
    }


def _hold_out(context: CellContext, best: Member, loss: str) -> tuple[Summary, State]:
    engine, data = context.engine, context.data

    def reconstruct(rows: np.ndarray) -> Floats:
        return engine.decode(best.network("decoder"), engine.encode(best.network("encoder"), rows))

    summary: Summary = {
        "test_l1": context.error(best, data.test),
        "test_mse": context.error(best, data.test, "mse"),
        "units": data.units,
    }
    summary |= _beside_baselines(context, float(summary["test_mse"])) | _wild_counts(data)
    summary["test_l1_original"] = summary["test_l1"]
    if data.units != "original":
        blocks = np.array_split(data.test, ceil_div(len(data.test), _BLOCK))
        errors = sum(abs(reconstruct(b) - data.rows[b]).sum(0, np.float64) for b in blocks)
        total = float(np.mean(errors * data.description["scale"]))
        summary["test_l1_original"] = total / len(data.test)
    if loss == "cross-entropy":
        summary["test_cross_entropy"] = context.error(best, data.test, loss)
    outputs = widened(reconstruct(_sample_rows(data)), data.shape, data.used_columns)
    return summary, {"inputs": sample_inputs(data), "reconstructions": outputs}


def conclude(
    context: CellContext,
    world: World,
    cells: Sequence[Cell],
    histories: Sequence[Doubles],
    costs: tuple[float, int],
) -> Outcome | None:
    """All ranks call this, and the first gets the outcome. `costs` are seconds and bytes sent."""
    data, chosen_by = context.data, cells[0].chosen_by
    finals = {cell.number: cell.final_member() for cell in cells}
    own = [context.error(member, data.validation, chosen_by) for member in finals.values()]
    errors = np.concatenate(world.gather_all(own))
    number = int(np.argmin(errors))
    best = _broadcast(world, context.ring.cells, finals, number)
    distances = _distances_to_later_cells(world, context.ring.cells, cells)
    shares = world.gather((histories, distances, *costs))
    if world.rank:
        return None
    tables, rows, seconds, bytes_sent = zip(*shares, strict=True)
    history = by_field([table for block in tables for table in block])
    if not np.isfinite(errors[number]) or np.nanmin(history["diverged"]) == 1:
        raise UserError("training diverged in every cell; lower training.learning_rate")
    upper = np.concatenate(rows).swapaxes(0, 1)  # by role, the distances above the diagonal
    summary, samples = _hold_out(context, best, context.training.loss)
    summary |= {
        "validation_l1": context.error(best, data.validation),
        "best_cell": number,
        "generations": len(history["l1"]),
        "train_seconds": max(seconds),
        **{
            name: float(np.nansum(history[name], dtype=np.float64))
            for name in ("cpu_seconds", "compute_seconds", "wait_seconds")
        },
        "bytes_sent_per_rank": max(bytes_sent),
        "engine": context.engine.name,
    }
    arrays = nest("history", history) | nest("samples", samples)
    arrays |= nest("data", data.description | {"shape": np.array(data.shape)})
    for role, matrix in zip(ROLES, upper, strict=True):
        arrays |= {f"best/{role}": best.network(role), f"diversity/{role}": matrix + matrix.T}
    return Outcome(summary, arrays | {"diversity/validation_error": errors})
