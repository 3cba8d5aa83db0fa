"""A paper's table, and its LaTeX in a real compiler."""

import re
import subprocess
from pathlib import Path

import pytest

import samples
import zsbench

ODD = "[_<i> $\\frac$ & 5% {a}#^~ τ é ą 猫 --- 😀"
OURS = r"Ours ($\tau=0.1$)~\cite{ours}"


class Broken(samples.Ridge):
    def fit(self, task):
        raise RuntimeError("boom \\end{table}\n$")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    datasets = [
        {"spec": samples.dataset(), "name": "one", "latex": r"\textsc{One}"},
        samples.dataset(seed=1, name=ODD),
    ]
    methods = [
        {"spec": samples.Ridge, "name": "Ours", "latex": OURS, "sweep": {"alpha": [0.1, 10]}},
        {"spec": "prior", "name": ODD},
        Broken,
    ]
    study = {"protocol": ["ifs", "lfs"], "scenario": ["unseen", "known"], "metric": "l-map"}
    out = tmp_path_factory.mktemp("runs")
    return zsbench.run(dataset=datasets, method=methods, trials=2, out=out, **study)


def test_datasets_stand_side_by_side_and_a_parameter_has_a_column(results):
    table, _ = zsbench.report(results, layout="paper", scenario="unseen").tables()
    assert table.title == "ZSL L-MAP under ifs"
    assert table.headings == ["Method", "alpha", "one", ODD]
    (lines,) = ([[cell.text for cell in line] for line in block] for block in table.blocks)
    assert [line[:2] for line in lines] == [
        ["Ours", "0.1"], ["Ours", "10"], [f"{ODD} †", ""], ["Broken", ""],
    ]  # fmt: skip
    rows = results.frame.query("protocol == 'ifs' and scenario == 'unseen'")
    expected = rows[rows.name == "Ours (alpha=10)"]
    assert lines[1][2:] == [
        f"{100 * r.mean:.1f} ± {100 * r.sem:.1f}" for r in expected.itertuples()
    ]
    wide, _ = zsbench.report(results, layout="paper").tables()
    assert wide.groups == ["", "", "one", "one", ODD, ODD]


def test_only_declared_latex_is_left_as_it_is(cli, results):
    flags = ["--layout", "paper", "--label", "tab:main", "--latex-name", "alpha", r"$\mu$"]
    printed = cli("report", results.store.folder, *flags, "--format", "latex", status=1).stdout
    assert f"\n{OURS} & 0.1 & " in printed
    assert r"\multicolumn{2}{c}{\textsc{One}}" in printed
    assert r"Method & $\mu$ & " in printed
    assert r"\$\textbackslash{}frac\$ \& 5\%" in printed
    assert re.findall(r"\\label{(.*)}", printed) == ["tab:main", "tab:main-2"]
    assert rf"{OURS} (alpha=10)" in results.table("latex")
    assert "cite" not in results.table() + results.table("markdown") + results.table("json")


def test_errors_are_only_comments_and_the_key_stands_once(results):
    lines = results.table("latex").splitlines()
    assert {line[0] for line in lines if "boom" in line} == {"%"}
    assert sum("Floor" in line for line in lines) == 1
    assert sum(line.startswith(r"The key is under Table~\ref") for line in lines) == 3


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"latex_name": {"Uors": "x"}}, "Did you mean 'Ours'"),
        ({"label": "a}b"}, "a LaTeX label"),
        ({"against": "Ridge"}, "could mean"),
        ({"against": "nobody"}, "nobody"),
    ],
)
def test_a_bad_choice_is_named(results, choices, message):
    with pytest.raises(zsbench.InputError, match=message):
        zsbench.report(results, **choices)


@pytest.mark.slow
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_every_table_compiles_with_no_edit(results, program, packages):
    made = [
        zsbench.report(results, layout="paper", against=ODD, interval="general"),
        zsbench.report(results, label="tab:blocks"),
        zsbench.report(results, trade_off=True),
        zsbench.report(results, per_label=True),
        zsbench.compare(results).result,
        zsbench.mistakes(results).result,
    ]
    tables = "\\clearpage\n".join(own.table("latex") for own in made)
    assert "bigtriangleup$ &" in tables.replace("}", "")
    start = rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}\listoftables"
    Path("paper.tex").write_text(f"{start}\n{tables}\\end{{document}}\n", encoding="utf-8")
    command = [program("pdflatex"), "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    for _ in range(2):  # The second pass reads the captions and labels that the first wrote.
        compiled = subprocess.run(command, capture_output=True, text=True, errors="replace")
        assert compiled.returncode == 0, compiled.stdout
    assert "Reference `tab" not in compiled.stdout
    sticks_out = re.search(r"Overfull \\hbox \(\d\d", compiled.stdout)
    assert bool(sticks_out) == ("graphicx" not in packages)
