"""What must hold for each method that zsbench ships."""

import dataclasses
import json

import numpy as np
import pytest

import samples
import zsbench
from zsbench._utils.formats import pack, unpack
from zsbench.core.method import seed_everything
from zsbench.devkit.conformance import examine
from zsbench.registry.resolve import choose
from zsbench.splits.protocols import InstanceFirst, Supervised
from zsbench.study.tuning.spaces import space_of

VARIANTS = [
    "jlre:loss=fusion",
    "jlre:pooling=lagm",
    "conse:classifier=logistic",
    "dmp:neighbours=3",
]


@pytest.fixture(params=samples.built_in_methods() + VARIANTS)
def spec(request):
    return request.param


def entries(spec, **changes):
    joint = samples.method_named(spec).open_vocabulary
    return (samples.joint_entries if joint else samples.entries)(**changes)


def data(spec, **changes):
    similarity = np.random.default_rng(0).random((12, 12))
    similarities = dict.fromkeys(["hierarchy", "cooccurrence"], similarity)
    return zsbench.Dataset(**entries(spec, similarities=similarities, **changes))


def fit(spec, task, **changes):
    seed_everything(task.seed)
    method = samples.shrunk(samples.method_named(spec), **changes)
    method.fit(task)
    return method


def score(method, instances, labels):
    seed_everything(0)
    scores = method.score(instances, labels)
    assert scores.shape == (len(instances), len(labels))
    assert np.isfinite(scores).all()
    return scores


@pytest.mark.slow
def test_it_conforms(spec):
    sizes = {"hidden": 32, "dense": 32, "semantic_hidden": 128, "embedding_size": 64}
    method = samples.shrunk(samples.method_named(spec), **sizes, epochs=8, lr=0.01)
    others = {f.check: f.status for f in examine(method) if f.status != "passed"}
    exempt = ["better than chance"] * (spec in ("rgs", "prior", "rlr"))
    exempt += ["label order", "row order"] * (spec == "rgs")
    exempt += ["no undeclared transduction"] * (spec == "rgs" or method.transductive)
    assert others == dict.fromkeys(exempt, "skipped")


def test_state_restores_the_scores(spec):
    task, test, _ = samples.task_of(data(spec, steps=3, lengths=np.arange(120) % 3 + 1))
    method = fit(spec, task)
    expected = score(method, test, task.labels)
    arrays = {}
    tree = json.loads(json.dumps(pack(method.state(), arrays)))
    restored = samples.shrunk(samples.method_named(spec))
    restored.load_state(unpack(tree, arrays))
    np.testing.assert_allclose(score(restored, test, task.labels), expected, atol=1e-6)


@pytest.mark.parametrize("count", [1, 30])
def test_new_labels_can_be_scored(spec, count):
    task, test, _ = samples.task_of(data(spec))
    words = np.random.default_rng(0).standard_normal((count, task.labels.embeddings.shape[1]))
    new = zsbench.Labels([f"new {n}" for n in range(count)], words, np.zeros(count, bool))
    if count == 1 and spec in ("local-cosine", "sparc"):  # Their labels compete.
        with pytest.raises(zsbench.Unsupported):
            score(fit(spec, task), test, new)
    else:
        assert score(fit(spec, task), test, new).shape == (24, count)


@pytest.mark.parametrize(
    "protocol",
    [InstanceFirst(), InstanceFirst(val=0), InstanceFirst(test=110), Supervised()],
    ids=repr,
)
def test_awkward_data_is_survived(spec, protocol):
    """Labels with no positive, a row with every label, ignored cells and a constant feature."""
    content = entries(spec)
    targets, features = content["targets"], (1000 + 50 * content["features"]).astype(np.uint16)
    targets[::7], targets[::5, 4:6], targets[:, :4], features[:, 0] = 1, -1, 0, 9
    task, test, _ = samples.task_of(data(spec, targets=targets, features=features), protocol)
    assert score(fit(spec, task), test, task.labels).shape == (len(test), 12)


@pytest.mark.slow
def test_a_tenth_of_the_cells_is_enough_to_run(spec):
    task, test, _ = samples.task_of(data(spec, count=300), InstanceFirst(annotated=0.1))
    score(fit(spec, task), test, task.labels)


def test_the_scale_of_features_and_label_vectors_changes_nothing(spec):
    content = entries(spec)
    words = {"words": content["embeddings"]["words"] / 64}
    scores = []
    for each in (data(spec), data(spec, features=1024 * content["features"], embeddings=words)):
        task, test, _ = samples.task_of(each)
        scores.append(score(fit(spec, task), test, task.labels))
    np.testing.assert_allclose(*scores, atol=1e-4)


def test_bfloat16_runs(spec):
    task, test, _ = samples.task_of(data(spec, steps=2))
    halved = dataclasses.replace(task, precision="bfloat16")
    scores = [
        score(fit(spec, each, dropout=0), test, task.labels).ravel() for each in (task, halved)
    ]
    assert np.corrcoef(scores)[0, 1] > 0.99


@pytest.mark.parametrize("name", ["own", "paper"])
def test_search_spaces_hold_valid_values(spec, name):
    method = choose("method", spec)
    assert bool(space_of(method, name)) != (method.plugin.floor or spec in ("cosine", "tagger"))
