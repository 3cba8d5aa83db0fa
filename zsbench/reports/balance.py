"""The seen-unseen trade-off of a command's methods, as rows like any other measure's."""

from zsbench.core.errors import InputError
from zsbench.reports.results import Results
from zsbench.reports.trade_off import harmonic_mean, shift_curve
from zsbench.store.manifest import MeasureRecord, Outcome
from zsbench.study.measures import Value


def trade_off_results(results: Results, k: int) -> Results:
    """The same runs under two made-up scenarios.

    `harmonic` is each metric's harmonic mean of its `known` and `unseen` values in a trial.
    `joint` has all labels compete for the top k.
    """
    manifest = results.manifest.model_copy(deep=True)
    manifest.outcomes = [o for o in manifest.outcomes if o.split.unseen]
    if not manifest.outcomes:
        raise InputError("there is no trade-off to show: no split has an unseen label")
    known = {m.metric: m for m in manifest.measures if m.scenario == "known"}
    pairs = [
        (known[m.metric], m)
        for m in manifest.measures
        if m.scenario == "unseen" and m.metric in known
    ]
    harmonic = [m.model_copy(update={"scenario": "harmonic"}) for _, m in pairs]
    headings = {
        f"seen-recall:k={k}": f"Seen R@{k}",
        f"unseen-recall:k={k}": f"Unseen R@{k}",
        f"harmonic-recall:k={k}": "Harmonic",
        f"curve-area:k={k}": "Curve area",
    }
    joint = [
        MeasureRecord(key=name, scenario="joint", metric=name, heading=text, higher_is_better=True)
        for name, text in headings.items()
    ]
    manifest.measures, manifest.tuning = harmonic + joint, None
    for outcome in manifest.outcomes:
        if outcome.status == "done":
            means = {
                b.key: harmonic_mean(outcome.values[a.key].value, outcome.values[b.key].value)
                for a, b in pairs
            }
            means |= zip(headings, _joint(results, outcome, k), strict=True)
            outcome.values = {key: Value(value=value) for key, value in means.items()}
            outcome.tuned = None
    return Results(manifest, results.store)


def _joint(results: Results, outcome: Outcome, k: int) -> list[float | None]:
    run = results.stored_run(outcome)
    curve = shift_curve(run.scores, run.truth, k)
    if curve is None:
        return [None] * 4
    return [*curve.at(0), harmonic_mean(*curve.at(0)), curve.area]
