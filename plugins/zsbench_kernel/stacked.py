"""Kernel transfer, each seen label's own classifier and a joint space, on one scale."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from pydantic import PositiveFloat
from scipy.special import softmax

import zsbench
from zsbench import Array, Instances, Labels, SparseTargets, unit_length
from zsbench_kernel import shots
from zsbench_kernel.alignment import alignment, softmax_scale
from zsbench_kernel.landmarks import Landmarks, mean_over_steps
from zsbench_kernel.method import KernelTransfer, Regressions, log_sum_exp
from zsbench_kernel.rehearsal import Rehearsal, rehearsals
from zsbench_kernel.ridge import RidgePath
from zsbench_kernel.self_training import Teacher, peaks, share_present
from zsbench_kernel.stacking import Cells, Slope, Stack, blended, fit_stack, stacked_logits

_OWN_PENALTIES = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
_PSEUDO_PENALTY = 3.0
_SAMPLE_CELLS = 1 << 20
_REHEARSED_AXES = 512
_SOFTNESS = 0.3
_KINSHIP = 6.0
# The stacks are fitted on whole instances, and are too sure of a single step.
_WHOLE_SHARE = 1 / 3

_FREE = Slope(0.0, low=-np.inf)
_SEEN_SLOPES = {
    "own": Slope(1.0),
    "frequency": _FREE,
    "smoothed": Slope(0.5),
    "aligned": Slope(1.0, low=0.1),
    "kinship": _FREE,
    "rivalry": _FREE,
}
_UNSEEN_SLOPES = {
    "transferred": Slope(0.0),
    "guessed frequency": _FREE,
    "explained": Slope(0.0, low=-np.inf, high=0.0),
    "rivalry": _FREE,
    "aligned": Slope(1.0, low=0.1),
    "offset": Slope(1.0),
}
_SELF_TRAINING_SLOPES = {
    "self-trained": Slope(1.0),
    "residual": Slope(1.0),
    "peak": Slope(-0.5, low=-np.inf, high=0.0),
}
# Few labels tend to exclude each other, and a free slope would then turn the ranking over.
_TRANSFER_ALONE = Slope(0.75, low=0.75)

Evidence = dict[str, Array]


def log_probabilities(predictions: Array, frequency: Array) -> Array:
    """From a regression onto standardised targets, whose estimates are softly kept above zero."""
    deviation = np.sqrt(frequency * (1 - frequency))
    softened = np.logaddexp(0, (predictions + frequency / deviation) / _SOFTNESS)
    return np.log(softened * (_SOFTNESS * deviation) + 1e-6)


def least_error_penalty(path: RidgePath) -> float:
    return min(
        _OWN_PENALTIES, key=lambda p: np.square(path.left_out(p) - path.sample_targets).sum()
    )


class Sample(NamedTuple):
    """Training rows: the taught labels' targets, and what a joint space says of every label."""

    targets: Array
    aligned: Array
    teacher: Teacher | None = None
    trust: float = 0.0
    """The weight of self-training."""


class Rehearsed(NamedTuple):
    seen: Cells
    unseen: Cells
    stage: Callable[[Stack], shots.Stage] | None
    """Takes the unseen labels' stack, once that is fitted. Only a task with shots has it."""


@dataclass
class StackedTransfer(KernelTransfer):
    """Kernel transfer, seen labels' own classifiers, a joint space and shots, stacked.

    A rehearsal hides as many labels as the task has unseen ones, but at most a third, and uses the
    512 main directions of the kernel features. With more training rows than it samples, its
    classifiers would be much weaker than the real ones. The seen labels' stack is then fitted on
    the real classifiers' leave-one-out estimates, unless the task is label-first.

    Without a joint space, the slope of transfer is at least 0.75, because a few labels that exclude
    each other would make it negative. The method is not transductive.
    """

    focus: PositiveFloat = 2.0
    smoothing: bool = True
    joint: bool = True
    correction: bool = True
    self_training: bool = True

    reads_views = "regions"  # type: ignore[assignment]
    uses_shots = True

    whole_share = 0.0  # A saved model that lacks it scores by its steps alone.
    with_shots = np.empty(0, int)  # The positions of the task's labels that have any.

    def fit(self, task: zsbench.Task) -> None:
        """The stacks learn from rehearsals of the task, on a sample of its training rows."""
        learnt = self._fit_kernels(task)
        space = task.train.space
        self.open_vocabulary = self.joint and space is not None and space == task.labels.space
        self.whole_share = _WHOLE_SHARE
        sample = self._sample(task, learnt.path.rows)
        self._fit_evidence(learnt, sample)

        features = learnt.path.sample[:, -_REHEARSED_AXES:]
        groups = task.train.take(learnt.path.rows).groups
        rehearsed = [
            self._rehearse(task, rehearsal, features, sample)
            for rehearsal in rehearsals(task, sample.targets, groups)
        ]
        seen, unseen = [own.seen for own in rehearsed], [own.unseen for own in rehearsed]
        if len(features) < len(task.train) and not task.label_first:
            seen = [self._left_out(learnt, sample)]
        self._fit_stacks(seen, unseen, sample.trust, task.seed)
        if task.has_shots:
            stages = [own.stage(self.unseen_stack) for own in rehearsed if own.stage]
            self._fit_shots(task, learnt.path, stages)

    def _taught(self, task: zsbench.Task, rows: Array) -> Array:
        """The taught labels' targets on some training rows."""
        columns = np.isin(np.flatnonzero(task.labels.seen), self.taught)
        return task.sparse_train.take(rows, columns).dense()

    def _sample(self, task: zsbench.Task, rows: Array) -> Sample:
        targets, instances = self._taught(task, rows), task.train.take(rows)
        if not self.open_vocabulary:
            return Sample(targets, self._aligned(instances, self.words[:0]))
        self.scale = softmax_scale(instances, self.words)
        aligned = self._aligned(instances, self.words[:0])
        teacher = Teacher.fit(aligned, self.taught, targets, task.seed)
        # A rehearsal's unseen labels occur in its training rows, unless it is label-first.
        trust = 1.0 if task.label_first else share_present(aligned, self.taught, targets)
        return Sample(targets, aligned, teacher, trust if self.self_training else 0.0)

    def _aligned(self, instances: Instances, new_words: Array) -> Array:
        """With a column for each of the task's labels, and then for each new one."""
        if self.open_vocabulary:
            return alignment(instances, self.words, new_words, self.scale)
        return np.broadcast_to(np.float32(0), (len(instances), len(self.words) + len(new_words)))

    def _fit_evidence(self, learnt: Regressions, sample: Sample) -> None:
        """All that kernel transfer does not give."""
        targets, aligned, teacher, trust = sample
        path = learnt.path.every(math.ceil(targets.size / _SAMPLE_CELLS))
        self.own_penalty = least_error_penalty(path)
        self.own_weights = path.coefficients(self.own_penalty)
        self.frequency = learnt.frequency.astype(np.float32)
        if teacher is None:
            return
        guessed = teacher.frequencies(aligned[:, self.taught])
        self.underrated = np.log(self.frequency / (guessed + 1e-9))
        self.offsets = (learnt.mixtures @ self.underrated).astype(np.float32)
        if not trust:
            return

        # A regression onto guessed probabilities smooths them over like instances.
        guesses = teacher.guesses(aligned, self.taught, targets)
        mean = self.pseudo_frequency = guesses.mean(axis=0).clip(1e-6, 1 - 1e-6)
        standardised = (guesses - mean) / np.sqrt(mean * (1 - mean))
        self.pseudo_weights = learnt.path.on_sample(standardised, _PSEUDO_PENALTY)
        # A label with no instance peaks low, and must not be raised more than any seen one is.
        found = peaks(aligned)
        self.peaks = found.clip(found[self.taught].min(), found[self.taught].max())
        self.untaught = np.delete(np.arange(len(found)), self.taught)
        self.untaught_mixtures = learnt.mixtures[self.untaught].astype(np.float32)

    def _rehearse(
        self, task: zsbench.Task, rehearsal: Rehearsal, features: Array, sample: Sample
    ) -> Rehearsed:
        """Fit a copy to a rehearsal, and gather its evidence on the seen and the unseen labels."""
        taught, held, train, test = rehearsal
        places = self.taught[taught | held]
        labels = replace(task.labels.take(places), seen=taught[taught | held])
        known, answers = sample.targets[np.ix_(train, taught)], sample.targets[test]
        copy = zsbench.fresh(self)
        copy.open_vocabulary = self.open_vocabulary
        identity = np.eye(features.shape[1], dtype=np.float32)
        learnt = copy._fit_regressions(
            features[train], identity, SparseTargets.of_dense(known), labels, task.seed
        )
        aligned = sample.aligned[np.ix_(train, places)]
        copy._fit_evidence(learnt, sample._replace(targets=known, aligned=aligned))
        if task.labels.seen.all():  # Every label that is asked about will be new, with no rival.
            copy.rivals = copy.rivals[:0]
        gather = copy._gatherer(labels, self_trained=sample.trust > 0)
        values = features[test] - copy.centre
        seen, unseen, _ = gather(values, sample.aligned[np.ix_(test, places)])

        def stage(stack: Stack) -> shots.Stage:
            own, hidden = features[train] - copy.centre, sample.targets[np.ix_(train, held)]
            examples = shots.Examples(
                own, stacked_logits(stack, gather(own, aligned)[1]), known, hidden
            )
            tested = shots.Rows(values, stacked_logits(stack, unseen), copy._lifts(values))
            return shots.Stage(learnt.path, examples, tested, answers[:, held])

        cells = Cells(seen, answers[:, taught]), Cells(unseen, answers[:, held])
        return Rehearsed(*cells, stage if task.has_shots else None)

    def _left_out(self, learnt: Regressions, sample: Sample) -> Cells:
        """Evidence on the taught labels from all training rows, where a rehearsal has too few."""
        step = math.ceil(sample.targets.size / _SAMPLE_CELLS)
        path, taught = learnt.path.every(step), self.taught
        smoothed = path.mixed(learnt.mixtures[taught]).left_out(learnt.penalty)
        evidence = {
            "own": log_probabilities(path.left_out(self.own_penalty), self.frequency),
            "frequency": np.log(self.frequency),
            "smoothed": smoothed / learnt.scales[taught] + self.biases[taught],
            "aligned": sample.aligned[::step, taught],
        }
        return Cells(evidence, sample.targets[::step])

    def _fit_stacks(self, seen: list[Cells], unseen: list[Cells], trust: float, seed: int) -> None:
        unused = set()
        if not self.smoothing:
            unused |= {"smoothed"}
        if not self.open_vocabulary:
            unused |= {"aligned", "offset"}
        if not self.correction:
            unused |= {"offset", "residual", "peak"}
        if len(self.rivals) == 0:
            unused |= {"kinship", "rivalry"}

        def stack(cells: list[Cells], slopes: dict[str, Slope]) -> Stack:
            usable = set(slopes).intersection(*(own.evidence for own in cells)) - unused
            return fit_stack(cells, {k: s for k, s in slopes.items() if k in usable}, seed)

        slopes = _UNSEEN_SLOPES
        if not self.open_vocabulary:
            slopes = slopes | {"transferred": _TRANSFER_ALONE}
        self.seen_stack = stack(seen, _SEEN_SLOPES)
        self.unseen_stack = self.new_stack = stack(unseen, slopes)
        if trust:
            self_trained = stack(unseen, slopes | _SELF_TRAINING_SLOPES)
            self.unseen_stack = blended(self_trained, self.new_stack, trust)

    def _fit_shots(self, task: zsbench.Task, path: RidgePath, stages: list[shots.Stage]) -> None:
        """A second stack, on top of the zero-shot logit, so that no other label's scores change."""
        rows = np.flatnonzero(task.shots.count(-1, axis=1) < len(task.labels))
        columns = np.flatnonzero(task.shots.count(-1, axis=0) < len(task.train))
        instances, revealed = task.train.take(rows), task.shots.take(rows, columns).dense()
        values = Landmarks(self.scaler, self.points, self.sharpness).of_instances(instances)
        logits = self.score(instances, task.labels.take(columns))
        examples = shots.Examples(values - self.centre, logits, self._taught(task, rows), revealed)
        self.lesson = shots.lesson_of(path, examples)
        self.shot_stacks = shots.stacks_for(revealed, stages, task.seed)
        self.with_shots = columns

    def _lifts(self, values: Array) -> Array:
        return np.exp(log_probabilities(values @ self.own_weights, self.frequency)) / self.frequency

    def _kinds(self, labels: Labels) -> tuple[Array, Array, Array]:
        """Masks of the labels that were taught, of the task's other labels, and of new ones."""
        places = self._places(labels)
        new, taught = places < 0, np.isin(places, self.taught)
        return taught, ~new & ~taught, new

    def _gatherer(
        self, labels: Labels, self_trained: bool
    ) -> Callable[[Array, Array], tuple[Evidence, ...]]:
        """What takes steps' kernel values and alignment to the evidence on each kind of label."""
        places, transferred = self._places(labels), self._transfer(labels)
        taught, unseen, new = self._kinds(labels)
        among_taught = np.searchsorted(self.taught, places[taught])
        columns = np.where(new, len(self.words) + np.cumsum(new) - 1, places)
        new_mixtures = self._new_mixtures(labels.embeddings[new])
        of_labels = {"guessed frequency": np.append(self.biases, self._biases(new_mixtures))}
        if hasattr(self, "offsets"):
            of_labels["offset"] = np.append(self.offsets, new_mixtures @ self.underrated)
        words = unit_length(unit_length(self.words) - self.word_centre)
        kinship = np.exp(_KINSHIP * words[self.rivals] @ words[places[taught]].T)

        def gather(values: Array, aligned: Array) -> tuple[Evidence, ...]:
            logits, rivals = transferred(values)
            own = log_probabilities(values @ self.own_weights, self.frequency)
            of_steps = {"explained": log_sum_exp(own, 1) - np.log(self.frequency.sum())}
            of_taught = {
                "own": own[:, among_taught],
                "frequency": np.log(self.frequency[among_taught]),
                "smoothed": logits[:, taught],
            }
            if len(self.rivals):
                usual = self.usual_rivalry
                if self.open_vocabulary:
                    rivals, usual = aligned[:, self.rivals], math.log(len(self.rivals))
                of_steps["rivalry"] = log_sum_exp(rivals, 1) - usual
                of_taught["kinship"] = np.log(softmax(rivals, axis=1) @ kinship)
            of_unseen = self._self_training(values, own, places[unseen]) if self_trained else {}

            def shared(kind: Array) -> Evidence:
                of_cells = {"transferred": logits[:, kind], "aligned": aligned[:, columns[kind]]}
                return of_steps | of_cells | {k: v[columns[kind]] for k, v in of_labels.items()}

            return shared(taught) | of_taught, shared(unseen) | of_unseen, shared(new)

        return gather

    def _self_training(self, values: Array, own: Array, places: Array) -> Evidence:
        guessed = log_probabilities(values @ self.pseudo_weights, self.pseudo_frequency)
        evidence = {"self-trained": guessed[:, places]}
        if self.correction:
            mixtures = self.untaught_mixtures[np.searchsorted(self.untaught, places)]
            missed = own - guessed[:, self.taught]
            evidence |= {"residual": missed @ mixtures.T, "peak": self.peaks[places]}
        return evidence

    def _step_scores(
        self, instances: Instances, labels: Labels
    ) -> Iterator[tuple[Array, Array, Array]]:
        kinds = self._kinds(labels)
        stacks = self.seen_stack, self.unseen_stack, self.new_stack
        gather = self._gatherer(labels, "self-trained" in self.unseen_stack)
        aligned = self._aligned(instances, labels.embeddings[kinds[-1]])
        places = self._places(labels)
        few_shot = np.isin(places, self.with_shots)
        chosen = np.searchsorted(self.with_shots, places[few_shot])

        def logits(values: Array, aligned: Array) -> Array:
            found = np.empty((len(values), len(labels)), np.float32)
            for kind, stack, evidence in zip(kinds, stacks, gather(values, aligned), strict=True):
                found[:, kind] = stacked_logits(stack, evidence)
            if few_shot.any():
                own = shots.Rows(values, found[:, few_shot], self._lifts(values))
                found[:, few_shot] = shots.few_shot_logits(
                    self.lesson, self.shot_stacks, chosen, own
                )
            return found

        for rows, values, valid in self._step_values(instances):
            steps = logits(values, aligned[rows].repeat(valid.shape[1], axis=0))
            steps = steps.reshape(*valid.shape, -1)
            if valid.shape[1] > 1:
                whole = logits(
                    mean_over_steps(values.reshape(*valid.shape, -1), valid), aligned[rows]
                )
                steps += self.whole_share * (whole[:, None] - steps)
            yield rows, steps, valid

    def _focus_on_steps(self) -> float:
        """`focus` is meant for the steps' own logits, before they are blended with the whole's."""
        return self.focus / (1 - self.whole_share)
