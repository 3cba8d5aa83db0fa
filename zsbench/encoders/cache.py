"""What a model has made before, which can be read without loading the model or its libraries."""

import hashlib
import io
import json
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from pydantic import BaseModel

from zsbench._utils.escaping import readable
from zsbench._utils.files import atomic_path, cache_folder, write_text
from zsbench._utils.hashing import digest
from zsbench.core.arrays import Array
from zsbench.core.dataset import Signature
from zsbench.core.task import Precision
from zsbench.encoders import catalogue
from zsbench.encoders.base import PictureEncoder, Side, TextEncoder
from zsbench.encoders.hub import model_identity, weights_identity
from zsbench.encoders.kinds import SYNTHETIC_SPACE
from zsbench.encoders.names import Spelling

S = TypeVar("S", bound=Side)

_CHECKSUM_BYTES = 32
_VERSION = 5
"""Raise it when the same network would give other vectors, so that none are reused."""


class Card(BaseModel):
    """What a loaded model says of itself."""

    name: str
    weights: str | None
    signature: Signature | None
    centre_crop: bool = False
    most_tokens: int = 0
    default_prompts: Sequence[str] = ()

    @classmethod
    def of(cls, encoder: Side) -> "Card":
        signature = encoder.signature()
        weights = None if signature else weights_identity(encoder.name)
        stated = {key: getattr(encoder, key) for key in cls.model_fields if hasattr(encoder, key)}
        return cls.model_validate(stated | {"weights": weights, "signature": signature})


class Cache(Generic[S]):
    """One side of a model, under some settings. It is loaded when `encoder` is first used.

    A model of transformers is known by its commit, or by the content of its folder. A plugin may
    read anything, so it is always loaded, and gives its own fingerprint.
    """

    def __init__(self, name: str, load: Callable[[str], S], *settings: object) -> None:
        self._name, self._load = catalogue.pinned(name), load
        if Spelling.of(self._name).plugin or name == SYNTHETIC_SPACE:
            code = self.encoder.fingerprint()
        else:
            code = version("transformers").partition(".")[0]
        key = digest(_VERSION, model_identity(self._name) or self._name, code, settings)
        self.folder = cache_folder("features") / key[:16]

    @cached_property
    def encoder(self) -> S:
        return self._load(self._name)

    @cached_property
    def card(self) -> Card:
        def describe(encoder: S) -> dict[str, Any]:
            write_text(self.folder / "model.txt", readable(encoder.name) + "\n")
            return Card.of(encoder).model_dump()

        return Card(**self.recalled(describe, "card", self._name))

    def recalled(self, ask: Callable[[S], Any], *key: object) -> Any:
        """A JSON value, which the model is asked for only once."""
        path = self.path(".fact", *key)
        if not (entry := read_entry(path)):
            write_entry(path, entry := Entry(np.empty(0), ask(self.encoder)))
        return entry.note

    def path(self, ending: str, *key: object) -> Path:
        return self.folder / f"{digest(*key)[:32]}{ending}"


def picture_cache(
    name: str, precision: Precision = "float32", own_processor: bool = True
) -> Cache[PictureEncoder]:
    catalogue.require_picture_libraries()
    load = partial(catalogue.load_picture_encoder, precision=precision, own_processor=own_processor)
    return Cache(name, load, "pictures", precision, own_processor)


def text_cache(
    name: str, precision: Precision = "float32", own_settings: bool = True
) -> Cache[TextEncoder]:
    load = partial(catalogue.load_text_encoder, precision=precision, own_settings=own_settings)
    return Cache(name, load, "texts", precision, own_settings)


class Entry(NamedTuple):
    vectors: Array
    note: Any = None
    """A JSON value."""


def write_entry(path: Path, entry: Entry) -> None:
    """A .npy file, and after it the note and a checksum, which NumPy does not read."""
    content = io.BytesIO()
    np.save(content, entry.vectors)
    content.write(json.dumps(entry.note).encode())
    with atomic_path(path) as temporary:
        temporary.write_bytes(content.getvalue() + _checksum(path, content.getvalue()))


def read_entry(path: Path) -> Entry | None:
    """For one thread only: NumPy parses headers with `ast`, which can race in Python 3.11."""
    if not (intact := intact_bytes(path)):
        return None
    content = io.BytesIO(intact)
    return Entry(np.load(content), json.loads(content.read()))


def intact_bytes(path: Path) -> bytes | None:
    """None for an entry that is missing or damaged, and so must be made again."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    content, checksum = stored[:-_CHECKSUM_BYTES], stored[-_CHECKSUM_BYTES:]
    return content if checksum == _checksum(path, content) else None


def _checksum(path: Path, content: bytes) -> bytes:
    """It covers the entry's key too, so that no other entry can stand in its place."""
    return hashlib.sha256(f"{path.parent.name}/{path.name}".encode() + content).digest()
