"""Seen labels that give an unseen one away: its plural, another spelling, or a near-synonym."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zsbench._utils.grouping import grouped
from zsbench.core.arrays import Array
from zsbench.core.dataset import Dataset
from zsbench.core.label_words import folded, without_mid
from zsbench.core.preprocessing import unit_length
from zsbench.core.split import Split

_SYNONYMS_ABOVE = 0.9
_FEWEST_DIMENSIONS = 16  # Shorter vectors come that close by chance.
_COSINES_AT_ONCE = 1 << 22
_IRREGULAR = {
    "children": "child", "feet": "foot", "geese": "goose", "knives": "knife", "leaves": "leaf",
    "men": "man", "mice": "mouse", "people": "person", "shelves": "shelf", "teeth": "tooth",
    "wolves": "wolf", "women": "woman",
}  # fmt: skip
_AMERICAN = {
    r"(?<=\w{3})our(?=s?\b)": "or", r"(?<=\w{3}t)re(?=s?\b)": "er", r"\bgrey": "gray",
    r"\baeroplane": "airplane", r"\btyre": "tire", r"\bdoughnut": "donut",
}  # fmt: skip


class Leak(NamedTuple):
    unseen: str
    seen: str
    kind: str


def name_twins(labels: Sequence[str]) -> dict[tuple[int, int], str]:
    """For each pair of labels whose names are forms of one word, both ways round, how they are."""
    labels = list(map(without_mid, labels))
    spellings = list(map(_spelling, labels))
    same = grouped(range(len(labels)), spellings.__getitem__)
    by_spelling = {spellings[places[0]]: places for places in same}
    twins = {(a, b): "spelling" for places in same for a in places for b in places if a != b}
    for place, spelling in enumerate(spellings):
        for plural in _plurals(spelling, folded(labels[place])):
            for other in by_spelling.get(plural, ()):
                twins[place, other] = twins[other, place] = "plural"
    return twins


def gives_away(labels: Sequence[str], seen: Array, unseen: Array) -> Array:
    """A mask of the seen labels whose names are forms of an unseen one's."""
    guilty = [other for one, other in name_twins(labels) if unseen[one] and seen[other]]
    return np.isin(np.arange(len(labels)), guilty)


def find_leaks(dataset: Dataset, splits: Sequence[Split]) -> list[Leak]:
    """The pairs that any of some splits has on opposite sides."""
    seen, unseen = np.array([s.seen for s in splits]), np.array([s.unseen for s in splits])
    vectors = dataset.embeddings[dataset.default_embedding]
    near = _near_pairs(vectors, np.flatnonzero(unseen.any(axis=0)))
    pairs = dict.fromkeys(near, "near-synonym") | name_twins(dataset.labels)
    return [
        Leak(dataset.labels[one], dataset.labels[other], kind)
        for (one, other), kind in sorted(pairs.items())
        if np.any(unseen[:, one] & seen[:, other])
    ]


def _near_pairs(vectors: Array, places: Array) -> list[tuple[int, int]]:
    """The vectors are centred, since in some spaces all of them point much the same way."""
    if vectors.shape[1] < _FEWEST_DIMENSIONS:
        return []
    words = unit_length(vectors - vectors.mean(axis=0))
    pairs = []
    size = max(1, _COSINES_AT_ONCE // len(words))
    for start in range(0, len(places), size):
        some = places[start : start + size]
        pairs += [
            (int(some[i]), int(j)) for i, j in np.argwhere(words[some] @ words.T > _SYNONYMS_ABOVE)
        ]
    return pairs


def _spelling(label: str) -> str:
    """A name in American spelling, with nothing between its words."""
    name = folded(label)
    for british, american in _AMERICAN.items():
        name = re.sub(british, american, name)
    return re.sub(r"[\s-]", "", name)


def _plurals(spelling: str, name: str) -> list[str]:
    last = name.rpartition(" ")[2]
    plurals = [spelling.removesuffix(one) + many for many, one in _IRREGULAR.items() if one == last]
    if re.search("(s|x|z|ch|sh|o)$", spelling):
        plurals.append(f"{spelling}es")
    if spelling.endswith("y"):
        plurals.append(f"{spelling[:-1]}ies")
    if len(spelling) > 1 and not spelling.endswith("s"):
        plurals.append(f"{spelling}s")
    return plurals
