"""What a user can say about a table of labels."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

Unknown = Literal["absent", "ignored"]


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """Each field but the last is the flag of that name."""

    id_column: str | None = None
    label_column: Sequence[str] = ()
    value_column: str | None = None
    partition_column: str | None = None
    group_column: str | None = None
    ignore_column: Sequence[str] = ()
    text_column: str | None = None
    partition_alias: Sequence[str] = ()
    separator: str | None = None
    minus_one: Unknown | None = None
    unlisted: Unknown | None = None
    sheet: str | None = None
    vocabulary: Path | None = None
    holds_instances: bool = False
    """Whether the same table has the features, pictures or texts."""

    @classmethod
    def among(cls, given: Mapping[str, Any]) -> Self:
        return cls(**{f.name: given[f.name] for f in dataclasses.fields(cls) if f.name in given})
