"""Finds the stored run that can stand for a planned one, or says why none can."""

import logging
from functools import cached_property

from zsbench._utils.errors import InputError
from zsbench._utils.formats import NewerFormat, read_json
from zsbench.store.dependencies import Present
from zsbench.store.keys import UNKNOWN, anchors_of
from zsbench.store.manifest import Manifest, manifest_paths
from zsbench.store.outcomes import Setting
from zsbench.store.runs import RunInfo, Store
from zsbench.study.measures import Measure
from zsbench.study.plan import Plan
from zsbench.study.remeasure import lacking, present_for
from zsbench.study.run import Run

log = logging.getLogger(__name__)


class Reuse:
    def __init__(self, plan: Plan, store: Store) -> None:
        self.plan, self.store = plan, store
        self._keys = store.keys_by_plan()
        self._for_measures = present_for(plan.measures)
        self._for_methods: dict[str, Present] = {}

    def find(self, run: Run) -> RunInfo | str | None:
        """A stored run; or else why the latest with this plan will not do, if there is one."""
        reasons = []
        for key in self._keys.get(run.key, ()):
            try:
                info = self.store.read_info(key)
                if not (reason := self._objection(run, info)):
                    self.store.verify(info)
                    return info
            except NewerFormat:
                raise
            except InputError as error:
                log.warning("%s; it will be made again", error)
                reason = "its file is damaged"
            reasons.append(reason)
        return next(iter(reasons), None)

    def lacking(self, info: RunInfo) -> list[Measure]:
        return lacking(info, self.plan.measures, self._for_measures)

    def why_replanned(self, run: Run) -> str | None:
        """How the plan differs from that of an earlier command's run with the same names."""
        key = self._earlier.get((run.setting, run.draw.trial))
        if key is None or (info := self.store.find(key)) is None:
            return None
        if run.method_identity.startswith(UNKNOWN):
            return "the method has no source file, or a parameter is an arbitrary object"
        if not info.key_parts:
            return "an earlier zsbench made it, and did not record what it read"
        changed = [name for name, own in run.key_parts.items() if info.key_parts.get(name) != own]
        return f"there is a change in {' and in '.join(changed)}" if changed else None

    def _objection(self, run: Run, info: RunInfo) -> str | None:
        if run.method.spec not in self._for_methods:
            self._for_methods[run.method.spec] = Present(anchors_of(run.plugins))
        if change := self._for_methods[run.method.spec].first_change(info.dependencies):
            return change
        if info.has_scores:
            return None
        if run.keep_scores:
            return "it was stored without its scores"
        if self.lacking(info):
            log.warning(
                "%s was stored without its scores, so a new metric trains it again", run.title
            )
            return "it was stored without its scores, and a metric is new or has changed"
        return None

    @cached_property
    def _earlier(self) -> dict[tuple[Setting, int], str]:
        keys: dict[tuple[Setting, int], str] = {}
        for path in manifest_paths(self.store.folder).values():
            try:
                outcomes = read_json(path, Manifest).outcomes
            except InputError:
                continue
            keys |= {(Setting.of(o), o.trial): o.key for o in outcomes if o.status == "done"}
        return keys


class OneVersion:
    """Notices when the runs of one method, which share a row, have used different files."""

    def __init__(self) -> None:
        self._first: dict[tuple[object, ...], str] = {}
        self._warned: set[str] = set()

    def edited_code(self, run: Run, info: RunInfo) -> str | None:
        """The name of a module that differs from an earlier run's. Other files get a warning."""
        for kind, name, content, places in info.dependencies or ():
            first = self._first.setdefault((run.method.spec, kind, name, places), content)
            if places and first != content:
                if kind == "code":
                    return name
                if name not in self._warned:
                    self._warned.add(name)
                    log.warning(
                        "%s differs between the runs of %s. If a run writes it, one trial can "
                        "leak into another",
                        *(name, run.method.name),
                    )
        return None
