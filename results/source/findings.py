"""Writes a page of results/ from its template: runs the studies that it names, and fills it in.

`findings.py PAGE JOBS [STUDY=STORE]...` reads a study that has finished elsewhere from its store.
"""

import sys
import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from statistics import median

import jinja2
from evidence import HEADINGS, Evidence, grid, points, span, summary, table, with_sem

import zsbench

HERE = Path(__file__).parent
OURS = ("kernel-transfer", "stacked-transfer")


def against_best_rival(studies: Sequence[Evidence], specs: Sequence[str], metric: str) -> str:
    """A method against the best other one in each setting, floors included.

    The method is the first of `specs` that a study has. Its variants, and our other
    methods, are not its rivals.
    """
    lines, gains = [], []
    for study in studies:
        measure = next(m for m in study.measures if m.metric == metric)
        for protocol in study.protocols:
            rows = [study.row(protocol, name, measure) for name in study.names]
            own = next(row for spec in specs for row in rows if row.method == spec)
            rivals = (row for row in rows if not row.method.startswith((specs[-1], *OURS)))
            best = max(rivals, key=lambda row: row.mean or 0)
            assert own.mean
            assert best.mean
            gains.append(own.mean / best.mean - 1)
            one, other = (study.trials(protocol, row.name) for row in (own, best))
            here, general = study.estimates(one, other, measure)
            scores = [with_sem(own), with_sem(best), points(here.mean), span(here), span(general)]
            lines.append([f"{own.dataset}, {protocol}", best.name, *scores, percent(gains[-1])])
    lines.append(["Median", *[""] * 6, percent(median(gains))])
    headings = [f"Unseen {measure.heading}", "Best rival", "Ours", "Rival", *HEADINGS[2:5], "Gain"]
    return grid(headings, lines)


def percent(gain: float) -> str:
    return f"{gain:+z.0%}".replace("-", "−")


def main(page: str, jobs: int, stores: Mapping[str, str]) -> None:
    published = tomllib.loads((HERE / "published.toml").read_text(encoding="utf-8"))

    @cache
    def results_of(name: str) -> zsbench.Results:
        if name in stores:
            return zsbench.load_results(stores[name])
        return zsbench.run(name, jobs=jobs, threads=1)

    def study(name: str, scenario: str = "unseen", published_as: str | None = None) -> Evidence:
        if results_of(name).failures:
            sys.exit(1)
        theirs = published.get(published_as or name, {}).get(scenario, {})
        return Evidence(results_of(name), scenario, theirs)

    text = (HERE / f"{page}.md.jinja").read_text(encoding="utf-8")
    template = jinja2.Template(text, undefined=jinja2.StrictUndefined, keep_trailing_newline=True)
    helpers = {"against_best_rival": against_best_rival, "summary": summary, "table": table}
    filled = template.render(study=study, **helpers)
    (HERE.parent / f"{page}.md").write_text(filled, encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), dict(given.split("=", 1) for given in sys.argv[3:]))
