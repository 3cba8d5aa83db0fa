"""A trained method with all that is needed to use it, and its file."""

import os
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, PositiveInt

from zsbench import __version__
from zsbench._utils.errors import InputError, PluginError, Unsupported, plugin_code
from zsbench._utils.formats import open_archive, pack, unpack, write_archive
from zsbench.core.arrays import Array
from zsbench.core.instances import Axis, Instances
from zsbench.core.method import Method, score_matrices
from zsbench.core.parameters import defaults
from zsbench.core.recipe import Recipe
from zsbench.core.task import Labels
from zsbench.core.views import through_view
from zsbench.registry import discovery
from zsbench.registry.parameters import build, read_parameter
from zsbench.registry.specs import format_value, join_spec

FORMAT, VERSION = "zsbench-model", 1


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


class _Header(BaseModel):
    format: str = FORMAT
    version: int = VERSION
    zsbench: str = __version__
    method: str
    parameters: dict[str, str]
    training: Training
    labels: Any
    state: Any


@dataclass(frozen=True, eq=False)
class Model:
    method: Method
    labels: Labels
    training: Training

    def score(self, instances: Instances, labels: Labels | None = None) -> Array:
        """(instances, labels) scores, by default for the labels of the training dataset."""
        instances = self._as_in_training(instances)
        name = discovery.name_of("method", type(self.method))
        with plugin_code(f"{name} failed to score"):
            try:
                seed = self.training.seed
                return next(score_matrices(self.method, instances, labels or self.labels, seed))
            except Unsupported as reason:
                raise InputError(f"{name} cannot score this: {reason}") from None

    def _as_in_training(self, instances: Instances) -> Instances:
        """Features that state no space are taken to be of the kind that the model knows."""
        trained, reads = self.training, self.method.reads_views
        view = trained.view if trained.view in instances.views else None
        given = through_view(instances, view, "any")
        if given.dim != trained.dim:
            raise InputError(
                f"the features have {given.dim:,} values, but the model was trained on "
                f"{trained.dim:,}"
            )
        if given.space and trained.space and given.space != trained.space:
            raise InputError(
                f"the features are from {given.space}, and the model's from {trained.space}"
            )
        if trained.axis == "regions":
            if given.steps != trained.steps:
                raise InputError(
                    f"the model was trained on {trained.steps} regions of each instance, and these "
                    f"features have {given.steps}"
                )
            given.axis, given.grid = trained.axis, trained.grid
        given.space = given.space or trained.space
        if reads == "regions" and trained.regions() and given.regions is None:
            raise InputError(
                "the model reads regions, which these features lack: give pictures, or a dataset "
                "file with regions"
            )
        return through_view(given, None, reads)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write arrays and JSON alone. An existing file is replaced once the new one is whole."""
        name = discovery.name_of("method", type(self.method))
        arrays: dict[str, Array] = {}
        with plugin_code(f"{name} cannot be saved"):
            try:
                state = pack(self.method.state(), arrays)
            except TypeError as error:
                raise TypeError(f"{error}: give it state() and load_state()") from None
        header = _Header(
            method=name,
            parameters=_parameter_texts(self.method, name),
            training=self.training,
            labels=pack(vars(self.labels), arrays),
            state=state,
        )
        write_archive(Path(path), header.model_dump(), arrays)


def load_model(path: str | os.PathLike[str], method: type[Method] | None = None) -> Model:
    """Read a model. Its method is an installed plugin, or the class `method`: never the file's."""
    file = Path(path)
    with open_archive(file, FORMAT, VERSION) as (content, arrays):
        header = _Header.model_validate(content)
        try:
            state, labels = unpack(header.state, arrays), Labels(**unpack(header.labels, arrays))
        except TypeError as error:
            raise ValueError(error) from None
    try:
        cls = method or discovery.find("method", header.method).load(Method)
        plugin: Method = build(cls, header.method, header.parameters)
    except InputError as error:
        raise InputError(f"{file} needs its method installed, as it was saved: {error}") from None
    try:
        with plugin_code(f"{header.method} cannot take the state in {file}"):
            plugin.load_state(state)
    except PluginError as error:
        raise InputError(str(error)) from None
    return Model(plugin, labels, header.training)


def _parameter_texts(method: Method, name: str) -> dict[str, str]:
    """Defaults too, where a spec can say them, so that a new default changes no saved model."""
    cls, texts = type(method), {}
    for key, usual in defaults(cls).items():
        given = getattr(method, key)
        value = given.absolute() if isinstance(given, Path) else given
        text = _pinned(value)
        with suppress(InputError):
            if repr(read_parameter(cls, name, key, text)) == repr(value):
                texts[key] = text
        if key not in texts and repr(given) != repr(usual):
            raise InputError(f"{name} cannot be saved: no spec can give its parameter {key}")
    return texts


def _pinned(value: Any) -> str:
    """A value's text, with every parameter of a method in it written out."""
    if isinstance(value, Method):
        name = discovery.name_of("method", type(value))
        return format_value(join_spec(name, _parameter_texts(value, name)))
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_pinned, value))}]"
    return format_value(value.value if isinstance(value, Enum) else value)
