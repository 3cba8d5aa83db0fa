"""A file for each instance, or a folder of frames for each."""

import logging
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

import numpy as np

from zsbench._utils.errors import InputError
from zsbench._utils.files import files_under
from zsbench.core.arrays import Array, StoredArray
from zsbench.encoders.kinds import is_media
from zsbench.importers.readers import containers
from zsbench.importers.readers.array_choice import (
    choose_array,
    usual_one,
)
from zsbench.importers.readers.containers import open_arrays
from zsbench.importers.readers.files import open_text, reading, suffix
from zsbench.importers.readers.lazy import LazyArray
from zsbench.importers.readers.names import (
    by_ending,
    natural,
    quoted,
    without_shared_suffix,
)
from zsbench.importers.readers.table import TableFile
from zsbench.importers.sources.source import TEXT_SUFFIXES, FeatureSource

log = logging.getLogger(__name__)

_FLOW = re.compile(r"(^|[_-])flow([_-]|\d)|^[xyuv][_-]\d+$", re.IGNORECASE)


def files_source(
    path: Path, instances: Mapping[str, list[Path]], key: str | None, wanted: Sequence[str] = ()
) -> FeatureSource:
    files = list(map(_features_among, instances.values()))

    def open_instance(index: int) -> AbstractContextManager[StoredArray]:
        own = files[index]
        return _open_file(own[0], key) if len(own) == 1 else nullcontext(_frames(own, key))

    names = without_shared_suffix(wanted, list(instances))
    return FeatureSource(path, len(files), names, open_instance, files, key=key)


def folder_source(
    path: Path, folder: Path, key: str | None, wanted: Sequence[str]
) -> FeatureSource:
    kinds = containers.SUFFIXES + TEXT_SUFFIXES
    found = [file for file in files_under(folder) if suffix(file) in kinds or is_media(file)]
    if any(map(is_media, found)):
        found = _features_among(found)
    by_parent: dict[Path, list[Path]] = {}
    for file in found:
        by_parent.setdefault(file.parent, []).append(file)
    known = set(wanted)
    instances: dict[str, list[Path]] = {}
    for parent, files in by_parent.items():
        if parent != folder and _holds_frames(parent, files, known):
            frames = _one_series(parent, files)
            instances[parent.relative_to(folder).as_posix()] = frames
            continue
        for file in _features_among(files):
            name = file.relative_to(folder).with_suffix("").as_posix()
            if name in instances:
                raise InputError(f"{instances[name][0]} and {file} are both for id {name!r}")
            instances[name] = [file]
    if not instances:
        raise InputError(f"{path} holds no features ({', '.join(kinds)}), pictures or videos")
    if flow := sum(
        len(by_parent.get(folder / name, ())) > len(own) for name, own in instances.items()
    ):
        log.warning("%s: left out the optical flow beside the frames of %d clips", path, flow)
    if kinds_of_each := by_ending(wanted, list(instances)):
        ending = _chosen_ending(path, {e for own in kinds_of_each.values() for e in own}, key)
        chosen = {
            name: instances[own[ending]] for name, own in kinds_of_each.items() if ending in own
        }
        return files_source(path, chosen, None, wanted)
    return files_source(path, instances, key, wanted)


def _chosen_ending(path: Path, endings: set[str], key: str | None) -> str:
    ending = key or usual_one(sorted(endings))
    if ending not in endings:
        raise InputError(
            f"{path} has several files for an id, which end in {quoted(sorted(endings))}: choose "
            "one with --feature-key"
        )
    return ending


def _one_series(folder: Path, files: list[Path]) -> list[Path]:
    """A clip's frames in order. Series that share their numbers are no single sequence."""
    frames = [file for file in files if not _FLOW.search(file.stem)] or files
    by_number: dict[tuple[str, ...], Path] = {}
    for file in _features_among(frames):
        numbers = tuple(re.findall(r"\d+", file.stem))
        if numbers and (first := by_number.setdefault(numbers, file)) != file:
            raise InputError(
                f"{folder} has several series of frames, such as {first.name} and {file.name}: "
                "keep one in the folder"
            )
    return sorted(frames, key=lambda file: natural(file.name))


def _features_among(files: list[Path]) -> list[Path]:
    """Text files beside arrays or pictures are notes or annotations."""
    return [file for file in files if suffix(file) not in TEXT_SUFFIXES] or files


def _holds_frames(folder: Path, files: list[Path], ids: Collection[str]) -> bool:
    numbered = re.compile(re.escape(folder.name) + r"-\d{6}")
    if any(file.stem in ids for file in files if file.stem != folder.name):
        return False
    return folder.name in ids or all(numbered.fullmatch(file.stem) for file in files)


@contextmanager
def _open_file(path: Path, key: str | None) -> Iterator[StoredArray]:
    if suffix(path) in containers.SUFFIXES:
        with open_arrays(path) as arrays:
            yield choose_array(arrays, None if suffix(path) == ".npy" else key, path)
    else:
        yield _text_numbers(path)


def _text_numbers(path: Path) -> Array:
    with reading(path), open_text(path) as file:
        text = file.read()
        if text.strip() and not re.search("[,;]", text):
            return np.loadtxt(text.splitlines(), np.float32, ndmin=2)
    table = TableFile(path)
    return table.read(numbers=sorted(table.columns, key=natural), dtype=np.float32).numbers


def _frames(files: list[Path], key: str | None) -> StoredArray:
    """A sequence with a file for each step."""

    def vector(file: Path) -> Array:
        with _open_file(file, key) as array:
            values = np.squeeze(array[()])
        if values.ndim != 1:
            raise InputError(f"{file} is one of several frames, so it must hold one vector")
        return values

    first = vector(files[0])

    def read(index: tuple[slice, ...]) -> Array:
        vectors = {file: vector(file) for file in files[index[0]]}
        if odd := [file for file, values in vectors.items() if len(values) != len(first)]:
            raise InputError(f"{odd[0]} does not have the {len(first)} values of {files[0].name}")
        return np.stack(list(vectors.values()))

    return LazyArray((len(files), len(first)), first.dtype, read)
