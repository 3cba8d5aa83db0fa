"""`kitchen`: synthetic videos of cooking, for trying things out with no download.

Users' baselines rest on these exact values, so the generator must not change. It draws from
numpy's RandomState, whose stream is frozen, and rounds its results, so that the last bits of a
matrix product cannot differ between machines.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from zsbench._utils.hashing import derive_seed
from zsbench.core.arrays import PRESENT, Array
from zsbench.core.dataset import Dataset, DatasetSource

# The two verbs of a pair are one motion, played forwards and backwards.
MOTIONS = (
    ("take", "put"),
    ("cut",),
    ("wash",),
    ("wrap", "unwrap"),
    ("fry",),
    ("weigh",),
    ("cover", "uncover"),
    ("mash",),
)
FOODS = (
    *("apple", "carrot", "bread", "cheese"),
    *("pear", "onion", "bagel", "butter"),
    *("plum", "leek", "waffle", "curd"),
)
FOOD_KINDS = 4  # Fruit, vegetables, baked goods and dairy take turns in FOODS.

_CONCEPT_SIZE = 6
_WORD_SIZE = 32
_COOKS = 40
_MOST_ACTIONS = 4
_COOCCURRENCE_SAMPLE = 4000


class Action(NamedTuple):
    name: str
    motion: int
    food: int
    direction: int
    """+1 or -1 for a verb that has a reverse, and 0 for one that has none."""


@dataclass
class Kitchen(DatasetSource):
    """Synthetic video-like sequences with verb-object labels.

    It is for trying things out and for tests, and a score on it says little about real data. The
    generated data stays the same from release to release. With `steps=1`, each instance is a single
    vector.

    A clip shows one to four actions of cooking, one after another, such as "cut carrot". Clips
    follow recipes, so some actions tend to occur together. Features and label vectors are noisy
    views of the same hidden verbs and foods, so transfer to unseen labels is possible but far from
    perfect. Each of the pairs take/put, wrap/unwrap and cover/uncover is one motion played forwards
    and backwards, so only the order of the steps tells its two verbs apart.

    The groups are 40 cooks, 10 of whom are in the test partition. The similarities are a
    `hierarchy` of foods, and a `cooccurrence` counted on an independent sample.
    """

    instances: Annotated[int, Field(ge=10)] = 2000
    labels: Annotated[int, Field(ge=4)] = 48
    steps: Annotated[int, Field(ge=1)] = 16
    dim: Annotated[int, Field(ge=2)] = 64
    seed: int = 0

    def load(self) -> Dataset:
        actions = _actions(self.labels)
        concepts = _concepts(actions, self._random("concepts"))
        recipes = Recipes(actions, self._random("recipes"))
        scripts = recipes.scripts(self.instances, self._random("scripts"))
        cooks = np.arange(self.instances) % _COOKS
        features, lengths = self._film(actions, concepts, scripts, cooks)
        digits = max(6, len(str(self.instances)))
        return Dataset(
            features=features,
            lengths=lengths,
            targets=_targets(scripts, self.labels),
            labels=[action.name for action in actions],
            ids=[f"clip{number:0{digits}}" for number in range(self.instances)],
            groups=[f"cook{cook:02}" for cook in cooks],
            partition=np.where(cooks % 4 == 3, "test", "train"),
            embeddings={"words": _word_vectors(actions, concepts, self._random("words"))},
            similarities={
                "hierarchy": _hierarchy(actions),
                "cooccurrence": _cooccurrence_elsewhere(self.labels, self.seed).copy(),
            },
            name="kitchen",
            description="Synthetic sequences of cooking actions",
            synthetic=True,
        )

    def _random(self, purpose: str) -> np.random.RandomState:
        return _random(self.seed, purpose)

    def _film(
        self, actions: list[Action], concepts: Array, scripts: list[list[int]], cooks: Array
    ) -> tuple[Array, Array]:
        """Each action fills an episode, through which a reversible one sweeps its pose."""
        random = self._random("film")
        camera = random.randn(concepts.shape[1], self.dim) / math.sqrt(concepts.shape[1])
        motions, foods = np.array([(action.motion, action.food) for action in actions]).T
        # What no word can predict. Reverses share it, so that only their order differs.
        _, scenes = np.unique(motions * (foods.max() + 1) + foods, return_inverse=True)
        looks = concepts @ camera + 0.6 * random.randn(len(actions), self.dim)[scenes]
        poses = random.randn(self.dim) + 0.5 * random.randn(motions.max() + 1, self.dim)
        rooms = 0.4 * random.randn(_COOKS, self.dim)
        # Fixed for any `dim`, so that more features do not make the task trivial.
        noise = 0.3 * math.sqrt(self.dim)

        features = np.zeros((self.instances, self.steps, self.dim), np.float16)
        lengths = random.randint(math.ceil(0.75 * self.steps), self.steps + 1, self.instances)
        for row, (script, length) in enumerate(zip(scripts, lengths, strict=True)):
            frames = rooms[cooks[row]] + noise * random.randn(length, self.dim)
            for place, label in enumerate(script):
                start = place * length // len(script)
                stop = max(start + 1, (place + 1) * length // len(script))
                sweep = np.linspace(-1, 1, stop - start) * (stop - start > 1)
                pose = actions[label].direction * poses[motions[label]]
                frames[start:stop] += looks[label] + np.outer(sweep, pose)
            features[row, :length] = frames
        return (features[:, 0] if self.steps == 1 else features), lengths


class Recipes:
    """Sets of scenes (a motion and a food) that tend to be filmed together."""

    def __init__(self, actions: list[Action], random: np.random.RandomState) -> None:
        scenes: dict[tuple[int, int], list[int]] = {}
        for label, action in enumerate(actions):
            scenes.setdefault((action.motion, action.food), []).append(label)
        self.scenes = list(scenes.values())
        kinds = np.array([food % FOOD_KINDS for _, food in scenes])
        self.recipes = []
        for scene in range(len(scenes)):
            odds = np.where(kinds == kinds[scene], 4.0, 1.0)
            others = random.choice(len(scenes), min(4, len(scenes)), False, odds / odds.sum())
            self.recipes.append([scene, *(other for other in others if other != scene)])
        popularity = np.exp(0.5 * random.randn(len(scenes)))
        self.popularity = popularity / popularity.sum()

    def scripts(self, count: int, random: np.random.RandomState) -> list[list[int]]:
        """The labels of some clips, in the order in which they happen."""
        scripts = []
        most = min(_MOST_ACTIONS, max(1, len(self.scenes) // 4))
        for recipe in random.choice(len(self.recipes), count, p=self.popularity):
            scenes = random.permutation(self.recipes[recipe])[: random.randint(1, most + 1)]
            if random.rand() < 0.3:
                scenes[-1] = random.randint(len(self.scenes))
            # A coin chooses between reverses, so that co-occurrence cannot tell them apart.
            choices = [self.scenes[scene] for scene in dict.fromkeys(scenes.tolist())]
            scripts.append([labels[random.randint(len(labels))] for labels in choices])
        return scripts


def _random(seed: int, purpose: str) -> np.random.RandomState:
    return np.random.RandomState(derive_seed("kitchen", seed, purpose))


@lru_cache(maxsize=4)  # It takes most of the time of loading a small kitchen.
def _cooccurrence_elsewhere(labels: int, seed: int) -> Array:
    """Counting on the dataset's own annotations would leak the unseen labels."""
    recipes = Recipes(_actions(labels), _random(seed, "recipes"))
    others = recipes.scripts(_COOCCURRENCE_SAMPLE, _random(seed, "cooccurrence"))
    return _cooccurrence(_targets(others, labels))


def _actions(count: int) -> list[Action]:
    """Diagonals of the grid of motions and foods, so that every word recurs in several labels."""
    side = math.ceil(math.sqrt(count))
    actions = []
    for diagonal in range(side):
        for motion in range(side):
            food = (motion + diagonal) % side
            verbs = MOTIONS[motion % len(MOTIONS)]
            noun = _numbered(FOODS[food % len(FOODS)], food // len(FOODS))
            for verb, direction in zip(verbs, (1, -1) if len(verbs) == 2 else (0,), strict=True):
                name = f"{_numbered(verb, motion // len(MOTIONS))} {noun}"
                actions.append(Action(name, motion, food, direction))
    return actions[:count]


def _numbered(word: str, lap: int) -> str:
    return f"{word}{lap + 1}" if lap else word


def _concepts(actions: list[Action], random: np.random.RandomState) -> Array:
    """What words and pictures have in common: a vector for the motion beside one for the food."""
    motions, foods = np.array([(action.motion, action.food) for action in actions]).T
    of_motion = random.randn(motions.max() + 1, _CONCEPT_SIZE)
    of_kind = random.randn(FOOD_KINDS, _CONCEPT_SIZE)
    of_food = random.randn(foods.max() + 1, _CONCEPT_SIZE)
    return np.hstack([of_motion[motions], 0.7 * (of_kind[foods % FOOD_KINDS] + of_food[foods])])


def _word_vectors(actions: list[Action], concepts: Array, random: np.random.RandomState) -> Array:
    directions = np.array([[1.5 * action.direction] for action in actions])
    meanings = np.hstack([concepts, directions])
    vectors = meanings @ random.randn(meanings.shape[1], _WORD_SIZE) / math.sqrt(meanings.shape[1])
    vectors += 0.4 * random.randn(*vectors.shape) + 0.5 * random.randn(_WORD_SIZE)
    return vectors.astype(np.float16)


def _targets(scripts: list[list[int]], labels: int) -> Array:
    targets = np.zeros((len(scripts), labels), np.int8)
    for row, script in enumerate(scripts):
        targets[row, script] = PRESENT
    return targets


def _hierarchy(actions: list[Action]) -> Array:
    """1 / (path length + 1) in the tree of root, kind of food, food and action."""
    foods = np.array([action.food for action in actions])
    ancestors = (np.arange(len(actions)), foods, foods % FOOD_KINDS)
    return 1 / (1 + 2 * np.sum([level[:, None] != level for level in ancestors], axis=0))


def _cooccurrence(targets: Array) -> Array:
    """Clips with both labels over the sum of the clips with each."""
    both = targets.T.astype(np.float64) @ targets
    each = np.diag(both)
    return both / np.maximum(each[:, None] + each, 1)
