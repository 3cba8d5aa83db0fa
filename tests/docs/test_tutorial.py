"""Follows docs/tutorial.md from its first block to its last, on the real open suite."""

import re
import shlex
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs/tutorial.md").read_text(encoding="utf-8")


def steps():
    """Each block, with the last file of its kind that the text above it names."""
    for block in re.finditer(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL):
        ending = {"python": "py", "latex": "tex"}.get(block[1], block[1])
        named = re.findall(rf"`(\S+\.{ending})`", PAGE[: block.start()])
        yield named[-1] if named else None, block[2]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_tutorial_leads_from_a_new_method_to_a_table_and_the_board(cli, install):
    printed = {}

    def run(line):
        command, _, output = line.partition(" > ")
        program, *arguments = shlex.split(command)
        if program == "zsbench":
            printed[arguments[0]] = cli(*arguments).stdout
            if output:
                Path(output).write_text(printed[arguments[0]], encoding="utf-8")
        elif program == "pip":  # What it would do, without changing the environment.
            project = tomllib.loads(Path(arguments[-1], "pyproject.toml").read_text())["project"]
            methods = project["entry-points"]["zsbench.methods"].items()
            site = install({}, "zsbench_mine", methods=[" = ".join(pair) for pair in methods])
            (site / "zsbench_mine").symlink_to(Path("mine/src/zsbench_mine").absolute())
        else:
            subprocess.run([program, *arguments], stdin=subprocess.DEVNULL, check=True)

    for file, text in steps():
        if file:
            Path(file).write_text(text, encoding="utf-8")
        else:
            for line in text.splitlines():
                run(line)

    verdicts = re.findall(
        r"L-MAP .*\n +Ours - ESZSL +(.)\S+ +\S+ to \S+ +(\w+)", printed["compare"]
    )
    assert (verdicts[0], verdicts[1][1] == "significant") == (("+", "significant"), False)
    table = Path("table.tex").read_text(encoding="utf-8")
    assert re.search(r"emoji.*nlupp", table)
    assert r"Ours ($\alpha=3$)" in table
    assert r"\newlabel{tab:main}" in Path("paper.aux").read_text()
    assert "Overfull" not in Path("paper.log").read_text(errors="replace")
    assert re.search(r" text +=?\d+ of \d\d", printed["leaderboard"])
    assert '"name":"mine"' in Path("board.html").read_text(encoding="utf-8")
