"""The instances that a user gives, in files or in memory, as sources of features."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np

from zsbench._utils.errors import InputError, unknown
from zsbench._utils.files import AnyPath, expanded
from zsbench.core.arrays import StoredArray, real_array
from zsbench.core.dataset import Dataset, Recipe, StepsAxis
from zsbench.core.instances import Instances
from zsbench.core.task import Precision
from zsbench.importers.features import (
    FeatureOptions,
    side_by_side,
)
from zsbench.importers.io.files import is_archive, open_text, reading, suffix
from zsbench.importers.io.names import match_labels, natural_order
from zsbench.importers.sources.folders import (
    distinct,
    files_source,
    numbered_frames_joined,
    own_files,
    spellings,
    warn_of_unused,
)
from zsbench.importers.sources.opening import open_source
from zsbench.importers.sources.source import FeatureSource, is_media_file
from zsbench.importers.sources.tables import TableColumns, is_table, text_source
from zsbench.models.form import InputForm

IN_MEMORY = Path("the instances")

Opener = AbstractContextManager[FeatureSource]


def as_path(path: AnyPath | None) -> Path | None:
    return None if path is None else expanded(path)


def as_texts(texts: str | Iterable[str] | None) -> list[str]:
    if texts is None:
        return []
    return [texts] if isinstance(texts, str) else list(map(str, texts))


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """The instances that a user gives, and how they are to be read."""

    paths: Sequence[Path] = ()
    texts: Sequence[str] = ()
    held: Any = None
    """A frame, a list of arrays, or `Instances`, whose features are in the dataset's order."""
    features: FeatureOptions
    ids: list[str] | None = None
    id_column: str | None = None
    one_each: bool = False
    """Whether each file of features is one instance."""
    join: bool = False
    media_only: bool = False
    """Whether a folder's files of features are left out."""

    def __post_init__(self) -> None:
        if not (self.paths or self.texts or self.held is not None):
            raise InputError("give a frame, an array, files, folders or texts (--text) to label")
        if self.held is not None and (self.texts or self.ids or self.join):
            raise InputError("`text`, `ids` and `join` do not go with instances in memory")
        if missing := [path for path in self.paths if not os.path.exists(path)]:  # noqa: PTH110
            raise InputError(f"there is no file or folder at {missing[0]}. Give a text with text=")
        if self.features.fps is not None and self.features.fps <= 0:
            raise InputError("fps must be greater than 0")
        if self.features.regions is not None and self.features.regions < 2:
            raise InputError("regions must be 2 or more")
        for name, allowed in [("precision", Precision), ("steps_axis", StepsAxis)]:
            if (value := getattr(self.features, name)) not in (None, *get_args(allowed)):
                raise unknown(name, str(value), get_args(allowed))


def sort_inputs(
    given: Any, are_texts: Callable[[list[str]], bool]
) -> tuple[list[Path], list[str], Any]:
    """What a caller gives, as the paths, the texts and what is held in `Inputs`."""
    if isinstance(given, Dataset):
        return [], [], given.instances
    if isinstance(given, Instances) or hasattr(given, "columns"):
        return [], [], given
    is_several = np.iterable(given) and not isinstance(given, str)
    items = list(given) if is_several else [given]
    if all(isinstance(item, str) for item in items) and are_texts(items):
        return [], items, None
    if all(isinstance(item, str | os.PathLike) for item in items):
        return list(dict.fromkeys(map(expanded, items))), [], None
    return [], [], items


def openers_of(inputs: Inputs, options: FeatureOptions, recipe: Recipe, steps: int) -> list[Opener]:
    """For a model of that many steps, whose features were made by that recipe."""
    openers: list[Opener] = []
    if inputs.texts:
        typed = {f"text {number}": text for number, text in enumerate(inputs.texts, 1)}
        openers.append(nullcontext(FeatureSource.of_texts(Path("--text"), typed)))
    paths = list(inputs.paths)
    columns = TableColumns(inputs.id_column or recipe.id_column, numbered=True)
    if column := options.text_column:
        of_texts = [path for path in paths if path.is_dir() or is_table(path)]
        openers += (nullcontext(_texts(path, column, columns)) for path in of_texts)
        paths = [path for path in paths if path not in of_texts]
    singles = [
        path for path in paths if path.is_file() and (inputs.one_each or is_media_file(path))
    ]
    others = [path for path in paths if path not in singles]
    if inputs.ids is not None and (singles or (len(others) != 1 and not inputs.join)):
        raise InputError("--ids names the rows of one file")
    # The key that was used in training is for files that hold one instance each.
    key, own_key = options.feature_key, options.feature_key or recipe.feature_key
    if singles:
        instances = dict(zip(_names_of(singles), ([path] for path in singles), strict=True))
        openers.append(nullcontext(files_source(singles[0], instances, own_key)))
    for path in others:
        by_instance = path.is_dir() or (is_table(path) and not recipe.columns)
        opener = open_source(path, own_key if by_instance else key, (), inputs.ids, columns)
        is_folder = path.is_dir() or is_archive(path)
        openers.append(_of_folder(opener, inputs, steps) if is_folder else opener)
    return [_joined(openers, options)] if inputs.join else openers


def ids_of(source: FeatureSource, row: int, among_others: bool) -> list[str]:
    """What an instance may be called, shortest first. Two inputs may have the same names."""
    name = source.names[row] if source.names else str(row)
    if not among_others:
        return [name]
    in_full = spellings(f"{source.path}:{name}")
    return [name, *in_full] if source.names else in_full


def _names_of(files: Sequence[Path]) -> list[str]:
    return distinct([spellings(str(file)) for file in files])


@contextmanager
def _of_folder(opener: Opener, inputs: Inputs, steps: int) -> Iterator[FeatureSource]:
    with opener as source:
        if inputs.media_only:
            source = source.keeping(
                {row for row, (file,) in enumerate(source.files) if is_media_file(file)},
                "are no pictures or videos",
            )
        elif steps > 1 and source.files:
            source = numbered_frames_joined(source)
        yield source


@contextmanager
def _joined(openers: list[Opener], options: FeatureOptions) -> Iterator[FeatureSource]:
    with ExitStack() as opened:
        sources = list(map(opened.enter_context, openers))
        joined = side_by_side(sources, options)
        if any(source.count != joined.count for source in sources):
            raise InputError("under --join, each input must have the same ids")
        yield joined


def _texts(path: Path, column: str, columns: TableColumns) -> FeatureSource:
    """A table's column, or the whole of each .txt file."""
    if is_table(path) and suffix(path) != ".txt":
        return text_source(path, column, columns)
    files = (
        [file for file in own_files(path) if suffix(file) == ".txt"] if path.is_dir() else [path]
    )
    if path.is_dir():
        warn_of_unused(path, path, files)
    texts = {}
    for name, file in zip(_names_of(files), files, strict=True):
        with reading(file), open_text(file) as content:
            texts[name] = content.read().strip()
    return FeatureSource.of_texts(path, texts)


def source_of_instances(instances: Instances, trained: list[str] | None) -> FeatureSource:
    """So that they are cut into segments as files are."""

    def open_row(row: int) -> AbstractContextManager[StoredArray]:
        _, x, (length,) = next(instances.take(row).batches(1))
        return nullcontext(x[0, :length])

    in_order = trained and [trained[place] for place in natural_order(trained)]
    columns = list(instances.columns) if instances.columns else in_order
    return FeatureSource(
        IN_MEMORY, len(instances), instances.ids.tolist(), open_row, columns=columns
    )


def source_of_arrays(inputs: Inputs, form: InputForm) -> FeatureSource:
    """As in a file, a vector is one instance, and so is a matrix to a model of sequences."""
    arrays = [real_array(item, "features") for item in inputs.held]
    is_sequence = form.is_of_sequences and arrays[0].ndim == 1
    if arrays[0].ndim == 0 or is_sequence or inputs.one_each:
        arrays = [real_array(inputs.held, "features")]
    names = list(map(str, range(len(arrays))))
    return FeatureSource(IN_MEMORY, len(arrays), names, lambda row: nullcontext(arrays[row]))


def source_of_frame(inputs: Inputs, form: InputForm) -> FeatureSource:
    frame, recipe = inputs.held, form.recipe
    by_name = {str(column).casefold(): column for column in frame.columns}
    keys = (inputs.id_column or recipe.id_column or "id").casefold(), "id"
    if inputs.id_column and keys[0] not in by_name:
        raise unknown("column", inputs.id_column, map(str, frame.columns))
    if key := next((by_name[name] for name in keys if name in by_name), None):
        frame = frame.set_index(key)
    ids = list(map(str, frame.index))
    if text := inputs.features.text_column or recipe.text_column:
        if text.casefold() not in by_name:
            raise unknown("column of texts", text, map(str, frame.columns))
        texts = frame[by_name[text.casefold()]].fillna("").astype(str).str.strip().tolist()
        return dataclasses.replace(
            FeatureSource.of_texts(IN_MEMORY, {}), count=len(ids), names=ids, texts=texts
        )
    if wanted := match_labels(recipe.columns or [], list(map(str, frame.columns))):
        frame = frame.iloc[:, sorted(wanted.values())]
    vectors = [c for c in frame.columns if len(frame) and np.ndim(frame[c].iloc[0])]
    if len(vectors) == 1:
        cells = [real_array(list(cell), "features") for cell in frame[vectors[0]]]
        return FeatureSource(IN_MEMORY, len(ids), ids, lambda row: nullcontext(cells[row]))
    instances = Instances(frame)
    columns = list(instances.columns) if instances.columns else None
    return FeatureSource.of_matrix(IN_MEMORY, instances.pooled, ids, columns=columns)
