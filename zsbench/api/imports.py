"""Makes datasets: from your own files, from a published dataset's, or by a download."""

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, get_args

from zsbench._utils.errors import InputError, some, unknown
from zsbench._utils.files import AnyPath, files_under
from zsbench._utils.overwriting import guarding_inputs
from zsbench.core.dataset import Dataset, DatasetSource
from zsbench.data.suite import SuiteDataset
from zsbench.importers import layouts
from zsbench.importers.annotations import parts_of
from zsbench.importers.embedding import write_with_embeddings
from zsbench.importers.features import FeatureOptions
from zsbench.importers.io.table import read_names
from zsbench.importers.labels.columns import TableOptions
from zsbench.importers.options import Echo, ImportOptions, Named, VectorOptions, named_sources
from zsbench.importers.staging import parse_axes
from zsbench.importers.vectors import Aliases
from zsbench.registry import discovery
from zsbench.registry.resolve import choose

Texts = str | Sequence[str]
Pairs = Texts | Mapping[str, str]
Sources = AnyPath | Sequence[AnyPath] | Mapping[str, AnyPath]
Layout = Literal["table", "charades", "breakfast", "voc", "coco", "nus-wide", "open-images", "arff"]
Download = Literal["voc2007", "voc2012", "audioset-mini", "emoji", "openclipart", "nlupp", "tate"]
NoneIfDryRun = Any  # With None here, every other caller would have to rule it out.

_OF_FEATURES = (
    "features", "feature_key", "ids", "join", "segments", "axes", "steps_axis", "backbone",
    "regions", "precision", "fps", "skip_broken", "strict", "allow_missing",
)  # fmt: skip
_OF_TABLES = (
    "labels", "text_column", "id_column", "label_column", "value_column", "ignore_column",
    "separator", "minus_one", "unlisted", "vocabulary", "sheet", "partition_column",
    "partition_alias", "group_column",
)  # fmt: skip
# Every layout takes the keywords that none lists.
_OWN_KEYWORDS = {
    "table": (*_OF_FEATURES, *_OF_TABLES),
    "charades": ("sources", *_OF_FEATURES),
    "breakfast": ("sources", *_OF_FEATURES, "fold"),
    "voc": ("sources", *_OF_FEATURES, "year"),
    "coco": ("sources", *_OF_FEATURES, "test", "test_list"),
    "nus-wide": ("sources", *_OF_FEATURES),
    "open-images": ("sources", *_OF_FEATURES, "unseen"),
    "arff": ("sources", "test", "xml", "first_labels", "last_labels"),
}
_CHOICES = {
    "steps_axis": ("first", "last"),
    "precision": ("float32", "bfloat16"),
    "minus_one": ("absent", "ignored"),
    "unlisted": ("absent", "ignored"),
    "fold": (1, 2, 3, 4),
    "year": (2007, 2012),
}
_LEAST = {"segments": 1, "regions": 2, "min_count": 1, "first_labels": 1, "last_labels": 1}
_MOST_FPS = 1000


def import_dataset(
    layout: Layout,
    sources: AnyPath | Sequence[AnyPath] = (),
    *,
    # The features, pictures or videos.
    features: Sources = (),
    feature_key: Texts = (),
    ids: AnyPath | None = None,
    join: bool = False,
    segments: int | None = None,
    axes: Texts | None = None,
    steps_axis: Literal["first", "last"] | None = None,
    backbone: Sources = (),
    regions: int | None = None,
    precision: Literal["float32", "bfloat16"] | None = None,
    fps: float | None = None,
    skip_broken: bool = False,
    strict: bool = False,
    allow_missing: bool = False,
    # The table of labels, for the layout `table`.
    labels: AnyPath | None = None,
    text_column: str | None = None,
    id_column: str | None = None,
    label_column: Texts = (),
    value_column: str | None = None,
    ignore_column: Texts = (),
    separator: str | None = None,
    minus_one: Literal["absent", "ignored"] | None = None,
    unlisted: Literal["absent", "ignored"] | None = None,
    vocabulary: AnyPath | None = None,
    sheet: str | None = None,
    partition_column: str | None = None,
    partition_alias: Pairs = (),
    group_column: str | None = None,
    # For one or two of the other layouts.
    fold: int | None = None,
    year: int | None = None,
    test: AnyPath | None = None,
    test_list: AnyPath | None = None,
    unseen: AnyPath | None = None,
    xml: AnyPath | None = None,
    first_labels: int | None = None,
    last_labels: int | None = None,
    # The labels, their vectors and their similarities.
    min_count: int | None = None,
    embeddings: Sources = (),
    prompt: Texts = (),
    alias: Pairs = (),
    aliases: AnyPath | None = None,
    label_descriptions: AnyPath | None = None,
    drop_unknown_labels: bool = False,
    hierarchy: AnyPath | None = None,
    cooccurrence: AnyPath | None = None,
    # The result.
    out: AnyPath | None = None,
    name: str | bool | None = None,
    force: bool = False,
    description: str | None = None,
    dry_run: bool = False,
    echo: Echo | None = print,
) -> Dataset | NoneIfDryRun:
    """Turn your own files, or a known dataset's, into a dataset, as `zsbench data import` does.

    The layout `table` takes `features` and `labels`. Every other layout takes its `sources`: a
    folder or archives, or for `coco` and `arff` the annotation files.

    Each keyword is the flag of that name, so `--id-column` in a message is `id_column` here. One
    that repeats takes a value or a list, and `NAME=VALUE` texts may be a dictionary.

    The dataset is written to the file `out`, or under its `name` to the data folder. `name=True`
    gives a published dataset its usual name. With neither, nothing is written, and the features
    wait in a temporary file for as long as you hold the dataset, so they need not fit in memory.

    `echo` is given an account of what was understood, and None silences it. `dry_run` stops there,
    before any slow work, and returns None. Bad input raises `InputError`.
    """
    _check_keywords(layout, locals())
    inputs = [sources, features, ids, backbone, labels, vocabulary, test, test_list, unseen, xml]
    inputs += [embeddings, aliases, label_descriptions, hierarchy, cooccurrence]
    with _guarding(inputs, out):
        release = [_existing(source, "sources") for source in _texts(sources)]
        named = [Named.parse(text) for text in _texts(features)]
        instances = [_existing(own.path, "--features") for own in named]
        keys = _texts(feature_key)
        options = ImportOptions(
            features=named,
            feature_keys=keys,
            ids=read_names(_existing(ids, "--ids"), "id") if ids else None,
            id_column=id_column,
            join=join,
            strict=strict,
            allow_missing=allow_missing,
            reading=FeatureOptions(
                feature_key=keys[0] if keys else None,
                segments=segments,
                steps_axis=steps_axis,
                axes=parse_axes(axes) if axes else None,
                regions=regions,
                precision=precision,
                text_column=text_column,
                fps=fps,
                skip_broken=skip_broken,
            ),
            backbones=named_sources(_texts(backbone), "backbones"),
            pictures=instances[:1] or release,
            min_count=min_count,
            vectors=_vectors(embeddings, prompt, alias, aliases, label_descriptions),
            drop_unknown_labels=drop_unknown_labels,
            hierarchy=os.fspath(hierarchy) if hierarchy else None,
            cooccurrence=_optional(cooccurrence, "--cooccurrence"),
            out=_path(out) if out else None,
            name=name,
            force=force,
            description=description,
            dry_run=dry_run,
            echo=echo or _say_nothing,
        )
        match layout:
            case "table":
                columns = TableOptions(
                    id_column=id_column,
                    label_column=_texts(label_column),
                    value_column=value_column,
                    partition_column=partition_column,
                    group_column=group_column,
                    ignore_column=_texts(ignore_column),
                    text_column=text_column,
                    partition_alias=_texts(partition_alias),
                    separator=separator,
                    minus_one=minus_one,
                    unlisted=unlisted,
                    sheet=sheet,
                    vocabulary=_optional(vocabulary, "--vocabulary"),
                )
                return layouts.import_table(_optional(labels, "--labels"), columns, options)
            case "charades":
                return layouts.import_charades(release, options)
            case "breakfast":
                return layouts.import_breakfast(release, fold or 1, options)
            case "voc":
                return layouts.import_voc(release, str(year) if year else None, options)
            case "coco":
                parts = parts_of(release, _optional(test, "--test"))
                return layouts.import_coco(parts, _optional(test_list, "--test-list"), options)
            case "arff":
                if sum(map(bool, (xml, first_labels, last_labels))) > 1:
                    raise InputError("give one of --xml, --first-labels and --last-labels")
                parts = parts_of(release, _optional(test, "--test"))
                count = -last_labels if last_labels else first_labels
                return layouts.import_arff(parts, _optional(xml, "--xml"), count, options)
        return layouts.import_tagged(layout, release, _optional(unseen, "--unseen"), options)


def get_dataset(
    dataset: Download,
    *,
    sources: bool = False,
    mirror: str | None = None,
    cooccurrence: bool = True,
    backbone: Sources = (),
    regions: int | None = None,
    precision: Literal["float32", "bfloat16"] | None = None,
    embeddings: Sources = (),
    prompt: Texts = (),
    alias: Pairs = (),
    aliases: AnyPath | None = None,
    label_descriptions: AnyPath | None = None,
    drop_unknown_labels: bool = False,
    out: AnyPath | None = None,
    name: str | None = None,
    force: bool = False,
    echo: Echo | None = print,
) -> Dataset:
    """Download a dataset, extract its features and embed its labels, as `zsbench data get` does.

    It is written to `out`, or else to the data folder, where its name finds it. `mirror` is another
    address with the same archives. `cooccurrence` also downloads the other year, to count pairs of
    labels on it. The other keywords are those of `import_dataset`.

    For a dataset of the open suite, `sources` fetches its pictures or texts, which the dataset has
    from then on. With `out` or `name` too, they are imported as a new dataset of the same task.
    """
    from zsbench.importers import download, suite  # Only this function needs pooch.

    if dataset not in get_args(Download):
        raise unknown("dataset to download", dataset, get_args(Download))
    if dataset not in download.ARCHIVES:
        if not sources:
            raise InputError(
                f"{dataset} comes with zsbench, so `-d {dataset}` works already. --sources fetches "
                "its pictures or texts"
            )
        importing: dict[str, Any] = {
            "backbone": backbone, "regions": regions, "precision": precision,
            "embeddings": embeddings, "prompt": prompt, "alias": alias, "aliases": aliases,
            "label_descriptions": label_descriptions, "drop_unknown_labels": drop_unknown_labels,
            "out": out, "name": name, "force": force,
        }  # fmt: skip
        if any(importing.values()) and not (out or name):
            raise InputError("say where the new dataset goes: --out FILE.h5, or --name NAME")
        source = discovery.find("dataset", dataset).load(SuiteDataset)()
        inputs = suite.write_sources(source, mirror, echo or _say_nothing)
        if out or name:
            return import_dataset("table", **inputs, **importing, echo=echo)
        return source.load()
    if sources:
        raise InputError(f"--sources is for the open suite: {dataset} keeps its pictures anyway")

    _check_values({"regions": regions, "precision": precision})
    with _guarding([backbone, embeddings, aliases, label_descriptions], out):
        options = ImportOptions(
            reading=FeatureOptions(regions=regions, precision=precision),
            backbones=named_sources(_texts(backbone), "backbones"),
            vectors=_vectors(embeddings, prompt, alias, aliases, label_descriptions),
            drop_unknown_labels=drop_unknown_labels,
            out=_path(out) if out else None,
            name=name or True,
            force=force,
            echo=echo or _say_nothing,
        )
        made = download.download_voc(dataset, mirror, cooccurrence, options)
    assert made is not None
    return made


def add_embeddings(
    dataset: AnyPath | Dataset | DatasetSource,
    *,
    embeddings: Sources,
    out: AnyPath,
    prompt: Texts = (),
    alias: Pairs = (),
    aliases: AnyPath | None = None,
    label_descriptions: AnyPath | None = None,
    default: bool = False,
    echo: Echo | None = print,
) -> Path:
    """Write a dataset again with more label vectors, as `zsbench data embed` does.

    `out`, which is returned, may be the dataset's own file. `default` makes the first new embedding
    the dataset's default. The other keywords are those of `import_dataset`.
    """
    if not embeddings:
        raise InputError("give the source of the new label vectors with --embeddings")
    with _guarding([embeddings, aliases, label_descriptions], out):
        vectors = _vectors(embeddings, prompt, alias, aliases, label_descriptions)
        account = write_with_embeddings(choose("dataset", dataset), _path(out), vectors, default)
    (echo or _say_nothing)(account)
    return _path(out)


def _check_keywords(layout: str, arguments: Mapping[str, object]) -> None:
    if layout not in get_args(Layout):
        raise unknown("layout", layout, get_args(Layout))
    for keyword, value in arguments.items():
        takers = [own for own, keywords in _OWN_KEYWORDS.items() if keyword in keywords]
        if takers and layout not in takers and value:
            raise InputError(
                f"`{keyword}` is not for the layout {layout}, but for {some(takers, 7)}"
            )
    if layout != "table" and not arguments["sources"]:
        raise InputError(f"the layout {layout} needs its folder or files as `sources`")
    _check_values(arguments)


def _check_values(arguments: Mapping[str, object]) -> None:
    for keyword, value in arguments.items():
        if value is None:
            continue
        if keyword in _CHOICES and value not in _CHOICES[keyword]:
            raise InputError(f"`{keyword}` is one of {some(_CHOICES[keyword])}, not {value!r}")
        least = _LEAST.get(keyword)
        if least and not (isinstance(value, Integral) and int(value) >= least):
            raise InputError(f"`{keyword}` is a whole number from {least}, not {value!r}")
        if keyword == "fps" and not (isinstance(value, Real) and 0 < float(value) <= _MOST_FPS):
            raise InputError(f"`fps` is above 0 and at most {_MOST_FPS}, not {value!r}")


def _guarding(inputs: list[Sources | None], out: AnyPath | None) -> AbstractContextManager[None]:
    texts = (text for given in inputs if given is not None for text in _texts(given))
    paths = [Named.parse(text).path for text in texts]
    return guarding_inputs(paths, [_path(out)] if out else [], files_under)


def _vectors(
    embeddings: Sources,
    prompt: Texts,
    alias: Pairs,
    aliases: AnyPath | None,
    descriptions: AnyPath | None,
) -> VectorOptions:
    described = _optional(descriptions, "--label-descriptions")
    words = Aliases.read(_optional(aliases, "--aliases"), _texts(alias), described)
    return VectorOptions.of(_texts(embeddings), _texts(prompt), words)


def _texts(given: Sources) -> list[str]:
    """A keyword's values as a flag that repeats would give them."""
    if isinstance(given, Mapping):
        return [f"{name}={text}" for name, value in given.items() for text in _texts(value)]
    values = [given] if isinstance(given, str) or not isinstance(given, Sequence) else given
    if strays := [value for value in values if not isinstance(value, str | os.PathLike)]:
        raise InputError(
            f"an import takes names and paths of files, not a {type(strays[0]).__name__}. Arrays "
            "that are in memory go to zsbench.Dataset"
        )
    return [os.fspath(value) for value in values]


def _path(given: AnyPath) -> Path:
    return Named(None, os.fspath(given)).path


def _existing(given: AnyPath, keyword: str) -> Path:
    if not (path := _path(given)).exists():
        raise InputError(f"{keyword}: there is no file or folder at {path}")
    return path


def _optional(given: AnyPath | None, keyword: str) -> Path | None:
    return _existing(given, keyword) if given else None


def _say_nothing(text: str) -> None:
    pass
