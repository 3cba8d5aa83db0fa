"""Sets stacked transfer against its rivals and its ablations under --dev.

`python results/source/stacking.py STORE [DATASET]...` prints the tables of
results/stacked-transfer.md, with the datasets in ZSBENCH_DATA.
"""

import sys
from typing import NamedTuple

from centring import SETTINGS
from evidence import Evidence, grid, points, span, with_sem

import zsbench

OURS = "stacked-transfer:similarity_weight=0"
SCENARIOS = ("unseen", "known", "gzsl")
ABLATIONS = {
    "Kernel transfer alone": "kernel-transfer:similarity_weight=0",
    "No smoothing": f"{OURS},smoothing=false",
}
JOINT_ABLATIONS = {
    "No joint space": f"{OURS},joint=false",
    "No self-training": f"{OURS},self_training=false",
}
TRAINING_FREE = ["cosine", "local-cosine"]


class Setting(NamedTuple):
    protocol: str
    trials: int
    rivals: list[str]
    ablations: dict[str, str]


def plain_and_centred(protocol: str, trials: int, rivals: list[str]) -> Setting:
    both = [spec for method in rivals for spec in (method, f"centred:method={method}")]
    return Setting(protocol, trials, both, ABLATIONS)


DATASETS = {
    **{dataset: plain_and_centred(*setting) for dataset, setting in SETTINGS.items()},
    "voc2007-siglip": Setting("ifs:unseen=10", 5, TRAINING_FREE, ABLATIONS | JOINT_ABLATIONS),
    "reuters": Setting("ifs:unseen=20", 5, TRAINING_FREE, ABLATIONS | JOINT_ABLATIONS),
}


def main(store: str, *datasets: str) -> None:
    standing, ablated = [], []
    for dataset in datasets or DATASETS:
        protocol, trials, rivals, ablations = DATASETS[dataset]
        results = zsbench.run(
            dataset=dataset,
            protocol=protocol,
            method=[OURS, *rivals, *ablations.values()],
            scenario=SCENARIOS,
            metric=["l-map", "i-map"],
            trials=trials,
            dev=True,
            threads=1,
            out=store,
        )
        changes: dict[str, list[str]] = {name: [] for name in ablations}
        for study in (Evidence(results, scenario) for scenario in SCENARIOS):
            for measure in study.measures:
                own, *others = (study.row(protocol, name, measure) for name in study.names)
                best = max(others[: len(rivals)], key=lambda row: row.mean or 0)
                one, other = (study.trials(protocol, row.name) for row in (own, best))
                found = study.paired(one, other, measure)
                where = [dataset, f"{study.scenario} {measure.heading}", f"`{best.method}`"]
                scores = [with_sem(own), with_sem(best), span(found.here), span(found.general)]
                standing.append(where + scores)
                for name, row in zip(ablations, others[len(rivals) :], strict=True):
                    changes[name].append(points((row.mean or 0) - (own.mean or 0)))
        ablated += [[dataset, name, *cells] for name, cells in changes.items()]
    headings = ["Dataset", "Score", "Best rival", "Ours", "Rival", "Here", "In general"]
    scores = [f"{scenario} {metric}" for scenario in SCENARIOS for metric in ("L-MAP", "I-MAP")]
    print(
        grid(headings, standing, texts=3), grid(["Dataset", "Change", *scores], ablated), sep="\n\n"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
