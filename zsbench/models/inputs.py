"""New instances, in the form that a model was trained on."""

import dataclasses
import logging
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from zsbench._utils.errors import InputError
from zsbench._utils.files import cache_folder, files_under
from zsbench.core.instances import Instances
from zsbench.data.file import DatasetFile
from zsbench.data.reading import is_dataset_file
from zsbench.encoders.kinds import is_media
from zsbench.importers.extraction import FeatureOptions, holds_media
from zsbench.importers.features import stage
from zsbench.importers.readers.files import open_text, reading, suffix
from zsbench.importers.readers.names import match_labels, natural_order, quoted, unmatched
from zsbench.importers.sources import TEXT_SUFFIXES, FeatureSource, open_source, text_source
from zsbench.importers.staging import staging_in
from zsbench.models.model import Training

log = logging.getLogger(__name__)

Opener = AbstractContextManager[FeatureSource]


@dataclass(frozen=True)
class Inputs:
    """The files, folders and texts that a command was given."""

    paths: Sequence[Path]
    texts: Sequence[str] = ()
    ids: list[str] | None = None
    one_each: bool = False
    """Whether each file of features is one instance."""

    def __post_init__(self) -> None:
        if not (self.paths or self.texts):
            raise InputError("give features, pictures or videos to predict labels for, or --text")


@contextmanager
def read_instances(
    inputs: Inputs, training: Training, options: FeatureOptions
) -> Iterator[Instances]:
    first = inputs.paths[0] if len(inputs.paths) == 1 and not inputs.texts else None
    if first and (training.view or training.views) and is_dataset_file(first):
        instances = DatasetFile(first).load().instances
        if training.view and training.view not in instances.views:
            raise InputError(f"the model reads the view {training.view}, which {first} lacks")
        yield instances
        return
    options = _as_in_training(options, training)
    openers = _openers(inputs, training, options)
    with staging_in(cache_folder("unpacked")) as staging:
        names: list[str] = []
        for opener in openers:
            with opener as opened:
                source = _prepared(opened, training, options)
                order = _column_order(source, None if training.view else training.recipe.columns)
                everything = range(source.count)
                regions = options.regions if holds_media(source, everything) else None
                own = dataclasses.replace(options, regions=regions)
                rows, _ = stage(source, everything, own, staging, order)
                prefix = f"{source.path}:" if len(openers) > 1 and not source.names else ""
                names += (f"{prefix}{source.names[row] if source.names else row}" for row in rows)
        features, regions_found = staging.features, staging.regions
        if 0 < len(regions_found.lengths) < len(names):
            raise InputError("the model reads regions, so give it pictures or features, not both")
        views = {}
        if regions_found.lengths and training.axis == "regions":
            features = regions_found
        elif regions_found.lengths and (trained := training.regions()):
            views[trained[0]] = Instances(regions_found, names, **dict(trained[1]))
        if training.axis == "time":
            features.steps = training.steps
        yield Instances(features, names, features.lengths, views=views)


def _as_in_training(options: FeatureOptions, training: Training) -> FeatureOptions:
    recipe, view = training.recipe, training.regions()
    grid = training.grid if training.axis == "regions" else view and view[1].grid
    made_by = training.space if training.view else recipe.backbone or training.space
    return dataclasses.replace(
        options,
        segments=training.steps,
        backbone=options.backbone or made_by,
        own_processor=recipe.own_processor or recipe.backbone is None,
        regions=grid[0] if grid and grid[0] == grid[1] else None,
        text_column=options.text_column or recipe.text_column,
        fps=options.fps or recipe.fps,
    )


def _openers(inputs: Inputs, training: Training, options: FeatureOptions) -> list[Opener]:
    openers: list[Opener] = []
    if inputs.texts:
        typed = {f"text {number}": text for number, text in enumerate(inputs.texts, 1)}
        openers.append(nullcontext(FeatureSource.of_texts(Path("--text"), typed)))
    paths = list(inputs.paths)
    if column := options.text_column:
        of_texts = [path for path in paths if path.is_dir() or suffix(path) in TEXT_SUFFIXES]
        openers += (nullcontext(_texts(path, column)) for path in of_texts)
        paths = [path for path in paths if path not in of_texts]
    singles = [path for path in paths if path.is_file() and (inputs.one_each or is_media(path))]
    others = [path for path in paths if path not in singles]
    if inputs.ids is not None and (singles or len(others) != 1):
        raise InputError("--ids names the rows of one file")
    # The key that was used in training is for files that hold one instance each.
    key, own_key = options.feature_key, options.feature_key or training.recipe.feature_key
    if singles:
        instances = {str(path): [path] for path in singles}
        openers.append(nullcontext(FeatureSource.of_files(singles[0], instances, own_key)))
    return openers + [
        open_source(p, own_key if p.is_dir() else key, ids=inputs.ids) for p in others
    ]


def _texts(path: Path, column: str) -> FeatureSource:
    """A table's column, or the whole of each .txt file."""
    if not path.is_dir() and suffix(path) != ".txt":
        return text_source(path, column)
    texts = {}
    for file in files_under(path) if path.is_dir() else [path]:
        if suffix(file) == ".txt":
            with reading(file), open_text(file) as content:
                texts[str(file)] = content.read().strip()
    return FeatureSource.of_texts(path, texts)


def _prepared(source: FeatureSource, training: Training, options: FeatureOptions) -> FeatureSource:
    if source.count == 0:
        raise InputError(f"{source.path} holds no instance")
    if options.backbone is None and (source.texts or holds_media(source, range(source.count))):
        raise InputError(
            f"the model does not say which network made the features of {training.dataset}: to "
            "read pictures, videos or texts, name it with --backbone"
        )
    if source.steps == 1 and source.names is None and training.steps > 1:
        # To a model of sequences, a matrix without ids is one sequence.
        key = options.feature_key or training.recipe.feature_key
        source = FeatureSource.of_files(source.path, {str(source.path): [source.path]}, key)
    return dataclasses.replace(source, steps_axis=training.recipe.steps_axis, dim=training.dim)


def _column_order(source: FeatureSource, trained: list[str] | None) -> list[int]:
    """Where the source has each of the model's features, which are sorted by name."""
    if not trained:
        return list(range(len(source.columns or [])))
    if not source.columns:
        log.warning(
            "%s has no names for its columns: they are taken to be, as in the training file, %s",
            *(source.path, quoted(trained)),
        )
        return natural_order(trained)
    places = match_labels(trained, source.columns)
    if lacking := unmatched(trained, source.columns, places)[0]:
        raise InputError(f"{source.path} lacks features that the model has: {quoted(lacking)}")
    return [places[place] for place in natural_order(trained)]
