PYTHON ?= python3
BIN := .venv/bin
READY := .venv/installed

.PHONY: run test test-quick lint drills

run: $(READY)
	$(BIN)/fairshift train

test: $(READY)
	$(BIN)/fairshift data fetch compas --from index
	$(BIN)/pytest

test-quick: $(READY)
	$(BIN)/pytest -m "not slow and not drill"

drills: $(READY)
	$(BIN)/pytest -m drill -v --durations=0

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
