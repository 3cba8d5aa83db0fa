"""Carries out a plan: reuses what is stored, runs the rest, and keeps each fault to its run."""

import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial

from zsbench._utils.formats import NewerFormat
from zsbench.core.arrays import Array
from zsbench.core.errors import InputError, plugin_code
from zsbench.store.manifest import Manifest, Outcome, write_manifest
from zsbench.store.runs import RunInfo, Store, StoredRun
from zsbench.study.datasets import release_dataset
from zsbench.study.executors.attempt import Ending, Executor, Job, in_this_process
from zsbench.study.measures import Measure, take_measures
from zsbench.study.plan import Plan
from zsbench.study.progress import Progress
from zsbench.study.run import Run, replay

log = logging.getLogger(__name__)


@dataclass
class Runner:
    store: Store
    progress: Progress
    force: bool = False
    executor: Executor = in_this_process

    def carry_out(self, plan: Plan) -> Manifest:
        self.store.prepare()
        try:
            pending = [pair for pair in plan.runs if not self._reuse(*pair, plan.measures)]
            jobs = [Job(run, plan.measures, partial(self.progress.log, o)) for run, o in pending]
            progress = self.progress.study(len(pending), len(plan.runs) - len(pending))
            with progress, closing(self.executor(jobs)) as endings:
                for index, ending in endings if jobs else ():
                    outcome = pending[index][1]
                    self._keep(ending, outcome, plan.measures)
                    self.progress.finish(outcome)
        finally:
            release_dataset()
        write_manifest(self.store.folder, plan.manifest)
        return plan.manifest

    def _reuse(self, run: Run, outcome: Outcome, measures: list[Measure]) -> bool:
        if self.force or not self.store.path(run.key).exists():
            return False
        try:
            info = complete(
                self.store,
                run.key,
                measures,
                lambda stored: replay(stored, run.method.plugin, run.dataset.load()),
            )
        except NewerFormat:
            raise
        except InputError as error:
            log.warning("%s; running it again", error)
            return False
        record(outcome, info, measures)
        outcome.reused = True
        return True

    def _keep(self, ending: Ending, outcome: Outcome, measures: list[Measure]) -> None:
        if isinstance(ending, StoredRun):
            self.store.write(ending)
            record(outcome, ending.info, measures)
            return
        outcome.status, outcome.reason = ending
        if ending.status == "failed" and self.force:
            # An earlier success must not come back as if this had not happened.
            self.store.path(outcome.key).unlink(missing_ok=True)


def complete(
    store: Store,
    key: str,
    measures: Sequence[Measure],
    regenerate: Callable[[StoredRun], Iterable[Array]],
) -> RunInfo:
    """A stored run's record with a value for every measure, computing those that it lacks."""
    info = store.read_info(key)
    missing = [m for m in measures if m.key not in info.values or info.values[m.key].error]
    if not missing:
        return info
    stored = store.read(key)
    if info.repeats == 1:
        stored.info.values |= take_measures(missing, [stored.scores], stored.truth)
    elif info.state is None:
        raise InputError(f"{info.method} has repeats and no state() from which to score again")
    else:
        with plugin_code(f"{info.method} cannot score again", InputError):
            stored.info.values |= take_measures(missing, regenerate(stored), stored.truth)
    with suppress(InputError):  # A read-only store can still be reported on.
        store.write(stored)
    return stored.info


def record(outcome: Outcome, info: RunInfo, measures: Sequence[Measure]) -> None:
    outcome.floor, outcome.transductive = info.floor, info.transductive
    outcome.tuned, outcome.threads = info.tuned, info.provenance.get("threads")
    outcome.seconds = info.tune_seconds + info.fit_seconds + info.score_seconds
    outcome.values = {measure.key: info.values[measure.key] for measure in measures}
