"""From annotations, features and label vectors to a dataset file."""

import logging
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from zsbench._utils.errors import InputError, some
from zsbench._utils.files import made_folder
from zsbench._utils.grouping import grouped
from zsbench.core.arrays import Array, checked_targets
from zsbench.core.dataset import Dataset, Recipe
from zsbench.data.file import save_dataset
from zsbench.importers import similarities
from zsbench.importers.aliases import Aliases
from zsbench.importers.annotations import Annotations
from zsbench.importers.features import FeatureOptions, join, stage
from zsbench.importers.readers.names import check_unique, natural_order, quoted
from zsbench.importers.sources import FeatureSource
from zsbench.importers.staging import StagedFeatures
from zsbench.importers.vectors import label_vectors, named_sources

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """The choices that every kind of import shares."""

    out: Path
    name: str
    description: str = ""
    features: FeatureOptions = field(default_factory=FeatureOptions)
    strict: bool = False
    embeddings: Sequence[str] = ()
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
    sources = named_sources(options.embeddings)
    options.aliases.warn_of_strays(annotations.labels)
    annotations, vectors = _with_vectors(options, annotations, sources)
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
        with tempfile.TemporaryFile(dir=folder) as file:
            staged = StagedFeatures(file)
            rows, settled = stage(source, list(places), options.features, staged, folder)
            kept = annotations.take_rows([places[row] for row in rows])
            dataset = Dataset(
                features=staged,
                lengths=staged.lengths,
                targets=kept.targets,
                labels=kept.labels,
                ids=kept.ids,
                partition=kept.partition,
                groups=kept.groups,
                embeddings={
                    name: np.stack([own[label] for label in kept.labels])
                    for name, own in vectors.items()
                },
                default_embedding=next(iter(sources)),
                similarities=related,
                name=options.name,
                description=options.description,
                recipe=_recipe(options, sources, source, settled),
            )
            save_dataset(dataset, options.out)
    except OSError as error:
        raise InputError(f"cannot write {options.out}: {error.strerror or error}") from None
    return dataset


def _with_vectors(
    options: ImportOptions, annotations: Annotations, sources: dict[str, str]
) -> tuple[Annotations, dict[str, dict[str, Array]]]:
    """The annotations of the labels that have a vector in every embedding, and those vectors."""
    labels = annotations.labels
    vectors = {}
    for name, source in sources.items():
        vectors[name] = label_vectors(source, labels, options.aliases, annotations.has_columns)
        _warn_of_twins(vectors[name], source)
        if lacking := [label for label in labels if label not in vectors[name]]:
            gap = f"{source} has no vector for {len(lacking)} of the {len(labels)} labels"
            if not options.drop_unknown_labels:
                raise InputError(
                    f"{gap}: {quoted(lacking, 40)}. Give them other words with --alias "
                    "LABEL=WORDS, or leave them out with --drop-unknown-labels"
                )
            log.warning("%s, which are dropped: %s", gap, quoted(lacking, 40))
    kept = [i for i, label in enumerate(labels) if all(label in own for own in vectors.values())]
    if not kept:
        raise InputError("no label has a vector")
    return annotations.take_labels(kept), vectors


def _warn_of_twins(vectors: dict[str, Array], source: str) -> None:
    """Twins are one label that is spelt in two ways, or two that no method can tell apart."""
    twins = [same for same in grouped(vectors, lambda n: vectors[n].tobytes()) if len(same) > 1]
    if twins:
        listed = some(" = ".join(map(repr, same)) for same in twins)
        log.warning("%s gives these labels the same vector: %s", source, listed)


def _recipe(
    options: ImportOptions, sources: dict[str, str], source: FeatureSource, used: FeatureOptions
) -> Recipe:
    return Recipe(
        embeddings=sources,
        aliases=options.aliases.phrases,
        backbone=used.backbone,
        fps=used.fps,
        feature_key=used.feature_key,
        steps_axis=used.steps_axis,
        columns=source.columns,
    )
