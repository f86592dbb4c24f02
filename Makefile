PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED_FROM := pyproject.toml hatch_build.py $(wildcard src/maslov/core/fused/*.[ch])

.PHONY: demo quick test

demo: $(VENV)/.plain
	$(BIN)/maslov explain "The capital of France is" --generate 8

quick: $(VENV)/.test
	HF_HUB_OFFLINE=1 OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 -m "not download and not browser and not slow"

test: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.plain: $(INSTALLED_FROM) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.test: $(INSTALLED_FROM) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[test]"
	touch $@
