"""What a label's name says, in words that a vocabulary or a hierarchy has."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from zsbench._utils.errors import InputError
from zsbench.importers.readers.names import check_unique, folded, quoted
from zsbench.importers.readers.table import TableFile

log = logging.getLogger(__name__)

# Names in VOC, Breakfast and the Mulan and MEKA files that no rule could take apart or mend.
_PHRASES = {
    "diningtable": "dining table",
    "pottedplant": "potted plant",
    "tvmonitor": "tv monitor",
    "add saltnpepper": "add salt and pepper",
    "add teabag": "add tea bag",
    "stirfry egg": "stir fry egg",
    "amazed-suprised": "amazed surprised",
    "angry-aggresive": "angry aggressive",
    "relaxing-clam": "relaxing calm",
}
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

    @classmethod
    def read(cls, path: Path | None, pairs: Sequence[str] = ()) -> Self:
        """From a table of `label`, `alias` and `wordnet`, and from `LABEL=WORDS` texts."""
        aliases = cls()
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
        for pair in pairs:
            label, _, phrase = pair.rpartition("=")
            if not (label.strip() and phrase.strip()):
                raise InputError(f"write --alias as LABEL=WORDS, not {pair!r}")
            aliases.phrases[folded(label)] = phrase.strip()
        return aliases

    def warn_of_strays(self, labels: Sequence[str]) -> None:
        if strays := sorted({*self.phrases, *self.senses} - set(map(folded, labels))):
            log.warning("these aliases are for no label: %s", quoted(strays))

    def name(self, label: str) -> str:
        """The name under which to look a label up whole."""
        return self.phrases.get(folded(label), label)

    def phrase(self, label: str) -> str:
        """The label as plain words: `put_egg2plate` is `put egg to plate`."""
        if phrase := self.phrases.get(folded(label)) or _PHRASES.get(folded(label)):
            return phrase.replace("_", " ")
        spaced = re.sub(r"(?<=[a-z]{2})2(?=[a-z]{2})", " to ", label.replace("_", " "))
        return re.sub(r"(?<=[A-Za-z][a-z])([A-Z])(?=[a-z])", lambda m: f" {m[1].lower()}", spaced)

    def sense(self, label: str) -> str:
        """The WordNet noun, or a numbered sense such as `crane.n.05`."""
        phrase = folded(self.phrase(label))
        return self.senses.get(folded(label)) or _SENSES.get(phrase, phrase)
