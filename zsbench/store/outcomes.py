"""The facts about a split that decide how hard it is."""

from typing import Self

import numpy as np
from pydantic import BaseModel

from zsbench.core.arrays import PRESENT
from zsbench.core.dataset import Dataset
from zsbench.core.split import Split


class SplitSummary(BaseModel):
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

    @classmethod
    def of(cls, split: Split, dataset: Dataset) -> Self:
        positives = dataset.targets[np.ix_(split.train, split.seen)] == PRESENT
        test_groups = shared_groups = None
        if dataset.groups is not None:
            tested = np.unique(dataset.groups[split.test])
            trained = dataset.groups[np.concatenate([split.train, split.val])]
            test_groups, shared_groups = len(tested), int(np.isin(tested, trained).sum())
        return cls(
            fingerprint=split.fingerprint(),
            train=len(split.train),
            val=len(split.val),
            test=len(split.test),
            seen=int(split.seen.sum()),
            unseen=int((~split.seen).sum()),
            seen_without_positive=int((~positives.any(axis=0)).sum()),
            test_groups=test_groups,
            shared_groups=shared_groups,
        )
