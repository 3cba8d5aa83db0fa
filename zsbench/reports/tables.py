"""A table, apart from the format in which it is written."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from zsbench._utils.escaping import escape_latex

UNDEFINED = "–"
BOLD_NOTE = "Bold: the best, and those that cannot be told from it (paired 95% interval)."
OPEN_VOCABULARY_NOTE = "§ Open vocabulary: not strictly zero-shot, and so ranked apart."


class WithLatex(str):
    """A text for which the user has declared the LaTeX. All other text is escaped."""

    latex: str


def named(text: str, latex_names: Mapping[str, str]) -> str:
    if text not in latex_names:
        return text
    declared = WithLatex(text)
    declared.latex = latex_names[text]
    return declared


def as_latex(text: str) -> str:
    return text.latex if isinstance(text, WithLatex) else escape_latex(text)


def joined(separator: str, *parts: str) -> str:
    """The parts that are not empty, with any LaTeX that they have."""
    kept = [part for part in parts if part]
    text = separator.join(kept)
    if any(isinstance(part, WithLatex) for part in kept):
        return named(text, {text: escape_latex(separator).join(map(as_latex, kept))})
    return text


@dataclass(frozen=True)
class Cell:
    text: str
    bold: bool = False


@dataclass(frozen=True)
class Table:
    """Blocks of lines. The first `stubs` columns say what a line is, and the rest are numbers."""

    title: str
    headings: list[str]
    blocks: list[list[list[Cell]]]
    stubs: int = 1
    notes: list[str] = field(default_factory=list)
    key: list[str] = field(default_factory=list)
    """What the numbers and marks mean. Among several tables, each line stands once."""
    details: list[str] = field(default_factory=list)
    """Notes for the author, such as why a run failed. LaTeX has them as comments."""
    groups: list[str] = field(default_factory=list)
    """If not empty, a heading above each column's own, such as its dataset."""
    label: str = ""
    """For LaTeX, where it is otherwise made from the title."""

    @property
    def full_headings(self) -> list[str]:
        groups = self.groups or [""] * len(self.headings)
        return [joined(" ", *pair) for pair in zip(groups, self.headings, strict=True)]

    @property
    def all_notes(self) -> list[str]:
        return [*self.key, *self.details, *self.notes]


def cells(*texts: str) -> list[Cell]:
    return [Cell(text) for text in texts]


def headed(heading: str, lines: Iterable[list[Cell]]) -> list[list[Cell]]:
    """A block with one more stub, which only its first line fills."""
    return [[Cell("" if number else heading), *line] for number, line in enumerate(lines)]


def filled(block: list[list[Cell]]) -> list[list[Cell]]:
    """With the block's heading in every line, so that the lines can be sorted."""
    return [[line[0] if line[0].text else block[0][0], *line[1:]] for line in block]


def percent(fraction: float | None) -> str:
    return UNDEFINED if fraction is None else f"{100 * fraction:.1f}"


def score_text(mean: float, sem: float | None) -> str:
    return percent(mean) + ("" if sem is None else f" ± {percent(sem)}")


def span(counts: Iterable[int]) -> str:
    """`3`, or `3–5` for counts that differ between trials."""
    ordered = sorted(counts)
    low, high = ordered[0], ordered[-1]
    return f"{low:,}" if low == high else f"{low:,}–{high:,}"


def marked_if_open(method: str, open_vocabulary: bool) -> str:
    return f"{method} §" if open_vocabulary else method


def marked_if_synthetic(dataset: str, synthetic: bool) -> str:
    return f"{dataset} (synthetic)" if synthetic else dataset
