"""What every method must do, checked on small synthetic tasks. Each failure says what to change."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from zsbench._utils.errors import (
    PLUGIN_FAULTS,
    PluginError,
    Unsupported,
    describe_error,
    plugin_traceback,
    some,
)
from zsbench._utils.hashing import digest
from zsbench.core.arrays import Array
from zsbench.core.cells import first_positives, only
from zsbench.core.function import FunctionMethod
from zsbench.core.instances import Instances
from zsbench.core.method import Method, fit_method, seed_everything
from zsbench.core.sources import SourceKind
from zsbench.core.task import Labels, OnLog
from zsbench.devkit.toy import Toy, toy_problem
from zsbench.metrics.average_precision import InstanceMAP, LabelMAP
from zsbench.registry.resolve import choose
from zsbench.study.processes.worker import Worker, call_apart

Check = Callable[["MethodUnderTest"], None]

CHECKS: dict[str, Check] = {}

_CHANCE_DRAWS, _CHANCE_DEVIATIONS = 50, 4
_FEW = 5


class BrokenRule(Exception):
    """The method breaks a rule."""


class Advice(Exception):
    """The method works, but its rows in tables would mislead."""


class NotApplicable(Exception):
    """The rule does not apply to the method."""


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["passed", "failed", "skipped", "warned"]
    message: str = ""
    traceback: str = ""


class ToyFit:
    """A method fitted on a toy problem, whose first scores the checks compare others with."""

    def __init__(self, method: Method, toy: Toy) -> None:
        self.toy, self.labels, self.test = toy, toy.task.labels, toy.test
        self.joint = self.test.space is not None
        self.before = self.inputs()
        self.method = fit_method(method, toy.task)
        self.scores = self.score(self.test, self.labels)

    def score(self, instances: Instances, labels: Labels) -> Array:
        seed_everything(1)
        scores = np.array(self.method.score(instances, labels))
        shape = (len(instances), len(labels))
        if scores.shape != shape or scores.dtype.kind not in "biuf":
            raise BrokenRule(
                f"score() returned {scores.dtype} of shape {scores.shape}. Return numbers of shape "
                f"{shape}: a row for each instance, and a column for each label that it is given"
            )
        if not np.isfinite(scores).all():
            raise BrokenRule(
                "score() returned NaN or infinity. Look for a division by a count or a spread that "
                "can be zero, and for a learning rate that diverges"
            )
        return scores.astype(np.float64)

    def matches(self, scores: Array, expected: Array) -> bool:
        """Equal but for rounding, which the order of a float32 sum can change."""
        return np.allclose(scores, expected, rtol=0, atol=1e-3 * self.scores.std() + 1e-7)

    def inputs(self) -> str:
        task = self.toy.task
        parts = [task.train, task.val, self.test]
        parts += [view for part in parts for view in part.views.values()]
        features = [[i.pooled, i.lengths, *(x for _, x, _ in i.batches(512))] for i in parts]
        targets = [task.train_targets, task.val_targets, task.train_ignored, task.val_ignored]
        labels = task.labels
        return digest(features, targets, labels.embeddings, labels.seen, dict(labels.similarities))


class MethodUnderTest:
    """A method, and each of its fits, made once."""

    def __init__(self, method: Method) -> None:
        from zsbench.devkit.lasting_state import LastingState  # It imports torch.

        self.method = method
        self.lasting_state = LastingState(type(method))
        self._fits: dict[tuple[int, bool], ToyFit | BaseException] = {}
        self.reads_sources = False
        self.sources: SourceKind = getattr(method, "source_kind", None) or "text"
        sys.addaudithook(self._on_event)

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        self.reads_sources |= event == "zsbench.sources.read"

    def toy(
        self, steps: int, joint: bool, empty_labels: int = 0, other_labels: bool = False
    ) -> Toy:
        reads = self.method.reads_views
        toy = toy_problem(steps, empty_labels, joint, reads, other_labels, self.sources)
        if not isinstance(self.method, FunctionMethod):
            return toy
        few = np.arange(_FEW)  # It may run a large model on every pair of an input and a label.
        task = toy.task.replace(labels=toy.task.labels.take(few))
        return Toy(task, toy.test.take(few[:-1]), toy.targets[: _FEW - 1, :_FEW])

    def attempt_on(self, steps: int, joint: bool) -> ToyFit | BaseException:
        if (steps, joint) not in self._fits:
            try:
                self._fits[steps, joint] = ToyFit(self.method, self.toy(steps, joint))
            except PLUGIN_FAULTS as error:
                self._fits[steps, joint] = error
                if self.reads_sources and self.sources == "text":
                    self._try_pictures(steps, joint)
        return self._fits[steps, joint]

    def _try_pictures(self, steps: int, joint: bool) -> None:
        """A method need not say which kind of sources it reads."""
        if any(isinstance(fit, ToyFit) for fit in self._fits.values()):
            return
        self.sources = "path"
        try:
            self._fits[steps, joint] = ToyFit(self.method, self.toy(steps, joint))
        except PLUGIN_FAULTS as error:
            if isinstance(self._fits[steps, joint], OSError):  # It tried to open a text.
                self._fits[steps, joint] = error
            else:
                self.sources = "text"

    def attempt(self, steps: int) -> ToyFit | BaseException:
        """In a joint space, for a method that may use one, or cannot do without.

        That task is not easy for a strictly zero-shot method, as its labels have little in common.
        """
        declared = self.method.open_vocabulary
        if not (declared or (declared is None and self.method.reads_views == "regions")):
            plain = self.attempt_on(steps, joint=False)
            if not isinstance(plain, Unsupported):
                return plain
        return self.attempt_on(steps, joint=True)

    @cached_property
    def fit(self) -> ToyFit:
        """On sequences, or on vectors for a method that cannot take those."""
        for steps in (4, 1):
            if isinstance(fit := self.attempt(steps), ToyFit):
                return fit
        raise NotApplicable("the method gave no usable scores")

    def fits_the_same_again(self) -> bool:
        first = self.fit
        again = ToyFit(self.method, self.toy(first.test.steps, first.joint))
        return first.matches(again.scores, first.scores)

    @cached_property
    def is_repeatable(self) -> bool:
        """Before any fit on other labels."""
        return self.fits_the_same_again()

    @property
    def steady_fit(self) -> ToyFit:
        if self.fit.method.repeats > 1:
            raise NotApplicable("a method with repeats scores at random")
        return self.fit


def check(name: str) -> Callable[[Check], Check]:
    return lambda function: CHECKS.setdefault(name, function)


@check("vector data")
def _vectors(subject: MethodUnderTest) -> None:
    _require_fit(subject.attempt(1), "Vector data comes as sequences of one step")


@check("sequence data")
def _sequences(subject: MethodUnderTest) -> None:
    _require_fit(subject.attempt(4), "Batches are (b, T, d), with padding after `lengths`")


def _require_fit(attempt: ToyFit | BaseException, advice: str) -> None:
    if isinstance(attempt, BrokenRule | Unsupported):
        raise attempt
    if isinstance(attempt, BaseException):
        raise BrokenRule(
            f"{describe_error(attempt)}. {advice}; `pooled` is always (n, d). Raise "
            "zsbench.Unsupported if the method cannot take such data"
        ) from attempt


@check("inputs unchanged")
def _inputs(subject: MethodUnderTest) -> None:
    attempts = [subject.attempt(steps) for steps in (4, 1)]
    refused = any(isinstance(a, ValueError) and "read-only" in str(a) for a in attempts)
    if refused or subject.fit.inputs() != subject.fit.before:
        raise BrokenRule(
            "the method writes to an array that it was given. Copy it first: `x = x - mean` and "
            "not `x -= mean`; `torch.tensor(x)` and not `torch.from_numpy(x)`"
        )


@check("same seed, same scores")
def _seeded(subject: MethodUnderTest) -> None:
    if not subject.is_repeatable:
        raise BrokenRule(
            "two fits under one seed differ. Give `task.seed` to each generator that you make, as "
            "in `np.random.default_rng(task.seed)`, and keep no state in a class or a module"
        )


@check("label order")
def _label_order(subject: MethodUnderTest) -> None:
    fit = subject.steady_fit
    order = np.random.default_rng(0).permutation(len(fit.labels))
    if not fit.matches(fit.score(fit.test, fit.labels.take(order)), fit.scores[:, order]):
        raise BrokenRule(
            "permuting the labels does not permute the scores. Read the `labels` that score() is "
            "given, and find seen labels by name, never by their position in fit()"
        )


@check("row order")
def _row_order(subject: MethodUnderTest) -> None:
    fit = subject.steady_fit
    order = np.random.default_rng(0).permutation(len(fit.test))
    if not fit.matches(fit.score(fit.test.take(order), fit.labels), fit.scores[order]):
        raise BrokenRule(
            "permuting the instances does not permute the scores. Put each batch's scores at its "
            "`rows`, and switch off dropout with `eval()`"
        )


@check("no undeclared transduction")
def _transduction(subject: MethodUnderTest) -> None:
    fit = subject.steady_fit
    if fit.method.transductive:
        raise NotApplicable("the method declares it")
    for rows in (np.arange(len(fit.test) // 2), np.array([3])):
        try:
            same = fit.matches(fit.score(fit.test.take(rows), fit.labels), fit.scores[rows])
        except BrokenRule:  # As when one row has no spread to divide by.
            same = False
        if not same:
            raise BrokenRule(
                "an instance's scores depend on which others are scored with it. Fit scalers in "
                "fit(), put batch norm in `eval()`, or declare `transductive = True`"
            )


@check("new labels")
def _new_labels(subject: MethodUnderTest) -> None:
    fit = subject.fit
    words = np.random.default_rng(0).standard_normal((3, fit.labels.embeddings.shape[1]))
    new = Labels(("new a", "new b", "new c"), words, np.zeros(3, bool), space=fit.labels.space)
    try:
        fit.score(fit.test, new)
    except Unsupported:
        raise
    except PLUGIN_FAULTS as error:
        raise BrokenRule(
            f"{describe_error(error)}. score() may be given labels that fit() never met, with no "
            "seen one among them and no similarities: score them from `labels.embeddings`"
        ) from error


@check("a seen label with no positive")
def _empty_label(subject: MethodUnderTest) -> None:
    toy = subject.toy(subject.fit.test.steps, subject.fit.joint, empty_labels=2)
    try:
        ToyFit(subject.method, toy)
    except Unsupported:
        raise
    except PLUGIN_FAULTS as error:
        raise BrokenRule(
            f"{describe_error(error)}. Under lfs, some seen labels often have no training "
            "positive: do not divide by a label's count, or fit a classifier on one class"
        ) from error


@check("shots")
def _shots(subject: MethodUnderTest) -> None:
    def scores_with(joint: bool, key: str) -> Array:
        """Two seen labels become unseen, one with a single shot and one with three."""
        toy = subject.toy(1 if isinstance(subject.attempt(1), ToyFit) else 4, joint)
        task, held = toy.task, np.arange(toy.task.sparse_train.width) < 2
        places, targets = np.flatnonzero(task.labels.seen)[held], task.sparse_train.take(None, held)
        rows, columns = first_positives(targets, task.train.ids, ["one", "three"], 3, key)
        shots = only(rows[2:], places[columns[2:]], 1, task.shots.shape)
        fit = ToyFit(subject.method, toy._replace(task=task.holding_out(held).replace(shots=shots)))
        return fit.scores[:, places]

    joint = False
    try:
        scores = scores_with(joint, "first")
    except Unsupported:
        scores = scores_with(joint := True, "first")
    if np.isclose(scores, scores_with(joint, "other")).all(axis=0).any():
        raise BrokenRule(
            "a label's scores are the same whichever its shots are. `task.shots` has a row for "
            "each of `task.train` and a column for each of `task.labels`. A method that does not "
            "learn from them leaves `uses_shots` False"
        )


@check("with and without a joint space")
def _joint_space(subject: MethodUnderTest) -> None:
    fit = subject.fit
    if isinstance(subject.method, FunctionMethod):
        raise NotApplicable("a function is given neither features nor label vectors")
    other = subject.attempt_on(fit.test.steps, not fit.joint)
    try:
        if isinstance(other, BaseException) and not isinstance(other, Unsupported):
            raise other
        if subject.reads_sources or subject.method.reads_views != "none":
            with suppress(Unsupported):
                ToyFit(subject.method, toy_problem(fit.test.steps, reads="none", sources=None))
    except PLUGIN_FAULTS as error:
        raise BrokenRule(
            f"{describe_error(error)}. A dataset may or may not have views and sources, and its "
            "spaces may be None. Raise zsbench.Unsupported if the method needs what is missing"
        ) from error
    if isinstance(other, Unsupported) and fit.joint and fit.method.open_vocabulary is None:
        raise Advice(
            "the method runs only on the task that has a joint space. Declare "
            "`open_vocabulary = True` if it uses that space's alignment, and False if it does not. "
            "Until then, tables will not rank it as strictly zero-shot"
        )


@check("better than chance")
def _transfer(subject: MethodUnderTest) -> None:
    fit = subject.fit
    if fit.method.floor or not fit.method.transfers:
        raise NotApplicable("the method is not meant to be")
    if subject.reads_sources:
        raise NotApplicable("the synthetic texts and pictures mean nothing to a real model")
    unseen = ~fit.labels.seen
    scores, targets = fit.scores[:, unseen], fit.toy.targets[:, unseen]
    guesses = np.random.default_rng(0).random((_CHANCE_DRAWS, *scores.shape))
    for metric in (LabelMAP(), InstanceMAP()):
        value, *chance = np.array([metric.compute(s, targets) for s in (scores, *guesses)], float)
        if value <= np.mean(chance) + _CHANCE_DEVIATIONS * np.std(chance):
            raise BrokenRule(
                f"unseen {metric.heading} is {value:.0%} on an easy task, where guessing gives "
                f"{np.mean(chance):.0%}. Check that higher means likelier, and that the targets' "
                "columns are paired with `labels.embeddings[labels.seen]`. A baseline can declare "
                "`floor = True`"
            )


@check("no state outlives fit")
def _lasting_state(subject: MethodUnderTest) -> None:
    first = subject.fit
    if isinstance(subject.method, FunctionMethod):
        raise NotApplicable("a function is never fitted")
    with suppress(*PLUGIN_FAULTS):
        ToyFit(subject.method, subject.toy(first.test.steps, first.joint, other_labels=True))
    differs, changed = not subject.fits_the_same_again(), subject.lasting_state.changes()
    if differs and not changed and not subject.is_repeatable:
        raise NotApplicable("two fits in a row differ already")
    if differs:
        where = some(changed) or "a class, a module or a file"
        raise BrokenRule(
            "the scores depend on what was fitted before, so one task's seen labels can leak into "
            f"the next. Keep what fit() learns in `self`, and not in {where}"
        )
    if changed:
        raise Advice(
            f"the method changes {some(changed)}, which outlives fit(). `zsbench run` starts each "
            "run afresh, but a wrapper and `zsbench fit` make several fits in one process. Keep "
            "what is learnt in `self`, and put a setting back when fit() ends"
        )


def examine(method: Any) -> list[Finding]:
    """Every check on a method, given in any way that `run` takes one, in a clean process."""
    plugin = choose("method", method).plugin
    Worker.expect("torch", "torch._dynamo")
    try:
        return call_apart(partial(_findings, plugin), lambda values: None)
    except PluginError as error:
        return [Finding("runs at all", "failed", str(error))]


def _findings(method: Method, on_log: OnLog) -> list[Finding]:
    subject = MethodUnderTest(method)
    findings = []
    for name, function in CHECKS.items():
        if function is _shots and not method.uses_shots:
            continue
        try:
            with redirect_stdout(sys.stderr):
                function(subject)
        except Advice as advice:
            findings.append(Finding(name, "warned", str(advice)))
        except (NotApplicable, Unsupported) as reason:
            findings.append(Finding(name, "skipped", str(reason)))
        except PLUGIN_FAULTS as error:
            message = str(error) if isinstance(error, BrokenRule) else describe_error(error)
            cause = (
                (error.__cause__ or error.__context__) if isinstance(error, BrokenRule) else error
            )
            findings.append(Finding(name, "failed", message, plugin_traceback(cause)))
        else:
            findings.append(Finding(name, "passed"))
    if all(finding.status == "skipped" for finding in findings):
        message = "the method raised Unsupported on every task, so nothing was checked"
        findings.append(Finding("runs at all", "failed", message))
    return findings


def check_method(method: Any) -> None:
    """For pytest: raise AssertionError, with what to change, unless the method conforms."""
    findings = (finding for finding in examine(method) if finding.status == "failed")
    failed = [f"{f.check}: {f.message}\n{f.traceback}".rstrip() for f in findings]
    if failed:
        raise AssertionError("\n".join(failed))
