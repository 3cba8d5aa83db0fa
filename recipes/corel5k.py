"""Packs Corel5k's pictures with a table of their labels.

`python recipes/corel5k.py Corel-5k corel5k.tar.gz`, where Corel-5k is the folder that holds
images/, train.json and test.json.
"""

import json
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd


def main(folder: Path, out: Path) -> None:
    pictures = [
        (sample["image_name"], partition, ";".join(sample["image_labels"]))
        for partition in ("train", "test")
        for sample in json.loads((folder / f"{partition}.json").read_bytes())["samples"]
    ]
    table = pd.DataFrame(pictures, columns=["id", "partition", "labels"])
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as scratch, tarfile.open(out, "w:gz") as archive:
        table.to_csv(Path(scratch, "labels.csv"), index=False)
        archive.add(Path(scratch, "labels.csv"), "corel5k/labels.csv")
        for name in table["id"]:
            archive.add(folder / "images" / name, f"corel5k/pictures/{name}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
