"""Other features of a dataset's instances: regions, or those of another backbone."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from zsbench._utils.errors import InputError, unknown
from zsbench.core import dataset_checks as checks
from zsbench.core.arrays import Array, StoredArray
from zsbench.core.instances import Axis, Instances

FEATURES = "features"
"""What `--view` calls a dataset's own features."""

ViewsRead = Literal["none", "regions", "any"]


@dataclass(frozen=True, eq=False)
class View:
    """An (n, d) or (n, T, d) array, with the attributes that it has in a dataset file."""

    features: StoredArray
    space: str | None = None
    axis: Axis = "time"
    grid: Sequence[int] | None = None


def checked_view(name: str, given: View | StoredArray, main: Instances) -> Instances:
    """A view over the rows of `main`. Its values are not read."""
    view, what = given if isinstance(given, View) else View(given), f"views/{name}"
    if name == FEATURES or not name or "/" in name:
        raise InputError(f"a view cannot be named {name!r}")
    checks.check_features(view.features, what)
    shape = view.features.shape
    if shape[0] != len(main):
        raise InputError(f"{what} has {shape[0]:,} rows, but features have {len(main):,}")
    if view.axis not in get_args(Axis):
        raise unknown(f"{what} axis", str(view.axis), get_args(Axis))
    steps = shape[1] if len(shape) == 3 else 1
    same_steps = view.axis == "time" and steps == main.steps
    return Instances(
        view.features,
        main.ids,
        main.lengths if same_steps else None,
        main.groups,
        space=view.space,
        axis=view.axis,
        grid=None if view.grid is None else _checked_grid(view.grid, steps, what),
    )


def _checked_grid(grid: Sequence[int], steps: int, what: str) -> tuple[int, int]:
    sides = np.ravel(grid)
    whole = sides.dtype.kind in "iuf" and len(sides) == 2 and all(sides >= 1) and not any(sides % 1)
    if not whole or math.prod(sides) != steps:
        raise InputError(
            f"the grid of {what} must be the rows and columns of its {steps} regions, "
            f"not {sides.tolist()}"
        )
    return int(sides[0]), int(sides[1])


def check_spaces(
    main: Instances, embeddings: Mapping[str, Array], spaces: Mapping[str, str]
) -> None:
    """Features and label vectors that claim one space must be of one size."""
    entries = {FEATURES: main, **{f"views/{name}": view for name, view in main.views.items()}}
    for embedding, space in spaces.items():
        if embedding not in embeddings:
            raise unknown("embedding", embedding, embeddings)
        size = embeddings[embedding].shape[1]
        for entry, instances in entries.items():
            if instances.space == space and instances.dim != size:
                raise InputError(
                    f"{entry} and embeddings/{embedding} both have the space {space}, but their "
                    f"vectors' sizes differ: {instances.dim:,} and {size:,}"
                )


def views_read(instances: Instances, reads: ViewsRead) -> dict[str, Instances]:
    """The views that a method is given."""
    if reads == "none":
        return {}
    if reads == "regions":
        return {name: view for name, view in instances.views.items() if view is instances.regions}
    return dict(instances.views)


def through_view(instances: Instances, view: str | None, reads: ViewsRead) -> Instances:
    """Instances as a method gets them: with a view in place of their features, if one is named."""
    if view is not None:
        others = {name: other for name, other in instances.views.items() if name != view}
        instances = instances.views[view].with_views(others)
    return instances.with_views(views_read(instances, reads))
