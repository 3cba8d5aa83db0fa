"""zsbench's metrics and scenarios, on scores that were made elsewhere."""

import dataclasses
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from zsbench._utils.formats import read_json
from zsbench.api import load_dataset
from zsbench.core.arrays import ABSENT, IGNORED, Array, checked_targets
from zsbench.core.errors import InputError, PluginError, plugin_code, unknown
from zsbench.core.metric import checked_scores
from zsbench.importers.annotations import Annotations, read_annotations
from zsbench.importers.readers.files import suffix
from zsbench.importers.readers.names import match_ids, match_labels, quoted, unmatched
from zsbench.importers.readers.table import read_names
from zsbench.importers.scores import Scores, read_matrix
from zsbench.reports.result_tables import UNDEFINED, Cell, Table, left_out_note
from zsbench.reports.rows import grouped
from zsbench.splits.file import SplitRecord
from zsbench.store.manifest import Manifest, MeasureRecord
from zsbench.study.definition import read_study
from zsbench.study.measures import Measure, Truth, Value, take_measures
from zsbench.study.plan import plan_measures

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    targets: str
    measures: list[MeasureRecord]
    values: dict[str, dict[str, Value]]
    """For each file of scores, each measure's value by its key."""
    sizes: str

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
            }
            for name, values in self.values.items()
            for measure in self.measures
        ]

    def table(self) -> Table:
        scenarios = grouped(self.measures, lambda measure: measure.scenario)
        blocks, notes = [], [f"Percent. {self.sizes}"]
        for measures in scenarios:
            scenario = measures[0].scenario
            blocks.append(
                [
                    [
                        Cell("" if line else scenario),
                        Cell(name),
                        *(_cell(own[m.key]) for m in measures),
                    ]
                    for line, (name, own) in enumerate(self.values.items())
                ]
            )
            first = next(iter(self.values.values()))
            notes += left_out_note(measures, [[first[m.key].left_out] for m in measures])
        headings = ["Scenario", "Scores", *(measure.heading for measure in scenarios[0])]
        return Table(self.targets, headings, blocks, 2, notes)


def evaluate_files(
    score_files: Sequence[Path],
    targets: str,
    unseen: Path | None = None,
    split: Path | None = None,
    separator: str | None = None,
    **choices: Any,
) -> Evaluation:
    """`choices` are `scenario` and `metric`. Without unseen labels, only `gzsl` is a default."""
    if unseen and split:
        raise InputError("give --unseen or --split, not both: a split names its unseen labels")
    all_scores = [Scores.read(path) for path in dict.fromkeys(score_files)]
    record = read_json(split, SplitRecord) if split else None
    if record and record.labels:
        all_scores = [scores.named(record.test, record.labels) for scores in all_scores]
    truth = _read_targets(targets, separator, all_scores[0])
    hidden = read_names(unseen, "label") if unseen else []
    if split and record:
        truth, hidden = _test_rows(truth, record.test, split), record.unseen
    seen = _seen(truth.labels, hidden, unseen or split, by_number=suffix(Path(targets)) == ".npy")

    study = read_study(None, choices if hidden else {"scenario": "gzsl"} | choices)
    manifest = Manifest(title="", seed=study.seed, dev=False, precision=study.precision)
    measures = plan_measures(study.scenarios, study.metrics, manifest)
    if manifest.broken_plugins:
        raise PluginError(manifest.broken_plugins[0])
    needed = _needed_labels(measures, truth.labels, seen)
    values = {}
    for scores in all_scores:
        if scores.ids is None and suffix(Path(targets)) != ".npy":
            log.warning("%s has no names: it is taken in the targets' order", scores.path)
        matrix = checked_scores(scores.joined(truth.ids, truth.labels, needed), truth.targets.shape)
        judged = Truth(truth.targets, tuple(truth.labels), seen)
        values[str(scores.path)] = take_measures(measures, [matrix], judged)
    _announce(manifest.measures, list(values.values()))
    sizes = (
        f"{len(truth.ids):,} instances; {seen.sum():,} seen and {(~seen).sum():,} unseen labels."
    )
    return Evaluation(targets, manifest.measures, values, sizes)


def _read_targets(targets: str, separator: str | None, scores: Scores) -> Annotations:
    path = Path(targets).expanduser()
    if suffix(path) == ".h5" or not (path.suffix or path.is_file()):
        dataset = load_dataset(targets)
        return Annotations(dataset.ids.tolist(), list(dataset.labels), dataset.targets)
    if suffix(path) == ".npy":
        truth = _named_like(scores, read_matrix(path), path)
    else:
        truth = read_annotations(path, separator, minus_one="ignored")
    try:
        checked = checked_targets(truth.targets)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if np.sum(checked == IGNORED) > np.sum(checked == ABSENT):
        log.warning("%s has more -1 than 0. Here -1 means ignored, and 0 absent", path)
    truth = dataclasses.replace(truth, targets=checked)
    return truth if truth.has_columns else _with_absent_labels(truth, scores)


def _named_like(scores: Scores, matrix: Array, path: Path) -> Annotations:
    if matrix.shape != scores.values.shape:
        raise InputError(
            f"{path} has shape {matrix.shape}, and {scores.path} {scores.values.shape}"
        )
    if scores.ids is not None:
        log.warning("%s has no names: it is taken in the order of %s", path, scores.path)
    rows, columns = (list(map(str, range(size))) for size in matrix.shape)
    return Annotations(scores.ids or rows, scores.labels or columns, matrix)


def _with_absent_labels(truth: Annotations, scores: Scores) -> Annotations:
    """Lists cannot mention a label that no instance has, but it still competes in the ranking."""
    if scores.labels is None:
        raise InputError(f"{scores.path} has no names, so the targets need a column for each label")
    _, absent = unmatched(truth.labels, scores.labels, match_labels(truth.labels, scores.labels))
    if absent:
        log.warning("no instance has these scored labels: %s", quoted(absent))
    targets = np.pad(truth.targets, [(0, 0), (0, len(absent))])
    return dataclasses.replace(truth, labels=truth.labels + absent, targets=targets)


def _test_rows(truth: Annotations, test: list[str], split: Path) -> Annotations:
    rows = match_ids(test, truth.ids)
    if lacking := unmatched(test, truth.ids, rows)[0]:
        raise InputError(f"{split} has test ids that the targets lack: {quoted(lacking)}")
    return truth.take_rows(list(rows.values()))


def _seen(labels: list[str], unseen: list[str], where: Path | None, by_number: bool) -> Array:
    unseen = list(dict.fromkeys(unseen))
    columns = match_labels(unseen, labels)
    if strays := unmatched(unseen, labels, columns)[0]:
        hint = " The columns of .npy files go by number, from 0." if by_number else ""
        raise InputError(f"{where}: {unknown('label', strays[0], labels)}{hint}")
    return ~np.isin(np.arange(len(labels)), list(columns.values()))


def _needed_labels(measures: list[Measure], labels: list[str], seen: Array) -> Array:
    needed = np.zeros_like(seen)
    for measure in measures:
        with plugin_code(f"scenario {measure.scenario.spec} failed"):
            needed |= measure.scenario.plugin.columns(tuple(labels), seen.copy())
    return needed


def _announce(measures: list[MeasureRecord], values: list[dict[str, Value]]) -> None:
    if errors := [value.error for own in values for value in own.values() if value.error]:
        raise PluginError(errors[0])
    warned = [(m, warning) for m in measures if (warning := values[0][m.key].warning)]
    for same in grouped(warned, lambda entry: (entry[0].scenario, entry[1])):
        metrics = ", ".join(measure.metric for measure, _ in same)
        log.warning("%s under %s: %s", metrics, same[0][0].scenario, same[0][1])


def _cell(value: Value) -> Cell:
    return Cell(UNDEFINED if value.value is None else f"{100 * value.value:.1f}")
