"""Writes results/findings.md from its template: runs the studies that it names, and fills it in.

`findings.py JOBS [STUDY=STORE]...` reads a study that has finished elsewhere from its store.
"""

import sys
import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from evidence import TEMPLATES, Evidence, summary, table

import zsbench

HERE = Path(__file__).parent


def render(template: str, jobs: int, stores: Mapping[str, str]) -> str:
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

    return TEMPLATES.get_template(template).render(study=study, summary=summary, table=table)


if __name__ == "__main__":
    stores = dict(given.split("=", 1) for given in sys.argv[2:])
    page = render("findings.md.jinja", int(sys.argv[1]), stores)
    (HERE.parent / "findings.md").write_text(page, encoding="utf-8")
