"""Every study in protocols/ can be planned, and runs when it is shrunk, on generated data."""

import numpy as np
import pytest

import samples
import zsbench
from zsbench.study.config import built_in_studies, read_study

# Instances and labels: enough for the studies' own unseen and validation counts.
SIZES = {
    "audioset": (600, 140),
    "breakfast": (900, 47),
    "charades": (2600, 157),
    "corel5k": (300, 70),
    "reuters": (300, 40),
    "voc": (300, 20),
}

# The open suite brings its data, and the stored results show that its studies run.
ON_THE_SUITE = ("open-suite", "nlupp-transfer", "few-shot")
NEEDING_DATA = [name for name in built_in_studies() if name not in ON_THE_SUITE]


def stand_in(name):
    if name.startswith("coco"):
        lists = sorted(built_in_studies()[name].parent.glob("labels/coco-65-15-*"))
        labels = [label for path in lists for label in path.read_text().splitlines()]
        targets = np.random.default_rng(0).random((400, 80)) < 0.03
        return samples.dataset(count=400, width=80, labels=labels, targets=targets)
    if name in ("nus-wide", "open-images"):
        partition = ["train"] * 5200 + ["test"] * 100
        return samples.dataset(
            count=5300, partition=partition, published_unseen=["label 0", "label 1"]
        )
    count, width = next(size for prefix, size in SIZES.items() if name.startswith(prefix))
    rng = np.random.default_rng(0)
    return samples.dataset(
        count=count,
        width=width,
        steps=None if name.startswith("voc") else 2,
        targets=rng.random((count, width)) < 2 / width,
        similarities=dict.fromkeys(["hierarchy", "cooccurrence"], rng.random((width, width))),
        name=name,
    )


@pytest.mark.parametrize("name", NEEDING_DATA)
def test_a_study_is_planned(name):
    study = read_study(name, {})
    datasets = [stand_in(item.value) for item in study.datasets]
    planned = zsbench.run(name, datasets=datasets, trials=1, dry_run=True)
    assert not planned.failures
    assert len(planned.frame) == len(datasets) * len(study.protocols) * len(study.methods)


@pytest.mark.slow
@pytest.mark.parametrize("name", NEEDING_DATA)
def test_a_study_runs_shrunk(name):
    study = read_study(name, {})
    methods = [
        {
            "spec": samples.shrunk(samples.method_named(item.value), epochs=1, batch_size=512),
            "name": item.name,
        }
        for item in study.methods
    ]
    datasets = [stand_in(item.value) for item in study.datasets]
    budget = {"tune_budget": 1} if study.tune else {}
    results = zsbench.run(name, datasets=datasets, methods=methods, trials=1, **budget)
    assert len(results.outcomes) == len(datasets) * len(study.protocols) * len(methods)
    assert all(row.mean is not None for row in results.rows if not row.open_vocabulary)
    table = results.table("markdown")
    assert all(f"| {item.name}" in table for item in study.methods)


@pytest.mark.parametrize("name", NEEDING_DATA)
def test_a_study_without_its_data_says_how_to_get_it(cli, name):
    advice = read_study(name, {}).missing_data
    assert advice
    assert advice in cli("run", name, status=2).stderr


@pytest.mark.slow
def test_all_skips_what_a_dataset_lacks():
    data = samples.dataset(count=40)
    results = zsbench.run(dataset=data, method="all", protocol="ifs", trials=1)
    assert {o.method for o in results.outcomes} >= set(samples.built_in_methods())
    skipped = {o.method: o.reason for o in results.outcomes if o.status != "done"}
    joint = {method for method, reason in skipped.items() if "one joint space" in reason}
    assert joint == {"adapter", "cosine", "dualcoop", "local-cosine", "sparc", "tagger"}
    few_shot = {method for method, reason in skipped.items() if "by its shots" in reason}
    assert few_shot == {"linear-probe", "prototype", "tip-adapter"}
    assert set(skipped) - joint - few_shot == {"taep-c", "taep-h"}
    assert not results.failures
    assert "taep-h skipped: needs the label similarity 'hierarchy'" in results.table()


def test_each_dataset_of_a_study_has_its_own_label_vectors():
    plain = samples.dataset(name="plain", embeddings={"glove": np.eye(12)})
    joint = samples.joint_dataset(name="joint")
    choices = {"method": samples.Ridge, "protocol": "ifs", "trials": 1, "force": True}
    alone = [row for own in (plain, joint) for row in zsbench.run(dataset=own, **choices).rows]
    together = zsbench.run(dataset=[plain, joint], **choices).rows
    assert {(row.dataset, row.embedding) for row in together} == {
        ("plain", "glove"),
        ("joint", "words"),
    }
    assert together == alone
