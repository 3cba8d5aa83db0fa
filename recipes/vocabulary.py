"""Makes the everyday words in zsbench/data/vocabulary, and their vectors.

    python recipes/vocabulary.py RECOGNIZE_ANYTHING WORDNET [MODEL...]

The first is a checkout of github.com/xinyu1205/recognize-anything at 7cb804a8, and the second is
the folder of WordNet 3.0. A word is kept if it is on both of that project's lists of tags, and
WordNet says that it names a thing. Each model's vectors are then written beside the words.
"""

import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from zsbench.encoders.cache import text_cache
from zsbench.encoders.extract import label_vector
from zsbench.encoders.names import short_name
from zsbench.encoders.vocabulary import FOLDER

LISTS = ("ram/data/ram_tag_list.txt", "ram/data/tag2text_ori_tag_list.txt")
# WordNet's numbers for animals, artifacts, foods, natural objects, phenomena and plants.
THINGS, PEOPLE = {5, 6, 13, 17, 19, 20}, 18
# Most words for people name a job or a role, which a picture does not show.
ADDED = """person man woman child baby boy girl crowd face hand bear book city field forest garden
park sand street sunset television text water wood"""
# These pass the rule, but a picture cannot be said to have them.
DROPPED = """accessory archive attraction bomb climber commuter continent corner craft death
depression diet electricity energy facility feed fixture formation gig heat ingredient kit landing
load loop mine miniature motif opening photo picture product queen release snapshot staple structure
surface system topping universe video wash weather wind world"""


def counted_uses(wordnet: Path) -> dict[str, Counter[str]]:
    """How often WordNet's tagged texts use each word as a thing, another noun, or no noun."""
    uses: dict[str, Counter[str]] = defaultdict(Counter)
    for line in (wordnet / "cntlist.rev").read_text().splitlines():
        key, _, count = line.split()
        word, part_of_speech, kind, *_ = key.replace("%", ":").split(":")
        use = "other" if part_of_speech != "1" else "thing" if int(kind) in THINGS else "noun"
        uses[word.replace("_", " ")][use] += int(count)
    return uses


def words_for_things(tags: set[str], wordnet: Path, uses: dict[str, Counter[str]]) -> set[str]:
    """Those whose first sense is a thing, or that mean one in a quarter of their counted uses."""
    nouns = [line.split() for line in (wordnet / "data.noun").read_text().splitlines()]
    kinds = {fields[0]: int(fields[1]) for fields in nouns if fields[2:3] == ["n"]}
    index = [line.split() for line in (wordnet / "index.noun").read_text().splitlines()]
    first = {f[0].replace("_", " "): kinds[f[-int(f[2])]] for f in index if f[1:2] == ["n"]}

    def is_thing(word: str) -> bool:
        if word not in first or first[word] == PEOPLE:
            return False
        counts = uses[word]
        if first[word] in THINGS:
            return 4 * counts["other"] <= 3 * counts.total()
        return 4 * counts["thing"] >= counts.total() > 0

    return set(filter(is_thing, tags))


def main(checkout: str, wordnet: str, *models: str) -> None:
    one, other = (set(Path(checkout, name).read_text().splitlines()) for name in LISTS)
    uses = counted_uses(Path(wordnet))
    kept = words_for_things(one & other, Path(wordnet), uses)
    words = sorted(kept - set(DROPPED.split()) | set(ADDED.split()))
    lines = (f"{word},{uses[word]['thing'] + uses[word]['noun']}\n" for word in words)
    (FOLDER / "words.csv").write_text("word,uses\n" + "".join(lines))
    for model in models:
        cache = text_cache(model)
        prompts = cache.card.default_prompts
        vectors = np.array([label_vector(cache, word, prompts)[0] for word in words], np.float16)
        file = FOLDER / f"{short_name(model)}.npz"
        np.savez(file, space=cache.card.name, prompts=prompts, vectors=vectors)


if __name__ == "__main__":
    main(*sys.argv[1:])
