"""A label's name as the words that an encoder or a vocabulary reads."""

import re
import unicodedata
from collections.abc import Mapping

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


def folded(name: str) -> str:
    """A label's name without what people vary: letter case, and a space or an underscore."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def without_mid(label: str) -> str:
    """Open Images' labels that share a name end in their MIDs, as `Snowshoe (/m/0l_yv)` does."""
    return re.sub(r" \(/[mg]/\w+\)$", "", label)


def plain_words(label: str, aliases: Mapping[str, str]) -> str:
    """`put_egg2plate` is `put egg to plate`, unless `aliases` has its folded name."""
    if phrase := aliases.get(folded(label)) or _PHRASES.get(folded(label)):
        return phrase.replace("_", " ")
    spaced = re.sub(r"(?<=[a-z]{2})2(?=[a-z]{2})", " to ", without_mid(label).replace("_", " "))
    return re.sub(r"(?<=[A-Za-z][a-z])([A-Z])(?=[a-z])", lambda m: f" {m[1].lower()}", spaced)
