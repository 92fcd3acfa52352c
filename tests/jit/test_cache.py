import importlib.util
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpc_coevo.jit import compiler


@pytest.fixture
def fresh_kernel(tmp_path, monkeypatch):
    """Gives the kernel as a new process would have it: with nothing but the files on disk."""
    monkeypatch.setattr(compiler, "cache_folder", lambda: tmp_path / "cache")
    (tmp_path / "triple.py").write_text("def triple(x):\n    return 3 * x\n")
    spec = importlib.util.spec_from_file_location("triple", tmp_path / "triple.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    monkeypatch.setitem(sys.modules, "triple", module)
    return lambda: compiler.kernel(module.triple)


def compiles(kernel, argument=2):
    assert kernel(argument) == 3 * argument
    return bool(kernel.stats.cache_misses)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@given(share=st.floats(0, 0.999), cut=st.booleans())
def test_a_cut_or_damaged_file_is_compiled_again_once(fresh_kernel, tmp_path, suffix, share, cut):
    compiles(fresh_kernel())
    (path,) = tmp_path.rglob(f"*.{suffix}")
    content = bytearray(path.read_bytes())
    place = int(share * len(content))
    content[place] ^= 1
    path.write_bytes(content[:place] if cut else content)
    assert compiles(fresh_kernel())
    assert not compiles(fresh_kernel())


def test_code_for_other_argument_types_is_never_used(fresh_kernel, tmp_path):
    compiles(fresh_kernel(), 2)
    compiles(fresh_kernel(), 0.5)
    for_integers, for_reals = sorted(tmp_path.rglob("*.nbc"))
    for_reals.write_bytes(for_integers.read_bytes())
    assert compiles(fresh_kernel(), 0.5)


def test_a_cache_that_cannot_be_written_costs_only_time(fresh_kernel, tmp_path):
    compiles(fresh_kernel())
    (path,) = tmp_path.rglob("*.nbc")
    path.unlink()
    (path / "in the way").mkdir(parents=True)
    assert compiles(fresh_kernel())
