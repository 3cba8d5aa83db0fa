"""Each rival against something independent: scikit-learn, a closed form or brute force."""

import copy
from itertools import combinations

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.svm import LinearSVC, LinearSVR

import literal_jlre
import samples
import zsbench
from zsbench_baselines import machines, subsets
from zsbench_baselines.dmp import DMP
from zsbench_baselines.floors import Prior
from zsbench_baselines.linear import COSTA, DSP, ESZSL, ConSE
from zsbench_baselines.networks import Fast0Tag, Fast0TagPlus, LatEmM
from zsbench_joint import Shape

EXACT = {"fit_intercept": False, "tol": 1e-7, "max_iter": 10**6, "random_state": 0}


class Problem:
    """A task, and its matrices as scikit-learn would prepare them."""

    def __init__(self):
        self.task, self.test, _ = samples.task_of(samples.dataset(count=200))
        self.scaler = StandardScaler().fit(self.task.train.pooled)
        self.x, self.x_val, self.x_test = map(
            self.rows, (self.task.train, self.task.val, self.test)
        )
        self.y = self.task.train_targets
        self.words = normalize(self.task.labels.embeddings.astype(float))
        self.seen_words = self.words[self.task.labels.seen]

    def rows(self, instances):
        scaled = normalize(self.scaler.transform(instances.pooled.astype(float)))
        return np.column_stack([scaled, np.ones(len(scaled))])

    def scores(self, method):
        method.fit(self.task)
        return method.score(self.test, self.task.labels)

    def machines(self):
        fits = (LinearSVC(loss="hinge", **EXACT).fit(self.x, column) for column in self.y.T)
        return np.column_stack([fit.coef_[0] for fit in fits])


@pytest.fixture
def p(monkeypatch):
    monkeypatch.setattr(machines, "GAP", 2e-6)
    return Problem()


@pytest.mark.parametrize("shape", [(80, 10), (20, 50)], ids=["tall", "wide"])
@pytest.mark.parametrize("c", [0.01, 1, 100])
def test_machines_reach_scikit_learns_objective(shape, c):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(shape) / np.sqrt(shape[1])
    y = x @ rng.standard_normal((shape[1], 3)) + rng.standard_normal((shape[0], 3))
    counted = rng.random(y.shape) < 0.8

    def svr_objective(w):
        return np.sum(w**2) / 2 + c * np.maximum(0, np.abs(x @ w - y) - 0.1).sum()

    def svm_objective(w):
        return np.sum(w**2) / 2 + c * np.maximum(0, 1 - np.sign(y) * (x @ w))[counted].sum()

    svr = [LinearSVR(C=c, epsilon=0.1, **EXACT).fit(x, column).coef_ for column in y.T]
    svm = [
        LinearSVC(C=c, loss="hinge", **EXACT).fit(x[rows], column[rows] > 0).coef_[0]
        for column, rows in zip(y.T, counted.T, strict=True)
    ]
    ours = machines.fit_svr(x, y, c, 0.1), machines.fit_svm(x, (y > 0) & counted, ~counted, c)
    assert svr_objective(ours[0]) == pytest.approx(svr_objective(np.transpose(svr)), rel=0.01)
    assert svm_objective(ours[1]) == pytest.approx(svm_objective(np.transpose(svm)), rel=0.01)


def test_eszsl_is_its_closed_form(p):
    s = p.seen_words
    v = np.linalg.inv(p.x.T @ p.x + 2 * np.eye(8)) @ p.x.T @ p.y @ s
    v = v @ np.linalg.inv(s.T @ s + 0.5 * np.eye(5))
    found = p.scores(ESZSL(feature_penalty=2, label_penalty=0.5))
    np.testing.assert_allclose(found, p.x_test @ v @ p.words.T, atol=1e-5)


def test_dsp_is_an_svr_for_each_dimension(p):
    labelled = p.y.any(axis=1)
    means = np.array([p.seen_words[row].mean(axis=0) for row in p.y[labelled]])
    centred = means - means.mean(axis=0)
    fits = (
        LinearSVR(epsilon=0.1, **EXACT).fit(p.x[labelled], t) for t in centred.T / centred.std()
    )
    predicted = np.column_stack([fit.predict(p.x_test) for fit in fits]) * centred.std()
    expected = (predicted + means.mean(axis=0)) @ p.words.T
    np.testing.assert_allclose(p.scores(DSP(c=1)), expected, atol=0.01)


def test_costa_blends_the_seen_machines(p):
    weights, expected = p.machines(), []
    own = iter(weights.T)
    for word, seen in zip(p.words, p.task.labels.seen, strict=True):
        beta = np.exp(-np.linalg.norm(p.seen_words - word, axis=1) / 0.5)
        expected.append(p.x_test @ (next(own) if seen else weights @ beta / beta.sum()))
    np.testing.assert_allclose(p.scores(COSTA(c=1, temperature=0.5)).T, expected, atol=0.03)


def test_conses_multinomial_probabilities_are_scikit_learns(p):
    method = ConSE(classifier="logistic", c=2)
    method.fit(p.task)
    rows, classes = np.nonzero(p.y)
    oracle = LogisticRegression(C=2, fit_intercept=False, tol=1e-8).fit(p.x[rows], classes)
    np.testing.assert_allclose(
        method.probabilities(p.test), oracle.predict_proba(p.x_test), atol=5e-3
    )


def test_conses_machines_are_calibrated_on_the_validation_rows(p):
    method = ConSE(c=1)
    method.fit(p.task)
    np.testing.assert_allclose(method.weights, p.machines(), atol=0.03)
    for decisions, truth, line in zip(
        (p.x_val @ method.weights).T, p.task.val_targets.T, method.platt.T, strict=True
    ):
        probabilities = 1 / (1 + np.exp(-line[0] * decisions - line[1]))
        assert probabilities.mean() == pytest.approx(truth.mean(), abs=0.01)


def test_conse_combines_the_top_labels_vectors(p):
    method = ConSE(top=3)
    for found, row in zip(p.scores(method), method.probabilities(p.test), strict=True):
        top = np.argsort(row)[-3:]
        combined = row[top] / np.linalg.norm(row[top]) @ p.seen_words[top]
        np.testing.assert_allclose(found, p.words @ combined, atol=1e-5)


def test_prior_is_a_seen_labels_frequency_and_a_regression_for_the_rest(p):
    expected = Ridge(0.3).fit(p.seen_words, p.y.mean(axis=0)).predict(p.words)
    expected[p.task.labels.seen] = p.y.mean(axis=0)
    np.testing.assert_allclose(p.scores(Prior(0.3))[0], expected, atol=1e-6)


def brute_force_margins(points, words, size, move=lambda prototypes: prototypes):
    listed = [set(s) for n in range(1, size + 1) for s in combinations(range(len(words)), n)]
    prototypes = move(normalize([words[list(subset)].sum(axis=0) for subset in listed]))
    cosines = normalize(points) @ prototypes.T
    masks = (np.array([label in subset for subset in listed]) for label in range(len(words)))
    return np.column_stack([cosines[:, m].max(axis=1) - cosines[:, ~m].max(axis=1) for m in masks])


@pytest.mark.parametrize("size", [1, 2, 4])
@pytest.mark.parametrize("neighbours", [0, 3])
def test_dmp_equals_a_search_of_all_subsets(p, size, neighbours):
    regression = Ridge(2, fit_intercept=False).fit(p.x, p.y @ p.seen_words)
    points = normalize(regression.predict(p.x_test))

    def move(prototypes):
        nearest = np.argsort(-prototypes @ points.T, axis=1)[:, :neighbours]
        return normalize(points[nearest].mean(axis=1)) if neighbours else prototypes

    found = p.scores(DMP(penalty=2, max_size=size, neighbours=neighbours))
    np.testing.assert_allclose(found, brute_force_margins(points, p.words, size, move), atol=1e-4)


def test_a_narrow_beam_comes_near_the_full_search():
    rng = np.random.default_rng(0)
    words, points = (normalize(rng.standard_normal((count, 30))) for count in (40, 50))
    found, _ = subsets.beam_search(points, words, 3, beam=16)
    expected = brute_force_margins(points, words, 3)
    assert np.mean((found > 0) == (expected > 0)) > 0.99
    assert np.corrcoef(found.ravel(), expected.ravel())[0, 1] > 0.98


@pytest.mark.parametrize("neighbours", [0, 2])
def test_dmp_finds_its_labels_among_10_to_the_15_subsets(neighbours):
    rng = np.random.default_rng(0)
    words = normalize(rng.standard_normal((1000, 300)))
    truth = rng.random((10, 1000)).argsort(axis=1).repeat(2, axis=0) < 6
    method = DMP(max_size=6, neighbours=neighbours)
    method.load_state({"features": lambda _: truth @ words, "weights": np.eye(300)})
    scores = method.score(None, zsbench.Labels(range(1000), words, np.zeros(1000, bool)))
    assert scores[truth].min() > -1e-9
    assert np.mean(scores[~truth] < 0) > (0.85 if neighbours else 0.9999)


def literal_network_scores(model, x, words):
    x = (x - model.visual.standardise.mean) / model.visual.standardise.scale
    h = x / x.norm(dim=1, keepdim=True)
    for layer in model.visual.hidden.modules():
        if isinstance(layer, torch.nn.Linear):
            h = torch.relu(literal_jlre.affine(h, layer))
    labels = literal_jlre.semantic_embeddings(words, model.semantic)
    directions = literal_jlre.affine(h, model.visual.embed).split(labels.shape[1], dim=1)
    return torch.stack([direction @ labels.T for direction in directions]).amax(dim=0)


@pytest.mark.parametrize(
    ("method", "pair_loss"),
    [
        (Fast0Tag(), lambda d: torch.log(1 + torch.exp(d))),
        (Fast0TagPlus(), lambda d: torch.log(1 + torch.exp(d))),
        (LatEmM(maps=3), lambda d: torch.clamp(1 + d, min=0)),
    ],
    ids=["fast0tag", "fast0tag+", "latem-m"],
)
def test_a_network_descends_its_literal_loss(p, method, pair_loss):
    method = samples.shrunk(method, dropout=0, batch_size=1000)
    torch.manual_seed(0)
    ours = method.build(Shape(1, 7, 5))
    literal = copy.deepcopy(ours)
    learning = method.trainer(ours, p.task, *method.losses())
    learning.optimiser = torch.optim.SGD(ours.visual.parameters(), 1)
    phases = [(literal.visual, lambda matrix: matrix)]
    if isinstance(method, Fast0TagPlus):
        learning.semantic_optimiser = torch.optim.SGD(ours.semantic.parameters(), 1)
        phases.append((literal.semantic, torch.t))

    expected = []
    x, words = torch.tensor(p.task.train.pooled), torch.tensor(p.seen_words).float()
    for part, view in phases:
        rows = zip(
            view(literal_network_scores(literal, x, words)), view(torch.tensor(p.y)), strict=True
        )
        losses = [pair_loss(f[~y] - f[y, None]).mean() for f, y in rows if y.any() and not y.all()]
        loss = sum(losses) / len(view(torch.tensor(p.y)))
        literal.zero_grad()
        loss.backward()
        torch.optim.SGD(part.parameters(), 1).step()
        expected.append(loss.item())
    assert list(learning.epoch().values()) == pytest.approx(expected, rel=1e-5)
    torch.testing.assert_close(ours.state_dict(), literal.state_dict(), atol=1e-5, rtol=1e-4)
