"""Measures scores that were made elsewhere, from arrays or from files."""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, cast, overload

import numpy as np

from zsbench._utils.errors import InputError
from zsbench._utils.files import AnyPath, expanded
from zsbench._utils.lists import as_list
from zsbench.core.arrays import Array, real_array
from zsbench.core.checks import column_names, scores_by_name
from zsbench.core.metric import Metric, checked_scores
from zsbench.core.scenario import Scenario
from zsbench.core.targets import SparseTargets, checked_targets
from zsbench.metrics.base import Rankings, measurement, needs_both_sides
from zsbench.registry.resolve import Request, choose, choose_all

if TYPE_CHECKING:
    from zsbench.reports.evaluation import Evaluation

log = logging.getLogger(__name__)


class _HasArray(Protocol):
    def __array__(self) -> Any: ...


Matrix = _HasArray | Sequence[Sequence[float]]
AnyMetric = str | Metric | type[Metric] | Callable[[Array, Array], float | None]
AnyScenario = str | Scenario | type[Scenario]
AnyLabels = AnyPath | Iterable[str] | Iterable[int]


@overload
def evaluate(  # type: ignore[overload-overlap]
    scores: Matrix,
    targets: Matrix | SparseTargets,
    metric: AnyMetric,
    *,
    scenario: AnyScenario | None = None,
    unseen: AnyLabels | None = None,
    seen: AnyLabels | None = None,
) -> float | None: ...


@overload
def evaluate(
    scores: Matrix | AnyPath | Sequence[AnyPath],
    targets: Matrix | SparseTargets | AnyPath,
    metric: AnyMetric | Sequence[AnyMetric] = (),
    *,
    scenario: AnyScenario | Sequence[AnyScenario] | None = None,
    unseen: AnyLabels | None = None,
    seen: AnyLabels | None = None,
    split: AnyPath | None = None,
    intervals: bool = True,
    id_column: str | None = None,
    label_column: str | Sequence[str] = (),
    value_column: str | None = None,
    ignore_column: str | Sequence[str] = (),
    separator: str | None = None,
    unlisted: Literal["absent", "ignored"] | None = None,
    vocabulary: AnyPath | None = None,
    sheet: str | None = None,
    partition_column: str | None = None,
    partition_alias: str | Sequence[str] = (),
    group_column: str | None = None,
) -> "Evaluation": ...


def evaluate(
    scores: Matrix | AnyPath | Sequence[AnyPath],
    targets: Matrix | SparseTargets | AnyPath,
    metric: AnyMetric | Sequence[AnyMetric] = (),
    *,
    scenario: AnyScenario | Sequence[AnyScenario] | None = None,
    unseen: AnyLabels | None = None,
    seen: AnyLabels | None = None,
    split: AnyPath | None = None,
    intervals: bool = True,
    id_column: str | None = None,
    label_column: str | Sequence[str] = (),
    value_column: str | None = None,
    ignore_column: str | Sequence[str] = (),
    separator: str | None = None,
    unlisted: Literal["absent", "ignored"] | None = None,
    vocabulary: AnyPath | None = None,
    sheet: str | None = None,
    partition_column: str | None = None,
    partition_alias: str | Sequence[str] = (),
    group_column: str | None = None,
) -> "float | Evaluation | None":
    """Measure scores against targets, as `zsbench evaluate` does.

    Two (instances, labels) arrays, one metric and at most one scenario give that metric's value as
    a fraction, or None where it is undefined. With `unseen`, the scenario is then `unseen` unless
    you name another, or `gzsl` for `harmonic` and `ausuc`. Files, or lists of metrics or scenarios,
    give an `Evaluation`, which also has 95% intervals unless `intervals` is false.

    Two pandas frames meet by the names of their rows and columns.

    `unseen` and `seen` each take label names, column numbers, a boolean mask, or a file of names.
    With both, a label in neither takes no part. `split` is a file that `save_splits` wrote. The
    other keywords say what the columns of a table of targets are, as for an import.
    """
    files = [expanded(path) for path in as_list(scores) if isinstance(path, str | os.PathLike)]
    truth = (
        os.fspath(targets) if isinstance(targets, str | os.PathLike) else checked_targets(targets)
    )
    on_arrays = not (files or split or isinstance(truth, str))
    if (names := column_names(targets, scores)) and not on_arrays:
        raise InputError("a frame is not joined to a file: give two frames, or save it with to_csv")
    scores = scores_by_name(scores, targets)
    one_value = on_arrays and not any(isinstance(own, list | tuple) for own in (metric, scenario))
    if one_value and scenario is None and unseen is None and seen is None:
        return _plain_value(scores, truth, metric)

    # These are slow to import, and a method that calls this in each epoch needs none of them.
    from zsbench.importers.labels.columns import TableOptions
    from zsbench.study.config import read_study
    from zsbench.study.evaluation import measure_scored, read_scored
    from zsbench.study.measures import choose_measures

    if unlisted not in (None, "absent", "ignored"):
        raise InputError(f"unlisted must be absent or ignored, not {unlisted!r}")
    columns = TableOptions(
        id_column=id_column,
        label_column=as_list(label_column),
        value_column=value_column,
        ignore_column=as_list(ignore_column),
        separator=separator,
        unlisted=unlisted,
        vocabulary=None if vocabulary is None else expanded(vocabulary),
        sheet=sheet,
        partition_column=partition_column,
        partition_alias=as_list(partition_alias),
        group_column=group_column,
    )
    read = files or real_array(cast("Array", scores), "scores")
    unseen, seen = _by_column(unseen, names, "unseen"), _by_column(seen, names, "seen")
    scored = read_scored(read, truth, unseen, seen, expanded(split) if split else None, columns)
    if one_value and scenario == "unseen" and unseen is None:
        raise InputError("the scenario `unseen` needs `unseen=`, which says what those labels are")
    if not scenario and one_value:
        asked = choose_all("metric", [Request(metric)])
        scenario = "gzsl" if needs_both_sides(asked[0].plugin) else "unseen"
    elif not scenario and scored.seen.all():
        scenario = "gzsl"
    chosen = {"scenario": scenario or None, "metric": metric or None}
    measures = choose_measures(read_study(None, chosen))
    one_value = one_value and len(measures) == 1  # `all` stands for several.
    found = measure_scored(scored, measures, intervals and not one_value)
    return found.values["scores"][measures[0].key].value if one_value else found


def _by_column(given: AnyLabels | None, names: list[str], what: str) -> AnyLabels | None:
    """Labels that go by a frame's names, as a mask of its columns."""
    from zsbench.importers.io.table import read_names
    from zsbench.importers.scores import seen_mask

    if given is None or not names:
        return given
    if isinstance(given, str | os.PathLike):
        given = read_names(expanded(given), "label")
    listed: list[Any] = list(given) if np.iterable(given) else [given]
    if all(isinstance(name, str) for name in listed):
        return ~seen_mask(names, listed, Path(what), by_number=False)
    return listed


def _plain_value(scores: Any, targets: Any, metric: Any) -> float | None:
    chosen = choose("metric", metric)
    if needs_both_sides(chosen.plugin):
        raise InputError(f"{chosen.spec} needs `unseen=`, which says what the unseen labels are")
    found = measurement(chosen.plugin, Rankings.of(checked_scores(scores, targets.shape), targets))
    if found.warning:
        log.warning("%s: %s", chosen.spec, found.warning)
    return found.value
