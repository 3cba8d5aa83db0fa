# Every target sets up .venv first, so a fresh clone needs only Python 3.11+ and make.
PYTHON ?= python3
ARGS ?= --method jlre --protocol lfs
BIN := .venv/bin
READY := .venv/.ready

.PHONY: run test lint scores test-install bench setup constraints

run: $(READY)
	@$(BIN)/zsbench run $(ARGS)

test: $(READY)
	$(BIN)/pytest -m "not install"

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

scores: $(READY)
	$(BIN)/zsbench plugin test all
	$(BIN)/zsbench check --quiet results/baselines/kitchen.json
ifneq ($(ZSBENCH_DATA),)
	$(BIN)/zsbench check --quiet results/baselines/charades-voc.json
	$(BIN)/zsbench check --quiet results/baselines/audioset.json
else
	@echo "The baselines on real data are skipped: ZSBENCH_DATA names no folder."
endif

test-install: $(READY)
	$(BIN)/pytest -m install

bench: $(READY)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev,bench]"
	$(BIN)/pytest benchmarks

setup: $(READY)

# Pins what .venv holds. A local tag such as +cpu would not install elsewhere.
constraints:
	$(BIN)/pip freeze --exclude-editable | sed 's/+.*//' > constraints.txt

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]" >&2
	@touch $@
