"""The open suite: five real datasets whose features and targets come with the package."""

import json
import logging
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np

from zsbench._utils.errors import InputError
from zsbench._utils.overwriting import note_read
from zsbench.core.arrays import PRESENT
from zsbench.core.dataset import Dataset, DatasetSource
from zsbench.core.sources import Sources
from zsbench.data.file import DatasetFile, data_folders, named_files

log = logging.getLogger(__name__)

FOLDER = Path(__file__).with_name("open-suite")
TABLE, PICTURES = "labels.jsonl", "pictures"
"""What the folder of a dataset's sources holds. Texts are a column of the table."""


def sources_folders(name: str) -> list[Path]:
    """Where a dataset's sources are looked for. They are written to the first."""
    return [folder / "sources" / name for folder in data_folders()]


@cache
def cards() -> dict[str, dict[str, str]]:
    return tomllib.loads((FOLDER / "cards.toml").read_text(encoding="utf-8"))


class SuiteDataset(DatasetSource):
    name: ClassVar[str]
    data_kind: ClassVar[str]

    @property
    def card(self) -> dict[str, str]:
        """Its version, source, licence and credit, and how it was made."""
        return cards()[self.name]

    def load(self) -> Dataset:
        if own := named_files().get(self.name):
            raise InputError(
                f"{self.name} is both a dataset of the open suite and your file {own}. Rename the "
                "file, or give its path"
            )
        dataset = self.as_packaged()
        tables = (folder / TABLE for folder in sources_folders(self.name))
        if table := next(filter(Path.is_file, tables), None):
            dataset.instances.kept_sources = _read_sources(table, dataset)
        return dataset

    def as_packaged(self) -> Dataset:
        dataset = DatasetFile(FOLDER / f"{self.name}.h5").load()
        dataset.description, dataset.data_kind = self.card["description"], self.data_kind
        return dataset


def _read_sources(table: Path, dataset: Dataset) -> Sources | None:
    """Most runs read no sources, so a table that is damaged or out of date must not stop them."""
    note_read(table)
    try:
        rows = [json.loads(line) for line in table.read_bytes().splitlines()]
        if [row["id"] for row in rows] != dataset.ids.tolist():
            raise ValueError("its ids are not the dataset's")
        if "text" in rows[0]:
            return Sources.of([str(row["text"]) for row in rows], "text")
    except (OSError, ValueError, LookupError, TypeError) as error:
        log.warning(
            "%s is not used (%s). Write it again: zsbench data get %s --sources",
            *(table, error, dataset.name),
        )
        return None
    paths = [f"{PICTURES}/{name}.png" for name in dataset.ids]
    return Sources.of(paths, "path", table.parent.absolute())


@dataclass
class AudioSetMini(SuiteDataset):
    """Sound: ten-second clips from AudioSet, with the sounds that are heard in them."""

    name = "audioset-mini"
    data_kind = "sound"


@dataclass
class Emoji(SuiteDataset):
    """Pictures: Noto's emoji, with Unicode's keywords for them."""

    name = "emoji"
    data_kind = "pictures"


@dataclass
class OpenClipArt(SuiteDataset):
    """Pictures: drawings from the Open Clip Art Library, with their artists' keywords."""

    name = "openclipart"
    data_kind = "pictures"


@dataclass
class Tate(SuiteDataset):
    """Text: the titles of artworks in Tate's collection, with the works' subjects."""

    name = "tate"
    data_kind = "text"


@dataclass
class NLUPlusPlus(SuiteDataset):
    """Text: what customers say to a bank or a hotel, with their intents."""

    name = "nlupp"
    data_kind = "text"
    domain: Literal["all", "banking", "hotels"] = "all"

    def load(self) -> Dataset:
        whole = super().load()
        if self.domain == "all":
            return whole
        half = whole.with_rows(np.char.startswith(whole.ids, f"{self.domain}-"))
        half.name = f"{self.name}:domain={self.domain}"
        return half.with_labels(half.sparse_targets.count(PRESENT, axis=0) > 0)
