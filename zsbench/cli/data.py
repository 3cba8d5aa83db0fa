"""`zsbench data`, with its imports and downloads."""

from typing import TYPE_CHECKING, Any

import click

import zsbench
from zsbench._utils.escaping import printable
from zsbench.cli import import_options as shared
from zsbench.cli import options
from zsbench.cli.base import command, group
from zsbench.cli.options import EXISTING, FILE, FOLDER, NEW_FILE, together

if TYPE_CHECKING:
    from zsbench.api.imports import Layout

DOWNLOADS = ["voc2007", "voc2012", "audioset-mini", "emoji", "openclipart", "nlupp", "tate"]

release = click.argument(
    "sources", nargs=-1, required=True, type=EXISTING, metavar="FOLDER|ARCHIVE..."
)
annotation_files = together(
    click.argument("sources", nargs=-1, required=True, type=FILE, metavar="FILES..."),
    click.option("--test", type=FILE, help="The test partition.  [default: by the files' names]"),
)

dataset_argument = click.argument("dataset", required=False)


@group("import")
def import_group() -> None:
    """Turn your own files, or a known dataset's, into a dataset file.

    A FOLDER may also be one or more tar or zip archives. A known dataset is named after its
    command, and VOC after its year too, unless you give --name. A failed import writes no file, and
    leaves an existing one as it was.
    """


@import_group.command()
@click.option(
    "--labels",
    type=EXISTING,
    help="A table of `id` with a 0/1 column for each label, a `labels` list, or one `label` a row; "
    "a matrix; or an annotation tool's export.  [default: the table of --features, or "
    "labels.csv in its folder]",
)
@shared.text_column
@shared.label_table
@click.option(
    "--minus-one",
    type=click.Choice(["absent", "ignored"]),
    help="What -1 means.  [default: absent if there is no 0]",
)
@shared.every_kind
def table(**given: Any) -> None:
    """Any features, pictures, videos or texts, with a table of labels."""
    _import("table", **given)


@import_group.command()
@release
@shared.every_kind
def charades(**given: Any) -> None:
    """Charades, from the folder with Charades_v1_train.csv.

    It also reads Charades_v1_test.csv, Charades_v1_classes.txt and, without --features, the folder
    features/. The partition is the official one, the groups are the subjects, and videos with no
    action are kept.

    The official features, and I3D fine-tuned on Charades, were trained on all 157 labels, so they
    leak the unseen ones. The import warns if the files' layout or path suggests one of these, but
    cannot tell from the numbers.
    """
    _import("charades", **given)


@import_group.command()
@release
@click.option(
    "--fold", type=click.IntRange(1, 4), default=1, show_default=True, help="The fold to test on."
)
@shared.every_kind
def breakfast(**given: Any) -> None:
    """Breakfast, from the folder with groundTruth.

    A file in groundTruth has a label for each frame, or lines like `1-30 SIL`. SIL is the
    background, and does not become a label. It also reads any mapping.txt and splits/ and, without
    --features, the folder features/. The groups are the persons, and a clip that the fold's lists
    miss goes into its person's partition.
    """
    _import("breakfast", **given)


@import_group.command()
@release
@click.option("--year", type=click.Choice([2007, 2012]), help="Where the devkit has both.")
@shared.every_kind
def voc(**given: Any) -> None:
    """PASCAL VOC 2007 or 2012, from VOCdevkit. Without --features, its pictures are read.

    The partition is trainval and test for 2007. For 2012 it is train, with val as the test
    partition. A label that is marked as difficult becomes an ignored cell.
    """
    _import("voc", **given)


@import_group.command()
@annotation_files
@click.option("--test-list", type=FILE, help="The pictures to test on, by file name or image id.")
@shared.every_kind
def coco(**given: Any) -> None:
    """COCO's instances files. Of a train and a val file, val becomes the test partition.

    An id is the picture's file name without its extension, though features may go by COCO's image
    id. Without --test, the words train, val and test in the names of the files, or else of their
    folders, give the partition. With --test-list, the other test pictures are left out.

    LVIS verifies only a few labels on each picture, and the others become ignored cells. The parent
    category at the start of Roboflow's files does not become a label.
    """
    _import("coco", **given)


@import_group.command("nus-wide")
@release
@shared.every_kind
def nus_wide(**given: Any) -> None:
    """NUS-WIDE's 925 seen tags and 81 unseen concepts, from its four archives of annotations.

    A picture's id is its path in the lists, such as `actor/0002_174174086`. If the features are one
    matrix in the order of Imagelist.txt, add `--ids Imagelist.txt`. The partition is the official
    one.

    The concepts' truth is from Groundtruth, which people judged. The seen labels are those of the
    1,000 commonest Flickr tags that are not concepts, and a tag that the uploader did not give
    counts as absent. One line of Labels_lake_Train.txt holds -1130179. It is read as 0, as in the
    publishers' list of all labels.
    """
    _import("nus-wide", **given)


@import_group.command("open-images")
@release
@click.option(
    "--unseen", type=FILE, help="Their MIDs, one on a line.  [default: unseen*.txt in the folder]"
)
@shared.every_kind
def open_images(**given: Any) -> None:
    """Open Images v4's trainable and unseen labels, from the folder with its annotations.

    Confidence 1 is present and 0 is absent. A picture and a label that have no line were never
    verified, so that cell is ignored. So is a pair that has both verdicts, with a warning. The
    partition is the official one, and you may bring features for only some of the training
    pictures.

    Labels that share a name keep their MIDs too, as in `Snowshoe (/m/0l_yv)`. They get the same
    vector unless you give one of them an alias.
    """
    _import("open-images", **given)


@import_group.command()
@annotation_files
@click.option("--xml", type=FILE, help="Mulan's list of labels.  [default: the one beside FILES]")
@options.count("--first-labels", help="As MEKA's -C N.")
@options.count("--last-labels", help="As MEKA's -C -N.")
@shared.without_features
def arff(**given: Any) -> None:
    """Mulan's or MEKA's ARFF files, dense or sparse.

    By default, MEKA's -C in the relation's name or the XML file beside the ARFF file says which
    attributes are labels. If there are both, they must agree. An attribute named `id` gives the
    ids, which are otherwise row numbers. Several files give the partition as for `coco`.

    Attributes of text or dates and the rows' weights are left out, with a warning. A missing label
    value becomes an ignored cell, and a missing feature value is an error. A nominal feature
    becomes a 0/1 column for each of its values, unless they are all numbers.
    """
    _import("arff", **given)


@command()
@click.argument("dataset", type=click.Choice(DOWNLOADS))
@click.option(
    "--sources",
    is_flag=True,
    help="For a dataset of the open suite: fetch its pictures or texts. With --out or --name, "
    "also import them as a new dataset.",
)
@click.option("--mirror", metavar="URL", help="Another address with the same archives.")
@click.option(
    "--cooccurrence/--no-cooccurrence",
    default=True,
    show_default=True,
    help="Also download the other year, to count co-occurrences on it.",
)
@shared.backbone
@shared.label_vectors
@shared.output
def get(**given: Any) -> None:
    """Download a dataset, extract its features and embed its labels. Then `-d NAME` works.

    Archives are checked by their hashes, and those in the cache's downloads/ are not fetched again.
    VOC gets two similarities: `hierarchy` from WordNet, and `cooccurrence` from the other year's
    trainval annotations. If either source is unavailable, a warning says that it is left out.
    """
    zsbench.get_dataset(**given, echo=_echo)


def _import(layout: "Layout", name: str | None, **given: Any) -> None:
    """A command always writes its dataset, if need be under the usual name."""
    zsbench.import_dataset(layout, **given, name=name or True, echo=_echo)


def _echo(text: str) -> None:
    click.echo("\n".join(map(printable, text.split("\n"))))


@group(commands=[get, import_group])
def data() -> None:
    """Get, import and look at datasets, and write their splits to files."""


@data.command()
@dataset_argument
@options.specs("-p", "--protocol", help="Show its splits. Repeats.")
@options.trials
@options.seed
@options.dev
def info(dataset: str | None, **choices: Any) -> None:
    """Describe a dataset (by default, audioset-mini), and what protocols make of it."""
    options.show(zsbench.dataset_info(dataset, **choices), "table")


@data.command()
@dataset_argument
@click.option("-p", "--protocol", required=True, metavar="SPEC", help="The protocol that draws.")
@options.trials
@options.seed
@options.dev
@click.option("--out", required=True, type=FOLDER, help="The folder for the files.")
@click.option("--force", is_flag=True, help="Replace other splits that the folder holds.")
def split(dataset: str | None, **choices: Any) -> None:
    """Write each trial's split to a JSON file. `zsbench run -p FOLDER` runs them again."""
    for path in zsbench.save_splits(dataset, **choices):
        click.echo(path)


@data.command()
@click.argument("dataset")
@click.option(
    "--embeddings",
    required=True,
    multiple=True,
    metavar="[NAME=]SOURCE",
    help="Word vectors, a table of attributes or an encoder of text. Repeats.",
)
@shared.prompt
@shared.aliases
@click.option("--default", is_flag=True, help="Make the new embedding the dataset's default.")
@click.option("-o", "--out", required=True, type=NEW_FILE, help="It may be the dataset's own file.")
def embed(**given: Any) -> None:
    """Write a dataset again, with one more set of label vectors.

    All else in the file stays as it was, so the runs that are stored for it are still reused.
    """
    zsbench.add_embeddings(**given, echo=_echo)


@data.command()
@click.argument("dataset")
@click.argument("places", nargs=-1, required=True, type=EXISTING, metavar="FOLDER|ARCHIVE...")
@click.option("-o", "--out", type=NEW_FILE, help="[default: the dataset's own file]")
def locate(**given: Any) -> None:
    """Point a dataset file at its pictures or videos, after they or it have moved."""
    _echo(f"Wrote {zsbench.locate_sources(**given)}, which now finds all its files.")
