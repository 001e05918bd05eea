PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto
IN_REAL_TIME := OMP_NUM_THREADS=1 $(BIN)/pytest tests/test_live.py # so they run alone

.PHONY: demo test test-slow test-long lint docs

demo: .venv/.torch
	$(BIN)/antiphase demo

test: .venv/.dev
	$(PYTEST) --dist loadfile -m "not slow and not long"

test-slow: .venv/.dev
	$(PYTEST) -m "slow and not long" --ignore tests/test_live.py
	$(IN_REAL_TIME) -m "slow and not long" || $(IN_REAL_TIME) -m "slow and not long" --last-failed

test-long: .venv/.dev
	$(PYTEST) -m long --ignore tests/test_live.py
	$(IN_REAL_TIME) -m long

# The source folders install as one package, so mypy sees them through a link of that name.
lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && ln -s "$(CURDIR)" "$$scratch/antiphase" && cd "$$scratch" && \
	antiphase/$(BIN)/mypy --config-file antiphase/pyproject.toml $(foreach part,runtime blocks graphs studies cli,-p antiphase.$(part))

docs: .venv/.dev
	$(BIN)/python -m antiphase.studies.reference blocks > docs/blocks.md
	$(BIN)/python -m antiphase.studies.reference runtime > docs/runtime.md
	$(BIN)/python -m antiphase.runtime.functions.table > docs/functions.md
	$(BIN)/python docs/pictures.py
	$(BIN)/python docs/concept_pictures.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.torch .venv/.dev: .venv/.%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[$*]'
	touch $@
