"""One choice of format for everything that prints numbers."""

from collections.abc import Callable, Sequence

from zsbench.core.errors import unknown
from zsbench.reports import documents, records, terminal
from zsbench.reports.result_tables import Table


def write(
    format: str,
    tables: Callable[[], Sequence[Table]],
    rows: Callable[[], Sequence[records.Record]],
    width: int = terminal.PAGE_WIDTH,
    styled: bool = False,
) -> str:
    """Tables for people, or the same numbers as records for programs."""
    writers = {
        "table": lambda: terminal.render(tables(), width, styled),
        "markdown": lambda: documents.markdown(tables()),
        "latex": lambda: documents.latex(tables()),
        "csv": lambda: records.as_csv(rows()),
        "json": lambda: records.as_json(rows()),
    }
    if format not in writers:
        raise unknown("format", format, writers)
    return writers[format]()
