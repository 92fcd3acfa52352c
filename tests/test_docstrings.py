"""Every public name has a docstring with an example, and every example is true."""

import doctest
import importlib
import inspect

import pytest

import hpc_coevo
from hpc_coevo.data import headers
from hpc_coevo.search.optimiser import Optimiser
from hpc_coevo.spaces import Space

PUBLIC = [getattr(hpc_coevo, name) for name in hpc_coevo.__all__] + [Optimiser, Space]


@pytest.mark.parametrize("public", PUBLIC, ids=lambda public: public.__name__)
def test_the_example_runs(public, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = vars(importlib.import_module(public.__module__))
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(public), dict(names), "", "", 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted and not failed


def test_the_examples_of_the_header_rules_are_true():
    failed, attempted = doctest.testmod(headers)
    assert attempted and not failed
