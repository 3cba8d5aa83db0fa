"""Tables as LaTeX that goes into a paper as it is."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from zsbench._utils.escaping import printable
from zsbench.reports.tables import Cell, Table, as_latex

_NEEDS = r"% Needs \usepackage{booktabs}. With graphicx, a table that is too wide shrinks to fit."


def latex_tables(tables: Sequence[Table]) -> str:
    """A line of the key stands under the first table that needs it, and later ones point there."""
    texts: list[str] = []
    labels: list[str] = []
    first_under: dict[str, str] = {}
    for table in tables:
        label = _label(table, labels)
        labels.append(label)
        notes = [as_latex(line) for line in table.key if line not in first_under]
        if earlier := dict.fromkeys(first_under[own] for own in table.key if own in first_under):
            references = " and ".join(rf"Table~\ref{{{own}}}" for own in earlier)
            notes.insert(0, f"The key is under {references}.")
        first_under = dict.fromkeys(table.key, label) | first_under
        texts.append("\n".join(_float(table, label, [*notes, *map(as_latex, table.notes)])))
    return _NEEDS + "\n" + "\n".join(f"{text}\n" for text in texts)


def _label(table: Table, taken: list[str]) -> str:
    words = re.findall("[a-z0-9]+", " ".join([table.title, table.headings[-1]]).lower())
    label = table.label or f"tab:{'-'.join(words)}"
    numbered = (f"{label}-{number}" for number in range(2, len(taken) + 2))
    return next(own for own in (label, *numbered) if own not in taken)


def _float(table: Table, label: str, notes: list[str]) -> Iterator[str]:
    yield r"\begin{table}"
    yield r"\centering\small"
    yield rf"\caption{{{as_latex(table.title)}.}}"
    yield rf"\label{{{label}}}"
    yield r"\providecommand{\resizebox}[3]{#3}"
    yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    yield rf"\begin{{tabular}}{{{'l' * table.stubs}{'r' * (len(table.headings) - table.stubs)}}}"
    yield r"\toprule"
    yield from _groups(table.groups)
    yield _line(list(map(Cell, table.headings)))
    for block in table.blocks:
        yield r"\midrule"
        yield from map(_line, block)
    yield r"\bottomrule"
    yield r"\end{tabular}}"
    if notes:
        yield r"\par\smallskip\parbox{\linewidth}{\footnotesize"
        yield "\n".join(notes) + "}"
    yield from (f"% {printable(detail)}" for detail in table.details)
    yield r"\end{table}"


def _groups(groups: list[str]) -> Iterator[str]:
    spans, rules, first = [], [], 1
    for name, same in groupby(groups):
        width = len(list(same))
        spans.append(rf"\multicolumn{{{width}}}{{c}}{{{as_latex(name)}}}")
        if name:
            rules.append(rf"\cmidrule(lr){{{first}-{first + width - 1}}}")
        first += width
    if rules:
        yield " & ".join(spans) + r" \\"
        yield "".join(rules)


def _line(cells: Sequence[Cell]) -> str:
    texts = [rf"\textbf{{{as_latex(c.text)}}}" if c.bold else as_latex(c.text) for c in cells]
    # After \\ or a rule, LaTeX would take a declared name's first [ or * for an option.
    return re.sub(r"^(?=\s*[\[*])", "{}", " & ".join(texts)) + r" \\"
