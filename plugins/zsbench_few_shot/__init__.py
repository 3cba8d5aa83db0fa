"""The usual few-shot methods, which add a term from examples to the cosine of a joint space."""

from zsbench_few_shot.methods import LinearProbe, Prototype, TipAdapter

__all__ = ["LinearProbe", "Prototype", "TipAdapter"]
