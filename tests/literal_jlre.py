"""Wang and Chen's equations, transcribed one for one with no thought for speed.

This is the oracle for the losses and gradients of `jlre`, and the peer in its speed benchmark.
It reads the weights of a tuned model, so that both can be given the same ones.
"""

import math

import torch


def lstm(x, layer):
    """Section 3.2."""
    w_xi, w_xf, w_xc, w_xo = layer.fused.weight_ih_l0.chunk(4)
    w_hi, w_hf, w_hc, w_ho = layer.fused.weight_hh_l0.chunk(4)
    b_i, b_f, b_c, b_o = layer.fused.bias_ih_l0.chunk(4)
    h = c = x.new_zeros(len(x), len(b_i))
    outputs = []
    for t in range(x.shape[1]):
        i = torch.sigmoid(x[:, t] @ w_xi.T + h @ w_hi.T + b_i)
        f = torch.sigmoid(x[:, t] @ w_xf.T + h @ w_hf.T + b_f)
        c = f * c + i * torch.tanh(x[:, t] @ w_xc.T + h @ w_hc.T + b_c)
        o = torch.sigmoid(x[:, t] @ w_xo.T + h @ w_ho.T + b_o)
        h = o * torch.tanh(c)
        outputs.append(h)
    return torch.stack(outputs, dim=1)


def affine(x, layer):
    return x @ layer.weight.T + layer.bias


def visual_embeddings(x, visual):
    """Eq. 1: (instances, steps, d_e)."""
    dropout, first, (dense, _) = visual.hidden
    x = dropout((x - visual.standardise.mean) / visual.standardise.scale)
    h = lstm(x, first) if hasattr(first, "fused") else torch.relu(affine(x, first[0]))
    return affine(torch.relu(affine(h, dense)), visual.embed)


def semantic_embeddings(words, semantic):
    """Eq. 2: (labels, d_e)."""
    if isinstance(semantic, torch.nn.Identity):
        return words
    (hidden, _), embed = semantic
    return affine(torch.relu(affine(words, hidden)), embed)


def pool(o, kind, windows):
    """Eqs. 4, 22 and 23, on one instance's (valid steps, labels) scores."""
    if kind == "avg":
        return o.mean(dim=0)
    if kind == "max":
        return o.amax(dim=0)
    steps = len(o)
    means = [
        o[math.floor(t_s * steps / windows) : math.ceil((t_s + 2) * steps / windows)].mean(dim=0)
        for t_s in range(windows)
    ]
    return torch.stack(means).amax(dim=0)


def scores(visual, semantic, lengths, kind="avg", windows=1):
    """Eq. 3, then pooling: (instances, labels)."""
    o = visual @ semantic.T
    if kind == "avg" and (lengths == o.shape[1]).all():
        return o.mean(dim=1)
    return torch.stack([pool(o_i[:n], kind, windows) for o_i, n in zip(o, lengths, strict=True)])


def rank_loss(o, y, loss, margin=1.0):
    """Eqs. 8 to 11 for one ranking. `y` is +1 or -1, and 0 for an ignored cell."""
    o, y = o[y != 0], y[y != 0]
    o_p, o_q = o[y == 1][:, None], o[y == -1][None, :]
    omega = 1 / max(1, o_p.numel() * o_q.numel() + len(o))
    if loss == "ranknet":
        pairs, signs = torch.log(1 + torch.exp(o_q - o_p)), torch.log(1 + torch.exp(-y * o))
    else:
        pairs, signs = torch.clamp(margin - o_p + o_q, min=0), torch.clamp(margin - y * o, min=0)
    return omega * (pairs.sum() + signs.sum())


def mean_loss(o, y, loss, margin=1.0):
    return torch.stack([rank_loss(*row, loss, margin) for row in zip(o, y, strict=True)]).mean()


def epoch(model, task, words, method, optimisers):
    """Lines 4 to 7 of Algorithm 1. Returns the mean visual and semantic losses."""
    y = torch.tensor(task.train_targets * 2.0 - 1) * torch.tensor(~task.train_ignored)
    y = y.float()
    pooling = (method.pooling, method.windows)
    totals = [0.0, 0.0]

    def descend(phase, o, targets):
        loss = mean_loss(o, targets, method.loss, method.margin)
        optimisers[phase].zero_grad()
        loss.backward()
        optimisers[phase].step()
        totals[phase] += loss.item() * len(o)

    e_s = semantic_embeddings(words, model.semantic).detach()
    model.train()
    for rows, x, lengths in task.train.batches(method.batch_size, int(torch.randint(2**31, ()))):
        e_v = visual_embeddings(torch.from_numpy(x), model.visual)
        descend(0, scores(e_v, e_s, lengths, *pooling), y[rows])

    model.eval()
    with torch.no_grad():
        batches = task.train.batches(method.batch_size)
        e_v = torch.cat(
            [visual_embeddings(torch.from_numpy(x), model.visual) for _, x, _ in batches]
        )
    for columns in torch.randperm(len(words)).split(method.batch_size):
        e_s = semantic_embeddings(words[columns], model.semantic)
        descend(1, scores(e_v, e_s, task.train.lengths, *pooling).T, y.T[columns])
    return totals[0] / len(y), totals[1] / len(words)
