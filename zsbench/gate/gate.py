"""Saves baselines, and checks that today's code still gives their scores."""

import logging
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from zsbench._utils.formats import read_json, require_writable
from zsbench.core.errors import InputError, PluginError
from zsbench.gate.baseline import (
    Baseline,
    BaselineRow,
    fingerprints_of,
    key_of,
    rows_of,
    write_baseline,
)
from zsbench.gate.calibration import calibrated_tolerances
from zsbench.gate.portable import portable_study
from zsbench.gate.selection import select
from zsbench.gate.verdicts import Verdict, judge
from zsbench.registry.choices import choose
from zsbench.reports.results import Results
from zsbench.store.manifest import Manifest
from zsbench.store.provenance import usable_cores
from zsbench.store.runs import Store
from zsbench.study.definition import Study, study_from
from zsbench.study.plan import Plan, plan_study
from zsbench.study.progress import Progress
from zsbench.study.runner import Runner

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Check:
    """What a check found. `failures` are faults of plugins, whether or not they had a row."""

    verdicts: list[Verdict]
    failures: list[str]
    synthetic: set[str]
    updated: bool = False

    @property
    def passes(self) -> bool:
        return self.updated or (not self.failures and all(v.passes for v in self.verdicts))


@dataclass
class Gate:
    """One baseline file."""

    path: Path
    threads: int | None = None
    progress: Progress = field(default_factory=Progress)

    def prepare(self, study: Study) -> Baseline:
        """A baseline for a study, still without scores. One that is there keeps its settings."""
        table = portable_study(study, self.path.parent)
        require_writable(self.path.parent)
        if self.path.exists() and self.path.stat().st_size:
            return read_json(self.path, Baseline).model_copy(update={"study": table})
        return Baseline(study=table)

    def save(self, baseline: Baseline, results: Results, calibrate: int = 0) -> None:
        """Give a prepared baseline the results of its study, and write it."""
        if results.failures:
            log.error("%s was not written, because a run failed", self.path)
            return
        # The rows take the labels that the file's own relative paths give them.
        manifest = self._plan(baseline.study).manifest
        for own, outcome in zip(manifest.outcomes, results.outcomes, strict=True):
            own.threads = outcome.threads
            pairs = zip(manifest.measures, results.manifest.measures, strict=True)
            own.values = {a.key: outcome.values[b.key] for a, b in pairs if b.key in outcome.values}
        self._write(baseline, baseline.study, baseline.rows, manifest, calibrate)

    def check(
        self,
        only: Sequence[str] = (),
        tolerance: float | None = None,
        update: bool = False,
        calibrate: int = 0,
    ) -> Check:
        """Train again, never reusing a run. Changed data is an error, unless it is updated."""
        baseline = read_json(self.path, Baseline)
        if baseline.threads and not self.threads:
            self.threads = min(baseline.threads, usable_cores())
        update = update or calibrate > 0
        if not baseline.rows and not update:
            raise InputError(f"{self.path} holds no scores to check")
        table, expected = select(baseline, only)
        plan = self._plan(table)
        if only or not update:
            self._require_same_data(baseline, plan.manifest)
        results = self._train(plan)
        verdicts = judge(baseline, expected, results.manifest, tolerance)
        if not verdicts:
            raise InputError(f"{self.path} has no score in that part, so nothing was checked")
        updated = update and not results.failures
        if updated:
            self._write(baseline, table, expected, results.manifest, calibrate)
        elif update:
            log.error("%s was not updated, because a run failed", self.path)
        synthetic = {name for name, data in plan.manifest.datasets.items() if data.synthetic}
        return Check(verdicts, results.failures, synthetic, updated)

    def _plan(self, table: dict[str, Any], reseed: int = 0) -> Plan:
        """A method that can no longer be made is a regression, and not bad input."""
        study = study_from(table, self.path, {})
        usable, lost = [], []
        for item in study.methods:
            try:
                choose("method", item)
            except (InputError, PluginError) as error:
                lost.append(str(error))
            else:
                usable.append(item)
        plan = plan_study(study.model_copy(update={"methods": usable}), self.threads, reseed)
        plan.manifest.broken_plugins += lost
        return plan

    def _train(self, plan: Plan) -> Results:
        with tempfile.TemporaryDirectory() as folder:
            store = Store(Path(folder))
            return Results(Runner(store, self.progress, force=True).carry_out(plan), store)

    def _require_same_data(self, baseline: Baseline, manifest: Manifest) -> None:
        before = {(f.dataset, f.embedding, f.protocol): f for f in baseline.fingerprints}
        remedy = "so its scores cannot be compared; if that is intended, --update the whole file"
        for now in fingerprints_of(manifest):
            then = before.get((now.dataset, now.embedding, now.protocol))
            if then is None:
                raise InputError(
                    f"{self.path} has no record of {now.dataset} with {now.embedding} label "
                    f"vectors under {now.protocol}, {remedy}"
                )
            if then.data != now.data:
                raise InputError(f"dataset {now.dataset} has changed since the baseline, {remedy}")
            if then.splits != now.splits:
                raise InputError(f"{now.protocol} splits {now.dataset} differently now, {remedy}")

    def _write(
        self,
        baseline: Baseline,
        table: dict[str, Any],
        replaced: list[BaselineRow],
        manifest: Manifest,
        calibrate: int,
    ) -> None:
        """Replace some rows with a manifest's. They keep their places and their tolerances."""
        rows = rows_of(manifest)
        if not rows:
            raise InputError(f"{self.path} was not written: there is no score to keep")
        tolerances = {key_of(row): row.tolerance for row in baseline.rows}
        if calibrate:
            repeats = [self._train(self._plan(table, n + 1)) for n in range(calibrate)]
            if failures := [failure for results in repeats for failure in results.failures]:
                raise PluginError(f"{self.path} was not written: reseeded, {failures[0]}")
            found = calibrated_tolerances([rows, *(rows_of(r.manifest) for r in repeats)])
            tolerances |= {key: t if t > baseline.tolerance else None for key, t in found.items()}
        fresh = {
            key_of(r): r.model_copy(update={"tolerance": tolerances.get(key_of(r))}) for r in rows
        }
        if table == baseline.study:
            baseline.threads = max(outcome.threads or 1 for outcome in manifest.outcomes)
            baseline.rows, baseline.fingerprints = list(fresh.values()), fingerprints_of(manifest)
        else:
            gone = set(map(key_of, replaced)) - set(fresh)
            kept = {key_of(row): row for row in baseline.rows if key_of(row) not in gone}
            baseline.rows = list((kept | fresh).values())
        write_baseline(self.path, baseline)
