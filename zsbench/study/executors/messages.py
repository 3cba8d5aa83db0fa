"""What a caller and the processes that work for it say to each other."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

SLOW_IMPORTS = {
    "torch": "zsbench.training",
    "torch._dynamo": "torch._dynamo",  # Any optimiser imports it.
    "optuna": "optuna",
    "scipy.linalg": "scipy.linalg",
    "scipy.special": "zsbench.reports.statistics",
}
"""For a module that takes long to load, what the warm process imports to have it ready."""


class LaneRequest(NamedTuple):
    """Asks the warm process for a fork that sees what the caller sees now."""

    warm: list[str]
    path: list[str]
    environment: dict[str, str]
    folder: str


class Step(NamedTuple):
    """A preparation that the errands with the same `key` share, such as loading a dataset."""

    key: Hashable
    prepare: Callable[..., Any]
    """It is given the results of the steps before it."""


class Work(NamedTuple):
    do: Callable[..., Any]
    """It is given an `OnLog`, and then the results of the steps."""


class Errand(NamedTuple):
    steps: Sequence[Step]
    work: Work


class Ready(NamedTuple):
    shared: bool
    """Whether the step's result stays for later errands."""


class Done(NamedTuple):
    result: Any
    slow_imports: list[str]


class Printed(NamedTuple):
    text: bytes


class Logged(NamedTuple):
    logger: str
    level: int
    text: str


class WantsLine(NamedTuple):
    """The method reads from its standard input, as `breakpoint()` does."""
