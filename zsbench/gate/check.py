"""Saves baselines, and checks that today's code gives their scores, within sound tolerances."""

import dataclasses
import logging
import math
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zsbench._utils.concurrency import usable_cores
from zsbench._utils.errors import InputError, PluginError, some
from zsbench._utils.files import require_writable
from zsbench._utils.lists import grouped
from zsbench.core.instances import FEATURES
from zsbench.core.split import without_left_out
from zsbench.gate.baseline import (
    DEFAULT_TOLERANCE,
    Baseline,
    BaselineRow,
    baseline_rows,
    facts_of,
    fingerprints_of,
    portable_study,
    read_baseline,
    select,
)
from zsbench.gate.identity import Identity, identities_of, in_words
from zsbench.gate.origins import origins_of
from zsbench.gate.output import Check, Finding, Verdict
from zsbench.registry.resolve import choose
from zsbench.reports.results import Results
from zsbench.reports.rows import Row, RowKey
from zsbench.store.outcomes import Benchmark, Setting
from zsbench.store.runs import Store, Truth
from zsbench.study.config import MOST_RESEEDS, Study, require_at_most, study_from
from zsbench.study.executors.placement import Placement
from zsbench.study.measures import Measure, take_measures
from zsbench.study.plan import Plan, plan_study
from zsbench.study.progress import Progress
from zsbench.study.runner import run_plan
from zsbench.study.trial import Run

_ROUNDING = 1e-4  # In points: a baseline keeps six digits of a fraction.
_FALSE_ALARMS = 0.001  # For each row. A file has many rows, and any one of them fails it.
_MOST_GUESSES = 20
_CELLS_TO_GUESS = 50_000_000  # On more cells than that, one guess scores much as another.
_LUCK_IN_DEVIATIONS = 3
_TRIAL_TOLERANCES = 3  # One trial drifts further than the mean does.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Gate:
    """One baseline file."""

    path: Path
    placement: Placement
    progress: Progress

    def prepare(self, study: Study) -> Baseline:
        """A baseline for a study, still without scores. One that is there keeps its settings."""
        table = portable_study(study, self.path.parent)
        require_writable(self.path.parent)
        if self.path.exists() and self.path.stat().st_size:
            return read_baseline(self.path).model_copy(update={"study": table})
        return Baseline(study=table)

    def save(self, baseline: Baseline, results: Results, calibrate: int = 0) -> None:
        """Give a prepared baseline the results of its study, and write it."""
        if results.failures:
            log.error("%s was not written, because a run failed", self.path)
            return
        self._write(baseline, baseline.study, baseline.rows, results, calibrate)

    def check(
        self,
        baseline: Baseline,
        only: Sequence[str],
        tolerance: float | None,
        update: bool,
        calibrate: int,
        strict: bool = False,
    ) -> Check:
        """Train again, never reusing a run. Changed data is an error, unless it is updated."""
        if not 0 <= (tolerance or 0) < math.inf:
            raise InputError(f"the tolerance must be 0 or more points, not {tolerance}")
        if calibrate and calibrate < 2:
            raise InputError(f"calibrate needs 2 reseeded runs or more, not {calibrate}")
        require_at_most("calibrate", calibrate, MOST_RESEEDS)
        update = update or calibrate > 0
        if strict and update:
            raise InputError("--strict judges a file as it is: leave out --update and --calibrate")
        if strict and tolerance is None:
            tolerance = DEFAULT_TOLERANCE
        if not baseline.rows and not update:
            raise InputError(f"{self.path} holds no scores to check")
        if baseline.tuned_by_old_rule and (only or not update):
            raise InputError(
                f"{self.path} was tuned by an earlier zsbench, and today's tuning chooses "
                "other parameters: --update the whole file"
            )
        table, expected = select(baseline, only)
        plan = self._plan(table)
        if only or not update:
            self._require_same_data(baseline, plan)
        if not update:  # An update is held to the same rules, with its new rows.
            _require_matching_overrides(self.path, baseline)
            _require_guessing_to_fail(self.path, baseline, plan, tolerance)
        results = self._train(plan)
        verdicts = _judge(baseline, expected, results, tolerance)
        if strict:
            verdicts = list(_judged_strictly(verdicts, baseline, results))
        if all(verdict.finding == "skipped" for verdict in verdicts):
            raise InputError(f"{self.path} has no score in that part, so nothing was checked")
        updated = update and not results.failures
        if updated:
            self._write(baseline, table, expected, results, calibrate)
        elif update:
            log.error("%s was not updated, because a run failed", self.path)
        for failure in results.failures:
            log.error("%s", failure)
        synthetic = {name for name, data in plan.study.datasets.items() if data.synthetic}
        return Check(verdicts, results.failures, synthetic, updated)

    def _plan(self, table: dict[str, Any], reseed: int = 0) -> Plan:
        """A method that can no longer be made is a regression, and not bad input."""
        study = study_from(table, self.path, {})
        usable, lost = [], []
        for request in study.methods:
            try:
                choose("method", request)
            except (InputError, PluginError) as error:
                lost.append(str(error))
            else:
                usable.append(request)
        study = study.model_copy(update={"methods": usable})
        plan = plan_study(study, self.placement.threads_for_a_run, reseed, self.placement.device)
        return dataclasses.replace(plan, broken_plugins=plan.broken_plugins + lost)

    def _train(self, plan: Plan) -> Results:
        with tempfile.TemporaryDirectory() as folder:
            return run_plan(plan, Store(Path(folder)), self.progress, True, self.placement.execute)

    def _require_same_data(self, baseline: Baseline, plan: Plan) -> None:
        before = {Benchmark.of(f): f for f in baseline.fingerprints}
        remedy = "so its scores cannot be compared; if that is intended, --update the whole file"
        changed, resplit = set(), None
        for now in fingerprints_of(plan):
            then = before.get(Benchmark.of(now))
            if then is None:
                raise InputError(
                    f"{self.path} has no record of {now.dataset} with {now.embedding} label "
                    f"vectors under {now.protocol}, {remedy}"
                )
            if then.data != now.data:
                changed.add(now.dataset)
            if then.splits != now.splits:
                resplit = resplit or f"{now.protocol} splits {now.dataset} differently now"
        for found in identities_of(plan):
            saved, name = baseline.identity_of(found.dataset), found.dataset
            if change := _change(saved, found, same_bits=name not in changed):
                raise InputError(f"dataset {name} has changed since the baseline{change}, {remedy}")
            if saved and (unshared := saved.similarities ^ found.similarities):
                listed = some(map(in_words, sorted(unshared)))
                log.warning("only one of the baseline and %s has the %s", name, listed)
        if resplit:
            raise InputError(f"{resplit}, {remedy}")

    def _write(
        self,
        baseline: Baseline,
        table: dict[str, Any],
        replaced: list[BaselineRow],
        results: Results,
        calibrate: int,
    ) -> None:
        """Replace some rows with those of a study table. They keep their places and tolerances."""
        plan = self._plan(table)
        planned = _as_planned(results, plan)
        rows = baseline_rows(planned.rows)
        if not rows:
            raise InputError(f"{self.path} was not written: there is no score to keep")
        tolerances = {RowKey.of(row): row.tolerance for row in baseline.rows}
        if calibrate:
            repeats = [self._train(self._plan(table, n + 1)) for n in range(calibrate)]
            if failures := [failure for repeat in repeats for failure in repeat.failures]:
                raise PluginError(f"{self.path} was not written: reseeded, {failures[0]}")
            found = calibrated_tolerances([rows, *(baseline_rows(r.rows) for r in repeats)])
            tolerances |= {key: t if t > baseline.tolerance else None for key, t in found.items()}
        new = {RowKey.of(row): row for row in rows}
        new = {k: row.model_copy(update={"tolerance": tolerances.get(k)}) for k, row in new.items()}
        old = {Setting.of(facts): facts for facts in baseline.settings}
        settings = {Setting.of(facts): facts for facts in facts_of(planned)}
        # All the old times or none: the new ones may be from another machine.
        if all(facts.took_as_long(old.get(key)) for key, facts in settings.items()):
            for key, facts in settings.items():
                settings[key] = facts.model_copy(update={"fit_seconds": old[key].fit_seconds})
        if table == baseline.study:
            baseline.settings = list(settings.values())
            baseline.threads = max(outcome.threads or 1 for outcome in results.outcomes)
            on_gpu = any(outcome.device == "cuda" for outcome in results.outcomes)
            baseline.device = "cuda" if on_gpu else "cpu"
            baseline.rows, baseline.fingerprints = list(new.values()), fingerprints_of(plan)
            baseline.identities, baseline.plugins = identities_of(plan), origins_of(plan)
        else:
            gone = {RowKey.of(row) for row in replaced} - set(new)
            kept = {RowKey.of(row): row for row in baseline.rows if RowKey.of(row) not in gone}
            baseline.rows = list((kept | new).values())
            baseline.settings = list((old | settings).values())
            origins = [*baseline.plugins, *origins_of(plan)]
            baseline.plugins = list({origin.distribution: origin for origin in origins}.values())
        try:
            _require_matching_overrides(self.path, baseline)
            _require_guessing_to_fail(self.path, baseline, plan)
        except InputError as error:
            raise InputError(f"{error}. The file was not written") from None
        baseline.write(self.path)


def _change(saved: Identity | None, found: Identity, same_bits: bool) -> str | None:
    """What is more than rounding in a dataset's change, as the end of a sentence."""
    if saved and (part := saved.task_difference(found)):
        return f": its {part} differ"
    if saved and (changed := saved.changed_inputs(found)):
        return f": its {in_words(changed[0])} differ by more than rounding"
    if same_bits or (saved and FEATURES in saved.inputs):
        return None
    return ", which knows its data only bit for bit"


def placement_for(
    baseline: Baseline, jobs: int | None, threads: int | None, device: str | None
) -> Placement:
    """The baseline's own threads and device, unless others are asked for."""
    if threads is None and baseline.threads:
        threads = min(baseline.threads, usable_cores())
    if device is None and baseline.device == "cuda":
        from zsbench.training.runtime import resolve_device  # It imports torch.

        if resolve_device("auto") != "cuda":
            raise InputError(
                "the baseline was made on a GPU, and torch finds none here. With --device cpu it "
                "is checked on the CPU, where a network's scores will differ"
            )
    return Placement.of({"jobs": jobs, "threads": threads, "device": device or baseline.device})


def _judge(
    baseline: Baseline, expected: list[BaselineRow], results: Results, tolerance: float | None
) -> list[Verdict]:
    """A verdict on each expected row, and on each other row that has a score or was skipped."""
    found = {RowKey.of(row): row for row in results.rows}
    lower_is_better = {m.metric for m in results.manifest.measures if not m.higher_is_better}
    verdicts = []
    for old in expected:
        allowed = baseline.tolerance_of(old) if tolerance is None else tolerance
        sign = -1 if old.metric in lower_is_better else 1
        new = found.pop(RowKey.of(old), None)
        verdicts.append(_verdict(old, new, allowed, sign, baseline.both_directions))
    for key, row in found.items():
        if row.status == "failed":
            verdicts.append(Verdict(key, "failed", False, reason=row.reason))
        elif row.mean is not None:
            verdicts.append(Verdict(key, "new", True, new=100 * row.mean))
        elif row.status == "skipped":
            verdicts.append(Verdict(key, "skipped", True, reason=f"not checked: {row.reason}"))
    return verdicts


def _verdict(old: BaselineRow, new: Row | None, allowed: float, sign: int, both: bool) -> Verdict:
    key, before = RowKey.of(old), old.points
    if new is not None and new.status == "failed":
        return Verdict(key, "failed", False, before, None, allowed, new.reason)
    # A mean over other trials than before would not be the same quantity.
    if before is None or new is None or new.mean is None or _gaps(new) != _gaps(old):
        return Verdict(key, "missing", False, before, None, allowed, new.reason if new else None)
    after = 100 * new.mean
    reason = f"skipped in some trials: {new.reason}" if new.status == "skipped" else None
    if abs(after - before) <= allowed + _ROUNDING:
        return Verdict(key, "same", True, before, after, allowed, reason)
    gained = sign * (after - before) > 0
    finding: Finding = "gained" if gained else "fell"
    if sign < 0:
        reason = reason or f"a lower {old.metric} is better, so a rise in it counts as a fall"
    return Verdict(key, finding, gained and not both, before, after, allowed, reason)


def _judged_strictly(
    verdicts: list[Verdict], baseline: Baseline, results: Results
) -> Iterator[Verdict]:
    """A board's ties rest on the single trials, and its blocks on the marks."""
    old, new = ({RowKey.of(row): row.values for row in own.rows} for own in (baseline, results))
    claimed, true = (
        {Setting.of(facts): sorted(facts.marks) for facts in own}
        for own in (baseline.settings, facts_of(results))
    )
    for verdict in verdicts:
        key, setting, reason = verdict.key, Setting.of(verdict.key), None
        if verdict.passes and verdict.tolerance is not None:
            pairs = zip(old[key], new[key], strict=True)
            move = 100 * max(abs(a - b) for a, b in pairs if a is not None and b is not None)
            if move > _TRIAL_TOLERANCES * verdict.tolerance + _ROUNDING:
                reason = "a single trial's score is not the file's"
            if claimed.get(setting) != true[setting]:
                reason = f"its marks are {true[setting]}, and the file says {claimed.get(setting)}"
        untrue = dataclasses.replace(verdict, finding="differs", passes=False, reason=reason)
        yield untrue if reason else verdict


def _gaps(row: Row | BaselineRow) -> list[bool]:
    return [value is None for value in row.values]


def _as_planned(results: Results, plan: Plan) -> Results:
    """Under the baseline's own specs, in which paths start from the file's folder."""
    outcomes = [
        outcome.model_copy(update=dict(run.setting, name=run.method.name))
        for outcome, run in zip(results.outcomes, plan.runs, strict=True)
    ]
    measures = [
        planned.record.model_copy(update={"key": measure.key})
        for measure, planned in zip(results.manifest.measures, plan.measures, strict=True)
    ]
    return results.replaced(outcomes=outcomes, measures=measures, datasets=plan.study.datasets)


def calibrated_tolerances(repeats: Sequence[list[BaselineRow]]) -> dict[RowKey, float]:
    """For each row, in points, how far the mean of one more reseeded run could be from the first.

    `repeats` are the same rows under several seeds. Each trial's spread between seeds is pooled,
    which gives the bound far more degrees of freedom than the spread of the means would.
    """
    by_key: dict[RowKey, list[list[float | None]]] = {}
    for row in (row for rows in repeats for row in rows):
        by_key.setdefault(RowKey.of(row), []).append(row.values)
    return {key: _bound(100 * np.array(values, float)) for key, values in by_key.items()}


def _bound(points: np.ndarray) -> float:
    from scipy import stats  # It takes longer to import than a stored study does to print.

    points = points[:, ~np.isnan(points).any(axis=0)]
    seeds, trials = points.shape
    if seeds < 2 or trials == 0:
        return 0.0
    deviation_of_mean = math.sqrt(points.var(axis=0, ddof=1).mean() / trials)
    quantile = stats.t.isf(_FALSE_ALARMS / 2, trials * (seeds - 1))
    # Both the baseline's mean and the next one carry that noise.
    return math.ceil(100 * quantile * math.sqrt(2) * deviation_of_mean) / 100


class Guess(NamedTuple):
    """What random scores give on a row, in points."""

    mean: float
    luck: float
    """How far from the mean a lucky guess comes."""
    sign: int
    """1 if more is better, and else -1."""


def _require_matching_overrides(path: Path, baseline: Baseline) -> None:
    for override in baseline.overrides:
        if not any(map(override.covers, baseline.rows)):
            raise InputError(
                f"{path}: the override {override.model_dump_json(exclude_none=True)} matches no "
                "row: correct it or remove it"
            )


def _require_guessing_to_fail(
    path: Path, baseline: Baseline, plan: Plan, tolerance: float | None = None
) -> None:
    """Of the plan's rows, under the file's tolerances or under one for them all.

    A tolerance above the default may not reach from a score that is clearly better than guessing
    down to a guess. Nor may it leave a method that is no floor without a row that a guess fails.
    """

    def allowed(row: BaselineRow) -> float:
        return baseline.tolerance_of(row) if tolerance is None else tolerance

    runs = {own[0].setting: own for own in grouped(plan.runs, lambda run: run.setting)}
    by_splits: dict[tuple[str, str], dict[tuple[str, str], Guess]] = {}
    for rows in grouped(baseline.rows, Setting.of):
        setting = Setting.of(rows[0])
        wide = [row for row in rows if allowed(row) > DEFAULT_TOLERANCE]
        if not wide or setting not in runs:
            continue
        if (splits := (setting.dataset, setting.protocol)) not in by_splits:
            by_splits[splits] = dict(_guesses(runs[setting], plan.measures))
        guesses = by_splits[splits]
        guarded = runs[setting][0].method.plugin.floor
        for row in rows:
            guess = guesses.get((row.scenario, row.metric))
            if guess is None or row.points is None:
                guarded = True  # The row is not part of this check, so it may be the guard.
                continue
            lead = guess.sign * (row.points - guess.mean)
            if guess.luck + DEFAULT_TOLERANCE < lead <= allowed(row):
                raise _too_wide(path, row, allowed(row), guess)
            distance = abs(lead) if baseline.both_directions else lead
            guarded = guarded or distance > allowed(row) + guess.luck
        if not guarded:
            row = max(wide, key=allowed)
            raise _too_wide(path, row, allowed(row), guesses[row.scenario, row.metric])


def _too_wide(path: Path, row: BaselineRow, allowed: float, guess: Guess) -> InputError:
    return InputError(
        f"{path}: guessing would pass under a tolerance of {allowed:g} points. {row.method} has "
        f"{row.points:.1f} in {row.scenario} {row.metric} on {row.dataset}, {row.protocol}, and "
        f"random scores have {guess.mean:.1f} ± {guess.luck:.1f}. Choose a smaller tolerance. That "
        "of --calibrate shrinks with more seeds and more trials"
    )


def _guesses(trials: list[Run], measures: list[Measure]) -> Iterator[tuple[tuple[str, str], Guess]]:
    """By scenario and metric, for the mean over some trials."""
    points = np.stack([_guessed_points(run, measures) for run in trials], axis=-1)
    for measure, own in zip(measures, points, strict=True):
        record, defined = measure.record, own[:, ~np.isnan(own).any(axis=0)]
        if defined.size:
            means = defined.mean(axis=1)
            luck = _LUCK_IN_DEVIATIONS * float(means.std())
            guess = Guess(float(means.mean()), luck, 1 if record.higher_is_better else -1)
            yield (record.scenario, record.metric), guess


def _guessed_points(run: Run, measures: list[Measure]) -> np.ndarray:
    """A (measures, guesses) array, with NaN where a measure is undefined."""
    whole = run.dataset.load()
    dataset, split = without_left_out(whole, run.split)
    truth = Truth(dataset.sparse_targets.take(split.test), dataset.labels, split.seen)
    # All trials make as many guesses, though their test sets may differ in size.
    count = min(_MOST_GUESSES, math.ceil(_CELLS_TO_GUESS / math.prod(whole.sparse_targets.shape)))
    rng, found = run.draw.rng("guesses"), []
    for _ in range(count):
        scores = rng.random(truth.sparse_targets.shape, np.float32)
        values = take_measures(measures, [scores], truth)
        found.append([values[measure.key].value for measure in measures])
    return 100 * np.array(found, float).T
