"""Which of a file's arrays holds the features, and which their ids."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from zsbench._utils.errors import InputError, some, unknown
from zsbench.core.arrays import StoredArray
from zsbench.importers.readers.containers import texts_of
from zsbench.importers.readers.lazy import Cells
from zsbench.importers.readers.names import match_ids, quoted

USUAL_KEYS = ("features", "feature", "feats", "feat", "x", "data", "embeddings", "embedding")
ID_KEY = re.compile(r"(.*[_/])?(ids?|names?|filenames|files|paths|keys)", re.IGNORECASE)
_NOT_ID_KEY = re.compile(r"label|class|column|feature_?names", re.IGNORECASE)


def row_names(
    path: Path, arrays: dict[str, StoredArray], shape: tuple[int, ...], wanted: Sequence[str]
) -> list[str] | None:
    """The list beside a matrix that names its instances: of several, the one that fits best."""
    sizes = shape if len(shape) == 2 else shape[:1]
    # Objects may be pickled, so they are tried only where no name says that it holds ids.
    kinds = "US" if any(map(ID_KEY.fullmatch, arrays)) else "USO"
    lists = {
        entry: texts_of(array)
        for entry, array in arrays.items()
        if (ID_KEY.fullmatch(entry) or array.dtype.kind in kinds)
        and not _NOT_ID_KEY.search(entry)
        and np.prod(array.shape) == max(array.shape, default=0) in sizes
    }
    usable = [
        e for e, texts in lists.items() if ID_KEY.fullmatch(e) or len(set(texts)) == len(texts)
    ]
    if not usable and (misfit := next((e for e in arrays if e.lower() in ("id", "ids")), None)):
        raise InputError(f"{path}: {misfit} does not have an id for each row: {listed(arrays)}")
    best = max(usable, key=lambda e: (len(match_ids(wanted, lists[e])), e == "ids"), default=None)
    return None if best is None else lists[best]


def matrices_among(arrays: Mapping[str, StoredArray]) -> list[str]:
    """The numeric arrays with the most axes, not counting MATLAB's axes of length 1."""
    numeric = {
        n: a for n, a in arrays.items() if a.dtype.kind in "biuf" and not ID_KEY.fullmatch(n)
    }
    wide = [
        name
        for name, array in numeric.items()
        if isinstance(array, Cells) or sum(size > 1 for size in array.shape) > 1
    ]
    return (
        wide or [name for name, array in numeric.items() if len(array.shape) > 1] or list(numeric)
    )


def usual_one(names: Sequence[str]) -> str | None:
    usual = [name for name in names if name.lower() in USUAL_KEYS] or names
    return usual[0] if len(usual) == 1 else None


def choose_array(arrays: Mapping[str, StoredArray], key: str | None, path: Path) -> StoredArray:
    """The array with one instance's features, among others such as timestamps."""
    if key is not None and key not in arrays:
        raise InputError(f"{path}: {unknown('array', key, arrays)}")
    name = key or usual_one(
        [n for n in arrays if n.lower() in USUAL_KEYS] or matrices_among(arrays)
    )
    if name is None and len(arrays) != 1:
        raise InputError(f"{path} holds {listed(arrays)}: choose one with --feature-key")
    return arrays[name or next(iter(arrays))]


def listed(arrays: Mapping[str, StoredArray]) -> str:
    return (
        some((f"{quoted([name])} {array.shape}" for name, array in arrays.items()), 8) or "nothing"
    )
