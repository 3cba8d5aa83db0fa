"""The methods that learn from shots, against literal forms of their formulas."""

import json
from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

import samples
import zsbench
from zsbench import SparseTargets, fit_method, unit_length
from zsbench._utils.formats import pack, unpack
from zsbench.splits.protocols import InstanceFirst
from zsbench_few_shot import LinearProbe, Prototype, TipAdapter
from zsbench_few_shot.blend import l_map
from zsbench_kernel import StackedTransfer, shots
from zsbench_kernel.ridge import RidgePath
from zsbench_kernel.targets import Targets
from zsbench_vlm.cosine import Cosine
from zsbench_wrappers import Corrected

RIVALS = [Prototype(), TipAdapter(), LinearProbe()]
STACKED = StackedTransfer(landmarks=128)


@dataclass
class Chances(Cosine):
    threshold = 0.4

    def score(self, instances, labels):
        return expit(4 * super().score(instances, labels).astype(float) - 3)


def named(method):
    return type(method).__name__


def joint_task(count=3):
    return samples.task_of(samples.joint_dataset(), InstanceFirst(shots=count))


def misnamed_task(count, **options):
    """The label vectors are noise, so that only the shots can tell of an unseen label."""
    words = {"words": np.random.default_rng(5).standard_normal((12, 16))}
    data = samples.joint_dataset(count=300, embeddings=words, **options)
    return samples.task_of(data, InstanceFirst(shots=count))


def unseen_l_map(method, task, test, targets):
    unseen = ~task.labels.seen
    scores = fit_method(method, task).score(test, task.labels)
    return average_precision_score(targets[:, unseen], scores[:, unseen])


def with_cells(task, rows, columns, values):
    return task.replace(shots=SparseTargets.of_cells(rows, columns, values, task.shots.shape, -1))


def literal_prototype(x, train, own):
    mean = train[own].mean(axis=0)
    return x @ mean / np.linalg.norm(mean)


def literal_tip_adapter(x, train, own):
    return sum(np.exp(-3 * (1 - x @ shot)) for shot in train[own])


def literal_linear_probe(x, train, own):
    weights = np.where(own, 1, own.sum() / np.sum(~own))
    probe = LogisticRegression(C=1 / 0.2, fit_intercept=False, tol=1e-10)
    probe.fit(np.c_[train, np.ones(len(train))], own, weights)
    return probe.decision_function(np.c_[x, np.ones(len(x))])


@pytest.mark.parametrize(
    ("method", "literal", "error"),
    [
        (Prototype(0.7), literal_prototype, 1e-5),
        (TipAdapter(0.7, sharpness=3), literal_tip_adapter, 1e-5),
        (LinearProbe(0.7, penalty=0.2), literal_linear_probe, 1e-2),
    ],
    ids=map(named, RIVALS),
)
def test_a_rival_is_its_formula(method, literal, error):
    task, test, _ = joint_task()
    is_shot, scores = task.shots.dense() == 1, fit_method(method, task).score(test, task.labels)
    train, x = unit_length(task.train.pooled), unit_length(test.pooled)
    others = train[~is_shot.any(axis=1)]
    train, z = (unit_length((own - others.mean(0)) / others.std(0)) for own in (train, x))
    for label in np.flatnonzero(~task.labels.seen):
        own = is_shot[:, label]
        added = literal(z, train, own) - literal(train, train, own).mean()
        cosines = x @ unit_length(task.labels.embeddings[label])
        np.testing.assert_allclose(scores[:, label], cosines + 0.7 * added, atol=error)


def test_the_l_map_that_chooses_is_scikit_learns():
    rng = np.random.default_rng(0)
    scores, targets = rng.random((60, 1)), rng.integers(-1, 2, (60, 1))
    judged = targets >= 0
    expected = average_precision_score(targets[judged], scores[judged])
    assert l_map(scores, targets) == pytest.approx(expected)


@pytest.mark.parametrize("method", RIVALS, ids=named)
def test_without_shots_a_rival_is_the_cosine_on_unseen_labels(method):
    task, test, _ = joint_task(0)
    unseen = task.labels.take(~task.labels.seen)
    found = fit_method(method, task).score(test, unseen)
    np.testing.assert_allclose(found, Cosine().score(test, unseen), atol=1e-6)


@pytest.mark.parametrize("method", RIVALS, ids=named)
def test_without_a_joint_space_a_rival_needs_shots(method):
    task, test, targets = misnamed_task(8, embedding_spaces={"words": "another"})
    assert unseen_l_map(method, task, test, targets) > 0.7
    fitted = fit_method(method, task)
    assert fitted.open_vocabulary is False
    with pytest.raises(zsbench.Unsupported, match="no shot of 'yak'"):
        fitted.score(test, replace(task.labels.take([0]), names=("yak",)))
    with pytest.raises(zsbench.Unsupported, match="has neither"):
        fit_method(method, task.without_shots())


@pytest.mark.parametrize("method", [*RIVALS, STACKED], ids=named)
@pytest.mark.parametrize("steps", [None, 3])
def test_shots_teach_what_names_do_not(method, steps):
    none, few = (unseen_l_map(method, *misnamed_task(count, steps=steps)) for count in (0, 8))
    assert few > max(0.7, none + 0.2)


@pytest.mark.parametrize("method", [*RIVALS, STACKED, Corrected(Chances())], ids=named)
def test_the_state_keeps_the_shots_for_labels_in_any_order(method):
    task, test, _ = joint_task()
    fitted, arrays = fit_method(method, task), {}
    tree = json.loads(json.dumps(pack(fitted.state(), arrays)))
    restored = zsbench.fresh(method)
    restored.load_state(unpack(tree, arrays))
    some = np.append(np.flatnonzero(~task.labels.seen)[:0:-1], np.flatnonzero(task.labels.seen)[0])
    expected = fitted.score(test, task.labels)[:, some]
    np.testing.assert_allclose(restored.score(test, task.labels.take(some)), expected, atol=1e-4)


@pytest.mark.parametrize("method", [*RIVALS, STACKED, Corrected(Chances())], ids=named)
def test_a_revealed_absence_lowers_that_instance(method):
    task, _, _ = misnamed_task(0)
    label = np.flatnonzero(~task.labels.seen)[0]
    before = fit_method(method, task).score(task.train, task.labels)[:, label]
    corrected = with_cells(task, [before.argmax()], [label], 0)
    after = fit_method(method, corrected).score(task.train, task.labels)[:, label]
    assert np.argmin(after - before) == before.argmax()


@pytest.mark.parametrize("method", [STACKED, Corrected(Chances())], ids=named)
def test_shots_change_no_other_labels_scores(method):
    task, test, _ = joint_task()
    rows, columns = task.shots.cells(1)
    one = with_cells(task, rows[columns == columns[0]], columns[columns == columns[0]], 1)
    few, none = (fit_method(method, t).score(test, task.labels) for t in (one, one.without_shots()))
    assert np.flatnonzero((few != none).any(axis=0)).tolist() == [columns[0]]


def nothing_seen(task, rows):
    task = task.holding_out(np.ones(task.labels.seen.sum(), bool))
    empty = task.sparse_train.take(rows)
    return task.replace(train=task.train.take(rows), sparse_train=empty)


@pytest.mark.parametrize("method", [*RIVALS, Corrected(Chances())], ids=named)
@pytest.mark.parametrize("rows", [slice(1), slice(None)], ids=["one row", "all rows"])
def test_one_shot_and_no_seen_label_will_do(method, rows):
    task, _, _ = joint_task(0)
    alone = nothing_seen(task, rows)
    few, none = (
        fit_method(method, own).score(task.train, task.labels)[:, 0]
        for own in (with_cells(alone, [0], [0], 1), alone)
    )
    assert np.argsort(-(few - none)).tolist().index(0) < 5


def test_stacked_transfer_says_that_it_needs_a_seen_label():
    with pytest.raises(zsbench.Unsupported, match="learns from seen labels"):
        fit_method(STACKED, nothing_seen(joint_task()[0], slice(None)))


def test_likeness_is_a_whitened_newton_step():
    rng = np.random.default_rng(0)
    x, logits = rng.standard_normal((50, 6)).astype("f"), rng.standard_normal((3, 1))
    taught = SparseTargets.of_dense((rng.random((50, 2)) < 0.3).astype(np.int8))
    targets = Targets.standardised(taught.positives(), np.ones(2))
    path = RidgePath(x.copy(), np.eye(6, dtype="f"), targets, 0)
    x -= x.mean(axis=0)
    answers = np.array([[1], [1], [0]])
    lesson = shots.lesson_of(path, shots.Examples(x[:3], logits, taught.dense()[:3], answers))

    precision = np.linalg.inv(x.T @ x / x.var(axis=0).sum() + 30 * np.eye(6))
    step = x @ precision @ x[:3].T @ (answers - expit(logits))
    usual = np.std(x @ precision @ x[:3].T @ (2 * answers - 1))
    np.testing.assert_allclose(x @ lesson["weights"], step / usual, atol=1e-4)
    np.testing.assert_allclose(lesson["company"][:, 0], taught.dense()[:2].mean(axis=0))


def test_a_correction_is_the_mode_of_its_gaussian_process():
    task, test, _ = joint_task(0)
    rows, answers = np.arange(4), np.array([1, 0, 0, 1])
    label = np.flatnonzero(~task.labels.seen)[0]
    fitted = fit_method(Corrected(Chances(), 2, 0.3), with_cells(task, rows, [label] * 4, answers))
    train = unit_length(task.train.pooled)
    distance = np.mean(1 - train @ train.T)
    kernel = 4 * np.exp(-(1 - unit_length(test.pooled) @ train[rows].T) / (0.3 * distance))
    errors = answers - fitted.score(task.train.take(rows), task.labels)[:, label]
    after, before = (logit(m.score(test, task.labels)[:, label]) for m in (fitted, Chances()))
    np.testing.assert_allclose(after - before, kernel @ errors, atol=2e-3)
    assert fitted.threshold == 0.4


def test_only_probabilities_can_be_corrected():
    with pytest.raises(zsbench.Unsupported, match="from 0 to 1"):
        fit_method(Corrected(Cosine()), joint_task()[0])
