# Each target does its own set-up: a virtual environment, with MPI from the mpich wheel.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmarks install

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[mpich]'
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[mpich,dev]'
	touch $@

demo: .venv/installed
	$(BIN)/mpiexec -n 5 $(BIN)/hpc-coevo run configs/quickstart.toml --out runs/demo
	$(BIN)/hpc-coevo report runs/demo --out report

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 3 --dist loadgroup

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: .venv/installed-dev
	$(BIN)/pip install --quiet --constraint constraints.txt gomea
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ONLY)
