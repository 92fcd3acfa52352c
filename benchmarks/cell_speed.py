"""One generation of a Lipi-AE cell on one core, beside plain PyTorch and the hardware's floor."""

from itertools import pairwise

import torch
from torch import nn

from benchmarks import hardware
from benchmarks.plain_lipi import PlainCell, stack
from benchmarks.timing import milliseconds, side_by_side, table
from hpc_coevo.config.experiment import load_experiment
from hpc_coevo.execution.building import build
from hpc_coevo.parallel.world import World


class Case:
    def __init__(self, batch, n=1000, k=10, hidden=(30,), kind="vae", radius=1, **changes):
        self.batch, self.kind, self.cells, self.rows = batch, kind, 2 * radius + 1, 100 * k
        self.widths = [n, *hidden, 20 if kind == "vae" else 10], [10, *reversed(hidden), n]
        settings = {
            "algorithm": "lipi-ae",
            "data": {"dimensions": n, "clusters": k},
            "model": {"kind": kind, "hidden": hidden},
            "ring": {"cells": self.cells, "radius": radius},
            "training.batch_size": batch,
        }
        self.ring = build(load_experiment(settings, changes).runs[0], World())
        self.ring.start({})

    def plain(self, *makers, tuned=False):
        data = self.ring.cells[0].context.data
        makers = makers or [lambda widths=widths: stack(widths) for widths in self.widths]
        return PlainCell(data.rows[data.train], *makers, self.cells, self.batch, self.kind, tuned)

    def timed(self, *peers, rounds=5):
        """Seconds of one of our cells, then of each peer."""
        ours, *theirs = side_by_side(self.ring.step, *(p.generation for p in peers), rounds=rounds)
        return ours / self.cells, *theirs

    def floor(self, arithmetic, bandwidth):
        """The matrix products alone, or the traffic of weights and moments alone if slower."""
        encoder, decoder = (sum(a * b for a, b in pairwise(widths)) for widths in self.widths)
        past_first = encoder - self.widths[0][0] * self.widths[0][1]
        training = self.rows * (3 * encoder + past_first + 5 * decoder)
        scoring = 2 * self.batch * self.cells * (encoder + self.cells * decoder)
        steps = self.rows / self.batch
        traffic = 4 * steps * (7 * encoder + 10 * decoder)
        return max(
            (training + scoring + 96 * (encoder + decoder)) / arithmetic, traffic / bandwidth
        )


def cell_generation():
    limits = hardware.limits()
    print(f"\nThis core: {2e-9 * limits[0]:.0f} GFLOP/s, {1e-9 * limits[1]:.0f} GB/s through L2.")

    def row(batch, n=1000, k=10):
        torch.compiler.reset()
        case = Case(batch, n, k)
        ours, plain, tuned = case.timed(case.plain(), case.plain(tuned=True))
        times = map(milliseconds, (ours, case.floor(*limits), plain, tuned))
        return n, k, batch, *times, f"{plain / ours:.1f}x", f"{tuned / ours:.1f}x"

    header = (
        "n",
        "k",
        "batch",
        "ours, ms",
        "floor",
        "plain",
        "torch.compile",
        "vs plain",
        "vs compile",
    )
    table("A cell-generation", header, (row(*c) for c in [(2,), (20,), (200,), (200, 4000, 50)]))


def other_shapes():
    limits = hardware.limits()
    shapes = {
        "n = 777": {"n": 777},
        "hidden [64, 24]": {"hidden": (64, 24)},
        "radius 3": {"radius": 3},
        "ae": {"kind": "ae"},
        "dae": {"kind": "dae"},
    }

    def relative(batch, shape):
        cases = Case(batch), Case(batch, **shape)
        seconds = side_by_side(*(case.ring.step for case in cases))
        usual, other = (s / c.cells / c.floor(*limits) for s, c in zip(seconds, cases, strict=True))
        return f"{other / usual:.2f}"

    rows = ((name, *(relative(b, shape) for b in (2, 20, 200))) for name, shape in shapes.items())
    table(
        "Cost per operation, relative to the paper's shape", ("shape", "batch 2", "20", "200"), rows
    )


def own_modules():
    def row(name, batch, hidden):
        def encoder():
            return nn.Sequential(
                nn.Linear(1000, hidden), nn.LayerNorm(hidden), nn.GELU(), nn.Linear(hidden, 20)
            )

        def scores():
            return nn.Sequential(nn.Linear(10, hidden), nn.GELU(), nn.Linear(hidden, 1000))

        model = {"encoder": encoder, "decoder": lambda: scores().append(nn.Sigmoid())}
        case = Case(batch, model=model)
        ours, plain = case.timed(case.plain(encoder, scores), rounds=3)
        return name, milliseconds(ours), milliseconds(plain), f"{plain / ours:.2f}x"

    cases = ("30 hidden, batch 20", 20, 30), ("1,024 hidden, batch 200", 200, 1024)
    table(
        "Your own modules on autograd",
        ("networks", "ours, ms", "plain", "ratio"),
        (row(*c) for c in cases),
    )


torch.set_num_threads(1)
torch.set_flush_denormal(True)
