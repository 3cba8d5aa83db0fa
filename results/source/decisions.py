"""How well `predict --decide` holds on real datasets. It prints the table in results/decisions.md.

python results/source/decisions.py
"""

from statistics import fmean
from typing import Any

import numpy as np
from tabulate import tabulate

import zsbench

SETTINGS = [
    ("voc2007-siglip", "local-cosine"),
    ("voc2007", "kernel-transfer"),
    ("charades-clip", "kernel-transfer"),
    ("audioset", "kernel-transfer"),
]
TRIALS = 3
PRECISION = 0.8


def judged(dataset: zsbench.Dataset, method: str, trial: int) -> dict[bool, list[float]]:
    """For the seen labels and for the unseen, the figures of one trial's test instances."""
    model = zsbench.fit(method, dataset, protocol="ifs", trial=trial)
    rows = dataset.rows_in("test")
    test, targets = dataset.instances.take(rows), dataset.targets[rows]

    def matrix(**options: Any) -> zsbench.Array:
        frame = model.predict(test, k=len(dataset.labels), **options)
        table = frame.pivot(index="id", columns="label", values="probability")
        return table.reindex(index=test.ids, columns=dataset.labels).to_numpy(float)

    probabilities = matrix(probabilities=True)
    for_f1, for_precision = (
        ~np.isnan(matrix(decide=True, min_precision=p)) for p in (None, PRECISION)
    )
    figures = {}
    for seen in (True, False):
        cells = (targets >= 0) & (model.labels.seen == seen)
        truth, chances = targets[cells] == 1, probabilities[cells]
        best, strict = for_f1[cells], for_precision[cells]
        ranked = truth[np.argsort(-chances)]
        ideal = np.max(2 * np.cumsum(ranked) / (np.arange(len(ranked)) + 1 + truth.sum()))
        figures[seen] = [
            chances.mean(),
            truth.mean(),
            2 * np.sum(best & truth) / (best.sum() + truth.sum()),
            ideal,
            truth[strict].mean() if strict.any() else np.nan,
            np.sum(strict & truth) / truth.sum(),
        ]
    return figures


def main() -> None:
    lines = []
    for name, method in SETTINGS:
        dataset = zsbench.load_dataset(name)
        trials = [judged(dataset, method, trial) for trial in range(TRIALS)]
        for seen in (True, False):
            *means, precisions, recalls = 100 * np.array([trial[seen] for trial in trials]).T
            each = ", ".join("none" if np.isnan(own) else f"{own:.0f}" for own in precisions)
            labels = "seen" if seen else "unseen"
            texts = [f"{fmean(own):.1f}" for own in means]
            lines.append([f"`{name}`, `{method}`", labels, *texts, each, f"{fmean(recalls):.1f}"])
    headings = ["dataset, method", "labels", "mean probability", "present", "F1", "best F1"]
    headings += [f"precision at {PRECISION}", "its recall"]
    print(tabulate(lines, headings, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
