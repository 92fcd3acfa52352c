import numpy as np
import pytest

from hpc_coevo.config.autoencoders import UserData
from hpc_coevo.data.user import user_dataset
from hpc_coevo.errors import UserError
from hpc_coevo.parallel.world import World


def dataset(source, **settings):
    return user_dataset(UserData(source=source, **settings), World())


def test_splits_are_disjoint_and_scaling_sees_only_training_rows():
    values = np.random.default_rng(0).random((100, 3)) * [1, 10, 1000] + 1e9
    data = dataset(values)
    assert sorted([*data.train, *data.validation, *data.test]) == list(range(100))
    assert (len(data.validation), len(data.test)) == (10, 10)
    assert data.rows[data.train].min(axis=0).tolist() == [0, 0, 0]
    assert data.rows[data.train].max(axis=0).tolist() == [1, 1, 1]
    values[data.test] *= 2
    assert (dataset(values).rows[data.train] == data.rows[data.train]).all()


def test_own_splits_are_used_as_they_are():
    train, test = np.zeros((10, 2, 3), bool), np.ones((4, 2, 3), bool)
    data = dataset(train, test=test)
    assert (data.shape, len(data.train), data.rows[data.test].sum()) == ((2, 3), 9, 24)
    with pytest.raises(UserError, match=r"shape \(3, 2\), not \(2, 3\)"):
        dataset(train, test=test.swapaxes(1, 2))


def test_a_file_that_changes_after_planning_is_refused(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((9, 2)))
    settings = UserData(source=tmp_path / "x.npy")
    np.save(tmp_path / "x.npy", np.ones((10, 2)))
    with pytest.raises(UserError, match="has changed since"):
        user_dataset(settings, World())
