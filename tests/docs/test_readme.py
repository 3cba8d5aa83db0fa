"""The README repeats figures from results/ and the manual, and must agree with them."""

import re
from pathlib import Path

import zsbench

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text(encoding="utf-8")


def first_table(text):
    """Each line of a page's first table, as a mapping from headings to cells."""
    lines = re.search(r"(^\|.*\n)+", text, re.MULTILINE)[0].splitlines()
    headings, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(headings, row, strict=True)) for row in rows]


def test_the_first_table_is_from_the_open_board():
    board = zsbench.leaderboard("open-suite").frame
    board = board.query("protocol == 'lfs' and scenario == 'unseen' and metric == 'l-map'")
    cells = {
        (row.method, row.dataset): f"{100 * row.mean:.1f} ± {100 * row.sem:.1f}"
        for row in board.itertuples()
    }
    rows = first_table(README)
    assert len(rows) > 2
    for row in rows:
        method = row.pop("method").split("`")[1]
        assert row == {dataset: cells.get((method, dataset), "–") for dataset in row}


def test_the_speeds_are_those_of_the_performance_page():
    measured = first_table((ROOT / "results/performance.md").read_text(encoding="utf-8"))
    ratios = [
        next(row["times as fast"] for row in measured if row["work"].startswith(work))
        for work in ("L-MAP plus I-MAP", "One JLRE epoch", "DSP")
    ]
    assert re.findall(r"([\d.]+)\s+times\s+as\s+fast", README) == ratios


def test_the_taggers_scores_are_those_of_their_page():
    page = (ROOT / "results/tagging.md").read_text(encoding="utf-8")
    f1, l_map = re.findall(r"(?:macro-F1|L-MAP)\s+of\s+(\d+\.\d)", README)
    assert re.search(r"as absent, .* macro-F1 is (\d+\.\d)", page)[1] == f1
    assert re.search(r"`local-cosine` \| .* \| (.*) \|", page)[1] == l_map
