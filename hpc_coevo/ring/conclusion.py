"""The end of a ring: its best pair and its diversity, without any rank holding all cells."""

from collections.abc import Sequence

import numpy as np

from hpc_coevo.algorithm import Outcome, Summary
from hpc_coevo.arrays import Doubles, Floats, State, nest
from hpc_coevo.data.dataset import widened
from hpc_coevo.errors import UserError
from hpc_coevo.nets.interface import ROLES
from hpc_coevo.parallel.world import World
from hpc_coevo.ring.cell import Cell, CellContext
from hpc_coevo.ring.exchange import Blocks
from hpc_coevo.ring.history import by_field
from hpc_coevo.ring.member import Member

_SAMPLES, _BLOCK = 20, 256


def _broadcast_members(
    world: World, count: int, cells: Sequence[Cell], best: int
) -> tuple[Member, Floats]:
    """Show each member to all ranks in turn. Gives the best, and distances to later cells."""
    blocks, mine = Blocks(count, world.size), {cell.number: cell.member for cell in cells}
    distances = np.zeros((len(cells), len(ROLES), count), np.float32)
    winner = cells[0].member
    for number in range(count):
        shown = mine.get(number) or cells[0].member.blank()
        world.broadcast(shown.buffer, blocks.rank_of(number))
        winner = shown if number == best else winner
        for row, cell in zip(distances, cells, strict=True):
            for at, role in enumerate(ROLES if cell.number < number else ()):
                with np.errstate(over="ignore", invalid="ignore"):
                    row[at, number] = np.linalg.norm(
                        cell.member.network(role) - shown.network(role)
                    )
    return winner, distances


def _hold_out(context: CellContext, best: Member, loss: str) -> tuple[Summary, State]:
    engine, data = context.engine, context.data

    def reconstruct(rows: np.ndarray) -> Floats:
        return engine.decode(best.network("decoder"), engine.encode(best.network("encoder"), rows))

    summary: Summary = {
        "test_l1": context.error(best, data.test),
        "test_mse": context.error(best, data.test, "mse"),
        "units": data.units,
    }
    summary["test_l1_original"] = summary["test_l1"]
    if data.units != "original":
        blocks = np.array_split(data.test, -(-len(data.test) // _BLOCK))
        errors = sum(abs(reconstruct(b) - data.rows[b]).sum(0, np.float64) for b in blocks)
        summary["test_l1_original"] = float(np.mean(errors * data.description["scale"])) / len(
            data.test
        )
    if loss == "cross-entropy":
        summary["test_cross_entropy"] = context.error(best, data.test, loss)
    # Users' files are often sorted by class, so their samples are spread over the split.
    step = 1 if "centroids" in data.description else max(1, len(data.test) // _SAMPLES)
    shown = data.test[::step][:_SAMPLES].copy()
    samples = {"inputs": data.rows[shown], "reconstructions": reconstruct(shown)}
    return summary, {
        name: widened(rows, data.shape, data.used_columns) for name, rows in samples.items()
    }


def conclude(
    context: CellContext,
    world: World,
    cells: Sequence[Cell],
    histories: Sequence[Doubles],
    costs: tuple[float, int],
) -> Outcome | None:
    data, chosen_by = context.data, cells[0].chosen_by
    own = [context.error(cell.member, data.validation, chosen_by) for cell in cells]
    errors = np.concatenate(world.gather_all(own))
    number = int(np.argmin(errors))
    best, distances = _broadcast_members(world, context.ring.cells, cells, number)
    shares = world.gather((histories, distances, *costs))
    if world.rank:
        return None
    tables, rows, seconds, bytes_sent = zip(*shares, strict=True)
    history = by_field([table for block in tables for table in block])
    if not np.isfinite(errors[number]) or np.nanmin(history["diverged"]) == 1:
        raise UserError("training diverged in every cell; lower training.learning_rate")
    upper = np.concatenate(rows).swapaxes(0, 1)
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
