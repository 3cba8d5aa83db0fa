"""`zsbench data import` and `zsbench data get`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from zsbench._utils.escaping import printable
from zsbench.cli import import_options as shared
from zsbench.cli.import_options import EXISTING, FILE
from zsbench.core.errors import InputError

if TYPE_CHECKING:
    from zsbench.core.dataset import Dataset
    from zsbench.importers.annotations import Annotations, MinusOne
    from zsbench.importers.assembly import Import
    from zsbench.importers.sources import Source

Given = dict[str, Any]

release = click.argument(
    "sources", nargs=-1, required=True, type=EXISTING, metavar="FOLDER|ARCHIVE..."
)
annotation_files = shared.together(
    click.argument("files", nargs=-1, required=True, type=FILE),
    click.option("--test", type=FILE, help="The test partition.  [default: by the files' names]"),
)


@click.group("import")
def import_dataset() -> None:
    """Turn your own files, or a known dataset's, into a dataset file."""


@import_dataset.command()
@click.option(
    "--labels",
    required=True,
    type=FILE,
    help="A table of `id` with a 0/1 column for each label, a `labels` list, or one `label` a row.",
)
@click.option("--separator", metavar="TEXT", help="Between listed labels.  [default: ; or | or ,]")
@click.option(
    "--minus-one",
    type=click.Choice(["absent", "ignored"]),
    help="What -1 means.  [default: absent if there is no 0]",
)
@shared.every_kind
def table(labels: Path, separator: str | None, minus_one: "MinusOne | None", **given: Any) -> None:
    """Any features, pictures or videos, with a table of labels."""
    from zsbench.importers.annotations import read_annotations
    from zsbench.importers.assembly import assemble

    job = _job(given, None, "", labels)
    annotations = read_annotations(labels, separator, minus_one)
    with _features(given, annotations, None, by_position=True) as source:
        _announce(assemble(job, annotations, source, sort_labels=True), job)


@import_dataset.command()
@release
@shared.every_kind
def charades(sources: tuple[Path, ...], **given: Any) -> None:
    """Charades, from the folder with Charades_v1_train.csv."""
    from zsbench.importers.assembly import assemble
    from zsbench.importers.layouts.charades import CREDIT, read_charades, warn_of_leak
    from zsbench.importers.readers.archives import as_folder

    job = _job(given, "charades", CREDIT)
    with as_folder(sources) as folder:
        annotations = read_charades(folder)
        with _features(given, annotations, folder / "features") as source:
            warn_of_leak(source)
            _announce(assemble(job, annotations, source), job)


@import_dataset.command()
@release
@click.option("--fold", type=click.IntRange(1, 4), default=1, show_default=True, help="To test on.")
@shared.every_kind
def breakfast(sources: tuple[Path, ...], fold: int, **given: Any) -> None:
    """Breakfast, from the folder with groundTruth."""
    from zsbench.importers.assembly import assemble
    from zsbench.importers.layouts.breakfast import CREDIT, read_breakfast, release_folder
    from zsbench.importers.readers.archives import as_folder

    job = _job(given, "breakfast", f"{CREDIT}, fold {fold}")
    with as_folder(sources) as root:
        folder = release_folder(root)
        annotations = read_breakfast(folder, fold)
        with _features(given, annotations, folder / "features") as source:
            source.steps_axis = None if source.steps else "last"
            _announce(assemble(job, annotations, source), job)


@import_dataset.command()
@release
@click.option("--year", type=click.Choice(["2007", "2012"]), help="Where the devkit has both.")
@shared.every_kind
def voc(sources: tuple[Path, ...], year: str | None, **given: Any) -> None:
    """PASCAL VOC 2007 or 2012, from VOCdevkit. Without --features, its pictures are read."""
    from zsbench.importers.assembly import assemble
    from zsbench.importers.layouts.voc import CREDIT, is_class_list, read_voc, year_folder, year_of
    from zsbench.importers.readers.archives import as_folder

    with as_folder(sources, is_class_list if given["features"] else bool) as root:
        folder = year_folder(root, year)
        job = _job(given, f"voc{year_of(folder)}", CREDIT)
        annotations = read_voc(folder)
        with _features(given, annotations, folder / "JPEGImages") as source:
            listed = source if given["features"] else source.only(annotations.ids)
            _announce(assemble(job, annotations, listed), job)


@import_dataset.command()
@annotation_files
@shared.every_kind
def coco(files: tuple[Path, ...], test: Path | None, **given: Any) -> None:
    """COCO's instances files. Of a train and a val file, val becomes the test partition."""
    from zsbench.importers.assembly import assemble
    from zsbench.importers.layouts.coco import CREDIT, name_by_file, read_coco
    from zsbench.importers.layouts.parts import parts_of

    job = _job(given, "coco", CREDIT, *files, test)
    annotations = read_coco(parts_of(files, test))
    with _features(given, annotations, None) as source:
        name_by_file(source, annotations)
        _announce(assemble(job, annotations, source), job)


@import_dataset.command()
@annotation_files
@click.option("--xml", type=FILE, help="Mulan's list of labels.  [default: the one beside FILES]")
@click.option("--first-labels", type=click.IntRange(1), metavar="N", help="As MEKA's -C N.")
@click.option("--last-labels", type=click.IntRange(1), metavar="N", help="As MEKA's -C -N.")
@shared.without_features
def arff(files: tuple[Path, ...], test: Path | None, xml: Path | None, **given: Any) -> None:
    """Mulan's or MEKA's ARFF files, dense or sparse."""
    from zsbench.importers.assembly import assemble
    from zsbench.importers.layouts.arff import read_arff
    from zsbench.importers.layouts.parts import parts_of

    first, last = given["first_labels"], given["last_labels"]
    if sum(map(bool, (xml, first, last))) > 1:
        raise InputError("give one of --xml, --first-labels and --last-labels")
    job = _job(given, None, "", *files, test, xml)
    annotations, source = read_arff(parts_of(files, test), xml, -last if last else first)
    _announce(assemble(job, annotations, source, sort_labels=True), job)


@click.command()
@click.argument("dataset", type=click.Choice(["voc2007", "voc2012"]))
@click.option("--mirror", metavar="URL", help="Another address with the same archives.")
@click.option(
    "--cooccurrence/--no-cooccurrence",
    "with_counts",
    default=True,
    show_default=True,
    help="Also download the other year, to count co-occurrences on it.",
)
@shared.backbone
@shared.label_vectors
@shared.output
def get(dataset: str, mirror: str | None, with_counts: bool, **given: Any) -> None:
    """Download a dataset, extract its features and embed its labels. Then `-d NAME` works."""
    from zsbench.importers.download import get_dataset

    job = _job(given, dataset, "")
    _announce(get_dataset(dataset, job, mirror, with_counts), job)


def _job(given: Given, usual_name: str | None, credit: str, *inputs: Path | None) -> "Import":
    from zsbench.importers.aliases import Aliases
    from zsbench.importers.assembly import Import
    from zsbench.importers.features import FeatureOptions
    from zsbench.importers.vectors import named_sources

    out = given["out"] or _in_data_folder(given["name"] or usual_name, given["force"])
    read = [value for key, value in given.items() if isinstance(value, Path) and key != "out"]
    read += map(Path, named_sources(given["embeddings"]).values())
    shared.check_output(out, *read, *filter(None, inputs))
    return Import(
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
    from zsbench.data.file import data_folders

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
    given: Given, annotations: "Annotations", usual: Path | None, by_position: bool = False
) -> Iterator["Source"]:
    from zsbench.importers.readers.table import read_names
    from zsbench.importers.sources import open_source

    path = given["features"] or (usual if usual and usual.is_dir() else None)
    if path is None:
        raise InputError("give the features, pictures or videos with --features")
    ids = read_names(given["ids"], "id") if given["ids"] else None
    with open_source(path, given["feature_key"], annotations.ids, ids) as source:
        if source.names is None and not by_position:
            raise InputError(f"{path} has no ids: name its rows with --ids")
        yield source


def _announce(dataset: "Dataset", job: "Import") -> None:
    from zsbench.core.dataset_checks import PARTS

    sizes = {part: len(dataset.rows_in(part)) for part in PARTS}
    parts = ", ".join(f"{size:,} {part}" for part, size in sizes.items() if size)
    instances = dataset.instances
    steps = f"up to {instances.steps} steps of " if instances.steps > 1 else ""
    click.echo(
        printable(
            f"Wrote {job.out}: {len(dataset):,} instances{f' ({parts})' if parts else ''}, "
            f"{len(dataset.labels):,} labels, {steps}{instances.dim:,} features."
        )
    )
