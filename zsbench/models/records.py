"""What a saved model knows of the data that it was trained on."""

from typing import Self

from pydantic import BaseModel, PositiveInt

from zsbench.core.instances import Axis, Instances
from zsbench.core.recipe import Recipe


class ViewRecord(BaseModel):
    space: str | None = None
    axis: Axis = "time"
    grid: tuple[int, int] | None = None

    @classmethod
    def of(cls, view: Instances) -> Self:
        return cls(space=view.space, axis=view.axis, grid=view.grid)


class Training(ViewRecord):
    """What a method was trained on, which new inputs must match."""

    dataset: str
    fingerprint: str
    embedding: str
    seed: int
    steps: PositiveInt
    dim: PositiveInt
    recipe: Recipe
    view: str | None = None
    """The view that stood in place of the features."""
    views: dict[str, ViewRecord] = {}
    """The further views that the method was given."""
    label_space: str | None = None
    label_mean: list[float] | None = None
    """What centring took from each label vector."""

    def regions(self) -> tuple[str, ViewRecord] | None:
        """The view that was `Instances.regions`, under its name."""
        own = [
            (n, v) for n, v in self.views.items() if v.axis == "regions" and v.space == self.space
        ]
        return min(own, key=lambda pair: (pair[0] != "regions", pair[0]), default=None)
