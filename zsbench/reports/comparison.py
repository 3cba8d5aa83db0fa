"""Which method is better, by how much, and how sure that is."""

from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import Any

import numpy as np
from scipy.stats import rankdata

from zsbench._utils.errors import InputError, unknown
from zsbench.reports.rows import RowKey, all_rows
from zsbench.reports.statistics import PairedTest, holm, split_overlap
from zsbench.reports.tables import marked_if_open
from zsbench.store.manifest import StudyRecord
from zsbench.store.outcomes import MeasureRecord, Outcome, Setting, by_benchmark, by_kind, by_method

TrialPair = tuple[list[Outcome], list[Outcome]]


class Difference(RowKey):
    """`method` less `against`, over the trials in which both have a value. In fractions."""

    against: str
    trials: int
    difference: float
    low: float | None = None
    high: float | None = None
    p: float | None = None
    p_holm: float | None = None
    significant: bool = False
    trials_needed: int | None = None
    overlap: float


@dataclass(frozen=True)
class MeanRanks:
    """Of the methods that have a value on every benchmark that counts; 1 is the best."""

    measure: MeasureRecord
    benchmarks: int
    ranks: dict[str, float]
    open_vocabulary: bool


@dataclass(frozen=True)
class Comparison:
    study: StudyRecord
    names: dict[str, str]
    """The display name of each method."""
    open_vocabulary: set[str]
    measures: list[MeasureRecord]
    alpha: float
    differences: list[Difference]
    mean_ranks: list[MeanRanks]


def compare(
    outcomes: list[Outcome],
    measures: list[MeasureRecord],
    study: StudyRecord,
    against: str | None,
    alpha: float,
) -> Comparison:
    if not 0 < alpha < 1:
        raise InputError(f"alpha must be between 0 and 1, not {alpha}")
    reference = None if against is None else _method_named(outcomes, against)
    differences = []
    for rivals in by_benchmark(outcomes):
        differences += _test_together(_pairs(rivals, reference), measures, alpha)
    if not differences:
        raise InputError("nothing to compare: it takes two methods with scores on the same splits")
    marked = {outcome.method for outcome in outcomes if outcome.open_vocabulary}
    names = {o.method: marked_if_open(o.name, o.method in marked) for o in outcomes}
    ranks = [
        _mean_ranks(kind, measure, study) for kind in by_kind(outcomes) for measure in measures
    ]
    ranks = [found for found in ranks if found.ranks]
    return Comparison(study, names, marked, measures, alpha, differences, ranks)


def headline_measures(
    outcomes: list[Outcome],
    measures: list[MeasureRecord],
    all_scenarios: bool = False,
    all_metrics: bool = False,
) -> list[MeasureRecord]:
    """Unseen L-MAP and I-MAP, or the nearest that the outcomes have.

    Every further measure is another test, and would cost all the others power.
    """
    chosen = []
    for rivals in by_benchmark(outcomes):
        scored = [m for m in measures if any(o.value_of(m).value is not None for o in rivals)]
        if not all_scenarios and scored:
            first = next((m for m in scored if m.scenario.partition(":")[0] == "unseen"), scored[0])
            scored = [m for m in scored if m.scenario == first.scenario]
        if not all_metrics:
            scored = [
                m for m in scored if m.metric.partition(":")[0] in ("l-map", "i-map")
            ] or scored
        chosen += scored
    return [measure for measure in measures if measure in chosen]


def _method_named(outcomes: list[Outcome], word: str) -> str:
    """The spec that a word means: itself, a display name, or the one variant of a plugin."""
    exact = {o.method for o in outcomes if word in (o.method, o.name)}
    matches = exact or {o.method for o in outcomes if o.method.startswith(f"{word}:")}
    if len(matches) > 1:
        raise InputError(f"{word} could mean {' or '.join(sorted(matches))}")
    if not matches:
        raise unknown("method", word, dict.fromkeys(o.method for o in outcomes))
    return matches.pop()


def _pairs(rivals: list[Outcome], reference: str | None) -> list[TrialPair]:
    """The trials of every two methods, or of the reference and each other method."""
    methods = by_method(rivals)
    if reference is None:
        return list(combinations(methods, 2))
    own = [trials for trials in methods if trials[0].method == reference]
    return [(one, other) for one in own for other in methods if other is not one]


def _test_together(
    pairs: list[TrialPair], measures: list[MeasureRecord], alpha: float
) -> list[Difference]:
    """All comparisons on one benchmark, which Holm's correction takes together."""
    tests = [
        (one[0], other[0], measure, test)
        for measure in measures
        for one, other in pairs
        if (test := paired_test(one, other, measure))
    ]
    p_values = [test.p_value() for *_, test in tests if test.testable]
    adjusted = iter(zip(p_values, holm(p_values), strict=True))
    differences = []
    for own, rival, measure, test in tests:
        verdict: dict[str, Any] = {}
        if test.testable:
            (low, high), (p, p_holm) = test.interval(alpha), next(adjusted)
            verdict = {"low": low, "high": high, "p": p, "p_holm": p_holm}
            verdict["significant"] = p_holm <= alpha
            if p_holm > alpha:
                verdict["trials_needed"] = test.trials_needed(alpha / len(p_values))
        difference = Difference(
            **dict(Setting.of(own)),
            scenario=measure.scenario,
            metric=measure.metric,
            against=rival.method,
            trials=len(test.differences),
            difference=test.mean,
            overlap=test.overlap,
            **verdict,
        )
        differences.append(difference)
    return differences


def paired_test(
    one: list[Outcome], other: list[Outcome], measure: MeasureRecord
) -> PairedTest | None:
    """Two lists of trials on the same test rows and labels, if any trial has both values."""
    differences, overlaps = [], []
    for mine, theirs in zip(one, other, strict=True):
        own, rival = mine.value_of(measure), theirs.value_of(measure)
        if own.value is not None and rival.value is not None:
            differences.append(own.value - rival.value)
            split = mine.split
            instances = split.test / (split.train + split.val + split.test)
            overlaps.append(split_overlap(instances, own.labels / (split.seen + split.unseen)))
    return PairedTest(differences, fmean(overlaps)) if differences else None


def _mean_ranks(outcomes: list[Outcome], measure: MeasureRecord, study: StudyRecord) -> MeanRanks:
    sign = -1 if measure.higher_is_better else 1
    is_open = any(outcome.open_vocabulary for outcome in outcomes)
    scored = []
    for rivals in by_benchmark(outcomes):
        rows = all_rows(rivals, [measure], study)
        means = {r.method: sign * r.mean for r in rows if r.mean is not None and r.status == "done"}
        if means:
            scored.append(means)
    everywhere = [m for m in (scored[0] if scored else ()) if all(m in means for means in scored)]
    if not everywhere:
        return MeanRanks(measure, 0, {}, is_open)
    ranks = np.mean([rankdata([means[m] for m in everywhere]) for means in scored], axis=0)
    by_name = dict(zip(everywhere, ranks.tolist(), strict=True))
    return MeanRanks(measure, len(scored), by_name, is_open)
