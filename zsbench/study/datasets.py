"""Loads the dataset of a run, and keeps the latest for the runs that follow."""

from dataclasses import dataclass

from zsbench._utils.errors import InputError
from zsbench._utils.hashing import digest
from zsbench.core.dataset import Dataset, DatasetSource, Recipe
from zsbench.core.instances import FEATURES
from zsbench.data.file import DatasetFile
from zsbench.registry.resolve import Choice, Request, choose, load_source
from zsbench.store.manifest import DatasetRecord, SourceRecord
from zsbench.study.transfer import join


@dataclass
class Transfer(DatasetSource):
    """One dataset to train on, and another to test on."""

    source: Choice[DatasetSource]
    target: Choice[DatasetSource]
    dev: bool

    def load(self) -> Dataset:
        source, target = load_source(self.source), load_source(self.target)
        names = dataset_name(self.source, source), dataset_name(self.target, target)
        try:
            joined = join(source, target, self.dev)
        except InputError as error:
            raise InputError(
                f"cannot train on {names[0]} and test on {names[1]}: {error}"
            ) from None
        joined.name = " to ".join(names)
        return joined

    def choice(self) -> Choice[DatasetSource]:
        spec = f"{self.source.spec} to {self.target.spec}"
        return Choice(self, spec, spec, frozenset(), Request(self))


def dataset_name(source: Choice[DatasetSource], dataset: Dataset) -> str:
    """A display name if there is one; else a file's own name, or a plugin's spec."""
    names_itself = isinstance(source.plugin, DatasetFile | Transfer) and source.name == source.spec
    return dataset.name if names_itself else source.name


def recorded_source(record: DatasetRecord, dev: bool) -> Choice[DatasetSource]:
    source = choose("dataset", record.source)
    if record.test_on is None:
        return source
    return Transfer(source, choose("dataset", record.test_on.source), dev).choice()


def _source_record(source: Choice[DatasetSource]) -> SourceRecord:
    if isinstance(source.plugin, DatasetFile):
        return SourceRecord(source=str(source.plugin.path), is_file=True)
    return SourceRecord(source=source.spec)


@dataclass(frozen=True)
class DatasetRef:
    """A picklable stand-in for a dataset with known content."""

    source: Choice[DatasetSource]
    dev: bool
    fingerprint: str
    embeddings: dict[str, str]
    """The digest of each embedding."""
    sources: str
    """A digest of the texts or the paths."""

    @classmethod
    def of(cls, source: Choice[DatasetSource], dev: bool) -> "DatasetRef":
        _latest.clear()
        dataset = load_source(source, dev)
        embeddings = {name: digest(matrix) for name, matrix in dataset.embeddings.items()}
        kept = dataset.instances.kept_sources
        sources = digest(kept and kept.values.tolist())
        ref = cls(source, dev, dataset.fingerprint(), embeddings, sources)
        _latest[ref.content] = dataset
        return ref

    @property
    def content(self) -> str:
        return digest(self.source.spec, self.fingerprint, self.embeddings, self.sources)

    def load(self) -> Dataset:
        if self.content not in _latest:
            self.of(self.source, self.dev)
        if self.content not in _latest:
            raise InputError(f"dataset {self.source.spec} has changed since the study began")
        return _latest[self.content]

    def record(self) -> DatasetRecord:
        plugin, dataset = self.source.plugin, self.load()
        entries = {FEATURES: dataset.instances, **dataset.instances.views}
        recipe = dataset.recipe or Recipe()
        transfer = plugin if isinstance(plugin, Transfer) else None
        return DatasetRecord(
            **dict(_source_record(transfer.source if transfer else self.source)),
            test_on=_source_record(transfer.target) if transfer else None,
            note=dataset.description if transfer else "",
            fingerprint=self.fingerprint,
            embeddings=self.embeddings,
            synthetic=dataset.synthetic,
            feature_spaces={name: entry.space for name, entry in entries.items()},
            embedding_spaces=dataset.embedding_spaces,
            **recipe.model_dump(
                include={"pictures", "centre_crop", "region_span", "view_framings"}
            ),
        )


def release_dataset() -> None:
    _latest.clear()


_latest: dict[str, Dataset] = {}
