"""The methods of a joint space against literal forms of their formulas, on synthetic data."""

from itertools import combinations

import numpy as np
import pytest
import torch
from scipy.special import softmax
from scipy.stats import zscore
from sklearn.decomposition import PCA

import samples
import zsbench
from zsbench import unit_length
from zsbench.core.dataset import Recipe
from zsbench.training import as_tensor
from zsbench_vlm.adapter import Adapter
from zsbench_vlm.cosine import Cosine, LocalCosine
from zsbench_vlm.dualcoop import DualCoOp
from zsbench_vlm.sparc import SPARC

ENCODER = zsbench.text_encoder(samples.SYNTHETIC_SPACE)


def fitted(method, **changes):
    task, test, _ = samples.task_of(samples.joint_dataset(**changes))
    return zsbench.fit_method(method, task), task, test


def unit_parts(instances):
    """Each instance's valid steps or regions, at unit length."""
    _, x, lengths = next(instances.batches(len(instances)))
    return [
        unit_length(steps[:length].astype(float)) for steps, length in zip(x, lengths, strict=True)
    ]


def whole(instances):
    return np.array([unit_length(steps.mean(axis=0)) for steps in unit_parts(instances)])


SEQUENCES = {"steps": 3, "lengths": np.arange(120) % 3 + 1}


@pytest.mark.parametrize("changes", [{}, SEQUENCES], ids=["vectors", "sequences"])
def test_cosine(changes):
    method, task, test = fitted(Cosine(), **changes)
    expected = [[x @ s for s in task.labels.embeddings] for x in whole(test)]
    np.testing.assert_allclose(method.score(test, task.labels), expected, atol=1e-6)


@pytest.mark.parametrize("parts", ["regions", "steps", "none", "regions of another space"])
def test_local_cosine(parts):
    foreign = {"regions": zsbench.View(np.ones((120, 4, 16)), "another", "regions")}
    changes = {"regions": {}, "steps": SEQUENCES | {"views": None}, "none": {"views": None}}
    method, task, test = fitted(LocalCosine(), **changes.get(parts, {"views": foreign}))

    def p(x):
        return softmax([50 * x @ s for s in task.labels.embeddings])

    expected = np.array([p(x) for x in whole(test)])
    if parts in ("regions", "steps"):
        own = unit_parts(test.views["regions"] if parts == "regions" else test)
        expected += [np.max([p(x_r) for x_r in each], axis=0) for each in own]
    np.testing.assert_allclose(method.score(test, task.labels), expected, atol=1e-5)


def test_a_picture_among_videos_scores_as_it_does_alone():
    method, task, test = fitted(LocalCosine(), **SEQUENCES)
    pictures = test.take(test.lengths == 1)
    alone = zsbench.Instances(pictures.pooled, space=test.space, views=pictures.views)
    np.testing.assert_allclose(
        *(method.score(each, task.labels) for each in (pictures, alone)), atol=1e-6
    )


@pytest.mark.parametrize("compound", [0, 2])
def test_sparc(compound):
    method, task, test = fitted(SPARC(compound))
    x, s, names = whole(test), task.labels.embeddings, task.labels.names
    raw = x @ s.T
    expected = single = zscore(zscore(raw, axis=1), axis=0)
    if compound:
        nearest = [set(np.argsort(-s @ own)[1 : 1 + compound]) for own in s]
        pairs = [
            (a, b) for a, b in combinations(range(12), 2) if a in nearest[b] or b in nearest[a]
        ]
        vectors = ENCODER.encode_texts([f"{names[a]} and {names[b]}" for a, b in pairs])
        both = zscore(
            (x @ vectors.T - raw.mean(1, keepdims=True)) / raw.std(1, keepdims=True), axis=0
        )
        expected = np.empty_like(single)
        for c in range(12):
            own = [place for place, pair in enumerate(pairs) if c in pair]
            rows = np.array(
                [[*sorted(both[i, own], reverse=True), single[i, c]] for i in range(len(x))]
            )
            w = PCA(1).fit(rows).components_[0]
            expected[:, c] = (rows @ (w / np.abs(w).sum() * np.sign(w.mean())) + single[:, c]) / 2
    np.testing.assert_allclose(method.score(test, task.labels), expected, atol=1e-4)


def test_without_its_text_encoder_a_method_is_skipped_and_sparc_offers_less(tmp_path):
    data = samples.joint_dataset(space=str(tmp_path), embedding_spaces={"words": str(tmp_path)})
    results = zsbench.run(
        dataset=data, method=["dualcoop", "sparc", "sparc:compound=0"], protocol="ifs", trials=1
    )
    assert [outcome.status for outcome in results.outcomes] == ["skipped", "skipped", "done"]
    assert "sparc:compound=0" in results.outcomes[1].reason


def literal_asymmetric(p, positive, focus, positive_focus=0, detach=False):
    shifted = max(p - 0.05, 0 * p)
    weight = (1 - p) ** positive_focus if positive else shifted**focus
    return -(weight.detach() if detach else weight) * (p if positive else 1 - shifted).log()


def test_adapter_and_its_loss():
    method, task, test = fitted(Adapter(held_out=0, epochs=3, lr=0.01))
    weights = method.state()["weights"]
    assert weights["down.weight"].shape == (4, 16)
    assert np.abs(weights["up.weight"]).max() > 0

    def scores(x, labels):
        adapted = 0.8 * x + 0.2 * weights["up.weight"] @ np.maximum(weights["down.weight"] @ x, 0)
        return (
            np.exp(weights["log_scale"]) * labels.embeddings @ unit_length(adapted)
            + weights["bias"]
        )

    expected = [scores(x, task.labels) for x in whole(test)]
    np.testing.assert_allclose(method.score(test, task.labels), expected, atol=1e-4)

    # With a rate near zero, the one epoch's loss is that of the weights that it ends with.
    losses = []
    task, _, _ = samples.task_of(samples.joint_dataset(), on_log=losses.append)
    weights = zsbench.fit_method(Adapter(held_out=0, epochs=1, lr=1e-12), task).state()["weights"]
    seen = task.labels.take(task.labels.seen)
    chances = torch.tensor(np.array([scores(x, seen) for x in whole(task.train)])).sigmoid()
    cells = zip(chances.ravel(), task.train_targets.ravel(), strict=True)
    total = sum(literal_asymmetric(p, positive, 4) for p, positive in cells)
    assert losses[0]["loss"] == pytest.approx(total.item() / len(task.train), rel=1e-4)


def test_adapter_trains_as_long_as_its_held_out_labels_gained():
    curve = []
    task, _, _ = samples.task_of(samples.joint_dataset(count=400), on_log=curve.append)
    zsbench.fit_method(Adapter(lr=0.02, batch_size=32), task)
    held_out = [point["held_out_l_map"] for point in curve if point["model"] == 1]
    epochs = sum(point["model"] == 2 for point in curve)
    assert len(held_out) == epochs + 5 < 30
    assert epochs in (0, 1 + np.argmax(held_out))


def literal_dualcoop(contexts, regions, name):
    s_positive, s_negative = (ENCODER.encode_after(context, [name])[0] for context in contexts)
    z = torch.stack([20 * regions @ s_positive, 20 * regions @ s_negative])
    return (5 * (z[0].softmax(dim=0) * z).sum(dim=1)).softmax(dim=0)[0]


def dualcoop_regions(instances, simplified):
    both = zip(whole(instances), unit_parts(instances.regions), strict=True)
    return [regions if simplified else np.vstack([x, regions]) for x, regions in both]


@pytest.mark.parametrize("simplified", [False, True])
def test_dualcoop_scores_by_its_formula(simplified):
    method, task, test = fitted(DualCoOp(iterations=3, simplified=simplified))
    contexts = as_tensor(method.contexts).double()
    expected = [
        [literal_dualcoop(contexts, torch.tensor(regions), name) for name in task.labels.names]
        for regions in dualcoop_regions(test, simplified)
    ]
    np.testing.assert_allclose(method.score(test, task.labels), expected, atol=1e-4)


@pytest.mark.parametrize("simplified", [False, True])
def test_a_dualcoop_step_descends_the_literal_loss(simplified):
    start = fitted(DualCoOp(iterations=1, lr=1e-30), count=30)[0].contexts
    method, task, _ = fitted(
        DualCoOp(iterations=1, lr=0.002, labels_per_step=99, simplified=simplified), count=30
    )
    contexts, names = (
        torch.tensor(start, dtype=float, requires_grad=True),
        task.labels.take(task.labels.seen).names,
    )
    total = sum(
        literal_asymmetric(
            literal_dualcoop(contexts, torch.tensor(regions), name), positive, 2, 1, not simplified
        )
        for regions, targets in zip(
            dualcoop_regions(task.train, simplified), task.train_targets, strict=True
        )
        for name, positive in zip(names, targets, strict=True)
    )
    (total / len(task.train)).backward()
    assert contexts.grad.abs().max() > 0.1
    np.testing.assert_allclose(
        (start - method.contexts) / (0.002 * np.square(start).sum(axis=2).mean()),
        contexts.grad,
        atol=1e-3,
        rtol=1e-2,
    )


def test_dualcoop_and_sparc_read_the_words_that_were_embedded(tiny):
    content = samples.joint_entries(
        space=tiny("siglip"), embedding_spaces={"words": tiny("siglip")}, views=None
    )
    data = zsbench.Dataset(**content, recipe=Recipe(aliases={"label 0": "small cat"}))
    task, _, _ = samples.task_of(data)
    assert "small cat" in zsbench.fit_method(DualCoOp(iterations=1), task).prompt_vectors
    assert any(
        "small cat and" in prompt for prompt in zsbench.fit_method(SPARC(), task).prompt_vectors
    )
    with pytest.raises(zsbench.Unsupported, match="16 tokens"):
        zsbench.fit_method(DualCoOp(context=9), task)
