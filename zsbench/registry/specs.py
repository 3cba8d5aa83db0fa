"""The syntax that names a plugin and its parameters: `name` or `name:key=value,key=value`."""

import json
import re
import tomllib
from collections.abc import Container, Mapping
from contextlib import suppress
from functools import singledispatch
from pathlib import Path, PurePath
from typing import Any

from zsbench._utils.errors import InputError
from zsbench._utils.formats import MOST_LEVELS, TooDeep, parse_toml
from zsbench.splits.file import SavedSplits

# A quote opens a string only at the start of a value, so that `file=Bob's.txt` is a bare word.
_TOKEN = re.compile(r"""(?<![^=,\[{\s])(?:"(?:\\.|[^"\\])*"|'[^']*')|.""", re.DOTALL)
_BARE_WORD = re.compile(r"[^\s,=\"'\[\]{}]+")

_FIRST_TAEP = {
    "beta": "30.0",
    "similarity_weight": "0.001",
    "above_dummy": "false",
    "unlabelled_rows": "true",
}
_SIMPLIFIED = {"simplified": "true"}
# The parameters that give what a release ran by default.
_UP_TO_SECOND_RELEASE = {
    "biam": _SIMPLIFIED | {"hidden": "64", "patience": "10"},
    "dualcoop": _SIMPLIFIED,
    "lesa": _SIMPLIFIED | {"hidden": "64", "relevance": "0.001"},
    "ml-decoder": _SIMPLIFIED,
}
_FIRST_RELEASE = _UP_TO_SECOND_RELEASE | dict.fromkeys(("taep", "taep-c", "taep-h"), _FIRST_TAEP)


def parse_spec(spec: str) -> tuple[str, dict[str, str]]:
    """Split a spec into the plugin's name and the text of each parameter."""
    name, _, rest = spec.partition(":")
    texts: dict[str, str] = {}
    for part in _split_at_top_level(rest):
        key, equals, text = (piece.strip() for piece in part.partition("="))
        if not (key and equals and text):
            raise InputError(
                f"cannot read {part!r} in {spec!r}: write parameters as name:key=value,key=value, "
                "and lists as key=[1,2]"
            )
        if key in texts:
            raise InputError(f"{spec!r} gives {key!r} twice")
        texts[key] = text
    return name.strip(), texts


def parse_value(text: str) -> Any:
    """A TOML value, a list that may hold bare words, or a bare word."""
    try:
        return parse_toml(f"value = {text}")["value"]
    except TooDeep as error:
        raise InputError(f"cannot read {text[:40]}...: {error}") from None
    except tomllib.TOMLDecodeError:
        if text.startswith("[") and text.endswith("]"):
            return [parse_value(item) for item in _split_at_top_level(text[1:-1])]
        return text


def format_spec(name: str, parameters: Mapping[str, Any]) -> str:
    return join_spec(name, {key: format_value(value) for key, value in parameters.items()})


def join_spec(name: str, texts: Mapping[str, str]) -> str:
    """The reverse of `parse_spec`."""
    listed = ",".join(f"{key}={text}" for key, text in texts.items())
    return f"{name}:{listed}" if listed else name


@singledispatch
def format_value(value: Any) -> str:
    """The text that `parse_value` reads back; an arbitrary object shows as its type."""
    if isinstance(value, str | PurePath):
        text = str(value)
        bare = _BARE_WORD.fullmatch(text) and parse_value(text) == text
        return text if bare else json.dumps(text, ensure_ascii=False)
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple):
        return f"[{','.join(map(format_value, value))}]"
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{k}={format_value(v)}" for k, v in value.items()) + "}"
    if isinstance(value, int | float) or getattr(value, "ndim", None) == 0:
        return str(value)
    return f"<{type(value).__name__}>"


def _split_at_top_level(text: str) -> list[str]:
    parts = [""]
    depth = 0
    for token in _TOKEN.findall(text):
        if token in ("[", "{"):
            depth += 1
            if depth > MOST_LEVELS:
                raise InputError(f"cannot read {text[:40]}...: {TooDeep()}")
        elif token in ("]", "}"):
            depth -= 1
        if token == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += token
    if depth:
        raise InputError(f"unbalanced brackets in {text!r}")
    return [part.strip() for part in parts if part.strip()]


def is_first_release(defaults_of: Any) -> bool:
    """Files of 0.2.0 name under this key the release whose defaults their methods had."""
    if defaults_of not in ("0.1.0", "0.2.0"):
        raise InputError(f"defaults_of must be 0.1.0 or 0.2.0, not {defaults_of!r}")
    return bool(defaults_of == "0.1.0")


def old_method(spec: str, first_release: bool, searched: Container[str] = ()) -> str:
    """With the defaults of 0.1.0 or 0.2.0, inside wrappers too. `searched` parameters stay free."""
    with suppress(InputError):  # That of a file or of a Python object stays as it is.
        name, given = parse_spec(spec)
        then = (_FIRST_RELEASE if first_release else _UP_TO_SECOND_RELEASE).get(name, {})
        texts = given | {k: text for k, text in then.items() if not (k in given or k in searched)}
        for key in given.keys() & {"method", "methods"}:
            inner = parse_value(given[key])
            specs = [str(own) for own in (inner if isinstance(inner, list) else [inner])]
            if (old := [old_method(own, first_release) for own in specs]) != specs:
                texts[key] = format_value(old if isinstance(inner, list) else old[0])
        if texts != given:
            return join_spec(name, texts)
    return spec


def old_protocol(spec: str, folder: Path) -> str:
    """Up to 0.2.0, a drawn split could part a label from its plural."""
    if spec.partition(":")[0].strip() not in ("ifs", "lfs") or SavedSplits.holds(folder / spec):
        return spec
    name, texts = parse_spec(spec)
    return join_spec(name, texts | {"leaks": texts.get("leaks", "keep")})
