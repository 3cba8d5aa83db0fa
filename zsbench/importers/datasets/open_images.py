"""Open Images v4's human-verified labels. A pair with no line is unverified, and so ignored."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from zsbench._utils.errors import InputError, some
from zsbench._utils.files import files_under
from zsbench.core.arrays import ABSENT, IGNORED, PRESENT, Array
from zsbench.core.targets import SparseTargets
from zsbench.core.task import folded
from zsbench.importers.annotations import Annotations
from zsbench.importers.io.delimited import LINES_ABOVE_HEADER, header_of_text
from zsbench.importers.io.files import open_text, reading
from zsbench.importers.io.names import check_unique, quoted
from zsbench.importers.io.table import read_names

log = logging.getLogger(__name__)

CREDIT = "Open Images v4 (Kuznetsova et al. 2020; annotations CC BY 4.0, Google)"

_PARTS = {"train": "train", "validation": "val", "test": "test"}
_ANNOTATIONS = "{}-annotations-human-imagelabels.csv"
_SEEN, _NAMES = "classes-trainable.txt", "class-descriptions.csv"
_COLUMNS = ("ImageID", "LabelName", "Confidence")
_LINES_AT_ONCE = 1 << 21


def is_annotation(name: str) -> bool:
    return name.lower().removesuffix(".gz").endswith((".csv", ".txt"))


def read_open_images(folder: Path, unseen_file: Path | None) -> Annotations:
    """The trainable labels are seen. Every picture that has a line is an instance."""
    files = [file for file in files_under(folder) if is_annotation(file.name)]
    seen = _read_mids(_require(files, _SEEN))
    unseen = _read_mids(unseen_file or _unseen_among(files))
    if both := sorted(set(seen) & set(unseen)):
        raise InputError(f"these unseen labels are in {_SEEN} too: {quoted(both)}")
    mids = pd.Index(seen + unseen)
    labels = _label_names(_require(files, _NAMES), seen + unseen)
    ids, partition, blocks = [], [], []
    for word, part in _PARTS.items():
        name = _ANNOTATIONS.format(word)
        if path := _find(files, name) if part == "val" else _require(files, name):
            own, targets = _read_part(path, mids)
            ids += own
            partition += [part] * len(own)
            blocks.append(targets)
    check_unique(ids, "pictures", "Open Images' annotation")
    targets = SparseTargets.stacked(blocks)
    return Annotations(ids, labels, targets, partition, published_unseen=labels[len(seen) :])


def _find(files: list[Path], name: str) -> Path | None:
    found = [file for file in files if file.name.lower().removesuffix(".gz") == name]
    if len(found) > 1:
        raise InputError(f"found {name} more than once: {some(found)}")
    return found[0] if found else None


def _require(files: list[Path], name: str) -> Path:
    if path := _find(files, name):
        return path
    raise InputError(f"found no {name}: give a folder that holds it, under that name")


def _unseen_among(files: list[Path]) -> Path:
    found = [file for file in files if re.match(r"unseen.*\.txt", file.name.lower())]
    if len(found) != 1:
        raise InputError("give the list of the unseen labels' MIDs with --unseen")
    return found[0]


def _read_mids(path: Path) -> list[str]:
    mids = read_names(path, "mid")
    check_unique(mids, "labels", path)
    return mids


def _label_names(path: Path, mids: list[str]) -> list[str]:
    """Labels that share a name keep their MIDs, as in `Snowshoe (/m/0l_yv)`."""
    with reading(path), open_text(path) as file:
        table = pd.read_csv(file, header=None, dtype=str, na_filter=False, skipinitialspace=True)
    if table.shape[1] < 2:
        raise InputError(f"{path} must have lines of a MID, a comma and a name")
    known = dict(zip(table[0].str.strip(), table[1].str.strip(), strict=True))
    if lacking := [mid for mid in mids if not known.get(mid)]:
        raise InputError(f"{path} has no name for {len(lacking):,} labels: {quoted(lacking)}")
    uses = Counter(folded(known[mid]) for mid in mids)
    shared = {mid for mid in mids if uses[folded(known[mid])] > 1}
    return [f"{known[mid]} ({mid})" if mid in shared else known[mid] for mid in mids]


def _read_part(path: Path, mids: "pd.Index[str]") -> tuple[list[str], SparseTargets]:
    rows: dict[str, int] = {}
    places, verdicts = [], []
    for lines in _chunks(path):
        codes, pictures = pd.factorize(lines["ImageID"])
        ids = pictures.str.strip().tolist()
        row = np.array([rows.setdefault(name, len(rows)) for name in ids], int)[codes]
        codes, names = pd.factorize(lines["LabelName"])
        column = mids.get_indexer(names.str.strip())[codes]
        places.append((row * len(mids) + column)[column >= 0])
        verdicts.append(_verdicts(lines["Confidence"], path)[column >= 0])
    if not any(map(len, places)):
        raise InputError(f"{path} has no line about any of the {len(mids):,} labels")
    place, is_present = np.divmod(np.sort(2 * np.concatenate(places) + np.concatenate(verdicts)), 2)
    of_both = place[1:][(np.diff(place) == 0) & (np.diff(is_present) == 1)]
    disputed = np.isin(place, of_both)
    if count := len(of_both):
        log.warning("%s has %d pairs as both present and absent: they are ignored", path, count)
    values = np.where(is_present[~disputed], PRESENT, ABSENT)
    cells = np.divmod(place[~disputed], len(mids))
    return list(rows), SparseTargets.of_cells(*cells, values, (len(rows), len(mids)), IGNORED)


def _chunks(path: Path) -> Iterator[Mapping[str, "pd.Series[str]"]]:
    """The general reader takes a cell at a time, and the training file has tens of millions."""
    with reading(path), open_text(path) as file:
        header = header_of_text(path, list(islice(file, LINES_ABOVE_HEADER)), ["imageid"])
    with reading(path), open_text(path) as file:
        frames = pd.read_csv(
            file,
            sep=header.separator,
            skiprows=header.lines.start,
            dtype=str,
            na_filter=False,
            skipinitialspace=True,
            index_col=False,
            chunksize=_LINES_AT_ONCE,
        )
        for frame in frames:
            found = {str(name).strip().casefold(): frame[name] for name in frame.columns}
            if lacking := [name for name in _COLUMNS if name.casefold() not in found]:
                raise InputError(
                    f"{path} has no column {lacking[0]}: its first line should be "
                    "ImageID,Source,LabelName,Confidence"
                )
            columns = {name: found[name.casefold()] for name in _COLUMNS}
            filled = np.any([cells != "" for cells in columns.values()], axis=0)
            yield {name: cells[filled] for name, cells in columns.items()}


def _verdicts(confidences: "pd.Series[str]", path: Path) -> Array:
    codes, texts = pd.factorize(confidences)
    numbers = pd.to_numeric(texts.to_series().str.strip(), errors="coerce").to_numpy()
    if strays := list(texts[~np.isin(numbers, [0, 1])]):
        raise InputError(
            f"{path} has the confidence {strays[0]!r}. Human-verified labels have 0 or 1; a "
            "machine's guesses are no truth, and a line with none may have been cut off"
        )
    return (numbers == 1)[codes]
