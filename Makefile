PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: install quickstart test test-fast smoke lint format

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml setup.py constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

quickstart: install
	$(BIN)/repr-jax train --config=quickstart --workdir=workdirs/quickstart

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

test: lint
	$(BIN)/pytest --numprocesses=2 --dist=loadfile

test-fast: install
	$(BIN)/pytest --numprocesses=2 --dist=loadfile -m "not slow and not smoke"

smoke: install
	$(BIN)/pytest -m smoke

format: install
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
