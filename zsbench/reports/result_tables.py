"""What a result table says, apart from the format in which it is written."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from zsbench.registry.specs import format_value
from zsbench.reports.rows import Row, grouped, settings, summarise
from zsbench.store.manifest import Manifest, MeasureRecord, Outcome

UNDEFINED = "–"


@dataclass(frozen=True)
class Cell:
    text: str
    bold: bool = False


@dataclass(frozen=True)
class Table:
    """Blocks of lines. The first `stubs` columns say what a line is, and the rest are numbers."""

    title: str
    headings: list[str]
    blocks: list[list[list[Cell]]]
    stubs: int = 1
    notes: list[str] = field(default_factory=list)


def result_tables(manifest: Manifest) -> list[Table]:
    """A table for each dataset and protocol: a block for each scenario, a line for each method."""
    tables = []
    for outcomes in settings(manifest) if manifest.measures else []:
        tables += [_table(manifest, outcomes, alike) for alike in _with_same_headings(manifest)]
        if any(outcome.tuned for outcome in outcomes):
            tables.append(_chosen_parameters(manifest, outcomes))
    return tables


def span(counts: Iterable[int]) -> str:
    """`3`, or `3–5` for counts that differ between trials."""
    low, *_, high = sorted(2 * list(counts))
    return f"{low:,}" if low == high else f"{low:,}–{high:,}"


def _with_same_headings(manifest: Manifest) -> list[list[list[MeasureRecord]]]:
    scenarios = grouped(manifest.measures, lambda measure: measure.scenario)
    return grouped(scenarios, lambda measures: tuple(measure.heading for measure in measures))


def _table(
    manifest: Manifest, outcomes: list[Outcome], scenarios: list[list[MeasureRecord]]
) -> Table:
    methods = grouped(outcomes, lambda outcome: outcome.method)
    blocks, rows, notes = [], [], []
    for measures in scenarios:
        columns = [[summarise(manifest, trials, m) for trials in methods] for m in measures]
        block_rows = [row for column in columns for row in column]
        rows += block_rows
        if any(row.mean is not None for row in block_rows) or not _any_done(block_rows):
            blocks.append(_block(measures, columns))
            done = ([row for row in column if row.status == "done"] for column in columns)
            notes += left_out_note(measures, [[n for r in c for n in r.left_out] for c in done])
        else:
            notes.append(f"Nothing to score under {measures[0].scenario}: it has no positive.")
    return Table(
        title=_title(manifest, outcomes[0]),
        headings=["Scenario", "Method", *(measure.heading for measure in scenarios[0])],
        blocks=blocks,
        stubs=2,
        notes=[
            _legend(manifest, methods[0], rows),
            *_split_notes(methods[0]),
            *notes,
            *_gaps(rows),
        ],
    )


def _chosen_parameters(manifest: Manifest, outcomes: list[Outcome]) -> Table:
    """What tuning chose in each trial, as in Wang and Chen's Table 3."""

    def line(outcome: Outcome) -> list[Cell]:
        chosen = (
            f"{key}={f'{value:.3g}' if isinstance(value, float) else format_value(value)}"
            for key, value in (outcome.tuned or {}).items()
        )
        return [Cell(outcome.name), Cell(str(outcome.trial)), Cell(", ".join(chosen))]

    methods = grouped((o for o in outcomes if o.tuned), lambda outcome: outcome.method)
    return Table(
        f"Chosen parameters: {_title(manifest, outcomes[0])}",
        ["Method", "Trial", "Parameters"],
        [list(map(line, trials)) for trials in methods],
        stubs=3,
    )


def _any_done(rows: list[Row]) -> bool:
    return any(row.status == "done" for row in rows)


def _title(manifest: Manifest, outcome: Outcome) -> str:
    return setting_title(manifest, outcome.dataset, outcome.embedding, outcome.protocol)


def setting_title(manifest: Manifest, dataset: str, embedding: str, protocol: str) -> str:
    record = manifest.datasets[dataset]
    parts = [dataset + (" (synthetic)" if record.synthetic else ""), protocol]
    if len(record.embeddings) > 1:
        parts.append(f"{embedding} label vectors")
    if manifest.dev:
        parts.append("development splits")
    return ", ".join(parts)


def _block(measures: list[MeasureRecord], columns: list[list[Row]]) -> list[list[Cell]]:
    cells = [_cells(column, measure) for column, measure in zip(columns, measures, strict=True)]
    lines = []
    for index, row in enumerate(columns[0]):
        name = row.name + " †" * row.floor + " ‡" * row.transductive
        scenario = "" if index else row.scenario
        lines.append([Cell(scenario), Cell(name), *(column[index] for column in cells)])
    return lines


def _cells(column: list[Row], measure: MeasureRecord) -> list[Cell]:
    """A mean over fewer trials than its rivals' is not comparable, so it is never the best."""
    whole = [_percent(r.mean) for r in column if r.mean is not None and r.status == "done"]
    best = (max if measure.higher_is_better else min)(whole, key=float) if len(whole) > 1 else None
    cells = []
    for row in column:
        if row.mean is None:
            cells.append(Cell(UNDEFINED if row.status == "done" else row.status))
            continue
        text = _percent(row.mean) + ("" if row.sem is None else f" ± {_percent(row.sem)}")
        partial = "*" if None in row.values else ""
        cells.append(Cell(text + partial, row.status == "done" and _percent(row.mean) == best))
    return cells


def _percent(fraction: float) -> str:
    return f"{100 * fraction:.1f}"


def _legend(manifest: Manifest, trials: list[Outcome], rows: list[Row]) -> str:
    spread = f"Mean ± SEM in percent over {len(trials)} trials"
    parts = [f"{spread if len(trials) > 1 else 'Percent, 1 trial'}, seed {manifest.seed}."]
    if manifest.precision != "float32":
        parts.append(f"Trained in {manifest.precision}.")
    if tuning := manifest.tuning:
        parts.append(f"Tuned by {tuning.selection}, with up to {tuning.budget} candidates.")
        untuned = dict.fromkeys(r.name for r in rows if r.status == "done" and not r.tuned)
        parts += [f"On their defaults: {', '.join(untuned)}."] if untuned else []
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
    return [f"Left out under {measures[0].scenario}, having no positive: {listed}."] * bool(listed)


def _gaps(rows: list[Row]) -> list[str]:
    notes = (f"{row.name} {row.status}: {row.reason}" for row in rows if row.status != "done")
    return list(dict.fromkeys(notes))
