"""A comparison as tables and records."""

from typing import Any

from zsbench._utils.grouping import grouped
from zsbench.reports.comparison import Comparison, Difference, MeanRanks
from zsbench.reports.result_tables import benchmark_title
from zsbench.reports.statistics import MOST_TRIALS, POWER
from zsbench.reports.tables import OPEN_VOCABULARY_NOTE, UNDEFINED, Cell, Table, cells
from zsbench.store.outcomes import Benchmark, released_order


def comparison_tables(comparison: Comparison) -> list[Table]:
    families = grouped(comparison.differences, Benchmark.of)
    kinds = grouped(comparison.mean_ranks, lambda ranks: ranks.open_vocabulary)
    differences = [_differences(comparison, family) for family in families]
    return differences + [_ranks(comparison, columns) for columns in kinds]


def comparison_records(comparison: Comparison) -> list[dict[str, Any]]:
    """A record for each difference, with both methods' mean ranks among their own kind."""
    ranks = {
        (column.measure.scenario, column.measure.metric, method): rank
        for column in comparison.mean_ranks
        for method, rank in column.ranks.items()
    }
    first = dict.fromkeys(["dataset", "embedding", "protocol", "scenario", "metric"])
    records = []
    for d in comparison.differences:
        added = {
            "synthetic": comparison.study.datasets[d.dataset].synthetic,
            "method_mean_rank": ranks.get((d.scenario, d.metric, d.method)),
            "against_mean_rank": ranks.get((d.scenario, d.metric, d.against)),
            "open_vocabulary": d.method in comparison.open_vocabulary,
        }
        against_is_open = {"against_open_vocabulary": d.against in comparison.open_vocabulary}
        records.append(released_order(first | dict(d) | added) | against_is_open)
    return records


def _differences(comparison: Comparison, family: list[Difference]) -> Table:
    names = comparison.names
    headings = {(m.scenario, m.metric): f"{m.scenario} {m.heading}" for m in comparison.measures}
    blocks = []
    for same in grouped(family, lambda d: (d.scenario, d.metric)):
        lines: list[list[Cell]] = []
        for d in same:
            heading = "" if lines else headings[d.scenario, d.metric]
            lines.append(cells(heading, f"{names[d.method]} - {names[d.against]}") + _numbers(d))
        blocks.append(lines)
    level = f"{100 * (1 - comparison.alpha):g}% interval"
    return Table(
        benchmark_title(family[0], comparison.study),
        ["Measure", "Methods", "Difference", level, "Holm p", "Verdict"],
        blocks,
        stubs=2,
        notes=_notes(comparison, family),
    )


def _numbers(d: Difference) -> list[Cell]:
    points = Cell(f"{100 * d.difference:+z.1f}", d.significant)
    if d.low is None or d.high is None or d.p_holm is None:
        why = "needs 2 trials or more" if d.trials < 2 else "trials do not vary"
        return [points, *cells(UNDEFINED, UNDEFINED, why)]
    unsure = f"needs {d.trials_needed} trials" if d.trials_needed else "cannot tell"
    return [
        points,
        Cell(f"{100 * d.low:+z.1f} to {100 * d.high:+z.1f}"),
        Cell("<0.001" if d.p_holm < 0.001 else f"{d.p_holm:.3f}"),
        Cell("significant" if d.significant else unsure, d.significant),
    ]


def _notes(comparison: Comparison, family: list[Difference]) -> list[str]:
    tested = [d for d in family if d.p is not None]
    notes = [
        f"Paired differences in points over {max(d.trials for d in family)} trials, allowing for "
        f"overlapping splits. Holm's correction covers the {len(tested)} tests of this table at "
        f"{comparison.alpha:g}; each interval stands alone."
    ]
    if any(d.trials_needed for d in tested):
        notes.append(
            f"Needs N trials: too few to tell; N would find the difference {POWER:.0%} of the "
            "time, if it and its spread are as seen."
        )
    if any(not (d.significant or d.trials_needed) for d in tested):
        notes.append(
            f"Cannot tell: trials share their data, so a difference that is this small beside its "
            f"spread would stay in doubt after {MOST_TRIALS:,} of them."
        )
    if any({d.method, d.against} & comparison.open_vocabulary for d in family):
        notes.append(OPEN_VOCABULARY_NOTE)
    return notes


def _ranks(comparison: Comparison, columns: list[MeanRanks]) -> Table:
    """The mean ranks of one kind of method."""
    is_open, marked = columns[0].open_vocabulary, comparison.open_vocabulary
    names = {m: name for m, name in comparison.names.items() if (m in marked) == is_open}
    ranked = [method for method in names if any(method in column.ranks for column in columns)]
    lines = []
    for method in sorted(ranked, key=lambda m: columns[0].ranks.get(m, len(names) + 1)):
        ranks = [
            Cell(f"{rank:.2f}", rank == min(column.ranks.values()))
            if (rank := column.ranks.get(method))
            else Cell(UNDEFINED)
            for column in columns
        ]
        lines.append([Cell(names[method]), *ranks])
    count = max(column.benchmarks for column in columns)
    notes = [f"Over {count} {'pairs' if count > 1 else 'pair'} of dataset and protocol; 1 is best."]
    if unranked := [name for method, name in names.items() if method not in ranked]:
        notes.append(f"Left out, having no score in some of them: {', '.join(unranked)}.")
    headings = [f"{column.measure.scenario} {column.measure.heading}" for column in columns]
    title = "Mean ranks of open-vocabulary methods" if is_open else "Mean ranks"
    return Table(title, ["Method", *headings], [lines], notes=notes)
