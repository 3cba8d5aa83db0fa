"""The nouns of a WordNet database, and their hypernym links."""

import os
import re
from pathlib import Path

from zsbench._utils.errors import InputError
from zsbench.importers.readers.files import read_lines

_USUAL_FOLDERS = ("/usr/share/wordnet", "~/nltk_data/corpora/wordnet")
_ENDINGS = (("s", ""), ("es", ""), ("ies", "y"), ("men", "man"))
_HYPERNYM = re.compile(r" @i? (\d{8}) n ")


def find_wordnet() -> Path:
    """The folder in WNSEARCHDIR, which is WordNet's own setting, or a usual one."""
    chosen = os.environ.get("WNSEARCHDIR")
    folders = [Path(folder).expanduser() for folder in ([chosen] if chosen else _USUAL_FOLDERS)]
    for folder in folders:
        if (folder / "data.noun").exists():
            return folder
    raise InputError(
        f"WordNet is not in {' or '.join(map(str, folders))}: install it (apt install "
        "wordnet-base), or set WNSEARCHDIR to the folder that holds data.noun"
    )


class WordNet:
    def __init__(self, folder: Path) -> None:
        self._senses = {
            fields[0]: fields[-int(fields[2]) :]
            for fields in map(str.split, read_lines(folder / "index.noun"))
            if fields[1:2] == ["n"]
        }
        irregular = read_lines(folder / "noun.exc") if (folder / "noun.exc").exists() else []
        self._singulars = {fields[0]: fields[1] for fields in map(str.split, irregular)}
        self.links = [
            (parent, line[:8])
            for line in read_lines(folder / "data.noun")
            for parent in _HYPERNYM.findall(line.partition("|")[0])
        ]

    def synset(self, name: str) -> str | None:
        """The first sense of a noun or of its singular, or the one that `crane.n.05` names."""
        numbered = re.fullmatch(r"(.+)\.n\.0*([1-9]\d*)", name)
        noun = (numbered[1] if numbered else name).lower().replace(" ", "_")
        number = int(numbered[2]) if numbered else 1
        singular = self._singulars.get(noun, noun)
        forms = [noun, singular, noun.replace("_", ""), noun.replace("_", "-")]
        forms += (noun.removesuffix(old) + new for old, new in _ENDINGS if noun.endswith(old))
        senses = next((self._senses[form] for form in forms if form in self._senses), [])
        return senses[number - 1] if number <= len(senses) else None
