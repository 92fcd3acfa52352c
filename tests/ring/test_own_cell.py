"""Users' own cells."""

import shutil

import numpy as np
import pytest

import hpc_coevo
from support import ROOT, SMALL_RING, assert_identical, command, interrupted, results


def test_the_pruning_example_prunes_and_is_the_same_on_ranks_and_after_a_stop(tmp_path):
    folder = shutil.copytree(ROOT / "examples/pruning", tmp_path / "p")
    changes = {"trials": 1, "training.generations": 40, "training.prune_share": 0.03}
    pruned, whole = hpc_coevo.run(folder / "experiment.toml", tmp_path / "plain", changes)
    assert (whole.arrays("best")["encoder"] == 0).mean() < 0.01
    assert 0.05 < (pruned.arrays("best")["encoder"] == 0).mean() < 0.7
    assert pruned.summary["test_l1"] < 0.2
    changes["algorithm"] = f"{folder}/pruning.py:PruningCell"
    interrupted(folder / "experiment.toml", tmp_path / "out", steps=7, overrides=changes)
    sets = [f"--set={key}={value}" for key, value in changes.items()]
    done = command("run", folder / "experiment.toml", "--out", tmp_path / "out", *sets, ranks=2)
    assert "resuming at generation 7" in done.stdout
    assert_identical(pruned.path, *results(tmp_path / "out"))


def advancing(advance):
    class Mine(hpc_coevo.Cell):
        def advance(self, members, elapsed):
            return advance(self, members)

    return SMALL_RING | {"algorithm": Mine}


def drifting(cell, members):
    cell.path = [*getattr(cell, "path", []), {"engine": cell.context.engine}]
    assert cell.path[0]["engine"] is cell.context.engine
    weights = cell.member.weights + np.float32(np.random.rand() / len(cell.path))
    cell.member = cell.member.changed(weights, generation=cell.member.generation + 1)
    return hpc_coevo.Report(0.0, cell.number, cell.number)


def test_any_attribute_is_saved_and_global_draws_are_seeded(tmp_path):
    settings = advancing(drifting)
    interrupted(settings, tmp_path / "stopped")
    resumed, plain = (hpc_coevo.run(settings, tmp_path / out)[0] for out in ("stopped", "plain"))
    assert_identical(resumed.path, plain.path)


@pytest.mark.parametrize(
    ("advance", "message"),
    [
        (lambda cell, members: None, "left a member of generation 0, and 1 was due"),
        (lambda cell, members: members[1].weights.fill(0), "changed a member that others can see"),
        (lambda cell, members: setattr(cell, "member", 3), "must set self.member to a Member"),
        (lambda cell, members: drifting(cell, members).loss, "must return a hpc_coevo.Report"),
        (lambda cell, members: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_cell_that_breaks_the_rules_is_told_which(tmp_path, advance, message):
    with pytest.raises(hpc_coevo.RunsFailed, match=message):
        hpc_coevo.run(advancing(advance), tmp_path)
