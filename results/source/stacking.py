"""Measures under --dev what each part of stacked transfer is worth.

`python results/source/stacking.py STORE [DATASET]...` prints the table of
results/stacked-transfer.md, with the datasets in ZSBENCH_DATA.
"""

import sys
from itertools import product

from centring import SETTINGS
from evidence import grid, points

import zsbench

OURS = "stacked-transfer:similarity_weight=0"
SCORES = list(product(("unseen", "known", "gzsl"), ("l-map", "i-map")))
ABLATIONS = {
    "Kernel transfer alone": "kernel-transfer:similarity_weight=0",
    "No smoothing": f"{OURS},smoothing=false",
}
JOINT_ABLATIONS = {
    "No joint space": f"{OURS},joint=false",
    "No correction": f"{OURS},correction=false",
    "No self-training": f"{OURS},self_training=false",
}
JOINT = ("voc2007-siglip", "corel5k", "reuters")
TRIALS = 3


def main(store: str, *datasets: str) -> None:
    lines = []
    for dataset in datasets or SETTINGS:
        ablations = ABLATIONS | JOINT_ABLATIONS if dataset in JOINT else ABLATIONS
        results = zsbench.run(
            dataset=dataset,
            protocol=SETTINGS[dataset][0],
            method=[OURS, *ablations.values()],
            metric=["l-map", "i-map"],
            trials=TRIALS,
            dev=True,
            threads=1,
            out=store,
        )
        means = {(row.method, row.scenario, row.metric): row.mean or 0 for row in results.rows}
        for name, spec in ablations.items():
            changes = [points(means[spec, *score] - means[OURS, *score]) for score in SCORES]
            lines.append([dataset, name, *changes])
    headings = [f"{scenario} {metric.upper()}" for scenario, metric in SCORES]
    print(grid(["Dataset", "Change", *headings], lines))


if __name__ == "__main__":
    main(*sys.argv[1:])
