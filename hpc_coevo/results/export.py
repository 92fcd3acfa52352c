"""`export`: best models as plain PyTorch files, and best solutions as plain arrays."""

import io
import json
from pathlib import Path
from typing import Any

import numpy as np

from hpc_coevo.config.autoencoders import BuiltInModel
from hpc_coevo.data.dataset import widened
from hpc_coevo.errors import UserError
from hpc_coevo.nets.blueprints import Layer, blueprint
from hpc_coevo.nets.interface import ROLES
from hpc_coevo.results.result import Result
from hpc_coevo.store.atomic import publish
from hpc_coevo.store.folder import Folder


def _saved(save: Any) -> bytes:
    buffer = io.BytesIO()
    save(buffer)
    return buffer.getvalue()


def _source(layers: dict[Any, list[Layer]]) -> str:
    lines = ["from torch import nn"]
    for role in ROLES:
        calls = [f"        nn.{name}({', '.join(map(repr, args))})," for name, args in layers[role]]
        lines += ["", "", f"def {role}():", "    return nn.Sequential(", *calls, "    )"]
    return "\n".join([*lines, ""])


def _model_files(result: Result) -> dict[str, bytes]:
    import torch

    from hpc_coevo.nets.factories import sequential
    from hpc_coevo.nets.modules import layout_of, state_dict_of

    best, data, files = result.arrays("best"), result.arrays("data"), {}
    shape = tuple(map(int, data["shape"]))
    used = data.get("used_columns")
    if used is not None:
        files["used_columns.npy"] = _saved(lambda buffer: np.save(buffer, data["used_columns"]))
    if "layout" in best:
        layouts = json.loads(str(best["layout"]))
    else:
        model = result.model()
        assert isinstance(model, BuiltInModel)
        if model.architecture == "dense" and used is not None:
            shape, used = (len(used),), None  # it takes only those columns
        layers = blueprint(model, shape)
        layouts = {role: layout_of(sequential(layers[role])) for role in ROLES}
        files["model.py"] = _source(layers).encode()
        shape = shape if model.architecture == "convolutional" else (int(np.prod(shape)),)
    states: dict[str, Any] = {role: state_dict_of(best[role], layouts[role]) for role in ROLES}
    states["scaling"] = {
        name: torch.tensor(
            widened(data.get(name, np.full(shape, neutral)), shape, used, neutral)
        ).reshape(shape)
        for name, neutral in (("offset", 0.0), ("scale", 1.0))
    }
    for name, state in states.items():
        files[f"{name}.pt"] = _saved(lambda buffer, state=state: torch.save(state, buffer))
    if "test_rows" in data:
        files["test_rows.npy"] = _saved(lambda buffer: np.save(buffer, data["test_rows"]))
    return files


def export(source: Path, out: Path) -> list[Path]:
    """One folder in `out` for each run of an output folder, or for one result file."""
    folder = Folder(source)
    paths = (
        [source] if source.is_file() else [folder.result(run) for run in sorted(folder.finished())]
    )
    if not paths:
        raise UserError(f"{source} holds no finished runs")
    for result in map(Result, paths):
        if "test_l1" in result.summary:
            files = _model_files(result)
        else:
            files = {
                "solution.npy": _saved(lambda buffer, best=result.solution: np.save(buffer, best))
            }
        about = {"trial": result.trial, "config": result.config, "summary": result.summary}
        for name, content in (files | {"run.json": json.dumps(about, indent=2).encode()}).items():
            publish(out / result.path.stem / name, content, durable=False)
    return [out / path.stem for path in paths]
