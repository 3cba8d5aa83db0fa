"""Small things that all array code shares."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from zsbench._utils.errors import InputError, some

Array = NDArray[Any]

PRESENT, ABSENT, IGNORED = 1, 0, -1


class StoredArray(Protocol):
    """An array, or something that reads parts of one from a file on demand."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, index: Any, /) -> Any: ...


def read_only(values: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """A copy that cannot be written to."""
    array = np.array(values, dtype=dtype)
    array.flags.writeable = False
    return array


def read_only_view(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def real_array(values: ArrayLike, what: str) -> Array:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{what} must be a rectangular array: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{what} must be real numbers, not {array.dtype}")
    return array


def checked_targets(values: ArrayLike) -> Array:
    """An (n, L) int8 matrix of PRESENT, ABSENT and IGNORED."""
    targets = real_array(values, "targets")
    if targets.ndim != 2:
        raise InputError(f"targets must have shape (instances, labels), not {targets.shape}")
    if targets.dtype.kind == "b" or targets.size == 0:
        return targets.astype(np.int8)
    lowest, highest = targets.min(), targets.max()
    whole = targets.dtype.kind != "f" or np.array_equal(targets, np.trunc(targets))
    if not (whole and lowest >= IGNORED and highest <= PRESENT):
        strays = np.setdiff1d(targets, [PRESENT, ABSENT, IGNORED])
        raise InputError(
            f"targets must be 1 (present), 0 (absent) or -1 (ignored), but hold {some(strays)}"
        )
    if lowest == IGNORED and targets.all():
        raise InputError(
            "targets hold -1 and no 0, which is the +1/-1 form. Here -1 means ignored, so every "
            "method would score 100%: write absent labels as 0"
        )
    return targets.astype(np.int8, copy=False)
