PYTHON ?= python3
BIN := .venv/bin
READY := .venv/installed
PARALLEL ?= --numprocesses 2 --dist loadfile
LOWEST ?= .venv-lowest

.PHONY: run test test-quick test-lowest lint drills docs pages

run: $(READY)
	$(BIN)/fairshift train

test: $(READY)
	$(BIN)/fairshift data fetch compas --from index
	$(BIN)/pytest $(PARALLEL)

test-quick: $(READY)
	$(BIN)/pytest $(PARALLEL) -m "not slow and not sweep and not drill"

test-lowest: $(LOWEST)/installed
	$(LOWEST)/bin/pytest $(PARALLEL) -m "not slow and not drill"

drills: $(READY)
	$(BIN)/pytest -m drill -v --durations=0

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/mkdocs build

# docs/api.md and docs/features.md, which are committed.
pages: $(READY)
	$(BIN)/python -m tools.pages

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

# The lowest version of each dependency that pyproject.toml allows, and the tests' tools that fit them.
# One of those, dp-accounting, needs an older attrs than would be chosen.
$(LOWEST)/installed: pyproject.toml
	$(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/pip install --quiet uv
	$(LOWEST)/bin/uv pip compile --quiet --python $(LOWEST) --resolution lowest-direct --upgrade \
		--only-binary :all: --no-emit-package attrs \
		--output-file $(LOWEST)/versions.txt pyproject.toml
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --constraint $(LOWEST)/versions.txt \
		--editable ".[dev]"
	touch $@
