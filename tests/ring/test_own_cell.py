"""Users' own cells."""

import re
import shutil

import numpy as np
import pytest

import hpc_coevo
from hpc_coevo.nets.interface import Learner, Moments, Partners, UpdateRule
from hpc_coevo.ring.member import Member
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


def halve_the_rows(cell):
    cell.rows = cell.rows[::2]


def reverse_the_rows_in_place(cell):
    cell.rows[:] = cell.rows[::-1]


def change_the_objective(cell):
    cell._objective = cell.context.objective("mse")


def delete_an_attribute(cell):
    del cell.factor


@pytest.mark.parametrize(
    "change", [halve_the_rows, reverse_the_rows_in_place, change_the_objective, delete_an_attribute]
)
def test_a_change_to_what_the_constructor_set_survives_two_stops(tmp_path, change):
    class Changing(hpc_coevo.CoevolvingCell):
        def __init__(self, number, context):
            super().__init__(number, context)
            self.factor = 0.5

        def advance(self, members, elapsed):
            if self.member.generation == 1:
                change(self)
            return super().advance(members, elapsed)

        def offspring(self, *arguments):
            return super().offspring(*arguments).astype(np.float64) * getattr(self, "factor", 1)

    settings = SMALL_RING | {"algorithm": Changing}
    for _ in range(2):
        interrupted(settings, tmp_path / "stopped")
    resumed, plain = (hpc_coevo.run(settings, tmp_path / out)[0] for out in ("stopped", "plain"))
    assert_identical(resumed.path, plain.path)


def test_the_checks_change_no_number(tmp_path):
    class Same(hpc_coevo.CoevolvingCell):
        pass

    ours, users = (hpc_coevo.run(SMALL_RING, tmp_path, {"algorithm": a}) for a in ("lipi-ae", Same))
    assert_identical(ours[0].path, users[0].path)


def train(cell, encoder=None, decoder=None, loss="l1"):
    child = cell.member.changed()
    epoch = cell.epoch(cell.context.objective(loss), UpdateRule(0.1), cell.stream())
    encoder = Learner(child.network("encoder")) if encoder is None else encoder(child)
    decoder = Learner(child.network("decoder")) if decoder is None else decoder(child)
    cell.context.engine.train(encoder, decoder, epoch)


def error_on(rows):
    return lambda cell: cell.context.error(cell.member, rows)


def frozen(role, choice):
    return lambda child: Partners([child.network(role)], choice)


MISTAKES = [
    (error_on([10**9]), "must be from 0 to .*, and one is 1000000000"),
    (error_on([-1]), "and one is -1"),
    (error_on(np.ones(45, bool)), "not a mask"),
    (error_on(np.ones((2, 37))), "one or more whole numbers, not a float64 array"),
    (error_on([]), "one or more whole numbers"),
    (lambda cell: cell.member.network("Encoder"), "not 'Encoder'"),
    (lambda cell: cell.context.engine.size("both"), "not 'both'"),
    (lambda cell: cell.context.engine.encode(np.zeros(3), [0]), "flat array of the encoder's"),
    (lambda cell: cell.context.engine.decode(cell.member.network("decoder"), [[1]]), r"\(3,\)"),
    (lambda cell: train(cell, lambda child: child.network("encoder")), r"as Learner\(weights\)"),
    (lambda cell: train(cell, lambda child: Learner(child.weights)), "float32 array of shape"),
    (
        lambda cell: train(cell, lambda child: Learner(child.network("encoder").astype(float))),
        "not a float64 array",
    ),
    (
        lambda cell: train(cell, lambda child: Learner(child.network("encoder"), Moments.zeros(2))),
        "the encoder's moments must be",
    ),
    (lambda cell: train(cell, None, frozen("decoder", [1] * 99)), "must be from 0 to 0"),
    (lambda cell: train(cell, None, frozen("decoder", [0])), "1 places for"),
    (
        lambda cell: train(cell, frozen("encoder", [0] * 99), frozen("decoder", [0] * 99)),
        "needs a Learner",
    ),
    (lambda cell: cell.stream().shuffle(cell.context.data.train), "read-only"),
    (lambda cell: cell.neighbourhood.reverse(), "changed self.neighbourhood"),
    (lambda cell: setattr(cell, "monitored", cell.rows[:2]), "changed self.monitored"),
    (lambda cell: setattr(cell, "rows", cell.rows > 3), "self.rows .* not a mask"),
    (
        lambda cell: setattr(cell, "member", Member.of(*np.split(cell.member.weights, [1]))),
        "a Member whose networks have",
    ),
]


@pytest.mark.parametrize(("mistake", "message"), MISTAKES)
def test_what_would_crash_or_give_wrong_numbers_is_refused(mistake, message):
    with pytest.raises(hpc_coevo.UserError, match=message):
        hpc_coevo.check(
            advancing(lambda cell, members: [mistake(cell), drifting(cell, members)][1])
        )


@pytest.mark.parametrize(
    "fields", [{"loss": None}, {"encoder_parent": None}, {"decoder_parent": 9}]
)
def test_a_wrong_report_is_named(fields):
    ((name, value),) = fields.items()
    with pytest.raises(hpc_coevo.UserError, match=f"reported {name}={value}"):
        hpc_coevo.check(advancing(lambda cell, members: drifting(cell, members)._replace(**fields)))


@pytest.mark.parametrize("child", [None, np.zeros(3)])
def test_a_wrong_offspring_is_named(child):
    class Barren(hpc_coevo.CoevolvingCell):
        def offspring(self, role, parent, partners, epoch):
            return child

    with pytest.raises(hpc_coevo.UserError, match=r"what Barren\.offspring returns must be a flat"):
        hpc_coevo.check(SMALL_RING | {"algorithm": Barren})


def test_the_base_constructors_arguments_are_no_settings():
    with pytest.raises(hpc_coevo.UserError, match=r"unknown setting training\.founder"):
        hpc_coevo.check(advancing(drifting) | {"training.founder": 0})


def test_the_manuals_follower_learns_with_either_optimiser(tmp_path):
    blocks = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/own-methods.md").read_text(), re.DOTALL
    )
    (tmp_path / "follower.py").write_text(next(code for code in blocks if "Follower" in code))
    changes = {"algorithm": f"{tmp_path}/follower.py:Follower"}
    changes["sweep"] = {"training.optimiser": ["adam", "sgd"]}
    adam, sgd = hpc_coevo.run(SMALL_RING, tmp_path / "out", changes)
    assert adam.summary["test_l1"] != sgd.summary["test_l1"]
    assert max(adam.summary["test_l1"], sgd.summary["test_l1"]) < 0.49
