"""Measures under --dev how much tuning wins back from a bad default, for results/tuning.md.

`python results/source/recovery.py STORE`
"""

import sys
from dataclasses import dataclass

from evidence import grid

import zsbench
from zsbench_baselines.linear import ESZSL


@dataclass
class HighFeaturePenalty(ESZSL):
    feature_penalty: float = 100 * ESZSL.feature_penalty


@dataclass
class LowFeaturePenalty(ESZSL):
    feature_penalty: float = ESZSL.feature_penalty / 100


@dataclass
class HighLabelPenalty(ESZSL):
    label_penalty: float = 100 * ESZSL.label_penalty


@dataclass
class LowLabelPenalty(ESZSL):
    label_penalty: float = ESZSL.label_penalty / 100


SPOILT = {
    "`feature_penalty` × 100": HighFeaturePenalty,
    "`feature_penalty` / 100": LowFeaturePenalty,
    "`label_penalty` × 100": HighLabelPenalty,
    "`label_penalty` / 100": LowLabelPenalty,
}


def scores(methods: list[type[ESZSL]], tune: bool, store: str) -> list[float]:
    results = zsbench.run(
        dataset="audioset-mini",
        method=methods,
        protocol="ifs",
        scenario="unseen",
        metric="l-map",
        dev=True,
        tune=tune,
        threads=1,
        out=store,
    )
    return [100 * (row.mean or 0) for row in results.rows]


def main(store: str) -> None:
    usual, *spoilt = scores([ESZSL, *SPOILT.values()], False, store)
    tuned = scores(list(SPOILT.values()), True, store)
    lines = [
        [name, *(f"{score:.1f}" for score in (usual, *own))]
        for name, *own in zip(SPOILT, spoilt, tuned, strict=True)
    ]
    print(grid(["spoilt by", "default", "spoilt", "spoilt and tuned"], lines, texts=1))


if __name__ == "__main__":
    main(sys.argv[1])
