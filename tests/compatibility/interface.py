"""Describes what zsbench offers to programs, plugins and command lines, as JSON values.

At a release, `python tests/compatibility/interface.py` writes the record that later code must keep.
"""

import dataclasses
import inspect
import json
import pkgutil
import tempfile
from importlib import import_module
from importlib.metadata import distribution
from pathlib import Path

import click
import pydantic

import zsbench
from zsbench.cli import main

RECORDS = Path(__file__).with_name("interfaces")
PUBLIC_MODULES = ["zsbench", "zsbench.training", "zsbench.testing"]


def arguments(function):
    """Each argument as `name`, with `*` before a keyword-only one and `=` before a default."""
    described = []
    for argument in inspect.signature(function).parameters.values():
        plain = argument.replace(annotation=argument.empty)
        described.append(f"*, {plain}" if argument.kind == argument.KEYWORD_ONLY else str(plain))
    return described


def members(cls):
    """The arguments of each public method, and None for each other public attribute."""
    own = (base for base in cls.__mro__ if base.__module__.startswith("zsbench"))
    names = sorted({name for base in own for name in vars(base) if not name.startswith("_")})
    found = {name: getattr(cls, name) for name in names}
    return {
        name: arguments(member) if inspect.isfunction(member) or inspect.ismethod(member) else None
        for name, member in found.items()
    }


def describe(path):
    """What can be called at an import path such as `zsbench:run`, with its methods."""
    found = pkgutil.resolve_name(path)
    if inspect.isfunction(found):
        return {path: arguments(found)}
    if not inspect.isclass(found) or issubclass(found, BaseException):
        return {path: None}
    described = {path: arguments(found)}
    if path.partition(":")[0] in PUBLIC_MODULES:
        described |= {f"{path}.{name}": member for name, member in members(found).items()}
    return described


def entry_points():
    points = distribution("zsbench").entry_points
    return {f"{point.group} {point.name}": point.value for point in points}


def public_paths():
    registered = set(entry_points().values())
    packages = {path.partition(":")[0].partition(".")[0] for path in registered}
    listed = {
        f"{module}:{name}"
        for module in {*PUBLIC_MODULES, *packages}
        for name in getattr(import_module(module), "__all__", [])
    }
    return sorted(registered | listed)


def flags(command=main, path="zsbench"):
    """What each spelling of each flag takes. A positional argument goes by its place."""
    described = {}
    for place, parameter in enumerate(command.params):
        facts = parameter.to_info_dict()
        kept = {key: facts.get(key) for key in ("nargs", "multiple", "is_flag", "required")}
        kept |= {"default": facts["default"], "choices": list(facts["type"].get("choices", []))}
        is_option = isinstance(parameter, click.Option)
        for name in parameter.opts + parameter.secondary_opts if is_option else [f"<{place}>"]:
            described[f"{path} {name}"] = kept
    for name, subcommand in getattr(command, "commands", {}).items():
        described |= flags(subcommand, f"{path} {name}")
    return described


def returned_attributes():
    """The attributes of what the functions return, of which some have no public class."""
    spec = "kitchen:instances=60,labels=8,steps=2,dim=4"
    with tempfile.TemporaryDirectory() as store:
        results = zsbench.run(dataset=spec, method="prior", trials=1, out=store, quiet=True)
        outcome = results.outcomes[0]
        stored = results.stored_run(outcome)
    dataset, model = zsbench.load_dataset(spec), zsbench.fit("prior", spec)
    returned = {
        "results": results,
        "results.manifest": results.manifest,
        "results.manifest.measures[0]": results.manifest.measures[0],
        "results.store": results.store,
        "results.rows[0]": results.rows[0],
        "outcome": outcome,
        "outcome.split": outcome.split,
        "outcome.values[key]": next(iter(outcome.values.values())),
        "stored_run": stored,
        "stored_run.info": stored.info,
        "stored_run.truth": stored.truth,
        "dataset": dataset,
        "dataset.instances": dataset.instances,
        "model": model,
        "model.training": model.training,
    }
    attributes = {name: _attributes(value) for name, value in returned.items()}
    return attributes | {"results.frame": list(results.frame.columns)}


def _attributes(value):
    if isinstance(value, pydantic.BaseModel):
        return sorted(type(value).model_fields)
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
    else:
        names = list(vars(value))
    # An attribute may have become a property, which its users cannot tell from it.
    names += [name for name, own in vars(type(value)).items() if isinstance(own, property)]
    return sorted(name for name in names if not name.startswith("_"))


def record():
    """With a line for each entry, so that a diff shows what a release added."""
    sections = {
        "names": {key: value for path in public_paths() for key, value in describe(path).items()},
        "entry points": entry_points(),
        "flags": flags(),
        "returned": returned_attributes(),
    }
    texts = []
    for title, entries in sections.items():
        lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(v)}" for key, v in entries.items())
        texts.append(f' "{title}": {{\n{lines}\n }}')
    return "{\n" + ",\n".join(texts) + "\n}\n"


if __name__ == "__main__":
    with (RECORDS / f"{zsbench.__version__}.json").open("x") as file:
        file.write(record())
