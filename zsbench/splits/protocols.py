"""The built-in protocols (Wang and Chen, section 4.1.2)."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator, NonNegativeInt

from zsbench._utils.errors import InputError, some, unknown
from zsbench.core.arrays import ABSENT, IGNORED, PRESENT, Array
from zsbench.core.dataset import Dataset
from zsbench.core.split import Draw, Protocol, RowRule, Split, rows_by_rule
from zsbench.core.targets import SparseTargets
from zsbench.splits.leaks import families, first_families, gives_away


def _check_size(size: float) -> float:
    if not (size >= 0 and (isinstance(size, int) or size < 1)):
        raise ValueError("should be a count, such as 10, or a fraction below 1, such as 0.25")
    return size


def _check_share(share: float) -> float:
    if not 0 < share <= 1:
        raise ValueError("should be a share above 0 and at most 1, such as 0.1 for 10%")
    return share


Size = Annotated[int | float, AfterValidator(_check_size)]
Share = Annotated[float, AfterValidator(_check_share)]
Leaks = Literal["avoid", "keep", "drop"]


@dataclass
class Supervised(Protocol):
    """The rows of `ifs` with every label seen: what zero-shot learning gives up.

    `val`, `test` and `annotated` are as for `ifs`.
    """

    val: Size = 0.2
    test: Size = 0.2
    _: KW_ONLY
    annotated: Share = 1.0

    def split(self, dataset: Dataset, draw: Draw) -> Split:
        seen = np.ones(len(dataset.labels), bool)
        return _instance_first(self, dataset, draw, seen, "all")


@dataclass
class InstanceFirst(Protocol):
    """Instance-first split: set the test rows aside, then hide the unseen labels' columns.

    Each size is a count, such as 10, or a fraction, such as 0.25.

    - `unseen`: how many labels are unseen, or `published` for those that the dataset names. The
      default is L / 4 of the L labels. Under `train=clean` it is at most L / (2c), where an
      instance has c labels on average. It is rounded down, but is at least 2.
    - `unseen_file`, `seen_file`: UTF-8 files with a label on each line. Given both, labels in
      neither take no part, and keep no row out of training.
    - `test`, `val`: the test set's size, and the validation set's among the other rows. A partition
      of that name is used instead. With `val=0`, networks run all their epochs.
    - `train`: the training and validation rows that are kept. `labelled` keeps those with a seen
      label, and `clean` those with no unseen one.
    - `leaks`: whether a label's plurals and other spellings go with it (`avoid`), are drawn by
      themselves (`keep`), or take no part if they would be seen (`drop`).
    - `annotated`: the share of the seen labels' training and validation cells that is known.
    - `shots`: how many training positives of each unseen label are revealed. With `up_to`, a label
      that has fewer gets them all, and is no error.
    """

    unseen: Size | Literal["published"] | None = None
    unseen_file: Path | None = None
    val: Size = 0.2
    test: Size = 0.2
    train: RowRule = "all"
    _: KW_ONLY
    seen_file: Path | None = None
    leaks: Leaks = "avoid"
    annotated: Share = 1.0
    shots: NonNegativeInt = 0
    up_to: bool = False

    def split(self, dataset: Dataset, draw: Draw) -> Split:
        seen, left_out = _labels(self, dataset, draw, self.train)
        split = _instance_first(self, dataset, draw, seen, self.train, left_out)
        if self.shots:
            split = _with_shots(split, dataset, draw, self.shots, self.up_to)
        return replace(split, twins_together=_twins_together(self, dataset))


@dataclass
class LabelFirst(Protocol):
    """Label-first split: every instance with an unseen label is a test instance.

    The parameters are as for `ifs:train=clean`, but partitions play no part, and `shots` must be 0.
    """

    unseen: Size | Literal["published"] | None = None
    unseen_file: Path | None = None
    val: Size = 0.2
    _: KW_ONLY
    seen_file: Path | None = None
    leaks: Leaks = "avoid"
    annotated: Share = 1.0
    shots: NonNegativeInt = 0

    def split(self, dataset: Dataset, draw: Draw) -> Split:
        if self.shots:
            raise InputError(
                "every instance with an unseen label is a test instance, so none can be a shot. "
                f"Under ifs:train=clean,shots={self.shots}, the shots are the only training "
                "instances with an unseen label"
            )
        seen, left_out = _labels(self, dataset, draw, "clean")
        clean = rows_by_rule("clean", dataset.sparse_targets, seen, left_out)
        rest = np.flatnonzero(clean)
        val = _draw_rows(dataset, draw, rest, self.val, "val")
        together = _twins_together(self, dataset)
        split = Split(_without(rest, val), val, ~clean, seen, "clean", left_out, together)
        return replace(split, annotated=draw.share(self.annotated, "annotated"))


def usual_unseen_count(targets: SparseTargets, rule: RowRule) -> int:
    """A quarter of the labels, or fewer where each takes its instances out of training."""
    labels = targets.shape[1]
    per_instance = targets.count(PRESENT) / len(targets)
    share = 1 / max(4, 2 * per_instance) if rule == "clean" else 1 / 4
    return min(max(2, math.floor(labels * share)), labels - 1)


def _instance_first(
    sizes: InstanceFirst | Supervised,
    dataset: Dataset,
    draw: Draw,
    seen: Array,
    rule: RowRule,
    left_out: Array | None = None,
) -> Split:
    test = dataset.rows_in("test")
    given_val = dataset.rows_in("val")
    if len(test) == 0:
        free = _without(np.arange(len(dataset)), given_val)
        test = _draw_rows(dataset, draw, free, sizes.test, "test")
    targets, annotated = dataset.sparse_targets, draw.share(sizes.annotated, "annotated")
    if annotated and rule == "labelled":  # That a row is kept would tell of a hidden positive.
        targets = annotated.of(targets.replaced({ABSENT: IGNORED}), dataset.ids, dataset.labels)
    usable = rows_by_rule(rule, targets, seen, left_out)
    rest = _without(np.flatnonzero(usable), test)
    if len(given_val):
        val = np.intersect1d(rest, given_val)
    else:
        val = _draw_rows(dataset, draw, rest, sizes.val, "val")
    return Split(_without(rest, val), val, test, seen, rule, left_out, annotated=annotated)


def _with_shots(split: Split, dataset: Dataset, draw: Draw, count: int, up_to: bool) -> Split:
    """`clean` took every row with an unseen label out of training, so there the shots come back."""
    pool = split.train
    if split.row_rule == "clean":
        taken = np.concatenate([split.val, split.test, dataset.rows_in("val")])
        pool = _without(np.arange(len(dataset)), taken)
        if dataset.groups is not None and len(dataset.rows_in("val")) == 0:
            pool = pool[~np.isin(dataset.groups[pool], dataset.groups[split.val])]
    shots = draw.positives(dataset, pool, split.unseen, count, "shots")
    found = np.bincount(shots[1], minlength=len(dataset.labels))
    short = np.flatnonzero(split.unseen & (found < count))
    if len(short) and not up_to:
        listed = (f"{dataset.labels[n]} ({found[n]})" for n in sorted(short, key=found.__getitem__))
        raise InputError(
            f"shots={count} is more than the training instances of {some(listed)}. The most that "
            f"this trial allows is shots={found[short].min()}; with up_to=true, such a label gets "
            "all that it has"
        )
    return replace(split, train=np.union1d(split.train, shots[0]), revealed=shots)


def _without(rows: Array, others: Array) -> Array:
    """As `np.setdiff1d`, but with no sorting, which is slow at millions of rows."""
    return rows[np.bincount(others, minlength=rows.max(initial=0) + 1)[rows] == 0]


def _draw_rows(dataset: Dataset, draw: Draw, rows: Array, size: float, part: str) -> Array:
    count = _count(size, len(rows))
    if len(rows) == 0 or count == 0:
        return rows[:0]
    if count >= len(rows):
        raise InputError(
            f"{part}={size} takes all of the {len(rows)} rows that are left, so there is nothing "
            "to train on"
        )
    drawn = draw.rows(rows, dataset.ids if dataset.groups is None else dataset.groups, count, part)
    if len(drawn) == 0:
        remedy = "; val=0 does without" if part == "val" else ""
        raise InputError(
            f"the {part} set takes whole groups, and all {len(rows)} rows are in one group{remedy}"
        )
    return drawn


def _labels(
    choice: InstanceFirst | LabelFirst, dataset: Dataset, draw: Draw, rule: RowRule
) -> tuple[Array, Array]:
    """Masks of the seen labels, and of any that take no part."""
    unseen = ~_seen_labels(choice, dataset, draw, rule)
    seen = ~unseen
    if choice.seen_file is not None:
        if choice.unseen_file is None:
            raise InputError("seen_file= needs unseen_file= too")
        seen = np.isin(dataset.labels, _read_names(choice.seen_file, dataset.labels))
        if both := np.array(dataset.labels)[seen & unseen].tolist():
            raise InputError(f"{choice.seen_file} and {choice.unseen_file} both name {some(both)}")
    if choice.leaks == "drop":
        seen = seen & ~gives_away(dataset.labels, seen, unseen)
    return seen, ~(seen | unseen)


def _seen_labels(
    choice: InstanceFirst | LabelFirst, dataset: Dataset, draw: Draw, rule: RowRule
) -> Array:
    labels = len(dataset.labels)
    if choice.unseen_file is not None:
        if choice.unseen is not None:
            raise InputError("give unseen= or unseen_file=, not both")
        return ~np.isin(dataset.labels, _read_names(choice.unseen_file, dataset.labels))
    if choice.unseen == "published" or (choice.unseen is None and dataset.tested_on):
        if dataset.published_unseen is None:
            raise InputError("the dataset names no published unseen labels: give unseen_file=")
        return ~np.isin(dataset.labels, dataset.published_unseen)
    if choice.unseen is None:
        count = usual_unseen_count(dataset.sparse_targets, rule)
    else:
        count = _count(choice.unseen, labels)
    if not 0 < count < labels:
        raise InputError(
            f"unseen={count} of {labels} labels: at least one must be seen and one unseen"
        )
    order = draw.order(dataset.labels, "labels")
    if _twins_together(choice, dataset):
        return ~first_families(dataset.labels, order, count)
    return np.argsort(order) >= count


def _twins_together(choice: InstanceFirst | LabelFirst, dataset: Dataset) -> bool:
    if choice.leaks != "avoid":
        return False
    return len(np.unique(families(tuple(dataset.labels)))) < len(dataset.labels)


def _count(size: float, total: int) -> int:
    """A count as it is; a fraction rounded to the nearest count, but not to nothing."""
    if isinstance(size, int) or size == 0:
        return int(size)
    return max(1, math.floor(size * total + 0.5))


def _read_names(path: Path, labels: tuple[str, ...]) -> list[str]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read the list of labels {path} as UTF-8 text: {error}") from None
    names = [line if line in labels else line.strip() for line in lines if line.strip()]
    if not names:
        raise InputError(f"{path} names no label")
    if strays := [name for name in names if name not in labels]:
        raise InputError(f"{path}: {unknown('label', strays[0], labels)}")
    return names
