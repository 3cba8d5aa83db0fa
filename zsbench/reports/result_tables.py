"""Tables of mean ± SEM, with the notes that explain them."""

from collections.abc import Sequence

from zsbench._utils.grouping import grouped
from zsbench.core.views import FEATURES
from zsbench.registry.specs import format_value
from zsbench.reports.rows import Row, summarise
from zsbench.reports.tables import (
    OPEN_VOCABULARY_NOTE,
    UNDEFINED,
    Cell,
    Table,
    cells,
    marked_if_synthetic,
    percent,
    span,
)
from zsbench.store.manifest import StudyRecord
from zsbench.store.outcomes import (
    Benchmark,
    MeasureRecord,
    Outcome,
    Value,
    by_benchmark,
    by_kind,
    by_method,
    by_protocol,
)


def result_tables(
    outcomes: list[Outcome], measures: list[MeasureRecord], study: StudyRecord
) -> list[Table]:
    """A table for each dataset and protocol, with views and embeddings side by side."""
    scenarios = grouped(measures, lambda measure: measure.scenario)
    with_same_headings = grouped(scenarios, lambda own: tuple(m.heading for m in own))
    tables = []
    for on_same_splits in by_protocol(outcomes) if measures else []:
        tables += [_table(on_same_splits, alike, study) for alike in with_same_headings]
        for rivals in by_benchmark(on_same_splits):
            if any(outcome.tuned for outcome in rivals):
                tables.append(_chosen_parameters(rivals, study))
    return tables


def _table(
    outcomes: list[Outcome], scenarios: list[list[MeasureRecord]], study: StudyRecord
) -> Table:
    """A block for each scenario and kind of method, and a column for each metric and benchmark."""
    benchmarks = [rivals[0] for rivals in by_benchmark(outcomes)]
    variants = _variant_names(benchmarks)
    blocks: list[list[list[Cell]]] = []
    rows, notes = [], []
    for measures in scenarios:
        kinds = [_columns(kind, measures, study) for kind in by_kind(outcomes)]
        own = [row for columns in kinds for _, column in columns for row in column]
        rows += own
        done = [row for row in own if row.status == "done"]
        if done and all(row.mean is None for row in own):
            notes.append(f"Nothing to score under {measures[0].scenario}: it has no positive.")
        else:
            blocks += map(_block, kinds)
            counts = [
                [n for r in done if r.metric == m.metric for n in r.left_out] for m in measures
            ]
            notes += left_out_note(measures, counts)
            notes += kept_rows_note(
                measures[0], [(o.value_of(measures[0]), o.split.test) for o in outcomes]
            )
    gaps = (f"{row.name} {row.status}: {row.reason}" for row in rows if row.status != "done")
    notes += dict.fromkeys(gaps)
    trials = by_method(by_benchmark(outcomes)[0])[0]
    headings = (f"{m.heading} {variant}".strip() for m in scenarios[0] for variant in variants)
    return Table(
        title=shared_title(benchmarks, study),
        headings=["Scenario", "Method", *headings],
        blocks=blocks,
        stubs=2,
        notes=[_legend(len(trials), rows, study), *_split_notes(trials), *notes],
    )


def _columns(
    outcomes: list[Outcome], measures: list[MeasureRecord], study: StudyRecord
) -> list[tuple[MeasureRecord, list[Row]]]:
    return [
        (measure, [summarise(trials, measure, study) for trials in by_method(rivals)])
        for measure in measures
        for rivals in by_benchmark(outcomes)
    ]


def _variant_names(benchmarks: Sequence[Benchmark]) -> list[str]:
    """What tells apart the benchmarks that share a table."""
    views, embeddings = [b.view or FEATURES for b in benchmarks], [b.embedding for b in benchmarks]
    varying = [names for names in (views, embeddings) if len(set(names)) > 1]
    return [", ".join(parts) for parts in zip(*varying, strict=True)] or [""]


def _chosen_parameters(outcomes: list[Outcome], study: StudyRecord) -> Table:
    """What tuning chose in each trial, as in Wang and Chen's Table 3."""

    def line(outcome: Outcome) -> list[Cell]:
        chosen = (
            f"{key}={f'{value:.3g}' if isinstance(value, float) else format_value(value)}"
            for key, value in (outcome.tuned or {}).items()
        )
        return cells(outcome.name, str(outcome.trial), ", ".join(chosen))

    methods = by_method(outcome for outcome in outcomes if outcome.tuned)
    return Table(
        f"Chosen parameters: {benchmark_title(outcomes[0], study)}",
        ["Method", "Trial", "Parameters"],
        [list(map(line, trials)) for trials in methods],
        stubs=3,
    )


def benchmark_title(benchmark: Benchmark, study: StudyRecord) -> str:
    return shared_title([benchmark], study)


def shared_title(benchmarks: Sequence[Benchmark], study: StudyRecord) -> str:
    """What some benchmarks on one dataset and protocol have in common."""
    first = benchmarks[0]
    dataset = study.datasets[first.dataset]
    parts = [marked_if_synthetic(first.dataset, dataset.synthetic), first.protocol]
    if first.view and all(other.view == first.view for other in benchmarks):
        parts.append(f"view {first.view}")
    only_choice = list(dataset.embeddings) == [first.embedding]
    if not only_choice and all(other.embedding == first.embedding for other in benchmarks):
        parts.append(f"{first.embedding} label vectors")
    if study.dev:
        parts.append("development splits")
    return ", ".join(parts)


def _block(columns: list[tuple[MeasureRecord, list[Row]]]) -> list[list[Cell]]:
    scores = [_score_cells(column, measure) for measure, column in columns]
    lines = []
    for index, rows in enumerate(zip(*(column for _, column in columns), strict=True)):
        marks = {
            " †": any(row.floor for row in rows),
            " ‡": any(row.transductive for row in rows),
            " §": any(row.open_vocabulary for row in rows),
        }
        name = rows[0].name + "".join(mark for mark, applies in marks.items() if applies)
        scenario = "" if index else rows[0].scenario
        lines.append(cells(scenario, name) + [column[index] for column in scores])
    return lines


def _score_cells(column: list[Row], measure: MeasureRecord) -> list[Cell]:
    """A mean over fewer trials than its rivals' is not comparable, so it is never the best."""
    whole = [percent(r.mean) for r in column if r.mean is not None and r.status == "done"]
    best = (max if measure.higher_is_better else min)(whole, key=float) if len(whole) > 1 else None
    scores = []
    for row in column:
        if row.mean is None:
            scores.append(Cell(UNDEFINED if row.status == "done" else row.status))
            continue
        text = percent(row.mean) + ("" if row.sem is None else f" ± {percent(row.sem)}")
        partial = "*" if None in row.values else ""
        scores.append(Cell(text + partial, row.status == "done" and percent(row.mean) == best))
    return scores


def _legend(trials: int, rows: list[Row], study: StudyRecord) -> str:
    spread = f"Mean ± SEM in percent over {trials} trials"
    parts = [f"{spread if trials > 1 else 'Percent, 1 trial'}, seed {study.seed}."]
    if study.precision != "float32":
        parts.append(f"Trained in {study.precision}.")
    if tuning := study.tuning:
        parts.append(f"Tuned by {tuning.selection}, with up to {tuning.budget} candidates.")
        untuned = dict.fromkeys(r.name for r in rows if r.status == "done" and not r.tuned)
        if untuned:
            parts.append(f"On their defaults: {', '.join(untuned)}.")
    if any(row.floor for row in rows):
        parts.append("† Floor: does not learn from the features.")
    if any(row.transductive for row in rows):
        parts.append("‡ Transductive.")
    if any(row.open_vocabulary for row in rows):
        parts.append(OPEN_VOCABULARY_NOTE)
    strict = (row for row in rows if not (row.open_vocabulary or row.floor))
    if any(study.datasets[row.dataset].joint_space(row) for row in strict):
        parts.append(
            "Methods without § learn their own map from features to labels, but here both come "
            "from a joint model."
        )
    if any(row.mean is not None and None in row.values for row in rows):
        parts.append("* Some trials have no value.")
    return " ".join(parts)


def _split_notes(trials: list[Outcome]) -> list[str]:
    splits = [trial.split for trial in trials]
    notes = [
        f"{span(s.seen for s in splits)} seen and {span(s.unseen for s in splits)} unseen labels; "
        f"{span(s.train for s in splits)} training, {span(s.val for s in splits)} validation and "
        f"{span(s.test for s in splits)} test instances."
    ]
    if any(split.shared_groups for split in splits):
        notes.append(
            f"{span(s.shared_groups or 0 for s in splits)} of the "
            f"{span(s.test_groups or 0 for s in splits)} test groups also have training or "
            "validation instances."
        )
    return notes


def kept_rows_note(measure: MeasureRecord, found: list[tuple[Value, int]]) -> list[str]:
    """`found` has each run's value, and its number of test instances."""
    kept = [(value.instances, total) for value, total in found if value.instances]
    if all(count == total for count, total in kept):
        return []
    return [f"{measure.scenario} keeps {span(count for count, _ in kept)} of the test instances."]


def left_out_note(measures: list[MeasureRecord], counts: list[list[int]]) -> list[str]:
    """`counts` has each measure's labels or instances without a positive, in each trial."""
    pairs = zip(measures, counts, strict=True)
    listed = ", ".join(f"{span(own)} from {measure.heading}" for measure, own in pairs if any(own))
    note = f"Left out under {measures[0].scenario}, having no positive: {listed}."
    return [note] if listed else []
