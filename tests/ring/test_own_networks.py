import runpy
import shutil
import signal
import sys

import numpy as np
import pytest
import torch
from torch import nn

import hpc_coevo
from support import (
    ROOT,
    assert_identical,
    checkpoints,
    command,
    finish,
    rank_process,
    results,
    start,
    wait_until,
)

ROWS = np.random.default_rng(0).normal(5, 3, (61, 2, 5))


def train(out, encoder, decoder, **changes):
    model = {"encoder": encoder, "decoder": decoder}
    settings = {"algorithm": "lipi-auto", "data.source": ROWS, "model": model, "ring.cells": 2}
    return hpc_coevo.run(settings | {"training.generations": 2}, out, changes)[0]


def flat_encoder(*middle, outputs=4):
    return nn.Sequential(nn.Flatten(), nn.Linear(10, 6), *middle, nn.Linear(6, outputs))


class Functional(nn.Module):
    def __init__(self, how):
        super().__init__()
        self.first, self.second, self.how = nn.Linear(10, 4), nn.Linear(4, 4), how

    def forward(self, rows):
        hidden = torch.relu(self.first(rows.view(rows.size(0), -1)))
        if self.how == "clamped" and not self.training:
            hidden = hidden.clamp(0, 0.1)
        if self.how == "twice":
            hidden = self.second(hidden)
        return self.second(hidden) + hidden if self.how == "skip" else self.second(hidden)


@pytest.mark.parametrize(
    ("encoder", "engine"),
    [
        (flat_encoder(nn.Tanh()), "compiled"),
        (flat_encoder(nn.SiLU()), "compiled"),
        (Functional("plain"), "compiled"),
        (Functional("skip"), "autograd"),
        (Functional("clamped"), "autograd"),
        (Functional("twice"), "autograd"),
        (flat_encoder(nn.LeakyReLU(0.3)), "autograd"),
        (flat_encoder(nn.BatchNorm1d(6), nn.Dropout(0.1)), "autograd"),
    ],
)
def test_the_engine_is_chosen_and_the_export_gives_the_reported_error(tmp_path, encoder, engine):
    decoder = nn.Linear(4, 10)
    result = train(tmp_path, encoder, decoder, **{"training.batch_size": 12})  # a last batch of 1
    assert result.summary["engine"] == engine
    (folder,) = hpc_coevo.export(result.path, tmp_path / "models")
    encoder.load_state_dict(torch.load(folder / "encoder.pt"))
    decoder.load_state_dict(torch.load(folder / "decoder.pt"))
    scaling, rows = torch.load(folder / "scaling.pt"), ROWS[np.load(folder / "test_rows.npy")]
    codes = encoder.eval()(((torch.tensor(rows) - scaling["offset"]) / scaling["scale"]).float())
    output = (decoder(codes).view(-1, 2, 5) * scaling["scale"] + scaling["offset"]).detach().numpy()
    assert abs(output - rows).mean() == pytest.approx(result.summary["test_l1_original"], rel=1e-4)
    np.testing.assert_allclose(result.encode(rows), codes.detach(), atol=1e-4)
    np.testing.assert_allclose(result.reconstruct(rows), output, atol=1e-3)


@pytest.mark.parametrize(
    ("encoder", "decoder", "changes", "message"),
    [
        (nn.Linear(7, 4), nn.Linear(4, 10), {}, r"the encoder cannot take rows of shape \(2, 5\)"),
        (flat_encoder(), nn.Linear(3, 10), {}, r"the decoder cannot take .* shape \(4,\)"),
        (flat_encoder(), nn.Linear(4, 9), {}, r"shape \(9,\), and the data's are \(2, 5\)"),
        (
            flat_encoder(outputs=3),
            nn.Linear(3, 10),
            {"model.kind": "vae"},
            "means and log-variances",
        ),
        (flat_encoder(), nn.Linear(4, 10), {"training.loss": "cross-entropy"}, "ends in a sigmoid"),
        (nn.Linear, nn.Linear(4, 10), {}, "with no arguments"),
    ],
)
def test_networks_that_do_not_fit_are_named_before_training(
    tmp_path, encoder, decoder, changes, message
):
    with pytest.raises(hpc_coevo.UserError, match=message):
        train(tmp_path / "out", encoder, decoder, **changes)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("architecture", ["dense", "convolutional"])
def test_built_in_models_export_with_their_source(tmp_path, architecture):
    images = np.random.default_rng(0).random((30, 7, 6))
    settings = {"algorithm": "canonical-ae", "data.source": images, "training.generations": 1}
    (result,) = hpc_coevo.run(settings | {"model.architecture": architecture}, tmp_path)
    (folder,) = hpc_coevo.export(tmp_path, tmp_path / "models")
    source = runpy.run_path(folder / "model.py")
    encoder, decoder = source["encoder"](), source["decoder"]()
    encoder.load_state_dict(torch.load(folder / "encoder.pt"))
    decoder.load_state_dict(torch.load(folder / "decoder.pt"))
    shape = torch.load(folder / "scaling.pt")["scale"].shape
    rows = torch.tensor(images[np.load(folder / "test_rows.npy")]).float().view(-1, *shape)
    error = (decoder(encoder(rows).chunk(2, 1)[0]) - rows).abs().mean().item()
    assert error == pytest.approx(result.summary["test_l1"], rel=1e-4)


def test_frozen_layers_keep_their_weights_and_are_part_of_the_id(tmp_path):
    paths = set()
    for _ in range(2):
        encoder = flat_encoder(nn.Tanh())
        given = encoder[1].requires_grad_(False).weight.numpy().ravel()
        result = train(tmp_path, encoder, nn.Linear(4, 10))
        assert (result.arrays("best")["encoder"][:60] == given).all()
        paths.add(result.path)
    assert len(paths) == 2


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_a_gpu_trains_as_the_cpu_does(tmp_path):
    networks = flat_encoder(nn.Softplus()), nn.Linear(4, 10)
    cpu, gpu = (train(tmp_path, *networks, **{"training.device": d}) for d in ("cpu", "cuda"))
    assert gpu.summary["test_l1"] == pytest.approx(cpu.summary["test_l1"], rel=0.02)


def test_the_worked_example_resumes_under_mpi_and_exports(tmp_path):
    folder = shutil.copytree(ROOT / "examples/convolutional", tmp_path / "example")
    command(folder / "make_data.py", program=[sys.executable])
    arguments = (
        "run",
        folder / "experiment.toml",
        "--out",
        tmp_path,
        "--set",
        "job.checkpoint_seconds=0.01",
    )
    job = start(*arguments, ranks=2)
    wait_until(lambda: checkpoints(tmp_path) or job.poll() is not None)
    rank_process(job, 0).send_signal(signal.SIGUSR1)
    assert finish(job).returncode == 75
    assert "resuming at" in command(*arguments, ranks=2).stdout
    (plain,) = hpc_coevo.run(folder / "experiment.toml", tmp_path / "plain")
    assert_identical(plain.path, *results(tmp_path))
    (model,) = hpc_coevo.export(*results(tmp_path), tmp_path / "models")
    printed = command(folder / "use_export.py", model, program=[sys.executable]).stdout
    assert float(printed) == pytest.approx(plain.summary["test_l1"], rel=1e-4)
    assert plain.summary["test_l1"] < 0.03
