"""When each label is on in a sequence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from zsbench.core.arrays import Array
from zsbench.core.instances import Instances
from zsbench.importers.staging import segment_bounds
from zsbench.models.inputs import Timing
from zsbench.models.prediction import UNSEEN_NOTE, Predictions
from zsbench.reports.tables import Table, cells

_SCORES_AT_ONCE = 1 << 24


class Span(NamedTuple):
    id: str
    label: str
    start: float
    end: float
    unit: str
    probability: float
    """The highest of its steps'."""
    seen: bool


@dataclass(frozen=True)
class Spans:
    ids: list[str]
    spans: list[Span]
    fields = Span._fields

    def records(self) -> list[dict[str, Any]]:
        return [span._asdict() for span in self.spans]

    def tables(self, title: str) -> list[Table]:
        by_id: dict[str, list[Any]] = {name: [] for name in self.ids}
        for span in self.spans:
            texts = [span.label if span.seen else f"{span.label} *", span.unit]
            texts += [f"{span.start:g}", f"{span.end:g}", f"{span.probability:.2f}"]
            by_id[span.id].append(cells("" if by_id[span.id] else span.id, *texts))
        lines = [
            line
            for name, own in by_id.items()
            for line in own or [cells(name, "(none)", *[""] * 4)]
        ]
        headings = ["Id", "Label", "Unit", "Start", "End", "Probability"]
        notes = [] if all(span.seen for span in self.spans) else [UNSEEN_NOTE]
        return [Table(title, headings, [lines], 3, notes)]


def spans_of(
    predictions: Predictions,
    instances: Instances,
    timings: Sequence[Timing],
    score_steps: Callable[[Instances], Array],
) -> Spans:
    """A label that an instance has is on in the steps that reach its threshold, or in its best."""
    labels, calibration, spans = predictions.labels, predictions.calibration, []
    assert calibration
    size = max(1, _SCORES_AT_ONCE // (instances.steps * max(len(labels), instances.dim)))
    for first in range(0, len(instances), size):
        scores = score_steps(instances.take(slice(first, first + size)))
        for row, own in enumerate(scores, first):
            steps = calibration.probabilities(own[: instances.lengths[row]], labels)
            length, fps = timings[row]
            bounds = segment_bounds(length, len(steps)) / (fps or 1)
            for column in predictions.chosen(row):
                found = steps[:, column]
                is_on = found >= min(predictions.thresholds[column], found.max())
                edges = np.flatnonzero(np.diff(is_on, prepend=False, append=False))
                spans += [
                    Span(
                        predictions.ids[row],
                        labels.names[column],
                        float(bounds[start]),
                        float(bounds[stop]),
                        "seconds" if fps else "steps",
                        float(found[start:stop].max()),
                        bool(labels.seen[column]),
                    )
                    for start, stop in edges.reshape(-1, 2)
                ]
    return Spans(predictions.ids, spans)
