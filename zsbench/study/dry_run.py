"""What a study would do, without training: the runs that it lacks."""

from typing import TYPE_CHECKING, Any

from zsbench._utils.lists import grouped
from zsbench.reports.notes import SIGNS, benchmark_title, cell_notes
from zsbench.reports.results import Results
from zsbench.reports.tables import Table, cells
from zsbench.store.outcomes import Benchmark
from zsbench.store.runs import RunInfo, Store
from zsbench.study.plan import DiskNeed, Plan
from zsbench.study.reuse import Reuse
from zsbench.study.trial import Run

if TYPE_CHECKING:
    import pandas as pd


class DryRun(Results):
    """Which of a plan's runs would be reused, and why a stored one would not be.

    It has no outcomes. Its tables and records list the planned runs in place of scores.
    """

    def __init__(self, plan: Plan, store: Store, force: bool) -> None:
        super().__init__(plan.manifest([]), store)
        self.plan = plan
        self.stored: dict[Run, str] = {}
        self.reasons: dict[Run, str] = {}
        reuse = Reuse(plan, store)
        for run in plan.runs:
            found = reuse.find(run) or reuse.why_replanned(run)
            if isinstance(found, RunInfo) and not force:
                self.stored[run] = found.key
            elif found:
                self.reasons[run] = found if isinstance(found, str) else "--force is given"
        self.disk = DiskNeed.of((run for run in plan.runs if run not in self.stored), store, force)

    @property
    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.records())

    def records(self) -> list[dict[str, Any]]:
        records = []
        for run in self.plan.runs:
            found = {"key": self.stored.get(run, run.key), "stored": run in self.stored}
            more = {"reason": self.reasons.get(run), "ignores_shots": run.ignores_shots}
            records.append(run.header() | found | more)
        return records

    def tables(self) -> list[Table]:
        tables = []
        sign, key = SIGNS["ignores_shots"]
        for runs in grouped(self.plan.runs, lambda run: Benchmark.of(run.setting)):
            lines = []
            for trials in grouped(runs, lambda run: run.setting):
                stored = len(self.stored.keys() & set(trials))
                name = trials[0].method.name + (f" {sign}" if trials[0].ignores_shots else "")
                lines.append(cells(name, str(stored), str(len(trials) - stored)))
            title = benchmark_title(runs[0].setting, self.plan.study)
            notes = cell_notes([run.split_summary for run in runs])
            if any(run.ignores_shots for run in runs):
                notes.append(key)
            notes += dict.fromkeys(
                f"A stored run of {run.method.name} is not reused: {self.reasons[run]}."
                for run in runs
                if run in self.reasons
            )
            tables.append(Table(title, ["Method", "Stored", "To run"], [lines], notes=notes))
        if tables:
            to_run = len(self.plan.runs) - len(self.stored)
            tables[-1].notes.append(f"In all, {to_run} to run and {len(self.stored)} stored.")
            if to_run:
                tables[-1].notes.append(f"Those to run {self.disk}.")
        return tables
