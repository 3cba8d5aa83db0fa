"""Named arrays in .npy, .npz, .mat and HDF5 files, read only when they are indexed."""

import math
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io
import scipy.sparse

from zsbench._utils.errors import InputError
from zsbench.core.arrays import Array, StoredArray
from zsbench.importers.readers.files import check_size, reading, suffix

SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5", ".hdf")

_STREAM_INSTEAD = ". A .npy file, an HDF5 file or a folder of any size is streamed"


@dataclass(frozen=True)
class LazyArray:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[Any], Array]

    def __getitem__(self, index: Any) -> Array:
        return self.read(index)


@dataclass(frozen=True)
class Cells:
    """A MATLAB cell array with an array of numbers for each instance."""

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
    def read(index: Any) -> Array:
        parts = index if isinstance(index, tuple) else (index,)
        return np.asarray(array[(..., *parts[::-1])]).T

    return LazyArray(array.shape[::-1], array.dtype, read)


@contextmanager
def open_arrays(path: Path) -> Iterator[dict[str, StoredArray]]:
    """A file's arrays by name. Nothing is ever unpickled."""
    with reading(path, scipy.io.matlab.MatReadError):
        path.stat()
        if suffix(path) == ".npy":
            yield {"features": _mapped(path)}
        elif suffix(path) == ".npz":
            with zipfile.ZipFile(path) as archive:
                names = [name for name in archive.namelist() if name.endswith(".npy")]
                yield {name[:-4]: _zipped(path, archive, name, len(names)) for name in names}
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
    arrays: dict[str, StoredArray] = {}
    for name, value in scipy.io.loadmat(path).items():
        if scipy.sparse.issparse(value):
            arrays[name] = value.toarray()
        elif not name.startswith("__"):
            numeric = (
                value.dtype == object and value.size and all(np.size(v) > 1 for v in value.flat)
            )
            arrays[name] = Cells(list(value.flat)) if numeric else value
    return arrays


def _hdf5(file: h5py.File) -> dict[str, StoredArray]:
    arrays: dict[str, StoredArray] = {}

    def lazy(entry: h5py.Dataset) -> StoredArray:
        # Opened for each read, since every open entry keeps a cache of its own.
        reference = entry.ref
        array = LazyArray(entry.shape, entry.dtype, lambda index: file[reference][index])
        return transposed(array) if "MATLAB_class" in entry.attrs else array

    def note(name: str, entry: Any) -> None:
        if not isinstance(entry, h5py.Dataset) or not entry.shape or name.startswith("#"):
            return
        kind = entry.attrs.get("MATLAB_class")
        if kind == b"char":
            arrays[name] = _utf16(entry[()].T)
        elif kind != b"cell":
            arrays[name] = lazy(entry)
        elif entry.dtype.hasobject:
            items = [lazy(file[r]) for r in entry[()].flat if isinstance(file[r], h5py.Dataset)]
            text = all(item.dtype == np.uint16 for item in items)
            arrays[name] = _utf16(item[()] for item in items) if text else Cells(items)

    file.visititems(note)
    return arrays


def _utf16(rows: Iterable[Array]) -> Array:
    return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in rows])


def _pickled(what: object) -> InputError:
    return InputError(
        f"{what} holds pickled Python objects, and reading those could run code. Save numbers as "
        "a plain array, names with dtype=str, and sequences of unequal length one to a file"
    )
