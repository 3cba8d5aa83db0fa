"""The everyday words that come with the package, and their vectors."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zsbench._utils.errors import Unsupported
from zsbench.core.arrays import Array
from zsbench.core.preprocessing import unit_length
from zsbench.encoders.cache import text_cache
from zsbench.encoders.catalogue import for_a_method
from zsbench.encoders.extract import label_vector
from zsbench.encoders.names import same_space

FOLDER = Path(__file__).parents[1] / "data" / "vocabulary"
_SAMPLED = 144  # Embedding all the words would take a joint model twenty minutes on one core.


class WordVectors(NamedTuple):
    space: str
    """The model, with its commit."""
    prompts: Sequence[str]
    vectors: Array
    """One for each of `everyday_words()`."""


def everyday_words() -> list[str]:
    return list(_uses())


def _uses() -> dict[str, int]:
    with (FOLDER / "words.csv").open(encoding="utf-8", newline="") as file:
        return {row["word"]: int(row["uses"]) for row in csv.DictReader(file)}


def packaged_vectors(space: str) -> WordVectors | None:
    """None unless the package has the words' vectors for that model, at that commit."""
    for file in sorted(FOLDER.glob("*.npz")):
        with np.load(file) as stored:
            if same_space(own := str(stored["space"]), space):
                vectors = unit_length(stored["vectors"].astype(np.float32))
                return WordVectors(own, stored["prompts"].tolist(), vectors)
    return None


def background_words(space: str) -> tuple[Array, Array]:
    """Everyday words in a joint space, against which a label can be measured.

    It gives their unit vectors, and how often WordNet's tagged texts use each as a noun. The
    vectors of the default models come with zsbench. Any other model embeds, once, about 150 of the
    words that it knows. Raises `Unsupported` if that model cannot be loaded.
    """
    uses = _uses()
    if packaged := packaged_vectors(space):
        return packaged.vectors, np.array([*uses.values()])
    with for_a_method(space):
        cache, words = text_cache(space), list(uses)
        prompts = cache.card.default_prompts
        known = cache.recalled(lambda encoder: list(filter(encoder.knows, words)), "known", words)
        sample = known[:: max(1, len(known) // _SAMPLED)]
        tried = {word: label_vector(cache, word, prompts)[0] for word in sample}
    found = {word: vector for word, vector in tried.items() if vector is not None}
    vectors = np.array([*found.values()], np.float32)
    if len(np.unique(vectors, axis=0)) < 2:
        raise Unsupported(f"it needs everyday English words, which {space} cannot tell apart")
    return vectors, np.array([uses[word] for word in found])
