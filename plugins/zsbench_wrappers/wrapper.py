"""What the wrappers share."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import zsbench


class Wrapper(zsbench.Method):
    """`fit` sets `members`, the trained copies of the inner methods, and `constants`."""

    members: list[zsbench.Method]
    constants: list[float]

    @abstractmethod
    def inner(self) -> Sequence[zsbench.Method]:
        """The methods among the parameters."""

    def __post_init__(self) -> None:
        # From Python, an inner method may still be a spec, which zsbench reads before a run.
        methods = [method for method in self.inner() if isinstance(method, zsbench.Method)]
        self.transductive = any(method.transductive for method in methods)
        self.transfers = any(method.transfers for method in methods)
        reads = [method.reads_views for method in methods]
        self.reads_views = max(reads, key=["none", "regions", "any"].index, default="any")
        self.uses_shots = any(method.uses_shots for method in methods)
        self.slow = any(method.slow for method in methods)
        self.floor = all(method.floor for method in methods)
        self.repeats = max((method.repeats for method in methods), default=1)

    @property
    def open_vocabulary(self) -> bool | None:  # type: ignore[override]
        """A method may find out only in `fit` whether it has a joint space to use."""
        methods = vars(self).get("members") or self.inner()
        declared = [getattr(method, "open_vocabulary", None) for method in methods]
        if any(declared):
            return True
        return None if None in declared else False

    def state(self) -> dict[str, Any]:
        return {"members": [member.state() for member in self.members], "constants": self.constants}

    def load_state(self, state: Mapping[str, Any]) -> None:
        self.members = [zsbench.fresh(method) for method in self.inner()]
        self.constants = state["constants"]
        for member, own in zip(self.members, state["members"], strict=True):
            member.load_state(own)
