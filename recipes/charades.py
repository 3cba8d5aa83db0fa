"""Writes the table of labels of charades-clip: Charades-STA's test videos, split by subject.

`python recipes/charades.py ANNOTATIONS charades_sta_test.txt labels.jsonl`, where ANNOTATIONS is
the folder that holds Charades_v1_test.csv and Charades_v1_classes.txt.
"""

import re
import sys
from pathlib import Path

import pandas as pd

TEST_SUBJECTS = "376D 4TV7 9809 AT5D CO87 GE1M GFWE GMOW I48P JQ7D LXD5 RLWG VOOS WK8I"


def first_words(path: Path) -> dict[str, str]:
    """Each line's first word, with the rest of the line."""
    return dict(re.findall(r"^(\S+) (.*)$", path.read_text(encoding="utf-8"), re.MULTILINE))


def main(annotations: Path, sta_test: Path, out: Path) -> None:
    names = first_words(annotations / "Charades_v1_classes.txt")
    videos = pd.read_csv(annotations / "Charades_v1_test.csv", dtype=str)
    videos = videos[videos["id"].isin(first_words(sta_test))]
    if videos.empty:
        sys.exit(f"{sta_test} names no video of Charades' test set")
    codes = videos["actions"].str.findall(r"c\d{3}")
    is_test = videos["subject"].isin(TEST_SUBJECTS.split())
    table = {
        "id": videos["id"],
        "partition": is_test.map({True: "test", False: "train"}),
        "group": videos["subject"],
        "labels": codes.map(lambda own: sorted({names[code] for code in own})),
    }
    pd.DataFrame(table).to_json(out, orient="records", lines=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
