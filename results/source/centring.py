"""Chooses under --dev whether each rival gets centred label vectors in a leaderboard.

`python results/source/centring.py STORE DATASET [METHOD]...`, with the dataset in ZSBENCH_DATA.
"""

import sys
from statistics import fmean

from tabulate import tabulate

import zsbench

LINEAR = ["eszsl", "dsp", "conse", "costa", "dmp", "taep"]
NETWORKS = ["lesa", "sdl", "ml-decoder", "fast0tag", "fast0tag+", "latem-m", "jlre", "wse"]
FEWER_NETWORKS = ["lesa", "sdl", "ml-decoder", "fast0tag", "jlre"]

SETTINGS = {
    "charades-clip": ("ifs:unseen=40", 3, LINEAR + NETWORKS),
    "voc2007": ("ifs:unseen=10,train=labelled", 3, LINEAR + NETWORKS),
    "audioset": ("ifs:unseen=105", 1, LINEAR),
    "voc2007-siglip": ("ifs:unseen=10", 2, LINEAR + FEWER_NETWORKS),
    "corel5k": ("ifs:unseen=52", 2, LINEAR),
    "reuters": ("ifs:unseen=20", 2, LINEAR),
}
"""The first protocol of each dataset's leaderboard, a number of trials, and the rivals."""


def main(store: str, dataset: str, *methods: str) -> None:
    protocol, trials, rivals = SETTINGS[dataset]
    lines = []
    for method in methods or rivals:
        results = zsbench.run(
            dataset=dataset,
            protocol=protocol,
            method=[method, f"centred:method={method}"],
            scenario="unseen",
            metric=["l-map", "i-map"],
            trials=trials,
            dev=True,
            threads=1,
            out=store,
        )
        means = [100 * (row.mean or 0) for row in results.rows]
        plain, centred = means[:2], means[2:]
        ratio = fmean(after / before for before, after in zip(plain, centred, strict=True))
        lines.append([method, *plain, *centred, "centred" if ratio > 1 else "plain"])
        print(*lines[-1], file=sys.stderr)
    headings = ["method", "L-MAP", "I-MAP", "centred L-MAP", "centred I-MAP", "choice"]
    print(tabulate(lines, headings, "github", floatfmt=".1f"))


if __name__ == "__main__":
    main(*sys.argv[1:])
