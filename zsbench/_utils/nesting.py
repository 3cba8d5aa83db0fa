"""Refuses JSON and TOML that is nested so deeply that reading it would exhaust the stack."""

from collections.abc import Callable
from typing import Any

MOST_LEVELS = 64


class TooDeep(ValueError):
    def __init__(self) -> None:
        super().__init__(f"it is nested more than {MOST_LEVELS} levels deep, which is the limit")


def parse_shallow(parse: Callable[..., Any], source: Any, **options: Any) -> Any:
    """What a parser such as `json.loads` gives, or else `TooDeep`."""
    try:
        parsed = parse(source, **options)
    except RecursionError:
        raise TooDeep from None
    level = [parsed] if isinstance(parsed, dict | list) else []
    for _ in range(MOST_LEVELS):
        members = (outer.values() if isinstance(outer, dict) else outer for outer in level)
        level = [inner for own in members for inner in own if type(inner) in (dict, list)]
        if not level:
            return parsed
    raise TooDeep
