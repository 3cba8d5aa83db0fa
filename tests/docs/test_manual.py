"""The examples in the manual work."""

import re
import shlex
from pathlib import Path

import pytest

import zsbench
from zsbench.study.definition import read_study
from zsbench.study.plan import plan_study

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    found = re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
    assert found
    return found


@pytest.mark.parametrize("page", ["plugins.md", "running.md", "datasets.md"])
def test_python_examples_run(page):
    for block in blocks(page, "python"):
        exec(block, {"__name__": "samples"})
        if "zsbench.run" in block:
            assert all(row.mean is not None for row in zsbench.load_results().rows)
        else:
            assert len(zsbench.load_dataset("mine.h5")) == 200


@pytest.mark.parametrize("page", ["running.md", "tuning.md"])
def test_study_examples_plan(page):
    for block in blocks(page, "toml"):
        Path("study.toml").write_text(block)
        assert plan_study(read_study("study.toml", {})).runs


@pytest.mark.parametrize(
    "page", ["ci.md", "methods.md", "reports.md", "protocols.md", "scaling.md"]
)
def test_commands_run(cli, page):
    for line in "".join(blocks(page, "sh")).splitlines():
        assert cli(*shlex.split(line, comments=True)[1:]).stdout


def test_the_ci_job_is_the_one_that_plugin_new_writes(cli):
    cli("plugin", "new", "mine")
    assert blocks("ci.md", "yaml") == [Path("mine/.github/workflows/ci.yml").read_text()]


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("results/*.md")]:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
