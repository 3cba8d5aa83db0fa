"""One function for each kind of import. `given` holds the options of its command.

Each writes a dataset file, and returns a line that says what the file holds.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from zsbench._utils.errors import InputError
from zsbench._utils.files import check_output
from zsbench.core.dataset import Dataset
from zsbench.data.file import data_folders
from zsbench.importers.aliases import Aliases
from zsbench.importers.annotations import Annotations, read_annotations
from zsbench.importers.assembly import ImportOptions, assemble
from zsbench.importers.features import FeatureOptions
from zsbench.importers.layouts import arff, breakfast, charades, coco, voc
from zsbench.importers.layouts.parts import parts_of
from zsbench.importers.readers.archives import as_folder
from zsbench.importers.readers.table import read_names
from zsbench.importers.sources import FeatureSource, open_source
from zsbench.importers.vectors import named_sources

Given = Mapping[str, Any]


def import_table(given: Given) -> str:
    options = _options(given, None, "")
    annotations = read_annotations(given["labels"], given["separator"], given["minus_one"])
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
    read += map(Path, named_sources(given["embeddings"]).values())
    check_output(out, *read, *given.get("files", ()))
    return ImportOptions(
        out=out,
        name=given["name"] or out.stem,
        description=given.get("description") or credit,
        features=FeatureOptions.among(given),
        strict=given.get("strict", False),
        embeddings=given["embeddings"],
        aliases=Aliases.read(given["aliases"], given["alias"]),
        drop_unknown_labels=given["drop_unknown_labels"],
        hierarchy=given.get("hierarchy"),
        cooccurrence=given.get("cooccurrence"),
    )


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
    ids = read_names(given["ids"], "id") if given["ids"] else None
    with open_source(path, given["feature_key"], annotations.ids, ids) as source:
        if source.names is None and not by_position:
            raise InputError(f"{path} has no ids: name its rows with --ids")
        yield source


def _summary(dataset: Dataset, options: ImportOptions) -> str:
    instances, parts = dataset.instances, dataset.describe_partition()
    steps = f"up to {instances.steps} steps of " if instances.steps > 1 else ""
    return (
        f"Wrote {options.out}: {len(dataset):,} instances{f' ({parts})' if parts else ''}, "
        f"{len(dataset.labels):,} labels, {steps}{instances.dim:,} features."
    )
