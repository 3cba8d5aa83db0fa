"""A run's worst mistakes, as thumbnails with the region that scored highest."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zsbench.core.arrays import ABSENT, PRESENT, Array
from zsbench.encoders.base import BrokenFile
from zsbench.encoders.stills import read_picture
from zsbench.reports.html.thumbnails import Box, Thumbnail, region_box
from zsbench.store.manifest import DatasetRecord
from zsbench.store.runs import StoredRun

log = logging.getLogger(__name__)

_OF_EACH_KIND = 5
_PIXELS = 180


class WrongCell(NamedTuple):
    share: float
    """Of the label's instances of the other kind, those on the wrong side of this one."""
    passed: int
    """How many those are, which settles ties between rare labels and common ones."""
    row: int
    column: int


@dataclass(frozen=True)
class Mistake:
    id: str
    label: str
    present: bool
    share: float
    image: str
    box: Box | None


def worst_mistakes(
    run: StoredRun, pictures: Mapping[str, Path], dataset: DatasetRecord
) -> list[Mistake]:
    """False alarms and then misses, on the unseen labels if there are any, and one to a label."""
    at_hand = np.isin(run.ids, list(pictures))
    judged = np.flatnonzero(
        ~run.truth.seen if not run.truth.seen.all() else run.truth.seen
    ).tolist()
    mistakes = []
    for present in (False, True):
        cells = [cell for c in judged if (cell := _worst_cell(run, c, present, at_hand))]
        for share, _, row, column in sorted(cells, reverse=True)[:_OF_EACH_KIND]:
            name = str(run.ids[row])
            try:
                picture = Thumbnail.of(read_picture(pictures[name]), _PIXELS)
            except BrokenFile as error:
                log.warning("the page leaves out %s", error)
                continue
            box = _best_region(run, row, column, picture, dataset)
            label = run.truth.labels[column]
            mistakes.append(Mistake(name, label, present, share, picture.address, box))
    return mistakes


def _worst_cell(run: StoredRun, column: int, present: bool, at_hand: Array) -> WrongCell | None:
    """A label's lowest present instance, or its highest absent one, if it is out of order."""
    own, other = (PRESENT, ABSENT) if present else (ABSENT, PRESENT)
    targets = run.truth.sparse_targets.take(columns=[column]).dense()[:, 0]
    scores = run.scores[:, column]
    wrongness = -scores if present else scores
    rows, rivals = np.flatnonzero(at_hand & (targets == own)), wrongness[targets == other]
    if not (len(rows) and len(rivals)):
        return None
    row = rows[np.argmax(wrongness[rows])]
    passed = int(np.sum(rivals < wrongness[row]))
    return WrongCell(passed / len(rivals), passed, int(row), column) if passed else None


def _best_region(
    run: StoredRun, row: int, column: int, picture: Thumbnail, dataset: DatasetRecord
) -> Box | None:
    if not run.details.best_regions.size:
        return None
    rows, columns = run.details.grid.tolist()
    region = int(run.details.best_regions[row, column])
    usual = dataset.centre_crop, dataset.region_span
    centre_crop, span = dataset.view_framings.get(run.info.view or "", usual)
    return region_box(region, (rows, columns), span, centre_crop, picture)
