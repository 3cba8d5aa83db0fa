"""Joining by name: ids to ids, and labels to labels."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import takewhile

from zsbench._utils.errors import InputError, some
from zsbench.core.task import folded
from zsbench.importers.io.cells import number_of

_EXTENSION = re.compile(
    r"\.(jpe?g|jfif|png|bmp|gif|tiff?|webp|hei[cf]|avif|mp4|m4v|avi|mov|mkv|webm|mpe?g|wmv|3gp|"
    r"m2?ts|flv|ogv|wav|mp3|flac|ogg|np[yz]|mat|h5|txt)$",
    re.IGNORECASE,
)
# Label Studio keeps an uploaded file in its project's folder, behind eight random digits.
_UPLOAD = re.compile(r".*\bupload/\d+/[0-9a-f]{8}-")

Key = Callable[[str], str]


def natural(name: str) -> tuple[list[str | int], str]:
    """A sorting key under which f2 comes before f10."""
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def natural_order(names: Sequence[str]) -> list[int]:
    return sorted(range(len(names)), key=lambda place: natural(names[place]))


def quoted(names: Iterable[str], most: int = 5) -> str:
    return some((repr(str(name)) for name in names), most)


def check_unique(names: Iterable[str], what: str, where: object) -> None:
    names = list(names)
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(f"{where} has these {what} more than once: {quoted(repeated)}")


def find_name(names: Collection[str], *wanted: str | None) -> str | None:
    """The first of the wanted names that there is, in any letter case."""
    choices = (name.casefold() for name in wanted if name)
    return next((name for choice in choices for name in names if name.casefold() == choice), None)


def one_each(ids: Sequence[str], values: Sequence[str], what: str, where: object) -> dict[str, str]:
    """Each id's value, where an id may have several rows."""
    first: dict[str, str] = {}
    for name, value in zip(ids, values, strict=True):
        if first.setdefault(name, value) != value:
            raise InputError(
                f"{where} has two different {what} for id {name!r}: both {first[name][:60]!r} "
                f"and {value[:60]!r}"
            )
    return first


def is_file_name(text: str) -> bool:
    return bool(_EXTENSION.search(text))


def match_labels(wanted: Sequence[str], offered: Sequence[str]) -> dict[int, int]:
    """For each position in `wanted` that has a partner, the partner's position in `offered`."""
    return _match(wanted, offered, [str, folded])


def match_ids(wanted: Sequence[str], offered: Sequence[str]) -> dict[int, int]:
    """As `match_labels`. One side may be file names: `000005` meets `images/000005.jpg`."""
    keys: list[Key] = [str, _stem, lambda name: _stem(name).casefold(), _base_name, _upload_name]
    return _match(wanted, offered, keys)


def unmatched(
    wanted: Sequence[str], offered: Sequence[str], pairs: dict[int, int]
) -> tuple[list[str], list[str]]:
    """The names on each side that a match left over."""
    taken = set(pairs.values())
    return (
        [name for place, name in enumerate(wanted) if place not in pairs],
        [name for place, name in enumerate(offered) if place not in taken],
    )


def without_shared_suffix(wanted: Sequence[str], offered: Sequence[str]) -> list[str]:
    """File names less an ending that they all have, such as `_rgb`, if more then match."""
    from_the_end = zip(*map(reversed, offered), strict=False)
    shared = "".join(c[0] for c in takewhile(lambda c: len(set(c)) == 1, from_the_end))[::-1]
    endings = ["", *(shared[mark.start() :] for mark in re.finditer(r"[_.\- ]", shared))]
    known = set(map(_base_name, wanted)) if endings[1:] else set()
    options = ([name.removesuffix(ending) for name in offered] for ending in endings)
    return max(options, key=lambda names: sum(_base_name(name) in known for name in names))


def by_ending(wanted: Sequence[str], offered: Sequence[str]) -> dict[str, dict[str, str]]:
    """Names such as `a1_rgb` and `a1_flow` by their id and their ending, if that is their form."""
    parts = {
        name: match
        for name in offered
        if (match := re.fullmatch(r"(.+)[_.-]([^\W\d_][^\W_]*)", name))
    }
    if not 1 < len({match[2] for match in parts.values()}) <= len(parts) / 2:
        return {}
    found: dict[str, dict[str, str]] = {}
    for name, match in parts.items():
        found.setdefault(match[1], {})[match[2]] = name
    fits = len(match_ids(wanted, list(found))) > len(match_ids(wanted, offered))
    return found if fits and len(found) < len(parts) else {}


def check_not_rewritten(lacking: Iterable[str], spare: Iterable[str]) -> None:
    """Refuse ids that fail to match only because a spreadsheet took them for numbers."""
    numbers = {number_of(name): name for name in spare}
    for name in lacking:
        number = number_of(name)
        if number is not None and math.isfinite(number) and (other := numbers.get(number)):
            raise InputError(
                f"id {name!r} in one file is {other!r} in the other, as when a spreadsheet takes "
                "ids for numbers. Ids are text: write them the same way in both"
            )


def _match(wanted: Sequence[str], offered: Sequence[str], keys: list[Key]) -> dict[int, int]:
    """Looser keys apply to what is left, and only where they leave one name on each side."""
    partners: list[int | None] = [None] * len(wanted)
    my_places: Sequence[int] = range(len(wanted))
    their_places: Sequence[int] = range(len(offered))
    for key in keys:
        theirs = _by_unique_key(offered, their_places, key)
        # Millions of ids may be tried against a few names, so only those that meet one are kept.
        hopeful = [place for place in my_places if key(wanted[place]) in theirs] if theirs else []
        for name, place in _by_unique_key(wanted, hopeful, key).items():
            one, other = wanted[place], offered[partner := theirs[name]]
            if one == other or not _in_other_folders(one, other):
                partners[place] = partner
        my_places = [place for place in my_places if partners[place] is None]
        if not my_places:
            break
        taken = set(partners)
        their_places = [place for place in their_places if place not in taken]
    return {place: partner for place, partner in enumerate(partners) if partner is not None}


def _in_other_folders(one: str, other: str) -> bool:
    """Whether two paths disagree on a folder that both name, as train/1 and test/1 do."""
    folders = (re.split(r"[/\\]", folded(_UPLOAD.sub("", name)))[-2::-1] for name in (one, other))
    return any(mine != theirs for mine, theirs in zip(*folders, strict=False))


def _by_unique_key(names: Sequence[str], places: Sequence[int], key: Key) -> dict[str, int]:
    keys = [key(names[place]) for place in places]
    found = dict(zip(keys, places, strict=True))
    if len(found) == len(keys):
        return found
    return {name: found[name] for name, count in Counter(keys).items() if count == 1}


def _stem(name: str) -> str:
    if name.isascii() and name.isalnum():
        return name
    return _EXTENSION.sub("", unicodedata.normalize("NFC", name).replace("\\", "/"))


def _base_name(name: str) -> str:
    return _stem(name).rpartition("/")[2]


def _upload_name(name: str) -> str:
    """An upload's spaces become underscores."""
    return _base_name(_UPLOAD.sub("", name)).replace(" ", "_")
