"""Sweeps, the layout of papers, and quoted rows."""

import json

import pytest

import samples
import zsbench
from own_files import write

STUDY = """
datasets = ["%s"]
protocols = ["ifs", "lfs"]
methods = ["eszsl", "prior"]
scenarios = ["unseen", "gzsl", "unseen:rows=labelled"]
metrics = ["l-map", "f1:k=3"]
trials = 2
layout = "paper"

[[published]]
name = "A & B"
source = "made up for a test"
values.gzsl = { "l-map:empty=skip" = 99.04, "l-map:weighted=true" = 1 }

[[published]]
name = "C"
source = "made up too"
values."unseen:rows=labelled" = { "f1:k=3" = 98 }
""".replace("%s", samples.SMALL)


def lines(table):
    return [[[cell.text for cell in line] for line in block] for block in table.blocks]


def test_scenarios_stand_side_by_side_and_a_quoted_row_only_under_its_own_convention(cli):
    results = zsbench.run(write("study.toml", STUDY))
    every, labelled, *under_lfs = results.tables()
    assert every.headings == ["Method", "ZSL L-MAP", "ZSL F1@3", "GZSL L-MAP", "GZSL F1@3"]
    ours, quoted = lines(every)
    assert [text.split()[0] for text in ours[0][1:]] == [
        f"{100 * r.mean:.1f}" for r in results.rows[:4]
    ]
    assert quoted == [["A & B (quoted)", "–", "–", "99.0", "–"]]
    assert (every.blocks[0][0][3].bold, every.blocks[1][0][3].bold) == (True, False)
    assert every.notes[-1] == "A & B: made up for a test"
    assert (labelled.title.endswith("rows=labelled"), lines(labelled)[1]) == (
        True,
        [["C (quoted)", "–", "98.0"]],
    )
    assert [len(table.blocks) for table in under_lfs] == [1, 1]
    assert r"A \& B (quoted) & -- & -- & 99.0" in cli("report", "--format", "latex").stdout
    for command in (["compare"], ["report", "--trade-off"], ["report", "--format", "json"]):
        assert "A & B" not in cli(*command).stdout


def test_quoted_rows_stay_in_the_usual_layout_and_go_when_the_split_changes(cli):
    write("study.toml", STUDY)
    assert "A & B (quoted)" in cli("run", "study.toml", "--layout", "blocks").stdout
    for change in (["--dev"], ["-p", "ifs:unseen=3"]):
        assert "quoted" not in cli("run", "study.toml", *change).stdout
    write("study.toml", STUDY.replace('source = "made up too"', ""))
    assert "published.1.source" in cli("run", "study.toml", status=2).stderr


def planned(cli, *arguments):
    runs = json.loads(
        cli("run", *arguments, "-d", samples.SMALL, "--dry-run", "--format", "json").stdout
    )
    return list(dict.fromkeys(run["name"] for run in runs))


def test_a_sweep_reaches_the_protocols_that_have_the_parameter(cli):
    command = ["run", "-d", samples.SMALL, "-m", "prior", "-pifs", "-psupervised", "--dry-run"]
    runs = json.loads(cli(*command, "--sweep", "shots=0,2", "--format", "json").stdout)
    assert {run["protocol"] for run in runs} == {"ifs:shots=0", "ifs:shots=2", "supervised"}


def test_a_sweep_crosses_its_values_for_each_method_that_has_the_parameter(cli):
    methods = [
        "-m",
        "conse:c=2",
        "-m",
        "prior",
        "--sweep",
        "top=1, 3",
        "--sweep",
        "classifier=svm,logistic",
    ]
    expected = [
        f"conse:c=2,top={top},classifier={kind}" for top in (1, 3) for kind in ("svm", "logistic")
    ]
    assert planned(cli, *methods) == [*expected, "prior"]
    write("s.toml", 'methods = [{ spec = "conse", name = "ConSE", sweep = { top = [1, 3] } }]')
    assert planned(cli, "s.toml") == ["ConSE (top=1)", "ConSE (top=3)"]


def test_a_sweep_of_an_object_gives_the_scores_of_its_variants():
    choices = {"dataset": samples.dataset(), "protocol": "ifs", "trials": 1}
    found = zsbench.run(method=samples.Ridge, sweep={"alpha": [0.1, 500.0]}, **choices)
    assert (
        found.records()
        == zsbench.run(method=[samples.Ridge(0.1), samples.Ridge(500.0)], **choices).records()
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-m", "prior", "--sweep", "top=1,2"], "no parameter of prior"),
        (["-m", "conse:top=2", "--sweep", "top=1,2"], "fixes top"),
        (["-m", "conse", "--sweep", "top"], "PARAMETER=VALUE"),
        (["-m", "conse", "--sweep", "top=1", "--sweep", "top=2"], "twice"),
        (["-m", "conse", "--sweep", "top=1,many"], "top=many is not valid"),
    ],
)
def test_a_bad_sweep_is_named(cli, arguments, message):
    assert message in cli("run", *arguments, status=2).stderr
