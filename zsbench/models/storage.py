"""The file of a saved model, and what it records of the data that the model was trained on."""

from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from zsbench import __version__
from zsbench._utils.errors import InputError, PluginError, plugin_code
from zsbench._utils.formats import open_archive, pack, unpack, write_archive
from zsbench._utils.overwriting import Format
from zsbench.calibration import Calibration
from zsbench.core.arrays import Array
from zsbench.core.method import Method
from zsbench.core.parameters import defaults
from zsbench.core.task import Labels
from zsbench.models.form import InputForm
from zsbench.registry import discovery
from zsbench.registry.adapters import Regression
from zsbench.registry.parameters import build, read_parameter
from zsbench.registry.plugin_files import load_class, parse_file_spec
from zsbench.registry.specs import format_value, join_spec, old_method, parse_spec

MODEL = Format("zsbench-model", 1)


class Training(InputForm):
    """What a method was trained on."""

    dataset: str
    fingerprint: str
    embedding: str
    seed: int
    label_space: str | None = None
    label_mean: list[float] | None = None
    """What centring took from each label vector."""


class _Header(BaseModel):
    format: str = MODEL.name
    version: int = int(MODEL.version)
    zsbench: str = __version__
    method: str
    parameters: dict[str, str]
    training: Training
    labels: Any
    state: Any
    calibration: Calibration | None = None


def write_model(
    file: Path, method: Method, labels: Labels, training: Training, calibration: Calibration | None
) -> None:
    if isinstance(method, Regression):
        raise InputError(
            f"a model of {type(method.regressor).__name__} cannot be saved: a model file holds "
            "only arrays and JSON, and scikit-learn's objects need a pickle. Pickle the model "
            "yourself, or write a zsbench.Method with state() and load_state()"
        )
    name = discovery.name_of("method", type(method))
    arrays: dict[str, Array] = {}
    with plugin_code(f"{name} cannot be saved"):
        try:
            state = pack(method.state(), arrays)
        except TypeError as error:
            raise TypeError(f"{error}: give it state() and load_state()") from None
    header = _Header(
        method=name,
        parameters=_parameter_texts(method, name),
        training=training,
        labels=pack(vars(labels), arrays),
        state=state,
        calibration=calibration,
    )
    write_archive(file, header.model_dump(), arrays)


def read_model(
    file: Path, method: type[Method] | str | None
) -> tuple[Method, Labels, Training, Calibration | None]:
    """The class is an installed plugin, or `method`: never code from the file."""
    with open_archive(file, MODEL.name, int(MODEL.version)) as (content, arrays):
        header = _Header.model_validate(content)
        try:
            state, labels = unpack(header.state, arrays), Labels(**unpack(header.labels, arrays))
        except TypeError as error:
            raise ValueError(error) from None
    cls = _class_named(method, header.method, file) if isinstance(method, str) else method
    if cls is None and header.method not in {entry.name for entry in discovery.entries("method")}:
        raise InputError(
            f"{file} needs its method installed, and there is no {header.method}. If that is a "
            f"class in a file, name it with --method FILE.py:{header.method}"
        )
    try:
        cls = cls or discovery.find("method", header.method).load(Method)
        plugin: Method = build(cls, header.method, _saved_parameters(header))
    except InputError as error:
        raise InputError(f"{file} needs its method installed, as it was saved: {error}") from None
    try:
        with plugin_code(f"{header.method} cannot take the state in {file}"):
            plugin.load_state(state)
    except PluginError as error:
        raise InputError(str(error)) from error.__cause__
    return plugin, labels, header.training, header.calibration


def _saved_parameters(header: _Header) -> dict[str, str]:
    """A file lists every parameter, so one that it lacks was added after it was saved."""
    spec = join_spec(header.method, header.parameters)
    old = old_method(spec, first_release=False)
    return header.parameters if old == spec else parse_spec(old)[1]


def _class_named(spec: str, saved: str, model: Path) -> type[Method] | None:
    """None for the installed method. The parameters are the model's, whatever the spec says."""
    file, name, _ = parse_file_spec(spec) or (None, spec.partition(":")[0], None)
    cls = load_class(file, name, Method) if file else None
    if saved not in (name, cls and discovery.name_of("method", cls)):
        raise InputError(f"{model} is a model of {saved}, and not of {name}")
    return cls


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
