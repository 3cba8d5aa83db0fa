"""Turns Reuters-21578 into a table of the ModApte split's stories, and one of their topics.

`python recipes/reuters.py FOLDER OUT` writes stories.csv.xz and topics.csv in OUT. FOLDER holds
the reut2-*.sgm files and cat-descriptions_120396.txt.
"""

import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pandas as pd

PARTITIONS = ("train", "test")


class Story(NamedTuple):
    id: str
    partition: str
    topics: set[str]
    text: str


def contents(tag: str, markup: str) -> list[str]:
    return re.findall(rf"<{tag}\b[^>]*>(.*?)</{tag}>", markup, re.DOTALL)


def mod_apte_stories(file: Path) -> Iterator[Story]:
    markup = file.read_text(encoding="latin-1")
    for heading, story in re.findall(r"<REUTERS (.*?)>(.*?)</REUTERS>", markup, re.DOTALL):
        attributes = dict(re.findall(r'(\w+)="(.*?)"', heading))
        partition = attributes["LEWISSPLIT"].lower()
        if attributes["TOPICS"] == "YES" and partition in PARTITIONS:
            topics = set(contents("D", contents("TOPICS", story)[0]))
            # A few stories were never divided into a title and a body.
            parts = contents("TITLE", story) + contents("BODY", story) or contents("TEXT", story)
            text = html.unescape("\n".join(parts)).strip()
            yield Story(attributes["NEWID"], partition, topics, text)


def main(folder: Path, out: Path) -> None:
    notes = (folder / "cat-descriptions_120396.txt").read_text(encoding="latin-1")
    described = re.findall(r"^(\S.*) \(([A-Z-]+)\)$", notes, re.MULTILINE)
    descriptions = {code.lower(): words for words, code in described}
    stories = [own for file in sorted(folder.glob("reut2-*.sgm")) for own in mod_apte_stories(file)]
    train, test = (
        {topic for story in stories if story.partition == partition for topic in story.topics}
        for partition in PARTITIONS
    )
    topics = train & test
    if not topics:
        sys.exit(f"{folder} has no topic with both training and test stories in reut2-*.sgm")

    rows = [
        (story.id, story.partition, ";".join(sorted(story.topics & topics)), story.text)
        for story in stories
        if story.topics & topics
    ]
    out.mkdir(parents=True, exist_ok=True)
    table = pd.DataFrame(rows, columns=["id", "partition", "labels", "text"])
    table.to_csv(out / "stories.csv.xz", index=False)
    words = [(topic, descriptions.get(topic)) for topic in sorted(topics)]
    pd.DataFrame(words, columns=["label", "description"]).to_csv(out / "topics.csv", index=False)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
