"""Learns the scales, curves and thresholds of `tagger`, and writes them beside its code.

    python recipes/tagger_curves.py sample corel5k.tar.gz corel
    zsbench data import table --labels corel/labels.csv --features corel/pictures -o corel.h5 \\
        --backbone google/siglip-base-patch16-224 --regions 7
    python recipes/tagger_curves.py learn corel.h5

It reads every fourth picture of Corel5k, and the training rows of the open suite. The suite has no
regions, so the curve for regions comes from Corel5k alone. VOC and Reuters are kept for judging.
"""

import shutil
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

import zsbench
from zsbench.core.task import labels_of
from zsbench_vlm.tagger import CURVES, Curve, Tagger

SCALES = (10, 20, 50, 100)
THRESHOLDS = np.arange(5, 60) / 100
LEAST_PICTURES = 8


def sample(archive: str, out: str) -> None:
    with tarfile.open(archive) as packed, TemporaryDirectory() as scratch:
        packed.extractall(scratch, filter="data")
        table = pd.read_csv(Path(scratch, "corel5k/labels.csv"))[::4].dropna()
        Path(out, "pictures").mkdir(parents=True)
        for name in table["id"]:
            shutil.copy(Path(scratch, "corel5k/pictures", name), Path(out, "pictures"))
    lists = table["labels"].str.split(";")
    counts = lists.explode().value_counts()
    table["labels"] = [";".join(n for n in names if counts[n] >= LEAST_PICTURES) for names in lists]
    table[["id", "labels"]].to_csv(Path(out, "labels.csv"), index=False)


class Case(NamedTuple):
    """Three (instances, labels) matrices."""

    evidence: zsbench.Array
    commonness: zsbench.Array
    truth: zsbench.Array


def case_of(dataset: zsbench.Dataset, with_regions: bool, scale: float) -> Case:
    if dataset.partition is not None:
        dataset = dataset.with_rows(dataset.partition != "test")
    instances = dataset.instances if with_regions else dataset.instances.with_views({})
    tagger = Tagger()
    background, uses = zsbench.background_words(str(instances.space))
    tagger.load_state({"background": background, "uses": uses, "constants": list(Curve(scale))})
    labels = labels_of(dataset, next(iter(dataset.embeddings)), np.zeros(len(dataset.labels)))
    evidence = tagger.evidence(instances, labels)
    # The everyday words name what pictures show, and not what texts are about.
    commonness = 0 if dataset.data_kind == "text" else tagger.commonness(labels)
    return Case(evidence, np.broadcast_to(commonness, evidence.shape), dataset.targets == 1)


def mean_f1(given: zsbench.Array, truth: zsbench.Array) -> float:
    """The mean of micro-F1 and macro-F1."""
    hits, sizes = 2 * (given & truth).sum(axis=0), given.sum(axis=0) + truth.sum(axis=0)
    return (hits.sum() / sizes.sum() + (hits / sizes).mean()) / 2


def fitted(
    datasets: list[zsbench.Dataset], with_regions: bool, scale: float
) -> tuple[float, Curve]:
    """The curve at one scale, after its mean of L-MAP and F1. Each dataset counts the same."""
    cases = [case_of(dataset, with_regions, scale) for dataset in datasets]
    shares, commonness, present = (
        np.concatenate(own, axis=None) for own in zip(*cases, strict=True)
    )
    weights = [np.full(case.truth.size, len(shares) / case.truth.size) for case in cases]
    features = np.column_stack([logit(shares.clip(1e-12, 1 - 1e-12)), commonness])
    regression = LogisticRegression(C=1e9).fit(features, present, np.concatenate(weights))
    slope, prior = regression.coef_[0]
    curve = Curve(scale, slope, regression.intercept_.item(), prior)
    scored = [(curve.probabilities(case.evidence, case.commonness), case.truth) for case in cases]
    f1 = [np.mean([mean_f1(own > line, truth) for own, truth in scored]) for line in THRESHOLDS]
    l_map = np.mean([average_precision_score(truth, own) for own, truth in scored])
    return (max(f1) + l_map) / 2, curve._replace(threshold=THRESHOLDS[np.argmax(f1)])


def learn(corel_file: str) -> None:
    corel = zsbench.load_dataset(corel_file)
    emoji, clip_art, *texts = map(zsbench.load_dataset, ("emoji", "openclipart", "nlupp", "tate"))
    lines = ["# Written by recipes/tagger_curves.py."]
    for datasets, with_regions in (
        ([emoji, clip_art, corel], False),
        ([corel], True),
        (texts, False),
    ):
        _, curve = max(fitted(datasets, with_regions, scale) for scale in SCALES)
        instances = datasets[0].instances
        regions = instances.regions if with_regions else None
        lines += ["", "[[curve]]", f'space = "{instances.space}"']
        lines.append(f"regions = {0 if regions is None else regions.steps}")
        lines += [f"{name} = {value:.4g}" for name, value in curve._asdict().items()]
    CURVES.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    if sys.argv[1] == "sample":
        sample(*sys.argv[2:])
    else:
        learn(*sys.argv[2:])
