# Each target first installs what it needs into .venv. Pass options with ARGS, as in: make run ARGS=--demo
VENV ?= .venv
BIN := $(VENV)/bin
LOCK := requirements.lock
PYTHON ?= $(shell for python in python3.15 python3 python; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null && echo $$python && break; done)

.PHONY: run test check bench test-live test-mcp screenshots lock clean

run: $(VENV)/.run
	@$(BIN)/deepctx $(ARGS)

test: $(VENV)/.dev
	$(BIN)/python -m pytest -q -n auto --maxprocesses 8 $(ARGS)

check: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.dev
	$(BIN)/python -m tests.benchmarks $(ARGS)

test-live: $(VENV)/.dev
	$(BIN)/python -m pytest -q -m live tests/live $(ARGS)

# Needs Node.js 26, and downloads @modelcontextprotocol/conformance.
test-mcp: $(VENV)/.dev
	$(BIN)/python tests/mcp/conformance.py $(ARGS)

screenshots: $(VENV)/.dev
	$(BIN)/python -m tests.screenshots $(ARGS)

# Needs uv. ARGS=--upgrade moves every package to its newest release.
UV ?= uv
lock:
	$(UV) pip compile --quiet --universal --python-version 3.15 --extra dev --no-annotate \
		--custom-compile-command 'make lock' --output-file $(LOCK) pyproject.toml $(ARGS)

clean:
	rm -rf $(VENV) build dist .hypothesis .import_linter_cache .mypy_cache .pytest_cache .ruff_cache

$(BIN)/pip:
	$(or $(PYTHON),$(error deepctx needs Python 3.15 or later. Name yours with: make PYTHON=/path/to/python)) -m venv $(VENV)

$(VENV)/.run: pyproject.toml $(LOCK) | $(BIN)/pip
	@echo "Installing deepctx into $(VENV) ..."
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint $(LOCK) --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml $(LOCK) | $(BIN)/pip
	@echo "Installing deepctx and its development tools into $(VENV) ..."
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint $(LOCK) --editable '.[dev]'
	@touch $@ $(VENV)/.run
