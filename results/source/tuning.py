"""Sets tuned methods against their defaults under --dev, for results/tuning.md.

`python results/source/tuning.py STORE`, with the datasets in ZSBENCH_DATA.
"""

import sys
from statistics import median
from typing import Any

from tabulate import tabulate

import zsbench

LINEAR = ["eszsl", "dsp", "conse", "costa", "dmp"]
STUDIES: list[dict[str, Any]] = [
    {
        "dataset": "charades-clip",
        "protocol": "ifs:unseen=40",
        "method": [*LINEAR, "taep", "kernel-transfer", "centred:method=eszsl"],
    },
    {"dataset": "voc2007", "protocol": "ifs:unseen=10,train=labelled", "method": LINEAR},
    {"dataset": "voc2007-siglip", "protocol": "ifs:unseen=10", "method": [*LINEAR, "local-cosine"]},
    {"dataset": "audioset", "protocol": "ifs:unseen=105", "method": ["eszsl", "dmp"], "trials": 3},
]
SHARED: dict[str, Any] = {
    "dev": True,
    "scenario": "unseen",
    "metric": ["l-map", "i-map"],
    "trials": 5,
    "threads": 1,
}


def main(store: str) -> None:
    lines: dict[tuple[str, str], list[str]] = {}
    gains: dict[str, list[float]] = {}
    worst = 0.0
    for study in STUDIES:
        usual = zsbench.run(out=store, **SHARED | study)
        tuned = zsbench.run(out=store, tune=True, tune_budget=8, **SHARED | study)
        for before, after in zip(usual.rows, tuned.rows, strict=True):
            assert before.mean
            assert before.sem
            assert after.mean
            gain = after.mean - before.mean
            gains.setdefault(before.metric, []).append(100 * gain)
            worst = min(worst, gain / before.sem)
            cells = [f"{100 * before.mean:.1f} ± {100 * before.sem:.1f}", f"{100 * gain:+z.1f}"]
            lines.setdefault((before.dataset, f"`{before.method}`"), []).extend(cells)
            print(before.dataset, before.method, before.metric, *cells, file=sys.stderr)
    rows = [[*names, *cells] for names, cells in lines.items()]
    rows.append(
        ["median", "", *(c for own in gains.values() for c in ("", f"{median(own):+z.2f}"))]
    )
    headings = ["dataset", "method", "default L-MAP", "gain", "default I-MAP", "gain"]
    print(tabulate(rows, headings, "github", disable_numparse=True))
    print(f"The largest loss is {-worst:.2f} of the defaults' SEM.")


if __name__ == "__main__":
    main(sys.argv[1])
