# Each target does its own set-up. See docs/development.md.

PYTHON ?= python3
VENV ?= .venv
WORKERS ?= 2
SOAK_SECONDS ?= 600
SOAK_SEED ?= 1
OLDEST_KUBERNETES := 1.30

BIN := $(VENV)/bin
RUNTIME := $(VENV)/.runtime-installed
DEV := $(VENV)/.dev-installed
# By file, because the tests of one file share a control plane.
PYTEST := $(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile -rfEs
LOCK := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml

.PHONY: demo test programs lint test-oldest soak sandbox bench manifests lock

demo: $(RUNTIME)
	@$(BIN)/podrank demo

test: lint programs
	$(PYTEST)

# Fails at once, saying what to install, where the control plane cannot be had.
programs: $(RUNTIME)
	@$(BIN)/python -m sandbox.binaries

lint: $(DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-oldest: $(DEV)
	KUBEBUILDER_ASSETS= KUBERNETES_MINOR=$(OLDEST_KUBERNETES) $(PYTEST) -m control_plane

soak: $(DEV)
	SOAK_SECONDS=$(SOAK_SECONDS) SOAK_SEED=$(SOAK_SEED) $(BIN)/pytest -s tests/control_plane/test_soak.py

sandbox: $(RUNTIME)
	@$(BIN)/python -m sandbox

bench: $(DEV)
	$(BIN)/python -m benchmarks

manifests: $(RUNTIME)
	$(BIN)/python -m sandbox.manifests

lock: $(DEV)
	$(LOCK) --extra dev --output-file requirements-dev.lock $(LOCK_FLAGS)
	$(LOCK) --constraint requirements-dev.lock --output-file requirements.lock

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("podrank needs Python 3.11 or later: try make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(RUNTIME): requirements.lock pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-deps --requirement requirements.lock --editable .
	@touch $@

$(DEV): requirements-dev.lock $(RUNTIME)
	$(BIN)/pip install --quiet --no-deps --requirement requirements-dev.lock
	@touch $@
