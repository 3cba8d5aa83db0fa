# Every target sets up .venv first, so a fresh clone needs only Python 3.11+ and make.
PYTHON ?= python3
ARGS ?= --method jlre --protocol lfs --jobs 3
BIN := .venv/bin
RUNNABLE := .venv/.runnable
READY := .venv/.ready
CPU_INDEX ?= https://download.pytorch.org/whl/cpu
# Compiling every module takes longer than installing it. Python compiles and keeps those it uses.
INSTALL := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt
unexport PYTHONDONTWRITEBYTECODE
LIBRARIES ?= .venv-libraries
JOBS ?= 2
PYTEST = $(BIN)/pytest --numprocesses $(JOBS) --dist worksteal
# For `make results`: the raw files of Corel5k and Reuters, and the precision of SigLIP's pass.
RAW ?= $(firstword $(subst :, ,$(ZSBENCH_DATA)) .)/raw
PRECISION ?= float32
BOARD := charades voc audioset voc-siglip corel5k reuters
BOARD_FILES := $(BOARD:%=results/board/%.json)
BOARD_PAGES := results/leaderboard.html results/second-board.md $(BOARD:%=results/leaderboard-%.md)

.PHONY: run test test-slow lint scores submissions test-install test-libraries bench results setup constraints
.PHONY: bench-scale docs few-shot open-board second-board $(BOARD_FILES) results/findings.md corel5k reuters

run: $(RUNNABLE)
	@$(BIN)/zsbench run $(ARGS)

test: $(READY)
	$(PYTEST) -m "not install and not scores and not slow"

test-slow: $(READY)
	$(PYTEST) -m "slow and not install and not scores"

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# A warning, such as a broken link, fails the build.
docs: $(READY)
	$(INSTALL) --editable ".[dev,docs]"
	rm -rf build/site
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . build/site
	@echo "Open build/site/index.html"

scores: $(READY)
	$(BIN)/zsbench plugin test all
	$(PYTEST) -m scores
	$(BIN)/zsbench check --quiet --jobs $(JOBS) results/baselines/kitchen.json
	$(BIN)/zsbench check --quiet --jobs $(JOBS) results/baselines/few-shot.json
ifneq ($(ZSBENCH_DATA),)
	$(BIN)/zsbench check --quiet --jobs $(JOBS) results/baselines/charades-voc.json
	$(BIN)/zsbench check --quiet --jobs $(JOBS) results/baselines/audioset.json
	$(BIN)/zsbench check --quiet --jobs $(JOBS) results/baselines/voc-siglip.json
else
	@echo "The baselines on real data are skipped: ZSBENCH_DATA names no folder."
endif

# Trains the open board's new and changed files again. BASE=COMMIT says since when.
submissions: $(READY)
	$(BIN)/python .ci/submissions.py $(if $(BASE),--base "$(BASE)")

test-install: $(READY)
	$(PYTEST) -m install

# timm and open_clip need torchvision, which brings its own release of torch.
test-libraries: $(LIBRARIES)/.ready
	$(LIBRARIES)/bin/pytest -m libraries tests/encoders

$(LIBRARIES)/.ready: pyproject.toml
	$(PYTHON) -m venv $(LIBRARIES)
	$(LIBRARIES)/bin/pip install --quiet --editable ".[open-clip,timm]" hypothesis pytest >&2
	@touch $@

bench: $(READY)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev,bench]"
	$(BIN)/pytest benchmarks

bench-scale: $(READY)
	$(BIN)/pytest benchmarks/scale.py

results: $(BOARD_FILES) results/findings.md open-board few-shot results/nlupp-transfer.md
	$(MAKE) second-board

open-board: $(READY)
	for file in zsbench/boards/open-suite/built-in/*.json; do \
		$(BIN)/zsbench check --update --jobs $(JOBS) $$file || exit; done
	$(BIN)/python results/source/open_suite.py

.PHONY: results/nlupp-transfer.md
results/nlupp-transfer.md: $(READY)
	$(BIN)/zsbench run nlupp-transfer --jobs $(JOBS) --threads 1 --format markdown > $@.new
	mv $@.new $@

few-shot: $(READY)
	for study in few-shot few-shot-voc; do \
		$(BIN)/zsbench run $$study --jobs $(JOBS) --threads 1 --out runs/$$study || exit; done
	$(BIN)/python results/source/few_shot.py runs

# From the board's files, with no training.
second-board: $(READY)
	$(BIN)/python results/source/second_board.py write $(BOARD)

$(BOARD_PAGES): second-board ;

results/findings.md: $(READY)
	$(BIN)/python results/source/findings.py $(JOBS)

# Stored runs are reused. A file is replaced only once its study has finished.
$(BOARD_FILES): results/board/%.json: $(READY)
	$(BIN)/python results/source/second_board.py train $* $(JOBS)

results/board/corel5k.json: corel5k
results/board/reuters.json: reuters

# With ZSBENCH_DATA empty, an import writes to the user's data folder, which is always searched.
corel5k: SOURCE = --features "$(RAW)/corel5k.tar.gz" --regions 3 --precision $(PRECISION) \
	--backbone google/siglip-base-patch16-224
reuters: SOURCE = --features "$(RAW)/reuters/stories.csv.xz" --text-column text \
	--label-descriptions "$(RAW)/reuters/topics.csv"
corel5k reuters: $(READY)
	$(BIN)/zsbench data info $@ > /dev/null 2>&1 \
		|| ZSBENCH_DATA= $(BIN)/zsbench data import table $(SOURCE) --name $@

setup: $(READY)

# Pins what .venv holds. A local tag such as +cpu would not install elsewhere.
constraints:
	$(BIN)/pip freeze --exclude-editable | sed 's/+.*//' > constraints.txt

# On Linux, PyPI's torch brings several GB of CUDA libraries, which only a GPU needs.
$(RUNNABLE): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	@command -v nvidia-smi > /dev/null \
		|| $(INSTALL) --no-deps --retries 0 --timeout 15 --index-url $(CPU_INDEX) torch 2> /dev/null \
		|| echo "$(CPU_INDEX) gave no torch, so it comes from pip's usual index." >&2
	$(INSTALL) --editable . >&2
	@touch $@

# The tests keep no compiled module. Some libraries hold files that are not meant to compile.
$(READY): $(RUNNABLE)
	$(INSTALL) --editable ".[dev]" >&2
	@$(BIN)/python -m compileall -qq -j 0 .venv/lib zsbench plugins > /dev/null 2>&1 || true
	@touch $@
