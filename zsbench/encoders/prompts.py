"""Label vectors from an encoder of text, through prompts."""

import logging
from collections.abc import Sequence

from zsbench._utils.errors import InputError
from zsbench.core.arrays import Array
from zsbench.core.preprocessing import unit_length
from zsbench.encoders.encoder import TextEncoder

log = logging.getLogger(__name__)

PICTURE_PROMPTS = (
    "a photo of a {}.",
    "a photo with a {} in it.",
    "there is a {} in the scene.",
    "a close-up photo of a {}.",
    "a small {} in the background.",
)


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


def label_vector(encoder: TextEncoder, phrase: str, prompts: Sequence[str]) -> Array | None:
    """The mean of the prompts' unit vectors, or None if the encoder knows none of the words.

    A label is a batch of its own, so that no vector depends on the others, even in its last digit.
    """
    if not encoder.knows(phrase):
        return None
    vectors = encoder.encode_texts(filled(prompts, phrase))
    return vectors[0] if len(vectors) == 1 else unit_length(vectors.mean(axis=0))


def warn_of_cuts(encoder: TextEncoder, lengths: Sequence[int], what: str) -> None:
    if cut := sum(length > encoder.most_tokens for length in lengths):
        log.warning(
            "%s of the %s %s were cut at %d tokens, which is all that %s reads",
            *(f"{cut:,}", f"{len(lengths):,}", what, encoder.most_tokens, encoder.name),
        )
