"""A study's scores as tables: in blocks of scenarios, or laid out as in a paper."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import NamedTuple

from zsbench._utils.lists import grouped
from zsbench.core.instances import FEATURES
from zsbench.registry.specs import format_value
from zsbench.reports import notes
from zsbench.reports.marking import BETTER, WORSE, Marking, trials_text
from zsbench.reports.parameters import Variant, method_variants
from zsbench.reports.rows import Row, summarise
from zsbench.reports.tables import UNDEFINED, Cell, Table, cells, headed, joined, named
from zsbench.store.manifest import Manifest, QuotedRow
from zsbench.store.outcomes import (
    Benchmark,
    MeasureRecord,
    Outcome,
    by_benchmark,
    by_method,
    by_protocol,
)
from zsbench.store.runs import Store

_PAPERS_NAMES = {"unseen": "ZSL", "gzsl": "GZSL"}
_NO_INTERVAL = (
    "Nothing is bold where the trials give no interval, as with only one. "
    "For the main tables, `zsbench report --interval general` resamples labels and instances."
)


class LineKey(NamedTuple):
    is_open: bool
    method: str


class Column(NamedTuple):
    """One measure on one benchmark."""

    measure: MeasureRecord
    variant: str
    """Its view or embedding, if the dataset has several in the table."""
    rows: dict[LineKey, Row]
    cells: dict[LineKey, Cell]
    quoted: dict[int, float]
    """By their places among the study's quoted rows."""
    lacks_interval: bool


@dataclass(frozen=True)
class ScoreTables:
    study: Manifest
    store: Store
    marking: Marking

    def all(self) -> list[Table]:
        study = self.study
        scenarios = grouped(study.measures, lambda measure: measure.scenario)
        if not scenarios:
            return []
        tables = []
        in_paper = study.layout == "paper"
        protocols = grouped(study.outcomes, lambda outcome: outcome.protocol)
        for outcomes in protocols if in_paper else by_protocol(study.outcomes):
            if in_paper:
                conventions = grouped(scenarios, lambda own: own[0].scenario.partition(":")[2])
                tables += [self._as_in_papers(outcomes, alike) for alike in conventions]
            else:
                same_headings = grouped(scenarios, lambda own: tuple(m.heading for m in own))
                tables += [self._in_blocks(outcomes, alike) for alike in same_headings]
            for rivals in by_benchmark(outcomes):
                if any(outcome.tuned for outcome in rivals):
                    tables.append(self._chosen_parameters(rivals))
        return tables

    def _in_blocks(self, outcomes: list[Outcome], scenarios: list[list[MeasureRecord]]) -> Table:
        """One dataset and protocol, where each scenario has its own lines."""
        parts = [self._columns(outcomes, measures) for measures in scenarios]
        whole_names = {o.method: Variant(o.method, self._named(o.name), {}) for o in outcomes}
        blocks = [
            headed(self._named(measures[0].scenario), lines)
            for measures, columns in zip(scenarios, parts, strict=True)
            if notes.has_scores(outcomes, measures)
            for lines in self._blocks(columns, whole_names, [])
        ]
        headings = (joined(" ", self._named(c.measure.heading), c.variant) for c in parts[0])
        title = notes.benchmark_title(outcomes[0], self.study, outcomes)
        table = Table(title, ["Scenario", "Method", *headings], blocks, 2)
        return self._explained(table, outcomes, scenarios, [c for own in parts for c in own])

    def _as_in_papers(self, outcomes: list[Outcome], scenarios: list[list[MeasureRecord]]) -> Table:
        """One protocol. Datasets, and scenarios of one convention, stand side by side."""
        measures = [measure for own in scenarios for measure in own]
        datasets = by_protocol(outcomes)
        columns, groups = [], []
        for own in datasets:
            scored = [measure for measure in measures if notes.has_scores(own, [measure])]
            columns += (found := self._columns(own, scored or measures))
            groups += [joined(", ", *notes.data_titles(own[0], self.study, own))] * len(found)
        headings = [joined(" ", self._paper_heading(c.measure), c.variant) for c in columns]
        if len(datasets) == 1:
            title, groups = notes.benchmark_title(outcomes[0], self.study, outcomes), []
        else:
            title = self._named(outcomes[0].protocol)
            title = joined(", ", title, "development splits" if self.study.dev else "")
            one_each = len(columns) == len(datasets) and len(set(headings)) == 1
            what = joined(" ", headings[0] if one_each else "Scores", "under")
            title = joined(" ", what, title)
            if one_each:
                headings, groups = groups, []
        variants = method_variants(outcomes, self.study, self.store)
        parameters = list(dict.fromkeys(key for own in variants.values() for key in own.values))
        stubs = ["Method", *map(self._named, parameters)]
        table = Table(
            joined(", ", title, measures[0].scenario.partition(":")[2]),
            [*stubs, *headings],
            self._blocks(columns, variants, parameters),
            len(stubs),
            groups=[""] * len(stubs) + groups if groups else [],
        )
        return self._explained(table, outcomes, scenarios, columns)

    def _columns(self, outcomes: list[Outcome], measures: list[MeasureRecord]) -> list[Column]:
        """Of one dataset and protocol, with its views and embeddings side by side."""
        finished = {outcome.method for outcome in outcomes if outcome.status == "done"}
        is_open = {o.method for o in outcomes if o.open_vocabulary} | (self._open - finished)
        benchmarks = by_benchmark(outcomes)
        variants = _variant_names([rivals[0] for rivals in benchmarks])
        signs = [self.marking.signs(rivals, self.study.measures) for rivals in benchmarks]
        columns = []
        for measure in measures:
            for rivals, variant, marks in zip(benchmarks, variants, signs, strict=True):
                rows, found, lacks_interval = {}, {}, False
                for methods in grouped(by_method(rivals), lambda own: own[0].method in is_open):
                    bold = self.marking.bold(methods, measure)
                    lacks_interval |= bold is None
                    for place, trials in enumerate(methods):
                        line = LineKey(trials[0].method in is_open, trials[0].method)
                        rows[line] = row = summarise(trials, measure, self.study)
                        text = trials_text(row.values) + marks.get((row.method, measure), "")
                        if row.mean is None and row.status != "done":
                            text = row.status
                        found[line] = Cell(text, place in (bold or ()))
                quoted = self._quoted(rivals[0], measure) if rivals is benchmarks[0] else {}
                columns.append(Column(measure, variant, rows, found, quoted, lacks_interval))
        return columns

    def _quoted(self, benchmark: Benchmark, measure: MeasureRecord) -> dict[int, float]:
        """Figures are quoted for a study's first dataset, and for none of its views."""
        if benchmark.dataset != next(iter(self.study.datasets)):
            return {}
        return {
            place: row.percents[measure.key]
            for place, row in enumerate(self.study.quoted)
            if row.protocol == benchmark.protocol and measure.key in row.percents
        }

    def _blocks(
        self, columns: list[Column], variants: dict[str, Variant], parameters: list[str]
    ) -> list[list[list[Cell]]]:
        """Each kind of method, then any quoted rows."""

        def line(key: LineKey) -> list[Cell]:
            rows = [column.rows[key] for column in columns if key in column.rows]
            variant = variants[key.method]
            name = notes.marked_name(variant.name, rows)
            stubs = cells(name, *(variant.values.get(own, "") for own in parameters))
            return stubs + [column.cells.get(key, Cell(UNDEFINED)) for column in columns]

        keys = dict.fromkeys(key for column in columns for key in column.rows)
        kinds = grouped(sorted(keys, key=lambda key: key.is_open), lambda key: key.is_open)
        blocks = [list(map(line, kind)) for kind in kinds]
        quoted = [
            cells(
                joined(" ", self._named(row.name), "(quoted)"),
                *[""] * len(parameters),
                *(f"{c.quoted[place]:.1f}" if place in c.quoted else UNDEFINED for c in columns),
            )
            for place, row in self._quoted_in(columns).items()
        ]
        return [*blocks, quoted] if quoted else blocks

    def _quoted_in(self, columns: list[Column]) -> dict[int, QuotedRow]:
        places = sorted({place for column in columns for place in column.quoted})
        return {place: self.study.quoted[place] for place in places}

    def _explained(
        self,
        table: Table,
        outcomes: list[Outcome],
        scenarios: list[list[MeasureRecord]],
        columns: list[Column],
    ) -> Table:
        rows = [row for column in columns for row in column.rows.values()]
        table.key.append(notes.legend(rows, self.study))
        if any(cell.bold for column in columns for cell in column.cells.values()):
            table.key.append(self.marking.bold_note())
        lower = dict.fromkeys(c.measure.heading for c in columns if not c.measure.higher_is_better)
        table.key.extend(f"Lower {heading} is better." for heading in lower)
        if reference := next((r.name for r in rows if r.method == self.marking.against), None):
            signs = f"{BETTER} {WORSE} Significantly better or worse than"
            test = "(paired test, Holm-corrected, 5% level)."
            table.key.append(joined(" ", signs, self._named(reference), test))
        table.key.extend(notes.sign_notes(rows, self.study))
        datasets = by_protocol(outcomes)
        for own in datasets:
            where = f"{own[0].dataset}: " if len(datasets) > 1 else ""
            own_rows = [row for row in rows if row.dataset == own[0].dataset]
            table.details.extend(where + note for note in notes.details(own, scenarios, own_rows))
            caveats = [
                self.study.datasets[own[0].dataset].note,
                *notes.leak_notes(own[0], self.study),
            ]
            table.notes.extend(where + note for note in caveats if note)
        if any(map(_has_bold_behind_plain, columns)):
            table.details.append("A score can be bold behind a plain one if its interval is wider.")
        if any(column.lacks_interval for column in columns):
            unknown = "Nothing is bold where the runs cannot be resampled."
            table.details.append(unknown if self.marking.in_general else _NO_INTERVAL)
        if quoted := self._quoted_in(columns).values():
            table.key.append("Quoted: not our measurement, and on its authors' features.")
            table.notes.extend(joined(": ", self._named(row.name), row.source) for row in quoted)
        return table

    def _chosen_parameters(self, outcomes: list[Outcome]) -> Table:
        """What tuning chose in each trial, as in Wang and Chen's Table 3."""

        def line(outcome: Outcome) -> list[Cell]:
            chosen = (
                f"{key}={f'{value:.3g}' if isinstance(value, float) else format_value(value)}"
                for key, value in (outcome.tuned or {}).items()
            )
            return cells(self._named(outcome.name), str(outcome.trial), ", ".join(chosen))

        methods = by_method(outcome for outcome in outcomes if outcome.tuned)
        return Table(
            joined(": ", "Chosen parameters", notes.benchmark_title(outcomes[0], self.study)),
            ["Method", "Trial", "Parameters"],
            [list(map(line, trials)) for trials in methods],
            stubs=3,
        )

    def _paper_heading(self, measure: MeasureRecord) -> str:
        scenario = measure.scenario.partition(":")[0]
        return joined(
            " ", *map(self._named, (_PAPERS_NAMES.get(scenario, scenario), measure.heading))
        )

    def _named(self, text: str) -> str:
        return named(text, self.study.latex_names)

    @cached_property
    def _open(self) -> set[str]:
        """Where such a method was skipped, its line stays among its kind."""
        return {outcome.method for outcome in self.study.outcomes if outcome.open_vocabulary}


def _has_bold_behind_plain(column: Column) -> bool:
    sign = 1 if column.measure.higher_is_better else -1
    means = {key: sign * row.mean for key, row in column.rows.items() if row.mean is not None}
    return any(
        column.cells[one].bold and not column.cells[other].bold and means[one] < means[other]
        for one, other in permutations(means, 2)
        if one.is_open == other.is_open
    )


def _variant_names(benchmarks: Sequence[Benchmark]) -> list[str]:
    """What tells apart the benchmarks of one dataset and protocol."""
    views, embeddings = [b.view or FEATURES for b in benchmarks], [b.embedding for b in benchmarks]
    varying = [names for names in (views, embeddings) if len(set(names)) > 1]
    return [", ".join(parts) for parts in zip(*varying, strict=True)] or [""]
