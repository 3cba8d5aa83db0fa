"""A comparison as tables and records."""

import dataclasses
from typing import Any

from zsbench.reports.comparison import Comparison, Difference
from zsbench.reports.result_tables import UNDEFINED, Cell, Table, setting_title
from zsbench.reports.rows import grouped
from zsbench.reports.statistics import MOST_TRIALS, POWER


def comparison_tables(comparison: Comparison) -> list[Table]:
    families = grouped(comparison.differences, lambda d: (d.dataset, d.embedding, d.protocol))
    return [*(_differences(comparison, family) for family in families), *_ranks(comparison)]


def comparison_records(comparison: Comparison) -> list[dict[str, Any]]:
    """A record for each difference, with both methods' mean ranks over all settings."""
    ranks = {(r.measure.scenario, r.measure.metric): r.ranks for r in comparison.mean_ranks}
    return [
        dataclasses.asdict(d)
        | {
            "method_mean_rank": ranks.get((d.scenario, d.metric), {}).get(d.method),
            "against_mean_rank": ranks.get((d.scenario, d.metric), {}).get(d.against),
        }
        for d in comparison.differences
    ]


def _names(comparison: Comparison) -> dict[str, str]:
    return {outcome.method: outcome.name for outcome in comparison.manifest.outcomes}


def _differences(comparison: Comparison, family: list[Difference]) -> Table:
    names = _names(comparison)
    headings = {(m.scenario, m.metric): f"{m.scenario} {m.heading}" for m in comparison.measures}
    blocks = []
    for same in grouped(family, lambda d: (d.scenario, d.metric)):
        blocks.append(
            [
                [
                    Cell(headings[d.scenario, d.metric] if d is same[0] else ""),
                    Cell(f"{names[d.method]} - {names[d.against]}"),
                    *_numbers(d),
                ]
                for d in same
            ]
        )
    level = f"{100 * (1 - comparison.alpha):g}% interval"
    first = family[0]
    return Table(
        setting_title(comparison.manifest, first.dataset, first.embedding, first.protocol),
        ["Measure", "Methods", "Difference", level, "Holm p", "Verdict"],
        blocks,
        stubs=2,
        notes=_notes(comparison, family),
    )


def _numbers(d: Difference) -> list[Cell]:
    points = Cell(f"{100 * d.difference:+z.1f}", d.significant)
    if d.low is None or d.high is None or d.p_holm is None:
        why = "needs 2 trials or more" if d.trials < 2 else "trials do not vary"
        return [points, Cell(UNDEFINED), Cell(UNDEFINED), Cell(why)]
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
    return notes


def _ranks(comparison: Comparison) -> list[Table]:
    columns, names = comparison.mean_ranks, _names(comparison)
    if not columns:
        return []
    ranked = [method for method in names if any(method in column.ranks for column in columns)]
    lines = []
    for method in sorted(ranked, key=lambda m: columns[0].ranks.get(m, len(names) + 1)):
        cells = [
            Cell(f"{rank:.2f}", rank == min(column.ranks.values()))
            if (rank := column.ranks.get(method))
            else Cell(UNDEFINED)
            for column in columns
        ]
        lines.append([Cell(names[method]), *cells])
    count = max(column.settings for column in columns)
    notes = [f"Over {count} {'pairs' if count > 1 else 'pair'} of dataset and protocol; 1 is best."]
    if unranked := [name for method, name in names.items() if method not in ranked]:
        notes.append(f"Left out, having no score in some of them: {', '.join(unranked)}.")
    headings = [f"{column.measure.scenario} {column.measure.heading}" for column in columns]
    return [Table("Mean ranks", ["Method", *headings], [lines], notes=notes)]
