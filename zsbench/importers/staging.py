"""Sequences become segments, one at a time, and wait in a temporary file."""

import logging
import math
import mmap
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from zsbench._utils.errors import InputError, unknown
from zsbench.core.arrays import Array, StoredArray
from zsbench.core.dataset import StepsAxis

_BLOCK_VALUES = 1 << 22

log = logging.getLogger(__name__)

_AXES = ("time", "crops", "patches", "features")
_CROPS = (5, 10)
_CHANNELS_COME_IN = 128
_CHANNELS = range(128, 32_769)
# Square grids, with or without a class token. Those that are usual sizes of a vector are apart.
_PATCHES = (49, 196, 197, 257, 577, 729, 1369, 1370)
_PATCHES_OR_FEATURES = (36, 50, 64, 144, 256, 576, 784, 1024)


def long_axes(shape: Sequence[int]) -> list[int]:
    """The axes that count: (T, 1, 1, d) is (T, d)."""
    return [axis for axis, size in enumerate(shape) if size != 1]


def segment_bounds(steps: int, count: int) -> Array:
    """The step at which each of `count` segments starts, and at which the last ends."""
    runs = np.arange(count + 1)
    return runs * (steps // count) + np.minimum(runs, steps % count)


def segment(array: StoredArray, segments: int, steps_axis: StepsAxis) -> Array:
    """The means of at most `segments` runs of steps, cut as `np.array_split` cuts."""
    axes = long_axes(array.shape)
    if array.dtype.kind not in "biuf":
        raise InputError(f"features must be real numbers, not {array.dtype}")
    if len(axes) > 2:
        raise InputError(
            f"features must have shape (d,) or (T, d), not {array.shape}. Name any other axes, as "
            "in --axes time,crops,features or --axes features,patches,patches"
        )
    if 0 in array.shape:
        raise InputError(f"features must have shape (d,) or (T, d), not {array.shape}")
    if len(axes) < 2:
        return np.asarray(array[()], np.float64).reshape(1, -1)
    time, values = axes if steps_axis == "first" else axes[::-1]
    steps, dim = array.shape[time], array.shape[values]
    count = min(steps, segments)
    bounds = segment_bounds(steps, count)
    sums = np.zeros((count, dim))
    size = max(1, _BLOCK_VALUES // dim)
    for start in range(0, steps, size):
        block = np.asarray(array[(*[slice(None)] * time, slice(start, start + size))])
        block = np.moveaxis(block, time, 0).reshape(-1, dim)
        cuts = np.clip(bounds - start, 0, len(block))
        for index in np.flatnonzero(np.diff(cuts)):
            sums[index] += block[cuts[index] : cuts[index + 1]].sum(axis=0, dtype=np.float64)
    return sums / np.diff(bounds)[:, None]


def are_finite(rows: Array) -> Array:
    """For each of some (n, T, d) rows, whether float32 can hold all its values."""
    return np.all(np.abs(rows) <= np.finfo(np.float32).max, axis=(1, 2))


class StagedFeatures:
    """A `StoredArray` that grows in a temporary file, which lasts for as long as it does.

    It pads rows to the longest when they are read.
    """

    dtype = np.dtype(np.float32)

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, _discard, self._file)
        self._offsets = [0]
        self.lengths: list[int] = []
        self.spans: list[int] = []
        """How many steps each row had before they were averaged."""
        self.steps = 1
        self.dim = 0

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.lengths), self.steps, self.dim

    def append(self, steps: Array, span: int = 1) -> None:
        self.extend(steps[None], span)

    def extend(self, rows: Array, span: int = 1) -> None:
        """With (n, T, d) rows."""
        count, steps, dim = rows.shape
        if self.dim not in (0, dim):
            raise InputError(
                f"a step has {dim} values here, and {self.dim} in those before. If "
                "the axes are the other way round, say so with --steps-axis"
            )
        if not are_finite(rows).all():
            raise InputError("features hold NaN or an infinite value")
        self._file.write(rows.astype(self.dtype).tobytes())
        self._file.flush()
        end, size = self._offsets[-1], steps * dim * self.dtype.itemsize
        self._offsets += [end + size * number for number in range(1, count + 1)]
        self.lengths += [steps] * count
        self.spans += [span] * count
        self.steps, self.dim = max(self.steps, steps), dim

    def __getitem__(self, rows: Array) -> Array:
        # A map has no position in the file, which forked processes would share.
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            if self._offsets[-1] == math.prod(self.shape) * self.dtype.itemsize:  # No padding.
                return np.frombuffer(content, self.dtype).reshape(self.shape).take(rows, axis=0)
            x = np.zeros((len(rows), self.steps, self.dim), self.dtype)
            for place, row in enumerate(rows):
                start, stop = self._offsets[row : row + 2]
                own = np.frombuffer(content[start:stop], self.dtype)
                x[place, : self.lengths[row]] = own.reshape(-1, self.dim)
        return x

    def __reduce__(self) -> tuple[Any, ...]:
        """Another machine cannot open the file, so it is sent the values."""
        return np.asarray, (self[np.arange(len(self.lengths))],)


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # After a full disk, closing tries the failed write again.
        file.close()


class Staging:
    """One backbone's features and their regions, and the folder in which they wait."""

    def __init__(self, folder: Path) -> None:
        self.features, self.regions = StagedFeatures(folder), StagedFeatures(folder)
        self.folder = folder


def parse_axes(given: str | Sequence[str]) -> list[str]:
    """From `time,features`, or from a list of the names."""
    names = given.split(",") if isinstance(given, str) else given
    axes = [name.strip().lower() for name in names]
    if strays := [name for name in axes if name not in _AXES]:
        raise InputError(f"--axes: {unknown('axis', strays[0], _AXES)}")
    if axes.count("features") != 1 or axes.count("time") > 1 or axes.count("patches") > 2:
        raise InputError("--axes names `features` once, `time` at most once and `patches` twice")
    return axes


def named_sizes(shape: Sequence[int], axes: Sequence[str]) -> list[int]:
    """The length of each named axis. Those of length 1 need not be named."""
    sizes = list(shape) if len(shape) == len(axes) else [shape[axis] for axis in long_axes(shape)]
    if len(sizes) != len(axes):
        raise InputError(f"--axes names {len(axes)} axes, but the shape is {tuple(shape)}")
    return sizes


def arranged(array: StoredArray, axes: Sequence[str]) -> tuple[Array, Array | None]:
    """(T, d) steps, which are means over crops and patches, and any (patches, d) regions."""
    if array.dtype.kind not in "biuf" or 0 in array.shape:
        raise InputError(f"features must be real numbers, not {array.dtype} of {array.shape}")
    values = np.asarray(array[()], np.float64).reshape(named_sizes(array.shape, axes))
    groups = [[place for place, own in enumerate(axes) if own == name] for name in _AXES]
    sizes = [math.prod(values.shape[place] for place in group) for group in groups]
    values = values.transpose([place for group in groups for place in group]).reshape(sizes)
    return values.mean(axis=(1, 2)), values.mean(axis=(0, 1)) if "patches" in axes else None


def grid_of(shape: Sequence[int], axes: Sequence[str]) -> tuple[int, int] | None:
    sides = [n for n, axis in zip(named_sizes(shape, axes), axes, strict=True) if axis == "patches"]
    if len(sides) == 2:
        return sides[0], sides[1]
    side = math.isqrt(math.prod(sides))
    return (side, side) if sides == [side * side] else None


def check_is_time(steps: int, dim: int, where: Path) -> None:
    """For instances that all have one shape, and whose axes the user has not named."""
    shape = f"every instance in {where} has the shape ({steps}, {dim})"
    if steps > dim and steps % _CHANNELS_COME_IN == 0 and dim in (*_PATCHES, *_CROPS):
        kind = "patches" if dim in _PATCHES else "crops"
        raise InputError(
            f"{shape}, whose {dim} may be {kind}. If so, give --axes features,{kind}. If it is a "
            "sequence, say where time is with --steps-axis"
        )
    if steps > dim and steps in _CHANNELS:
        raise InputError(
            f"{shape}, and either axis may be time: give --steps-axis first or --steps-axis last"
        )
    if steps > dim or steps in (*_CROPS, *_PATCHES, *_PATCHES_OR_FEATURES):
        log.warning(
            "%s, and its first axis is taken for time. --steps-axis settles that, and --axes "
            "crops,features or --axes patches,features names other axes",
            shape,
        )
