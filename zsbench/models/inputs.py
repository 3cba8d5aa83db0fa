"""New instances and new label names, in the form that a model was trained on."""

import dataclasses
import logging
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

import numpy as np

from zsbench._utils.errors import InputError
from zsbench._utils.files import cache_folder
from zsbench.core.arrays import Array
from zsbench.core.instances import Instances
from zsbench.core.preprocessing import unit_length
from zsbench.core.task import Labels
from zsbench.encoders.kinds import is_media, lasting_name
from zsbench.importers.aliases import Aliases
from zsbench.importers.features import FeatureOptions, stage
from zsbench.importers.readers.names import match_labels, natural_order, quoted, unmatched
from zsbench.importers.sources import FeatureSource, open_source
from zsbench.importers.staging import StagedFeatures
from zsbench.importers.vectors import label_vectors
from zsbench.models.model import Model, Training

log = logging.getLogger(__name__)

_LABELS_COMPARED = 50
_SAME_SPACE_ABOVE = 0.9


@contextmanager
def read_instances(
    paths: Sequence[Path],
    training: Training,
    options: FeatureOptions,
    ids: list[str] | None = None,
    one_each: bool = False,
) -> Iterator[Instances]:
    """The instances in some files and folders. `one_each` makes each file one instance."""
    recipe = training.recipe
    options = dataclasses.replace(
        options,
        segments=training.steps,
        backbone=options.backbone or recipe.backbone,
        fps=options.fps or recipe.fps,
    )
    singles = [path for path in paths if path.is_file() and (one_each or is_media(path))]
    others = [path for path in paths if path not in singles]
    if ids is not None and (singles or len(others) > 1):
        raise InputError("--ids names the rows of one file")
    folder = cache_folder("unpacked")
    with tempfile.TemporaryFile(dir=folder) as file:
        staged = StagedFeatures(file)
        names: list[str] = []
        # The key that was used in training is for files that hold one instance each.
        key, own_key = options.feature_key, options.feature_key or recipe.feature_key
        openers: list[AbstractContextManager[FeatureSource]] = [
            open_source(path, own_key if path.is_dir() else key, ids=ids) for path in others
        ]
        if singles:
            instances = {str(path): [path] for path in singles}
            openers.insert(0, nullcontext(FeatureSource.of_files(singles[0], instances, own_key)))
        for opener in openers:
            with opener as opened:
                source = _prepared(opened, training, options, own_key)
                order = _column_order(source, recipe.columns)
                rows, _ = stage(source, range(source.count), options, staged, folder, order)
                prefix = f"{source.path}:" if len(openers) > 1 and not source.names else ""
                names += (f"{prefix}{source.names[row] if source.names else row}" for row in rows)
        staged.steps = training.steps
        yield Instances(staged, names, staged.lengths)


def _prepared(
    source: FeatureSource, training: Training, options: FeatureOptions, key: str | None
) -> FeatureSource:
    if source.count == 0:
        raise InputError(f"{source.path} holds no instance")
    if options.backbone is None and any(is_media(files[0]) for files in source.files):
        raise InputError(
            f"the model does not say which network made the features of {training.dataset}: to "
            "read pictures or videos, name it with --backbone"
        )
    if source.steps == 1 and source.names is None and training.steps > 1:
        # To a model of sequences, a matrix without ids is one sequence.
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


def candidate_labels(
    model: Model, names: Sequence[str], source: str | None, aliases: Aliases
) -> tuple[Labels, list[int]]:
    """The model's labels followed by those of `names` that are new, and where `names` are."""
    known = model.labels
    names = list(dict.fromkeys(names))
    places = match_labels(names, known.names)
    new = unmatched(names, known.names, places)[0]
    if not new:
        return known, list(places.values())
    vectors = _new_vectors(model, new, source, aliases)
    labels = Labels(
        (*known.names, *new),
        np.concatenate([known.embeddings, vectors]),
        np.concatenate([known.seen, np.zeros(len(new), bool)]),
    )
    return labels, [*places.values(), *range(len(known), len(labels))]


def _new_vectors(model: Model, new: list[str], source: str | None, aliases: Aliases) -> Array:
    training = model.training
    source = lasting_name(source) if source else training.recipe.embeddings.get(training.embedding)
    if source is None:
        raise InputError(
            f"{quoted(new)}: new to the model, which does not say where its {training.embedding} "
            "label vectors came from. Name the source with --embeddings"
        )
    aliases = Aliases(training.recipe.aliases | aliases.phrases)
    compared = model.labels.names[:_LABELS_COMPARED]
    vectors = label_vectors(source, [*compared, *new], aliases)
    if lacking := [name for name in new if name not in vectors]:
        raise InputError(
            f"{source} has no vector for {quoted(lacking, 40)}: use --alias LABEL=WORDS, or "
            "another file with --embeddings"
        )
    stored, fresh = model.labels.embeddings, np.stack([vectors[name] for name in new])
    if fresh.shape[1] != stored.shape[1]:
        raise InputError(
            f"{source} has vectors of {fresh.shape[1]} values, and the model of {stored.shape[1]}"
        )
    # Two releases of GloVe have vectors of one size, in spaces that have nothing in common.
    cosines = [
        unit_length(vectors[name]) @ unit_length(stored[place])
        for place, name in enumerate(compared)
        if name in vectors
    ]
    if cosines and np.median(cosines) < _SAME_SPACE_ABOVE:
        raise InputError(
            f"{source} is another space than the model's: its vectors for the model's own labels "
            f"have a median cosine of {np.median(cosines):.2f} with those that it was trained on"
        )
    normalised = np.allclose(np.linalg.norm(stored, axis=1), 1, atol=1e-3)
    return unit_length(fresh) if normalised else fresh
