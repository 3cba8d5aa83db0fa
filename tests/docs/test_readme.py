"""The README repeats figures from results/ and the manual, and must agree with them."""

import re
from pathlib import Path

from zsbench.study.definition import read_study
from zsbench.study.plan import plan_study

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text(encoding="utf-8")


def first_table(text):
    """Each line of a page's first table, as a mapping from headings to cells."""
    lines = re.search(r"(^\|.*\n)+", text, re.MULTILINE)[0].splitlines()
    headings, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(headings, row, strict=True)) for row in rows]


def test_the_scores_and_marks_are_the_leaderboards_on_unseen_labels():
    board = first_table((ROOT / "results/leaderboard-charades.md").read_text(encoding="utf-8"))
    assert board[0]["Scenario"] == "unseen"
    unseen = board[: next(i for i, row in enumerate(board) if i and row["Scenario"])]
    for row in first_table(README):
        del row["Tuned"]
        assert any(row.items() <= published.items() for published in unseen), row


def test_the_methods_that_are_called_tuned_are_those_that_the_study_tunes():
    small = {"dataset": "kitchen:instances=200,steps=1", "protocol": "ifs", "trials": 1}
    runs = plan_study(read_study("leaderboard-charades", small)).runs
    tuned = {run.method.name: "yes" if run.tuning else "no" for run in runs}
    for row in first_table(README):
        assert row["Tuned"] == tuned[row["Method"].removesuffix(" †")], row


def test_the_speeds_are_those_of_the_performance_page():
    measured = first_table((ROOT / "docs/performance.md").read_text(encoding="utf-8"))
    ratios = [
        next(row["times as fast"] for row in measured if row["work"].startswith(work))
        for work in ("L-MAP plus I-MAP", "One JLRE epoch", "DSP")
    ]
    assert re.findall(r"([\d.]+)\s+times\s+as\s+fast", README) == ratios


def test_the_scores_in_a_joint_space_are_those_of_their_page():
    page = (ROOT / "docs/joint-spaces.md").read_text(encoding="utf-8")
    measured = {row["method"]: row["VOC2007, SigLIP"].split()[0] for row in first_table(page)}
    stated = re.findall(r"([\d.]+)\s+under\s+(`[\w-]+`)", README)
    assert len(stated) == 2
    assert all(measured[f"{method} §"] == value for value, method in stated)
