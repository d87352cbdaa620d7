# `make demo` and `make test` need only make and Python 3.11 to 3.13 with venv.
PYTHON ?= python3
BIN := .venv/bin
# One more than the cores, since many tests wait for a deadline, a server or a library that another is building.
WORKERS ?= $(shell expr $$(nproc) + 1)

.PHONY: demo test sweeps lint setup

demo: setup
	$(BIN)/hexrig run im2col

test: setup
	$(BIN)/pytest -n $(WORKERS) --dist loadfile @tests/slowest.args

sweeps: setup
	$(BIN)/pytest -n $(WORKERS) --dist loadfile --hypothesis-profile long

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	$(BIN)/python -m compileall -q toolchain host hexagon
	touch $@
