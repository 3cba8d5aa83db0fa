"""What the figures and the page take from a benchmark's stored runs, in one pass over them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from zsbench._utils.lists import grouped
from zsbench.core.arrays import PRESENT, Array
from zsbench.reports.error_analysis import for_page, wrong_cells
from zsbench.reports.notes import marked_name
from zsbench.reports.per_label import LabelPrecisions
from zsbench.reports.results import Results
from zsbench.reports.trade_off import USUAL_K, default_k, shift_curve
from zsbench.store.outcomes import Outcome, by_kind, by_method
from zsbench.store.runs import RunInfo, StoredRun

RECALL_GRID = np.linspace(0, 1, 201)

_MISTAKES_ON_A_PAGE = 200_000  # About 2 MB.


class Prediction(NamedTuple):
    label: str
    seen: bool
    target: int


@dataclass(frozen=True, eq=False)
class Sample:
    """One test instance of one trial."""

    id: str
    trial: int
    truth: list[Prediction]
    top: list[Prediction]
    top_unseen: list[Prediction]
    steps: dict[Prediction, Array]
    """Each true label's score at each step, if the method gives those."""


@dataclass(eq=False)
class MethodRuns:
    """One method's trials on one benchmark. All after `infos` needs the stored scores."""

    trials: list[Outcome]
    infos: list[RunInfo]
    samples: list[Sample] = field(default_factory=list)
    label_points: list[Array] = field(default_factory=list)
    """For each trial, (cosine to the nearest seen label, AP) of its unseen labels."""
    seen_recalls: list[Array] = field(default_factory=list)
    """For each trial, the trade-off curve on RECALL_GRID."""
    unshifted: list[tuple[float, float]] = field(default_factory=list)

    @property
    def name(self) -> str:
        return marked_name(self.trials[0].name, self.trials)


class _Found(NamedTuple):
    precisions: dict[str, LabelPrecisions]
    mistakes: list[Any]


@dataclass(frozen=True)
class Reading:
    """Of one benchmark among `benchmarks`. Nothing is read until it is asked for."""

    results: Results
    given_k: int | None = None
    benchmarks: int = 1

    @cached_property
    def methods(self) -> list[MethodRuns]:
        """Those that finished a trial, with their records alone."""
        read = self.results.store.read_info
        methods = [
            MethodRuns(trials, [read(own.key) for own in trials if own.status == "done"])
            for kind in by_kind(self.results.outcomes)
            for trials in by_method(kind)
        ]
        return [method for method in methods if method.infos]

    @cached_property
    def has_scores(self) -> bool:
        return all(info.has_scores for method in self.methods for info in method.infos)

    @cached_property
    def k(self) -> int:
        """Of the trade-off."""
        return self.given_k or default_k(self.results)

    @property
    def scored(self) -> list[MethodRuns]:
        """The methods, with all that their scores give, or none if those were not kept."""
        return self.methods if self._found.precisions else []

    @property
    def precisions(self) -> dict[str, LabelPrecisions]:
        """By the runs' keys."""
        return self._found.precisions

    @property
    def mistakes(self) -> list[Any]:
        """For each trial, as the page has them."""
        return self._found.mistakes

    @cached_property
    def _found(self) -> _Found:
        found = _Found({}, [])
        runs = [
            (number, outcome)
            for number, method in enumerate(self.methods if self.has_scores else [])
            for outcome in method.trials
            if outcome.status == "done"
        ]
        trials = grouped(sorted(runs, key=lambda own: own[1].trial), lambda own: own[1].trial)
        for same_trial in trials:
            wrong = {}
            for number, outcome in same_trial:
                run = self.results.stored_run(outcome)
                found.precisions[outcome.key] = precisions = LabelPrecisions.of(run)
                self._add(self.methods[number], run, outcome.trial, precisions)
                wrong[number] = wrong_cells(run)
            most = _MISTAKES_ON_A_PAGE // (self.benchmarks * len(trials))
            found.mistakes.append(for_page(outcome.trial, run, wrong, most))
        return found

    def _add(self, method: MethodRuns, run: StoredRun, trial: int, own: LabelPrecisions) -> None:
        method.samples = method.samples or _samples(run, trial, self.given_k or USUAL_K)
        if (judged := ~own.seen & (own.positives > 0)).any():
            points = run.details.nearest_seen[judged], own.values[judged]
            method.label_points.append(np.column_stack(points))
        if curve := shift_curve(run.scores, run.truth, self.k):
            method.seen_recalls.append(np.interp(RECALL_GRID, curve.unseen, curve.seen, right=0))
            method.unshifted.append(curve.at(0))


def _samples(run: StoredRun, trial: int, k: int) -> list[Sample]:
    samples = []
    for index, row in enumerate(run.details.sample_rows):
        truth = run.truth
        targets = truth.sparse_targets.take([row]).dense()[0]
        columns = zip(truth.labels, truth.seen.tolist(), targets.tolist(), strict=True)
        labels = [Prediction(*column) for column in columns]
        ranked = [labels[column] for column in np.argsort(-run.scores[row], kind="stable")]
        present = sorted(np.flatnonzero(targets == PRESENT), key=lambda c: truth.seen[c])
        steps = run.details.step_scores
        samples.append(
            Sample(
                id=str(run.ids[row]),
                trial=trial,
                truth=[labels[column] for column in present],
                top=ranked[:k],
                top_unseen=[label for label in ranked if not label.seen][:k],
                steps={labels[c]: steps[index, :, c] for c in present} if steps.size else {},
            )
        )
    return samples
