"""Carries out a plan: reuses what is stored, runs the rest, and keeps each fault to its run."""

import logging
from collections.abc import Iterator
from contextlib import closing
from functools import partial

from zsbench._utils.errors import InputError
from zsbench._utils.formats import NewerFormat
from zsbench.core.arrays import Array
from zsbench.reports.results import Results
from zsbench.store.manifest import Manifest, write_manifest
from zsbench.store.outcomes import Outcome
from zsbench.store.runs import NoScores, RunInfo, Store, StoredRun
from zsbench.study.datasets import release_dataset
from zsbench.study.disk import DiskNeed
from zsbench.study.plan import Plan
from zsbench.study.progress import Progress
from zsbench.study.remeasure import outcome_fields, replay, with_all_measures
from zsbench.study.run import Executor, Job, Run, in_this_process

log = logging.getLogger(__name__)


def run_plan(
    plan: Plan, store: Store, progress: Progress, force: bool, executor: Executor = in_this_process
) -> Results:
    store.prepare()
    try:
        outcomes = {} if force else _stored_outcomes(plan, store)
        pending = [run for run in plan.runs if run not in outcomes]
        DiskNeed.of(pending, store).require()
        # A method can reach its `on_log`, so that must not hold the run with its test rows.
        jobs = [Job(run, plan.measures, partial(progress.log, run.title)) for run in pending]
        with progress.study(len(pending), len(outcomes)), closing(executor(jobs)) as results:
            for index, result in results if jobs else ():
                run = pending[index]
                if isinstance(result, StoredRun):
                    store.write(result)
                    outcomes[run] = run.outcome(**outcome_fields(result.info, plan.measures))
                elif isinstance(result, RunInfo):
                    store.write_without_scores(result)
                    outcomes[run] = run.outcome(**outcome_fields(result, plan.measures))
                else:
                    if result.status == "failed" and force:
                        # An earlier success must not come back as if this had not happened.
                        store.path(run.key).unlink(missing_ok=True)
                    outcomes[run] = run.outcome(status=result.status, reason=result.reason)
                progress.finish(run.title, outcomes[run])
    finally:
        release_dataset()
    manifest = Manifest(
        **dict(plan.study),
        measures=[measure.record for measure in plan.measures],
        outcomes=[outcomes[run] for run in plan.runs],
        broken_plugins=plan.broken_plugins,
    )
    write_manifest(store.folder, manifest)
    return Results(manifest, store)


def _stored_outcomes(plan: Plan, store: Store) -> dict[Run, Outcome]:
    outcomes = {}
    for run in plan.runs:
        if not store.path(run.key).exists():
            continue
        try:
            info = with_all_measures(store, run.key, plan.measures, partial(_score_again, run))
        except NewerFormat:
            raise
        except NoScores:
            log.warning(
                "%s was stored without its scores, so a new metric trains it again", run.title
            )
        except InputError as error:
            log.warning("%s; running it again", error)
        else:
            if info.has_scores or not run.keep_scores:
                outcomes[run] = run.outcome(reused=True, **outcome_fields(info, plan.measures))
    return outcomes


def _score_again(run: Run, stored: StoredRun) -> Iterator[Array]:
    return replay(stored, run.method.plugin, run.load_dataset())
