PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: lab test test-slow test-browser report notebooks

lab: $(VENV)/.has-notebooks
	$(BIN)/python -m jupyterlab --notebook-dir=notebooks $(LAB_FLAGS)

# Each core has a worker of pytest, so more threads would only get in each other's way.
test: export POLARS_MAX_THREADS = 1
test: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --nbval --nbval-current-env -n auto --maxprocesses 4 --dist loadscope src tests notebooks

# The tests that take seconds each: docs/architecture.md lists their kinds.
test-slow: $(VENV)/.has-dev
	$(BIN)/pytest -m slow -n auto --maxprocesses 4 tests

# Needs Chromium or Chrome on PATH, or its path in CHROMIUM.
test-browser: $(VENV)/.has-dev $(VENV)/.has-browser
	$(BIN)/pytest -m browser tests/test_browser.py

# The settings go through the environment, so that the shell expands nothing in them.
report: export RETRYKIT_SOURCE = $(SOURCE)
report: export RETRYKIT_ERROR_PATTERN = $(value ERROR_PATTERN)
report: export RETRYKIT_SINCE = $(SINCE)
report: $(VENV)/.has-notebooks
	$(if $(SOURCE),,$(error Name the transcripts, as in: make report SOURCE=~/.claude/projects))
	@$(BIN)/python -c 'import os, sys, retrykit as rk; sys.tracebacklimit = 0; env = os.environ; \
		print(rk.report("reports/report.html", env["RETRYKIT_SOURCE"], \
		error_pattern=env["RETRYKIT_ERROR_PATTERN"] or None, since=env["RETRYKIT_SINCE"] or None))'

# Stores fresh outputs in the notebooks.
notebooks: $(VENV)/.has-notebooks
	$(BIN)/python -m nbconvert --execute --inplace --ExecutePreprocessor.record_timing=False \
		--ExecutePreprocessor.store_widget_state=False notebooks/*.ipynb

$(VENV)/.has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "retrykit needs Python 3.11 or later: name one, as in make lab PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
