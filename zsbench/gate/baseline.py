"""The baseline file: a study, the fingerprints of its data and splits, and its scores."""

import json
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from zsbench._utils.formats import atomic_path
from zsbench.reports.rows import Row, all_rows
from zsbench.store.manifest import Manifest

DEFAULT_TOLERANCE = 0.5

Points = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class RowKey(NamedTuple):
    dataset: str
    embedding: str
    protocol: str
    method: str
    scenario: str
    metric: str


class Record(BaseModel):
    """People edit these files, and a misspelt key must not be passed over."""

    model_config = ConfigDict(extra="forbid")


class Override(Record):
    """A tolerance for the rows that match all that it gives."""

    dataset: str | None = None
    protocol: str | None = None
    method: str | None = None
    scenario: str | None = None
    metric: str | None = None
    tolerance: Points

    def covers(self, key: RowKey) -> bool:
        wanted = self.model_dump(exclude={"tolerance"}, exclude_none=True)
        return all(names(word, getattr(key, field)) for field, word in wanted.items())


class Fingerprint(Record):
    """Of one dataset's content and label vectors, and of one protocol's split in each trial."""

    dataset: str
    embedding: str
    protocol: str
    data: str
    splits: list[str]


class BaselineRow(Record):
    dataset: str
    embedding: str
    protocol: str
    method: str
    scenario: str
    metric: str
    values: list[Annotated[float, Field(allow_inf_nan=False)] | None]
    tolerance: Points | None = None
    """Set by --calibrate."""


class Baseline(Record):
    format: str = "zsbench-baseline"
    version: int = 1
    tolerance: Points = DEFAULT_TOLERANCE
    both_directions: bool = False
    overrides: list[Override] = []
    threads: PositiveInt | None = None
    """Those that gave the scores. The same number rounds in the same way."""
    study: dict[str, Any]
    fingerprints: list[Fingerprint] = []
    rows: list[BaselineRow] = []

    def tolerance_of(self, row: BaselineRow) -> float:
        """The last override that covers the row; else its own; else the file's."""
        covering = [o.tolerance for o in self.overrides if o.covers(key_of(row))]
        return [self.tolerance if row.tolerance is None else row.tolerance, *covering][-1]


def names(word: str, spec: str) -> bool:
    """Whether a word is a whole spec, or the name of its plugin."""
    return spec == word or spec.startswith(f"{word}:")


def key_of(row: Row | BaselineRow) -> RowKey:
    return RowKey(*(getattr(row, field) for field in RowKey._fields))


def rows_of(manifest: Manifest) -> list[BaselineRow]:
    """The rows that have a score. Six digits keep the last bits of arithmetic out of diffs."""
    return [
        BaselineRow(**key_of(row)._asdict(), values=[v and round(v, 6) for v in row.values])
        for row in all_rows(manifest)
        if row.mean is not None
    ]


def fingerprints_of(manifest: Manifest) -> list[Fingerprint]:
    found: dict[tuple[str, str, str], dict[int, str]] = {}
    for o in manifest.outcomes:
        splits = found.setdefault((o.dataset, o.embedding, o.protocol), {})
        splits[o.trial] = o.split.fingerprint[:12]
    fingerprints = []
    for (dataset, embedding, protocol), splits in found.items():
        record = manifest.datasets[dataset]
        fingerprints.append(
            Fingerprint(
                dataset=dataset,
                embedding=embedding,
                protocol=protocol,
                data=f"{record.fingerprint[:12]}-{record.embeddings[embedding][:12]}",
                splits=list(splits.values()),
            )
        )
    return fingerprints


def write_baseline(path: Path, baseline: Baseline) -> None:
    """JSON with one line for each row, so that a diff shows which scores moved."""
    with atomic_path(path) as temporary:
        text = _lines(baseline.model_dump(exclude_none=True), depth=0)
        temporary.write_text(text + "\n", encoding="utf-8")


def _lines(value: Any, depth: int) -> str:
    if depth < 2 and isinstance(value, dict):
        brackets, items = "{}", [f'"{key}": {_lines(v, depth + 1)}' for key, v in value.items()]
    elif isinstance(value, list) and (depth == 1 or len(json.dumps(value)) > 80) and value:
        brackets, items = "[]", [json.dumps(item, ensure_ascii=False) for item in value]
    else:
        return json.dumps(value, ensure_ascii=False)
    indent = "\n" + "  " * depth
    return brackets[0] + ",".join(f"{indent}  {item}" for item in items) + indent + brackets[1]
