"""What a check found, as tables, records and JUnit XML."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from xml.etree import ElementTree

from zsbench._utils.escaping import printable
from zsbench._utils.files import atomic_path
from zsbench._utils.lists import grouped
from zsbench.reports.render import Tabular
from zsbench.reports.rows import RowKey
from zsbench.reports.tables import UNDEFINED, Cell, Table, cells, headed, marked_if_synthetic
from zsbench.store.outcomes import Benchmark

Finding = Literal["same", "gained", "fell", "differs", "failed", "missing", "new", "skipped"]

_HEADINGS = ["Method", "Scenario", "Metric", "Old", "New", "Difference", "Tolerance", "Verdict"]
_NUMBERS = {"old": ".2f", "new": ".2f", "difference": "+z.2f", "tolerance": ".2f"}


@dataclass(frozen=True)
class Verdict:
    """Scores and tolerance are in points, which are percent."""

    key: RowKey
    finding: Finding
    passes: bool
    old: float | None = None
    new: float | None = None
    tolerance: float | None = None
    reason: str | None = None

    @property
    def difference(self) -> float | None:
        return None if self.old is None or self.new is None else self.new - self.old


@dataclass(frozen=True, repr=False)
class Check(Tabular):
    """`passed` is the answer, and `frame` has the old and the new mean of each row."""

    verdicts: list[Verdict]
    failures: list[str]
    """Faults of plugins, whether or not they had a row."""
    synthetic: set[str]
    updated: bool

    @property
    def passed(self) -> bool:
        return self.updated or (not self.failures and all(v.passes for v in self.verdicts))

    def tables(self) -> list[Table]:
        tables = []
        for verdicts in grouped(self.verdicts, lambda verdict: Benchmark.of(verdict.key)):
            key = verdicts[0].key
            title = f"{self._dataset(key)}, {key.protocol}, {key.embedding} label vectors"
            methods = grouped(verdicts, lambda verdict: verdict.key.method)
            blocks = [headed(own[0].key.method, map(_line, own)) for own in methods]
            reasons = dict.fromkeys(f"{v.key.method}: {v.reason}" for v in verdicts if v.reason)
            tables.append(Table(title + _view(key), _HEADINGS, blocks, 3, list(reasons)))
        counts = Counter(verdict.finding for verdict in self.verdicts)
        listed = ", ".join(f"{count} {finding}" for finding, count in counts.items())
        ending = "Updated" if self.updated else "Passed" if self.passed else "FAILED"
        tables[-1].notes.append(f"{ending}: {listed}. Scores are means in percent.")
        return tables

    def records(self) -> list[dict[str, Any]]:
        """Scores, differences and tolerances as fractions, like all of zsbench's records."""
        return [
            {
                **dict(verdict.key),
                **{
                    name: None if (points := getattr(verdict, name)) is None else points / 100
                    for name in _NUMBERS
                },
                "finding": verdict.finding,
                "passes": verdict.passes,
                "reason": verdict.reason,
                "synthetic": verdict.key.dataset in self.synthetic,
            }
            for verdict in self.verdicts
        ]

    def write_junit(self, path: Path, name: str) -> None:
        root = ElementTree.Element("testsuites")

        def add(parent: ElementTree.Element, tag: str, **attributes: object) -> ElementTree.Element:
            texts = {key: printable(str(value)) for key, value in attributes.items()}
            return ElementTree.SubElement(parent, tag, texts)

        failed, errors = sum(not verdict.passes for verdict in self.verdicts), len(self.failures)
        tests = len(self.verdicts) + errors
        suite = add(root, "testsuite", name=name, tests=tests, failures=failed, errors=errors)
        for verdict in self.verdicts:
            key = verdict.key
            place = f"{self._dataset(key)} {key.embedding} {key.protocol}{_view(key)}"
            row = f"{key.method} {key.scenario} {key.metric}"
            case = add(suite, "testcase", classname=place, name=row)
            numbers = ", ".join(f"{word} {text}" for word, text in _numbers(verdict).items())
            message = f"{verdict.finding}: {verdict.reason or numbers}"
            if verdict.passes:
                add(case, "system-out").text = printable(message)
            else:
                add(case, "failure", message=message)
        for failure in self.failures:
            add(add(suite, "testcase", classname="plugins", name=failure), "error", message=failure)
        ElementTree.indent(root)
        with atomic_path(path) as temporary:
            ElementTree.ElementTree(root).write(temporary, encoding="utf-8", xml_declaration=True)

    def _dataset(self, key: RowKey) -> str:
        return marked_if_synthetic(key.dataset, key.dataset in self.synthetic)


def _view(benchmark: Benchmark) -> str:
    return f", view {benchmark.view}" if benchmark.view else ""


def _numbers(verdict: Verdict) -> dict[str, str]:
    return {
        name: UNDEFINED if (points := getattr(verdict, name)) is None else format(points, form)
        for name, form in _NUMBERS.items()
    }


def _line(verdict: Verdict) -> list[Cell]:
    finding = verdict.finding if verdict.passes else verdict.finding.upper()
    facts = cells(verdict.key.scenario, verdict.key.metric, *_numbers(verdict).values())
    return [*facts, Cell(finding, bold=verdict.finding != "same")]
