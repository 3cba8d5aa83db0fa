"""Our own leaderboard in results/, and a stranger's file beside it."""

import json
import re
import runpy
import shlex
from functools import cache
from itertools import product
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
from scipy import special

import samples
import zsbench
from zsbench._utils.lists import grouped
from zsbench.gate.baseline import read_baseline, select
from zsbench.gate.submissions import find_baseline
from zsbench.reports.ranks import Entry
from zsbench.store.outcomes import Benchmark, MeasureRecord
from zsbench.study.config import read_study

ROOT = Path(__file__).parents[2]
NAMES = re.search(r"^BOARD := (.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)[1].split()
FILES = [ROOT / f"results/board/{name}.json" for name in NAMES]


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "results/source")
    return lambda name: runpy.run_path(ROOT / f"results/source/{name}.py")


@pytest.fixture(scope="module", params=["open-suite", "second"])
def board(request):
    return zsbench.leaderboard(FILES if request.param == "second" else request.param)


def is_ahead(leads):
    """Whether the 95% t interval of the trials' differences, on the last axis, is above zero."""
    trials = leads.shape[-1]
    half = special.stdtrit(trials - 1, 0.975) * leads.std(axis=-1, ddof=1) / trials**0.5
    return leads.mean(axis=-1) > half


def test_the_page_and_the_tables_are_those_that_the_boards_files_make(script):
    pages = script("second_board")["pages"](NAMES)
    assert set(pages) == {*ROOT.glob("results/leaderboard*"), ROOT / "results/second-board.md"}
    stale = [path.name for path, text in pages.items() if path.read_text("utf-8") != text]
    assert not stale, "run `make second-board`"


@pytest.mark.slow
def test_training_a_file_again_keeps_its_splits_and_tuned_parameters(script):
    study = {"dataset": samples.dataset(), "protocol": "ifs", "trials": 1, "tune_budget": 2}
    results = zsbench.run(method="eszsl", tune=True, **study)
    notes = script("second_board")["notes_on"](results)
    assert ("unseen labels;" in notes, "penalty=" in notes, "L-MAP |" in notes) == (1, 1, 0)


@pytest.mark.parametrize("name", NAMES)
def test_a_committed_table_has_in_bold_all_that_cannot_be_told_from_its_leader(name):
    bold = {}
    page = (ROOT / f"results/leaderboard-{name}.md").read_text("utf-8")
    for part in page.partition("### Splits")[0].split("### ")[1:]:
        protocol, scenario = part.split(", ")[1], None
        rows = re.findall(r"^\|(.*)\|$", part, re.MULTILINE)
        (_, _, *headings), _, *rows = ([cell.strip() for cell in row.split("|")] for row in rows)
        for first, method, *cells in rows:
            scenario = first or scenario
            for heading, cell in zip(headings, cells, strict=True):
                bold[protocol, scenario, heading, method.rstrip(" †‡§")] = cell.startswith("**")
    entries = zsbench.leaderboard(ROOT / f"results/board/{name}.json").entries
    expected = {}
    for rivals in grouped(entries, lambda entry: (entry.benchmark, entry.kind)):
        for m in rivals[0].values:
            best = max((entry.values[m] for entry in rivals), key=fmean)
            for own in rivals:
                cell = own.benchmark.protocol, m.scenario, m.heading, own.name
                expected[cell] = not is_ahead(np.subtract(best, own.values[m]))
    assert bold == expected


def test_no_page_ranks_a_method_below_a_leader_that_it_cannot_be_told_from(board):
    data = json.loads(re.search("const board = (.*);", board.html)[1])
    for measure, shown in zip(board.measures, data["measures"], strict=True):
        values = {}
        for table in shown["tables"]:
            entries = [board.entries[number] for number, *_ in table["rows"]]
            values[table["benchmark"], table["kind"]] = {e.name: e.values[measure] for e in entries}
            scores = np.array([entry.values[measure] for entry in entries])
            places = np.array([int(row[1].split("–")[0]) for row in table["rows"]])
            assert scores[0].mean() == pytest.approx(scores.mean(axis=1).max())
            for place in set(places) - {places[-1]}:
                assert is_ahead(scores[place - 1] - scores[places > place]).all()
        for table in (table for own in shown["meanRanks"].values() for table in own):
            parts = [values[number, table["kind"]] for number in table["benchmarks"]]
            leader = table["rows"][0][0]
            behind = [name for name, places, *_ in table["rows"] if places.split("–")[0] != "1"]
            for name in behind:
                assert any(is_ahead(np.subtract(own[leader], own[name])) for own in parts)


def test_each_rows_command_selects_just_that_row(board):
    read = cache(lambda name: read_baseline(find_baseline(Path(name))))
    for entry in board.entries:
        _, _, file, *flags = shlex.split(entry.command)
        study, rows = select(read(file), flags[1::2])
        assert set(flags[::2]) <= {"--only"}
        assert [len(study[kind]) for kind in ("datasets", "protocols", "methods")] == [1, 1, 1]
        settings = {(Benchmark.of(row), row.method) for row in rows}
        assert (settings, len(rows)) == ({(entry.benchmark, entry.spec)}, len(entry.values))


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_a_boards_file_has_every_method_and_trial_of_its_study(file):
    study, rows = read_study(f"leaderboard-{file.stem}", {}), json.loads(file.read_bytes())["rows"]
    assert {row["method"] for row in rows} == {method.value for method in study.methods}
    assert {len(row["values"]) for row in rows} == {study.trials}


@pytest.mark.slow
def test_the_example_plugin_joins_and_is_checked(cli, install, real_data, monkeypatch):
    monkeypatch.setenv("ZSBENCH_DATA", str(real_data("voc2007-siglip.h5").parent))
    source = (ROOT / "plugins/example/zsbench_example/__init__.py").read_text()
    install({"zsbench_example/__init__.py": source}, methods=["ridge = zsbench_example:Ridge"])
    joining = {"method": {"spec": "ridge", "space": {}}, "save_baseline": "ridge.json"}
    assert not zsbench.run("leaderboard-voc-siglip", **joining).failures
    board = zsbench.leaderboard([*FILES, "ridge.json"]).frame
    ridge = board[board.name == "ridge"].iloc[0]
    rivals = board[(board.dataset == ridge.dataset) & (board.protocol == ridge.protocol)]
    assert "Cosine" in set(rivals.name)
    assert "Passed: 9 same" in cli(*ridge.command.split()[1:]).stdout


def test_the_open_boards_findings_are_those_of_its_files(script):
    page = script("open_suite")["page"]()
    assert page == (ROOT / "results/open-suite.md").read_text(encoding="utf-8")


def test_ours_is_clearly_first_only_if_it_is_ahead_of_every_rival(script):
    contest = script("contests")["contest"]
    place = Benchmark(dataset="a", embedding="words", protocol="ifs")
    measure = MeasureRecord(key="", scenario="", metric="", heading="", higher_is_better=True)
    scores = {"ours": [0.5, 0.6, 0.7], "steady": [0.45, 0.55, 0.651], "erratic": [0.6, 0.2, 0.6]}
    ours, *rivals = (Entry(place, n, n, frozenset(), {measure: own}) for n, own in scores.items())
    assert contest(ours, rivals[:1], measure).verdict == "clearly first"
    assert contest(ours, rivals, measure).verdict == "best mean"
    steady, erratic = rivals
    assert contest(steady, [ours], measure).verdict == "behind"
    assert contest(erratic, [ours], measure).verdict == "tied"


def test_the_best_rival_is_none_of_our_own_methods(script):
    methods = ["stacked-transfer", "kernel-transfer", "rgs", "prior"]
    study = {"protocol": "ifs", "metric": "l-map", "scenario": "known", "trials": 2}
    results = zsbench.run(dataset=samples.SMALL, method=methods, save_baseline="b.json", **study)
    means = {row.method: row.mean for row in results.rows}
    assert means["kernel-transfer"] > means["rgs"] > means["prior"]
    board, contests = zsbench.leaderboard("b.json"), script("contests")["contests"]
    (found,) = contests(board, ["absent", "stacked-transfer"], lambda _: True)
    assert (found.own, found.rival) == (pytest.approx(means["stacked-transfer"], abs=1e-6), "rgs")
    (found,) = contests(board, ["stacked-transfer"], lambda entry: entry.spec == "prior")
    assert found.rival == "prior"


def test_every_built_in_method_is_on_the_open_board_wherever_it_applies():
    study, board = read_study("open-suite", {}), zsbench.leaderboard("open-suite")
    specs = {method.value for method in study.methods}
    assert set(samples.built_in_methods()) - specs == {"taep-c", "taep-h"}  # No similarities.
    found = {(e.spec, e.benchmark.dataset, e.benchmark.protocol) for e in board.entries}
    wanted = set(product(specs, (d.value for d in study.datasets), ("ifs", "lfs")))
    joint = ("cosine", "local-cosine", "tagger", "sparc", "adapter", "dualcoop")
    few_shot = ("linear-probe", "prototype", "tip-adapter")
    inapplicable = set(product(joint + few_shot, ["audioset-mini"], ("ifs", "lfs")))
    assert wanted - found == inapplicable
