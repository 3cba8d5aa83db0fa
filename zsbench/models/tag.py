"""Labels for a user who has no annotations: a joint model, and a method that needs no training."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from zsbench._utils.errors import InputError, Unsupported, plugin_code
from zsbench.calibration import Deciding
from zsbench.core.arrays import Array
from zsbench.core.dataset import Recipe, Wording
from zsbench.core.instances import Instances, through_view
from zsbench.core.method import Method, fit_method
from zsbench.core.sources import Sources
from zsbench.core.targets import SparseTargets
from zsbench.core.task import Labels, Task, folded
from zsbench.encoders.base import TextEncoder, checked_prompts
from zsbench.encoders.cache import Cache, text_cache
from zsbench.encoders.catalogue import has_regions, is_joint, named_by_user, pinned
from zsbench.encoders.kinds import DEFAULT_ENCODER, DEFAULT_JOINT_MODEL
from zsbench.encoders.vocabulary import everyday_words, packaged_vectors
from zsbench.importers.features import cache_of_texts, encode_texts, extract_media
from zsbench.importers.io.names import quoted
from zsbench.importers.sources.source import FeatureSource
from zsbench.importers.vectors import Aliases, encode_labels, warn_of_twins
from zsbench.models.inputs import Inputs
from zsbench.models.labels import AskedLabels
from zsbench.models.originals import TEXTS_IN_A_PART, Part, are_media, in_parts, regions_view
from zsbench.models.predict import (
    Decisions,
    Fitted,
    OwnCalibration,
    Predictions,
    check_k,
    check_min_precision,
)
from zsbench.registry.functions import ScoreFunction
from zsbench.registry.resolve import choose

_TAGGER = "tagger"
_TAGGER_GRID, _USUAL_GRID = 7, 3
_USUAL_K = 5


@dataclass(frozen=True)
class Line:
    """What parts the labels that an instance is given from the rest. By default, the method."""

    k: int | None
    threshold: float | None
    min_precision: float | None

    def __post_init__(self) -> None:
        if sum(own is not None for own in vars(self).values()) > 1:
            raise InputError("give only one of -k, --threshold and --min-precision")
        if self.k is not None:
            check_k(self.k)
        if self.threshold is not None and not np.isfinite(self.threshold):
            raise InputError(f"the threshold must be a number, not {self.threshold}")
        check_min_precision(self.min_precision)


class Tagging:
    """As a run would score a dataset whose instances are all for testing, and labels all unseen.

    Making one checks all that can be known with no model. `decisions` checks the rest.
    """

    def __init__(
        self,
        inputs: Inputs,
        asked: AskedLabels,
        method: str | Method | type[Method] | ScoreFunction | None,
        prompts: Sequence[str],
        line: Line,
    ) -> None:
        self.media, self.line, self.prompts = are_media(inputs), line, checked_prompts(prompts)
        self.names = list({folded(name): name for name in asked.names}.values())
        if not all(name.strip() for name in self.names):
            raise InputError("a label's name is empty")
        self._were_asked = bool(self.names)
        self.names, self.aliases = self.names or everyday_words(), asked.aliases
        if method is None and line.k is None:
            method = _TAGGER
        elif method is None:
            method = "local-cosine" if self.media and len(self.names) > 1 else "cosine"
        self.chosen = choose("method", method)
        if self.chosen.plugin.needs_training:
            raise InputError(f"{self.chosen.spec} needs annotations: use `fit` and `predict`")

        given, is_tagger = inputs.features, self.chosen.spec.partition(":")[0] == _TAGGER
        usual = DEFAULT_JOINT_MODEL if self.media else DEFAULT_ENCODER
        if is_tagger and not given.backbone and (packaged := packaged_vectors(usual)):
            usual = packaged.space  # It was calibrated at that commit.
        self.backbone = pinned(given.backbone or usual)
        if self.media and not is_joint(self.backbone):
            raise InputError(
                f"{self.backbone} does not read words: give a joint model, such as SigLIP"
            )
        grid, reads_regions = given.regions, self.media and self.chosen.plugin.reads_views != "none"
        if grid and not reads_regions:
            raise InputError("--regions needs pictures, and a method that reads regions")
        if reads_regions and not grid and has_regions(self.backbone):
            grid = _TAGGER_GRID if is_tagger else _USUAL_GRID
        self.options = dataclasses.replace(given, backbone=self.backbone, regions=grid)

    @cached_property
    def _texts(self) -> Cache[TextEncoder]:
        return text_cache(self.backbone)

    @cached_property
    def labels(self) -> Labels:
        """Words of the vocabulary need no model. A ranking does without their rounded vectors."""
        self.aliases.warn_of_strays(self.names)
        words = Aliases(self.aliases.embedded())
        vectors: dict[str, Array] = {}
        packaged = packaged_vectors(self.backbone)
        if packaged and self.line.k is None and self.prompts in (None, packaged.prompts):
            known = dict(zip(everyday_words(), packaged.vectors, strict=True))
            vectors = {n: known[p] for n in self.names if (p := words.phrase(n)) in known}
        if new := [name for name in self.names if name not in vectors]:
            vectors |= encode_labels(self._texts, new, self.aliases, self.prompts).vectors
        names = [name for name in self.names if name in vectors]
        lacking = [name for name in self.names if name not in vectors]
        if lacking and (self._were_asked or not names):
            raise InputError(
                f"{self.backbone} has no vector for {quoted(lacking, 40)}: use --alias LABEL=WORDS"
            )
        warn_of_twins(vectors, self.backbone)
        return Labels(
            tuple(names),
            np.array([vectors[name] for name in names], np.float32),
            np.zeros(len(names), bool),
            space=self.backbone,
            aliases=words.phrases,
        )

    @cached_property
    def fitted(self) -> Fitted:
        """On a task that has nothing to train on, and no seen label."""
        dim, views = self.labels.embeddings.shape[1], {}
        if grid := self.options.regions:
            empty = np.empty((0, grid * grid, dim), np.float32)
            views["regions"] = regions_view(empty, None, self.backbone)
        sources = Sources("path" if self.media else "text", np.empty(0, object))
        features = np.empty((0, dim), np.float32)
        nothing = Instances(features, space=self.backbone, views=views, sources=sources)
        no_targets = SparseTargets.of_cells([], [], 1, (0, 0))
        task = Task(
            train=nothing,
            val=nothing,
            sparse_train=no_targets,
            sparse_val=no_targets,
            labels=self.labels,
        )
        with plugin_code(f"method {self.chosen.spec} failed"), named_by_user(self.backbone):
            try:
                method = fit_method(self.chosen.plugin, task)
                _check_labels(method, nothing, self.labels)
            except Unsupported as reason:
                advice = ". Give -k for a ranking" if self.chosen.spec == _TAGGER else ""
                raise InputError(f"{self.chosen.spec} cannot tag this: {reason}{advice}") from None
        return Fitted(method, task.seed)

    @cached_property
    def decisions(self) -> Decisions:
        """A method that draws no line of its own gives a ranking, unless the user draws one."""
        method, spec = self.fitted.method, self.chosen.spec
        k, threshold, min_precision = dataclasses.astuple(self.line)
        if not isinstance(method, Deciding):
            if min_precision is not None:
                raise InputError(
                    f"{spec} has no probabilities, so --min-precision cannot move its line: give "
                    "--threshold or -k"
                )
            return Decisions(self.labels, k or _USUAL_K, threshold=threshold)
        if threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"--threshold is a probability from 0 to 1, not {threshold:g}")
        if self.prompts:  # They move all of a label's cosines, and not the background's.
            method.calibrated = False
        calibration = OwnCalibration(method, spec)
        return Decisions(self.labels, k or 0, calibration, k is None, min_precision, threshold)

    def parts(self, source: FeatureSource) -> tuple[Recipe, Iterator[Part]]:
        """How the features are made, and the instances as they are finished."""
        rows, decisions = range(source.count), self.decisions  # Those may refuse the call.
        if self.media:
            recipe, found = extract_media(source, rows, self.options)
        else:
            # Rankings by cosines keep to the start of a long text, so that none changes.
            whole = decisions.thresholds is not None or decisions.calibration is not None
            column = self.options.text_column or "text"
            options = dataclasses.replace(self.options, whole_texts=whole, text_column=column)
            cache = self._texts if options.precision in (None, "float32") else None
            cache = cache or cache_of_texts(options)
            recipe, found = encode_texts(source, rows, options, cache, TEXTS_IN_A_PART)
        recipe.embeddings = {"names": self.backbone}
        recipe.wordings = {"names": Wording(prompts=self.prompts, aliases=self.aliases.embedded())}
        at_once = self.chosen.plugin.transductive
        return recipe, in_parts(source, found, self.backbone, at_once)

    def readable(self, instances: Instances) -> Instances:
        return through_view(instances, None, self.chosen.plugin.reads_views)

    def predictions(self, ids: list[str], scores: Array) -> Predictions:
        title = f"{self.chosen.spec} through {self.backbone}"
        found = self.decisions.ranks(title, ids, scores, trained=False)
        if self.decisions.thresholds is None:
            return found
        measure = "probability" if self.decisions.calibration else "score"
        note = f"A label is given from a {measure} of {self.decisions.thresholds[0]:.3g}."
        return dataclasses.replace(found, notes=[note])


def _check_labels(method: Method, nothing: Instances, labels: Labels) -> None:
    """Scoring no instances finds what a method refuses, before any is extracted."""
    try:
        method.score(nothing, labels)
    except Unsupported:
        raise
    except Exception:  # A method need not be able to score none.
        return


class Output(Protocol):
    """Takes the answers for each part as they come, and is told when all have."""

    def add(self, part: Part, scores: Array, predictions: Predictions) -> None: ...

    def finish(self, recipe: Recipe) -> None: ...


def tag_source(tagging: Tagging, source: FeatureSource, outputs: Sequence[Output]) -> None:
    """No output is finished unless every instance has had its answer."""
    recipe, parts = tagging.parts(source)
    for part in parts:
        scores = tagging.fitted.scores(tagging.readable(part.instances), tagging.labels)
        predictions = tagging.predictions(part.instances.ids.tolist(), scores)
        for output in outputs:
            output.add(part, scores, predictions)
    for output in outputs:
        output.finish(recipe)
