"""New instances, from files or from memory, in the form that a method takes."""

import dataclasses
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self, get_args

import numpy as np
from pydantic import BaseModel, PositiveInt

from zsbench._utils.errors import InputError, unknown
from zsbench._utils.escaping import readable
from zsbench._utils.files import AnyPath, cache_folder, expanded
from zsbench.core.arrays import StoredArray, real_array
from zsbench.core.dataset import Dataset, Recipe, StepsAxis
from zsbench.core.instances import Axis, Instances, ViewsRead, through_view
from zsbench.core.sources import Sources
from zsbench.core.task import Precision
from zsbench.data.file import DatasetFile
from zsbench.data.hdf5 import is_dataset_file
from zsbench.encoders.kinds import DEFAULT_FPS, is_timed
from zsbench.encoders.names import Spelling, meaning_in, refuse_stored_code, same_space
from zsbench.importers.features import (
    FeatureOptions,
    holds_media,
    same_weights,
    side_by_side,
    stage,
)
from zsbench.importers.io.files import is_archive, open_text, reading, suffix
from zsbench.importers.io.names import match_labels, natural_order, quoted, unmatched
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
from zsbench.importers.staging import Staging

log = logging.getLogger(__name__)

IN_MEMORY = Path("the instances")

Opener = AbstractContextManager[FeatureSource]


def as_path(path: AnyPath | None) -> Path | None:
    return None if path is None else expanded(path)


def as_texts(texts: str | Iterable[str] | None) -> list[str]:
    if texts is None:
        return []
    return [texts] if isinstance(texts, str) else list(map(str, texts))


class ViewRecord(BaseModel):
    space: str | None = None
    axis: Axis = "time"
    grid: tuple[int, int] | None = None

    @classmethod
    def of(cls, view: Instances) -> Self:
        return cls(space=view.space, axis=view.axis, grid=view.grid)


class InputForm(ViewRecord):
    """The features that a method takes, and how they are made."""

    steps: PositiveInt
    dim: PositiveInt
    recipe: Recipe
    view: str | None = None
    """The view that stood in place of the features."""
    views: dict[str, ViewRecord] = {}
    """The further views that the method was given."""

    @property
    def made_by(self) -> str | None:
        """The backbone of the features."""
        return self.space if self.view else self.recipe.backbone or self.space

    def regions(self) -> tuple[str, ViewRecord] | None:
        """The view that was `Instances.regions`, under its name."""
        own = [
            (n, v) for n, v in self.views.items() if v.axis == "regions" and v.space == self.space
        ]
        return min(own, key=lambda pair: (pair[0] != "regions", pair[0]), default=None)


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


class Timing(NamedTuple):
    """An instance's steps before they were averaged into segments, and their rate if known."""

    steps: int
    fps: float | None


@contextmanager
def read_instances(inputs: Inputs, form: InputForm) -> Iterator[tuple[Instances, list[Timing]]]:
    """The instances can be read until the block ends."""
    held, options = inputs.held, inputs.features
    first = inputs.paths[0] if len(inputs.paths) == 1 and inputs.paths[0].is_file() else None
    columns, sources = form.recipe.columns, None
    if first and not inputs.texts and is_dataset_file(first):
        dataset = DatasetFile(first).load()
        held, columns = dataset.instances, (dataset.recipe and dataset.recipe.columns) or columns
        _check_weights(dataset.recipe, form, first)
        if form.view and form.view not in held.views:
            raise InputError(f"the model reads the view {form.view}, which {first} lacks")
    if isinstance(held, Instances):
        is_in_form = (held.steps, columns) == (form.steps, form.recipe.columns)
        if is_in_form or form.view or form.views:
            yield held, [Timing(length, None) for length in held.lengths.tolist()]
            return
        sources = held.kept_sources
        held = _of_instances(held, columns)
        options = dataclasses.replace(options, steps_axis="first")
    elif held is not None:
        held = _of_arrays(inputs, form) if isinstance(held, list) else _of_frame(inputs, form)
    options = _as_in_training(options, form)
    openers: list[Opener] = [nullcontext(held)] if held else _openers(inputs, form, options)
    with _staged(openers, form, options, inputs.features.fps) as (instances, timings):
        instances.kept_sources = sources or instances.kept_sources
        yield instances, timings


@contextmanager
def _staged(
    openers: list[Opener], form: InputForm, options: FeatureOptions, given_fps: float | None
) -> Iterator[tuple[Instances, list[Timing]]]:
    """The features of all sources, extracted and cut into segments as an import does it."""
    timings: list[Timing] = []
    staging = Staging(cache_folder("unpacked"))
    choices: list[list[str]] = []
    originals = []
    for opener in openers:
        with opener as opened:
            source = _prepared(opened, form, options)
            trained_columns = None if form.view else form.recipe.columns
            order = _column_order(source.columns, trained_columns, source.path)
            everything = range(source.count)
            regions = options.regions if holds_media(source, everything) else None
            own = dataclasses.replace(options, regions=regions)
            rows, _ = stage(source, everything, own, staging, order)
            originals.append(source.originals(rows))
            spans = staging.features.spans[len(choices) :]
            rates = (_frame_rate(source, row, given_fps, form) for row in rows)
            timings += list(map(Timing, spans, rates))
            choices += (_ids(source, row, len(openers) > 1) for row in rows)
    names = distinct(choices)
    features, regions_found = staging.features, staging.regions
    if 0 < len(regions_found.lengths) < len(names):
        raise InputError("the model reads regions, so give it pictures or features, not both")
    views = {}
    if regions_found.lengths and form.axis == "regions":
        features = regions_found
    elif regions_found.lengths and (trained := form.regions()):
        views[trained[0]] = Instances(regions_found, names, **dict(trained[1]))
    if form.axis == "time":
        features.steps = form.steps
    sources = None
    if all(originals) and len(kinds := {own.kind for own in originals if own}) == 1:
        sources = Sources.of([v for own in originals if own for v in own.values], kinds.pop())
    yield Instances(features, names, features.lengths, views=views, sources=sources), timings


def in_form(instances: Instances, form: InputForm, reads: ViewsRead) -> Instances:
    """Features that state no space are taken to be of the kind that the model knows."""
    view = form.view if form.view in instances.views else None
    given = through_view(instances, view, "any")
    if given.columns and form.recipe.columns and not form.view:
        given = given.with_columns(_column_order(given.columns, form.recipe.columns, "the frame"))
    if given.dim != form.dim:
        raise InputError(
            f"the features have {given.dim:,} values, but the model was trained on {form.dim:,}"
        )
    if given.space and form.space and not same_space(given.space, form.space):
        raise InputError(f"the features are from {given.space}, and the model's from {form.space}")
    if form.axis == "regions":
        if given.steps != form.steps:
            raise InputError(
                f"the model was trained on {form.steps} regions of each instance, and these "
                f"features have {given.steps}"
            )
        given.axis, given.grid = form.axis, form.grid
    given.space = given.space or form.space
    if reads == "regions" and form.regions() and given.regions is None:
        raise InputError(
            "the model reads regions, which these features lack: give pictures, or a dataset "
            "file with regions"
        )
    return through_view(given, None, reads)


def _check_weights(recipe: Recipe | None, form: InputForm, path: Path) -> None:
    recipe = recipe or Recipe()
    for backbone in (*recipe.weights, *recipe.signatures):
        if not same_weights(form.recipe, backbone, recipe, backbone):
            raise InputError(
                f"{backbone} had other weights when it made the features of {path} than when it "
                "made those that the model was trained on"
            )


def _ids(source: FeatureSource, row: int, among_others: bool) -> list[str]:
    """What an instance may be called, shortest first. Two inputs may have the same names."""
    name = source.names[row] if source.names else str(row)
    if not among_others:
        return [name]
    in_full = spellings(f"{source.path}:{name}")
    return [name, *in_full] if source.names else in_full


def _of_instances(instances: Instances, trained: list[str] | None) -> FeatureSource:
    """So that they are cut into segments as files are."""

    def open_row(row: int) -> AbstractContextManager[StoredArray]:
        _, x, (length,) = next(instances.take(row).batches(1))
        return nullcontext(x[0, :length])

    in_order = trained and [trained[place] for place in natural_order(trained)]
    columns = list(instances.columns) if instances.columns else in_order
    return FeatureSource(
        IN_MEMORY, len(instances), instances.ids.tolist(), open_row, columns=columns
    )


def _of_arrays(inputs: Inputs, form: InputForm) -> FeatureSource:
    """As in a file, a vector is one instance, and so is a matrix to a model of sequences."""
    arrays = [real_array(item, "features") for item in inputs.held]
    is_sequence = form.steps > 1 and arrays[0].ndim == 1
    if arrays[0].ndim == 0 or is_sequence or inputs.one_each:
        arrays = [real_array(inputs.held, "features")]
    names = list(map(str, range(len(arrays))))
    return FeatureSource(IN_MEMORY, len(arrays), names, lambda row: nullcontext(arrays[row]))


def _of_frame(inputs: Inputs, form: InputForm) -> FeatureSource:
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


def _frame_rate(
    source: FeatureSource, row: int, given: float | None, form: InputForm
) -> float | None:
    """A folder of frames has no rate of its own, and nor have features that state none."""
    file = source.files[row][0] if source.files else None
    if file is None or not is_media_file(file):
        return given or form.recipe.fps
    return (given or form.recipe.fps or DEFAULT_FPS) if is_timed(file) else given


def _as_in_training(options: FeatureOptions, form: InputForm) -> FeatureOptions:
    recipe, view = form.recipe, form.regions()
    grid = form.grid if form.axis == "regions" else view and view[1].grid
    made_by = form.made_by
    backbone = None if Spelling.of(made_by or "").file else made_by
    return dataclasses.replace(
        options,
        segments=form.steps,
        backbone=meaning_in(options.backbone, [made_by]) if options.backbone else backbone,
        trained=(recipe, made_by) if made_by else None,
        own_processor=recipe.own_processor or recipe.backbone is None,
        whole_texts=recipe.whole_texts or recipe.backbone is None,
        regions=grid[0] if grid and grid[0] == grid[1] else None,
        text_column=options.text_column or recipe.text_column,
        fps=options.fps or recipe.fps,
        axes=options.axes or (None if options.steps_axis else recipe.axes),
    )


def _openers(inputs: Inputs, form: InputForm, options: FeatureOptions) -> list[Opener]:
    openers: list[Opener] = []
    if inputs.texts:
        typed = {f"text {number}": text for number, text in enumerate(inputs.texts, 1)}
        openers.append(nullcontext(FeatureSource.of_texts(Path("--text"), typed)))
    paths = list(inputs.paths)
    columns = TableColumns(inputs.id_column or form.recipe.id_column, numbered=True)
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
    key, own_key = options.feature_key, options.feature_key or form.recipe.feature_key
    if singles:
        instances = dict(zip(_names_of(singles), ([path] for path in singles), strict=True))
        openers.append(nullcontext(files_source(singles[0], instances, own_key)))
    for path in others:
        by_instance = path.is_dir() or (is_table(path) and not form.recipe.columns)
        opener = open_source(path, own_key if by_instance else key, (), inputs.ids, columns)
        is_folder = path.is_dir() or is_archive(path)
        openers.append(_of_folder(opener, inputs, form) if is_folder else opener)
    return [_joined(openers, options)] if inputs.join else openers


def _names_of(files: Sequence[Path]) -> list[str]:
    return distinct([spellings(str(file)) for file in files])


@contextmanager
def _of_folder(opener: Opener, inputs: Inputs, form: InputForm) -> Iterator[FeatureSource]:
    with opener as source:
        if inputs.media_only:
            source = source.keeping(
                {row for row, (file,) in enumerate(source.files) if is_media_file(file)},
                "are no pictures or videos",
            )
        elif form.steps > 1 and source.files:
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


def _prepared(source: FeatureSource, form: InputForm, options: FeatureOptions) -> FeatureSource:
    if source.count == 0:
        raise InputError(f"{source.path} holds no instance")
    if options.backbone is None and (source.texts or holds_media(source, range(source.count))):
        refuse_stored_code(form.made_by, "--backbone")
        raise InputError(
            "the model does not say which network made its features: to read pictures, videos or "
            "texts, name it with --backbone"
        )
    from_file = source.path != IN_MEMORY
    if from_file and source.steps == 1 and source.names is None and form.steps > 1:
        # To a model of sequences, a matrix without ids is one sequence.
        key = options.feature_key or form.recipe.feature_key
        source = files_source(source.path, {readable(str(source.path)): [source.path]}, key)
    return dataclasses.replace(source, steps_axis=form.recipe.steps_axis, dim=form.dim)


def _column_order(
    given: Sequence[str] | None, trained: list[str] | None, where: object
) -> list[int]:
    """Where some columns have each of the model's features, which are sorted by name."""
    if not trained:
        return list(range(len(given or [])))
    if not given:
        log.warning(
            "%s has no names for its columns: they are taken to be, as in the training file, %s",
            *(where, quoted(trained)),
        )
        return natural_order(trained)
    places = match_labels(trained, given)
    if lacking := unmatched(trained, given, places)[0]:
        raise InputError(f"{where} lacks features that the model has: {quoted(lacking)}")
    return [places[place] for place in natural_order(trained)]
