"""Error analysis: `zsbench mistakes`, and the part of it that fits on the page."""

import csv

import pytest

import samples
import zsbench
from zsbench.reports.error_analysis import for_page, wrong_cells


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    made = samples.entries(labels=["=1+1", *(f"label {number}" for number in range(1, 12))])
    made["targets"][::7, 1] = -1
    study = {"protocol": "ifs:test=60", "trials": 2, "metric": "l-map", "scenario": "gzsl"}
    methods, out = [samples.Ridge, samples.Ridge(1000.0), "prior"], tmp_path_factory.mktemp("runs")
    return zsbench.run(dataset=zsbench.Dataset(**made), method=methods, out=out, **study)


def by_the_definition(results, method):
    found = set()
    for outcome in (own for own in results.outcomes if own.method == method):
        run = results.stored_run(outcome)
        for label, scores, truth in zip(
            run.truth.labels, run.scores.T, run.truth.targets.T, strict=True
        ):
            for name, score, target in zip(run.ids, scores, truth, strict=True):
                rank = sum(scores[truth >= 0] >= score)
                if target >= 0 and (rank <= sum(truth == 1)) != target:
                    found.add((outcome.trial, label, name, ["false alarm", "miss"][target], rank))
    return found


def listed(results, **choices):
    frame = zsbench.mistakes(results, **choices)
    return set(frame[["trial", "label", "id", "kind", "rank"]].itertuples(index=False, name=None))


@pytest.mark.parametrize("method", ["Ridge", "prior"])
def test_mistakes_follow_their_definition_with_ties_and_ignored_cells(results, method):
    expected = by_the_definition(results, method)
    assert listed(results, fails=method) == expected
    one = {own for own in expected if own[:2] == (1, "label 1")}
    assert listed(results, fails=method, label="label 1", trial=1) == one != set()


def test_where_one_fails_and_another_succeeds(cli, results):
    theirs = {own[:3] for own in by_the_definition(results, "Ridge")}
    expected = {own for own in by_the_definition(results, "prior") if own[:3] not in theirs}
    assert listed(results, fails="prior", succeeds="Ridge") == expected != set()
    command = ["mistakes", results.store.folder, "--fails", "prior", "--succeeds", "Ridge"]
    rows = list(csv.DictReader(cli(*command, "--format", "csv").stdout.splitlines()))
    assert len(rows) == len(expected)
    assert "'=1+1" in {row["label"] for row in rows}
    assert f"{len(expected)} mistakes that Ridge does not make" in cli(*command).stdout


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"label": "lable 1"}, "Did you mean 'label 1'"),
        ({"fails": "piror"}, "Did you mean 'prior'"),
        ({"trial": 2}, "from 0 to 1"),
        ({"fails": "prior", "succeeds": "prior"}, "both fail and succeed"),
    ],
)
def test_a_bad_choice_is_named(results, choices, message):
    with pytest.raises(zsbench.InputError, match=message):
        zsbench.mistakes(results, **choices)


def test_a_full_page_keeps_whole_cells_so_that_no_failure_reads_as_a_success(results):
    runs = [results.stored_run(outcome) for outcome in results.outcomes if outcome.trial == 0]
    wrong = dict(enumerate(map(wrong_cells, runs)))
    whole, part = (for_page(0, runs[0], wrong, most) for most in (10**6, 20))
    every, kept = (
        [(own[0], c) for own in page["labels"] for c in own[3]] for page in (whole, part)
    )
    assert (whole["whole"], part["whole"]) == (True, False)
    assert 0 < len(kept) < len(every)
    assert all(cell in every for cell in kept)
