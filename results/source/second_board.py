"""Writes the second board's pages and tables from its files in results/board, or trains one file.

`second_board.py write NAME...` trains nothing. `second_board.py train NAME JOBS` runs a study, and
saves its baseline with what only the runs know: their splits, and the parameters that tuning chose.
"""

import sys
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path

from contests import contests, render

import zsbench
from zsbench._utils.lists import grouped
from zsbench.gate.baseline import read_baseline
from zsbench.gate.board import read_board
from zsbench.reports.marking import score_cells
from zsbench.reports.notes import SIGNS
from zsbench.reports.ranks import Entry, kinds
from zsbench.reports.render import markdown_table
from zsbench.reports.tables import BOLD_NOTE, Cell, Table, headed
from zsbench.store.outcomes import MeasureRecord

ROOT = Path(__file__).parents[2]
PAGE = Path("results/leaderboard.html")
TITLE = "zsbench's second board: six published datasets"
STRICT = [f"stacked-transfer{own}" for own in (":similarity_weight=0", ":joint=false", "")]
UNTRAINED = ("cosine", "local-cosine", "sparc")


def file_of(name: str) -> Path:
    return Path(f"results/board/{name}.json")


def block(rivals: Sequence[Entry], measures: Sequence[MeasureRecord]) -> list[list[Cell]]:
    """One kind of method under one scenario."""
    names = [
        Cell(" ".join([own.name, *(sign for m, (sign, _) in SIGNS.items() if m in own.marks)]))
        for own in rivals
    ]
    columns = [
        score_cells([own.values[m] for own in rivals], m.higher_is_better, rivals[0].one_split)
        for m in measures
    ]
    return headed(measures[0].scenario, map(list, zip(names, *columns, strict=True)))


def tables(file: Path) -> str:
    board, study = zsbench.leaderboard(file), read_baseline(file).study
    scenarios = grouped(board.measures, lambda measure: measure.scenario)
    parts = []
    for rivals in grouped(board.entries, lambda entry: entry.benchmark):
        where = rivals[0].benchmark
        key = [f"Mean ± SEM in percent over {study['trials']} trials, seed {study['seed']}."]
        if tuned := [own.name for own in rivals if "tuned" in own.marks]:
            key.append(f"Tuned with up to {study['tune_budget']} candidates: {', '.join(tuned)}.")
        signs = [note for m, (_, note) in SIGNS.items() if any(m in own.marks for own in rivals)]
        table = Table(
            f"{where.dataset}, {where.protocol}, {where.embedding} label vectors",
            ["Scenario", "Method", *(measure.heading for measure in scenarios[0])],
            [block(kind, measures) for measures in scenarios for kind in kinds(rivals)],
            stubs=2,
            key=[*key, BOLD_NOTE, *signs],
        )
        parts.append(markdown_table(table))
    return "\n".join([*parts, file.with_suffix(".md").read_text(encoding="utf-8")])


def our_method(files: Sequence[Path]) -> str:
    joint = [file for file in files if any(e.is_open for e in zsbench.leaderboard(file).entries)]
    whole, aligned = zsbench.leaderboard(files), zsbench.leaderboard(joint)
    return render(
        "second-board.md.jinja",
        strict=contests(whole, STRICT, lambda entry: not entry.is_open),
        joint=contests(aligned, ["stacked-transfer"], lambda _: True),
        untrained=contests(aligned, ["stacked-transfer"], lambda entry: entry.spec in UNTRAINED),
    )


def pages(names: Sequence[str]) -> dict[Path, str]:
    """By their paths. The page's commands name their files from the project's root."""
    with chdir(ROOT):
        found = {ROOT / f"results/leaderboard-{name}.md": tables(file_of(name)) for name in names}
        files = list(map(file_of, names))
        found[ROOT / "results/second-board.md"] = our_method(files)
        return found | {ROOT / PAGE: read_board(files, TITLE, PAGE).html}


def notes_on(results: zsbench.Results) -> str:
    parts = []
    for table in results.tables():
        if table.title.startswith("Chosen parameters"):
            parts.append(markdown_table(table))
        else:
            on_splits = (line for line in table.details if "bold" not in line)
            parts.append(
                "\n".join([f"### Splits: {table.title}", "", *on_splits, *table.notes, ""])
            )
    return "\n".join(parts)


def train(name: str, jobs: int) -> None:
    file = ROOT / file_of(name)
    results = zsbench.run(f"leaderboard-{name}", jobs=jobs, threads=1, save_baseline=file)
    if results.failures:
        sys.exit(1)
    file.with_suffix(".md").write_text(notes_on(results), encoding="utf-8")


if __name__ == "__main__":
    action, *words = sys.argv[1:]
    if action == "train":
        train(words[0], int(words[1]))
    else:
        for path, text in pages(words).items():
            path.write_text(text, encoding="utf-8")
