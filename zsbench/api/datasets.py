"""Loads and describes datasets, and writes their splits to files."""

import os
from collections.abc import Sequence
from pathlib import Path

from zsbench._utils.errors import InputError
from zsbench._utils.files import AnyPath, expanded
from zsbench.core.dataset import Dataset, DatasetSource
from zsbench.core.split import Protocol
from zsbench.data.file import DatasetFile
from zsbench.data.suite import SuiteDataset
from zsbench.registry.resolve import choose, choose_all, load_source
from zsbench.reports.descriptions import DatasetInfo
from zsbench.splits.file import record_of, write_splits
from zsbench.study.config import read_study
from zsbench.study.datasets import dataset_name
from zsbench.study.plan import trial_splits

AnyDataset = AnyPath | Dataset | DatasetSource
AnyProtocol = AnyPath | Protocol


def load_dataset(dataset: AnyDataset) -> Dataset:
    """The dataset of a spec, a name or a file."""
    return load_source(choose("dataset", dataset))


def locate_sources(
    dataset: AnyPath, places: AnyPath | Sequence[AnyPath], *, out: AnyPath | None = None
) -> Path:
    """Point a dataset file at its pictures or videos again, as `zsbench data locate` does.

    `places` are the folders or archives that now hold them. The file is written again, or to `out`.
    """
    from zsbench.importers.locating import point_at  # The importers are slow to import.

    source = choose("dataset", dataset).plugin
    if not isinstance(source, DatasetFile):
        raise InputError(f"{dataset} is no dataset file")
    several = [places] if isinstance(places, str | os.PathLike) else places
    written = source.path if out is None else expanded(out)
    point_at(source.path, list(map(expanded, several)), written)
    return written


def dataset_info(
    dataset: AnyDataset | None = None,
    *,
    protocol: AnyProtocol | Sequence[AnyProtocol] = (),
    trials: int | None = None,
    seed: int | None = None,
    dev: bool | None = None,
) -> DatasetInfo:
    """Describe a dataset, and the splits that each `protocol` draws, as `zsbench data info` does.

    The defaults are those of `run`: the dataset `audioset-mini`, 3 trials and the seed 0. `dev`
    puts the test partition away.
    """
    choices = {"dataset": dataset, "protocol": protocol or None}
    study = read_study(None, choices | {"trials": trials, "seed": seed, "dev": dev})
    protocols = choose_all("protocol", study.protocols if protocol else [])
    source = choose("dataset", study.datasets[0])
    loaded = load_source(source, study.dev)
    splits = {
        own.spec: [split for _, split in trial_splits(study, own, loaded)] for own in protocols
    }
    card = source.plugin.card if isinstance(source.plugin, SuiteDataset) else {}
    return DatasetInfo(dataset_name(source, loaded), loaded, splits, study.seed, card)


def save_splits(
    dataset: AnyDataset | None = None,
    *,
    protocol: AnyProtocol,
    out: AnyPath,
    trials: int | None = None,
    seed: int | None = None,
    dev: bool | None = None,
    force: bool = False,
) -> list[Path]:
    """Write each trial's split to a JSON file in the folder `out`, as `zsbench data split` does.

    `run(protocol=out)` runs those splits again. `force` replaces others that the folder holds.
    """
    choices = {"dataset": dataset, "protocol": protocol}
    study = read_study(None, choices | {"trials": trials, "seed": seed, "dev": dev})
    chosen = choose("protocol", study.protocols[0])
    loaded = load_source(choose("dataset", study.datasets[0]), study.dev)
    records = [
        record_of(split, loaded, draw, chosen.spec, study.dev)
        for draw, split in trial_splits(study, chosen, loaded)
    ]
    return write_splits(records, Path(out).expanduser(), force)
