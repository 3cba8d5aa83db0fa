"""Judges `tagger` on test sets that played no part in setting it.

`python results/source/tagging.py voc.h5 reuters.h5`. results/tagging.md says how to make the files.
"""

import sys

import numpy as np
import pandas as pd

import zsbench
from zsbench.core.task import labels_of
from zsbench.encoders.vocabulary import everyday_words
from zsbench.metrics.average_precision import LabelMAP
from zsbench_vlm.cosine import LocalCosine
from zsbench_vlm.tagger import Tagger

STRANGERS = ("giraffe", "volcano")


def f1(given: zsbench.Array, targets: zsbench.Array) -> zsbench.Array:
    """Micro-F1 and macro-F1 in percent, without the ignored cells."""
    given, present = given & (targets >= 0), targets == 1
    hits, sizes = 200 * (given & present).sum(axis=0), given.sum(axis=0) + present.sum(axis=0)
    return np.array([hits.sum() / sizes.sum(), np.mean(hits / sizes)])


def judge(file: str) -> None:
    data = zsbench.load_dataset(file)
    if data.partition is not None:
        data = data.with_rows(data.partition == "test")
    instances, targets = data.instances, data.targets
    labels = labels_of(data, data.default_embedding, np.zeros(len(data.labels), bool))
    nothing, no_targets = instances.take([]), zsbench.SparseTargets.of_cells([], [], 1, (0, 0))
    task = zsbench.Task(
        train=nothing, val=nothing, sparse_train=no_targets, sparse_val=no_targets, labels=labels
    )
    tagger = Tagger()
    tagger.fit(task)
    scores = tagger.score(instances, labels)
    print(f"\n{data.name}: {len(data):,} instances, threshold {tagger.threshold}")
    for name, own in ("tagger", scores), ("local-cosine", LocalCosine().score(instances, labels)):
        skipped, absent = (LabelMAP().compute(own, t) or 0 for t in (targets, targets.clip(0)))
        print(f"{name}: L-MAP {100 * skipped:.2f}, or {100 * absent:.2f} with ignored=absent")

    lines = np.arange(1, 100) / 100
    table = pd.DataFrame(
        np.array([f1(scores > t, targets) for t in lines]), lines, ["micro", "macro"]
    )
    print("F1, micro and macro:", np.round(f1(scores > tagger.threshold, targets), 1))
    print("with ignored=absent:", np.round(f1(scores > tagger.threshold, targets.clip(0)), 1))
    print("at the best threshold:", table.max().round(1).to_dict(), table.idxmax().to_dict())
    for precision in (tagger.threshold, 0.5, 0.8):
        given = (scores > tagger.threshold_for(precision)) & (targets >= 0)
        found, recall = (targets[given] == 1).mean(), given[targets == 1].mean()
        print(f"above {precision}: precision {100 * found:.1f}, recall {100 * recall:.1f}")
    if instances.regions is not None:
        words = everyday_words()
        vectors = tagger.background[[words.index(word) for word in STRANGERS]]
        strangers = zsbench.Labels(STRANGERS, vectors, np.zeros(len(STRANGERS), bool))
        counts = (tagger.score(instances, strangers) > tagger.threshold).sum(axis=0)
        print("given to:", dict(zip(STRANGERS, counts.tolist(), strict=True)))


if __name__ == "__main__":
    for file in sys.argv[1:]:
        judge(file)
