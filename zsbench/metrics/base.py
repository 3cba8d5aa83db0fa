"""Ranked scores, each part of which is worked out once, and how any metric is applied to them."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from zsbench._utils.errors import InputError
from zsbench.core.arrays import ABSENT, IGNORED, PRESENT, Array, read_only_view
from zsbench.core.metric import Metric, apply_metric
from zsbench.core.targets import SparseTargets
from zsbench.metrics.counting import Counts, ScoreGrid, count_reaching, top_k_counts

_DENSE_INTERFACE = ("compute", "left_out", "warning")
_CELLS_AT_ONCE = 1 << 18
_LABELS_AT_ONCE = 32

Decide = Callable[[], tuple[Array, Array]]
"""Gives a whole matrix of probabilities and the thresholds, with NaN where none were learnt."""


class Ranks(NamedTuple):
    """One entry for each positive, ordered by line and then by rank."""

    line: Array
    rank: Array
    """The cells that score at least as high: tied scores share the worst rank."""
    hits: Array
    """The positives among those cells."""


class Rankings:
    """The scores of some instances and labels, with their targets, and which labels were seen."""

    def __init__(
        self,
        grid: ScoreGrid,
        targets: SparseTargets,
        seen: Array | None = None,
        decide: Decide | None = None,
    ) -> None:
        self.grid, self.targets, self.decide = grid, targets, decide
        self.seen = np.ones(targets.width, bool) if seen is None else seen
        self._variants: dict[int, Rankings] = {}
        self._top_counts: dict[int, Counts] = {}
        self.expected_ks: set[int] = set()
        """Those that `top` will be asked for, which one reading of the scores then serves."""

    @classmethod
    def of(
        cls,
        scores: Array,
        targets: SparseTargets,
        columns: Array | None = None,
        seen: Array | None = None,
        decide: Decide | None = None,
    ) -> "Rankings":
        """Of all labels, or of those under a mask."""
        return cls(ScoreGrid.of(scores), targets, seen, decide).take(columns=columns)

    def take(self, rows: Array | None = None, columns: Array | None = None) -> "Rankings":
        """The cells under two masks. None is all."""
        grid, seen = self.grid, self.seen
        if rows is not None:
            grid = replace(grid, rows=grid.rows[rows])
        if columns is not None:
            grid, seen = replace(grid, columns=grid.columns[columns]), seen[columns]
        return Rankings(grid, self.targets.take(rows, columns), seen, self.decide)

    def each_label(self) -> Iterator[tuple[Array, Array]]:
        """Its scores and its targets."""
        grid, by_label = self.grid, self.targets.transposed()
        for start in range(0, self.targets.width, _LABELS_AT_ONCE):
            some = slice(start, start + _LABELS_AT_ONCE)
            scores = np.ascontiguousarray(grid.read_rows(slice(None), grid.columns[some]).T)
            yield from zip(scores, by_label.take(some).dense(), strict=True)

    def in_pieces(self) -> Iterator[tuple[slice, Array, Array]]:
        """Rows with their scores and targets, few enough to copy a row for each positive."""
        count, width = self.targets.shape
        positives_a_row = 1 + self.targets.count(PRESENT) // max(1, count)
        size = max(1, _CELLS_AT_ONCE // (width * positives_a_row))
        for start in range(0, count, size):
            rows = slice(start, start + size)
            yield rows, self.grid.read_rows(rows), self.targets.take(rows).dense()

    def probabilities(self) -> Array:
        """Those of `--decide`, or else the scores as they are."""
        if self.decide is None:
            return self.grid.dense()
        if np.isnan(self.thresholds()).any():
            side = "seen" if np.isnan(self.thresholds()[self.seen]).any() else "unseen"
            raise InputError(
                f"--decide learnt no probabilities for the {side} labels. That takes a method that "
                "can score the validation instances, positives and negatives among those, and for "
                "unseen labels three seen ones or more"
            )
        return replace(self.grid, matrix=self.decide()[0]).dense()

    def thresholds(self) -> Array:
        """Each label's, as `--decide` learnt it, or else a half."""
        if self.decide is None:
            return np.full(self.targets.width, 0.5)
        return self.decide()[1][self.grid.columns]

    def counting_ignored(self, value: int) -> "Rankings":
        if not self.targets.count(IGNORED):
            return self
        if value not in self._variants:
            targets = self.targets.replaced({IGNORED: value})
            if targets.unlisted == PRESENT:
                targets = SparseTargets.of_dense(targets.dense())
            self._variants[value] = Rankings(self.grid, targets, self.seen, self.decide)
        return self._variants[value]

    def top(self, k: int) -> Counts:
        """What comes of predicting each instance's k best labels."""
        if k not in self._top_counts:
            self._top_counts |= top_k_counts(self.grid, self.targets, {k, *self.expected_ks})
        return self._top_counts[k]

    @cached_property
    def by_instance(self) -> Ranks:
        """Each instance ranks the labels."""
        return _ranks(self.grid, self.targets)

    @cached_property
    def by_label(self) -> Ranks:
        """Each label ranks the instances."""
        return _ranks(self.grid.transposed(), self.targets.transposed())


def _ranks(grid: ScoreGrid, targets: SparseTargets) -> Ranks:
    is_positive = targets.values == PRESENT
    line = targets.rows[is_positive]
    rank = count_reaching(grid, targets, line, grid.listed(targets)[is_positive])
    # One sort of (line, rank) pairs gives every positive its count of hits.
    origins = line * (targets.width + 1)
    keys = (origins + rank).astype(np.min_scalar_type(len(targets) * (targets.width + 1)))
    keys = np.sort(keys).astype(np.int64)
    numbers = np.bincount(line)
    firsts = np.cumsum(numbers) - numbers
    ends = np.flatnonzero(np.diff(keys, append=-1)) + 1
    hits = np.repeat(ends, np.diff(ends, prepend=0)) - firsts[line]
    return Ranks(line, keys - origins, hits)


class Measurement(NamedTuple):
    value: float | None
    left_out: int = 0
    warning: str | None = None


class Wrapping(Metric):
    """A metric that applies another."""

    metric: Metric

    def __post_init__(self) -> None:
        self.higher_is_better = self.metric.higher_is_better

    @abstractmethod
    def measure(self, rankings: Rankings) -> Measurement: ...


@dataclass
class CountingIgnored(Wrapping):
    """Another metric, to which ignored cells are absent or present."""

    metric: Metric
    ignored: str
    """`absent` or `present`."""

    @property
    def heading(self) -> str | None:
        return self.metric.heading and f"{self.metric.heading} ignored={self.ignored}"

    @property
    def value(self) -> int:
        return ABSENT if self.ignored == "absent" else PRESENT

    def measure(self, rankings: Rankings) -> Measurement:
        return measurement(self.metric, rankings.counting_ignored(self.value))

    def compute(self, scores: Array, targets: Array) -> float | None:
        return self.metric.compute(scores, self._counted(targets))

    def left_out(self, targets: Array) -> int:
        return self.metric.left_out(self._counted(targets))

    def warning(self, targets: Array) -> str | None:
        return self.metric.warning(self._counted(targets))

    def _counted(self, targets: Array) -> Array:
        return read_only_view(np.where(targets == IGNORED, np.int8(self.value), targets))


class RankMetric(Metric):
    """A metric that reads `Rankings`, and so needs no dense targets and no copy of the scores."""

    ranks_only = True
    """It reads the method's own scores under `--decide` too, since probabilities have more ties."""

    @abstractmethod
    def of_rankings(self, rankings: Rankings) -> float | None:
        """As `compute`."""

    def announce(self, rankings: Rankings) -> None:
        """Say what it will ask for, so that it can be worked out with what others ask for."""

    def left_out_of(self, targets: SparseTargets) -> int:
        return 0

    def warning_for(self, targets: SparseTargets) -> str | None:
        return None

    def compute(self, scores: Array, targets: Array) -> float | None:
        return self.of_rankings(Rankings.of(scores, SparseTargets.of_dense(targets)))

    def left_out(self, targets: Array) -> int:
        return self.left_out_of(SparseTargets.of_dense(targets))

    def warning(self, targets: Array) -> str | None:
        return self.warning_for(SparseTargets.of_dense(targets))


def announce(metric: Metric, rankings: Rankings) -> None:
    if isinstance(metric, CountingIgnored):
        announce(metric.metric, rankings.counting_ignored(metric.value))
    elif isinstance(metric, RankMetric):
        metric.announce(rankings)


def measurement(metric: Metric, rankings: Rankings) -> Measurement:
    """An undefined value is None, never NaN."""
    targets = rankings.targets
    if 0 in targets.shape or (needs_both_sides(metric) and len(np.unique(rankings.seen)) < 2):
        return Measurement(None)
    if isinstance(metric, Wrapping):
        return metric.measure(rankings)
    require_probabilities(metric, rankings)
    if isinstance(metric, RankMetric) and not _overrides_dense_interface(metric):
        value = metric.of_rankings(rankings)
        notes = metric.left_out_of(targets), metric.warning_for(targets)
        return Measurement(None if value is None else float(value), *notes)
    dense = read_only_view(targets.dense())
    scores = rankings.probabilities() if reads_probabilities(metric) else rankings.grid.dense()
    value = apply_metric(metric, scores, dense)
    return Measurement(value, int(metric.left_out(dense)), metric.warning(dense))


def innermost(metric: Metric) -> Metric:
    return innermost(metric.metric) if isinstance(metric, Wrapping) else metric


def needs_both_sides(metric: Metric) -> bool:
    """Whether it sets the seen labels against the unseen."""
    own = getattr(metric, "needs_both_sides", False)
    return own or (isinstance(metric, Wrapping) and needs_both_sides(metric.metric))


def reads_probabilities(metric: Metric) -> bool:
    """Where `--decide` has made some."""
    inner = innermost(metric)
    return inner.needs_probabilities or not (isinstance(inner, RankMetric) and inner.ranks_only)


def not_probabilities(metric: Metric, why: str) -> InputError:
    inner = innermost(metric)
    advice = ", or give the metric a threshold=" if hasattr(inner, "threshold") else ""
    return InputError(
        f"{inner.heading or type(inner).__name__} needs probabilities, but {why}. Make "
        f"probabilities with `zsbench run --decide`{advice}"
    )


def require_probabilities(metric: Metric, rankings: Rankings, name: str = "the scores") -> None:
    """If the metric needs them."""
    if rankings.decide or not innermost(metric).needs_probabilities:
        return
    judged = rankings.grid.dense()[rankings.targets.dense() != IGNORED]
    if judged.size and not 0 <= judged.min() <= judged.max() <= 1:
        raise not_probabilities(metric, f"{name} are not all between 0 and 1")


def _overrides_dense_interface(metric: RankMetric) -> bool:
    """As a plugin may, if it derives from a built-in metric."""
    return any(getattr(type(metric), f) is not getattr(RankMetric, f) for f in _DENSE_INTERFACE)
