"""The script that fills in the tables of results/findings.md."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import samples
import zsbench
from zsbench.reports.statistics import Estimate
from zsbench.study.config import read_study
from zsbench.study.plan import plan_study

SOURCE = Path(__file__).parents[2] / "results/source"
METHODS = ["eszsl", "eszsl:label_penalty=9", "dmp", "prior"]


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(SOURCE)
    return runpy.run_path(SOURCE / "evidence.py")


@pytest.fixture
def results():
    return zsbench.run(
        dataset=samples.SMALL, method=METHODS, protocol="ifs", metric="l-map", trials=6
    )


def cells(table):
    lines = table.replace("−", "-").splitlines()[2:]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def test_differences_are_those_of_compare(cli, script, results):
    evidence = script["Evidence"](results, "unseen", {"ifs": {"eszsl": [7.0], "prior": [8.5]}})
    lines = cells(script["table"](evidence.contrasts(*(("eszsl", other) for other in METHODS[1:]))))
    compared = cli("compare", "results/runs", "--against", "eszsl", "--format", "json")
    for line, record in zip(lines, json.loads(compared.stdout), strict=True):
        numbers = [float(word.strip("*")) for word in " ".join(line[2:5]).split() if word != "to"]
        keys = ("difference", "low_here", "high_here", "low", "high")
        assert numbers == pytest.approx([100 * record[key] for key in keys], abs=0.051)
        assert ["**" in cell for cell in line[3:5]] == [record[p] < 0.05 for p in ("p_here", "p")]
    assert [line[5] for line in lines] == ["–", "–", "-1.5"]


@pytest.mark.parametrize(
    ("differences", "word"),
    [
        ([("a", 5, 2), ("a", 0, 2), ("b", 5, None)], "Holds"),
        ([("a", 5, 2), ("b", -5, 2)], "Fails"),
        ([("a", 5, 2), ("a", -5, -2)], "Holds"),
        ([("a", 5, 2), ("b", 0, 4)], "No effect as large as published"),
        ([("a", 5, 2), ("b", 0, 1)], "Open"),
        ([("a", 0, None)], "Open"),
    ],
)
def test_a_verdict_follows_its_stated_rule(script, differences, word):
    contrasts = [
        script["Contrast"](pair, "", Estimate(mean, 25, 25), None, published)
        for pair, mean, published in differences
    ]
    assert script["verdict"](contrasts)[0] == word


def test_the_protocols_that_are_paired_share_test_rows_and_unseen_labels():
    choices = {"dataset": "kitchen:instances=400,steps=1", "method": "prior"}
    splits = [run.split for run in plan_study(read_study("claims-training-rows", choices)).runs]
    for everything, clean in zip(splits[:10], splits[10:], strict=True):
        np.testing.assert_array_equal(everything.test, clean.test)
        np.testing.assert_array_equal(everything.seen, clean.seen)
        assert len(clean.train) < len(everything.train)
