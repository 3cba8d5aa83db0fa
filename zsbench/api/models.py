"""Trains one method to keep it, loads it again, and tags with no training at all."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zsbench._utils.errors import InputError
from zsbench._utils.files import AnyPath, expanded
from zsbench.core.dataset import Dataset, DatasetSource
from zsbench.core.method import Method
from zsbench.core.metric import Metric
from zsbench.core.split import Draw, Protocol
from zsbench.core.task import OnLog, Precision
from zsbench.data.hdf5 import DATASET
from zsbench.importers.features import FeatureOptions
from zsbench.models.inputs import Inputs, as_path, as_texts, sort_inputs
from zsbench.models.labels import AskedLabels, LabelNames, OtherWords
from zsbench.models.model import Model
from zsbench.models.originals import are_texts, opened
from zsbench.models.predict import guarding
from zsbench.models.storage import read_model
from zsbench.models.tag import Line, Output, Tagging, tag_source
from zsbench.models.tag_outputs import (
    GalleryFile,
    Kept,
    Printed,
    ScoresFile,
    UnlabelledDataset,
    correcting_commands,
)
from zsbench.registry.adapters import Estimator
from zsbench.registry.functions import ScoreFunction, class_of, is_function
from zsbench.registry.resolve import choose, load_source

if TYPE_CHECKING:
    import pandas as pd

    from zsbench.reports.frames import Frame
    from zsbench.study.executors.placement import Device
    from zsbench.study.tuning.selection import Selection
    from zsbench.study.tuning.spaces import SpaceName


def fit(
    method: str | Method | type[Method] | ScoreFunction | Estimator,
    dataset: AnyPath | Dataset | DatasetSource = "audioset-mini",
    *,
    protocol: AnyPath | Protocol | None = None,
    trial: int = 0,
    all_rows: bool = False,
    embedding: str | None = None,
    view: str | None = None,
    labels: LabelNames | None = None,
    label: str | Iterable[str] = (),
    embeddings: AnyPath | None = None,
    alias: OtherWords = (),
    aliases: AnyPath | None = None,
    label_descriptions: AnyPath | None = None,
    shots: "AnyPath | pd.DataFrame | None" = None,
    tune: bool | None = None,
    tune_budget: int | None = None,
    tune_space: "SpaceName | None" = None,
    tune_metric: str | Metric | Sequence[str | Metric] | None = None,
    selection: "Selection | None" = None,
    calibrate: bool = True,
    seed: int = 0,
    dev: bool = False,
    threads: int | None = None,
    precision: Precision = "float32",
    device: "Device" = "cpu",
    on_log: OnLog | None = None,
) -> Model:
    """Train one method, as `zsbench fit` does. `Model.save` keeps it, and `Model.predict` uses it.

    `method` is a spec, a `Method`, or a scikit-learn regressor, whose model cannot be saved.
    By default every label is seen, and the test partition is left out unless `all_rows` is set.
    With a `protocol`, the method trains as it would in that `trial` of `run`.

    `labels` are names that will be asked for, or a file of them. The new ones join the
    task as unseen labels. `shots` is a table or a frame of examples of such labels, with the
    column `label`, one of `id`, `path` and `text`, and optionally `present`.

    `calibrate=False` saves time, but the model then has no probabilities.
    `on_log` is given what the method logs. Each other keyword is the command's flag of that name.
    """
    # A program that only predicts does without the machinery of a study.
    from zsbench.models.fit import Fit, checked_machine, train
    from zsbench.models.shots import Shots
    from zsbench.study.config import read_study

    if protocol is not None and all_rows:
        raise InputError("a protocol chooses the rows itself: leave out --all-rows")
    if trial < 0:
        raise InputError(f"trials are counted from 0, so there is no trial {trial}")
    machine = checked_machine(threads, precision, device)
    search = {"tune_budget": tune_budget, "tune_space": tune_space, "selection": selection}
    study = read_study(
        None, {"tune": tune, "tune_metric": tune_metric or None, "precision": precision, **search}
    )
    asked = AskedLabels.read(label, labels, alias, aliases, label_descriptions, embeddings)
    examples = None if shots is None else Shots.read(shots)
    wanted = Fit(
        choose("method", method),
        load_source(choose("dataset", dataset), dev),
        embedding,
        view,
        Draw(seed, trial),
        None if protocol is None else choose("protocol", protocol),
        all_rows,
        study if tune else None,
    )
    return train(wanted, asked, examples, machine, calibrate, on_log)


def refit(
    out: AnyPath = "results/runs",
    *,
    manifest: str | None = None,
    method: str | None = None,
    dataset: AnyPath | None = None,
    protocol: str | None = None,
    embedding: str | None = None,
    view: str | None = None,
    trial: int = 0,
    all_labels: bool = False,
    all_rows: bool = False,
    labels: LabelNames | None = None,
    label: str | Iterable[str] = (),
    embeddings: AnyPath | None = None,
    alias: OtherWords = (),
    aliases: AnyPath | None = None,
    label_descriptions: AnyPath | None = None,
    shots: "AnyPath | pd.DataFrame | None" = None,
    calibrate: bool = True,
    threads: int | None = None,
    device: "Device" = "cpu",
    on_log: OnLog | None = None,
) -> Model:
    """Train one run of the study in the store `out` again, as `zsbench fit --from` does.

    `method`, `dataset`, `protocol`, `embedding`, `view` and `trial` choose the run by its names in
    the tables. The model has the values that tuning chose for that run. With `all_labels` or
    `all_rows`, every label is seen. The other keywords are those of `fit`.
    """
    from zsbench.models.fit import checked_machine, fit_of_run, train
    from zsbench.models.shots import Shots
    from zsbench.store.manifest import read_manifest

    asked = AskedLabels.read(label, labels, alias, aliases, label_descriptions, embeddings)
    examples = None if shots is None else Shots.read(shots)
    study = read_manifest(expanded(out), manifest)
    machine = checked_machine(threads, study.precision, device)
    row = {"method": method, "dataset": dataset, "protocol": protocol, "embedding": embedding}
    wanted = fit_of_run(study, {**row, "view": view, "trial": trial}, all_labels, all_rows)
    return train(wanted, asked, examples, machine, calibrate, on_log)


def load_model(path: AnyPath, method: type[Method] | ScoreFunction | str | None = None) -> Model:
    """Read a model that `Model.save` or `zsbench fit` wrote. No code in the file is ever run.

    If its method is not an installed plugin, give the class or the function as `method`, or name
    it as `FILE.py:NAME`.
    """
    file = expanded(path)
    if not file.exists():
        raise InputError(f"there is no model file at {file}")
    given: Any = class_of(method) if is_function(method) else method
    return Model(*read_model(file, given), file)


def tag(
    inputs: AnyPath | Iterable[AnyPath] = (),
    labels: LabelNames | None = None,
    k: int | None = None,
    *,
    threshold: float | None = None,
    min_precision: float | None = None,
    text: str | Iterable[str] = (),
    text_column: str | None = None,
    label: str | Iterable[str] = (),
    alias: OtherWords = (),
    aliases: AnyPath | None = None,
    label_descriptions: AnyPath | None = None,
    prompt: str | Iterable[str] = (),
    method: str | Method | type[Method] | ScoreFunction | None = None,
    backbone: AnyPath | None = None,
    regions: int | None = None,
    precision: Precision | None = None,
    fps: float | None = None,
    skip_broken: bool = False,
    scores: AnyPath | None = None,
    html: AnyPath | None = None,
    save_dataset: AnyPath | None = None,
    echo: Callable[[str], object] | None = None,
    format: str = "table",
) -> "Frame":
    """The labels that each picture, video or text has, as `zsbench tag` gives them.

    Nothing is trained. `inputs` are files and folders, or else texts; `text` takes only texts.
    `labels` are names, or a file of them, and default to the built-in everyday words.

    The frame has a row for each label that is given, with its `id`, `label` and `probability`, and
    the other columns of `Model.predict`. `frame.result.unlabelled()` lists the inputs that got
    none. With `k`, each input gets its top `k` labels, whether or not it has them.

    `echo` is given the answers as they come, as text in `format`. They are then not kept, and the
    frame is empty. Each other keyword is the command's flag of that name.
    """
    from zsbench.reports.frames import Frame  # pandas is slow to import.

    paths, texts, held = sort_inputs(inputs, are_texts)
    if held is not None:
        raise InputError("`tag` takes paths or texts. For features, use `fit` and `Model.predict`")
    line, texts = Line(k, threshold, min_precision), texts + as_texts(text)
    scores, html, save_dataset = as_path(scores), as_path(html), as_path(save_dataset)
    files = [(scores, None), (html, None), (save_dataset, DATASET)]
    with guarding(files, *paths, backbone, aliases, label_descriptions):
        features = FeatureOptions(
            backbone=str(backbone) if backbone else None,
            regions=regions,
            precision=precision,
            text_column=text_column,
            fps=fps,
            skip_broken=skip_broken,
        )
        given = Inputs(paths=paths, texts=texts, features=features, media_only=True)
        asked = AskedLabels.read(label, labels, alias, aliases, label_descriptions)
        tagging = Tagging(given, asked, method, as_texts(prompt), line)
        with opened(given, tagging.media) as source:
            answers = Printed(echo, format, tagging, source) if echo else Kept()
            outputs: list[Output] = [answers]
            if scores:
                outputs.append(ScoresFile(scores, tagging))
            if save_dataset:
                outputs.append(UnlabelledDataset(save_dataset, tagging, source))
            if html:
                names = {"label": as_texts(label), "labels": labels}
                flags = {
                    "text": texts,
                    "text-column": text_column,
                    **(names if isinstance(labels, Path) else {"label": asked.names}),
                    "alias": [f"{name}={words}" for name, words in asked.aliases.phrases.items()],
                    "label-descriptions": label_descriptions,
                    "prompt": tagging.prompts,
                    "method": method and tagging.chosen.spec,
                    "backbone": backbone,
                    "regions": regions,
                    "precision": precision,
                    "fps": fps,
                    "skip-broken": skip_broken,
                }
                spec = tagging.chosen.spec
                commands = correcting_commands(html, save_dataset, spec, paths, flags)
                outputs.append(GalleryFile(html, tagging, source, commands))
            tag_source(tagging, source, outputs)
    return Frame.of(answers.predictions, answers.predictions.fields)
