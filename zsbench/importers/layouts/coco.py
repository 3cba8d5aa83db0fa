"""COCO's instances files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from zsbench._utils.errors import InputError
from zsbench.importers.annotations import Annotations
from zsbench.importers.readers.files import load_json
from zsbench.importers.readers.names import check_unique, match_ids
from zsbench.importers.sources import FeatureSource

CREDIT = "COCO (Lin et al. 2014)"


def read_coco(parts: Mapping[Path, str | None]) -> Annotations:
    """Every picture, by the stem of its file's name, even if it shows no object."""
    present: dict[str, list[str]] = {}
    labels: dict[str, Any] = {}
    partition: list[str] = []
    for path, part in parts.items():
        content = load_json(path, object_hook=_without_outlines)
        try:
            names = {category["id"]: category["name"].strip() for category in content["categories"]}
            ids = {image["id"]: _id_of(image) for image in content["images"]}
            check_unique([*present, *map(_id_of, content["images"])], "pictures", path)
            check_unique(names.values(), "categories", path)
            labels |= {names[number]: None for number in sorted(names)}
            present |= {name: [] for name in ids.values()}
            for annotation in content["annotations"]:
                present[ids[annotation["image_id"]]].append(names[annotation["category_id"]])
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{path} is not a whole COCO instances file: something is missing ({error})"
            ) from None
        if part:
            partition += [part] * len(ids)
    return Annotations.of_sets(present, list(labels), partition or None)


def name_by_file(source: FeatureSource, annotations: Annotations) -> None:
    """Features often go by image id, 139, which is the number that ends the name 000000000139."""
    if source.names and not match_ids(annotations.ids, source.names):
        by_number = {name.rpartition("_")[2].lstrip("0"): name for name in annotations.ids}
        source.names = [by_number.get(name.lstrip("0"), name) for name in source.names]


def _id_of(image: Mapping[str, Any]) -> str:
    name = image.get("file_name")
    return Path(name).with_suffix("").as_posix() if name else str(image["id"])


def _without_outlines(entry: dict[str, Any]) -> dict[str, Any]:
    """Outlines are nearly all of a file, and are let go as soon as they are parsed."""
    entry.pop("segmentation", None)
    return entry
