"""The helpers that methods share."""

import dataclasses
from dataclasses import dataclass

import numpy as np
import pytest
import torch

import literal_jlre
import samples
import zsbench
from zsbench import training
from zsbench.training import losses


def ranking_problem():
    torch.manual_seed(0)
    scores = (3 * torch.randn(9, 13, dtype=torch.float64)).requires_grad_()
    y = torch.randint(-1, 2, (9, 13)).double()
    y[0], y[1], y[2] = -1, 1, 0  # No positive, no negative, and nothing at all.
    return scores, y


@pytest.mark.parametrize("loss", ["ranknet", "hinge"])
@pytest.mark.parametrize("view", [lambda matrix: matrix, torch.t], ids=["rows", "columns"])
def test_losses_and_gradients_equal_the_equations(loss, view, monkeypatch):
    monkeypatch.setattr(losses, "_CHUNK_PAIRS", 40)
    leaf, y = ranking_problem()
    scores, y = view(leaf), view(y)
    ours = training.regularised_rank_loss(scores, y == 1, y == 0, loss, 0.7)
    rows = zip(scores, y, strict=True)
    literal = torch.stack([literal_jlre.rank_loss(*row, loss, 0.7) for row in rows])
    weights = torch.rand_like(ours)
    torch.testing.assert_close(ours, literal)
    gradients = (torch.autograd.grad(f @ weights, leaf, retain_graph=True) for f in (ours, literal))
    torch.testing.assert_close(*gradients)


def test_mean_pair_loss_divides_by_the_pairs():
    scores = torch.tensor([[2.0, 1.5, 3.0, 9.0], [1.0, 2.0, 3.0, 4.0]])
    y = torch.tensor([[1, -1, -1, 0], [-1, -1, -1, -1]])
    assert training.mean_pair_loss(scores, y == 1, y == 0, "hinge").tolist() == [1.25, 0]


def test_ranknet_does_not_overflow():
    scores = torch.tensor([[-1e4, 1e4]], requires_grad=True)
    positive = torch.tensor([[True, False]])
    loss = training.pair_sums(scores, positive, ~positive, "ranknet")
    assert loss.item() == 2e4
    assert torch.autograd.grad(loss, scores)[0].tolist() == [[-1, 1]]


def test_large_products_equal_torchs_own():
    torch.manual_seed(0)
    inputs = [torch.randn(shape, requires_grad=True) for shape in [(40, 5, 300), (256, 300), 256]]
    outer = torch.randn(40, 5, 256)
    results = []
    for function in (training.linear, torch.nn.functional.linear):
        output = function(*inputs)
        results.append([output, *torch.autograd.grad(output, inputs, outer)])
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(
    ("values", "last_epoch", "kept_epoch"),
    [([1, 3, 2, 3, 9], 4, 2), ([1, 2, 3, 4, 1], 5, 4), ([None] * 5, 5, 5)],
)
def test_early_stopping_restores_the_best_epoch(values, last_epoch, kept_epoch):
    network = torch.nn.Linear(1, 1)
    stopping = training.EarlyStopping(network, epochs=5, patience=2)
    for epoch in stopping:
        torch.nn.init.constant_(network.weight, epoch)
        stopping.update(values[epoch - 1])
    assert (epoch, network.weight.item()) == (last_epoch, kept_epoch)


def test_the_scaler_reads_valid_steps_alone_and_survives_constants():
    content = samples.entries(steps=4, lengths=np.arange(120) % 4 + 1)
    content["features"][..., 0] = 0.1
    scaler = zsbench.Scaler.fit_steps(zsbench.Dataset(**content).instances)
    scaled = scaler(content["features"][np.arange(4) < content["lengths"][:, None]])
    np.testing.assert_allclose(scaled.mean(axis=0), 0, atol=1e-5)
    np.testing.assert_allclose(scaled.std(axis=0), [0, 1, 1, 1, 1, 1, 1], atol=1e-5)
    assert abs(scaler(np.ones(7))[0]) < 10


@dataclass
class Bilinear(training.NetworkMethod):
    def fit(self, task):
        words = training.as_tensor(task.labels.embeddings[task.labels.seen])
        self.layer = training.Linear(task.train.dim, words.shape[1])

        def loss(x, lengths, positive, ignored):
            scores = self.layer(x[:, 0]) @ words.T
            return training.mean_pair_loss(scores, positive, ignored, "ranknet").mean()

        training.Trainer(self, self.layer, task, loss).train(model=7)

    @torch.no_grad()
    def score(self, instances, labels):
        return self.layer(training.as_tensor(instances.pooled)).numpy() @ labels.embeddings.T


def test_the_trainer_lowers_the_loss_stops_early_and_keeps_the_best_epoch():
    curve = []
    task, _, _ = samples.task_of(samples.dataset(), on_log=curve.append)
    method = zsbench.fit_method(Bilinear(lr=0.05, epochs=200, patience=3), task)
    values = [point["val_i_map"] for point in curve]
    assert list(curve[0]) == ["model", "epoch", "loss", "val_i_map"]
    assert curve[-1]["loss"] < curve[0]["loss"] / 2
    assert len(values) == np.argmax(values) + 1 + 3
    scores = method.score(task.val, task.labels.take(task.labels.seen))
    assert zsbench.evaluate(scores, task.val_targets, "i-map") == pytest.approx(max(values))


def test_fit_method_seeds_a_copy_and_leaves_the_original_unfitted():
    task, test, _ = samples.task_of(samples.dataset())
    original = Bilinear(epochs=1)
    first, again, reseeded = (
        zsbench.fit_method(original, dataclasses.replace(task, seed=seed)).score(test, task.labels)
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.allclose(first, reseeded)
    assert not hasattr(original, "layer")


@pytest.mark.parametrize("name", ["sdl", "lesa", "ml-decoder", "biam", "fast0tag", "jlre"])
def test_each_network_stops_when_its_patience_has_passed_since_its_best_epoch(name):
    curve = []
    task, _, _ = samples.task_of(samples.joint_dataset(steps=3), on_log=curve.append)
    method = samples.shrunk(samples.method_named(name), epochs=200, patience=2, lr=0.01)
    method = zsbench.fit_method(method, task)
    values = [point["val_i_map"] for point in curve]
    assert len(values) == np.argmax(values) + 1 + 2 < 200
    scores = method.score(task.val, task.labels.take(task.labels.seen))
    assert zsbench.evaluate(scores, task.sparse_val, "i-map") == pytest.approx(max(values))
