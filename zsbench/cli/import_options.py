"""The options that imports and `predict` share."""

from functools import partial

import click

from zsbench.cli import options
from zsbench.cli.options import EXISTING, FILE, NEW_FILE, together
from zsbench.encoders.kinds import DEFAULT_BACKBONE, DEFAULT_ENCODER

RATE = click.FloatRange(0, 1000, min_open=True)


output = together(
    click.option(
        "-o",
        "--out",
        type=NEW_FILE,
        help="The dataset file.  [default: NAME.h5 in the data folder]",
    ),
    click.option("--name", metavar="NAME", help="The dataset's name in tables, and for -d."),
    click.option("--force", is_flag=True, help="Replace NAME.h5 in the data folder."),
)
skip_broken = click.option(
    "--skip-broken", is_flag=True, help="Leave out unreadable pictures and videos."
)
feature_key = partial(click.option, "--feature-key", metavar="NAME")
id_column = click.option(
    "--id-column",
    metavar="NAME",
    help="The ids, in each table.  [default: id, or a first column with no name]",
)
reading_features = together(
    click.option("--ids", type=FILE, help="The id of each row of features that have none."),
    click.option("--join", is_flag=True, help="Put several sources' features side by side."),
    click.option(
        "--axes",
        metavar="NAME,...",
        help="Each of an instance's axes: time, crops, patches or features.",
    ),
    click.option(
        "--steps-axis",
        type=click.Choice(["first", "last"]),
        help="Whether sequences are (T, d) or (d, T).  [default: the axis whose length varies]",
    ),
    skip_broken,
)
precision = click.option(
    "--precision",
    type=click.Choice(["float32", "bfloat16"]),
    help="Of extraction.  [default: float32]",
)
regions = click.option(
    "--regions", type=click.IntRange(2), metavar="N", help="Also extract N x N regions."
)
backbone = together(
    click.option(
        "--backbone",
        multiple=True,
        metavar="[NAME=]MODEL",
        help="For pictures, videos or texts: a Hugging Face NAME[@REVISION] or folder, "
        "open_clip:NAME, timm:NAME or FILE.py:CLASS. Repeats, and each after the first gives a "
        f"view.  [default: {DEFAULT_BACKBONE}; for texts, {DEFAULT_ENCODER}]",
    ),
    regions,
    precision,
)
text_column = click.option(
    "--text-column", metavar="NAME", help="The instances are the texts in this column of a table."
)
prompt = click.option(
    "--prompt",
    multiple=True,
    metavar="TEXT",
    help="With {} for a label's words. Repeats, and their vectors are averaged.  "
    "[default: five for a model of pictures, and else none]",
)
fps = click.option(
    "--fps",
    type=RATE,
    metavar="RATE",
    help="Frames to take from each second of video.  [default: 1]",
)
features = together(
    click.option(
        "--features",
        multiple=True,
        metavar="[NAME=]PATH",
        help="A table, a file of arrays, or a folder with a file for each id: features, a picture "
        "or a video. Repeats, and each after the first gives a view.",
    ),
    feature_key(multiple=True, help="The array to read, where there are several. Repeats."),
    options.count(
        "--segments",
        metavar="T",
        help="Average sequences into at most T steps.  [default: 20; a 3-D array keeps its own]",
    ),
    reading_features,
    backbone,
    fps,
    click.option("--strict", is_flag=True, help="Stop if an id has features or labels alone."),
    click.option("--allow-missing", is_flag=True, help="Go on if many ids have no features."),
)
aliases = together(
    click.option("--alias", multiple=True, metavar="LABEL=WORDS", help="Other words. Repeats."),
    click.option("--aliases", type=FILE, help="A table of `label`, `alias` and `wordnet`."),
    click.option(
        "--label-descriptions",
        type=FILE,
        help="A table of `label` and `description`, which is embedded in place of the name.",
    ),
)
label_vectors = together(
    click.option(
        "--embeddings",
        multiple=True,
        metavar="[NAME=]SOURCE",
        help="Word vectors, a table of attributes or an encoder of text. Repeats, and the first "
        f"is the dataset's default.  [default: a backbone that reads words, or {DEFAULT_ENCODER}]",
    ),
    prompt,
    aliases,
    click.option("--drop-unknown-labels", is_flag=True, help="Leave out labels with no vector."),
)
similarities = together(
    click.option(
        "--hierarchy",
        metavar="SOURCE",
        help="`wordnet`, a table of `parent` and `child`, or an ontology in JSON.",
    ),
    click.option(
        "--cooccurrence", type=EXISTING, help="A table of counts, or other instances' annotations."
    ),
)
description = click.option("--description", metavar="TEXT", help="Shown by `data info`.")

label_table = together(
    id_column,
    click.option(
        "--label-column",
        multiple=True,
        metavar="NAME",
        help="One that lists labels, or a label's own. Repeats.  [default: labels, or all others]",
    ),
    click.option("--value-column", metavar="NAME", help="Says whether a row's label is present."),
    click.option(
        "--ignore-column",
        multiple=True,
        metavar="NAME",
        help="One to leave out, in either table. Repeats.",
    ),
    click.option("--separator", metavar="TEXT", help="Between labels.  [default: ; or | or ,]"),
    click.option(
        "--unlisted",
        type=click.Choice(["absent", "ignored"]),
        help="What an empty cell means, and a pair that has no row.",
    ),
    click.option("--vocabulary", type=FILE, help="The names of labels that go by codes."),
    click.option("--sheet", metavar="NAME", help="The one with the labels, in a workbook."),
    click.option(
        "--partition-column",
        metavar="NAME",
        help="The one with train, val or test.  [default: partition]",
    ),
    click.option(
        "--partition-alias", multiple=True, metavar="WORD=PART", help="As in eval=test. Repeats."
    ),
    click.option(
        "--group-column",
        metavar="NAME",
        help="The one with each instance's subject or recording.  [default: group]",
    ),
)

without_features = together(
    options.count("--min-count", help="Leave out labels that fewer instances have."),
    label_vectors,
    similarities,
    output,
    description,
    click.option("--dry-run", is_flag=True, help="Print what was understood, and write nothing."),
)
every_kind = together(features, without_features)
