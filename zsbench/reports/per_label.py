"""Each label's average precision, with the trials in which it was unseen apart from the others."""

from collections.abc import Mapping
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np

from zsbench._utils.lists import grouped
from zsbench.core.arrays import PRESENT, Array
from zsbench.metrics.average_precision import label_precisions
from zsbench.reports.marking import leaders
from zsbench.reports.notes import benchmark_title, shots_notes
from zsbench.reports.ranks import lead
from zsbench.reports.render import Tabular
from zsbench.reports.results import Results
from zsbench.reports.rows import mean_and_sem
from zsbench.reports.tables import (
    BOLD_NOTE,
    OPEN_VOCABULARY_NOTE,
    UNDEFINED,
    Cell,
    Table,
    cells,
    headed,
    marked_if_open,
    percent,
    span,
)
from zsbench.store.outcomes import Benchmark, Outcome, Setting, by_benchmark, by_kind, by_method
from zsbench.store.runs import StoredRun


class LabelRow(Setting):
    """A record of `--format json`. Values are fractions."""

    name: str
    label: str
    seen: bool
    mean: float
    sem: float | None
    trials: list[int]
    values: list[float]
    positives: list[int]
    synthetic: bool
    open_vocabulary: bool


class LabelPrecisions(NamedTuple):
    """Of one run. A label with no positive has the value NaN."""

    labels: tuple[str, ...]
    seen: Array
    positives: Array
    values: Array

    @classmethod
    def of(cls, run: StoredRun) -> Self:
        targets, stored = run.truth.sparse_targets, run.details.label_precisions
        values = stored if len(stored) else label_precisions(run.scores, targets)
        return cls(run.truth.labels, run.truth.seen, targets.count(PRESENT, axis=0), values)


class PerLabel(Tabular):
    def __init__(self, results: Results, known: Mapping[str, LabelPrecisions] = {}) -> None:
        """`known` has the runs, by their keys, that need not be read again."""
        self.study = results.manifest
        self.outcomes = results.outcomes
        finished = (outcome for outcome in results.outcomes if outcome.status == "done")
        self.rows = [
            row
            for rivals in by_benchmark(finished)
            for kind in by_kind(rivals)
            for trials in by_method(kind)
            for row in _label_rows(results, trials, known)
        ]

    def records(self) -> list[dict[str, Any]]:
        return [dict(row) for row in self.rows]

    def tables(self) -> list[Table]:
        return [self._table(rows) for rows in grouped(self.rows, Benchmark.of)]

    def _table(self, rows: list[LabelRow]) -> Table:
        methods = {row.method: marked_if_open(row.name, row.open_vocabulary) for row in rows}
        blocks = []
        for side in grouped(sorted(rows, key=lambda row: row.seen), lambda row: row.seen):
            lines: list[list[Cell]] = []
            for rivals in grouped(side, lambda row: row.label):
                first = max(rivals, key=lambda row: len(row.trials))
                facts = cells(first.label, str(len(first.trials)), span(first.positives))
                found = _cells(rivals, first.trials)
                lines.append(facts + [found.get(method, Cell(UNDEFINED)) for method in methods])
            blocks.append(headed("seen" if side[0].seen else "unseen", lines))
        notes = ["AP in percent: the mean over the trials in which the label had a test positive."]
        if any(cell.bold for lines in blocks for line in lines for cell in line):
            notes.append(f"{BOLD_NOTE} Nothing is bold for a label with one trial.")
        if any(cell.text.endswith("*") for lines in blocks for line in lines for cell in line[4:]):
            notes.append("* Some trials have no value.")
        if any(row.open_vocabulary for row in rows):
            notes.append(OPEN_VOCABULARY_NOTE)
        notes += shots_notes(self.outcomes, rows[:1])
        title = f"AP of each label: {benchmark_title(rows[0], self.study)}"
        headings = ["Labels", "Label", "Trials", "Positives", *methods.values()]
        return Table(title, headings, blocks, 2, key=notes)


def _cells(rivals: list[LabelRow], trials: list[int]) -> dict[str, Cell]:
    """One label's, by method."""
    found = {row.method: Cell(f"{percent(row.mean)}*") for row in rivals if row.trials != trials}
    for kind in grouped((r for r in rivals if r.trials == trials), lambda r: r.open_vocabulary):
        bold = _leaders([row.values for row in kind])
        found |= {row.method: Cell(percent(row.mean), n in bold) for n, row in enumerate(kind)}
    return found


def _leaders(column: list[list[float]]) -> set[int]:
    return leaders(column, True, lambda one, other: lead(column[one], column[other])) or set()


def _label_rows(
    results: Results, trials: list[Outcome], known: Mapping[str, LabelPrecisions]
) -> list[LabelRow]:
    found: dict[tuple[str, bool], list[tuple[int, float, int]]] = {}
    order: dict[str, None] = {}  # Trials may leave out different labels, so they go by name.
    for outcome in trials:
        own = known.get(outcome.key) or LabelPrecisions.of(results.stored_run(outcome))
        order |= dict.fromkeys(own.labels)
        for column in np.flatnonzero(own.positives).tolist():
            entry = (outcome.trial, float(own.values[column]), int(own.positives[column]))
            found.setdefault((own.labels[column], bool(own.seen[column])), []).append(entry)
    rows, first = [], trials[0]
    for label, seen in filter(found.__contains__, product(order, [False, True])):
        entries = found[label, seen]
        numbers, values, counts = map(list, zip(*entries, strict=True))
        mean, sem = mean_and_sem(values)
        row = LabelRow(
            **dict(Setting.of(first)),
            name=first.name,
            label=label,
            seen=seen,
            mean=mean,
            sem=sem,
            trials=numbers,
            values=values,
            positives=counts,
            synthetic=results.manifest.datasets[first.dataset].synthetic,
            open_vocabulary=first.open_vocabulary,
        )
        rows.append(row)
    return rows
