"""A study's results: how each run ended, and the rows and tables that sum them up."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from zsbench._utils.lists import grouped
from zsbench.reports.marking import Marking
from zsbench.reports.render import Tabular
from zsbench.reports.rows import Row, rows_of
from zsbench.reports.score_tables import ScoreTables
from zsbench.reports.tables import Table
from zsbench.store.manifest import Manifest
from zsbench.store.outcomes import Outcome
from zsbench.store.runs import Store, StoredRun

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Results(Tabular):
    """What a study gave. It shows as its tables, and `frame` has the same numbers."""

    manifest: Manifest
    store: Store
    marking: Marking = field(default_factory=Marking)

    @property
    def rows(self) -> list[Row]:
        return rows_of(self.outcomes, self.manifest.measures, self.manifest)

    @property
    def frame(self) -> "pd.DataFrame":
        """A row for each dataset, protocol, method, scenario and metric, in fractions."""
        import pandas as pd  # It takes longer to import than a stored study does to print.

        frame = pd.DataFrame(self.records(), columns=list(Row.model_fields))
        return frame.astype({"mean": "Float64", "sem": "Float64"})

    @property
    def outcomes(self) -> list[Outcome]:
        """How each run ended."""
        return self.manifest.outcomes

    def replaced(self, **fields: Any) -> "Results":
        """With other values for some of the manifest's fields, such as a part of its `outcomes`."""
        return replace(self, manifest=self.manifest.model_copy(update=fields))

    def stored_run(self, outcome: Outcome) -> StoredRun:
        """A finished run's scores, targets, learning curve and provenance."""
        return self.store.read(outcome.key)

    @property
    def failures(self) -> list[str]:
        """One message for each thing that broke. The command line exits with 1 if there is any."""
        messages = list(self.manifest.broken_plugins)
        failed = (outcome for outcome in self.outcomes if outcome.status == "failed")
        for same in grouped(failed, lambda o: (o.method, o.dataset, o.protocol, o.reason)):
            first, trials = same[0], ", ".join(str(outcome.trial) for outcome in same)
            messages.append(
                f"method {first.method} failed on {first.dataset}, {first.protocol}, "
                f"trial {trials}: {first.reason}"
            )
        messages += (v.error for o in self.outcomes for v in o.values.values() if v.error)
        return list(dict.fromkeys(messages))

    @property
    def warnings(self) -> list[str]:
        """Where a metric says that its value would mislead."""
        affected = [
            (f"{outcome.dataset}, {outcome.protocol}, {m.scenario}", value.warning, m.metric)
            for outcome in self.outcomes
            for m in self.manifest.measures
            if (value := outcome.value_of(m)).warning
        ]
        return [
            f"{', '.join(metric for *_, metric in same)} on {same[0][0]}: {same[0][1]}"
            for same in grouped(dict.fromkeys(affected), lambda entry: entry[:2])
        ]

    def tables(self) -> list[Table]:
        return ScoreTables(self.manifest, self.store, self.marking).all()

    def records(self) -> list[dict[str, Any]]:
        return [dict(row) for row in self.rows]
