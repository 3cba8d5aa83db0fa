"""Joins scores that were made elsewhere to their targets, and measures them."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zsbench._utils.errors import InputError, PluginError, plugin_code, some
from zsbench._utils.formats import read_json
from zsbench._utils.lists import grouped
from zsbench.core.arrays import Array
from zsbench.core.metric import checked_scores
from zsbench.core.targets import SparseTargets
from zsbench.importers.annotations import Annotations
from zsbench.importers.io.files import suffix
from zsbench.importers.io.table import read_names
from zsbench.importers.labels.columns import TableOptions
from zsbench.importers.scores import Scores, read_targets, scored_rows, seen_mask, split_test_rows
from zsbench.metrics.base import innermost, require_probabilities
from zsbench.metrics.jackknife import Influence, blocks_of
from zsbench.reports.compare import influences_on
from zsbench.reports.evaluation import Evaluation
from zsbench.scenarios import chosen_cells
from zsbench.splits.file import SplitRecord
from zsbench.store.outcomes import MeasureRecord, Value
from zsbench.store.runs import Truth
from zsbench.study.measures import Measure, take_measures
from zsbench.study.refusals import require_both_sides

log = logging.getLogger(__name__)

LabelChoice = str | os.PathLike[str] | Iterable[str] | Iterable[int]


class Scored(NamedTuple):
    """The instances and labels that are judged, and each matrix of scores for them."""

    name: str
    truth: Annotations
    seen: Array
    scores: list[Scores]


def read_scored(
    scores: list[Path] | Array,
    targets: str | SparseTargets,
    unseen: LabelChoice | None,
    seen: LabelChoice | None,
    split: Path | None,
    columns: TableOptions,
) -> Scored:
    if unseen is not None and split:
        raise InputError("give `unseen` or `split`, not both: a split names its unseen labels")
    if seen is not None and unseen is None:
        raise InputError("`seen` needs `unseen` too")
    if isinstance(scores, list):
        all_scores = [Scores.read(path, columns.id_column) for path in dict.fromkeys(scores)]
    else:
        all_scores = [Scores(Path("scores"), scores)]
    record = read_json(split, SplitRecord) if split else None
    if record and record.labels:
        all_scores = [own.named(record.test, record.labels) for own in all_scores]
    if isinstance(targets, str):
        name, truth = targets, read_targets(targets, columns, all_scores[0])
        unnamed = suffix(Path(targets)) == ".npy"
    else:
        name, truth, unnamed = "targets", _annotations_of(targets, all_scores[0]), True
    for own in all_scores:
        if own.ids is None and not unnamed:
            log.warning("%s has no names: it is taken in the targets' order", own.path)

    if split and record:
        truth = split_test_rows(truth, record.test, split)
        kept = seen_mask(truth.labels, record.left_out, split, unnamed)
        truth = truth.take_labels(np.flatnonzero(kept).tolist())
        return Scored(
            name, truth, seen_mask(truth.labels, record.unseen, split, unnamed), all_scores
        )
    truth = scored_rows(truth, all_scores)
    is_unseen = _mask_of([] if unseen is None else unseen, "unseen", truth.labels, unnamed)
    if seen is None:
        return Scored(name, truth, ~is_unseen, all_scores)
    is_seen = _mask_of(seen, "seen", truth.labels, unnamed)
    if both := np.array(truth.labels)[is_seen & is_unseen].tolist():
        raise InputError(f"`seen` and `unseen` both name {some(both)}")
    # Labels in neither list take no part, but a bare matrix still has a column for each.
    named = [own.named(truth.ids, truth.labels) for own in all_scores]
    listed = np.flatnonzero(is_seen | is_unseen)
    return Scored(name, truth.take_labels(listed.tolist()), is_seen[listed], named)


def _annotations_of(targets: SparseTargets, scores: Scores) -> Annotations:
    """An array has no names, so it takes those of the scores, or else numbers."""
    checked_scores(scores.values, targets.shape)
    if scores.ids is not None:
        log.warning("the targets have no names: they are taken in the order of %s", scores.path)
    rows, columns = (list(map(str, range(size))) for size in targets.shape)
    return Annotations(scores.ids or rows, scores.labels or columns, targets)


def _mask_of(given: LabelChoice, what: str, labels: list[str], unnamed: bool) -> Array:
    """From a file of names, or from names, column numbers or a boolean mask."""
    if isinstance(given, str | os.PathLike):
        return ~seen_mask(labels, read_names(Path(given), "label"), Path(given), unnamed)
    listed = np.array(list(given) if np.iterable(given) else [given])
    if listed.dtype.kind == "U" or not listed.size:
        return ~seen_mask(labels, listed.tolist(), Path(what), False)
    if listed.dtype == bool and listed.shape == (len(labels),):
        return listed
    mask = np.isin(np.arange(len(labels)), listed)
    # A repeated number is most likely a mask of 0 and 1, which must not pass for two columns.
    if listed.dtype.kind not in "iu" or listed.shape != (mask.sum(),):
        raise InputError(
            f"`{what}` takes label names, distinct column numbers from 0 to {len(labels) - 1}, or "
            f"a boolean for each of the {len(labels):,} labels, not {some(listed.tolist())}"
        )
    return mask


def measure_scored(scored: Scored, measures: list[Measure], intervals: bool) -> Evaluation:
    name, annotations, seen, all_scores = scored
    ids, labels = annotations.ids, annotations.labels
    truth = Truth(annotations.targets, tuple(labels), seen)
    scenarios = [measure.scenario for measure in measures]
    require_both_sides((measure.metric for measure in measures), scenarios, not seen.all())
    needed = _needed_labels(measures, labels, seen)
    numbers, blocks = np.arange(len(labels)), blocks_of(annotations.groups or ids)
    values = {}
    influences: dict[tuple[str, str], Influence] = {}
    for scores in all_scores:
        matrix = checked_scores(scores.joined(ids, labels, needed), annotations.targets.shape)
        _require_probabilities(measures, matrix, truth, scores.path)
        own = values[str(scores.path)] = take_measures(measures, [matrix], truth)
        resampled = [m for m in measures if intervals and own[m.key].value is not None]
        for same in grouped(resampled, lambda measure: measure.scenario.spec):
            metrics = [measure.metric for measure in same]
            found = influences_on(same[0].scenario, metrics, matrix, truth, numbers, blocks)
            influences.update(zip([(str(scores.path), m.key) for m in same], found, strict=True))
    records = [measure.record for measure in measures]
    _announce(records, list(values.values()))
    return Evaluation(name, records, values, influences, len(ids), seen.sum(), (~seen).sum())


def _require_probabilities(
    measures: list[Measure], scores: Array, truth: Truth, path: Path
) -> None:
    """Here raw scores are bad input, and not the fault of one run among others."""
    judged = scores, truth.sparse_targets, truth.labels, truth.seen
    for measure in measures:
        if innermost(metric := measure.metric.plugin).needs_probabilities:
            rankings = chosen_cells(measure.scenario.plugin, measure.scenario.spec, *judged)
            require_probabilities(metric, rankings, f"the values in {path}")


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
