"""New instances, extracted and cut into segments as those of a model's training were."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

from zsbench._utils.errors import InputError
from zsbench._utils.escaping import readable
from zsbench._utils.files import cache_folder
from zsbench.core.instances import Instances
from zsbench.core.sources import Sources
from zsbench.data.file import DatasetFile
from zsbench.data.hdf5 import is_dataset_file
from zsbench.encoders.kinds import DEFAULT_FPS, is_timed
from zsbench.encoders.names import refuse_stored_code
from zsbench.importers.features import (
    FeatureOptions,
    holds_media,
    stage,
)
from zsbench.importers.sources.folders import (
    distinct,
    files_source,
)
from zsbench.importers.sources.source import FeatureSource, is_media_file
from zsbench.importers.staging import Staging
from zsbench.models.form import InputForm, as_in_training, check_weights, column_order
from zsbench.models.inputs import (
    IN_MEMORY,
    Inputs,
    Opener,
    ids_of,
    openers_of,
    source_of_arrays,
    source_of_frame,
    source_of_instances,
)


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
        check_weights(dataset.recipe, form, first)
        if form.view and form.view not in held.views:
            raise InputError(f"the model reads the view {form.view}, which {first} lacks")
    if isinstance(held, Instances):
        is_in_form = (held.steps, columns) == (form.steps, form.recipe.columns)
        if is_in_form or form.view or form.views:
            yield held, [Timing(length, None) for length in held.lengths.tolist()]
            return
        sources = held.kept_sources
        held = source_of_instances(held, columns)
        options = dataclasses.replace(options, steps_axis="first")
    elif held is not None:
        held = (
            source_of_arrays(inputs, form)
            if isinstance(held, list)
            else source_of_frame(inputs, form)
        )
    options = as_in_training(options, form)
    openers: list[Opener] = (
        [nullcontext(held)] if held else openers_of(inputs, options, form.recipe, form.steps)
    )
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
            order = column_order(source.columns, trained_columns, source.path)
            everything = range(source.count)
            regions = options.regions if holds_media(source, everything) else None
            own = dataclasses.replace(options, regions=regions)
            rows, _ = stage(source, everything, own, staging, order)
            originals.append(source.originals(rows))
            spans = staging.features.spans[len(choices) :]
            rates = (_frame_rate(source, row, given_fps, form) for row in rows)
            timings += list(map(Timing, spans, rates))
            choices += (ids_of(source, row, len(openers) > 1) for row in rows)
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
    if from_file and source.steps == 1 and source.names is None and form.is_of_sequences:
        # To a model of sequences, a matrix without ids is one sequence.
        key = options.feature_key or form.recipe.feature_key
        source = files_source(source.path, {readable(str(source.path)): [source.path]}, key)
    return dataclasses.replace(source, steps_axis=form.recipe.steps_axis, dim=form.dim)


def _frame_rate(
    source: FeatureSource, row: int, given: float | None, form: InputForm
) -> float | None:
    """A folder of frames has no rate of its own, and nor have features that state none."""
    file = source.files[row][0] if source.files else None
    if file is None or not is_media_file(file):
        return given or form.recipe.fps
    return (given or form.recipe.fps or DEFAULT_FPS) if is_timed(file) else given
