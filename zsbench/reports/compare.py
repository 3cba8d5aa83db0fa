"""Which method, view or embedding is better, by how much, and how sure that is."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from zsbench._utils.errors import InputError, PluginError, plugin_code, unknown
from zsbench._utils.lists import grouped
from zsbench.calibration import deciding
from zsbench.core.arrays import Array
from zsbench.core.instances import FEATURES
from zsbench.core.metric import Metric
from zsbench.core.scenario import Scenario
from zsbench.metrics.base import Decide
from zsbench.metrics.jackknife import Influence, blocks_of, influence_of
from zsbench.registry.resolve import Choice, choose, load_source
from zsbench.reports.notes import benchmark_title, shots_notes
from zsbench.reports.parameters import method_meant
from zsbench.reports.ranks import Entry, mean_rank_tables, mean_ranks
from zsbench.reports.render import Tabular
from zsbench.reports.results import Results
from zsbench.reports.rows import summarise
from zsbench.reports.statistics import MOST_TRIALS, POWER, Estimate, here, holm, in_general
from zsbench.reports.tables import (
    OPEN_VOCABULARY_NOTE,
    UNDEFINED,
    Cell,
    Table,
    cells,
    headed,
    marked_if_open,
)
from zsbench.scenarios import chosen_cells
from zsbench.store.manifest import StudyRecord
from zsbench.store.outcomes import (
    Benchmark,
    MeasureRecord,
    Outcome,
    Setting,
    by_benchmark,
    by_method,
    by_protocol,
)
from zsbench.store.runs import NoScores, Store, StoredRun, Truth

log = logging.getLogger(__name__)

TrialPair = tuple[list[Outcome], list[Outcome]]


class Paired(NamedTuple):
    """A difference in each trial, and its estimates, each of which may be undefined."""

    differences: list[float]
    here: Estimate | None
    general: Estimate | None


class Answer(NamedTuple):
    """An interval and a test, for one of the two questions."""

    low: float | None = None
    high: float | None = None
    p: float | None = None
    p_holm: float | None = None
    significant: bool = False
    trials_needed: int | None = None
    verdict: str = ""


class Difference(NamedTuple):
    """One setting less another, over the trials in which both have a value. In fractions."""

    method: Outcome
    against: Outcome
    measure: MeasureRecord
    paired: Paired
    here: Answer
    general: Answer


@dataclass(repr=False)
class Comparison(Tabular):
    """Every pair of methods, and of each method's views and embeddings, or those with `against`.

    `margin` is in points.
    """

    results: Results
    measures: list[MeasureRecord]
    against: str | None
    alpha: float
    margin: float | None
    methods: bool = True
    """False leaves only the tests between views and embeddings."""

    def __post_init__(self) -> None:
        if not 0 < self.alpha < 1:
            raise InputError(f"alpha must be between 0 and 1, not {self.alpha}")
        if self.margin is not None and not 0 < self.margin < math.inf:
            raise InputError(f"the margin must be more than 0 points, not {self.margin}")
        outcomes = self.results.outcomes
        method, variant = _reference(outcomes, self.against)
        self.resampler = Resampler(self.results.store, self.results.manifest, self.measures)
        benchmarks = by_benchmark(outcomes)
        pairs = [pairs_of(rivals, method) for rivals in benchmarks if self.methods and not variant]
        chosen = [outcome for outcome in outcomes if method in (None, outcome.method)]
        pairs += [variant_pairs(own, variant) for own in by_protocol(chosen)]
        self.families = [family for own in pairs if (family := self._family(own))]
        if self.methods and not self.families:
            raise InputError(
                "nothing to compare: it takes two methods, views or embeddings with scores on the "
                "same splits"
            )
        self.open = {outcome.name for outcome in outcomes if outcome.open_vocabulary}
        self.entries = [self._entry(own) for rivals in benchmarks for own in by_method(rivals)]

    def tables(self) -> list[Table]:
        ranks = mean_rank_tables(self.entries, self.measures) if self.methods else []
        return [*map(self._table, self.families), *ranks]

    def records(self) -> list[dict[str, Any]]:
        ranks = {measure: mean_ranks(self.entries, measure) for measure in self.measures}
        return [
            {
                **dict(Setting.of(d.method)),
                "scenario": d.measure.scenario,
                "metric": d.measure.metric,
                "against": d.against.method,
                "against_view": d.against.view,
                "against_embedding": d.against.embedding,
                "trials": len(d.paired.differences),
                "difference": fmean(d.paired.differences),
                "overlap": d.paired.general.correlation if d.paired.general else None,
                **d.general._asdict(),
                **{f"{name}_here": value for name, value in d.here._asdict().items()},
                "synthetic": self.results.manifest.datasets[d.method.dataset].synthetic,
                "method_mean_rank": ranks[d.measure].get(d.method.name),
                "against_mean_rank": ranks[d.measure].get(d.against.name),
                "open_vocabulary": d.method.name in self.open,
                "against_open_vocabulary": d.against.name in self.open,
            }
            for family in self.families
            for d in family
        ]

    def _family(self, pairs: list[TrialPair]) -> list[Difference]:
        """The comparisons of one table, which Holm's correction takes together."""
        tests = [
            (one[0], other[0], measure, found)
            for measure in self.measures
            for one, other in pairs
            if (found := paired(one, other, measure, self.resampler))
        ]
        locally = self._answers([found.here for *_, found in tests])
        generally = self._answers([found.general for *_, found in tests])
        family = []
        for number, test in enumerate(tests):
            one_trial = len(test[-1].differences) < 2
            no_local = Answer(
                verdict="needs 2 trials or more" if one_trial else "trials do not vary"
            )
            general = generally.get(number, Answer(verdict="cannot resample"))
            family.append(Difference(*test, locally.get(number, no_local), general))
        return family

    def _answers(self, estimates: list[Estimate | None]) -> dict[int, Answer]:
        """By the numbers of the estimates that are defined."""
        defined = {number: estimate for number, estimate in enumerate(estimates) if estimate}
        adjusted = holm([estimate.p_value() for estimate in defined.values()])
        answers = {}
        for (number, estimate), p_holm in zip(defined.items(), adjusted, strict=True):
            low, high = estimate.interval(self.alpha)
            significant, needed = p_holm <= self.alpha, None
            if self.margin and max(-low, high) < self.margin / 100:
                verdict = "equivalent"
            elif significant:
                verdict = "significant"
            else:
                needed = estimate.trials_needed(self.alpha / len(defined))
                verdict = f"needs {needed} trials" if needed else "cannot tell"
            p = estimate.p_value()
            answers[number] = Answer(low, high, p, p_holm, significant, needed, verdict)
        return answers

    def _entry(self, trials: list[Outcome]) -> Entry:
        """A method that failed or was skipped in some trial is not ranked on the others."""
        rows = {m: summarise(trials, m, self.results.manifest) for m in self.measures}
        values = {measure: row.values for measure, row in rows.items() if row.status == "done"}
        first = trials[0]
        marks = frozenset(["open_vocabulary"] if first.name in self.open else [])
        one_split = len({trial.split.fingerprint for trial in trials}) == 1
        return Entry(Benchmark.of(first), first.name, first.method, marks, values, one_split)

    def _table(self, family: list[Difference]) -> Table:
        sides = [side for d in family for side in (d.method, d.against)]

        def line(d: Difference) -> list[Cell]:
            names = (marked_if_open(o.name, o.name in self.open) for o in (d.method, d.against))
            pair = " - ".join(names)
            if d.method.method == d.against.method:
                name = marked_if_open(d.method.name, d.method.name in self.open)
                pair = name + _contrast(d.method, d.against, sides)
            points = Cell(f"{100 * fmean(d.paired.differences):+z.1f}")
            return [Cell(pair), points, *_cells(d.here), *_cells(d.general)]

        blocks = [
            headed(f"{same[0].measure.scenario} {same[0].measure.heading}", map(line, same))
            for same in grouped(family, lambda d: d.measure)
        ]
        return Table(
            benchmark_title(sides[0], self.results.manifest, sides),
            ["Measure", "Methods", "Difference", "Here", "Verdict", "In general", "Verdict"],
            blocks,
            stubs=2,
            key=self._notes(family),
        )

    def _notes(self, family: list[Difference]) -> list[str]:
        answers = [answer for d in family for answer in (d.here, d.general)]
        trials = max(len(d.paired.differences) for d in family)
        notes = [
            f"Paired differences in points over {trials} {'trials' if trials > 1 else 'trial'}, "
            f"with {100 * (1 - self.alpha):g}% intervals.",
            "Here: what more trials of this protocol on this dataset would give.",
            "In general: what new instances and new labels of the same kind would give.",
            f"Significant: after Holm's correction for the {len(family)} tests of its column. "
            "Each interval stands alone.",
        ]
        errors = dict.fromkeys(d.measure.heading for d in family if not d.measure.higher_is_better)
        if errors:
            notes.append(
                f"Lower is better in {', '.join(errors)}: a negative difference favours the first."
            )
        if self.margin:
            notes.append(f"Equivalent: the interval lies within ±{self.margin:g} points.")
        if any(answer.trials_needed for answer in answers):
            notes.append(
                f"Needs N trials: too few to tell; N would find the difference {POWER:.0%} of "
                "the time, if it and its spread are as seen."
            )
        if any(answer.verdict == "cannot tell" for answer in answers):
            notes.append(
                f"Cannot tell: it is not significant, and even {MOST_TRIALS:,} trials could not be "
                "relied on to make it so."
            )
        if any({d.method.name, d.against.name} & self.open for d in family):
            notes.append(OPEN_VOCABULARY_NOTE)
        return notes + shots_notes(self.results.outcomes, [d.method for d in family])


def _contrast(one: Benchmark, other: Benchmark, table: Sequence[Benchmark]) -> str:
    """Such as " on glove: features - regions". What the whole table shares is in its title."""
    first, second = _variant(one), _variant(other)
    varying = [axis for axis in (0, 1) if len({_variant(own)[axis] for own in table}) > 1]
    shared = "".join(f" on {first[axis]}" for axis in varying if first[axis] == second[axis])
    differing = [axis for axis in varying if first[axis] != second[axis]]
    sides = (", ".join(own[axis] for axis in differing) for own in (first, second))
    return f"{shared}: {' - '.join(sides)}"


def _variant(benchmark: Benchmark) -> tuple[str, str]:
    return benchmark.view or FEATURES, benchmark.embedding


def _cells(answer: Answer) -> list[Cell]:
    if answer.low is None or answer.high is None:
        return cells(UNDEFINED, answer.verdict)
    interval = f"{100 * answer.low:+z.1f} to {100 * answer.high:+z.1f}"
    return cells(interval, answer.verdict)


def headline_measures(
    outcomes: list[Outcome],
    measures: list[MeasureRecord],
    all_scenarios: bool = False,
    all_metrics: bool = False,
) -> list[MeasureRecord]:
    """Unseen L-MAP and I-MAP, or the nearest that the outcomes have.

    Every further measure is another test, and would cost all the others power.
    """
    chosen = []
    for rivals in by_benchmark(outcomes):
        scored = [m for m in measures if any(o.value_of(m).value is not None for o in rivals)]
        if not all_scenarios and scored:
            first = next((m for m in scored if m.scenario.partition(":")[0] == "unseen"), scored[0])
            # A metric such as `harmonic` has a value under only one scenario.
            scored = [
                next((m for m in same if m.scenario == first.scenario), same[0])
                for same in grouped(scored, lambda measure: measure.metric)
            ]
        if not all_metrics:
            scored = [
                m for m in scored if m.metric.partition(":")[0] in ("l-map", "i-map")
            ] or scored
        chosen += scored
    return [measure for measure in measures if measure in chosen]


def _reference(outcomes: list[Outcome], word: str | None) -> tuple[str | None, str | None]:
    """The method that a word means, or else the view or the embedding."""
    if word is None:
        return None, None
    if method := method_meant(outcomes, word):
        return method, None
    methods = dict.fromkeys(outcome.method for outcome in outcomes)
    variants = dict.fromkeys(map(_variant, outcomes))
    names = dict.fromkeys(name for own in variants for name in own if len(variants) > 1)
    if word not in names:
        raise unknown("method, view or embedding" if names else "method", word, methods | names)
    return None, word


def pairs_of(rivals: list[Outcome], reference: str | None = None) -> list[TrialPair]:
    """The trials of every two methods, or of the reference and each other method."""
    methods = by_method(rivals)
    if reference is None:
        return list(combinations(methods, 2))
    own = [trials for trials in methods if trials[0].method == reference]
    return [(one, other) for one in own for other in methods if other is not one]


def variant_pairs(on_same_splits: list[Outcome], reference: str | None = None) -> list[TrialPair]:
    """Each method's trials on two views or embeddings, of which the first may be the reference.

    Two settings that differ in both are paired only where the study has no step between them, as
    with two backbones that each have their own label vectors. Floors read neither.
    """
    run = set(map(_variant, on_same_splits))
    pairs = []
    for method in by_method(on_same_splits):
        settings = [] if any(outcome.floor for outcome in method) else by_benchmark(method)
        for one, other in combinations(settings, 2):
            first, second = _variant(one[0]), _variant(other[0])
            if ({(first[0], second[1]), (second[0], first[1])} - {first, second}) & run:
                continue
            if reference is None or (reference in first) != (reference in second):
                pairs.append((other, one) if reference in second else (one, other))
    return pairs


def paired(
    one: list[Outcome], other: list[Outcome], measure: MeasureRecord, resampler: "Resampler | None"
) -> Paired | None:
    """Two lists of trials on the same test rows and labels, if any trial has both values."""
    differences, influences, splits = [], [], set()
    for mine, theirs in zip(one, other, strict=True):
        own, rival = mine.value_of(measure).value, theirs.value_of(measure).value
        if own is not None and rival is not None:
            differences.append(own - rival)
            splits.add(mine.split.fingerprint)
            first, second = (resampler and resampler.influence(o, measure) for o in (mine, theirs))
            if first and second:
                influences.append(first.less(second))
    if not differences:
        return None
    general = in_general(differences, influences) if len(influences) == len(differences) else None
    return Paired(differences, here(differences, one_split=len(splits) == 1), general)


def influences_on(
    scenario: Choice[Scenario],
    metrics: Iterable[Choice[Metric]],
    scores: Array,
    truth: Truth,
    numbers: Array,
    blocks: Array,
    decide: Decide | None = None,
) -> Iterator[Influence]:
    """For each metric. `numbers` are those of all labels, and `blocks` those of all instances."""
    targets, labels, seen = truth.sparse_targets, truth.labels, truth.seen
    rankings = chosen_cells(scenario.plugin, scenario.spec, scores, targets, labels, seen, decide)
    chosen = numbers[rankings.grid.columns], blocks[rankings.grid.rows]
    for metric in metrics:
        with plugin_code(f"metric {metric.spec} failed"):
            found = influence_of(metric.plugin, rankings, *chosen)
        yield found


class Resampler:
    """Reads each run once, for all measures. What it cannot resample has no influence."""

    def __init__(self, store: Store, study: StudyRecord, measures: Sequence[MeasureRecord]) -> None:
        self.store, self.study, self.measures = store, study, measures
        self._influences: dict[str, dict[str, Influence]] = {}
        self._plugins: dict[tuple[str, str], Choice[Any] | None] = {}
        self._numbers: dict[str, dict[str, int]] = {}
        self._blocks: dict[tuple[str, str], Array] = {}
        self._warned: set[str] = set()

    def influence(self, outcome: Outcome, measure: MeasureRecord) -> Influence | None:
        if outcome.key not in self._influences:
            self._influences[outcome.key] = {}
            try:
                self._resample(outcome, self.store.read(outcome.key))
            except NoScores:
                self._warn("runs that were stored without their scores have no general interval")
            except (InputError, PluginError) as error:
                self._warn(f"{outcome.name} has no general interval", error)
        return self._influences[outcome.key].get(measure.key)

    def _resample(self, outcome: Outcome, run: StoredRun) -> None:
        known = self._numbers.setdefault(outcome.dataset, {})
        numbers = np.array([known.setdefault(name, len(known)) for name in run.truth.labels])
        if (split := (outcome.dataset, outcome.split.fingerprint)) not in self._blocks:
            self._blocks[split] = blocks_of(self._groups(outcome, run).tolist())
        decide = deciding(run.info.calibration, run.scores, run.truth.labels, run.truth.seen)
        cells = run.scores, run.truth, numbers, self._blocks[split], decide
        defined = [m for m in self.measures if outcome.value_of(m).value is not None]
        for same in grouped(defined, lambda measure: measure.scenario):
            if scenario := self._plugin("scenario", same[0].scenario):
                metrics = {m.key: own for m in same if (own := self._plugin("metric", m.metric))}
                found = influences_on(scenario, metrics.values(), *cells)
                self._influences[outcome.key].update(zip(metrics, found, strict=True))

    def _groups(self, outcome: Outcome, run: StoredRun) -> Array:
        if run.groups is not None or outcome.split.test_groups is None:
            return run.ids if run.groups is None else run.groups
        # The first release did not store them.
        record = self.study.datasets[outcome.dataset]
        try:
            dataset = load_source(choose("dataset", record.source), self.study.dev)
            if dataset.groups is None or dataset.fingerprint() != record.fingerprint:
                raise InputError("it has changed")
        except (InputError, PluginError) as error:
            # Resampling single rows instead would give too narrow an interval.
            raise InputError(f"it needs the groups of {outcome.dataset}: {error}") from None
        return dataset.groups[np.searchsorted(dataset.ids, run.ids)]

    def _plugin(self, kind: str, spec: str) -> Choice[Any] | None:
        if (kind, spec) not in self._plugins:
            self._plugins[kind, spec] = None
            try:
                self._plugins[kind, spec] = choose(kind, spec)
            except (InputError, PluginError) as error:
                self._warn(f"{kind} {spec} has no general interval", error)
        return self._plugins[kind, spec]

    def _warn(self, what: str, cause: Exception | None = None) -> None:
        if what not in self._warned:
            self._warned.add(what)
            log.warning("%s", f"{what}: {cause}" if cause else what)
