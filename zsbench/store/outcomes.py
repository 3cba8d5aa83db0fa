"""What was run, and what came of it. None of these records changes once it is made."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from zsbench._utils.lists import grouped
from zsbench.core.arrays import PRESENT
from zsbench.core.dataset import Dataset
from zsbench.core.split import Split

Status = Literal["done", "failed", "skipped"]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Benchmark(Frozen):
    """The data and the protocol on which methods compete, by their names in tables."""

    dataset: str
    embedding: str
    protocol: str
    view: str | None = None
    """None for the dataset's own features."""

    @classmethod
    def of(cls, record: BaseModel) -> Self:
        """This class's fields alone, from a record that has more: `Setting.of(outcome)`."""
        return cls(**{name: getattr(record, name) for name in cls.model_fields})


class Setting(Benchmark):
    """One method on one benchmark. A run is a setting and a trial."""

    method: str


class MeasureRecord(Frozen):
    """One metric under one scenario."""

    key: str
    scenario: str
    metric: str
    heading: str
    higher_is_better: bool


class Value(Frozen):
    """What one measure found in one run."""

    value: float | None = None
    instances: int = 0
    labels: int = 0
    """How many rows and columns the scenario chose."""
    left_out: int = 0
    warning: str | None = None
    error: str | None = None


class SplitSummary(Frozen):
    """The facts about a split that decide how hard it is."""

    fingerprint: str
    train: int
    val: int
    test: int
    seen: int
    unseen: int
    seen_without_positive: int
    """Seen labels that no training instance has."""
    test_groups: int | None
    shared_groups: int | None
    """Groups of test instances that also have training or validation instances."""
    revealed: int = 0
    """Training cells of unseen labels, which are the shots."""
    hidden_positives: int = 0
    """Among the seen labels' training cells."""

    @classmethod
    def of(cls, split: Split, dataset: Dataset) -> Self:
        positives = split.known_positives(dataset, split.train, split.seen).count(PRESENT, axis=0)
        hidden = 0
        if split.hides_cells:
            truth = dataset.sparse_targets.take(split.train, split.seen)
            hidden = truth.count(PRESENT) - int(positives.sum())
        test_groups = shared_groups = None
        if dataset.groups is not None:
            tested = set(dataset.groups[split.test].tolist())
            trained = dataset.groups[np.concatenate([split.train, split.val])].tolist()
            test_groups, shared_groups = len(tested), len(tested.intersection(trained))
        return cls(
            fingerprint=split.fingerprint(),
            train=len(split.train),
            val=len(split.val),
            test=len(split.test),
            seen=int(split.seen.sum()),
            unseen=int(split.unseen.sum()),
            seen_without_positive=int(np.sum(positives == 0)),
            test_groups=test_groups,
            shared_groups=shared_groups,
            revealed=0 if split.revealed is None else split.revealed.shape[1],
            hidden_positives=hidden,
        )


class Outcome(Setting):
    """How one run ended."""

    name: str
    trial: int
    key: str
    split: SplitSummary
    status: Status = "done"
    reason: str | None = None
    reused: bool = False
    floor: bool = False
    transductive: bool = False
    open_vocabulary: bool = False
    ignores_shots: bool = False
    """The split has shots, and the method does not use them."""
    reads_sources: bool = False
    tuned: Mapping[str, Any] | None = None
    seconds: float | None = None
    fit_seconds: float | None = None
    """Of tuning and fitting, without scoring."""
    threads: int | None = None
    device: str | None = None
    values: Mapping[str, Value] = {}
    """By the measures' keys."""

    def value_of(self, measure: MeasureRecord) -> Value:
        return self.values.get(measure.key) or Value()


def by_benchmark(outcomes: Iterable[Outcome]) -> list[list[Outcome]]:
    return grouped(outcomes, Benchmark.of)


def by_protocol(outcomes: Iterable[Outcome]) -> list[list[Outcome]]:
    """The outcomes that share their splits, whatever their views and embeddings."""
    return grouped(outcomes, lambda outcome: (outcome.dataset, outcome.protocol))


def by_kind(outcomes: Iterable[Outcome]) -> list[list[Outcome]]:
    """Strictly zero-shot methods, then open-vocabulary ones. The two are never ranked as one."""
    outcomes = list(outcomes)
    marked = {outcome.method for outcome in outcomes if outcome.open_vocabulary}
    strict_first = sorted(outcomes, key=lambda outcome: outcome.method in marked)
    return grouped(strict_first, lambda outcome: outcome.method in marked)


def by_method(outcomes: Iterable[Outcome]) -> list[list[Outcome]]:
    """The trials of each method, among the outcomes of one benchmark."""
    return grouped(outcomes, lambda outcome: outcome.method)
