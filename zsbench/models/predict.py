"""From a method's scores to the labels that each instance is given, and when they are on."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from zsbench._utils.errors import InputError, Unsupported, plugin_code
from zsbench._utils.files import (
    AnyPath,
    expanded,
    files_under,
    is_same_file,
    reserve_output,
    write_text,
)
from zsbench._utils.overwriting import Format, guarding_inputs
from zsbench.calibration import Calibration, Deciding
from zsbench.core.arrays import Array
from zsbench.core.instances import Instances
from zsbench.core.method import Method, score_matrices
from zsbench.core.task import Labels
from zsbench.importers.staging import segment_bounds
from zsbench.models.reading import Timing
from zsbench.registry import discovery
from zsbench.reports.render import PAGE_WIDTH, Tabular, csv_text
from zsbench.reports.tables import Table, cells

log = logging.getLogger(__name__)

Record = dict[str, Any]

_RANK_FIELDS = ["id", "rank", "label", "score", "seen"]
_SPAN_FIELDS = ["id", "label", "start", "end", "unit", "probability", "seen"]
_SHOWN_AS = {"unit": "", "start": "g", "end": "g", "score": ".4g", "probability": ".2f"}
_SCORES_AT_ONCE = 1 << 24
# Both were chosen on Charades' training subjects: see results/localisation.md.
_SMOOTHING = 0.05  # A share of an instance's steps, up to one step.
_SHARE_OF_PEAK = 0.25


@dataclass(frozen=True, eq=False, repr=False)
class Predictions(Tabular):
    """The labels that each instance is given."""

    title: str
    fields: list[str]
    ids: list[str]
    records_by_row: list[list[Record]]
    marks_unseen: bool = True
    notes: Sequence[str] = ()
    shows_scores: bool = True
    """False where they are the probabilities."""

    def records(self) -> list[Record]:
        return [record for own in self.records_by_row for record in own]

    def unlabelled(self) -> list[str]:
        """The ids of the instances that got no label, and so have no record."""
        return [name for name, own in zip(self.ids, self.records_by_row, strict=True) if not own]

    def tables(self) -> list[Table]:
        shown = [name for name in _SHOWN_AS if name in self.fields]
        if not self.shows_scores:
            shown.remove("score")
        lines = []
        for name, records in zip(self.ids, self.records_by_row, strict=True):
            for place, record in enumerate(records):
                mark = " *" if self.marks_unseen and not record["seen"] else ""
                values = (format(record[field], _SHOWN_AS[field]) for field in shown)
                lines.append(cells("" if place else name, record["label"] + mark, *values))
            if not records:
                lines.append(cells(name, "(none)", *[""] * len(shown)))
        notes = [] if "probability" in shown else ["Scores rank labels, and are not probabilities."]
        if self.marks_unseen and not all(record["seen"] for record in self.records()):
            notes.append("* Not seen in training.")
        headings = ["Id", "Label", *map(str.capitalize, shown)]
        return [
            Table(self.title, headings, [lines], 3 if "unit" in shown else 2, [*notes, *self.notes])
        ]

    def table(self, format: str = "table", width: int = PAGE_WIDTH, styled: bool = False) -> str:
        if format == "csv" and not any(self.records_by_row):  # It still has its header.
            return csv_text(self.fields, [])
        return super().table(format, width, styled)


class Fitted(NamedTuple):
    """A method that is ready to score. Its instances must be in the form of its training."""

    method: Method
    seed: int

    def scores(self, instances: Instances, labels: Labels) -> Array:
        name = discovery.name_of("method", type(self.method))
        with plugin_code(f"{name} failed to score"):
            try:
                return next(score_matrices(self.method, instances, labels, self.seed))
            except Unsupported as reason:
                raise InputError(f"{name} cannot score this: {reason}") from None

    def step_scores(self, instances: Instances, labels: Labels) -> Iterator[Array]:
        """Each instance's (steps, labels) scores, without padding, and smoothed over time."""
        size = max(1, _SCORES_AT_ONCE // (instances.steps * max(len(labels), instances.dim)))
        for first in range(0, len(instances), size):
            block = instances.take(slice(first, first + size))
            for own, length in zip(self._padded_steps(block, labels), block.lengths, strict=True):
                width = min(1, _SMOOTHING * length)
                yield gaussian_filter1d(own[:length], width, axis=0, output=float, mode="nearest")

    def _padded_steps(self, instances: Instances, labels: Labels) -> Array:
        """The method's own, or else the scores of each step as an instance in itself."""
        with plugin_code("the method failed to score single steps"), suppress(Unsupported):
            return np.asarray(self.method.score_steps(instances, labels))
        _, x, _ = next(instances.batches(len(instances)))
        alone = Instances(x.reshape(-1, instances.dim), space=instances.space)
        return self.scores(alone, labels).reshape(*x.shape[:2], -1)


class OwnCalibration:
    """Stands in for what `fit` learns on validation rows."""

    def __init__(self, method: Deciding, name: str) -> None:
        self.method, self.name = method, name
        if not method.calibrated:
            log.warning(
                "the probabilities of %s are not calibrated for this backbone, regions or prompts: "
                "look at some answers before you trust them or the threshold",
                name,
            )

    def probabilities(self, scores: Array, labels: Labels) -> Array:
        return scores

    def thresholds(self, labels: Labels, min_precision: float | None) -> Array:
        if min_precision is None:
            return np.full(len(labels), self.method.threshold)
        with plugin_code(f"{self.name} failed to find a threshold"):
            try:
                return np.full(len(labels), self.method.threshold_for(min_precision))
            except Unsupported as reason:
                raise InputError(f"{self.name} cannot take --min-precision: {reason}") from None


def with_whole(step_scores: Array, scores: Array) -> Array:
    """The whole instance knows better whether it has a label, and its steps know when."""
    return (step_scores + scores) / 2


class Decisions:
    """Gives an instance its top `k` labels, or with `decide` all that reach their thresholds."""

    def __init__(
        self,
        labels: Labels,
        k: int,
        calibration: Calibration | OwnCalibration | None = None,
        decide: bool = False,
        min_precision: float | None = None,
        threshold: float | None = None,
    ) -> None:
        self.labels, self.k, self.calibration, self.thresholds = labels, k, calibration, None
        if threshold is not None:
            self.thresholds = np.full(len(labels), threshold)
        elif calibration and decide:
            self.thresholds = calibration.thresholds(labels, min_precision)
        self._places_by_name = np.argsort(np.argsort(labels.names))

    def ranks(self, title: str, ids: list[str], scores: Array, trained: bool = True) -> Predictions:
        fields = [*_RANK_FIELDS, "probability"] if self.calibration else _RANK_FIELDS
        chances = self.calibration.probabilities(scores, self.labels) if self.calibration else None
        names, seen, by_row = self.labels.names, self.labels.seen.tolist(), []
        for row, name in enumerate(ids):
            records = []
            own = None if chances is None else chances[row]
            for rank, column in enumerate(self._chosen(scores[row], own), 1):
                values = [name, rank, names[column], float(scores[row, column]), seen[column]]
                if own is not None:
                    values.append(float(own[column]))
                records.append(dict(zip(fields, values, strict=True)))
            by_row.append(records)
        are_own = isinstance(self.calibration, OwnCalibration)
        return Predictions(
            title, fields, ids, by_row, marks_unseen=trained, shows_scores=not are_own
        )

    def spans(
        self,
        title: str,
        ids: list[str],
        scores: Array,
        step_scores: Iterable[Array],
        timings: Sequence[Timing],
    ) -> Predictions:
        """An instance's label is on where its probability is not far below its best step's.

        The label's threshold is of no use here, since it was learnt on whole instances.
        """
        assert self.calibration
        chances, by_row = self.calibration.probabilities(scores, self.labels), []
        for row, own in enumerate(step_scores):
            both = np.stack([own, with_whole(own, scores[row])])
            steps, combined = self.calibration.probabilities(both, self.labels)
            (length, fps), records = timings[row], []
            bounds = segment_bounds(length, len(steps)) / (fps or 1)
            for column in self._chosen(scores[row], chances[row]):
                is_on = steps[:, column] >= _SHARE_OF_PEAK * steps[:, column].max()
                edges = np.flatnonzero(np.diff(is_on, prepend=False, append=False))
                records += [
                    {
                        "id": ids[row],
                        "label": self.labels.names[column],
                        "start": float(bounds[start]),
                        "end": float(bounds[stop]),
                        "unit": "seconds" if fps else "steps",
                        "probability": float(combined[start:stop, column].mean()),
                        "seen": bool(self.labels.seen[column]),
                    }
                    for start, stop in edges.reshape(-1, 2)
                ]
            by_row.append(records)
        return Predictions(title, _SPAN_FIELDS, ids, by_row)

    def _chosen(self, scores: Array, probabilities: Array | None) -> Array:
        """An instance's columns, best first. Ties go by name, and so not by a file's order."""
        keys = [self._places_by_name, -scores]
        if self.thresholds is None:
            return np.lexsort(keys)[: self.k]
        if probabilities is None:
            probabilities = scores
        order = np.lexsort([*keys, -probabilities])
        return order[(probabilities >= self.thresholds)[order]]


def check_k(k: int) -> None:
    if not isinstance(k, int | np.integer) or k < 1:
        raise InputError(f"k must be a whole number greater than 0, not {k!r}")


def check_min_precision(min_precision: float | None) -> None:
    if min_precision is not None and not 0 < min_precision <= 1:
        raise InputError("min_precision must be greater than 0, and at most 1")


@contextmanager
def guarding(
    outputs: Sequence[tuple[Path | None, Format | None]], *given: AnyPath | None
) -> Iterator[None]:
    """The span of a call that may write some files, which must replace none that is given."""
    wanted = [(path, format) for path, format in outputs if path]
    for (one, _), (other, _) in combinations(wanted, 2):
        if is_same_file(one, other):
            raise InputError(f"{one} is the name of two outputs: give each its own")
    inputs = [expanded(own) for own in given if own]
    with guarding_inputs(inputs, [path for path, _ in wanted], files_under):
        for path, format in wanted:
            reserve_output(path, format)
        yield


def scores_text(ids: list[str], labels: Labels, scores: Array) -> str:
    rows = ([name, *row] for name, row in zip(ids, scores.tolist(), strict=True))
    return csv_text(["id", *labels.names], rows)


def write_scores(path: Path, ids: list[str], labels: Labels, scores: Array) -> None:
    write_text(path, scores_text(ids, labels, scores))
