"""Is the best method really ahead of the next? The answer, in sentences."""

from statistics import fmean
from typing import NamedTuple

from zsbench.reports.compare import Resampler, paired
from zsbench.reports.marking import Marking, whole_values
from zsbench.reports.notes import marked_name
from zsbench.reports.results import Results
from zsbench.reports.statistics import ALPHA, Estimate
from zsbench.store.outcomes import MeasureRecord, Outcome, by_kind, by_method


class Verdict(NamedTuple):
    measure: str
    is_ahead: bool
    answer: str
    reasons: list[str]


def verdicts(results: Results, measures: list[MeasureRecord], has_scores: bool) -> list[Verdict]:
    """On one benchmark, for each measure and each kind of method that has two with scores."""
    resampler = Resampler(results.store, results.manifest, measures) if has_scores else None
    found = []
    for measure in measures:
        for kind in by_kind(results.outcomes):
            rivals = _best_first(by_method(kind), measure)
            if len(rivals) > 1 and (verdict := _verdict(rivals, measure, resampler)):
                found.append(verdict)
    return found


def _best_first(methods: list[list[Outcome]], measure: MeasureRecord) -> list[list[Outcome]]:
    def values(trials: list[Outcome]) -> list[float]:
        return [value for value in whole_values(trials, measure) if value is not None]

    scored = (trials for trials in methods if values(trials))
    return sorted(scored, key=lambda own: fmean(values(own)), reverse=measure.higher_is_better)


def _verdict(
    rivals: list[list[Outcome]], measure: MeasureRecord, resampler: Resampler | None
) -> Verdict | None:
    names = [marked_name(trials[0].name, trials) for trials in rivals]
    best, second = rivals[:2]
    # In this order a lead is positive, whichever way the metric points.
    one, other = (best, second) if measure.higher_is_better else (second, best)
    if not (test := paired(one, other, measure, resampler)):
        return None
    deciding = test.here or test.general
    is_ahead = bool(deciding and not deciding.holds_zero())
    if not deciding:
        answer = "It cannot be said without more trials, or the stored scores."
    elif not is_ahead:
        answer = "No: the two cannot be told apart."
    elif test.general and not test.general.holds_zero():
        answer = "Yes."
    else:
        answer = "Yes on this benchmark, but it may not hold in general."
    reasons = [f"{names[0]} leads {names[1]} by {100 * fmean(test.differences):z.1f} points."]
    if test.here:
        reasons.append(f"Over {test.here.trials} trials, the 95% interval is {_span(test.here)}.")
    if test.general:
        reasons.append(f"In general, for new labels and instances, it is {_span(test.general)}.")
    if tied := [
        names[place] for place in sorted(Marking().bold(rivals, measure) or ()) if place > 1
    ]:
        reasons.append(f"The trials cannot tell {', '.join(tied)} from {names[0]}.")
    return Verdict(f"{measure.scenario} {measure.heading}", is_ahead, answer, reasons)


def _span(estimate: Estimate) -> str:
    low, high = estimate.interval(ALPHA)
    return f"{100 * low:+z.1f} to {100 * high:+z.1f}"
