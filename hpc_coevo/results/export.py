"""`export`: best models as plain PyTorch files, and best solutions as plain arrays."""

import inspect
import io
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from hpc_coevo.arrays import State
from hpc_coevo.config.autoencoders import BuiltInModel
from hpc_coevo.data.dataset import widened
from hpc_coevo.errors import UserError
from hpc_coevo.nets.blueprints import LINEAR_PATH, Layer, blueprint
from hpc_coevo.nets.interface import ROLES
from hpc_coevo.results.result import Result
from hpc_coevo.results.unfinished import best_so_far
from hpc_coevo.store.atomic import publish
from hpc_coevo.store.folder import Folder


def _saved(save: Any) -> bytes:
    buffer = io.BytesIO()
    save(buffer)
    return buffer.getvalue()


def _calls(layers: Iterable[Layer], indent: str) -> list[str]:
    """The lines of source that build those layers."""
    lines = []
    for name, arguments in layers:
        if name == LINEAR_PATH:
            lines += [f"{indent}{name}(", *_calls(arguments, indent + "    "), f"{indent}),"]
        else:
            lines.append(f"{indent}nn.{name}({', '.join(map(repr, arguments))}),")
    return lines


def _source(layers: dict[Any, list[Layer]]) -> str:
    from hpc_coevo.nets.linear_path import WithLinearPath

    lines = ["from torch import nn"]
    if layers["encoder"][0][0] == LINEAR_PATH:
        lines = ["from torch import Tensor, nn", "", "", inspect.getsource(WithLinearPath).rstrip()]
    for role in ROLES:
        calls = _calls(layers[role], " " * 8)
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


def _array_files(arrays: State) -> dict[str, bytes]:
    return {
        f"{name}.npy": _saved(lambda buffer, array=array: np.save(buffer, array))
        for name, array in arrays.items()
    }


def _write(folder: Path, files: dict[str, bytes], about: dict[str, Any]) -> Path:
    for name, content in (files | {"run.json": json.dumps(about, indent=2).encode()}).items():
        publish(folder / name, content, durable=False)
    return folder


def _export_result(path: Path, out: Path) -> Path:
    result = Result(path)
    if result.family == "ring":
        files = _model_files(result)
    else:
        files = _array_files({"solution": result.solution})
    about = {"trial": result.trial, "revision": result.revision, "config": result.config}
    return _write(out / path.stem, files, about | {"summary": result.summary})


def _export_unfinished(folder: Folder, run: str, out: Path) -> Path | None:
    if (found := best_so_far(folder, run)) is None:
        return None
    about = {"unfinished": True, "summary": found.summary}
    return _write(out / f"{run}-unfinished", _array_files(found.arrays), about)


def export(source: Path, out: Path) -> list[Path]:
    """One folder in `out` for each run of an output folder, or for one result file."""
    if source.is_file():
        return [_export_result(source, out)]
    folder = Folder(source)
    finished = folder.finished()
    written = [_export_result(folder.result(run), out) for run in sorted(finished)]
    unfinished = sorted(folder.with_saved_work() - finished)
    written += filter(None, (_export_unfinished(folder, run, out) for run in unfinished))
    if not written:
        raise UserError(f"{source} holds no finished runs")
    return written
