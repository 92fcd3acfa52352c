"""Columns that are gaps in every row, from reading to the export."""

import runpy

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import hpc_coevo
from hpc_coevo.errors import UserError

LAND = np.zeros((4, 6), bool)
LAND[:2, :3] = LAND[3, 5] = True
SEA = np.random.default_rng(0).normal(15, 4, (40, 4, 6))
FIELD = np.ma.array(np.where(LAND, -9999, SEA), mask=np.broadcast_to(LAND, SEA.shape))


def encoder():
    return nn.Sequential(nn.Conv1d(4, 2, 3), nn.BatchNorm1d(2), nn.Flatten(), nn.Linear(8, 3))


def decoder():
    return nn.Sequential(nn.Linear(3, 24), nn.Sigmoid(), nn.Unflatten(1, (4, 6)))


MODELS = {
    "dense": {"hidden": [5], "latent": 3},
    "convolutional": {"architecture": "convolutional", "hidden": [2], "latent": 3},
    "own": {"encoder": encoder, "decoder": decoder},
}


def train(out, rows, model):
    settings = {"algorithm": "canonical-ae", "data.source": rows, "model": model | {"kind": "ae"}}
    training = {"generations": 2, "batch_size": 8, "loss": "cross-entropy"}
    return hpc_coevo.run(settings | {"training": training}, out)[0]


@pytest.mark.parametrize("kind", MODELS)
def test_land_counts_in_no_error_and_comes_back_as_nan(tmp_path, kind):
    result = train(tmp_path / "runs", FIELD, MODELS[kind])
    held_out = FIELD[result.arrays("data")["test_rows"]]
    output = result.reconstruct(held_out)
    assert (np.isnan(output) == LAND).all()
    error = abs(output - held_out.data)[:, ~LAND].mean()
    assert result.summary["test_l1_original"] == pytest.approx(error, rel=1e-4)
    assert (result.encode(held_out) == result.encode(held_out.data)).all()
    assert (np.isnan(result.arrays("samples")["inputs"]) == LAND.ravel()).all()

    (folder,) = hpc_coevo.export(tmp_path / "runs", tmp_path / "models")
    used = np.load(folder / "used_columns.npy")
    assert used.tolist() == np.flatnonzero(~LAND).tolist()
    makers = MODELS["own"] if kind == "own" else runpy.run_path(folder / "model.py")
    networks = nn.Sequential(makers["encoder"](), makers["decoder"]()).eval()
    for network, role in zip(networks, ("encoder", "decoder"), strict=True):
        network.load_state_dict(torch.load(folder / f"{role}.pt"))
    scaling = torch.load(folder / "scaling.pt")
    rows = torch.tensor(held_out.data[:, ~LAND] if kind == "dense" else held_out.filled(0))
    scaled = ((rows - scaling["offset"]) / scaling["scale"]).float()
    exported = (networks(scaled) * scaling["scale"] + scaling["offset"]).detach().numpy()
    at_sea = exported if kind == "dense" else exported[:, ~LAND]
    np.testing.assert_allclose(at_sea, output[:, ~LAND], rtol=1e-4)


def test_a_frame_may_come_back_with_its_counter_and_its_empty_column(tmp_path):
    frame = pd.DataFrame(SEA[:, 0, :3], columns=list("abc")).assign(b=np.nan)
    frame.to_csv(tmp_path / "x.csv")
    frame = pd.read_csv(tmp_path / "x.csv")
    result = train(tmp_path / "runs", frame, MODELS["dense"])
    assert result.arrays("data")["columns"].tolist() == list("abc")
    assert (result.encode(frame) == result.encode(frame[list("abc")].to_numpy())).all()
    assert np.isnan(result.reconstruct(frame[list("bca")])).all(axis=0).tolist() == [1, 0, 0]
    frame.loc[4, "c"] = np.nan
    with pytest.raises(UserError, match=r"a gap .* in row 5, column 3"):
        result.encode(frame)


def test_a_gap_at_sea_is_refused_with_its_place(tmp_path):
    field = FIELD.copy()
    field[6, 2, 4] = np.ma.masked
    with pytest.raises(UserError, match=r"a gap .* in row 7, position \(3, 5\)"):
        train(tmp_path, field, MODELS["dense"])
