"""The tagger against a literal form of its formula, and the words that come with the package."""

import numpy as np
import pytest
from scipy.special import expit, logit, softmax
from sklearn.metrics import f1_score

import samples
import zsbench
from zsbench import unit_length
from zsbench.encoders import vocabulary
from zsbench.encoders.kinds import DEFAULT_ENCODER, DEFAULT_JOINT_MODEL
from zsbench_vlm.tagger import Tagger, learnt_curve

GRID = np.random.default_rng(0).standard_normal((120, 9, 16)).astype("f")
PARTS = {
    "none": {"views": None},
    "steps": {"views": None, "steps": 3, "lengths": np.arange(120) % 3 + 1},
    "regions": {
        "views": {"regions": zsbench.View(GRID, samples.SYNTHETIC_SPACE, "regions", (3, 3))}
    },
}


def fitted(data):
    task, test, _ = samples.task_of(data)
    return zsbench.fit_method(Tagger(), task), task.labels, test


def unit_parts(instances):
    _, x, lengths = next(instances.batches(len(instances)))
    return [unit_length(own[:length].astype(float)) for own, length in zip(x, lengths, strict=True)]


def share(x, words, background, scale=None):
    scale = scale or 1 / np.std(background @ x)
    own = np.exp(scale * words @ x)
    return own / (own + 50 * np.mean(np.exp(scale * background @ x)))


@pytest.mark.parametrize("parts", PARTS)
def test_the_score_is_the_mean_of_the_shares_in_the_whole_and_the_best_parts(parts):
    method, labels, test = fitted(samples.joint_dataset(**PARTS[parts]))

    def best(vectors):
        found = (share(unit_length(x), labels.embeddings, method.background) for x in vectors)
        return np.max(list(found), axis=0)

    expected = []
    for row, steps in enumerate(unit_parts(test)):
        whole = best([steps.mean(axis=0)])
        part = np.maximum(whole, best(steps))
        if parts == "regions":
            x = unit_parts(test.regions)[row]
            part = (best(x) + best(x[[i, i + 1, i + 3, i + 4]].sum(0) for i in (0, 1, 3, 4))) / 2
        expected.append((whole + part) / 2)
    np.testing.assert_allclose(method.score(test, labels), expected, rtol=1e-4)


def test_a_region_is_scored_with_the_best_wider_window_that_holds_it():
    method, labels, test = fitted(samples.joint_dataset(**PARTS["regions"]))
    x, corners = unit_parts(test.regions)[0], [[i, i + 1, i + 3, i + 4] for i in (0, 1, 3, 4)]

    def own(regions):
        return share(unit_length(x[regions].sum(axis=0)), labels.embeddings, method.background)

    around = [np.max([own(some) for some in corners if r in some], axis=0) for r in range(9)]
    expected = [(own([r]) + around[r]) / 2 for r in range(9)]
    np.testing.assert_allclose(method.score_regions(test, labels)[0], expected, rtol=1e-4)


def test_a_label_alone_scores_as_it_does_among_the_others():
    method, labels, test = fitted(samples.joint_dataset(**PARTS["regions"]))
    alone = method.score(test, labels.take([3]))
    np.testing.assert_allclose(alone[:, 0], method.score(test, labels)[:, 3], rtol=1e-5)


def test_another_backbone_is_not_calibrated():
    method, _, _ = fitted(samples.joint_dataset())
    assert not method.calibrated
    with pytest.raises(zsbench.Unsupported, match="give --threshold"):
        method.threshold_for(0.9)


@pytest.mark.parametrize(
    ("name", "model"), [("nlupp", DEFAULT_ENCODER), ("emoji", DEFAULT_JOINT_MODEL)]
)
def test_a_default_model_takes_its_learnt_curve(name, model):
    method, labels, test = fitted(zsbench.load_dataset(name))
    curve, words = learnt_curve(model, 0), unit_length(labels.embeddings)
    own = share(unit_length(test.pooled[0].astype(float)), words, method.background, curve.scale)
    common = [softmax(150 * method.background @ s) @ np.log10(1 + method.uses) for s in words]
    expected = expit(curve.slope * logit(own) + curve.prior * np.array(common) + curve.intercept)
    np.testing.assert_allclose(method.score(test, labels)[0], expected, rtol=1e-3)
    assert (method.calibrated, method.threshold) == (True, curve.threshold)


@pytest.mark.parametrize(("model", "regions"), [(DEFAULT_JOINT_MODEL, 49), (DEFAULT_ENCODER, 0)])
def test_vectors_and_curves_hold_only_at_their_commit(model, regions):
    packaged = vocabulary.packaged_vectors(model)
    assert len(packaged.vectors) == len(set(vocabulary.everyday_words())) >= 1000
    assert learnt_curve(packaged.space, regions)
    assert not learnt_curve(packaged.space, 9)
    assert not learnt_curve(f"{model}@{'0' * 40}", regions)
    assert not vocabulary.packaged_vectors(f"{model}@{'0' * 40}")


def test_the_packaged_vectors_are_those_that_the_suite_has_for_the_same_words():
    words = vocabulary.everyday_words()
    for name in ("emoji", "tate"):
        data = zsbench.load_dataset(name)
        own = data.label_vectors(data.default_embedding)
        shared = [word for word in data.labels if word in words and word not in own.wording.aliases]
        packaged = vocabulary.packaged_vectors(own.space).vectors[[*map(words.index, shared)]]
        assert len(shared) > 10
        expected = own.matrix[[*map(data.labels.index, shared)]]
        np.testing.assert_allclose(packaged, expected, atol=1e-3)


def test_a_run_cuts_at_the_taggers_own_threshold():
    study = {"dataset": "emoji", "protocol": "supervised", "scenario": "known", "trials": 1}
    results = zsbench.run(method="tagger", metric="of1", **study)
    data = zsbench.load_dataset("emoji")
    method, labels, test = fitted(data)
    given = method.score(test, labels) > method.threshold
    truth = data.targets[np.isin(data.ids, test.ids)]
    ((found,),) = samples.values(results).values()
    assert found == pytest.approx(f1_score(truth, given, average="micro"))
