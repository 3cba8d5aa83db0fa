"""A trained method with all that is needed to use it on new instances and new labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from zsbench._utils.errors import InputError
from zsbench._utils.files import AnyPath, expanded
from zsbench.calibration import Calibration, Deciding
from zsbench.core.arrays import Array
from zsbench.core.dataset import Dataset, StepsAxis
from zsbench.core.instances import Instances
from zsbench.core.method import Method
from zsbench.core.task import Labels, Precision
from zsbench.encoders.names import lasting_name
from zsbench.importers.features import DEFAULT_SEGMENTS, FeatureOptions
from zsbench.importers.io.table import read_names
from zsbench.importers.staging import parse_axes
from zsbench.models.form import in_form
from zsbench.models.inputs import Inputs, as_path, as_texts, sort_inputs
from zsbench.models.labels import AskedLabels, LabelNames, OtherWords, candidate_labels
from zsbench.models.predict import (
    Decisions,
    Fitted,
    OwnCalibration,
    check_k,
    check_min_precision,
    guarding,
    with_whole,
    write_scores,
)
from zsbench.models.reading import read_instances
from zsbench.models.storage import Training, write_model
from zsbench.registry import discovery

if TYPE_CHECKING:
    import pandas as pd

    from zsbench.reports.frames import Frame

AnyInstances: TypeAlias = (
    "pd.DataFrame | ArrayLike | Instances | Dataset | AnyPath | Iterable[AnyPath]"
)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `fit` and `load_model` give."""

    method: Method
    labels: Labels
    training: Training
    calibration: Calibration | None = None
    file: Path | None = None
    """The one that it was loaded from."""

    def __repr__(self) -> str:
        seen, dataset = self.labels.seen.sum(), self.training.dataset or "a dataset"
        return f"Model({self.method!r}, trained on {seen:,} labels of {dataset})"

    def predict(
        self,
        instances: AnyInstances = (),
        labels: LabelNames | None = None,
        k: int = 5,
        *,
        text: str | Iterable[str] = (),
        label: str | Iterable[str] = (),
        with_known: bool = False,
        embeddings: AnyPath | None = None,
        alias: OtherWords = (),
        aliases: AnyPath | None = None,
        label_descriptions: AnyPath | None = None,
        probabilities: bool = False,
        decide: bool = False,
        min_precision: float | None = None,
        steps: bool = False,
        scores: AnyPath | None = None,
        one_each: bool = False,
        join: bool = False,
        ids: AnyPath | None = None,
        id_column: str | None = None,
        text_column: str | None = None,
        feature_key: str | None = None,
        steps_axis: StepsAxis | None = None,
        axes: str | Sequence[str] | None = None,
        backbone: AnyPath | None = None,
        precision: Precision | None = None,
        fps: float | None = None,
        skip_broken: bool = False,
    ) -> "Frame":
        """The top `k` labels of each instance, as a frame of the records of `zsbench predict`.

        `instances` is a frame, an array, `Instances`, or a list of paths. Strings are texts if the
        model was trained on texts. `labels` are the names to choose from, or a file of them.
        They may be new to the model, and default to its own.

        `decide` gives all the labels above a threshold in place of the top `k`, and `steps` also
        says when each is on. `scores` names a CSV file for every score. Each other keyword is the
        command's flag of that name.

        A frame's columns are joined by name, and its ids are its `id` column or its index. An
        array, a list of arrays or other `Instances` must have the features in the order of
        training.
        """
        from zsbench.reports.frames import Frame  # pandas is slow to import.

        check_k(k)
        check_min_precision(min_precision)
        paths, texts, held = sort_inputs(
            instances, lambda _: bool(self.training.recipe.text_column)
        )
        out, ids_file = as_path(scores), as_path(ids)
        read = [*paths, embeddings, backbone, aliases, label_descriptions, ids]
        with guarding([(out, None)], *read):
            features = FeatureOptions(
                feature_key=feature_key,
                steps_axis=steps_axis,
                axes=parse_axes(axes) if axes else None,
                backbone=str(backbone) if backbone else None,
                precision=precision,
                text_column=text_column,
                fps=fps,
                skip_broken=skip_broken,
            )
            inputs = Inputs(
                paths=paths,
                texts=texts + as_texts(text),
                held=held,
                features=features,
                ids=read_names(ids_file, "id") if ids_file else None,
                id_column=id_column,
                one_each=one_each,
                join=join,
            )
            if backbone and lasting_name(str(backbone)) == self.training.label_space:
                embeddings = embeddings or backbone  # A class in a file need be named only once.
            asked = AskedLabels.read(label, labels, alias, aliases, label_descriptions, embeddings)
            # All of the model's labels are scored, since some methods let them compete.
            scored, columns = candidate_labels(self.labels, self.training, asked)
            if with_known or not asked.names:
                columns = list(range(len(scored)))
            shown = scored.take(np.array(columns))
            decide = decide or steps or min_precision is not None
            calibration = self._calibration_for(shown) if decide or probabilities else None
            decisions = Decisions(shown, k, calibration, decide, min_precision)
            if steps:
                self._require_sequences()

            title = str(self.file or discovery.name_of("method", type(self.method)))
            with read_instances(inputs, self._form) as (found, timings):
                names, matrix = found.ids.tolist(), self.score(found, scored)[:, columns]
                if steps:
                    by_step = self._fitted.step_scores(self._in_form(found), scored)
                    by_step = (own[:, columns] for own in by_step)
                    predictions = decisions.spans(title, names, matrix, by_step, timings)
                else:
                    predictions = decisions.ranks(title, names, matrix)
            if out:
                write_scores(out, names, shown, matrix)
        return Frame.of(predictions, predictions.fields)

    def score(self, instances: Instances, labels: Labels | None = None) -> Array:
        """(instances, labels) scores, by default for the labels of the training dataset."""
        return self._fitted.scores(self._in_form(instances), labels or self.labels)

    def score_steps(self, instances: Instances, labels: Labels | None = None) -> Array:
        """(instances, steps, labels) scores of every label at every step, with NaN on padding.

        Each is the mean of the step's smoothed score and the whole instance's.
        """
        self._require_sequences()
        labels, given = labels or self.labels, self._in_form(instances)
        wholes, by_step = (
            self._fitted.scores(given, labels),
            self._fitted.step_scores(given, labels),
        )
        scores = np.full((len(given), given.steps, len(labels)), np.nan, np.float32)
        for row, own in enumerate(by_step):
            scores[row, : len(own)] = with_whole(own, wholes[row])
        return scores

    def save(self, path: AnyPath) -> None:
        """Write arrays and JSON alone. An existing file is replaced once the new one is whole."""
        write_model(expanded(path), self.method, self.labels, self.training, self.calibration)

    @property
    def _fitted(self) -> Fitted:
        return Fitted(self.method, self.training.seed)

    def _require_sequences(self) -> None:
        if self.training.axis != "time" or self.training.steps == 1:
            raise InputError("--steps needs a model that was trained on sequences")

    @property
    def _form(self) -> Training:
        """A tagger reads as many windows as it does in `tag`, however short its own texts were."""
        if self.training.recipe.whole_texts and isinstance(self.method, Deciding):
            steps = max(self.training.steps, DEFAULT_SEGMENTS)
            return self.training.model_copy(update={"steps": steps})
        return self.training

    def _in_form(self, instances: Instances) -> Instances:
        return in_form(instances, self.training, self.method.reads_views)

    def _calibration_for(self, labels: Labels) -> Calibration | OwnCalibration:
        if self.calibration is None and isinstance(self.method, Deciding):
            return OwnCalibration(self.method, discovery.name_of("method", type(self.method)))
        if self.calibration is None:
            raise InputError(
                "this model has scores, but no probabilities: fit it again with calibration, on a "
                "dataset that leaves some instances for validation"
            )
        self.calibration.check_covers(labels)
        return self.calibration
