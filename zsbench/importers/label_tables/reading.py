"""Reads a user's labels, in whichever form they are."""

import dataclasses
from pathlib import Path

from zsbench.importers.annotations import Annotations
from zsbench.importers.label_tables.columns import Columns
from zsbench.importers.label_tables.long import read_long
from zsbench.importers.label_tables.matrices import read_label_matrix
from zsbench.importers.label_tables.options import TableOptions
from zsbench.importers.label_tables.vocabulary import names_of_codes
from zsbench.importers.label_tables.wide import read_wide
from zsbench.importers.readers import containers
from zsbench.importers.readers.files import suffix
from zsbench.importers.readers.table import TableFile


def read_annotations(path: Path, options: TableOptions | None = None) -> Annotations:
    options = options or TableOptions()
    if suffix(path) in containers.SUFFIXES:
        return read_label_matrix(path, options)
    keys = filter(None, ["id", options.id_column, *options.label_column])
    columns = Columns(TableFile(path, *keys, sheet=options.sheet), options)
    if listings := columns.listings():
        return read_long(columns, listings)
    annotations = read_wide(columns)
    if options.vocabulary is None:
        return annotations
    names = names_of_codes(annotations.labels, options.vocabulary)
    return dataclasses.replace(annotations, labels=[names[code] for code in annotations.labels])
