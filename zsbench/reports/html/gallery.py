"""What `tag` found, as one page of bounded size: pictures or texts by label, most certain first."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zsbench._utils.escaping import printable
from zsbench.core.arrays import Array
from zsbench.encoders.base import BrokenFile
from zsbench.encoders.kinds import frames
from zsbench.reports.html.page import render
from zsbench.reports.html.thumbnails import Box, Thumbnail, region_box
from zsbench.reports.render import csv_text

log = logging.getLogger(__name__)

NOWHERE = -1

MOST_TILES = 1000
MOST_LABELS = 100
_MOST_OF_A_LABEL = 200
_NEAR_MISSES = 4
_MOST_UNTAGGED = 60
_MOST_CHARACTERS = 1500
_PIXELS = 220


@dataclass(frozen=True)
class Originals:
    """The instances by row, and how their frames and regions were taken."""

    ids: Sequence[str]
    texts: Sequence[str]
    files: Sequence[Sequence[Path]]
    fps: float
    grid: int
    region_span: float | None
    centre_crop: bool


class Tile(NamedTuple):
    id: str
    score: float | None
    picture: Thumbnail | None = None
    box: Box | None = None
    text: str = ""
    where: str = ""


class Section(NamedTuple):
    label: str
    total: int
    tiles: list[Tile]
    near_misses: list[Tile]


class _Best:
    """Each label's highest scores so far, best first, with their rows and places."""

    def __init__(self, most: int, labels: int) -> None:
        self.most, self.scores = most, np.empty((0, labels))
        self.cells = np.empty((0, labels, 3), int)

    def add(self, scores: Array, cells: Array) -> None:
        scores, cells = np.vstack([self.scores, scores]), np.vstack([self.cells, cells])
        order = np.argsort(-scores, axis=0, kind="stable")[: self.most]
        self.scores = np.take_along_axis(scores, order, axis=0)
        self.cells = np.take_along_axis(cells, order[..., None], axis=0)

    def of(self, column: int, most: int) -> list[tuple[float, int, int, int]]:
        pairs = zip(
            self.scores[:most, column].tolist(), self.cells[:, column].tolist(), strict=False
        )
        return [(score, *cell) for score, cell in pairs if score > -np.inf]


class Gallery:
    def __init__(self, labels: Sequence[str]) -> None:
        self.labels, self.totals = labels, np.zeros(len(labels), int)
        self._given, self._near = (_Best(n, len(labels)) for n in (_MOST_OF_A_LABEL, _NEAR_MISSES))
        self._untagged: list[int] = []
        self._count = self._count_untagged = 0

    def add(self, rows: Array, scores: Array, given: Array, places: Array) -> None:
        """A place is a window's start and stop in a text, or else a frame and a region."""
        cells = np.dstack([np.broadcast_to(rows[:, None], scores.shape), places])
        self._given.add(np.where(given, scores, -np.inf), cells)
        self._near.add(np.where(given, -np.inf, scores), cells)
        self.totals += given.sum(axis=0)
        untagged = rows[~given.any(axis=1)].tolist()
        self._untagged = [*self._untagged, *untagged][:_MOST_UNTAGGED]
        self._count, self._count_untagged = (
            self._count + len(rows),
            self._count_untagged + len(untagged),
        )

    def page(
        self, title: str, notes: Sequence[str], originals: Originals, commands: Sequence[str]
    ) -> str:
        """With `commands` that learn from them, the page takes corrections."""
        columns = np.argsort(-self.totals, kind="stable")
        if len(columns) > MOST_LABELS:
            columns = columns[self.totals[columns] > 0][:MOST_LABELS]
        room = MOST_TILES - len(self._untagged) - _NEAR_MISSES * len(columns)
        counts = range(1, _MOST_OF_A_LABEL + 1)
        most = max((n for n in counts if self.totals[columns].clip(max=n).sum() <= room), default=1)
        tile = partial(_tile, originals, cache(partial(_thumbnail, originals)))
        sections = [
            Section(
                self.labels[column],
                int(self.totals[column]),
                [tile(*cell) for cell in self._given.of(column, most)],
                [tile(*cell) for cell in self._near.of(column, _NEAR_MISSES)],
            )
            for column in columns
        ]
        other_totals = np.delete(self.totals, columns)
        return render(
            "gallery.html",
            {"cell": _as_cell},
            title="zsbench tag",
            method=title,
            notes=notes,
            count=self._count,
            noun="text" if originals.texts else "file",
            sections=sections,
            labels_left_out=int(np.count_nonzero(other_totals)),
            labels_never_given=int(np.sum(other_totals == 0)),
            untagged=[tile(None, row, NOWHERE, NOWHERE) for row in self._untagged],
            count_untagged=self._count_untagged,
            commands=commands,
        )


def _tile(
    originals: Originals,
    thumbnail: Callable[[int, int], Thumbnail | None],
    score: float | None,
    row: int,
    first: int,
    second: int,
) -> Tile:
    name = originals.ids[row]
    if originals.texts:
        text, where = originals.texts[row], ""
        if first != NOWHERE:
            text, where = text[first:second], f"characters {first + 1:,} to {second:,}"
        text = " ".join(text.split())
        more = " …" if len(text) > _MOST_CHARACTERS else ""
        return Tile(name, score, text=printable(text[:_MOST_CHARACTERS]) + more, where=where)
    picture, box = thumbnail(row, max(first, 0)), None
    if picture and second != NOWHERE:
        grid = originals.grid, originals.grid
        box = region_box(second, grid, originals.region_span, originals.centre_crop, picture)
    return Tile(name, score, picture, box, where="" if first == NOWHERE else f"frame {first + 1}")


def _thumbnail(originals: Originals, row: int, frame: int) -> Thumbnail | None:
    pictures = (own for file in originals.files[row] for own in frames(file, originals.fps))
    try:
        picture = next(islice(pictures, frame, None), None)
    except BrokenFile as error:
        log.warning("the page has no picture of %s", error)
        return None
    return Thumbnail.of(picture, _PIXELS) if picture else None


def _as_cell(text: str) -> str:
    """As it must stand in the CSV file of corrections."""
    return csv_text([text], []).removesuffix("\n")
