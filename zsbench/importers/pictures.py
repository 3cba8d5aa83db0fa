"""Finds a dataset's pictures again by their ids, to show them."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from zsbench._utils.files import files_under
from zsbench.encoders.kinds import PICTURES
from zsbench.importers.readers.archives import as_folder
from zsbench.importers.readers.names import match_ids, without_shared_suffix


@contextmanager
def pictures_of(ids: Sequence[str], places: Sequence[Path]) -> Iterator[dict[str, Path]]:
    """The file of each id that has one in some folders or archives."""
    with ExitStack() as unpacked:
        files: dict[str, Path] = {}
        for place in places:
            folder = unpacked.enter_context(as_folder([place], _is_picture))
            found = (file for file in files_under(folder) if _is_picture(file.name))
            files |= {file.relative_to(folder).with_suffix("").as_posix(): file for file in found}
        # VOC's devkit also has masks, under the names of their pictures.
        files = {name: file for name, file in files.items() if "JPEGImages/" in name} or files
        paths = list(files.values())
        pairs = match_ids(ids, without_shared_suffix(ids, list(files)))
        yield {ids[row]: paths[place] for row, place in pairs.items()}


def _is_picture(name: str) -> bool:
    return name.lower().endswith(PICTURES)
