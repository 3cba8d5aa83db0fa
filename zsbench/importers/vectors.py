"""Label vectors from word vectors, a table of attributes or a sentence encoder."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from zsbench._utils.errors import InputError, require_extra
from zsbench.core.arrays import Array
from zsbench.encoders.kinds import DEFAULT_ENCODER, lasting_name
from zsbench.importers.aliases import Aliases
from zsbench.importers.readers.containers import SUFFIXES, open_arrays
from zsbench.importers.readers.files import suffix
from zsbench.importers.readers.names import check_unique, match_labels, natural, quoted
from zsbench.importers.readers.table import TableFile
from zsbench.importers.readers.words import holds_words, read_words

log = logging.getLogger(__name__)

LABEL_COLUMNS = ("label", "name", "class")

_FILE_SUFFIXES = (".txt", ".vec", ".bin", ".csv", ".tsv", ".zip", *SUFFIXES)
_WORD = re.compile(r"[^\W_]+(?:['-][^\W_]+)*")


def named_sources(specs: Sequence[str]) -> dict[str, str]:
    """Each `[NAME=]SOURCE` by the name that its embedding will have. The first is the default."""
    sources: dict[str, str] = {}
    for spec in specs or [DEFAULT_ENCODER]:
        given = None if Path(spec).exists() else re.fullmatch(r"([\w.-]+)=(.+)", spec)
        source = given[2] if given else spec
        name = given[1] if given else Path(source).name.lower().partition(".")[0] or "words"
        name = "minilm" if source == DEFAULT_ENCODER and not given else name
        if name in sources:
            raise InputError(f"two embeddings are named {name!r}: write them as NAME=SOURCE")
        sources[name] = lasting_name(source)
    return sources


def label_vectors(
    source: str, labels: Sequence[str], aliases: Aliases, in_order: bool = False
) -> dict[str, Array]:
    """The vectors of the labels that have one. `in_order` allows a matrix that has no names."""
    path = Path(source)
    vectors: Sequence[Array | None]
    if not path.is_file():
        if not path.is_dir() and not _may_be_on_the_hub(source):
            raise InputError(f"there is no file or folder of label vectors at {source}")
        require_extra("extract", "a sentence encoder", "transformers")
        from zsbench.encoders.sentences import encode

        vectors = encode(source, [aliases.phrase(label) for label in labels])
    elif suffix(path) in SUFFIXES:
        vectors = list(_bare_matrix(path, len(labels), in_order))
    elif holds_words(path):
        vectors = _from_words(path, labels, aliases)
    else:
        vectors = _from_table(path, labels, aliases)
    return {
        label: vector.astype(np.float32)
        for label, vector in zip(labels, vectors, strict=True)
        if vector is not None and vector.any()
    }


def _may_be_on_the_hub(source: str) -> bool:
    plain = re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", source)
    return bool(plain) and suffix(Path(source)) not in _FILE_SUFFIXES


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
    words = [_WORD.findall(aliases.phrase(label)) for label in labels]
    parts = {part for own in words for word in own for part in (word, *re.split("['-]", word))}
    wanted = {form for forms in wholes for form in forms}
    known = read_words(path, wanted.union(*map(_word_forms, parts)))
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
