"""How well `predict --decide` holds on real datasets. It prints the table in results/decisions.md.

python results/source/decisions.py
"""

from statistics import fmean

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

    def given(precision: float | None) -> zsbench.Array:
        frame = model.predict(test, decide=True, min_precision=precision)
        table = frame.pivot(index="id", columns="label", values="probability")
        return table.reindex(index=test.ids, columns=dataset.labels).notna().to_numpy()

    # Not through `predict`, whose frame would have a record for each of millions of cells.
    assert model.calibration
    probabilities = model.calibration.probabilities(model.score(test), model.labels)
    for_f1, for_precision = given(None), given(PRECISION)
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
