"""Where features come from: a matrix, a table, or an entry or a file for each instance."""

import logging
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from zsbench._utils.errors import InputError, some, unknown
from zsbench._utils.files import files_under
from zsbench.core.arrays import Array, StoredArray
from zsbench.core.recipe import StepsAxis
from zsbench.encoders.kinds import is_media
from zsbench.importers.annotations import PART_COLUMNS
from zsbench.importers.readers import containers
from zsbench.importers.readers.archives import as_folder, is_archive
from zsbench.importers.readers.array_choice import (
    ID_KEY,
    choose_array,
    listed,
    matrices_among,
    row_names,
    usual_one,
)
from zsbench.importers.readers.containers import Cells, open_arrays, transposed
from zsbench.importers.readers.files import open_text, reading, suffix
from zsbench.importers.readers.names import match_ids, natural, quoted, without_shared_suffix
from zsbench.importers.readers.table import TableFile

log = logging.getLogger(__name__)

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")

_BLOCK_VALUES = 1 << 22


@dataclass
class FeatureSource:
    """Instances whose features can be read one at a time."""

    path: Path
    count: int
    names: list[str] | None
    """None where rows have only their position."""
    open: Callable[[int], AbstractContextManager[StoredArray]]
    files: list[list[Path]] = field(default_factory=list)
    """Each instance's own file, or its frames, where it has any."""
    columns: list[str] | None = None
    steps: int | None = None
    """Known where all instances are rows of one array."""
    steps_axis: StepsAxis | None = None
    dim: int | None = None
    """With `steps_axis`, what to expect where the arrays' shapes do not tell their axes apart."""
    texts: list[str] | None = None
    """Where the instances are texts, which have no features until they are encoded."""

    @classmethod
    def of_texts(cls, path: Path, texts: Mapping[str, str]) -> "FeatureSource":
        def unencoded(row: int) -> AbstractContextManager[StoredArray]:
            raise InputError(f"{path} holds texts, and no features")

        return cls(path, len(texts), list(texts), unencoded, texts=list(texts.values()))

    @classmethod
    def of_matrix(
        cls,
        path: Path,
        matrix: StoredArray,
        names: list[str] | None,
        lengths: Array | None = None,
        columns: list[str] | None = None,
    ) -> "FeatureSource":
        size = max(1, _BLOCK_VALUES // max(1, int(np.prod(matrix.shape[1:]))))
        block = lru_cache(1)(lambda number: matrix[number * size : (number + 1) * size])

        def row(index: int) -> AbstractContextManager[StoredArray]:
            values = block(index // size)[index % size]
            return nullcontext(values if lengths is None else values[: lengths[index]])

        steps = max(matrix.shape[1:-1], default=1)
        return cls(path, matrix.shape[0], names, row, columns=columns, steps=steps)

    @classmethod
    def of_files(
        cls,
        path: Path,
        instances: Mapping[str, list[Path]],
        key: str | None,
        wanted: Sequence[str] = (),
    ) -> "FeatureSource":
        files = list(map(_features_among, instances.values()))

        def open_instance(index: int) -> AbstractContextManager[StoredArray]:
            own = files[index]
            return _open_file(own[0], key) if len(own) == 1 else nullcontext(_frames(own, key))

        return cls(
            path, len(files), without_shared_suffix(wanted, list(instances)), open_instance, files
        )

    def only(self, ids: Sequence[str]) -> "FeatureSource":
        """The files of some ids, from a folder that is known to hold others too."""
        return self._take(sorted(match_ids(ids, self.names or []).values()))

    def without(self, ids: Sequence[str]) -> "FeatureSource":
        """All but some ids, which are known to be unwanted."""
        unwanted = set(match_ids(ids, self.names or []).values())
        return self._take([row for row in range(self.count) if row not in unwanted])

    def _take(self, rows: list[int]) -> "FeatureSource":
        return replace(
            self,
            count=len(rows),
            names=[(self.names or [])[row] for row in rows],
            open=lambda index: self.open(rows[index]),
            files=[self.files[row] for row in rows] if self.files else [],
        )


@contextmanager
def open_source(
    path: Path, key: str | None = None, wanted: Sequence[str] = (), ids: list[str] | None = None
) -> Iterator[FeatureSource]:
    """The features at a path. `wanted` helps to tell layouts apart, and `ids` names bare rows."""
    if not path.exists():
        raise InputError(f"there is no file or folder at {path}")
    if path.is_dir() or is_archive(path):
        with as_folder([path]) as folder:
            yield _folder(path, folder, key, wanted)
    elif is_media(path):
        yield FeatureSource.of_files(path, {path.stem: [path]}, key, wanted)
    elif suffix(path) in TEXT_SUFFIXES:
        yield _named(_table(path), ids)
    elif suffix(path) in containers.SUFFIXES:
        with open_arrays(path) as arrays:
            yield _named(_container(path, arrays, key, wanted, len(ids or wanted)), ids)
    else:
        kinds = ", ".join(containers.SUFFIXES + TEXT_SUFFIXES)
        raise InputError(f"cannot read features from {path}: give a folder, or one of {kinds}")


def text_source(path: Path, column: str) -> FeatureSource:
    """The texts in a table's column. An id may repeat with its text, once for each label."""
    if suffix(path) not in TEXT_SUFFIXES or path.is_dir():
        raise InputError(f"texts are read from a CSV table with an `id` column, not from {path}")
    table = TableFile(path, "id")
    key, column = table.require("id"), table.require(column.casefold())
    cells = table.read([column], filled=[key]).texts
    texts: dict[str, str] = {}
    for name, text in zip(cells[key], cells[column], strict=True):
        if texts.setdefault(name, text) != text:
            raise InputError(f"{path} has two different texts for id {name!r}")
    if empty := [name for name, text in texts.items() if not text]:
        if len(empty) == len(texts):
            raise InputError(f"{path} has no text under {column!r}")
        log.warning("%s: %d texts are empty: %s", path, len(empty), quoted(empty))
    return FeatureSource.of_texts(path, texts)


def _named(source: FeatureSource, ids: list[str] | None) -> FeatureSource:
    if ids is not None:
        if len(ids) != source.count:
            raise InputError(
                f"--ids lists {len(ids):,} ids, but {source.path} has {source.count:,} rows"
            )
        source.names = ids
    return source


def _table(path: Path) -> FeatureSource:
    table = TableFile(path, "id")
    if table.find("id") is None and (matrix := _bare_numbers(table)) is not None:
        first, rest = matrix[:, 0], matrix[:, 1:]
        if len(set(first)) == len(first) > 2 and not (first % 1).any() and (rest % 1).any():
            raise InputError(
                f"{path}: the first column looks like ids: add a header that says `id`"
            )
        return FeatureSource.of_matrix(path, matrix, None)
    key = table.require("id")
    reserved = [table.find(name) for name in (*PART_COLUMNS, "group", "label", "labels")]
    others = [column for column in table.columns if column not in (key, *reserved)]
    if others and all(map(table.holds_text, others)):
        raise InputError(
            f"{path} has no column of numbers among {some(table.columns, 8)}. If the instances are "
            "texts, name their column with --text-column"
        )
    columns = table.numeric_columns(key, *reserved)
    rows = table.read(numbers=columns, dtype=np.float32, filled=[key])
    return FeatureSource.of_matrix(path, rows.numbers, rows.texts[key], columns=columns)


def _bare_numbers(table: TableFile) -> Array | None:
    """The matrix of a file with no header, whose numbers may be separated by spaces."""
    if len(table.columns) == 1 and re.match(r"[-+.\d]\S*\s+[-+.\d]", table.columns[0]):
        with reading(table.path), open_text(table.path) as file:
            return np.loadtxt(file, np.float32, ndmin=2)
    if table.has_header or table.holds_text(table.columns[0]):
        return None
    return table.read(numbers=table.columns, dtype=np.float32).numbers


def _container(
    path: Path, arrays: dict[str, StoredArray], key: str | None, wanted: Sequence[str], count: int
) -> FeatureSource:
    if key and key not in {name.rpartition("/")[2] for name in arrays} | set(arrays):
        raise InputError(f"{path}: {unknown('array', key, arrays)}")
    matrices = matrices_among(arrays)
    if not matrices:
        raise InputError(f"{path} holds no array of real numbers")
    name = key if key in arrays else None if key else usual_one(matrices)
    entries: dict[str, dict[str, StoredArray]] = {}
    for entry, array in arrays.items():
        outer, _, inner = entry.partition("/")
        entries.setdefault(outer, {})[inner or outer] = array
    if len(entries) == 1 and len(arrays) > 1:  # One group that holds an entry for each id.
        entries = {e: {e: array} for group in entries.values() for e, array in group.items()}
    names = without_shared_suffix(wanted, list(entries))
    if name is not None and (key or not match_ids(wanted, names)):
        return _matrix(path, arrays, name, wanted, count)
    if not (match_ids(wanted, names) if wanted else not any(map(ID_KEY.fullmatch, arrays))):
        raise InputError(
            f"{path} holds {listed(arrays)}. None is named after an id, so say which has the "
            "features, as a row for each instance, with --feature-key"
        )
    groups = list(entries.values())
    return FeatureSource(
        path, len(names), names, lambda i: nullcontext(choose_array(groups[i], key, path))
    )


def _matrix(
    path: Path, arrays: dict[str, StoredArray], name: str, wanted: Sequence[str], count: int
) -> FeatureSource:
    matrix = arrays[name]
    if isinstance(matrix, Cells):
        cells, names = matrix.items, row_names(path, arrays, matrix.shape, wanted)
        return FeatureSource(path, len(cells), names, lambda row: nullcontext(cells[row]))
    if len(matrix.shape) == 1 and not wanted:
        matrix = matrix[()][None]
    if len(matrix.shape) < 2:
        raise InputError(f"{path}: features need a row for each instance, not shape {matrix.shape}")
    names = row_names(path, arrays, matrix.shape, wanted)
    rows = len(names) if names else count
    if len(matrix.shape) == 2 and matrix.shape[0] != rows == matrix.shape[1]:
        log.warning(
            "%s: read with a column for each instance, as its shape is %s", path, matrix.shape
        )
        matrix = transposed(matrix)
    lengths = None
    if "lengths" in arrays and len(matrix.shape) > 2:
        lengths = np.ravel(arrays["lengths"][()]).astype(int)
        if len(lengths) != matrix.shape[0] or lengths.min() < 1 or lengths.max() > matrix.shape[1]:
            raise InputError(f"{path}: lengths must give each row 1 to {matrix.shape[1]} steps")
    return FeatureSource.of_matrix(path, matrix, names, lengths)


def _folder(path: Path, folder: Path, key: str | None, wanted: Sequence[str]) -> FeatureSource:
    kinds = containers.SUFFIXES + TEXT_SUFFIXES
    found = [file for file in files_under(folder) if suffix(file) in kinds or is_media(file)]
    if any(map(is_media, found)):
        found = _features_among(found)
    by_parent: dict[Path, list[Path]] = {}
    for file in found:
        by_parent.setdefault(file.parent, []).append(file)
    known = set(wanted)
    instances: dict[str, list[Path]] = {}
    for parent, files in by_parent.items():
        if parent != folder and _holds_frames(parent, files, known):
            frames = sorted(files, key=lambda file: natural(file.name))
            instances[parent.relative_to(folder).as_posix()] = frames
            continue
        for file in _features_among(files):
            name = file.relative_to(folder).with_suffix("").as_posix()
            if name in instances:
                raise InputError(f"{instances[name][0]} and {file} are both for id {name!r}")
            instances[name] = [file]
    if not instances:
        raise InputError(f"{path} holds no features ({', '.join(kinds)}), pictures or videos")
    return FeatureSource.of_files(path, instances, key, wanted)


def _features_among(files: list[Path]) -> list[Path]:
    """Text files beside arrays or pictures are notes or annotations."""
    return [file for file in files if suffix(file) not in TEXT_SUFFIXES] or files


def _holds_frames(folder: Path, files: list[Path], ids: Collection[str]) -> bool:
    numbered = re.compile(re.escape(folder.name) + r"-\d{6}")
    if any(file.stem in ids for file in files if file.stem != folder.name):
        return False
    return folder.name in ids or all(numbered.fullmatch(file.stem) for file in files)


@contextmanager
def _open_file(path: Path, key: str | None) -> Iterator[StoredArray]:
    if suffix(path) in containers.SUFFIXES:
        with open_arrays(path) as arrays:
            yield choose_array(arrays, None if suffix(path) == ".npy" else key, path)
    else:
        yield _text_numbers(path)


def _text_numbers(path: Path) -> Array:
    with reading(path), open_text(path) as file:
        text = file.read()
        if text.strip() and not re.search("[,;]", text):
            return np.loadtxt(text.splitlines(), np.float32, ndmin=2)
    table = TableFile(path)
    return table.read(numbers=sorted(table.columns, key=natural), dtype=np.float32).numbers


def _frames(files: list[Path], key: str | None) -> StoredArray:
    """A sequence with a file for each step."""

    def vector(file: Path) -> Array:
        with _open_file(file, key) as array:
            values = np.squeeze(array[()])
        if values.ndim != 1:
            raise InputError(f"{file} is one of several frames, so it must hold one vector")
        return values

    first = vector(files[0])

    def read(index: tuple[slice, ...]) -> Array:
        vectors = {file: vector(file) for file in files[index[0]]}
        if odd := [file for file, values in vectors.items() if len(values) != len(first)]:
            raise InputError(f"{odd[0]} does not have the {len(first)} values of {files[0].name}")
        return np.stack(list(vectors.values()))

    return containers.LazyArray((len(files), len(first)), first.dtype, read)
