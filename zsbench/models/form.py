"""The form of the features that a method takes, and how new ones are held to it."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pydantic import BaseModel, PositiveInt

from zsbench._utils.errors import InputError
from zsbench.core.dataset import Recipe
from zsbench.core.instances import Axis, Instances, ViewsRead, through_view
from zsbench.encoders.names import Spelling, meaning_in, same_space
from zsbench.importers.features import (
    FeatureOptions,
    same_weights,
)
from zsbench.importers.io.names import match_labels, natural_order, quoted, unmatched

log = logging.getLogger(__name__)


class ViewRecord(BaseModel):
    space: str | None = None
    axis: Axis = "time"
    grid: tuple[int, int] | None = None

    @classmethod
    def of(cls, view: Instances) -> Self:
        return cls(space=view.space, axis=view.axis, grid=view.grid)


class InputForm(ViewRecord):
    """The features that a method takes, and how they are made."""

    steps: PositiveInt
    dim: PositiveInt
    recipe: Recipe
    view: str | None = None
    """The view that stood in place of the features."""
    views: dict[str, ViewRecord] = {}
    """The further views that the method was given."""

    @property
    def made_by(self) -> str | None:
        """The backbone of the features."""
        return self.space if self.view else self.recipe.backbone or self.space

    @property
    def is_of_sequences(self) -> bool:
        """Whether a bare matrix is one instance. The windows of texts do not make it so."""
        return self.steps > 1 and not self.recipe.whole_texts

    def regions(self) -> tuple[str, ViewRecord] | None:
        """The view that was `Instances.regions`, under its name."""
        own = [
            (n, v) for n, v in self.views.items() if v.axis == "regions" and v.space == self.space
        ]
        return min(own, key=lambda pair: (pair[0] != "regions", pair[0]), default=None)


def in_form(instances: Instances, form: InputForm, reads: ViewsRead) -> Instances:
    """Features that state no space are taken to be of the kind that the model knows."""
    view = form.view if form.view in instances.views else None
    given = through_view(instances, view, "any")
    if given.columns and form.recipe.columns and not form.view:
        given = given.with_columns(column_order(given.columns, form.recipe.columns, "the frame"))
    if given.dim != form.dim:
        raise InputError(
            f"the features have {given.dim:,} values, but the model was trained on {form.dim:,}"
        )
    if given.space and form.space and not same_space(given.space, form.space):
        raise InputError(f"the features are from {given.space}, and the model's from {form.space}")
    if form.axis == "regions":
        if given.steps != form.steps:
            raise InputError(
                f"the model was trained on {form.steps} regions of each instance, and these "
                f"features have {given.steps}"
            )
        given.axis, given.grid = form.axis, form.grid
    given.space = given.space or form.space
    if reads == "regions" and form.regions() and given.regions is None:
        raise InputError(
            "the model reads regions, which these features lack: give pictures, or a dataset "
            "file with regions"
        )
    return through_view(given, None, reads)


def as_in_training(options: FeatureOptions, form: InputForm) -> FeatureOptions:
    recipe, view = form.recipe, form.regions()
    grid = form.grid if form.axis == "regions" else view and view[1].grid
    made_by = form.made_by
    backbone = None if Spelling.of(made_by or "").file else made_by
    return dataclasses.replace(
        options,
        segments=form.steps,
        backbone=meaning_in(options.backbone, [made_by]) if options.backbone else backbone,
        trained=(recipe, made_by) if made_by else None,
        own_processor=recipe.own_processor or recipe.backbone is None,
        whole_texts=recipe.whole_texts or recipe.backbone is None,
        regions=grid[0] if grid and grid[0] == grid[1] else None,
        text_column=options.text_column or recipe.text_column,
        fps=options.fps or recipe.fps,
        axes=options.axes or (None if options.steps_axis else recipe.axes),
    )


def check_weights(recipe: Recipe | None, form: InputForm, path: Path) -> None:
    recipe = recipe or Recipe()
    for backbone in (*recipe.weights, *recipe.signatures):
        if not same_weights(form.recipe, backbone, recipe, backbone):
            raise InputError(
                f"{backbone} had other weights when it made the features of {path} than when it "
                "made those that the model was trained on"
            )


def column_order(
    given: Sequence[str] | None, trained: list[str] | None, where: object
) -> list[int]:
    """Where some columns have each of the model's features, which are sorted by name."""
    if not trained:
        return list(range(len(given or [])))
    if not given:
        log.warning(
            "%s has no names for its columns: they are taken to be, as in the training file, %s",
            *(where, quoted(trained)),
        )
        return natural_order(trained)
    places = match_labels(trained, given)
    if lacking := unmatched(trained, given, places)[0]:
        raise InputError(f"{where} lacks features that the model has: {quoted(lacking)}")
    return [places[place] for place in natural_order(trained)]
