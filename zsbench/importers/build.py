"""From annotations, features and label vectors to a dataset, with an account of what it holds."""

import dataclasses
import logging
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zsbench._utils.errors import InputError, some
from zsbench._utils.files import cache_folder, is_stream, made_folder
from zsbench.core.arrays import IGNORED, PRESENT, Array
from zsbench.core.dataset import Dataset, Recipe
from zsbench.core.instances import FEATURES, View, regions_name
from zsbench.core.targets import checked_targets
from zsbench.data.hdf5 import save_dataset
from zsbench.encoders.catalogue import is_joint, pinned
from zsbench.encoders.kinds import DEFAULT_ENCODER, is_media
from zsbench.encoders.names import same_space, spelt_as
from zsbench.importers import similarities
from zsbench.importers.annotations import Annotations
from zsbench.importers.features import FeatureOptions, check_extraction, holds_media, join, stage
from zsbench.importers.io.files import reading, suffix
from zsbench.importers.io.names import check_unique, natural_order, quoted
from zsbench.importers.options import ImportOptions, named_sources
from zsbench.importers.sources.source import FeatureSource
from zsbench.importers.staging import StagedFeatures, Staging, long_axes
from zsbench.importers.vectors import Embedding, embed_labels, warn_of_twins

log = logging.getLogger(__name__)

_SAMPLES = 3


class Joined(NamedTuple):
    source: FeatureSource
    rows: dict[int, int]
    """In the source's order, by the position of their ids among the annotations."""

    def rows_at(self, places: Sequence[int]) -> list[int]:
        return [self.rows[place] for place in places]


def build_dataset(
    options: ImportOptions,
    annotations: Annotations,
    sources: Mapping[str, FeatureSource],
    sort_labels: bool = False,
) -> Dataset | None:
    """All that is quick is checked first, and a dry run ends there.

    `sort_labels` is for sources whose order of labels is chance, and must change nothing.
    """
    check_unique(annotations.labels, "labels", "the annotation")
    checked_targets(annotations.targets)
    joined = {
        name: Joined(source, join(annotations.ids, source, options.strict))
        for name, source in sources.items()
    }
    main = joined[FEATURES]
    places = [place for place in main.rows if all(place in own.rows for own in joined.values())]
    if not places:
        raise InputError("no id is in all of the features")
    check_extraction(main.source, main.rows_at(places), options.reading)
    of_media = holds_media(main.source, main.rows_at(places))
    if len(options.backbones) > 1 and not (of_media or main.source.texts):
        raise InputError(
            f"several backbones need pictures or texts, and {main.source.path} holds features"
        )
    backbones = _pinned(options.backbones, will_run=of_media or bool(main.source.texts))
    options = dataclasses.replace(options, backbones=backbones)
    embedded_by = _embedded_by(options, main.source)
    options.vectors.aliases.warn_of_strays(annotations.labels)
    common = annotations.at_least(options.min_count, places) if options.min_count else annotations
    if rare := sorted(set(annotations.labels) - set(common.labels)):
        log.warning("--min-count leaves out %d labels: %s", len(rare), quoted(rare))
    if options.dry_run:
        options.echo(_account(common, joined, places))
        return None

    annotations, embeddings = _with_vectors(options, embedded_by, annotations, common.labels)
    if sort_labels:
        annotations = annotations.take_labels(natural_order(annotations.labels))
    related = _similarities(options, annotations)
    out = options.out
    folder = made_folder(out.parent) if out and not is_stream(out) else cache_folder("unpacked")
    try:
        places, features, views, recipe = _staged(options, joined, places, folder)
    except OSError as error:
        raise InputError(f"cannot write {out or folder}: {error.strerror or error}") from None
    recipe.embeddings = {name: own.source for name, own in embeddings.items()}
    recipe.aliases = options.vectors.aliases.phrases
    recipe.wordings = {name: own.wording for name, own in embeddings.items()}
    recipe.pictures = [str(path.resolve()) for path in options.pictures if of_media]
    recipe.id_column = options.id_column
    kept = annotations.take_rows(places)
    originals = (own.source.originals(own.rows_at(places)) for own in joined.values())
    dataset = Dataset(
        features=features,
        lengths=features.lengths,
        space=recipe.backbone,
        views=views,
        sources=next(filter(None, originals), None),
        targets=kept.targets,
        labels=kept.labels,
        ids=kept.ids,
        partition=kept.partition,
        groups=kept.groups,
        published_unseen=kept.published_unseen,
        embeddings={name: own.matrix(kept.labels) for name, own in embeddings.items()},
        embedding_spaces={name: own.space for name, own in embeddings.items() if own.space},
        default_embedding=next(iter(embeddings)),
        similarities=related,
        name=str(options.name or ""),
        description=options.description or "",
        recipe=recipe,
    )
    if out:
        save_dataset(dataset, out)
        options.echo(_summary(dataset, out))
    options.echo(_account(annotations, joined, places))
    return dataset


def _pinned(backbones: Mapping[str, str], will_run: bool) -> dict[str, str]:
    """Beside features that were made elsewhere, a backbone may be only a name."""
    found: dict[str, str] = {}
    for name, backbone in backbones.items():
        try:
            found[name] = spelt_as(pinned(backbone), found.values())
        except InputError:
            if will_run or "@" in backbone:
                raise
            found[name] = backbone
    return found


def _embedded_by(options: ImportOptions, source: FeatureSource) -> dict[str, str]:
    """A backbone that reads words embeds the labels too. For any other, the usual encoder does.

    `--embeddings` takes their place, unless there are several backbones to be compared.
    """
    given, usual = options.vectors.sources, named_sources([DEFAULT_ENCODER], "embeddings")
    if given and len(options.backbones) < 2:
        return given
    embeddings = dict(given)
    for name, backbone in options.backbones.items():
        try:
            reads_words = bool(source.texts) or is_joint(backbone)
        except InputError as error:
            log.warning("%s. So it will not embed the labels", str(error).rstrip("."))
            reads_words = False
        if reads_words and not any(same_space(own, backbone) for own in given.values()):
            embeddings[f"{name}-labels" if name in embeddings else name] = backbone
        elif not given:
            embeddings = embeddings | usual | embeddings
    return embeddings or usual


def _with_vectors(
    options: ImportOptions, sources: Mapping[str, str], annotations: Annotations, wanted: list[str]
) -> tuple[Annotations, dict[str, Embedding]]:
    """The annotations of the wanted labels that have a vector in each embedding, and those."""
    labels, embeddings = annotations.labels, {}
    aliases, prompts = options.vectors.aliases, options.vectors.prompts
    in_order, spaces = annotations.has_columns, list(options.backbones.values())
    for name, source in sources.items():
        # The rows of a bare matrix stand for all labels, wanted or not.
        asked = labels if suffix(Path(source)) == ".npy" else wanted
        embeddings[name] = embed_labels(source, asked, aliases, prompts, in_order, spaces)
        vectors = embeddings[name].vectors
        warn_of_twins(vectors, source)
        if lacking := [label for label in wanted if label not in vectors]:
            gap = f"{source} has no vector for {len(lacking)} of the {len(wanted)} labels"
            if not options.drop_unknown_labels:
                raise InputError(
                    f"{gap}: {quoted(lacking, 40)}. Give them other words with --alias "
                    "LABEL=WORDS, or leave them out with --drop-unknown-labels"
                )
            log.warning("%s, which are dropped: %s", gap, quoted(lacking, 40))
    usable = set(wanted).intersection(*(own.vectors for own in embeddings.values()))
    kept = [column for column, label in enumerate(labels) if label in usable]
    if not kept:
        raise InputError("no label has a vector")
    return annotations.take_labels(kept), embeddings


def _similarities(options: ImportOptions, annotations: Annotations) -> dict[str, Array]:
    found, aliases = {}, options.vectors.aliases
    if options.hierarchy:
        found["hierarchy"] = similarities.hierarchy(options.hierarchy, annotations.labels, aliases)
    if options.cooccurrence:
        found["cooccurrence"] = similarities.cooccurrence(
            options.cooccurrence, annotations, aliases
        )
    return found


def _staged(
    options: ImportOptions, joined: Mapping[str, Joined], places: list[int], folder: Path
) -> tuple[list[int], StagedFeatures, dict[str, View], Recipe]:
    """The places whose features could be read, those features, their views and their recipe."""
    main, staging = joined[FEATURES], Staging(folder)
    first, *other_backbones = options.backbones.items() or [("", None)]
    how = dataclasses.replace(options.reading, backbone=first[1])
    if main.source.texts and other_backbones:
        # Views share their lengths, and each backbone has windows of its own.
        how = dataclasses.replace(how, segments=how.segments or 1)
    rows, recipe = stage(main.source, main.rows_at(places), how, staging)
    readable = set(rows)
    places = [place for place in places if main.rows[place] in readable]
    features, views = staging.features, _regions(FEATURES, staging, how, recipe)

    how = dataclasses.replace(how, skip_broken=False)
    others = {}
    for name, own in list(joined.items())[1:]:
        # --backbone says what made the first features, and nothing of other arrays.
        as_arrays = dataclasses.replace(how, backbone=None, precision=None, regions=None)
        others[name] = own, how if holds_media(own.source, own.rows_at(places)) else as_arrays
    for name, backbone in other_backbones:
        others[name] = main, dataclasses.replace(how, backbone=backbone)
    for name, (own, own_options) in others.items():
        staging = Staging(folder)
        _, made = stage(own.source, own.rows_at(places), own_options, staging)
        view = staging.features
        alike = view.steps == features.steps
        if view.lengths != (features.lengths if alike else [view.steps] * len(places)):
            raise InputError(
                f"a view has the lengths of the first features, or one length for all, and {name} "
                "has neither: give a smaller --segments"
            )
        own_views = {name: View(view, made.backbone), **_regions(name, staging, own_options, made)}
        if clashes := own_views.keys() & views.keys():
            raise InputError(f"two views are named {min(clashes)!r}: give one another name")
        views |= own_views
        if made.region_span:
            recipe.view_framings |= dict.fromkeys(own_views, (made.centre_crop, made.region_span))
        recipe.weights |= made.weights
        recipe.signatures |= made.signatures
    return places, features, views, recipe


def _regions(view: str, staging: Staging, how: FeatureOptions, made: Recipe) -> dict[str, View]:
    if not staging.regions.lengths:
        return {}
    grid = (how.regions, how.regions) if how.regions else made.grid
    return {regions_name(view): View(staging.regions, made.backbone, "regions", grid)}


def _summary(dataset: Dataset, out: Path) -> str:
    instances, parts = dataset.instances, dataset.describe_partition()
    steps = f"up to {instances.steps} steps of " if instances.steps > 1 else ""
    views = f", views: {', '.join(instances.views)}" if instances.views else ""
    return (
        f"Wrote {out}: {len(dataset):,} instances{f' ({parts})' if parts else ''}, "
        f"{len(dataset.labels):,} labels, {steps}{instances.dim:,} features{views}."
    )


def _account(annotations: Annotations, joined: Mapping[str, Joined], places: list[int]) -> str:
    """What was understood of the instances at some places among the annotations."""
    annotations = annotations.take_rows(sorted(places))
    targets = annotations.targets
    each, counts = targets.count(PRESENT, axis=1), targets.count(PRESENT, axis=0)
    parts = Counter(annotations.partition or ())
    roles = (
        f"{role}: {some((c or '(unnamed)' for c in own), 40 if role == 'not used' else 4)}"
        for role, own in annotations.roles.items()
        if own
    )
    facts = {"format": annotations.tool, "columns": "; ".join(roles)}
    for name, (source, rows) in joined.items():
        facts[name if name == FEATURES else f"view {name}"] = _kind_of(source, rows[places[0]])
    facts |= {
        "instances": f"{len(targets):,}, of which {np.sum(each == 0):,} have no label",
        "partition": ", ".join(f"{count:,} {part}" for part, count in parts.items()),
        "groups": f"{len(set(annotations.groups)):,}" if annotations.groups else "",
        "labels": f"{targets.width:,}, each on {counts.min():,} to {counts.max():,} instances",
        "an instance has": f"{each.min()} to {each.max()} labels, {each.mean():.2f} on average",
        "ignored cells": f"{ignored:,}" if (ignored := targets.count(IGNORED)) else "",
    }
    lines = [f"{heading:16} {text}" for heading, text in facts.items() if text]
    samples = np.unique(np.linspace(0, len(targets) - 1, _SAMPLES).astype(int))
    for row, cells in zip(samples, targets.take(samples).dense(), strict=True):
        names = [annotations.labels[column] for column in np.flatnonzero(cells == PRESENT)]
        part = f" ({annotations.partition[row]})" if annotations.partition else ""
        listed = some(map(repr, names), 6) or "no label"
        lines.append(f"{'sample':16} {annotations.ids[row]}{part}: {listed}")
    return "\n".join(lines)


def _kind_of(source: FeatureSource, row: int) -> str:
    where = f"{source.path}{f', {source.key}' if source.key else ''}"
    if source.texts:
        return f"{where}: texts, such as {textwrap.shorten(source.texts[row], 50)!r}"
    if source.files and is_media(source.files[row][0]):
        return f"{where}: pictures or videos, such as {source.files[row][0].name}"
    if source.columns:
        return f"{where}: {len(source.columns):,} columns: {some(source.columns)}"
    with reading(source.path), source.open(row) as array:
        sizes = [array.shape[axis] for axis in long_axes(array.shape)] or [1]
    return f"{where}: arrays, of which the first has {' x '.join(map(str, sizes))} values"
