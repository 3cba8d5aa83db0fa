"""Settles the search of each method in one trial."""

from collections.abc import Sequence

from zsbench.core.dataset import Dataset
from zsbench.core.method import Method, Space
from zsbench.core.metric import Metric
from zsbench.core.split import Draw, Split
from zsbench.metrics.average_precision import InstanceMAP
from zsbench.registry.choices import Choice, choose_all
from zsbench.registry.releases import FIRST
from zsbench.study.definition import Study
from zsbench.study.tuning.search import Tuning
from zsbench.study.tuning.selection import draw_tuning_splits
from zsbench.study.tuning.spaces import space_of


def space_in(study: Study, method: Choice[Method]) -> Space:
    """It is empty for a method that stays as it is."""
    return space_of(method, study.tune_space, study.defaults_of != FIRST) if study.tune else {}


def metrics_in(study: Study, broken: list[str] | None = None) -> list[Metric]:
    if study.defaults_of == FIRST and not study.tune_metrics:
        return [InstanceMAP()]
    chosen = choose_all("metric", study.tune_metrics or study.metrics, broken)
    return [metric.plugin for metric in chosen]


def tunings(
    study: Study,
    spaces: Sequence[Space],
    metrics: Sequence[Metric],
    dataset: Dataset,
    split: Split,
    draw: Draw,
) -> list[Tuning | None]:
    """All methods are tuned on the same rows and labels, with the same budget."""
    if not (any(spaces) and metrics):
        return [None] * len(spaces)
    cautious = study.defaults_of != FIRST
    rule = "validation" if study.selection == "auto" and not cautious else study.selection
    splits = draw_tuning_splits(rule, split, dataset, draw)[: None if cautious else 1]
    shared = study.tune_budget, splits, metrics, cautious
    return [Tuning(space, *shared) if space else None for space in spaces]
