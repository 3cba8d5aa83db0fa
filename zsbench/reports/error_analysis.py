"""The instances that a method gets wrong for a label, and which of them another gets right.

A label with P test positives takes the P instances that score highest. A positive that is not among
them is a miss, and a negative that is among them is a false alarm. So no threshold is needed.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from zsbench._utils.errors import InputError, unknown
from zsbench._utils.lists import grouped
from zsbench.core.arrays import IGNORED, PRESENT, Array
from zsbench.reports.notes import benchmark_title
from zsbench.reports.render import Tabular
from zsbench.reports.results import Results
from zsbench.reports.tables import Table, cells
from zsbench.store.outcomes import Outcome, Setting, by_benchmark
from zsbench.store.runs import StoredRun

RULE = (
    "A label with P test positives takes the P instances that score highest. A miss is a positive "
    "outside them, and a false alarm is a negative among them. Tied scores share their lowest rank."
)
FIELDS = [
    "dataset", "protocol", "view", "embedding", "method", "trial", "label", "seen", "id", "kind",
    "rank", "positives", "score",
]  # fmt: skip

_SHOWN_OF_A_KIND = 10
_LABELS_AT_ONCE = 32
_SEEN_WEIGHT = 4  # Where the page must choose, it keeps this many times more of an unseen label.


def wrong_cells(run: StoredRun, columns: Array | None = None) -> pd.DataFrame:
    """A row for each mistake. `place` counts from 0, the worst of its label and kind."""
    targets = run.truth.sparse_targets
    columns = np.arange(targets.width) if columns is None else columns
    by_label = targets.transposed()
    found = [np.empty((6, 0), np.int32)]
    for start in range(0, len(columns), _LABELS_AT_ONCE):
        some = columns[start : start + _LABELS_AT_ONCE]
        lines = zip(some, run.scores[:, some].T.copy(), by_label.take(some).dense(), strict=True)
        found += (own for line in lines for own in _wrong_in_label(*line))
    names = ["column", "present", "positives", "row", "rank", "place"]
    return pd.DataFrame(np.concatenate(found, axis=1).T, columns=names)


def _wrong_in_label(column: int, scores: Array, truth: Array) -> Iterator[Array]:
    judged, present = truth != IGNORED, truth == PRESENT
    ordered, positives = np.sort(scores[judged]), int(present.sum())
    if not 0 < positives < len(ordered):
        return
    taken = judged & (scores > ordered[-positives - 1])
    for is_miss, wrong in ((True, present & ~taken), (False, taken & ~present)):
        rows = np.flatnonzero(wrong)
        ranks = len(ordered) - np.searchsorted(ordered, scores[rows])
        order = np.argsort(-ranks if is_miss else ranks, kind="stable")
        facts = np.repeat([[column], [is_miss], [positives]], len(rows), axis=1)
        yield np.vstack([facts, rows[order], ranks[order], np.arange(len(rows))]).astype(np.int32)


def for_page(trial: int, run: StoredRun, wrong: Mapping[int, pd.DataFrame], most: int) -> Any:
    """One trial's mistakes, from those of each method by its number, or about `most` of them.

    The worst are kept. A kept cell has the rank from every method that is wrong on it, so the page
    knows that the other methods are right.
    """
    found = pd.concat(own.assign(method=method) for method, own in wrong.items())
    weights = np.where(run.truth.seen[found["column"]], _SEEN_WEIGHT, 1)
    found["place"] = (found["place"] + 1) * weights
    found["place"] = found.groupby(["column", "row"])["place"].transform("min")
    total = len(found)
    if total > most:
        found = found[found["place"] <= np.partition(found["place"].to_numpy(), most)[most]]
    listed: dict[int, dict[int, list[Any]]] = {}
    entries = found[["column", "row", "present", "method", "rank"]].to_numpy().tolist()
    for column, row, present, method, rank in entries:
        cell = listed.setdefault(column, {}).setdefault(row, [str(run.ids[row]), present])
        cell += method, rank
    positives = run.truth.sparse_targets.count(PRESENT, axis=0).tolist()
    labels = [
        [name, int(seen), positives[column], list(listed.get(column, {}).values())]
        for column, (name, seen) in enumerate(zip(run.truth.labels, run.truth.seen, strict=True))
    ]
    return {"trial": trial, "methods": list(wrong), "whole": len(found) == total, "labels": labels}


@dataclass(frozen=True, repr=False)
class Mistakes(Tabular):
    """The tables have each benchmark's worst mistakes, and the records have all of them.

    `fails` and `succeeds` are methods' specs.
    """

    results: Results
    label: str | None
    fails: str | None
    succeeds: str | None
    trial: int | None

    def __post_init__(self) -> None:
        trials = sorted({outcome.trial for outcome in self.results.outcomes})
        if self.trial is not None and self.trial not in trials:
            raise InputError(f"there is no trial {self.trial}: they count from 0 to {trials[-1]}")
        if self.fails and self.fails == self.succeeds:
            raise InputError(f"{self.fails} cannot both fail and succeed: name two methods")

    def records(self) -> list[dict[str, Any]]:
        return [{name: own[name] for name in FIELDS} for found in self._found for own in found]

    def tables(self) -> list[Table]:
        tables = []
        for rivals, found in zip(by_benchmark(self.results.outcomes), self._found, strict=True):
            ordered = sorted(found, key=lambda own: (own["seen"], own["place"], _mildness(own)))
            kinds = grouped(ordered, lambda own: own["kind"])
            worst = [own for kind in kinds for own in kind[:_SHOWN_OF_A_KIND]]
            fields = ("name", "label", "id", "kind", "trial", "rank", "positives")
            lines = [cells(*(str(own[name]) for name in fields)) for own in worst]
            but = f" that {self.succeeds} does not make" if self.succeeds else ""
            notes = [f"{len(found):,} mistakes{but}."]
            if len(found) > len(worst):
                notes.append("These are the worst, unseen labels first. CSV and JSON have all.")
            title = f"Mistakes: {benchmark_title(rivals[0], self.results.manifest)}"
            headings = ["Method", "Label", "Instance", "Kind", "Trial", "Rank", "P"]
            tables.append(Table(title, headings, [lines], 4, notes, key=[RULE]))
        return tables

    @cached_property
    def _found(self) -> list[list[dict[str, Any]]]:
        """For each benchmark."""
        labels: dict[str, None] = {}
        found: list[list[dict[str, Any]]] = []
        for rivals in by_benchmark(self.results.outcomes):
            done = [o for o in rivals if o.status == "done" and self.trial in (None, o.trial)]
            found.append([])
            for same_trial in grouped(done, lambda outcome: outcome.trial):
                found[-1] += self._in_trial(same_trial, labels)
        if not labels:
            asked = " and ".join(filter(None, [self.fails, self.succeeds])) or "any method"
            raise InputError(f"there are no mistakes to list: no trial has the scores of {asked}")
        if self.label is not None and self.label not in labels:
            raise unknown("label", self.label, labels)
        return found

    def _in_trial(self, done: list[Outcome], labels: dict[str, None]) -> Iterator[dict[str, Any]]:
        """The runs' labels are added to `labels`."""
        rival = next((outcome for outcome in done if outcome.method == self.succeeds), None)
        if self.succeeds and not rival:
            return
        also_wrong = set()
        if rival:
            theirs = self._wrong(self.results.stored_run(rival))
            also_wrong = set(zip(theirs["column"], theirs["row"], strict=True))
        for outcome in (o for o in done if self.fails in (None, o.method) and o is not rival):
            run, setting = self.results.stored_run(outcome), dict(Setting.of(outcome))
            labels |= dict.fromkeys(run.truth.labels)
            for column, is_miss, positives, row, rank, place in (
                self._wrong(run).to_numpy().tolist()
            ):
                if (column, row) not in also_wrong:
                    yield setting | {
                        "name": outcome.name,
                        "trial": outcome.trial,
                        "label": run.truth.labels[column],
                        "seen": bool(run.truth.seen[column]),
                        "id": str(run.ids[row]),
                        "kind": "miss" if is_miss else "false alarm",
                        "rank": rank,
                        "positives": positives,
                        "score": float(run.scores[row, column]),
                        "place": place,
                    }

    def _wrong(self, run: StoredRun) -> pd.DataFrame:
        chosen = [self.label in (None, name) for name in run.truth.labels]
        return wrong_cells(run, np.flatnonzero(chosen))


def _mildness(mistake: dict[str, Any]) -> int:
    return -mistake["rank"] if mistake["kind"] == "miss" else mistake["rank"]
