"""What seen and unseen labels cost each other when they compete for an instance's top k."""

import math
from itertools import product
from statistics import fmean
from typing import Any

from zsbench._utils.errors import InputError
from zsbench.core.arrays import PRESENT, Array
from zsbench.metrics.base import Rankings
from zsbench.metrics.generalised import Curve, harmonic_mean, seen_unseen_curve
from zsbench.registry.specs import join_spec, parse_spec
from zsbench.reports.render import Tabular
from zsbench.reports.results import Results
from zsbench.reports.tables import Table
from zsbench.store.outcomes import MeasureRecord, Outcome, Value, by_protocol
from zsbench.store.runs import Truth

USUAL_K = 5


class TradeOff(Tabular):
    """Results under two measures that no single scenario gives.

    `harmonic` is each metric's harmonic mean of its `known` and `unseen` values in a trial.
    `joint` has all labels compete for the top k, which by default suits each split's labels.
    """

    def __init__(self, results: Results, k: int | None = None) -> None:
        zero_shot = by_protocol(outcome for outcome in results.outcomes if outcome.split.unseen)
        if not zero_shot:
            raise InputError("there is no trade-off to show: no split has an unseen label")
        protocols = (results.replaced(outcomes=outcomes) for outcomes in zero_shot)
        self.parts = [_traded_off(own, k or default_k(own)) for own in protocols]

    def tables(self) -> list[Table]:
        tables = []
        for results, notes in self.parts:
            tables += results.tables()
            tables[-1].notes.extend(notes)
        return tables

    def records(self) -> list[dict[str, Any]]:
        return [record for results, _ in self.parts for record in results.records()]


def _traded_off(results: Results, k: int) -> tuple[Results, list[str]]:
    """One protocol's results under the new measures, and notes on them."""
    headings = {
        f"seen-recall:k={k}": f"Seen R@{k}",
        f"unseen-recall:k={k}": f"Unseen R@{k}",
        f"harmonic-recall:k={k}": "Harmonic",
        f"curve-area:k={k}": "Curve area",
    }
    joint = [
        MeasureRecord(key=key, scenario="joint", metric=key, heading=text, higher_is_better=True)
        for key, text in headings.items()
    ]
    harmonic, notes = {}, []
    for mean, sides in _harmonic_measures(results.manifest.measures).items():
        # If all methods tie on one side, the mean would rank them by the other side alone.
        warnings = [
            f"No {mean.scenario} {mean.heading}: under {side.scenario}, {warning}."
            for side, outcome in product(sides, results.outcomes)
            if (warning := outcome.value_of(side).warning)
        ]
        if warnings:
            notes.append(warnings[-1])
        elif any(own.value_of(sides[0]).value is not None for own in results.outcomes):
            harmonic[mean] = sides
    if k >= (fewest := _fewest_labels(results.outcomes)):
        notes.append(
            f"One side has only {fewest} labels, so a method that puts them first has full "
            f"recall of them at k={k}, whatever it knows."
        )

    def measured(outcome: Outcome) -> Outcome:
        numbers = {
            mean.key: harmonic_mean(*(outcome.value_of(side).value for side in sides))
            for mean, sides in harmonic.items()
        }
        run = results.stored_run(outcome)
        if curve := shift_curve(run.scores, run.truth, k):
            found = [*curve.at(0), harmonic_mean(*curve.at(0)), curve.area]
            numbers |= zip(headings, found, strict=True)
        values = {key: Value(value=number) for key, number in numbers.items()}
        return outcome.model_copy(update={"values": values, "tuned": None})

    outcomes = [measured(own) if own.status == "done" else own for own in results.outcomes]
    # The main tables say how the methods were tuned, and hold the quoted rows.
    plain = results.replaced(tuning=None, quoted=[], layout="blocks")
    return plain.replaced(outcomes=outcomes, measures=[*harmonic, *joint]), notes


def shift_curve(scores: Array, truth: Truth, k: int) -> Curve | None:
    """The curve under which `ausuc` is the area."""
    return seen_unseen_curve(Rankings.of(scores, truth.sparse_targets, seen=truth.seen), k)


def default_k(results: Results) -> int:
    """As many places as a test instance has labels, but too few for all of one side to fit in."""
    outcomes = [outcome for outcome in results.outcomes if outcome.split.unseen]
    if not outcomes:
        return USUAL_K
    finished = {o.split.fingerprint: o for o in outcomes if o.status == "done"}
    targets = (results.stored_run(outcome).truth.sparse_targets for outcome in finished.values())
    per_instance = [own.count(PRESENT) / len(own) for own in targets] or [USUAL_K]
    return max(1, min(USUAL_K, math.ceil(fmean(per_instance)), _fewest_labels(outcomes) // 2))


def _fewest_labels(outcomes: list[Outcome]) -> int:
    return min(min(outcome.split.seen, outcome.split.unseen) for outcome in outcomes)


def _harmonic_measures(
    measures: list[MeasureRecord],
) -> dict[MeasureRecord, tuple[MeasureRecord, MeasureRecord]]:
    """Each mean with its two sides, which are variants of the scenarios with the same parameters.

    A variant that has no such partner meets each variant of the other side, and names both.
    """
    known, unseen = (
        {m.scenario: parse_spec(m.scenario)[1] for m in measures if _name(m.scenario) == name}
        for name in ("known", "unseen")
    )
    names = {}
    for one, other in product(known, unseen):
        if known[one] == unseen[other]:
            names[one, other] = join_spec("harmonic", unseen[other])
        elif known[one] not in unseen.values() or unseen[other] not in known.values():
            names[one, other] = f"harmonic of {one} and {other}"
    found = {}
    for (pair, name), left, right in product(names.items(), measures, measures):
        if (left.scenario, right.scenario) == pair and left.metric == right.metric:
            mean = right.model_copy(update={"scenario": name, "key": f"{left.key} {right.key}"})
            found[mean] = left, right
    return found


def _name(spec: str) -> str:
    return spec.partition(":")[0].strip()
