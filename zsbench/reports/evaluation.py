"""What `evaluate` found, with the intervals of each value and of its difference from the first."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from zsbench._utils.lists import grouped
from zsbench.metrics.jackknife import Influence
from zsbench.reports.notes import kept_rows_note, left_out_note
from zsbench.reports.render import Tabular
from zsbench.reports.statistics import ALPHA, in_general
from zsbench.reports.tables import UNDEFINED, Table, cells, headed, percent
from zsbench.store.outcomes import MeasureRecord, Value


class Intervals(NamedTuple):
    """Of one value, and of its difference from that of the first scores."""

    low: float | None = None
    high: float | None = None
    against: str | None = None
    difference: float | None = None
    difference_low: float | None = None
    difference_high: float | None = None
    p: float | None = None


@dataclass(frozen=True, repr=False)
class Evaluation(Tabular):
    """It shows as tables. `frame` has a row for each matrix of scores, scenario and metric."""

    targets: str
    measures: list[MeasureRecord]
    values: dict[str, dict[str, Value]]
    """For each matrix of scores, each measure's value by its key."""
    influences: dict[tuple[str, str], Influence]
    """By a matrix's name and a measure's key. It is empty if no intervals were asked for."""
    instances: int
    seen: int
    unseen: int

    def records(self) -> list[dict[str, Any]]:
        """With the keys of `zsbench run --format json`, as of one trial."""
        return [
            {
                "dataset": self.targets,
                "protocol": None,
                "method": name,
                "scenario": measure.scenario,
                "metric": measure.metric,
                "mean": values[measure.key].value,
                "sem": None,
                "values": [values[measure.key].value],
                "left_out": [values[measure.key].left_out],
                **self._intervals(name, measure)._asdict(),
            }
            for name, values in self.values.items()
            for measure in self.measures
        ]

    def tables(self) -> list[Table]:
        scenarios = grouped(self.measures, lambda measure: measure.scenario)
        first = next(iter(self.values.values()))
        labels = f"{self.seen:,} seen and {self.unseen:,} unseen labels"
        blocks, notes = [], [f"Percent. {self.instances:,} instances; {labels}."]
        for measures in scenarios:
            lines = (
                cells(name, *(percent(own[measure.key].value) for measure in measures))
                for name, own in self.values.items()
            )
            blocks.append(headed(measures[0].scenario, lines))
            notes += left_out_note(measures, [[first[m.key].left_out] for m in measures])
            notes += kept_rows_note(measures[0], [(first[measures[0].key], self.instances)])
        headings = ["Scenario", "Scores", *(measure.heading for measure in scenarios[0])]
        table = Table(self.targets, headings, blocks, 2, notes)
        return [table, self._interval_table(scenarios, headings)] if self.influences else [table]

    def _interval_table(self, scenarios: list[list[MeasureRecord]], headings: list[str]) -> Table:
        first, *others = self.values
        blocks = []
        for measures in scenarios:
            found = {name: [self._intervals(name, m) for m in measures] for name in self.values}
            lines = [
                cells(name, *(_span(own.low, own.high, ".1f") for own in found[name]))
                for name in self.values
            ]
            for name in others:
                spans = (_span(i.difference_low, i.difference_high, "+z.1f") for i in found[name])
                lines.append(cells(f"{name} - {first}", *spans))
            blocks.append(headed(measures[0].scenario, lines))
        note = "What new instances and new labels of the same kind would give. Each stands alone."
        return Table("95% intervals", headings, blocks, 2, [note])

    def _intervals(self, name: str, measure: MeasureRecord) -> Intervals:
        first, found = next(iter(self.values)), Intervals()
        value, base = (self.values[own][measure.key].value for own in (name, first))
        mine, theirs = (self.influences.get((own, measure.key)) for own in (name, first))
        if value is not None and mine and (estimate := in_general([value], [mine])):
            low, high = estimate.interval(ALPHA)
            found = (
                Intervals(max(0, low), min(1, high)) if 0 <= value <= 1 else Intervals(low, high)
            )
        if name != first and value is not None and base is not None:
            found = found._replace(against=first, difference=value - base)
            if mine and theirs and (estimate := in_general([value - base], [mine.less(theirs)])):
                (low, high), p = estimate.interval(ALPHA), estimate.p_value()
                found = found._replace(difference_low=low, difference_high=high, p=p)
        return found


def _span(low: float | None, high: float | None, form: str) -> str:
    if low is None or high is None:
        return UNDEFINED
    return f"{100 * low:{form}} to {100 * high:{form}}"
