"""Loads the dataset of a run, and keeps the latest for the runs that follow."""

from dataclasses import dataclass

from zsbench._utils.hashing import digest
from zsbench.core.dataset import Dataset, DatasetSource
from zsbench.core.errors import InputError, plugin_code
from zsbench.registry.choices import Choice


def load_source(source: Choice[DatasetSource], dev: bool = False) -> Dataset:
    with plugin_code(f"dataset {source.spec} failed"):
        dataset = source.plugin.load()
        if not isinstance(dataset, Dataset):
            raise TypeError(f"load() must return a zsbench.Dataset, not {type(dataset).__name__}")
    return dataset.without_test() if dev else dataset


@dataclass(frozen=True)
class DatasetRef:
    """A picklable stand-in for a dataset with known content."""

    source: Choice[DatasetSource]
    dev: bool
    fingerprint: str
    embeddings: dict[str, str]
    """The digest of each embedding."""

    @classmethod
    def of(cls, source: Choice[DatasetSource], dev: bool) -> "DatasetRef":
        _latest.clear()
        dataset = load_source(source, dev)
        embeddings = {name: digest(matrix) for name, matrix in dataset.embeddings.items()}
        ref = cls(source, dev, dataset.fingerprint(), embeddings)
        _latest[ref._content] = dataset
        return ref

    @property
    def _content(self) -> str:
        return digest(self.fingerprint, self.embeddings)

    def load(self) -> Dataset:
        if (
            self._content not in _latest
            and self.of(self.source, self.dev)._content != self._content
        ):
            raise InputError(f"dataset {self.source.spec} has changed since the study began")
        return _latest[self._content]


def release_dataset() -> None:
    _latest.clear()


_latest: dict[str, Dataset] = {}
