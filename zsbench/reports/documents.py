"""Tables as Markdown and LaTeX."""

from collections.abc import Sequence

from tabulate import tabulate

from zsbench._utils.escaping import escape_latex, escape_markdown
from zsbench.reports.result_tables import Cell, Table


def markdown(tables: Sequence[Table]) -> str:
    return "\n".join(map(_markdown_table, tables))


def latex(tables: Sequence[Table]) -> str:
    return "% Needs \\usepackage{booktabs}\n" + "\n".join(map(_latex_table, tables))


def _markdown_table(table: Table) -> str:
    def text(cell: Cell) -> str:
        return f"**{escape_markdown(cell.text)}**" if cell.bold else escape_markdown(cell.text)

    lines = [list(map(text, line)) for block in table.blocks for line in block]
    aligned = ["left" if c < table.stubs else "right" for c in range(len(table.headings))]
    grid = tabulate(
        lines,
        list(map(escape_markdown, table.headings)),
        tablefmt="pipe",
        colalign=aligned if lines else None,
        disable_numparse=True,
    )
    notes = "".join(f"\n{escape_markdown(note)}" for note in table.notes)
    return f"### {escape_markdown(table.title)}\n\n{grid}\n{notes}".rstrip() + "\n"


def _latex_table(table: Table) -> str:
    def line(cells: Sequence[Cell]) -> str:
        texts = ((escape_latex(cell.text), cell.bold) for cell in cells)
        return " & ".join(rf"\textbf{{{text}}}" if bold else text for text, bold in texts) + r" \\"

    lines = [
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{escape_latex(' '.join([f'{table.title}.', *table.notes]))}}}",
        rf"\begin{{tabular}}{{{'l' * table.stubs}{'r' * (len(table.headings) - table.stubs)}}}",
        r"\toprule",
        line(list(map(Cell, table.headings))),
    ]
    for block in table.blocks:
        lines += [r"\midrule", *map(line, block)]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])
