"""Named arrays in files of numpy, SciPy, MATLAB, HDF5 and torch, read when they are indexed."""

import io
import math
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy  # It imports its slow subpackages when they are first used.

from zsbench._utils.errors import InputError, some, unknown
from zsbench.core.arrays import Array, StoredArray
from zsbench.importers.io.files import check_size, open_bytes, reading, suffix
from zsbench.importers.io.names import match_ids, quoted

_TORCH = (".pt", ".pth", ".safetensors")
SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5", ".hdf", ".mtx", *_TORCH)

_STREAM_INSTEAD = ". A .npy file, an HDF5 file or a folder of any size is streamed"

USUAL_KEYS = ("features", "feature", "feats", "feat", "x", "data", "embeddings", "embedding")
ID_KEY = re.compile(r"(.*[_/])?(ids?|names?|filenames|files|paths|keys)", re.IGNORECASE)
_NOT_ID_KEY = re.compile(r"label|class|column|feature_?names", re.IGNORECASE)


@dataclass(frozen=True)
class LazyArray:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[Any], Array]

    def __getitem__(self, index: Any) -> Array:
        return self.read(index)


@dataclass(frozen=True)
class Cells:
    """An array of numbers for each instance, as in a MATLAB cell array."""

    items: list[StoredArray]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.items),)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.items[0].dtype

    def __getitem__(self, index: Any) -> Any:
        return self.items[index]


def transposed(array: StoredArray) -> StoredArray:
    if isinstance(array, SparseRows):
        return SparseRows(array.matrix.T)

    def read(index: Any) -> Array:
        parts = index if isinstance(index, tuple) else (index,)
        return np.asarray(array[(..., *parts[::-1])]).T

    return LazyArray(array.shape[::-1], array.dtype, read)


class SparseRows:
    """A matrix of SciPy's, whose rows are made dense as they are read."""

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix.tocsr()
        self.matrix.check_format()  # Indices from a damaged file would crash the process.
        self.shape, self.dtype = matrix.shape, matrix.dtype

    def __getitem__(self, index: Any) -> Array:
        whole = isinstance(index, tuple) and not index
        return (self.matrix if whole else self.matrix[index]).toarray()


@contextmanager
def open_arrays(path: Path) -> Iterator[dict[str, StoredArray]]:
    """A file's arrays by name. No code in the file is ever run."""
    with reading(path, scipy.io.matlab.MatReadError):
        path.stat()
        if suffix(path) == ".npy":
            yield {"features": _mapped(path)}
        elif suffix(path) == ".npz":
            with zipfile.ZipFile(path) as archive:
                names = [name for name in archive.namelist() if name.endswith(".npy")]
                if {"format.npy", "shape.npy", "data.npy"} <= set(names):
                    yield {"features": SparseRows(scipy.sparse.load_npz(path))}
                else:
                    yield {name[:-4]: _zipped(path, archive, name, len(names)) for name in names}
        elif suffix(path) == ".mtx":
            with open_bytes(path) as stream:
                yield _nested("features", scipy.io.mmread(io.BytesIO(stream.read())))
        elif suffix(path) in _TORCH:
            from zsbench.training.tensor_files import read_tensors  # It imports torch.

            check_size(path, path.stat().st_size, _STREAM_INSTEAD)
            content = read_tensors(path)
            yield _nested("" if isinstance(content, dict) else "features", content)
        elif suffix(path) == ".mat" and not h5py.is_hdf5(path):
            yield _matlab(path)
        else:
            with h5py.File(path, "r") as file:
                yield _hdf5(file)


def texts_of(array: StoredArray) -> list[str]:
    """Names from strings, whole numbers or MATLAB's cells."""

    def text(value: Any) -> str:
        while isinstance(value, np.ndarray):
            value = value.item() if value.size else ""
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        return (value.decode() if isinstance(value, bytes) else str(value)).strip()

    return [text(value) for value in np.asarray(array[()]).ravel().tolist()]


def _mapped(path: Path) -> StoredArray:
    # A map for each read, since pages that a lasting one has touched count as memory in use.
    open_map = partial(np.lib.format.open_memmap, path, "r")
    try:
        whole = open_map()
    except ValueError as error:
        if "Python objects" not in str(error):
            raise
        raise _pickled(path) from None
    return LazyArray(whole.shape, whole.dtype, lambda index: np.array(open_map()[index]))


def _zipped(path: Path, archive: zipfile.ZipFile, name: str, members: int) -> StoredArray:
    with archive.open(name) as file:
        if np.lib.format.read_magic(file) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(file)

    def load() -> Array:
        if dtype.hasobject:
            raise _pickled(f"{name[:-4]} in {path}")
        check_size(f"{name[:-4]} in {path}", math.prod(shape) * dtype.itemsize, _STREAM_INSTEAD)
        with archive.open(name) as file:
            return np.lib.format.read_array(file, allow_pickle=False)

    # A matrix is read many times, but an entry for each instance must not all stay in memory.
    whole = cache(load) if members < 16 else load
    return LazyArray(shape, dtype, lambda index: whole()[index])


def _matlab(path: Path) -> dict[str, StoredArray]:
    values = sum(math.prod(shape) for _, shape, _ in scipy.io.whosmat(path))
    check_size(path, max(path.stat().st_size, 4 * values), ". Save it with -v7.3 to stream it")
    content = scipy.io.loadmat(path)
    return _nested("", {name: own for name, own in content.items() if not name.startswith("__")})


def _nested(name: str, value: Any) -> dict[str, StoredArray]:
    """The arrays in a value. Those of a mapping or of a MATLAB struct go by `outer/inner`."""
    if fields := getattr(getattr(value, "dtype", None), "names", None):
        value = {
            field: value[field].item() if value.size == 1 else value[field] for field in fields
        }
    if isinstance(value, list | tuple) and value and all(isinstance(v, dict) for v in value):
        value = {key: [record.get(key) for record in value] for key in value[0]}
    if isinstance(value, dict):
        inner = (_nested(f"{name}/{key}".lstrip("/"), own) for key, own in value.items())
        return {key: array for arrays in inner for key, array in arrays.items()}
    if scipy.sparse.issparse(value):
        return {name: SparseRows(value)}
    if isinstance(value, list | tuple):
        if value and all(isinstance(item, np.ndarray) and item.size > 1 for item in value):
            return {name: Cells(list(value))}
        value = np.array(value)
    if not isinstance(value, np.ndarray):
        return {}
    if value.dtype == object and value.size and all(np.size(item) > 1 for item in value.flat):
        return {name: Cells(list(value.flat))}
    return {name: value}


def _hdf5(file: h5py.File) -> dict[str, StoredArray]:
    arrays: dict[str, StoredArray] = {}

    def lazy(entry: h5py.Dataset) -> StoredArray:
        # Opened for each read, since every open entry keeps a cache of its own.
        reference = entry.ref
        array = LazyArray(entry.shape, entry.dtype, lambda index: file[reference][index])
        return transposed(array) if "MATLAB_class" in entry.attrs else array

    def note(name: str, entry: Any) -> None:
        if isinstance(entry, h5py.Group) and (sparse := _sparse_group(entry)) is not None:
            arrays[name] = SparseRows(sparse)
        if isinstance(arrays.get(name.rpartition("/")[0]), SparseRows):
            return
        if not isinstance(entry, h5py.Dataset) or not entry.shape or name.startswith("#"):
            return
        kind = entry.attrs.get("MATLAB_class")
        if kind == b"char":
            arrays[name] = _utf16(entry[()].T)
        elif kind != b"cell" and h5py.check_ref_dtype(entry.dtype) is None:
            arrays[name] = lazy(entry)
        elif entry.dtype.hasobject:
            items = [lazy(file[r]) for r in entry[()].flat if isinstance(file[r], h5py.Dataset)]
            text = all(item.dtype == np.uint16 for item in items)
            arrays[name] = _utf16(item[()] for item in items) if text else Cells(items)

    file.visititems(note)
    return arrays


def _sparse_group(group: h5py.Group) -> Any:
    """A sparse matrix as MATLAB or AnnData saves it, or None."""
    if "MATLAB_sparse" in group.attrs and "jc" in group:
        parts: list[Any] = [
            group[name][()] if name in group else [] for name in ("data", "ir", "jc")
        ]
        shape = (int(group.attrs["MATLAB_sparse"]), len(parts[2]) - 1)
        by_row = False
    elif {"data", "indices", "indptr"} <= set(group):
        parts = [group[name][()] for name in ("data", "indices", "indptr")]
        stated = group.attrs.get("shape", group.get("shape"))
        if stated is None:
            raise ValueError(f"the sparse matrix {group.name} does not state its shape")
        shape = (int(stated[0]), int(stated[1]))
        by_row = "csc" not in str(dict(group.attrs)) and len(parts[2]) == shape[0] + 1
    else:
        return None
    form = scipy.sparse.csr_array if by_row else scipy.sparse.csc_array
    matrix = form((parts[0], *(np.asarray(own, np.int64) for own in parts[1:])), shape)
    matrix.check_format()
    return matrix


def _utf16(rows: Iterable[Array]) -> Array:
    return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in rows])


def _pickled(what: object) -> InputError:
    return InputError(
        f"{what} holds pickled Python objects, and reading those could run code. Save numbers as "
        "a plain array, names with dtype=str, and sequences of unequal length one to a file"
    )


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
    if len(usable) > 1:
        usable = [max(usable, key=lambda e: (len(match_ids(wanted, lists[e])), e == "ids"))]
    return lists[usable[0]] if usable else None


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
