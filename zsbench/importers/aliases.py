"""What a label's name says, in words that a vocabulary or a hierarchy has."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from zsbench._utils.errors import InputError
from zsbench.core.label_words import folded, plain_words
from zsbench.importers.readers.names import check_unique, quoted
from zsbench.importers.readers.table import TableFile

log = logging.getLogger(__name__)

# Names in VOC that WordNet lacks, or whose first sense there is another thing.
_SENSES = {
    "motorbike": "motorcycle",
    "potted plant": "pot_plant",
    "tv monitor": "television_monitor",
}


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

    @classmethod
    def among(cls, given: Mapping[str, Any]) -> Self:
        """From a command's options."""
        return cls.read(given["aliases"], given["alias"], given["label_descriptions"])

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
