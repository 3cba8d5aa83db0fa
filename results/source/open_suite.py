"""Writes results/open-suite.md, which sets our method against its rivals on the open board.

It reads the board's files, and trains nothing.
"""

from pathlib import Path

from contests import contests, render

import zsbench
from zsbench.study.config import read_study


def page() -> str:
    board = zsbench.leaderboard("open-suite")
    built_in = {method.value for method in read_study("open-suite", {}).methods}
    return render(
        "open-suite.md.jinja",
        whole=contests(board, ["stacked-transfer"], lambda e: e.spec in built_in),
        strict=contests(
            board, ["stacked-transfer:joint=false"], lambda e: e.spec in built_in and not e.is_open
        ),
    )


if __name__ == "__main__":
    (Path(__file__).parents[1] / "open-suite.md").write_text(page(), encoding="utf-8")
