"""What a table of scores says in words: its title, the key to its marks, and its notes."""

from collections.abc import Sequence

from zsbench._utils.errors import some
from zsbench.reports.rows import Row
from zsbench.reports.tables import OPEN_VOCABULARY_NOTE, joined, named, span
from zsbench.store.manifest import StudyRecord
from zsbench.store.outcomes import (
    Benchmark,
    MeasureRecord,
    Outcome,
    SplitSummary,
    Value,
    by_benchmark,
    by_method,
)

SIGNS = {
    "floor": ("†", "† Floor: does not learn from the features."),
    "transductive": ("‡", "‡ Transductive: sees the test instances, without their labels."),
    "open_vocabulary": ("§", OPEN_VOCABULARY_NOTE),
    "ignores_shots": ("¶", "¶ Ignores the shots."),
}
"""For each field of a row that marks a method, the sign and its line in the key."""


def benchmark_title(first: Benchmark, study: StudyRecord, others: Sequence[Benchmark] = ()) -> str:
    """With others on the same dataset and protocol, it says only what they have in common."""
    dataset, *inputs = data_titles(first, study, others)
    protocol = named(first.protocol, study.latex_names)
    return joined(", ", dataset, protocol, *inputs, "development splits" if study.dev else "")


def data_titles(first: Benchmark, study: StudyRecord, others: Sequence[Benchmark]) -> list[str]:
    """The dataset, and then any view and label vectors that the benchmarks share."""
    dataset = study.datasets[first.dataset]
    name = named(first.dataset, study.latex_names)
    parts = [joined(" ", name, "(synthetic)" if dataset.synthetic else "")]
    if first.view and all(other.view == first.view for other in others):
        parts.append(f"view {first.view}")
    only_choice = list(dataset.embeddings) == [first.embedding]
    if not only_choice and all(other.embedding == first.embedding for other in others):
        parts.append(f"{first.embedding} label vectors")
    return parts


def marked_name(name: str, records: Sequence[Row | Outcome]) -> str:
    signs = (sign for mark, (sign, _) in SIGNS.items() if any(getattr(r, mark) for r in records))
    return joined(" ", name, *signs)


def shots_notes(outcomes: Sequence[Outcome], shown: Sequence[Benchmark]) -> list[str]:
    """For a table of some benchmarks that has no row of its own for a method to be marked in."""
    benchmarks = set(map(Benchmark.of, shown))
    names = {o.name: None for o in outcomes if o.ignores_shots and Benchmark.of(o) in benchmarks}
    return [f"These methods ignore the shots: {', '.join(names)}."] if names else []


def legend(rows: list[Row], study: StudyRecord) -> str:
    """What the numbers are, and how they were made."""
    trials = [len(row.values) for row in rows]
    spread = f"Mean ± SEM in percent over {span(trials)} trials"
    parts = [f"{spread if max(trials) > 1 else 'Percent, 1 trial'}, seed {study.seed}."]
    if study.precision != "float32":
        parts.append(f"Trained in {study.precision}.")
    if study.decide:
        parts.append("Probabilities and thresholds were learnt on the validation instances.")
    if tuning := study.tuning:
        rule = "" if tuning.selection == "auto" else f" by {tuning.selection},"
        parts.append(f"Tuned{rule} with up to {tuning.budget} candidates.")
        untuned = dict.fromkeys(r.name for r in rows if r.status == "done" and not r.tuned)
        if untuned:
            parts.append(f"On their defaults: {', '.join(untuned)}.")
    return " ".join(parts)


def sign_notes(rows: list[Row], study: StudyRecord) -> list[str]:
    notes = [note for mark, (_, note) in SIGNS.items() if any(getattr(r, mark) for r in rows)]
    strict = (row for row in rows if not (row.open_vocabulary or row.floor))
    if any(study.datasets[row.dataset].joint_space(Benchmark.of(row)) for row in strict):
        notes.append(
            "Methods without § learn their own map from features to labels, but here both come "
            "from a joint model."
        )
    if any(row.mean is not None and None in row.values for row in rows):
        notes.append("* Some trials have no value.")
    return notes


def details(
    outcomes: list[Outcome], scenarios: list[list[MeasureRecord]], rows: list[Row]
) -> list[str]:
    """Of one dataset and protocol: the splits, what was left out, and what failed."""
    notes = _split_notes(by_method(by_benchmark(outcomes)[0])[0])
    for own in scenarios:
        if has_scores(outcomes, own):
            notes += _scenario_notes(own, outcomes)
        else:
            notes.append(f"Nothing to score under {own[0].scenario}: it has no positive.")
    notes += dict.fromkeys(f"{r.name} {r.status}: {r.reason}" for r in rows if r.status != "done")
    return notes


def has_scores(outcomes: list[Outcome], measures: list[MeasureRecord]) -> bool:
    """False only where runs finished and no value is defined. Failures are shown in their lines."""
    values = [o.value_of(m) for o in outcomes if o.status == "done" for m in measures]
    return any(value.value is not None for value in values) or all(v.error for v in values)


def _split_notes(trials: list[Outcome]) -> list[str]:
    splits = [trial.split for trial in trials]
    notes = [
        f"{span(s.seen for s in splits)} seen and {span(s.unseen for s in splits)} unseen labels; "
        f"{span(s.train for s in splits)} training, {span(s.val for s in splits)} validation and "
        f"{span(s.test for s in splits)} test instances.",
        *cell_notes(splits),
    ]
    if any(split.shared_groups for split in splits):
        notes.append(
            f"{span(s.shared_groups or 0 for s in splits)} of the "
            f"{span(s.test_groups or 0 for s in splits)} test groups also have training or "
            "validation instances."
        )
    return notes


def cell_notes(splits: Sequence[SplitSummary]) -> list[str]:
    """What some trials' splits reveal and hide."""
    notes = []
    if any(revealed := [split.revealed for split in splits]):
        notes.append(f"{span(revealed)} training cells of unseen labels are revealed as shots.")
    if any(hidden := [split.hidden_positives for split in splits]):
        notes.append(f"{span(hidden)} training positives of seen labels are hidden.")
    return notes


def leak_notes(outcome: Outcome, study: StudyRecord) -> list[str]:
    return [
        "The split is kept as it was published or asked for, and it leaks. Unseen labels with a "
        "plural or another spelling among the seen: "
        f"{some((f'{unseen} ({seen})' for unseen, seen in leak.pairs), 3)}."
        for leak in study.leaks
        if (leak.dataset, leak.protocol) == (outcome.dataset, outcome.protocol)
    ]


def _scenario_notes(measures: list[MeasureRecord], outcomes: list[Outcome]) -> list[str]:
    """What one scenario's measures left out."""
    done = [outcome for outcome in outcomes if outcome.status == "done"]
    counts = [[o.value_of(m).left_out for o in done if not o.value_of(m).error] for m in measures]
    found = [(outcome.value_of(measures[0]), outcome.split.test) for outcome in done]
    return left_out_note(measures, counts) + kept_rows_note(measures[0], found)


def left_out_note(measures: list[MeasureRecord], counts: list[list[int]]) -> list[str]:
    """`counts` has each measure's labels or instances without a positive, in each trial."""
    pairs = zip(measures, counts, strict=True)
    listed = ", ".join(f"{span(own)} from {measure.heading}" for measure, own in pairs if any(own))
    note = f"Left out under {measures[0].scenario}, having no positive: {listed}."
    return [note] if listed else []


def kept_rows_note(measure: MeasureRecord, found: list[tuple[Value, int]]) -> list[str]:
    """`found` has each run's value, and its number of test instances."""
    kept = [(value.instances, total) for value, total in found if value.instances]
    if all(count == total for count, total in kept):
        return []
    return [f"{measure.scenario} keeps {span(count for count, _ in kept)} of the test instances."]
