"""Whether another process can import a class, and a digest for a script's, which it cannot."""

import hashlib
import io
import sys
from functools import reduce
from typing import Any

from zsbench._utils.errors import PLUGIN_FAULTS
from zsbench._utils.imports import locate, location_of
from zsbench.registry.file_specs import file_of
from zsbench.registry.surroundings import own_path

_BOOKKEEPING = ("_abc_impl", "__abstractmethods__", "__dict__", "__slotnames__", "__weakref__")


def is_importable(thing: Any) -> bool:
    """Whether a class's or a function's name leads to it here, and would in a new process."""
    module = sys.modules.get(thing.__module__)
    named = reduce(lambda at, name: getattr(at, name, None), thing.__qualname__.split("."), module)
    return named is thing and is_importable_module(thing.__module__)


def is_importable_module(name: str) -> bool:
    top = name.partition(".")[0]
    if top == "__main__":
        return False
    if file_of(name) or top == "zsbench" or top in sys.stdlib_module_names:
        return True
    place = location_of(getattr(sys.modules.get(top), "__spec__", None))
    return place is not None and place == locate(top, sys.path + own_path())


def script_digest(cls: type) -> str:
    """Covers a class's code and the script's variables that it uses, as they are now."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            if not isinstance(value, type) or value.__module__ != "__main__":
                return super().reducer_override(value)
            # cloudpickle would give the class a random id.
            members = {k: v for k, v in vars(value).items() if k not in _BOOKKEEPING}
            return list, ((value.__qualname__, value.__bases__),), members

    try:
        Pickler(written := io.BytesIO()).dump(cls)
    except PLUGIN_FAULTS as error:
        raise TypeError(f"{cls.__name__} cannot be pickled") from error
    return hashlib.sha256(written.getbuffer()).hexdigest()
