"""Joins a dataset to train on and another to test on into one, which runs like any other."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from zsbench._utils.errors import InputError, some
from zsbench._utils.lists import grouped
from zsbench.core.arrays import IGNORED, Array
from zsbench.core.dataset import Dataset, Recipe, Wording
from zsbench.core.instances import Instances, View
from zsbench.core.parameters import parameters
from zsbench.core.split import Draw, Protocol, Split, draw_split
from zsbench.core.targets import SparseTargets
from zsbench.core.task import folded
from zsbench.data.stacked import Stacked, stacked_sources
from zsbench.encoders.names import same_space

_ROUNDING = 0.05  # Of the features' spread. Another device or precision moves them by less.
_STATING = (
    "If one encoder made both, name it in the attribute `space` of both files' entries, or give "
    "`zsbench.Dataset` the arguments space= and embedding_spaces="
)


def join(source: Dataset, target: Dataset, dev: bool) -> Dataset:
    """The training and validation rows of `source`, and the test rows of `target`.

    The target's ids, spellings and label vectors are kept, since the scores are about it.
    """
    if difference := _difference(source.instances, target.instances):
        raise InputError(f"their features {difference}")
    recipe = target.recipe or Recipe()
    columns = (source.recipe or Recipe()).columns
    if columns and recipe.columns and (strays := set(columns) ^ set(recipe.columns)):
        raise InputError(f"only one of them has the features {some(sorted(strays))}")
    embeddings = _shared_embeddings(source, target)
    labels, places = _met_labels(source.labels, target.labels)
    new = np.setdiff1d(np.arange(len(target.labels)), places)
    if len(new) == 0:
        raise InputError("the first has every label of the second, so none would be unseen")

    tested, offered = _test_rows(target, dev), _training_rows(source)
    recurs = _recurring(offered, tested)
    if recurs.all():
        raise InputError("every training instance is also a test instance, or is in one's group")
    trained = offered.with_rows(~recurs)
    parts = trained.instances, tested.instances
    views, own_labels = _shared_views(*parts), places >= len(target.labels)
    features, ids = Stacked(parts), [_other_ids(trained.ids, tested.ids), tested.ids]
    partition = np.full(len(trained), "train") if trained.partition is None else trained.partition
    default = target.default_embedding
    joined = Dataset(
        features=features[np.arange(features.shape[0])] if features.fits_in_memory else features,
        lengths=np.concatenate([part.lengths for part in parts]),
        space=target.instances.space,
        views=views,
        ids=np.concatenate(ids),
        groups=_groups(parts, ids),
        sources=stacked_sources(*parts),
        partition=np.concatenate([partition, np.full(len(tested), "test")]),
        labels=labels,
        targets=SparseTargets.stacked(_targets(trained, tested, places, len(labels))),
        published_unseen=[labels[place] for place in new],
        embeddings={
            name: np.vstack([target.embeddings[name], source.embeddings[other][own_labels]])
            for name, other in embeddings.items()
        },
        embedding_spaces={name: target.embedding_spaces[name] for name in embeddings},
        default_embedding=default if default in embeddings else next(iter(embeddings)),
        # Neither says how like the target's new labels the source's own are.
        similarities=None if own_labels.any() else target.similarities,
        recipe=recipe.model_copy(update={"wordings": _wordings(source, target, embeddings)}),
        synthetic=source.synthetic or target.synthetic,
        data_kind=target.data_kind,
    )
    joined.tested_on, joined.test_put_away = tested, dev
    joined.description = " ".join(_notes(joined, source, target, embeddings, int(recurs.sum())))
    return joined


def draw_transfer(protocol: Protocol, spec: str, joined: Dataset, draw: Draw) -> Split:
    """A protocol's split, if it leaves the test rows and the new labels where they are."""
    if parameters(protocol).get("shots"):
        raise InputError(
            f"{spec} cannot be used with --test-on: a shot is a training instance, and the dataset "
            "that is trained on has none with an unseen label"
        )
    split = draw_split(protocol, spec, joined, draw)
    new = np.isin(joined.labels, joined.published_unseen or ())
    if split.seen[new].any() or not np.array_equal(split.test, joined.rows_in("test")):
        raise InputError(
            f"{spec} cannot be used with --test-on, which chooses the test instances and the "
            "unseen labels itself. Use -p ifs, without unseen="
        )
    return split


def _difference(one: Instances, other: Instances) -> str | None:
    """Why two sets of features cannot be read by one model, as the end of a sentence."""
    if one.dim != other.dim:
        return f"differ in size: {one.dim:,} and {other.dim:,}"
    spaces = f"{one.space or 'not stated'} and {other.space or 'not stated'}"
    if one.space is None or other.space is None:
        return f"must be in one space, but the spaces are {spaces}. {_STATING}"
    if not same_space(one.space, other.space):
        return f"are in different spaces: {spaces}"
    if one.dtype != other.dtype and not one.dtype.kind == other.dtype.kind == "f":
        return f"may differ in scale, since they are stored as {one.dtype} and {other.dtype}"
    return None


def _shared_embeddings(source: Dataset, target: Dataset) -> dict[str, str]:
    """For each embedding of the target that has one, the source's in the same space."""

    def fits(name: str, other: str) -> bool:
        return (
            same_space(target.embedding_spaces[name], source.embedding_spaces[other])
            and target.embeddings[name].shape[1] == source.embeddings[other].shape[1]
        )

    def listed(dataset: Dataset) -> str:
        return some(
            f"{name} ({matrix.shape[1]:,} values, space "
            f"{dataset.embedding_spaces.get(name, 'not stated')})"
            for name, matrix in dataset.embeddings.items()
        )

    shared = {}
    for name in target.embedding_spaces:
        if others := [other for other in source.embedding_spaces if fits(name, other)]:
            shared[name] = next(o for o in (name, source.default_embedding, *others) if o in others)
    if not shared:
        unstated = any(own.embeddings.keys() - own.embedding_spaces for own in (source, target))
        raise InputError(
            f"they have no label vectors of one space and size: the first has {listed(source)}, "
            f"and the second has {listed(target)}. "
            + (_STATING if unstated else "`zsbench data embed` adds more to a dataset")
        )
    return shared


def _met_labels(source: Sequence[str], target: Sequence[str]) -> tuple[list[str], Array]:
    """The target's labels and then the source's own, and the place of each of the source's."""
    labels, places = list(target), {name: place for place, name in enumerate(target)}
    in_source = set(source)
    for alike in grouped(dict.fromkeys([*source, *target]), folded):
        ours = [name for name in alike if name not in places]
        theirs = [name for name in alike if name not in in_source]
        if len(ours) == len(theirs) == 1:
            places[ours[0]] = places[theirs[0]]
        elif ours and theirs:
            raise InputError(f"it is not clear which of the labels {some(map(repr, alike))} meet")
    for name in source:
        if places.setdefault(name, len(labels)) == len(labels):
            labels.append(name)
    return labels, np.array([places[name] for name in source])


def _training_rows(source: Dataset) -> Dataset:
    if len(source.rows_in("test")) == len(source):
        raise InputError("every instance of the first is in its test partition")
    return source.without_test()


def _test_rows(target: Dataset, dev: bool) -> Dataset:
    """All its rows, unless it has a test partition. Under `dev`, some others stand in for them."""
    rows = target.rows_in("test")
    if not dev:
        return target.with_rows(np.asarray(target.partition) == "test") if len(rows) else target
    if len(rows) in (0, len(target)):
        raise InputError(
            "--dev leaves nothing to test on: all instances of the second are test instances. "
            "Give it a partition with others too"
        )
    rest = target.without_test()
    rows = rest.rows_in("val")
    if len(rows) == 0:  # Only half, since the source may have the same instances.
        units = rest.ids if rest.groups is None else rest.groups
        rows = Draw(0, 0).rows(np.arange(len(rest)), units, len(rest) // 2, "test")
    return rest.with_rows(np.isin(np.arange(len(rest)), rows)) if len(rows) else rest


def _recurring(source: Dataset, tested: Dataset) -> Array:
    """A mask of the source's rows that are test rows too, or are in the group of one."""
    known = {mark for marks in _marks_by_row(tested) for mark in marks}
    recurs = np.array([not known.isdisjoint(marks) for marks in _marks_by_row(source)])
    # Unrelated datasets can number their rows alike, so an id counts only with its features.
    _, ours, theirs = np.intersect1d(source.ids, tested.ids, return_indices=True)
    if len(ours):
        one, other = source.instances.take(ours).pooled, tested.instances.pooled
        spread = np.sqrt(other.var(axis=0).sum())
        recurs[ours] |= np.linalg.norm(one - other[theirs], axis=1) <= _ROUNDING * spread
    return recurs


def _marks_by_row(dataset: Dataset) -> Iterator[tuple[object, ...]]:
    """Each row's features, text or path, and group. A group's bare number means nothing outside."""
    kinds: list[Sequence[object]] = [list(map(bytes, dataset.row_digests))]
    if sources := dataset.instances.kept_sources:
        texts = sources.paths() if sources.kind == "path" else map(folded, sources.values)
        kinds.append([("source", text) for text in texts])
    if dataset.groups is not None:
        names = dataset.groups.tolist()
        kinds.append([object() if name.isdigit() else ("group", name) for name in names])
    return zip(*kinds, strict=True)


def _other_ids(ids: Array, taken: Array) -> Array:
    while np.isin(ids, taken).any():
        ids = np.char.add("train/", ids)
    return ids


def _groups(parts: Sequence[Instances], ids: Sequence[Array]) -> Array | None:
    if all(part.groups is None for part in parts):
        return None
    pairs = zip(parts, ids, strict=True)
    return np.concatenate([own if part.groups is None else part.groups for part, own in pairs])


def _shared_views(one: Instances, other: Instances) -> dict[str, View]:
    def form(view: Instances, main: Instances) -> object:
        """Only steps that are those of the features have lengths, and so can be padded."""
        follows = view.axis == "time" and view.steps == main.steps
        return view.axis, view.grid, None if follows else view.steps

    return {
        name: View(Stacked([ours, theirs]), theirs.space, theirs.axis, theirs.grid)
        for name, theirs in other.views.items()
        if (ours := one.views.get(name))
        and not _difference(ours, theirs)
        and form(ours, one) == form(theirs, other)
    }


def _targets(
    trained: Dataset, tested: Dataset, places: Array, width: int
) -> Iterator[SparseTargets]:
    """A test row ignores the labels that only the source has, so that no metric reads them.

    No one reads a training row's cells of the unseen labels, which are left unlisted to save room.
    """
    for dataset, columns, rest in [
        (trained, places, trained.sparse_targets.unlisted),
        (tested, np.arange(len(tested.labels)), IGNORED),
    ]:
        for _, block in dataset.sparse_targets.dense_blocks():
            wide = np.full((len(block), width), rest, np.int8)
            wide[:, columns] = block
            yield SparseTargets.of_dense(wide)


def _wordings(source: Dataset, target: Dataset, shared: Mapping[str, str]) -> dict[str, Wording]:
    """A label's words go with the vector that it was given."""
    wordings, of_target = {}, set(map(folded, target.labels))
    for name, other in shared.items():
        ours, theirs = source.label_vectors(other).wording, target.label_vectors(name).wording
        own = {label: words for label, words in ours.aliases.items() if label not in of_target}
        wordings[name] = Wording(prompts=theirs.prompts, aliases=theirs.aliases | own)
    return wordings


def _notes(
    joined: Dataset, source: Dataset, target: Dataset, embeddings: Mapping[str, str], recurring: int
) -> Iterator[str]:
    yield "Trained on one dataset and tested on another: all trials have the same unseen labels."
    if unscored := len(joined.labels) - len(target.labels):
        yield f"Labels that only the first has are trained on, and not scored: {unscored:,}."
    if recurring:
        yield (
            "Training instances that are left out, because a test instance has their features, "
            f"text, file or group: {recurring:,}."
        )
    kept, unused = joined.instances, []
    for dataset, used in [(source, set(embeddings.values())), (target, set(embeddings))]:
        unused += [f"view {name}" for name in dataset.instances.views if name not in kept.views]
        unused += [f"{name} label vectors" for name in dataset.embeddings if name not in used]
        unused += [
            f"{n} similarities" for n in dataset.similarities if n not in joined.similarities
        ]
        if dataset.instances.kept_sources and not kept.kept_sources:
            unused.append("texts or files")
    if unused:
        yield f"Not used, since the two do not share them: {', '.join(dict.fromkeys(unused))}."
