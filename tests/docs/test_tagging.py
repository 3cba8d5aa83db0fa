"""The examples of docs/tagging.md, with tiny models under the real ones' names."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from own_files import own_cache  # noqa: F401
from tiny_models import write_album
from zsbench.encoders.kinds import DEFAULT_ENCODER, DEFAULT_JOINT_MODEL

PAGE = (Path(__file__).parents[2] / "docs/tagging.md").read_text(encoding="utf-8")


@pytest.fixture(autouse=True)
def photos_and_models(tiny):
    write_album("photos")
    for name, kind in [(DEFAULT_JOINT_MODEL, "siglip"), (DEFAULT_ENCODER, "sentences")]:
        shutil.copytree(tiny(kind), name)


@pytest.fixture(autouse=True)
def few_words(monkeypatch):
    monkeypatch.setattr("zsbench.models.tag.everyday_words", lambda: ["cat", "cow"])


def printed_by(cli, block):
    commands = re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)[block]
    known = {"bicycle": "bus", "dining table": "cat", "crude oil": "cow"}
    commands = re.sub("|".join(known), lambda word: known[word[0]], commands)
    return [cli(*shlex.split(line)[1:]).stdout for line in commands.splitlines()]


def answered(table):
    return len(re.findall(r"^p\d\d ", table, re.MULTILINE))


def test_the_commands_tag_each_picture_and_a_text(cli):
    tagged, text, words = printed_by(cli, 0)
    assert (answered(tagged), "text 1" in text, words[:3]) == (12, True, "id,")
    assert "corrections.csv" in Path("gallery.html").read_text(encoding="utf-8")


def test_the_commands_learn_from_corrections(cli):
    Path("corrections.csv").write_text("id,label,present\np00,dog,1\np01,dog,0\n")
    assert answered(printed_by(cli, 1)[-1]) == 12


def test_the_function_tags_pictures_and_texts():
    found = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], found)
    assert (len({*found["tags"]["id"], *found["without"]}), len(found["topics"])) == (12, 2)
