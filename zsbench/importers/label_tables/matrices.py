"""Labels as a matrix of numbers, dense or sparse, in a file of arrays."""

from pathlib import Path

import numpy as np

from zsbench._utils.errors import InputError
from zsbench.core.targets import sparse_form
from zsbench.importers.annotations import Annotations
from zsbench.importers.label_tables.options import TableOptions
from zsbench.importers.label_tables.verdicts import targets_of
from zsbench.importers.label_tables.vocabulary import names_in_order, read_vocabulary
from zsbench.importers.readers.array_choice import listed, matrices_among, row_names
from zsbench.importers.readers.containers import open_arrays, texts_of
from zsbench.importers.readers.lazy import SparseRows

_MATRICES = ("targets", "target", "labels", "label", "y")
_NAMES = ("label_names", "class_names", "classes", "labels", "vocabulary")


def read_label_matrix(path: Path, options: TableOptions) -> Annotations:
    """Its `ids` are empty if the file has none."""
    with open_arrays(path) as arrays:
        matrices = matrices_among(arrays)
        usual = [name for name in matrices if name.lower() in _MATRICES] or matrices
        if len(usual) != 1 or len((stored := arrays[usual[0]]).shape) != 2:
            raise InputError(
                f"{path} holds {listed(arrays)}: name the matrix of instances by labels `targets`"
            )
        matrix = stored.matrix if isinstance(stored, SparseRows) else np.asarray(stored[()])
        own = [n for n in arrays if n.lower() in _NAMES and arrays[n].dtype.kind in "USO"]
        if options.vocabulary:
            count = len(read_vocabulary(options.vocabulary))
        elif own:
            count = len(labels := texts_of(arrays[own[0]]))
        else:
            raise InputError(f"{path} has no names for its columns: give them with --vocabulary")
        if matrix.shape[1] != count == matrix.shape[0]:  # As MATLAB's users keep it.
            matrix = matrix.T
        if options.vocabulary:
            labels = names_in_order(matrix.shape[1], options.vocabulary)
        elif matrix.shape[1] != count:
            raise InputError(f"{path} names {count:,} labels, but has {listed(arrays)}")
        ids = row_names(path, dict(arrays), (matrix.shape[0],), ()) or []
    try:
        marks = sparse_form(matrix)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return Annotations(ids, labels, targets_of(marks, options.minus_one, path))
