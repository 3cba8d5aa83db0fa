"""The two sides of a loaded model, and label vectors from one through prompts."""

import logging
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from zsbench._utils.errors import InputError
from zsbench._utils.escaping import readable
from zsbench.core.arrays import Array
from zsbench.core.dataset import Signature

if TYPE_CHECKING:
    from PIL.Image import Image
    from torch import Tensor

Prepared = Any
"""One picture, in the form that its encoder takes."""
Span = tuple[int, int]
"""Where a part of a text starts and stops, in characters."""

log = logging.getLogger(__name__)

PICTURE_PROMPTS = (
    "a photo of a {}.",
    "a photo with a {} in it.",
    "there is a {} in the scene.",
    "a close-up photo of a {}.",
    "a small {} in the background.",
)

# Windows are planned this full, since their ends then move to where a sentence or a word ends.
_FILL = 0.85
_SLACK = 0.15
_ENDS = (re.compile(r"[.!?]['\")]*\s+|[。\uff01\uff1f]|\n\s*\n"), re.compile(r"\s+"))


class BrokenFile(InputError):
    """A picture or a video that cannot be decoded."""

    @classmethod
    def because(cls, path: Path | str, error: Exception) -> "BrokenFile":
        return cls(readable(f"{path} ({getattr(error, 'strerror', None) or error})"))


class Encoded(NamedTuple):
    whole: Array
    """(n, d)."""
    regions: Array | None = None
    """(n, regions, d), in row order."""


class Side(ABC):
    """A loaded model's side for pictures or for texts. Its `name` is the space of its vectors."""

    name: str
    device: str = "cpu"

    def fingerprint(self) -> str:
        """What its vectors depend on beside its commit or its folder, for their cache."""
        return ""

    def signature(self) -> Signature | None:
        """What it makes of a fixed input, if it has no files of weights to be known by."""
        return None


class PictureEncoder(Side):
    """Reads pictures, and so the frames of videos."""

    centre_crop = False
    thread_safe = True
    """Whether several threads may be in `encode_pictures` at once."""

    @abstractmethod
    def prepare(self, picture: "Image") -> Prepared:
        """Resize and scale. Several threads may call this while the network runs."""

    @abstractmethod
    def encode_pictures(self, pictures: Sequence[Prepared], grid: int | None = None) -> Encoded:
        """A vector for each picture and, from the same pass, for its grid x grid regions."""

    @abstractmethod
    def region_span(self, grid: int) -> float:
        """A region's share of the picture's width. Raises `InputError` if there can be none."""


class TextEncoder(Side):
    """Reads texts, and so the names of labels."""

    most_tokens: int
    """The length of the longest input."""
    default_prompts: Sequence[str] = ("{}",)

    @abstractmethod
    def encode_texts(self, texts: Sequence[str]) -> Array:
        """(n, d) unit vectors, from one batch. A text is cut at `most_tokens`."""

    @abstractmethod
    def token_vectors(self, text: str) -> "Tensor":
        """The (tokens, width) input vectors of a text's words, from which a context can start."""

    @abstractmethod
    def encode_after(self, context: "Tensor", texts: Sequence[str]) -> "Tensor":
        """(n, d) unit vectors of texts that follow (tokens, width) input vectors.

        The gradient reaches `context`, and never the encoder's weights.
        """

    @abstractmethod
    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        """Each text's length before it is cut."""

    def knows(self, text: str) -> bool:
        """Whether any part of a text is in the vocabulary."""
        return True


def checked_prompts(prompts: Sequence[str]) -> list[str] | None:
    """None, if there are none, leaves the choice to the encoder."""
    for prompt in prompts:
        if "{}" not in prompt:
            raise InputError(
                f"the prompt {prompt!r} has no {{}} for the label's words, as "
                f"{PICTURE_PROMPTS[0]!r} has"
            )
    return list(dict.fromkeys(prompts)) or None


def filled(prompts: Sequence[str], phrase: str) -> list[str]:
    return [prompt.replace("{}", phrase) for prompt in prompts]


def text_windows(encoder: TextEncoder, text: str, tokens: int) -> dict[Span, int]:
    """Parts of like lengths that the encoder reads whole and that cover a text, with their tokens.

    A text that fits is its own only window.
    """
    if tokens <= encoder.most_tokens or len(text) < 2:
        return {(0, len(text)): tokens}
    count = min(math.ceil(tokens / (_FILL * encoder.most_tokens)), len(text))
    size = len(text) / count
    cuts = [_nearest_end(text, round(n * size), int(_SLACK * size)) for n in range(1, count)]
    spans = list(pairwise([0, *cuts, len(text)]))
    counts = encoder.count_tokens([text[start:stop] for start, stop in spans])
    return {
        (start + first, start + last): own
        for (start, stop), length in zip(spans, counts, strict=True)
        if text[start:stop].strip()
        for (first, last), own in text_windows(encoder, text[start:stop], length).items()
    } or {(0, len(text)): tokens}


def _nearest_end(text: str, place: int, slack: int) -> int:
    """Of a sentence, or else of a word. Some scripts have no spaces, and are cut anywhere."""
    for pattern in _ENDS:
        if ends := [own.end() for own in pattern.finditer(text, place - slack, place + slack)]:
            return min(ends, key=lambda end: abs(end - place))
    return place


def warn_of_cuts(name: str, most_tokens: int, lengths: Sequence[int], what: str) -> None:
    if cut := sum(length > most_tokens for length in lengths):
        log.warning(
            "%s of the %s %s were cut at %d tokens, which is all that %s reads",
            *(f"{cut:,}", f"{len(lengths):,}", what, most_tokens, name),
        )
