"""Where the answers of `tag` go, a part at a time. Only `Kept` holds them all in memory."""

import dataclasses
import logging
import shlex
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np

from zsbench._utils.errors import Unsupported, plugin_code
from zsbench._utils.files import atomic_path, cache_folder, write_text
from zsbench.calibration import Deciding
from zsbench.core.arrays import IGNORED, PRESENT, Array
from zsbench.core.dataset import Dataset, Recipe
from zsbench.core.instances import View
from zsbench.core.targets import SparseTargets
from zsbench.data.hdf5 import save_dataset
from zsbench.encoders.kinds import DEFAULT_FPS
from zsbench.importers.sources.source import FeatureSource
from zsbench.importers.staging import Staging, segment_bounds
from zsbench.models.originals import Part
from zsbench.models.predict import Predictions, scores_text
from zsbench.models.tag import Tagging
from zsbench.registry.specs import format_value, join_spec
from zsbench.reports.html.gallery import NOWHERE, Gallery, Originals
from zsbench.reports.stream import Stream

log = logging.getLogger(__name__)

_NAMED = 10


class Kept:
    def __init__(self) -> None:
        self._parts: list[Predictions] = []

    def add(self, part: Part, scores: Array, predictions: Predictions) -> None:
        self._parts.append(predictions)

    def finish(self, recipe: Recipe) -> None:
        self.predictions = dataclasses.replace(
            self._parts[0],
            ids=[name for part in self._parts for name in part.ids],
            records_by_row=[own for part in self._parts for own in part.records_by_row],
        )


class Printed:
    def __init__(
        self, echo: Callable[[str], object], format: str, tagging: Tagging, source: FeatureSource
    ) -> None:
        self.echo, self.format, self.total = echo, format, source.count
        self._stream = Stream(echo, format, source.names or [], [*tagging.names, "(none)"])
        self._count = self._count_untagged = 0
        self._untagged: list[str] = []

    def add(self, part: Part, scores: Array, predictions: Predictions) -> None:
        self.predictions = dataclasses.replace(predictions, ids=[], records_by_row=[])
        self._is_whole = len(predictions.ids) == self.total
        if self._is_whole:
            self.echo(predictions.table(self.format))
        else:
            self._stream.write(predictions)
        untagged = predictions.unlabelled()
        self._untagged = [*self._untagged, *untagged][:_NAMED]
        self._count += len(predictions.ids)
        self._count_untagged += len(untagged)

    def finish(self, recipe: Recipe) -> None:
        if not self._is_whole:
            self._stream.close()
        if self._untagged and self.format in ("csv", "json"):
            more = ", ..." if self._count_untagged > _NAMED else ""
            log.warning(
                "%s of the %s inputs got no label, and so have no record: %s",
                *(
                    f"{self._count_untagged:,}",
                    f"{self._count:,}",
                    ", ".join(self._untagged) + more,
                ),
            )


class ScoresFile:
    def __init__(self, path: Path, tagging: Tagging) -> None:
        self.path, self.tagging = path, tagging
        self._rows: IO[bytes] = tempfile.TemporaryFile(dir=cache_folder("unpacked"))  # noqa: SIM115

    def add(self, part: Part, scores: Array, predictions: Predictions) -> None:
        labels = self.tagging.labels
        text = scores_text(predictions.ids, labels, scores)
        if self._rows.tell():
            text = text.removeprefix(scores_text([], labels, scores[:0]))
        self._rows.write(text.encode())

    def finish(self, recipe: Recipe) -> None:
        with self._rows, atomic_path(self.path) as temporary, temporary.open("wb") as file:
            self._rows.seek(0)
            shutil.copyfileobj(self._rows, file)


class UnlabelledDataset:
    """The instances and the labels with every cell ignored, to which `fit` can add shots."""

    def __init__(self, path: Path, tagging: Tagging, source: FeatureSource) -> None:
        self.path, self.tagging, self.source = path, tagging, source
        self._staging, self._rows = Staging(cache_folder("unpacked")), list[int]()

    def add(self, part: Part, scores: Array, predictions: Predictions) -> None:
        self._rows += (found.row for found in part.rows)
        pairs = (
            (self._staging.features, part.instances),
            (self._staging.regions, part.instances.regions),
        )
        for staged, instances in pairs:
            for _, (x,), (length,) in instances.batches(1) if instances else ():
                staged.append(x[:length])

    def finish(self, recipe: Recipe) -> None:
        labels, side, staging = self.tagging.labels, self.tagging.options.regions, self._staging
        kept, space = self.source.take(self._rows), self.tagging.backbone
        shape = kept.count, len(labels)
        dataset = Dataset(
            features=staging.features,
            lengths=staging.features.lengths,
            space=space,
            views={"regions": View(staging.regions, space, "regions", (side, side))}
            if side
            else {},
            sources=kept.originals(range(kept.count)),
            ids=kept.names,
            labels=labels.names,
            targets=SparseTargets.of_cells([], [], PRESENT, shape, IGNORED),
            embeddings={"names": labels.embeddings},
            embedding_spaces={"names": space},
            name=self.path.stem,
            recipe=recipe,
        )
        save_dataset(dataset, self.path)


class GalleryFile:
    """`commands` are those that learn from the page's corrections."""

    def __init__(
        self, path: Path, tagging: Tagging, source: FeatureSource, commands: list[str]
    ) -> None:
        self.path, self.tagging, self.source, self.commands = path, tagging, source, commands
        self._columns = {name: column for column, name in enumerate(tagging.labels.names)}
        self._gallery = Gallery(tagging.labels.names)

    def add(self, part: Part, scores: Array, predictions: Predictions) -> None:
        given = np.zeros(scores.shape, bool)
        for own, records in zip(given, predictions.records_by_row, strict=True):
            own[[self._columns[record["label"]] for record in records]] = True
        rows = np.array([found.row for found in part.rows])
        self._gallery.add(rows, scores, given, self._places(part))
        self._title, self._notes = predictions.title, predictions.notes

    def _places(self, part: Part) -> Array:
        """(n, labels, 2): a window's start and stop, or else a frame and a region."""
        method, labels = self.tagging.fitted.method, self.tagging.labels
        instances = self.tagging.readable(part.instances)
        places = np.full((len(instances), len(labels), 2), NOWHERE)
        if instances.regions is not None:
            with plugin_code("the method failed to score regions"), suppress(Unsupported):
                places[..., 1] = np.argmax(method.score_regions(instances, labels), axis=1)
        for row, (found, frames) in enumerate(zip(part.rows, part.frames, strict=True)):
            if frames == 1:
                continue
            best, bounds = (
                np.zeros(len(labels), int),
                segment_bounds(frames, instances.lengths[row]),
            )
            with plugin_code("the method failed to score single steps"), suppress(Unsupported):
                (steps,) = method.score_steps(instances.take(row), labels)
                best = np.argmax(steps[: instances.lengths[row]], axis=0)
            first, last = bounds[best], bounds[best + 1] - 1
            if found.windows:
                spans = np.array(found.windows)
                places[row] = np.column_stack([spans[first, 0], spans[last, 1]])
            else:  # A video's regions are means over its frames, and so are in none of them.
                places[row, :, 0], places[row, :, 1] = (first + last) // 2, NOWHERE
        return places

    def finish(self, recipe: Recipe) -> None:
        method, source, notes = self.tagging.fitted.method, self.source, list(self._notes)
        if not isinstance(method, Deciding):
            notes.append("Scores rank labels, and are not probabilities.")
        elif not method.calibrated:
            notes.append("The probabilities are not calibrated for these settings.")
        originals = Originals(
            source.names or [],
            source.texts or [],
            source.files,
            recipe.fps or DEFAULT_FPS,
            self.tagging.options.regions or 0,
            recipe.region_span,
            recipe.centre_crop,
        )
        commands = self.commands if isinstance(method, Deciding) else []
        write_text(self.path, self._gallery.page(self._title, notes, originals, commands))


def correcting_commands(
    page: Path,
    dataset: Path | None,
    method: str,
    paths: Sequence[Path],
    flags: Mapping[str, object],
) -> list[str]:
    """Those that learn from a gallery's corrections. `flags` repeat the call that made it."""
    commands, model = [], _argument(f"{page.stem}-corrected.npz")
    data = _argument(dataset or f"{page.stem}-tagged.h5")
    if dataset is None:
        options = [
            f"--{flag}" if value is True else f"--{flag}={value}"
            for flag, values in {**flags, "save-dataset": data}.items()
            for value in (values if isinstance(values, list) else [values] if values else [])
        ]
        commands.append(["tag", *map(_argument, paths), *options])
    corrected = join_spec("corrected", {"method": format_value(method)})
    commands.append(["fit", "-d", data, "-m", corrected, "--shots", "corrections.csv", "-o", model])
    commands.append(["predict", model, data, "--decide"])
    return [shlex.join(["zsbench", *command]) for command in commands]


def _argument(path: Path | str) -> str:
    return f"./{path}" if str(path).startswith("-") else str(path)
