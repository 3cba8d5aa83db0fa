"""Refuses a metric that could have no value, before anything is trained or measured."""

from collections.abc import Iterable, Sequence

from zsbench._utils.errors import InputError, some
from zsbench.core.metric import Metric
from zsbench.core.scenario import Scenario
from zsbench.metrics.base import innermost, needs_both_sides, not_probabilities
from zsbench.registry import discovery
from zsbench.registry.resolve import Choice
from zsbench.scenarios import Known, Unseen

_MAY_GIVE_PROBABILITIES = {"corrected", "nli", "precomputed", "tagger"}


def require_both_sides(
    metrics: Iterable[Choice[Metric]], scenarios: Sequence[Choice[Scenario]], any_unseen: bool
) -> None:
    """One scenario with both will do. Under the others, such a metric's cells stay empty."""
    for metric in metrics:
        if not needs_both_sides(metric.plugin):
            continue
        needs = f"{metric.spec} sets the seen labels against the unseen"
        if all(isinstance(scenario.plugin, Known | Unseen) for scenario in scenarios):
            names = " or ".join(dict.fromkeys(scenario.spec for scenario in scenarios))
            raise InputError(f"{needs}, so it has no value under {names}: add --scenario gzsl")
        if not any_unseen:
            raise InputError(f"{needs}, but no label is unseen")


def refuse_raw_scores(metrics: Iterable[Metric], method_specs: Iterable[str]) -> None:
    """The built-in methods are known to give no probabilities. Any other is judged by its range."""
    built_in = {own.name for own in discovery.entries("method") if own.distribution == "zsbench"}
    names = dict.fromkeys(spec.partition(":")[0].strip() for spec in method_specs)
    raw = [name for name in names if name in built_in - _MAY_GIVE_PROBABILITIES]
    for metric in metrics:
        if raw and innermost(metric).needs_probabilities:
            raise not_probabilities(metric, f"the scores of {some(raw)} are raw")
