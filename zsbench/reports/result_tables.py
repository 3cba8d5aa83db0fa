"""Tables of mean ± SEM, with the notes that explain them."""

from zsbench._utils.grouping import grouped
from zsbench.registry.specs import format_value
from zsbench.reports.rows import Row, summarise
from zsbench.reports.tables import UNDEFINED, Cell, Table, cells, marked_if_synthetic, percent, span
from zsbench.store.manifest import StudyRecord
from zsbench.store.outcomes import Benchmark, MeasureRecord, Outcome, by_benchmark, by_method


def result_tables(
    outcomes: list[Outcome], measures: list[MeasureRecord], study: StudyRecord
) -> list[Table]:
    """A table for each benchmark, with a block for each scenario and a line for each method."""
    scenarios = grouped(measures, lambda measure: measure.scenario)
    with_same_headings = grouped(scenarios, lambda own: tuple(m.heading for m in own))
    tables = []
    for rivals in by_benchmark(outcomes) if measures else []:
        tables += [_table(rivals, alike, study) for alike in with_same_headings]
        if any(outcome.tuned for outcome in rivals):
            tables.append(_chosen_parameters(rivals, study))
    return tables


def _table(
    outcomes: list[Outcome], scenarios: list[list[MeasureRecord]], study: StudyRecord
) -> Table:
    methods = by_method(outcomes)
    blocks, rows, notes = [], [], []
    for measures in scenarios:
        columns = [[summarise(trials, m, study) for trials in methods] for m in measures]
        block_rows = [row for column in columns for row in column]
        rows += block_rows
        any_done = any(row.status == "done" for row in block_rows)
        if any_done and all(row.mean is None for row in block_rows):
            notes.append(f"Nothing to score under {measures[0].scenario}: it has no positive.")
        else:
            blocks.append(_block(measures, columns))
            done = ([row for row in column if row.status == "done"] for column in columns)
            notes += left_out_note(measures, [[n for r in c for n in r.left_out] for c in done])
    gaps = (f"{row.name} {row.status}: {row.reason}" for row in rows if row.status != "done")
    notes += dict.fromkeys(gaps)
    return Table(
        title=benchmark_title(outcomes[0], study),
        headings=["Scenario", "Method", *(measure.heading for measure in scenarios[0])],
        blocks=blocks,
        stubs=2,
        notes=[_legend(len(methods[0]), rows, study), *_split_notes(methods[0]), *notes],
    )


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
    dataset = study.datasets[benchmark.dataset]
    parts = [marked_if_synthetic(benchmark.dataset, dataset.synthetic), benchmark.protocol]
    if len(dataset.embeddings) > 1:
        parts.append(f"{benchmark.embedding} label vectors")
    if study.dev:
        parts.append("development splits")
    return ", ".join(parts)


def _block(measures: list[MeasureRecord], columns: list[list[Row]]) -> list[list[Cell]]:
    scores = [
        _score_cells(column, measure) for column, measure in zip(columns, measures, strict=True)
    ]
    lines = []
    for index, row in enumerate(columns[0]):
        name = row.name + (" †" if row.floor else "") + (" ‡" if row.transductive else "")
        scenario = "" if index else row.scenario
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


def left_out_note(measures: list[MeasureRecord], counts: list[list[int]]) -> list[str]:
    """`counts` has each measure's labels or instances without a positive, in each trial."""
    pairs = zip(measures, counts, strict=True)
    listed = ", ".join(f"{span(own)} from {measure.heading}" for measure, own in pairs if any(own))
    note = f"Left out under {measures[0].scenario}, having no positive: {listed}."
    return [note] if listed else []
