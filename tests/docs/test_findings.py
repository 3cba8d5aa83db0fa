"""The script that fills in the tables of results/findings.md."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import samples
import zsbench
from zsbench.study.definition import read_study
from zsbench.study.plan import plan_study

SCRIPT = runpy.run_path(Path(__file__).parents[2] / "results/source/findings.py")
METHODS = ["eszsl", "eszsl:label_penalty=9", "dmp", "prior"]


@pytest.fixture
def results():
    return zsbench.run(
        dataset=samples.SMALL, method=METHODS, protocol="ifs", metric="l-map", trials=6
    )


def cells(table):
    lines = table.replace("−", "-").splitlines()[2:]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def test_differences_are_those_of_compare(cli, results):
    evidence = SCRIPT["Evidence"](results.manifest, {"ifs": {"eszsl": [7.0], "prior": [8.5]}})
    lines = cells(evidence.differences(*(("eszsl", other) for other in METHODS[1:])))
    compared = cli("compare", "results/runs", "--against", "eszsl", "--format", "json")
    for line, record in zip(lines, json.loads(compared.stdout), strict=True):
        numbers = [float(word.strip("*(,)")) for word in line[2].split()]
        expected = [100 * record[key] for key in ("difference", "low", "high")]
        assert numbers == pytest.approx(expected, abs=0.051)
        assert ("**" in line[2]) == (record["p"] < 0.05)
    assert [line[3] for line in lines] == ["–", "–", "-1.5"]


def test_a_methods_own_variants_are_not_its_rivals(results):
    means = {row.method: row.mean for row in results.rows if row.scenario == "unseen"}
    best = max(["dmp", "prior"], key=means.get)
    evidence = SCRIPT["Evidence"](results.manifest)
    line, _ = cells(SCRIPT["against_best_rival"]([evidence], ["eszsl"], "l-map"))
    assert line[1] == best
    assert float(line[-1][:-1]) == pytest.approx(100 * (means["eszsl"] / means[best] - 1), abs=0.5)


def test_the_protocols_that_are_paired_share_test_rows_and_unseen_labels():
    choices = {"dataset": "kitchen:instances=400,steps=1", "method": "prior"}
    splits = [run.split for run in plan_study(read_study("claims-training-rows", choices)).runs]
    for everything, clean in zip(splits[:10], splits[10:], strict=True):
        np.testing.assert_array_equal(everything.test, clean.test)
        np.testing.assert_array_equal(everything.seen, clean.seen)
        assert len(clean.train) < len(everything.train)
