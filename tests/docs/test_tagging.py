"""The examples of docs/tagging.md, with tiny models under the real ones' names."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from tiny_models import write_album
from zsbench.encoders.kinds import DEFAULT_ENCODER, DEFAULT_JOINT_MODEL

PAGE = (Path(__file__).parents[2] / "docs/tagging.md").read_text(encoding="utf-8")


@pytest.fixture(autouse=True)
def photos_and_models(tiny):
    write_album("photos")
    for name, kind in [(DEFAULT_JOINT_MODEL, "siglip"), (DEFAULT_ENCODER, "sentences")]:
        shutil.copytree(tiny(kind), name)


def test_the_commands_tag_each_picture_and_a_text(cli):
    commands = re.search(r"```sh\n(.*?)```", PAGE, re.DOTALL)[1]
    known = {"bicycle": "bus", "dining table": "cat", "crude oil": "cow", "grain": "dog"}
    commands = re.sub("|".join(known), lambda word: known[word[0]], commands)
    tagged, text = (cli(*shlex.split(line)[1:]).stdout for line in commands.splitlines())
    assert (len(re.findall(r"^p\d\d ", tagged, re.MULTILINE)), "text 1" in text) == (12, True)


def test_the_function_tags_pictures_and_texts():
    found = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], found)
    assert [len(found[name]) for name in ("tags", "topics")] == [12, 4]
