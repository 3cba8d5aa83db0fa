"""Labels for a user who has no annotations: a joint model, and a method that needs no training."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zsbench._utils.errors import InputError, Unsupported, plugin_code, some
from zsbench._utils.files import expanded
from zsbench.core.dataset import Dataset, Recipe
from zsbench.core.instances import Instances
from zsbench.core.method import Method, fit_method
from zsbench.core.split import Split
from zsbench.core.task import Task, folded, make_task
from zsbench.encoders.base import checked_prompts
from zsbench.encoders.catalogue import has_regions, is_joint, pinned
from zsbench.encoders.kinds import (
    DEFAULT_ENCODER,
    DEFAULT_JOINT_MODEL,
    USUAL_ENDINGS,
    is_timed,
)
from zsbench.importers.features import DEFAULT_SEGMENTS
from zsbench.importers.io.files import is_archive, suffix
from zsbench.importers.io.names import quoted
from zsbench.importers.sources.folders import own_files
from zsbench.importers.sources.source import is_media_file
from zsbench.importers.vectors import Aliases, Embedding, embed_labels, warn_of_twins
from zsbench.models.form import InputForm, ViewRecord, in_form
from zsbench.models.inputs import Inputs
from zsbench.models.labels import AskedLabels
from zsbench.models.predict import Decisions, Fitted, Predictions, check_k, write_scores
from zsbench.models.reading import read_instances
from zsbench.registry.functions import ScoreFunction
from zsbench.registry.resolve import choose

_USUAL_GRID = 3


def are_texts(strings: list[str]) -> bool:
    """Not if one is a file's name, or is a lone word, which is more likely a mistyped folder."""
    if len(strings) == 1 and len(strings[0].split()) == 1:
        return False
    endings = (*USUAL_ENDINGS, ".txt", ".csv", ".zip")
    exists = os.path.exists  # Path's raises on a text that is too long for a file's name.
    named = filter(None, strings)
    return not any(exists(expanded(own)) or own.lower().endswith(endings) for own in named)


def tag_inputs(
    inputs: Inputs,
    asked: AskedLabels,
    method: str | Method | type[Method] | ScoreFunction | None,
    prompts: Sequence[str],
    k: int,
    scores_file: Path | None,
) -> Predictions:
    """As a run would score a dataset whose instances are all for testing, and labels all unseen."""
    check_k(k)
    media, options = _media_in(inputs), inputs.features
    backbone = pinned(options.backbone or (DEFAULT_JOINT_MODEL if media else DEFAULT_ENCODER))
    if media and not is_joint(backbone):
        raise InputError(f"{backbone} does not read words: give a joint model, such as SigLIP")
    chosen = choose("method", method or ("local-cosine" if media else "cosine"))
    if chosen.plugin.needs_training:
        raise InputError(f"{chosen.spec} needs annotations: use `fit` and `predict`")
    views, reads = {}, chosen.plugin.reads_views
    if media and reads != "none" and (options.regions or has_regions(backbone)):
        side = options.regions or _USUAL_GRID
        views["regions"] = ViewRecord(space=backbone, axis="regions", grid=(side, side))
    elif options.regions:
        raise InputError("--regions needs pictures, and a method that reads regions")

    embedding = _embedded(asked.names, asked.aliases, backbone, prompts)
    form = InputForm(
        steps=DEFAULT_SEGMENTS if any(map(is_timed, media)) else 1,
        dim=len(next(iter(embedding.vectors.values()))),
        recipe=Recipe(text_column=None if media else "text"),
        space=backbone,
        views=views,
    )
    with read_instances(inputs, form) as (found, _):
        instances = in_form(found, form, reads)
        task = _task_for(instances, embedding)
        with plugin_code(f"method {chosen.spec} failed"):
            try:
                fitted = fit_method(chosen.plugin, task)
            except Unsupported as reason:
                raise InputError(f"{chosen.spec} cannot tag this: {reason}") from None
        ids, scores = (
            instances.ids.tolist(),
            Fitted(fitted, task.seed).scores(instances, task.labels),
        )
    if scores_file:
        write_scores(scores_file, ids, task.labels, scores)
    title = f"{chosen.spec} through {backbone}"
    return Decisions(task.labels, k).ranks(title, ids, scores, trained=False)


def _media_in(inputs: Inputs) -> list[Path]:
    """The pictures, videos and archives. There are none if the instances are texts."""
    if inputs.texts or inputs.features.text_column:
        return []
    files = [f for path in inputs.paths for f in (own_files(path) if path.is_dir() else [path])]
    media = [file for file in files if is_archive(file) or is_media_file(file)]
    if not media and not any(suffix(file) == ".txt" for file in files):
        raise InputError(
            "give pictures, videos or .txt files, or a table with --text-column, and not "
            f"{some(files or inputs.paths)}"
        )
    return media


def _embedded(
    asked: list[str], aliases: Aliases, backbone: str, prompts: Sequence[str]
) -> Embedding:
    names = list({folded(name): name for name in asked}.values())
    if not names:
        raise InputError(
            "give the labels to choose from, with --label NAME or --labels FILE, or in Python "
            "with labels=[...]"
        )
    aliases.warn_of_strays(names)
    embedding = embed_labels(backbone, names, aliases, checked_prompts(prompts))
    if lacking := [name for name in names if name not in embedding.vectors]:
        raise InputError(
            f"{backbone} has no vector for {quoted(lacking, 40)}: use --alias LABEL=WORDS"
        )
    warn_of_twins(embedding.vectors, backbone)
    return embedding


def _task_for(instances: Instances, embedding: Embedding) -> Task:
    """It has nothing to train on, and no label is seen."""
    names, count = list(embedding.vectors), len(instances)
    dataset = Dataset(
        features=instances.pooled,
        targets=np.zeros((count, len(names)), np.int8),
        labels=names,
        ids=np.arange(count),
        embeddings={"names": np.stack(list(embedding.vectors.values()))},
        recipe=Recipe(wordings={"names": embedding.wording}),
        space=instances.space,
        embedding_spaces={"names": embedding.space} if embedding.space else None,
    )
    rows = np.arange(count)
    split = Split(train=rows[:0], val=rows[:0], test=rows, seen=np.zeros(len(names), bool))
    return make_task(dataset, "names", split)
