"""Label vectors from word vectors, a table of attributes or an encoder of text."""

import logging
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from zsbench._utils.errors import InputError, some
from zsbench._utils.lists import grouped
from zsbench.core.arrays import Array
from zsbench.core.dataset import Wording
from zsbench.core.task import folded, plain_words
from zsbench.encoders.base import TextEncoder, warn_of_cuts
from zsbench.encoders.cache import Cache, text_cache
from zsbench.encoders.extract import label_vector
from zsbench.encoders.kinds import SYNTHETIC_SPACE
from zsbench.encoders.names import Spelling, meaning_in, on_hub, spelt_as
from zsbench.importers.io.arrays import SUFFIXES, open_arrays
from zsbench.importers.io.files import suffix
from zsbench.importers.io.frames import FRAME_SUFFIXES, holds_frame
from zsbench.importers.io.names import check_unique, match_labels, natural, quoted
from zsbench.importers.io.table import TableFile
from zsbench.importers.io.words import holds_words, read_words
from zsbench.importers.progress import track

log = logging.getLogger(__name__)

# Names in VOC that WordNet lacks, or whose first sense there is another thing.
_SENSES = {
    "motorbike": "motorcycle",
    "potted plant": "pot_plant",
    "tv monitor": "television_monitor",
}

LABEL_COLUMNS = ("label", "name", "class")

_FILE_SUFFIXES = (".txt", ".vec", ".bin", ".csv", ".tsv", ".zip", *SUFFIXES, *FRAME_SUFFIXES)
_NUMBERBATCH = "/c/en/"


@dataclass(frozen=True)
class Aliases:
    """The user's words and WordNet senses for labels, by folded name."""

    phrases: dict[str, str] = field(default_factory=dict)
    senses: dict[str, str] = field(default_factory=dict)
    descriptions: dict[str, str] = field(default_factory=dict)
    """Unlike phrases, these are only embedded, and never looked up in another file."""

    @classmethod
    def read(
        cls, path: Path | None, pairs: Sequence[str] = (), descriptions: Path | None = None
    ) -> Self:
        """From a table of `label`, `alias` and `wordnet`, and from `LABEL=WORDS` texts."""
        aliases = cls(descriptions=_read_descriptions(descriptions) if descriptions else {})
        if path is not None:
            table = TableFile(path, "label")
            key, sense = table.require("label"), table.find("wordnet")
            alias = table.find("alias") if sense else table.require("alias")
            texts = table.read([alias, sense], filled=[key]).texts
            names = list(map(folded, texts[key]))
            check_unique(names, "labels", path)
            for column, known in ((alias, aliases.phrases), (sense, aliases.senses)):
                cells = zip(names, texts[column], strict=True) if column else ()
                known.update((name, text) for name, text in cells if text)
        typed: dict[str, str] = {}
        for pair in pairs:
            label, _, phrase = pair.rpartition("=")
            if not (label.strip() and phrase.strip()):
                raise InputError(f"write --alias as LABEL=WORDS, not {pair!r}")
            if typed.setdefault(folded(label), phrase.strip()) != phrase.strip():
                raise InputError(f"--alias gives {label!r} two different phrases")
        aliases.phrases.update(typed)
        return aliases

    def embedded(self) -> dict[str, str]:
        """The words that stand for labels in an embedding."""
        return self.phrases | self.descriptions

    def warn_of_strays(self, labels: Sequence[str]) -> None:
        if strays := sorted(
            {*self.phrases, *self.senses, *self.descriptions} - set(map(folded, labels))
        ):
            log.warning("these aliases are for no label: %s", quoted(strays))

    def name(self, label: str) -> str:
        """The name under which to look a label up whole."""
        return self.phrases.get(folded(label), label)

    def phrase(self, label: str) -> str:
        """The label as plain words: `put_egg2plate` is `put egg to plate`."""
        return plain_words(label, self.phrases)

    def sense(self, label: str) -> str:
        """The WordNet noun, or a numbered sense such as `crane.n.05`."""
        phrase = folded(self.phrase(label))
        return self.senses.get(folded(label)) or _SENSES.get(phrase, phrase)


def _read_descriptions(path: Path) -> dict[str, str]:
    """A label whose cell is empty keeps its name."""
    table = TableFile(path, "label")
    key, column = table.require("label"), table.require("description")
    texts = table.read([column], filled=[key]).texts
    names = list(map(folded, texts[key]))
    check_unique(names, "labels", path)
    return {name: text for name, text in zip(names, texts[column], strict=True) if text}


class Embedding(NamedTuple):
    vectors: dict[str, Array]
    """Of the labels that have one."""
    space: str | None
    wording: Wording
    source: str
    """The file, or the encoder at its commit."""

    def matrix(self, labels: Sequence[str]) -> Array:
        return np.stack([self.vectors[label] for label in labels])


def is_encoder(source: str) -> bool:
    return source.endswith(".py") or not Path(source).is_file()


def embed_labels(
    source: str,
    labels: Sequence[str],
    aliases: Aliases,
    prompts: Sequence[str] | None = None,
    in_order: bool = False,
    spaces: Sequence[str | None] = (),
) -> Embedding:
    """Only an encoder takes `prompts`. `in_order` allows a matrix that has no names.

    An encoder that made one of the dataset's `spaces` gives vectors in that space.
    """
    if is_encoder(source):
        cache = _encoder_of_labels(meaning_in(source, spaces))
        embedding = encode_labels(cache, labels, aliases, prompts)
        return embedding._replace(space=spelt_as(embedding.source, spaces))
    path, described = Path(source), Aliases(aliases.embedded())
    vectors: Sequence[Array | None]
    if suffix(path) in SUFFIXES:
        vectors = list(_bare_matrix(path, len(labels), in_order))
    elif not holds_frame(path) and holds_words(path):
        vectors = _from_words(path, labels, described)
    else:
        vectors = _from_table(path, labels, aliases)
    return Embedding(_usable(labels, vectors), None, Wording(aliases=described.phrases), source)


def encode_labels(
    cache: Cache[TextEncoder],
    labels: Sequence[str],
    aliases: Aliases,
    prompts: Sequence[str] | None,
) -> Embedding:
    described, card = Aliases(aliases.embedded()), cache.card
    prompts = list(prompts or card.default_prompts)
    phrases = [described.phrase(label) for label in labels]
    found = [label_vector(cache, phrase, prompts) for phrase in track(phrases, "Embedding labels")]
    warn_of_cuts(card.name, card.most_tokens, [tokens for _, tokens in found], "labels")
    vectors = _usable(labels, [vector for vector, _ in found])
    wording = Wording(prompts=prompts, aliases=described.phrases)
    return Embedding(vectors, card.name, wording, card.name)


def _usable(labels: Sequence[str], vectors: Sequence[Array | None]) -> dict[str, Array]:
    return {
        label: vector.astype(np.float32)
        for label, vector in zip(labels, vectors, strict=True)
        if vector is not None and vector.any()
    }


def warn_of_twins(vectors: dict[str, Array], source: str) -> None:
    """Twins are one label that is spelt in two ways, or two that no method can tell apart."""
    twins = [same for same in grouped(vectors, lambda n: vectors[n].tobytes()) if len(same) > 1]
    if twins:
        listed = some(" = ".join(map(repr, same)) for same in twins)
        log.warning("%s gives these labels the same vector: %s", source, listed)


def _encoder_of_labels(source: str) -> Cache[TextEncoder]:
    may_be_on_hub = on_hub(source) and suffix(Path(source)) not in _FILE_SUFFIXES
    is_named = Spelling.of(source).plugin or source == SYNTHETIC_SPACE
    if not (may_be_on_hub or is_named or Path(source).exists()):
        raise InputError(f"there is no file or folder of label vectors at {source}")
    return text_cache(source)


def _bare_matrix(path: Path, count: int, in_order: bool) -> Array:
    if suffix(path) != ".npy" or not in_order:
        raise InputError(
            f"the rows of {path} cannot be joined to labels by name: give a CSV table with a "
            "`label` column, or a .npy file beside labels that have a column each"
        )
    with open_arrays(path) as arrays:
        matrix = np.asarray(arrays["features"][()], np.float32)
    if matrix.ndim != 2 or len(matrix) != count:
        raise InputError(f"{path} has shape {matrix.shape}, not a row for each of {count} labels")
    log.warning("%s has no names: its rows are taken in the order of the labels' columns", path)
    return matrix


def _from_table(path: Path, labels: Sequence[str], aliases: Aliases) -> list[Array | None]:
    table = TableFile(path, *LABEL_COLUMNS)
    key = table.key_column(*LABEL_COLUMNS)
    columns = sorted(table.numeric_columns(key, table.find("id"), table.find("index")), key=natural)
    rows = table.read(numbers=columns, filled=[key])
    names = rows.texts[key]
    check_unique(names, "labels", path)
    places = find_labels(labels, names, aliases)
    return [rows.numbers[places[i]] if i in places else None for i in range(len(labels))]


def find_labels(labels: Sequence[str], names: Sequence[str], aliases: Aliases) -> dict[int, int]:
    """Labels' positions among another file's names: by their own name, or else by an alias."""
    places = match_labels(labels, names)
    for index, label in enumerate(labels):
        if index not in places and (found := match_labels([aliases.phrase(label)], names)):
            places[index] = found[0]
    return places


def _from_words(path: Path, labels: Sequence[str], aliases: Aliases) -> list[Array | None]:
    wholes = [_whole_forms(aliases.name(label)) for label in labels]
    words = [_words_in(aliases.phrase(label)) for label in labels]
    parts = {part for own in words for word in own for part in (word, *re.split("['-]", word))}
    wanted = {form for forms in wholes for form in forms}
    known = _read_spellings(path, wanted.union(*map(_word_forms, parts)))
    vectors: list[Array | None] = []
    partly = []
    for label, forms, own in zip(labels, wholes, words, strict=True):
        found = [_first(forms, known)]
        if found[0] is None:
            found = [vector for word in own for vector in _word_vectors(word, known)]
        usable = [vector for vector in found if vector is not None]
        vectors.append(np.mean(usable, axis=0) if usable else None)
        if 0 < len(usable) < len(found):
            partly.append(label)
    if partly:
        log.warning(
            "%s lacks a word of %d labels, which take the mean of their other words: %s",
            *(path, len(partly), quoted(partly)),
        )
    return vectors


def _words_in(phrase: str) -> list[str]:
    """A word's marks belong to it, as Hindi's vowel signs do, though `\\w` does not match them."""
    marks = "".join({c for c in phrase if unicodedata.category(c)[0] == "M"}) + "\u200c\u200d"
    letters = rf"(?:[^\W_]|[{marks}])+"
    return re.findall(rf"{letters}(?:['-]{letters})*", phrase.replace("\u2019", "'"))


def _read_spellings(path: Path, words: set[str]) -> dict[str, Array]:
    """A file may compose accents in another way than the labels do, or have Numberbatch's keys."""
    spellings = {
        word: [
            word,
            *(unicodedata.normalize(form, word) for form in ("NFC", "NFD")),
            _NUMBERBATCH + unicodedata.normalize("NFC", word).replace(" ", "_"),
        ]
        for word in words
    }
    known = read_words(path, {form for forms in spellings.values() for form in forms})
    found = {word: _first(forms, known) for word, forms in spellings.items()}
    return {word: vector for word, vector in found.items() if vector is not None}


def _whole_forms(name: str) -> list[str]:
    return [name, name.lower(), name.capitalize()]


def _word_forms(word: str) -> list[str]:
    """Lower case first, since a phrase's first word has a capital by habit."""
    return [word.lower(), word, word.capitalize(), word.upper()]


def _word_vectors(word: str, known: Mapping[str, Array]) -> list[Array | None]:
    whole = _first(_word_forms(word), known)
    if whole is not None:
        return [whole]
    return [_first(_word_forms(part), known) for part in word.removesuffix("'s").split("-")]


def _first(forms: Sequence[str], known: Mapping[str, Array]) -> Array | None:
    return next((known[form] for form in forms if form in known and known[form].any()), None)
