"""Writes results/few-shot.md and its curves, from the stores of the two few-shot studies.

`python results/source/few_shot.py FOLDER` reads FOLDER/few-shot and FOLDER/few-shot-voc.
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import jinja2
from evidence import grid, points

import zsbench
from zsbench.registry.specs import parse_spec
from zsbench.reports.ranks import lead
from zsbench.reports.statistics import ALPHA

HERE = Path(__file__).parent
STUDIES = ("few-shot", "few-shot-voc")
OURS = "stacked-transfer"

Curves = dict[str, dict[int, list[float]]]
"""One dataset's values in each trial, by method and number of shots."""


def curves(rows: Sequence[zsbench.Row], scenario: str, metric: str) -> dict[str, Curves]:
    found: dict[str, Curves] = {}
    for row in rows:
        if (row.scenario, row.metric, row.status) == (scenario, metric, "done"):
            shots = int(parse_spec(row.protocol)[1].get("shots", 0))
            values = [value for value in row.values if value is not None]
            found.setdefault(row.dataset, {}).setdefault(row.method, {})[shots] = values
    return found


def margin(own: list[float], other: list[float]) -> str:
    estimate, difference = lead(own, other), fmean(own) - fmean(other)
    if estimate is None or estimate.p_value() > ALPHA:
        return points(difference)
    return f"{points(difference)} {'▲' if difference > 0 else '▼'}"


def headings(found: dict[str, Curves]) -> list[str]:
    return [str(shots) for shots in next(iter(found.values()))[OURS]]


def means(found: dict[str, Curves]) -> str:
    lines = [
        [dataset if method == OURS else "", f"`{method}`"]
        + [f"{100 * fmean(own[shots]):.1f}" if shots in own else "–" for shots in methods[OURS]]
        for dataset, methods in found.items()
        for method, own in methods.items()
    ]
    return grid(["Dataset", "Method", *headings(found)], lines)


def gains(found: dict[str, Curves]) -> str:
    """Ours with shots, less itself without."""
    lines = [
        [dataset, *(margin(own, methods[OURS][0]) for shots, own in methods[OURS].items() if shots)]
        for dataset, methods in found.items()
    ]
    return grid(["Dataset", *headings(found)[1:]], lines, texts=1)


def leads(found: dict[str, Curves]) -> str:
    """Ours less the rival with the best mean, which is named where it is ahead."""

    def cell(methods: Curves, shots: int) -> str:
        rivals = {name: own[shots] for name, own in methods.items() if shots in own}
        ours = rivals.pop(OURS)
        if not rivals:
            return "–"
        best = max(rivals, key=lambda name: fmean(rivals[name]))
        named = f" `{best}`" if fmean(rivals[best]) > fmean(ours) else ""
        return margin(ours, rivals[best]) + named

    lines = [[name, *(cell(own, shots) for shots in own[OURS])] for name, own in found.items()]
    return grid(["Dataset", *headings(found)], lines, texts=1)


def main(folder: str) -> None:
    rows: list[zsbench.Row] = []
    for study in STUDIES:
        results = zsbench.load_results(Path(folder, study))
        rows += results.rows
        zsbench.report(
            results,
            plots=HERE.parent / "few-shot",
            plot_format="svg",
            figure="sweep",
            scenario="unseen",
            metric="l-map",
        )
    page = jinja2.Template(
        (HERE / "few-shot.md.jinja").read_text(encoding="utf-8"),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
    ).render(rows=rows, curves=curves, means=means, gains=gains, leads=leads)
    (HERE.parent / "few-shot.md").write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1])
