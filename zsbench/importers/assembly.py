"""From annotations, features and label vectors to a dataset file."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from zsbench._utils.errors import InputError
from zsbench._utils.files import made_folder
from zsbench.core.dataset import Dataset
from zsbench.core.targets import checked_targets
from zsbench.core.views import View
from zsbench.data.writing import save_dataset
from zsbench.importers import similarities
from zsbench.importers.aliases import Aliases
from zsbench.importers.annotations import Annotations
from zsbench.importers.extraction import FeatureOptions, check_extraction, holds_media
from zsbench.importers.features import join, stage
from zsbench.importers.readers.names import check_unique, natural_order, quoted
from zsbench.importers.sources import FeatureSource
from zsbench.importers.staging import staging_in
from zsbench.importers.vectors import Embedding, embed_labels, warn_of_twins

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """The choices that every kind of import shares."""

    out: Path
    name: str
    description: str = ""
    features: FeatureOptions = field(default_factory=FeatureOptions)
    strict: bool = False
    other_backbones: Mapping[str, str] = field(default_factory=dict)
    """Each gives a view, under its name."""
    pictures: Sequence[Path] = ()
    """The folders or archives that the user gave, where any pictures can be found again."""
    embeddings: Mapping[str, str]
    """Each source by its name. The first is the default."""
    prompts: list[str] | None = None
    aliases: Aliases = field(default_factory=Aliases)
    drop_unknown_labels: bool = False
    hierarchy: str | None = None
    cooccurrence: Path | Annotations | None = None


def assemble(
    options: ImportOptions,
    annotations: Annotations,
    source: FeatureSource,
    sort_labels: bool = False,
) -> Dataset:
    """Write the file. All that is quick is checked before the features are read.

    `sort_labels` is for sources whose order of labels is chance, and must change nothing. The
    dataset that is returned has every entry, but can no longer read its features.
    """
    check_unique(annotations.labels, "labels", "the annotation")
    checked_targets(annotations.targets)
    places = join(annotations.ids, source, options.strict)
    check_extraction(source, list(places), options.features)
    of_media = holds_media(source, list(places))
    if options.other_backbones and not (of_media or source.texts):
        raise InputError(
            f"several backbones need pictures or texts, and {source.path} holds features"
        )
    options.aliases.warn_of_strays(annotations.labels)
    annotations, embeddings = _with_vectors(options, annotations)
    if sort_labels:
        annotations = annotations.take_labels(natural_order(annotations.labels))
    related = {}
    if options.hierarchy:
        related["hierarchy"] = similarities.hierarchy(
            options.hierarchy, annotations.labels, options.aliases
        )
    if options.cooccurrence:
        related["cooccurrence"] = similarities.cooccurrence(
            options.cooccurrence, annotations, options.aliases
        )

    folder = made_folder(options.out.parent)
    try:
        with ExitStack() as temporary:
            staging = temporary.enter_context(staging_in(folder))
            rows, recipe = stage(source, list(places), options.features, staging)
            views = {}
            if side := options.features.regions:
                views["regions"] = View(staging.regions, recipe.backbone, "regions", (side, side))
            for name, backbone in options.other_backbones.items():
                other = temporary.enter_context(staging_in(folder))
                reading = dataclasses.replace(options.features, backbone=backbone, regions=None)
                stage(source, rows, reading, other)
                views[name] = View(other.features, backbone)
            recipe.embeddings, recipe.aliases = dict(options.embeddings), options.aliases.phrases
            recipe.wordings = {name: own.wording for name, own in embeddings.items()}
            recipe.pictures = [str(path.resolve()) for path in options.pictures if of_media]
            kept = annotations.take_rows([places[row] for row in rows])
            dataset = Dataset(
                features=staging.features,
                lengths=staging.features.lengths,
                space=recipe.backbone,
                views=views,
                targets=kept.targets,
                labels=kept.labels,
                ids=kept.ids,
                partition=kept.partition,
                groups=kept.groups,
                published_unseen=kept.published_unseen,
                embeddings={
                    name: np.stack([own.vectors[label] for label in kept.labels])
                    for name, own in embeddings.items()
                },
                embedding_spaces={name: own.space for name, own in embeddings.items() if own.space},
                default_embedding=next(iter(embeddings)),
                similarities=related,
                name=options.name,
                description=options.description,
                recipe=recipe,
            )
            save_dataset(dataset, options.out)
    except OSError as error:
        raise InputError(f"cannot write {options.out}: {error.strerror or error}") from None
    return dataset


def _with_vectors(
    options: ImportOptions, annotations: Annotations
) -> tuple[Annotations, dict[str, Embedding]]:
    """The annotations of the labels that have a vector in every embedding, and the embeddings."""
    labels = annotations.labels
    embeddings = {}
    for name, source in options.embeddings.items():
        embeddings[name] = embed_labels(
            source, labels, options.aliases, options.prompts, annotations.has_columns
        )
        vectors = embeddings[name].vectors
        warn_of_twins(vectors, source)
        if lacking := [label for label in labels if label not in vectors]:
            gap = f"{source} has no vector for {len(lacking)} of the {len(labels)} labels"
            if not options.drop_unknown_labels:
                raise InputError(
                    f"{gap}: {quoted(lacking, 40)}. Give them other words with --alias "
                    "LABEL=WORDS, or leave them out with --drop-unknown-labels"
                )
            log.warning("%s, which are dropped: %s", gap, quoted(lacking, 40))
    found = embeddings.values()
    kept = [i for i, label in enumerate(labels) if all(label in own.vectors for own in found)]
    if not kept:
        raise InputError("no label has a vector")
    return annotations.take_labels(kept), embeddings
