"""SDL, LESA, BiAM and ML-Decoder against literal transcriptions and torch's own attention."""

from itertools import permutations

import numpy as np
import pytest
import torch
from torch.nn.functional import cosine_similarity, normalize, relu, softplus

import samples
import zsbench
from zsbench_heads import LESA, SDL, BiAM, MLDecoder
from zsbench_heads.decoder import sample_labels

DIM, WORD_SIZE, LABELS = 6, 4, 9


@pytest.fixture
def batch():
    """Padded steps, an ignored cell in each row, and a row with no positive."""
    torch.manual_seed(0)
    valid = torch.arange(5) < torch.tensor([5, 2, 3, 4])[:, None]
    positive = torch.rand(4, LABELS) < 0.35
    positive[:, 0], positive[:3, 1], positive[3] = False, True, False
    negative = ~positive
    negative[:, 0] = False
    words = normalize(torch.randn(LABELS, WORD_SIZE))
    return torch.randn(4, 5, DIM), valid, words, positive, negative


def assert_same_loss_and_gradients(network, found, expected):
    torch.testing.assert_close(found, expected)
    ours, literal = (torch.autograd.grad(v, list(network.parameters())) for v in (found, expected))
    torch.testing.assert_close(ours, literal, atol=1e-5, rtol=1e-4)


def test_sdl(batch):
    steps, valid, words, positive, negative = batch
    steps, valid = steps[:, :1], valid[:, :1]
    network = SDL(directions=3, agreement=0.3).build(DIM, WORD_SIZE)
    rows, total = [], 0
    for x, p, n in zip(steps[:, 0], positive, negative, strict=True):
        a = network.predict(x).view(3, WORD_SIZE)
        f = torch.stack([max(a_k @ s for a_k in a) for s in words])
        rows.append(f)
        total = total + 0.3 * a.var(dim=0, correction=0).sum()
        if p.any():
            ranking = sum(softplus(f_n - f_p) for f_p in f[p] for f_n in f[n]) / p.sum()
            total = total + 0.7 * (1 + words[p].var(dim=0, correction=0).sum()) * ranking
    torch.testing.assert_close(network(steps, valid, words), torch.stack(rows))
    found = network.loss(steps, valid, words, positive, negative)
    assert_same_loss_and_gradients(network, found, total / len(steps))


@pytest.mark.parametrize(
    ("rows", "lengths"), [(2, [7, 7, 7, 7]), (1, [7, 2, 3, 5])], ids=["grid", "steps"]
)
def test_biam(batch, rows, lengths):
    _, _, words, positive, negative = batch
    steps, valid = torch.randn(4, 7, DIM), torch.arange(7) < torch.tensor(lengths)[:, None]
    method = BiAM(hidden=8, heads=2, k=2)
    method.grid_rows = rows
    net = method.build(DIM, WORD_SIZE)

    def convolved(layer, x):
        cells = {divmod(r, len(x) // rows): x_r for r, x_r in enumerate(x)}
        taps = [(i, j) for i in range(3) for j in range(3)]
        return torch.stack(
            [
                layer.bias
                + sum(
                    layer.weight[:, :, i, j] @ cells[a + i - 1, b + j - 1]
                    for i, j in taps
                    if (a + i - 1, b + j - 1) in cells
                )
                for a, b in cells
            ]
        )

    found, total = [], 0
    for own, length, p, n in zip(steps * DIM**0.5, lengths, positive, negative, strict=True):
        whole, h = own[0], relu(convolved(net.latent, own[1:length]))
        heads = zip(
            *(layer(h).chunk(2, dim=1) for layer in (net.query, net.key, net.value)), strict=True
        )
        attended = h + net.merge(torch.cat([(q @ k.T / 2).softmax(1) @ v for q, k, v in heads], 1))
        gate = torch.sigmoid(net.scene_query(h).mean(dim=0) * net.scene_key(whole))
        branches = [attended + net.feed_forward(attended), h + convolved(net.scene, gate * h)]
        by_region = net.embed(net.join(torch.cat(branches, dim=1))) @ words.T
        f = by_region.sort(dim=0, descending=True).values[:2].mean(dim=0)
        found.append(f)
        violations = [1 + f_n - f_p for f_p in f[p] for f_n in f[n] if 1 + f_n - f_p > 0]
        total = total + sum(violations) / max(1, len(violations))
    torch.testing.assert_close(net(steps, valid, words), torch.stack(found))
    assert_same_loss_and_gradients(
        net, net.loss(steps, valid, words, positive, negative), total / 4
    )


def test_biam_reads_the_whole_and_then_the_regions():
    test = samples.task_of(samples.joint_dataset())[1]
    _, x, _ = next(BiAM().inputs(test).batches(3))
    np.testing.assert_allclose(x[:, 0], zsbench.unit_length(test.pooled[:3]), atol=1e-6)
    np.testing.assert_allclose(
        x[:, 1:], zsbench.unit_length(next(test.regions.batches(3))[1]), atol=1e-6
    )


def test_lesa(batch):
    steps, valid, words, positive, negative = batch
    method = LESA(heads=3, hidden=5, diversity=0.2, relevance=0.3, balance=0.4)
    network = method.build(DIM, WORD_SIZE)
    rows, uses, total = [], [], 0
    for x, kept, p, n in zip(steps, valid, positive, negative, strict=True):
        z = network.attend(x[kept]).softmax(dim=0).T @ x[kept]
        by_head = network.embed(z) @ words.T
        f, plain = by_head.amax(dim=0), network.embed(x[kept].mean(dim=0)) @ words.T
        rows.append(f)
        uses.extend(by_head[:, p].softmax(dim=0).T)
        violations = [v for f_p in f[p] for f_n in f[n] if (v := 1 + f_n - f_p) > 0]
        cosines = [cosine_similarity(one, other, dim=0) for one, other in permutations(z, 2)]
        total = total + sum(violations) / max(1, len(violations))
        total = total + 0.2 * sum(cosines) / len(cosines) + 0.3 * relu(plain - f)[p].sum()
    expected = total / len(steps) + 0.4 * torch.stack(uses).mean(dim=0).square().sum()
    torch.testing.assert_close(network(steps, valid, words), torch.stack(rows))
    assert_same_loss_and_gradients(network, network.loss(*batch), expected)


def test_ml_decoder(batch):
    steps, valid, words, positive, negative = batch
    network = MLDecoder(hidden=8, dense=5, heads=2).build(DIM, WORD_SIZE)
    attention = torch.nn.MultiheadAttention(8, 2, batch_first=True)
    projections = (network.ask, network.key, network.value)
    weights = {
        "in_proj_weight": torch.cat([layer.weight for layer in projections]),
        "in_proj_bias": torch.cat([layer.bias for layer in projections]),
        "out_proj.weight": network.merge.weight,
        "out_proj.bias": network.merge.bias,
    }
    queries = network.norms[0](relu(network.query(words))).expand(4, -1, -1)
    memory = relu(network.memory(steps * DIM**0.5))
    found, _ = torch.func.functional_call(attention, weights, (queries, memory, memory, ~valid))
    mixed = network.norms[1](queries + found)
    logits = network.output(network.norms[2](mixed + network.feed_forward(mixed)))[..., 0]
    torch.testing.assert_close(network(steps, valid, words), logits)

    p, shifted = logits.sigmoid(), relu(logits.sigmoid() - 0.05)
    expected = -(p.log()[positive].sum() + (shifted**4 * (1 - shifted).log())[negative].sum()) / 4
    assert_same_loss_and_gradients(network, network.loss(*batch), expected)


def test_sampled_negatives_leave_the_loss_unbiased(batch):
    *_, positive, negative = batch
    total = torch.zeros(positive.shape)
    for _ in range(2000):
        total.scatter_add_(1, *sample_labels(positive, negative, 2))
    torch.testing.assert_close(total / 2000, (positive | negative).float(), atol=0.12, rtol=0)


@pytest.mark.parametrize("name", ["sdl", "lesa", "ml-decoder"])
def test_padding_changes_no_score(name):
    task, test, _ = samples.task_of(samples.dataset(steps=3))
    method = samples.shrunk(samples.method_named(name))
    method.fit(task)
    _, x, lengths = next(test.batches(len(test)))
    padded = zsbench.Instances(np.pad(x, ((0, 0), (0, 2), (0, 0))), lengths=lengths)
    expected = method.score(test, task.labels)
    np.testing.assert_allclose(method.score(padded, task.labels), expected, atol=1e-5)


def test_the_decoders_heads_must_divide_its_size(cli):
    assert "multiple of heads=3" in cli("run", "-m", "ml-decoder:heads=3", status=2).stderr
