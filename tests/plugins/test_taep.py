"""TAEP against the slides' formulas, a general-purpose solver and the dual bound."""

import dataclasses

import numpy as np
import pytest
import torch
from scipy.optimize import LinearConstraint, minimize
from scipy.sparse.csgraph import laplacian
from sklearn.preprocessing import normalize

import samples
import zsbench
from zsbench.splits.protocols import InstanceFirst
from zsbench_taep import TAEP, TAEPH
from zsbench_taep.objective import Point
from zsbench_taep.solver import solve

METHOD = TAEPH(rank=3, beta=2.0, gamma=0.2, similarity_weight=0.1, unlabelled_rows=True)


def task(count=120, protocol=None, word_size=30):
    rng = np.random.default_rng(0)
    content = samples.entries(count=count)
    content["targets"][::4, 3] = -1
    words = content["embeddings"]["words"] @ rng.standard_normal((5, word_size))
    content["embeddings"] = {"words": words + rng.standard_normal(words.shape)}
    similarity = rng.random((12, 12))
    data = zsbench.Dataset(**content, similarities={"hierarchy": similarity + similarity.T})
    return samples.task_of(data, protocol)[0]


def solved(objective, start, gap=0.02, **options):
    torch.manual_seed(0)
    return solve(objective, start, gap, 2000, lambda **_: None, **options)


def slides_objective(task, x, w, w0, u):
    m, seen = normalize(task.labels.embeddings), task.labels.seen
    total = METHOD.beta / 2 * (np.sum(w**2) + np.sum(w0**2))
    for x_i, positive, ignored in zip(x, task.train_targets, task.train_ignored, strict=True):
        f, f0 = x_i @ w @ u.T @ m[seen].T, x_i @ w0
        total += max([0, *(1 + f0 - f[positive])]) + max([0, *(1 + f[~positive & ~ignored] - f0)])
    gamma, lambda_ = len(x) * METHOD.gamma, len(x) * METHOD.similarity_weight
    s, un = np.flatnonzero(seen), np.flatnonzero(~seen)
    k = m @ u @ u.T @ m.T
    total += gamma / (2 * len(un) * (len(un) - 1)) * sum(k[i, j] for i in un for j in un if i != j)
    total -= gamma / (2 * len(s) * len(un)) * sum(k[i, j] for i in s for j in un)
    r = task.labels.similarities["hierarchy"]
    d = np.diag(r.sum(axis=1) ** -0.5)
    return total + lambda_ / 2 * np.trace(u.T @ m.T @ (np.eye(12) - d @ r @ d) @ m @ u)


def test_the_solution_has_the_slides_objective_and_an_orthonormal_u():
    problem = task()
    objective, basis, start = METHOD.problem(problem)
    solution = solved(objective, start)
    w, w0, u = (part.numpy() for part in solution.point)
    u = basis @ u
    np.testing.assert_allclose(u.T @ u, np.eye(3), atol=1e-5)
    expected = slides_objective(problem, objective.x.numpy(), w, w0, u)
    assert solution.value == pytest.approx(expected, rel=1e-4)
    assert 0 <= solution.gap <= 0.02


@pytest.mark.parametrize("rank", [3, 20])
def test_the_smoothed_gradient_is_that_of_its_formula(rank):
    objective, _, u = dataclasses.replace(METHOD, rank=rank).problem(task())
    torch.manual_seed(0)
    point = Point(*(t.requires_grad_() for t in (torch.randn(8, rank), torch.randn(8), u)))
    above = objective.x @ point.w @ (objective.seen_words @ u).T - (objective.x @ point.w0)[:, None]
    literal = objective.penalties(point)
    for sign, cells in [(-1, objective.positive), (1, objective.negative)]:
        literal = (
            literal
            + 0.5 * torch.log(1 + (torch.exp((1 + sign * above) / 0.5) * cells).sum(1)).sum()
        )
    ours = objective.smoothed(point, 0.5)
    assert ours.item() == pytest.approx(literal.item(), rel=1e-5)
    gradients = (torch.autograd.grad(value, point) for value in (ours, literal))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-4)


def test_the_dual_bound_and_the_solution_bracket_the_true_optimum():
    """For a fixed U the problem is a quadratic programme, here small enough for SLSQP."""
    objective, _, u = METHOD.problem(task(count=30))
    x, projected = objective.x.double().numpy(), (objective.seen_words @ u).double().numpy()
    n, size = len(x), 8 * 4
    constraints = []
    for side, (sign, cells) in enumerate([(1, objective.positive), (-1, objective.negative)]):
        for i, c in cells.nonzero().tolist():
            above = np.outer(x[i], [*projected[c], -1]).ravel()
            constraints.append([*sign * above, *np.eye(2 * n)[side * n + i]])
    optimum = minimize(
        lambda v: v[size:].sum() + METHOD.beta / 2 * v[:size] @ v[:size],
        np.r_[np.zeros(size), np.ones(2 * n)],
        jac=lambda v: np.r_[METHOD.beta * v[:size], np.ones(2 * n)],
        bounds=[(None, None)] * size + [(0, None)] * 2 * n,
        constraints=LinearConstraint(constraints, lb=1),
        method="SLSQP",
    ).fun
    solution = solved(objective, u, gap=0.01, learn_u=False)
    primal = solution.value - objective.projection_penalty(u).item()
    assert solution.gap <= 0.01
    assert primal * (1 - solution.gap) - 1e-3 <= optimum <= primal + 1e-3


@pytest.mark.parametrize("rank", [3, 14])
def test_u_is_learnt_until_its_projected_gradient_is_small(rank):
    objective, _, start = dataclasses.replace(METHOD, rank=rank).problem(task())
    learnt, fixed = solved(objective, start, 0.01), solved(objective, start, 0.01, learn_u=False)
    assert learnt.value < fixed.value - 0.02 * abs(fixed.value)

    def projected_gradient(solution):
        u = solution.point.u.clone().requires_grad_()
        (gradient,) = torch.autograd.grad(objective.smoothed(solution.point._replace(u=u), 0.01), u)
        return (gradient - u @ u.T @ gradient).norm()

    assert projected_gradient(learnt) < 0.15 * projected_gradient(fixed)


def test_the_laplacian_is_scipys_and_leaves_a_lone_label_free():
    similarity = np.random.default_rng(0).random((12, 12))
    similarity = (similarity + similarity.T) * ~np.eye(12, dtype=bool)
    similarity[0] = similarity[:, 0] = 0
    labels = dataclasses.replace(task().labels, similarities={"mine": similarity})
    found = TAEP(gamma=0, similarity="mine", similarity_weight=1).regulariser(labels)
    np.testing.assert_allclose(found, laplacian(similarity, normed=True), atol=1e-6)


def test_what_is_lacking_is_said():
    with pytest.raises(zsbench.Unsupported, match="two unseen labels"):
        TAEP().fit(task(protocol=InstanceFirst(unseen=1)))
    with pytest.raises(zsbench.Unsupported, match=r"'flickr'.* has hierarchy"):
        TAEP(similarity="flickr").fit(task())


def test_a_score_is_positive_where_the_label_beats_the_dummy():
    task, test, targets = samples.task_of(samples.dataset(count=400))
    seen = task.labels.seen
    right = [
        np.mean(
            (zsbench.fit_method(method, task).score(test, task.labels) > 0)[:, seen]
            == targets[:, seen]
        )
        for method in (TAEP(beta=1), TAEP(beta=1, above_dummy=False))
    ]
    assert right[0] > max(right[1], np.mean(targets[:, seen] == 0))


def test_rows_with_no_seen_label_are_left_out_unless_they_are_asked_for():
    task = samples.task_of(samples.dataset())[0]
    rows = [len(TAEP(unlabelled_rows=kept).problem(task)[0].x) for kept in (False, True)]
    assert task.train_targets.any(axis=1).sum() == rows[0] < rows[1] == len(task.train)


def test_beta_grows_with_the_instances_unless_it_is_given():
    task, *_ = samples.task_of(samples.dataset())
    assert TAEP(penalty=2, unlabelled_rows=True).problem(task)[0].beta == pytest.approx(
        2 * len(task.train) ** 0.5
    )
    assert TAEP(beta=30).problem(task)[0].beta == 30
