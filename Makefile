# Every target sets up .venv first, so a fresh clone needs only Python 3.11+ and make.
PYTHON ?= python3
ARGS ?= --method jlre --protocol lfs
BIN := .venv/bin
READY := .venv/.ready
JOBS ?= 2
LEADERBOARDS := $(patsubst protocols/%.toml,results/%.md,$(wildcard protocols/leaderboard-*.toml))
PAGES := results/findings.md results/rivals.md

.PHONY: run test lint scores test-install bench results setup constraints
.PHONY: $(LEADERBOARDS) $(PAGES)

run: $(READY)
	@$(BIN)/zsbench run $(ARGS)

test: $(READY)
	$(BIN)/pytest -m "not install and not scores" --numprocesses $(JOBS) --dist worksteal

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

scores: $(READY)
	$(BIN)/zsbench plugin test all
	$(BIN)/pytest -m scores --numprocesses $(JOBS) --dist worksteal
	$(BIN)/zsbench check --quiet results/baselines/kitchen.json
ifneq ($(ZSBENCH_DATA),)
	$(BIN)/zsbench check --quiet results/baselines/charades-voc.json
	$(BIN)/zsbench check --quiet results/baselines/audioset.json
	$(BIN)/zsbench check --quiet results/baselines/voc-siglip.json
else
	@echo "The baselines on real data are skipped: ZSBENCH_DATA names no folder."
endif

test-install: $(READY)
	$(BIN)/pytest -m install

bench: $(READY)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev,bench]"
	$(BIN)/pytest benchmarks

results: $(LEADERBOARDS) $(PAGES)

# Stored runs are reused. A page is replaced only once its study has finished.
$(LEADERBOARDS): results/%.md: $(READY)
	$(BIN)/zsbench run $* --jobs $(JOBS) --threads 1 --format markdown > $@.new
	mv $@.new $@

$(PAGES): results/%.md: $(READY)
	$(BIN)/python results/source/findings.py $* $(JOBS)

setup: $(READY)

# Pins what .venv holds. A local tag such as +cpu would not install elsewhere.
constraints:
	$(BIN)/pip freeze --exclude-editable | sed 's/+.*//' > constraints.txt

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]" >&2
	@touch $@
