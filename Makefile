PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: lab test test-browser report notebooks

lab: $(VENV)/.has-notebooks
	$(BIN)/python -m jupyterlab --notebook-dir=notebooks $(LAB_FLAGS)

test: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --nbval --nbval-current-env src tests notebooks

# Needs Chromium or Chrome on PATH, or its path in CHROMIUM.
test-browser: $(VENV)/.has-dev $(VENV)/.has-browser
	$(BIN)/pytest -m browser tests/test_browser.py

# The notebook runs in its own folder, so a relative SOURCE is made absolute. A wrong one is caught
# first, to spare the reader a traceback.
report: export RETRYKIT_SOURCE = $(if $(filter /% ~%,$(firstword $(SOURCE))),,$(CURDIR)/)$(SOURCE)
report: export RETRYKIT_ERROR_PATTERN = $(value ERROR_PATTERN)
report: $(VENV)/.has-notebooks
	$(if $(SOURCE),,$(error Name the transcripts, as in: make report SOURCE=~/.claude/projects))
	@$(BIN)/python -c 'import os, sys, retrykit.loading.sources as s; sys.tracebacklimit = 0; s.find([os.environ["RETRYKIT_SOURCE"]])'
	$(BIN)/python -m nbconvert --execute --to html --template-file notebooks/report.html.j2 \
		--output-dir reports --output report notebooks/04-your-corpus.ipynb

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
