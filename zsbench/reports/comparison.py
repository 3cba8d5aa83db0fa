"""Which method is better, by how much, and how sure that is."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

import numpy as np
from scipy.stats import rankdata

from zsbench.core.errors import InputError, unknown
from zsbench.reports.rows import grouped, settings, summarise
from zsbench.reports.statistics import PairedTest, holm, split_overlap
from zsbench.store.manifest import Manifest, MeasureRecord, Outcome
from zsbench.study.measures import Value


@dataclass(frozen=True, kw_only=True)
class Difference:
    """`method` less `against`, over the trials in which both have a value. In fractions."""

    dataset: str
    embedding: str
    protocol: str
    scenario: str
    metric: str
    method: str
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
    synthetic: bool


@dataclass(frozen=True)
class MeanRanks:
    """Of the methods that have a value in every setting that counts; 1 is the best."""

    measure: MeasureRecord
    settings: int
    ranks: dict[str, float]


@dataclass(frozen=True)
class Comparison:
    manifest: Manifest
    measures: list[MeasureRecord]
    alpha: float
    differences: list[Difference]
    mean_ranks: list[MeanRanks]


def compare(
    manifest: Manifest, measures: list[MeasureRecord], against: str | None, alpha: float
) -> Comparison:
    if not 0 < alpha < 1:
        raise InputError(f"alpha must be between 0 and 1, not {alpha}")
    reference = None if against is None else _method_named(manifest, against)
    differences = [
        difference
        for outcomes in settings(manifest)
        for difference in _family(manifest, outcomes, measures, reference, alpha)
    ]
    if not differences:
        raise InputError(
            "nothing to compare: that takes two methods with scores on the same splits"
        )
    ranks = [_mean_ranks(manifest, measure) for measure in measures]
    return Comparison(manifest, measures, alpha, differences, [r for r in ranks if r.ranks])


def headline_measures(manifest: Manifest, scenarios: bool, metrics: bool) -> list[MeasureRecord]:
    """Unseen L-MAP and I-MAP, or the nearest that the run has; flags keep all of either kind.

    Every further measure is another test, and would cost all the others power.
    """
    chosen = []
    for outcomes in settings(manifest):
        scored = [
            measure
            for measure in manifest.measures
            if any(o.values.get(measure.key, Value()).value is not None for o in outcomes)
        ]
        if not scenarios and scored:
            first = next((m for m in scored if m.scenario == "unseen"), scored[0])
            scored = [m for m in scored if m.scenario == first.scenario]
        if not metrics:
            scored = [m for m in scored if m.metric in ("l-map", "i-map")] or scored
        chosen += scored
    return [measure for measure in manifest.measures if measure in chosen]


def _method_named(manifest: Manifest, word: str) -> str:
    """The spec that a word means: itself, a display name, or the one variant of a plugin."""
    outcomes = manifest.outcomes
    exact = {o.method for o in outcomes if word in (o.method, o.name)}
    matches = exact or {o.method for o in outcomes if o.method.startswith(f"{word}:")}
    if len(matches) > 1:
        raise InputError(f"{word} could mean {' or '.join(sorted(matches))}")
    if not matches:
        raise unknown("method", word, dict.fromkeys(o.method for o in outcomes))
    return matches.pop()


def _family(
    manifest: Manifest,
    outcomes: list[Outcome],
    measures: list[MeasureRecord],
    reference: str | None,
    alpha: float,
) -> list[Difference]:
    """All comparisons of one dataset and protocol, which Holm's correction takes together."""
    methods = grouped(outcomes, lambda outcome: outcome.method)
    if reference is None:
        pairs = list(combinations(methods, 2))
    else:
        own = [trials for trials in methods if trials[0].method == reference]
        pairs = [(one, other) for one in own for other in methods if other is not one]
    paired = [
        found
        for measure in measures
        for one, other in pairs
        if (found := pair(manifest, one, other, measure))
    ]
    p_values = [test.p_value() for _, test in paired if test.testable]
    adjusted = iter(zip(p_values, holm(p_values), strict=True))
    differences = []
    for difference, test in paired:
        if test.testable:
            (p, p_holm), (low, high) = next(adjusted), test.interval(alpha)
            needed = None if p_holm <= alpha else test.trials_needed(alpha / len(p_values))
            difference = dataclasses.replace(
                difference,
                low=low,
                high=high,
                p=p,
                p_holm=p_holm,
                significant=p_holm <= alpha,
                trials_needed=needed,
            )
        differences.append(difference)
    return differences


def pair(
    manifest: Manifest, one: Sequence[Outcome], other: Sequence[Outcome], measure: MeasureRecord
) -> tuple[Difference, PairedTest] | None:
    """Two lists of trials on the same test rows and labels, if any trial has both values."""
    differences, overlaps = [], []
    for mine, theirs in zip(one, other, strict=True):
        own, rival = (outcome.values.get(measure.key, Value()) for outcome in (mine, theirs))
        if own.value is not None and rival.value is not None:
            differences.append(own.value - rival.value)
            split = mine.split
            instances = split.test / (split.train + split.val + split.test)
            overlaps.append(split_overlap(instances, own.labels / (split.seen + split.unseen)))
    if not differences:
        return None
    test, first = PairedTest(differences, fmean(overlaps)), one[0]
    difference = Difference(
        dataset=first.dataset,
        embedding=first.embedding,
        protocol=first.protocol,
        scenario=measure.scenario,
        metric=measure.metric,
        method=first.method,
        against=other[0].method,
        trials=len(differences),
        difference=test.mean,
        overlap=test.overlap,
        synthetic=manifest.datasets[first.dataset].synthetic,
    )
    return difference, test


def _mean_ranks(manifest: Manifest, measure: MeasureRecord) -> MeanRanks:
    sign = -1 if measure.higher_is_better else 1
    scored = []
    for outcomes in settings(manifest):
        rows = (summarise(manifest, t, measure) for t in grouped(outcomes, lambda o: o.method))
        means = {r.method: sign * r.mean for r in rows if r.mean is not None and r.status == "done"}
        scored += [means] if means else []
    everywhere = [m for m in (scored[0] if scored else ()) if all(m in means for means in scored)]
    if not everywhere:
        return MeanRanks(measure, 0, {})
    ranks = np.mean([rankdata([means[m] for m in everywhere]) for means in scored], axis=0)
    return MeanRanks(measure, len(scored), dict(zip(everywhere, ranks.tolist(), strict=True)))
