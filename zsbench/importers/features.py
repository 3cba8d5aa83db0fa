"""Joins instances to ids, extracts their features, and brings those into a dataset's form."""

import dataclasses
import logging
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zsbench._utils.archives import check_room
from zsbench._utils.errors import InputError, some
from zsbench.core.arrays import Array, StoredArray
from zsbench.core.dataset import Recipe, StepsAxis
from zsbench.core.task import Precision
from zsbench.encoders.base import Span, TextEncoder, warn_of_cuts
from zsbench.encoders.cache import Cache, Card, picture_cache, text_cache
from zsbench.encoders.extract import PictureExtractor, TextExtractor
from zsbench.encoders.kinds import DEFAULT_BACKBONE, DEFAULT_ENCODER, DEFAULT_FPS
from zsbench.encoders.names import spelt_as
from zsbench.importers.io.files import reading
from zsbench.importers.io.names import (
    check_not_rewritten,
    check_unique,
    match_ids,
    natural_order,
    quoted,
    unmatched,
)
from zsbench.importers.progress import track
from zsbench.importers.sources.source import FeatureSource, is_media_file
from zsbench.importers.staging import (
    StagedFeatures,
    Staging,
    are_finite,
    arranged,
    check_is_time,
    grid_of,
    long_axes,
    segment,
)

log = logging.getLogger(__name__)

DEFAULT_SEGMENTS = 20

_PROBED = 50
_VALUES_AT_ONCE = 1 << 20
# Ids without features are many if they reach one of these counts and pass its share.
_MANY_LOST = {5: 0.5, 10: 0.1}


@dataclass(frozen=True, kw_only=True)
class FeatureOptions:
    feature_key: str | None = None
    segments: int | None = None
    steps_axis: StepsAxis | None = None
    axes: Sequence[str] | None = None
    backbone: str | None = None
    trained: tuple[Recipe, str] | None = None
    """A saved model's recipe, and the backbone in it whose weights this one must have."""
    own_processor: bool = True
    regions: int | None = None
    precision: Precision | None = None
    text_column: str | None = None
    whole_texts: bool = True
    fps: float | None = None
    skip_broken: bool = False


class CachedRow(NamedTuple):
    """An instance whose features are in the cache, as .npy files."""

    row: int
    features: Path
    regions: Path | None = None
    windows: Sequence[Span] = ()
    """The part of a text that each of its steps stands for."""


class Extracted(NamedTuple):
    source: FeatureSource
    rows: list[int]
    """Those that could be read."""
    recipe: Recipe
    regions: Mapping[int, Path] = {}


def holds_media(source: FeatureSource, rows: Sequence[int]) -> bool:
    samples = {is_media_file(source.files[r][0]): source.files[r][0] for r in rows if source.files}
    if len(samples) > 1:
        raise InputError(
            f"{source.path} mixes features, such as {samples[False].name}, with pictures or "
            f"videos, such as {samples[True].name}"
        )
    return True in samples


def check_extraction(source: FeatureSource, rows: Sequence[int], options: FeatureOptions) -> None:
    if options.axes and options.steps_axis:
        raise InputError("give --axes or --steps-axis, not both")
    if options.axes and (source.texts or holds_media(source, rows)):
        raise InputError(f"--axes is for arrays of features, and {source.path} holds none")
    if holds_media(source, rows):
        return
    if options.regions:
        raise InputError(f"regions come from pictures or videos, and {source.path} holds none")
    if options.precision and not source.texts:
        raise InputError(f"--precision is for extraction, and {source.path} holds features already")


def _extract(source: FeatureSource, rows: Sequence[int], options: FeatureOptions) -> Extracted:
    """A source that holds features already is returned as it is."""
    check_extraction(source, rows, options)
    if source.texts:
        recipe, cached = encode_texts(source, rows, options, cache_of_texts(options), len(rows))
    elif holds_media(source, rows):
        recipe, cached = extract_media(source, rows, options)
    else:
        recipe = Recipe(backbone=options.backbone, own_processor=True, fps=options.fps)
        return Extracted(source, list(rows), recipe)
    done = {own.row: own for own in cached}
    regions = {row: own.regions for row, own in done.items() if own.regions}
    source = dataclasses.replace(source, open=lambda row: nullcontext(np.load(done[row].features)))
    return Extracted(source, list(done), recipe, regions)


def extract_media(
    source: FeatureSource, rows: Sequence[int], options: FeatureOptions
) -> tuple[Recipe, Iterator[CachedRow]]:
    """The rows come as they are finished. Broken files are named once all others have come."""
    backbone, fps = options.backbone or DEFAULT_BACKBONE, options.fps or DEFAULT_FPS
    cache = picture_cache(backbone, options.precision or "float32", options.own_processor)
    recipe = _checked_recipe(cache.card, options)
    extractor = PictureExtractor(cache, fps, options.regions)
    recipe.centre_crop, recipe.region_span = cache.card.centre_crop, extractor.region_span
    recipe.fps = fps

    def finished() -> Iterator[CachedRow]:
        extractions, broken = extractor.extract(source.files[row] for row in rows), []
        for row, found in zip(track(rows, "Extracting features"), extractions, strict=True):
            if found.fault:
                broken.append(str(found.fault))
            else:
                yield CachedRow(row, found.features, found.regions if options.regions else None)
        done = len(rows) - len(broken)
        if broken and not (options.skip_broken and done):
            raise InputError(
                f"cannot read {some(broken, 20)}. The features of the other {done:,} are kept: "
                "mend or remove what is broken and run this again, or add --skip-broken"
            )
        for message in broken:
            log.warning("left out %s", message)

    return recipe, finished()


def cache_of_texts(options: FeatureOptions) -> Cache[TextEncoder]:
    backbone, precision = options.backbone or DEFAULT_ENCODER, options.precision or "float32"
    return text_cache(backbone, precision, options.own_processor)


def encode_texts(
    source: FeatureSource,
    rows: Sequence[int],
    options: FeatureOptions,
    cache: Cache[TextEncoder],
    at_once: int,
) -> tuple[Recipe, Iterator[CachedRow]]:
    """The rows come `at_once`. The more those are, the less of a batch is padding."""
    recipe, extractor = (
        _checked_recipe(cache.card, options),
        TextExtractor(cache, options.whole_texts),
    )
    recipe.text_column, recipe.whole_texts = options.text_column, options.whole_texts

    def finished(all_texts: Sequence[str]) -> Iterator[CachedRow]:
        lengths = []
        for first in range(0, len(rows), at_once):
            texts = {row: all_texts[row] for row in rows[first : first + at_once]}
            for batch in track(extractor.batches(texts.values()), "Encoding batches of texts"):
                extractor.encode(batch)
            for row, text in texts.items():
                windows = extractor.windows(text)
                lengths.append(max(window.tokens for window in windows))
                yield CachedRow(row, extractor.file(text), None, [own.span for own in windows])
        warn_of_cuts(cache.card.name, cache.card.most_tokens, lengths, "texts")

    return recipe, finished(source.texts or [])


def _checked_recipe(card: Card, options: FeatureOptions) -> Recipe:
    name, weights, signature = card.name, card.weights, card.signature
    recipe = Recipe(
        backbone=name,
        weights={name: weights} if weights else {},
        signatures={name: signature} if signature else {},
        own_processor=options.own_processor,
        steps_axis="first",
    )
    if options.trained and not same_weights(*options.trained, recipe, name):
        raise InputError(
            f"{name} has other weights than those whose features the model was trained on. "
            "Name a copy of those with --backbone, or import the data and fit the model again"
        )
    return recipe


def same_weights(trained: Recipe, trained_name: str, given: Recipe, name: str) -> bool:
    """Whether a backbone is the one of training. It passes if the model does not record that."""
    trained_name = spelt_as(trained_name, [*trained.weights, *trained.signatures])
    if then := trained.signatures.get(trained_name):
        return name in given.signatures and then.matches(given.signatures[name])
    return trained.weights.get(trained_name) in (None, given.weights.get(name))


def join(ids: Sequence[str], source: FeatureSource, strict: bool) -> dict[int, int]:
    """For the position of each id that the source has, its row there, in the source's order."""
    if source.names is None:
        if source.count != len(ids):
            raise InputError(
                f"{source.path} has {source.count:,} rows and no ids, but the labels have "
                f"{len(ids):,} ids. Name its rows with --ids"
            )
        log.warning("%s has no ids: its rows are taken in the labels' order", source.path)
        return {row: row for row in range(len(ids))}
    check_unique(source.names, "ids", source.path)
    pairs = match_ids(ids, source.names)
    lacking, spare = unmatched(ids, source.names, pairs)
    check_not_rewritten(lacking, spare)
    if not pairs:
        raise InputError(
            f"no id is in both the labels ({quoted(lacking, 3)}) and {source.path} "
            f"({quoted(spare, 3)}). --id-column names another column of ids"
        )
    gaps = [
        f"{len(names):,} of the {total:,} ids {where}: {quoted(names)}"
        for names, total, where in [
            (lacking, len(ids), f"in the labels have no features in {source.path}"),
            (spare, source.count, f"in {source.path} are not in the labels"),
        ]
        if names
    ]
    if gaps and strict:
        raise InputError("; ".join(gaps))
    for gap in gaps:
        log.warning("%s. They are left out", gap)
    return dict(sorted(pairs.items(), key=lambda pair: pair[1]))


def check_few_lost(ids: Sequence[str], sources: Sequence[FeatureSource], of_all: bool) -> None:
    """Stop if many ids lack features in some source, as after a failed copy or extraction.

    Unless `of_all`, only the ids that another source has count.
    """
    found = [(own, match_ids(ids, own.names)) for own in sources if own.names]
    if not all(pairs for _, pairs in found):
        return  # `join` shows the ids of both sides.
    expected = set(range(len(ids))) if of_all else {p for _, pairs in found for p in pairs}
    lost = sorted({place for _, pairs in found for place in expected - pairs.keys()})
    share = len(lost) / max(1, len(expected))
    lost_in_join = len(set(lost) & {place for _, pairs in found for place in pairs})
    is_many = any(len(lost) >= count and share > most for count, most in _MANY_LOST.items())
    if is_many or 2 * lost_in_join >= len(expected):
        for own, pairs in found:
            check_not_rewritten(*unmatched(ids, own.names or [], pairs))
        lacking = some(own.path for own, pairs in found if expected - pairs.keys())
        raise InputError(
            f"{len(lost):,} of the {len(expected):,} ids in the labels have no features in "
            f"{lacking}: {quoted(ids[place] for place in lost)}. To import the others alone, give "
            "--allow-missing"
        )


def stage(
    source: FeatureSource,
    rows: Sequence[int],
    options: FeatureOptions,
    staging: Staging,
    order: Sequence[int] = (),
) -> tuple[list[int], Recipe]:
    """Add rows to `staging`. Give those that could be read, and how their features were made.

    `order` rearranges the features. By default, those that have names are sorted.
    """
    source, rows, recipe, regions = _extract(source, rows, options)
    axes = options.axes
    axis = "first" if axes else recipe.steps_axis or options.steps_axis or _steps_axis(source, rows)
    kept_whole = source.steps if axis == "first" else None
    segments = options.segments or kept_whole or DEFAULT_SEGMENTS
    order = order or natural_order(source.columns or [])
    # The rows of a matrix are alike, so the first stands for all in the checks below.
    singly = rows[:1] if source.steps == 1 and not axes else rows
    for row in track(singly, "Reading features") if singly[1:] else singly:
        with reading(source.path), source.open(row) as array, _blamed(source, row):
            sequence, patches = arranged(array, axes) if axes else (array, None)
            recipe.grid = grid_of(array.shape, axes) if axes else None
            steps = segment(sequence, segments, axis)
        with _blamed(source, row):
            if order and not source.columns and steps.shape[1] != len(order):
                raise InputError(f"there are {steps.shape[1]} features, and not {len(order)}")
            staging.features.append(
                steps[:, list(order)] if order else steps,
                math.prod(sequence.shape) // steps.shape[1],
            )
            if regions:
                staging.regions.append(np.load(regions[row]))
            elif patches is not None:
                if staging.regions.lengths[:1] not in ([], [len(patches)]):
                    raise InputError(f"there are {len(patches)} patches, unlike in those before")
                staging.regions.append(patches)
        if row == rows[0]:
            values = steps.size + staging.regions.steps * staging.regions.dim
            size = 2 * len(rows) * values * staging.features.dtype.itemsize
            check_room("the features", size, staging.folder)
    _stage_vectors(source, rows[len(singly) :], order, staging.features)
    layout = {"steps_axis": axis, "feature_key": options.feature_key, "columns": source.columns}
    return rows, recipe.model_copy(update=layout | {"axes": axes and list(axes)})


def _stage_vectors(
    source: FeatureSource, rows: Sequence[int], order: Sequence[int], staged: StagedFeatures
) -> None:
    """Many at a time, as there may be millions."""

    def vector(row: int) -> Array:
        with source.open(row) as array:
            return array[()]

    size = max(1, _VALUES_AT_ONCE // max(1, staged.dim))
    for start in track(range(0, len(rows), size), "Reading blocks of features") if rows else ():
        own = rows[start : start + size]
        with reading(source.path):
            block = np.array(list(map(vector, own)), np.float64).reshape(len(own), 1, -1)
        with _blamed(source, own[int(np.argmin(are_finite(block)))]):
            staged.extend(block[..., list(order)] if order else block)


def _steps_axis(source: FeatureSource, rows: Sequence[int]) -> StepsAxis:
    """The axis whose length differs between instances, or else the one that is usual."""
    shapes = []
    for row in rows[:1] if source.steps else rows[:: max(1, len(rows) // _PROBED)]:
        with reading(source.path), source.open(row) as array:
            if len(axes := long_axes(array.shape)) == 2:
                shapes.append([array.shape[axis] for axis in axes])
    first, last = (len({shape[axis] for shape in shapes}) > 1 for axis in (0, 1))
    if first == last:
        if shapes and shapes[0].count(source.dim or 0) == 1:
            return "first" if shapes[0][1] == source.dim else "last"
        if shapes and not first and source.steps_axis is None:
            check_is_time(shapes[0][0], shapes[0][1], source.path)
        return source.steps_axis or "first"
    return "first" if first else "last"


@contextmanager
def _blamed(source: FeatureSource, row: int) -> Iterator[None]:
    """Say which file or row an error is about."""
    try:
        yield
    except InputError as error:
        if source.files:
            first, *frames = source.files[row]
            raise InputError(f"{first.parent if frames else first}: {error}") from None
        place = f"id {source.names[row]!r}" if source.names else f"row {row + 1}"
        raise InputError(f"{source.path}, {place}: {error}") from None


def side_by_side(sources: Sequence[FeatureSource], options: FeatureOptions) -> FeatureSource:
    """The instances that all sources have, each with their features in a row, step by step."""
    first, *others = sources
    if extracted := [
        own.path for own in sources if own.texts or holds_media(own, range(own.count))
    ]:
        raise InputError(f"--join is for features, and {extracted[0]} holds none")
    if options.axes:
        raise InputError("give --axes or --join, not both")
    partners = [_partners(first, other) for other in others]
    rows = [row for row in range(first.count) if all(row in own for own in partners)]
    places = [[row, *(own[row] for own in partners)] for row in rows]
    for number, source in enumerate(sources):
        kept = {own[number] for own in places}
        if dropped := [name for row, name in enumerate(source.names or ()) if row not in kept]:
            log.warning(
                "--join leaves out %d ids of %s, which another source lacks: %s",
                *(len(dropped), source.path, quoted(dropped)),
            )
    if not rows:
        raise InputError(f"--join: no id is in all of {some(own.path for own in sources)}")
    axes = [options.steps_axis or _steps_axis(own, range(own.count)) for own in sources]

    def open_joined(index: int) -> AbstractContextManager[StoredArray]:
        parts = []
        for source, axis, row in zip(sources, axes, places[index], strict=True):
            with reading(source.path), source.open(row) as array, _blamed(source, row):
                parts.append(segment(array, sys.maxsize, axis))
        if len(lengths := {len(part) for part in parts}) > 1:
            raise InputError(f"--join needs sequences of one length, and not of {sorted(lengths)}")
        return nullcontext(np.hstack(parts))

    named = [name for own in sources for name in own.columns or ()]
    by_name = all(own.columns for own in sources)
    if by_name:
        check_unique(named, "columns", "the features under --join")
    return FeatureSource(
        first.path,
        len(rows),
        first.names and [first.names[row] for row in rows],
        open_joined,
        columns=named if by_name else None,
        steps=first.steps,
        steps_axis="first",
    )


def _partners(first: FeatureSource, other: FeatureSource) -> dict[int, int]:
    """For each row of one source that another has too, its row there."""
    if first.names and other.names:
        check_unique(other.names, "ids", other.path)
        return match_ids(first.names, other.names)
    if first.names or other.names or first.count != other.count:
        raise InputError(
            f"the rows of {first.path} and {other.path} cannot be paired: name them with --ids"
        )
    return {row: row for row in range(first.count)}
