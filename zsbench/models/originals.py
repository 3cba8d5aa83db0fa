"""The pictures, videos or texts that `tag` is given, as instances that come a few at a time."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import NamedTuple

import numpy as np

from zsbench._utils.errors import InputError, some
from zsbench._utils.files import expanded
from zsbench.core.arrays import Array
from zsbench.core.dataset import Recipe
from zsbench.core.instances import Instances
from zsbench.encoders.kinds import USUAL_ENDINGS, is_timed
from zsbench.importers.features import DEFAULT_SEGMENTS, CachedRow
from zsbench.importers.io.files import is_archive, suffix
from zsbench.importers.sources.folders import distinct, own_files
from zsbench.importers.sources.source import FeatureSource, is_media_file
from zsbench.importers.staging import segment
from zsbench.models.inputs import Inputs, ids_of, openers_of

PICTURES_IN_A_PART = 32
TEXTS_IN_A_PART = 256


def are_texts(strings: list[str]) -> bool:
    """Not if one is a file's name, or is a lone word, which is more likely a mistyped folder."""
    if len(strings) == 1 and len(strings[0].split()) == 1:
        return False
    endings = (*USUAL_ENDINGS, ".txt", ".csv", ".zip")
    exists = os.path.exists  # Path's raises on a text that is too long for a file's name.
    named = filter(None, strings)
    return not any(exists(expanded(own)) or own.lower().endswith(endings) for own in named)


def are_media(inputs: Inputs) -> bool:
    """Whether the inputs are pictures, videos and archives of them. If not, they are texts."""
    if inputs.texts or inputs.features.text_column:
        return False
    files = [f for path in inputs.paths for f in (own_files(path) if path.is_dir() else [path])]
    if any(is_archive(file) or is_media_file(file) for file in files):
        return True
    if not any(suffix(file) == ".txt" for file in files):
        raise InputError(
            "give pictures, videos or .txt files, or a table with --text-column, and not "
            f"{some(files or inputs.paths)}"
        )
    return False


@contextmanager
def opened(inputs: Inputs, media: bool) -> Iterator[FeatureSource]:
    """All of the inputs as one source, whose ids differ. An archive stays unpacked in the block."""
    column = None if media else inputs.features.text_column or "text"
    options = dataclasses.replace(inputs.features, text_column=column)
    with ExitStack() as stack:
        sources = list(map(stack.enter_context, openers_of(inputs, options, Recipe(), steps=1)))
        for own in sources:
            if own.count == 0:
                raise InputError(f"{own.path} holds no instance")
            others = [str(first) for first, *_ in own.files if not is_media_file(first)]
            if (others or not own.files) if media else not own.texts:
                kind = "pictures and videos" if media else "texts"
                raise InputError(
                    f"{some(others or [own.path])} cannot be tagged along with {kind}: give one "
                    "kind in each call"
                )
        several = len(sources) > 1
        ids = distinct([ids_of(own, row, several) for own in sources for row in range(own.count)])
        yield dataclasses.replace(
            sources[0],
            count=len(ids),
            names=ids,
            files=[files for own in sources for files in own.files],
            texts=[text for own in sources for text in own.texts or ()] or None,
        )


class Part(NamedTuple):
    instances: Instances
    rows: list[CachedRow]
    frames: list[int]
    """How many frames or windows each had, before they were averaged into its steps."""


def in_parts(
    source: FeatureSource, rows: Iterator[CachedRow], space: str, at_once: bool
) -> Iterator[Part]:
    """Each part is in the form that an import of all of them would have."""
    size = TEXTS_IN_A_PART if source.texts else PICTURES_IN_A_PART
    has_videos = any(is_timed(first) for first, *_ in source.files)
    while part := list(islice(rows, None if at_once else size)):
        own = source.take([found.row for found in part])
        steps, frames = [], []
        for found in part:
            sequence = np.load(found.features)
            steps.append(segment(sequence, DEFAULT_SEGMENTS, "first"))
            frames.append(len(sequence))
        views = {}
        if regions := [np.load(found.regions) for found in part if found.regions]:
            views["regions"] = regions_view(np.array(regions, np.float32), own.names, space)
        lengths = list(map(len, steps))
        features = _padded(steps, DEFAULT_SEGMENTS if has_videos else max(lengths))
        sources = own.originals(range(own.count))
        instances = Instances(
            features, own.names, lengths, space=space, views=views, sources=sources
        )
        yield Part(instances, part, frames)


def regions_view(features: Array, ids: Sequence[str] | None, space: str | None) -> Instances:
    side = round(features.shape[1] ** 0.5)
    return Instances(features, ids, space=space, axis="regions", grid=(side, side))


def _padded(sequences: Sequence[Array], steps: int) -> Array:
    padded = np.zeros((len(sequences), steps, sequences[0].shape[1]), np.float32)
    for row, own in zip(padded, sequences, strict=True):
        row[: len(own)] = own
    return padded
