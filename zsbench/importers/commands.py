"""One function for each kind of import. `given` holds the options of its command.

Each writes a dataset file, and returns a line that says what the file holds.
"""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from zsbench._utils.errors import InputError
from zsbench._utils.files import check_output, files_under
from zsbench.core.dataset import Dataset
from zsbench.data.file import data_folders
from zsbench.encoders.catalogue import is_joint
from zsbench.encoders.kinds import DEFAULT_ENCODER
from zsbench.encoders.prompts import checked_prompts
from zsbench.importers.aliases import Aliases
from zsbench.importers.annotations import Annotations, read_annotations
from zsbench.importers.assembly import ImportOptions, assemble
from zsbench.importers.extraction import FeatureOptions
from zsbench.importers.layouts import arff, breakfast, charades, coco, nus_wide, open_images, voc
from zsbench.importers.layouts.parts import parts_of
from zsbench.importers.readers.archives import as_folder, is_archive
from zsbench.importers.readers.table import read_names
from zsbench.importers.sources import FeatureSource, open_source, text_source
from zsbench.importers.vectors import check_prompts_apply, named_sources

log = logging.getLogger(__name__)

Given = Mapping[str, Any]

_LABELS_FILE = "labels.csv"


def import_table(given: Given) -> str:
    options = _options(given, None, "")
    with _table_of_labels(given) as table:
        annotations = read_annotations(table, given["separator"], given["minus_one"])
    with _features(given, annotations, None, by_position=True) as source:
        return _summary(assemble(options, annotations, source, sort_labels=True), options)


def import_charades(given: Given) -> str:
    options = _options(given, "charades", charades.CREDIT)
    with as_folder(given["sources"]) as folder:
        annotations = charades.read_charades(folder)
        with _features(given, annotations, folder / "features") as source:
            charades.warn_of_leak(source)
            return _summary(assemble(options, annotations, source), options)


def import_breakfast(given: Given) -> str:
    options = _options(given, "breakfast", f"{breakfast.CREDIT}, fold {given['fold']}")
    with as_folder(given["sources"]) as root:
        folder = breakfast.release_folder(root)
        annotations = breakfast.read_breakfast(folder, given["fold"])
        with _features(given, annotations, folder / "features") as source:
            source.steps_axis = None if source.steps else "last"
            return _summary(assemble(options, annotations, source), options)


def import_voc(given: Given) -> str:
    with as_folder(given["sources"], voc.is_class_list if given["features"] else bool) as root:
        folder = voc.year_folder(root, given["year"])
        options = _options(given, f"voc{voc.year_of(folder)}", voc.CREDIT)
        annotations = voc.read_voc(folder)
        with _features(given, annotations, folder / "JPEGImages") as source:
            listed = source if given["features"] else source.only(annotations.ids)
            return _summary(assemble(options, annotations, listed), options)


def import_coco(given: Given) -> str:
    options = _options(given, "coco", coco.CREDIT)
    annotations = coco.read_coco(parts_of(given["files"], given["test"]))
    with _features(given, annotations, None) as source:
        coco.name_by_file(source, annotations)
        if given["test_list"]:
            everything = annotations.ids
            annotations = coco.with_test_list(annotations, given["test_list"])
            source = source.without(sorted(set(everything) - set(annotations.ids)))
        return _summary(assemble(options, annotations, source), options)


def import_nus_wide(given: Given) -> str:
    options = _options(given, "nus-wide", nus_wide.CREDIT)
    if not given["features"]:
        raise InputError("give the features, or the folder of pictures, with --features")
    with as_folder(given["sources"], nus_wide.is_annotation) as folder:
        annotations = nus_wide.read_nus_wide(folder)
    with _features(given, annotations, None) as source:
        return _summary(assemble(options, annotations, source), options)


def import_open_images(given: Given) -> str:
    options = _options(given, "open-images", open_images.CREDIT)
    if not given["features"]:
        raise InputError("give the features, or the folder of pictures, with --features")
    with as_folder(given["sources"], open_images.is_annotation) as folder:
        annotations = open_images.read_open_images(folder, given["unseen"])
    with _features(given, annotations, None) as source:
        return _summary(assemble(options, annotations, source), options)


def import_arff(given: Given) -> str:
    xml, first, last = given["xml"], given["first_labels"], given["last_labels"]
    if sum(map(bool, (xml, first, last))) > 1:
        raise InputError("give one of --xml, --first-labels and --last-labels")
    options = _options(given, None, "")
    parts = parts_of(given["files"], given["test"])
    annotations, source = arff.read_arff(parts, xml, -last if last else first)
    return _summary(assemble(options, annotations, source, sort_labels=True), options)


def import_download(given: Given) -> str:
    from zsbench.importers.download import get_dataset  # Only this command needs pooch.

    options = _options(given, given["dataset"], "")
    dataset = get_dataset(given["dataset"], options, given["mirror"], given["with_counts"])
    return _summary(dataset, options)


def _options(given: Given, usual_name: str | None, credit: str) -> ImportOptions:
    out = given["out"] or _in_data_folder(given["name"] or usual_name, given["force"])
    read = [value for key, value in given.items() if isinstance(value, Path) and key != "out"]
    backbones = named_sources(given.get("backbone", ()), "backbones")
    first, *others = list(backbones) or [""]
    if {"features", "regions"} & set(others):
        raise InputError(
            "a backbone cannot be named `features` or `regions`: those names are taken"
        )
    prompts = checked_prompts(given["prompt"])
    embeddings = named_sources(given["embeddings"]) or _default_embeddings(backbones, given)
    check_prompts_apply(prompts, embeddings.values())
    read += map(Path, embeddings.values())
    check_output(out, *read, *given.get("files", ()))
    return ImportOptions(
        out=out,
        name=given["name"] or out.stem,
        description=given.get("description") or credit,
        features=FeatureOptions.among({**given, "backbone": backbones.get(first)}),
        other_backbones={name: backbones[name] for name in others},
        pictures=[given["features"]] if given.get("features") else given.get("sources", ()),
        strict=given.get("strict", False),
        embeddings=embeddings,
        prompts=prompts,
        aliases=Aliases.among(given),
        drop_unknown_labels=given["drop_unknown_labels"],
        hierarchy=given.get("hierarchy"),
        cooccurrence=given.get("cooccurrence"),
    )


def _default_embeddings(backbones: dict[str, str], given: Given) -> dict[str, str]:
    """A backbone that reads words embeds the labels too. For any other, the usual encoder does."""
    usual = named_sources([DEFAULT_ENCODER])
    embeddings: dict[str, str] = {}
    for name, backbone in backbones.items():
        embeddings |= {name: backbone} if given.get("text_column") or _is_joint(backbone) else usual
    return embeddings or usual


def _is_joint(backbone: str) -> bool:
    try:
        return is_joint(backbone)
    except InputError as error:  # Beside features that were made elsewhere, it is only a name.
        log.warning("%s. So it will not embed the labels", str(error).rstrip("."))
        return False


@contextmanager
def _table_of_labels(given: Given) -> Iterator[Path]:
    """The one that was named; or else the table of texts, or a labels.csv among the pictures."""
    features = given["features"]
    if given["labels"] or (features and given["text_column"]):
        yield given["labels"] or features
        return
    if not (features and (features.is_dir() or is_archive(features))):
        raise InputError("give the table of labels with --labels")
    with as_folder([features], lambda name: name.lower().endswith(_LABELS_FILE)) as folder:
        found = [file for file in files_under(folder) if file.name.lower() == _LABELS_FILE]
        if len(found) != 1:
            raise InputError(
                f"give the table of labels with --labels: {features} holds {len(found)} files "
                f"named {_LABELS_FILE}"
            )
        yield found[0]


def _in_data_folder(name: str | None, force: bool) -> Path:
    if name is None:
        raise InputError("say where the dataset goes: --out FILE.h5, or --name NAME")
    if Path(name).name != name:
        raise InputError(f"--name takes a plain name: for the path {name}, use --out")
    path = data_folders()[0] / f"{name}.h5"
    if path.exists() and not force:
        raise InputError(f"{path} exists already, and `-d {name}` reads it. --force replaces it")
    return path


@contextmanager
def _features(
    given: Given, annotations: Annotations, usual: Path | None, by_position: bool = False
) -> Iterator[FeatureSource]:
    path = given["features"] or (usual if usual and usual.is_dir() else None)
    if path is None:
        raise InputError("give the features, pictures or videos with --features")
    if column := given.get("text_column"):
        yield text_source(path, column)
        return
    ids = read_names(given["ids"], "id") if given["ids"] else None
    with open_source(path, given["feature_key"], annotations.ids, ids) as source:
        if source.names is None and not by_position:
            raise InputError(f"{path} has no ids: name its rows with --ids")
        yield source


def _summary(dataset: Dataset, options: ImportOptions) -> str:
    instances, parts = dataset.instances, dataset.describe_partition()
    steps = f"up to {instances.steps} steps of " if instances.steps > 1 else ""
    views = f", views: {', '.join(instances.views)}" if instances.views else ""
    return (
        f"Wrote {options.out}: {len(dataset):,} instances{f' ({parts})' if parts else ''}, "
        f"{len(dataset.labels):,} labels, {steps}{instances.dim:,} features{views}."
    )
