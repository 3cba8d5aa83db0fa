"""Named arrays in files of numpy, SciPy, MATLAB, HDF5 and torch, read when they are indexed."""

import io
import math
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io
import scipy.sparse

from zsbench._utils.errors import InputError
from zsbench.core.arrays import Array, StoredArray
from zsbench.importers.readers.files import check_size, open_bytes, reading, suffix
from zsbench.importers.readers.lazy import Cells, LazyArray, SparseRows, transposed

_TORCH = (".pt", ".pth", ".safetensors")
SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5", ".hdf", ".mtx", *_TORCH)

_STREAM_INSTEAD = ". A .npy file, an HDF5 file or a folder of any size is streamed"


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
