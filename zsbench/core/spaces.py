"""Search spaces: for each parameter, a list of values or a range."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Range:
    """The numbers from `low` to `high`, which are whole if both ends are."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        if not self.low < self.high or (self.log and self.low <= 0):
            raise ValueError("a range needs low < high, and a log range needs 0 < low")


Space = Mapping[str, Sequence[Any] | Range]
