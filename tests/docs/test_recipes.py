"""Follows docs/our-data.md on small files in the layouts of the public downloads."""

import json
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tfrecord.writer import TFRecordWriter

import zsbench
from own_files import by_name, own_cache, steps_of, write  # noqa: F401
from tiny_models import noise_picture
from zsbench.encoders.kinds import DEFAULT_ENCODER, DEFAULT_JOINT_MODEL

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/our-data.md").read_text(encoding="utf-8")


@pytest.fixture
def follow(cli, tiny, monkeypatch):
    """Runs a section's script and its import, with tiny models under the real ones' names."""
    models = {DEFAULT_ENCODER: "sentences", DEFAULT_JOINT_MODEL: "siglip"}
    for name, kind in (models | {"openai/clip-vit-base-patch32": "clip"}).items():
        shutil.copytree(tiny(kind), name)

    def section(heading):
        block = re.search(rf"## {heading}\n.*?```sh\n(.*?)```", PAGE, re.DOTALL)[1]
        script, command = (shlex.split(line)[1:] for line in block.splitlines())
        monkeypatch.setattr(sys, "argv", script)
        runpy.run_path(ROOT / script[0], run_name="__main__")
        cli(*command)
        return zsbench.load_dataset(command[-1])

    return section


def partitions(dataset):
    return dict(zip(dataset.ids, dataset.partition, strict=True))


def test_audioset_keeps_short_clips_and_names_with_commas(follow):
    names = {"/m/1": "dog", "/m/2": "cat, cow"}
    table = pd.DataFrame({"mid": list(names), "display_name": list(names.values())})
    table.to_csv("class_labels_indices.csv", index_label="index")
    ontology = [{"id": mid, "name": name, "child_ids": []} for mid, name in names.items()]
    write("ontology.json", json.dumps(ontology))
    steps = np.random.default_rng(0).integers(256, size=(10, 128), dtype=np.uint8)
    steps[:, -1] = 0  # Some readers drop the zeros that end a string of bytes.
    clips = {"bal_train": ("-a_1", [0, 1], steps), "eval": ("b", [1], steps[:1])}
    for folder, (clip, labels, own) in clips.items():
        writer = TFRecordWriter(write(f"audioset_v1_embeddings/{folder}/00.tfrecord", ""))
        context = {"video_id": (clip.encode(), "byte"), "labels": (labels, "int")}
        writer.write(context, {"audio_embedding": ([step.tobytes() for step in own], "byte")})
        writer.close()

    dataset = follow("AudioSet")
    assert by_name(dataset) == {"-a_1": {"dog", "cat, cow"}, "b": {"cat, cow"}}
    assert partitions(dataset) == {"-a_1": "train", "b": "test"}
    assert set(dataset.similarities) == {"hierarchy"}
    for clip, _, own in clips.values():
        np.testing.assert_array_equal(steps_of(dataset, clip), own)


def test_charades_takes_the_listed_videos_and_splits_them_by_subject(follow):
    write("Charades/Charades_v1_classes.txt", "c000 dog, cat\nc001 cow\n")
    rows = ["00607,CP6Y,c000 0.0 1.0;c001 1.0 2.0", "1E234,376D,c001 0.0 1.0", "OTHER,376D,"]
    write("Charades/Charades_v1_test.csv", "\n".join(["id,subject,actions", *rows]))
    write("charades_sta_test.txt", "00607 0 1##a.\n1E234 0 1##b.\n00607 1 2##c.\n")
    for number, row in enumerate(rows):
        Path("videos", row[:5]).mkdir(parents=True)
        noise_picture(number).save(f"videos/{row[:5]}/1.jpg")
    shutil.make_archive("Charades_v1_480", "zip", base_dir="videos")

    dataset = follow("Charades")
    assert by_name(dataset) == {"00607": {"dog, cat", "cow"}, "1E234": {"cow"}}
    assert partitions(dataset) == {"00607": "train", "1E234": "test"}
    assert list(dataset.embeddings) == ["minilm"]


def test_the_charades_recipe_gives_our_files_labels_and_split(real_data):
    ours = zsbench.load_dataset(real_data("charades-clip.h5"))
    listed = write("listed.txt", "".join(f"{video} 0 1##a.\n" for video in ours.ids))
    recipe = runpy.run_path(ROOT / "recipes/charades.py")["main"]
    recipe(real_data("raw/charades"), listed, Path("labels.jsonl"))
    table = pd.read_json("labels.jsonl", lines=True, dtype=False).set_index("id")
    assert table["labels"].map(set).to_dict() == by_name(ours)
    assert table["partition"].to_dict() == partitions(ours)


def test_corel5k_keeps_a_picture_with_no_label(follow):
    tags = {"train": {"1.jpeg": ["dog", "cat"], "2.jpeg": []}, "test": {"3.jpeg": ["dog"]}}
    Path("Corel-5k/images").mkdir(parents=True)
    for partition, own in tags.items():
        samples = [{"image_name": name, "image_labels": labels} for name, labels in own.items()]
        write(f"Corel-5k/{partition}.json", json.dumps({"samples": samples}))
        for name in own:
            noise_picture(int(name[0])).save(f"Corel-5k/images/{name}")

    dataset = follow("Corel5k")
    assert by_name(dataset) == {"1.jpeg": {"dog", "cat"}, "2.jpeg": set(), "3.jpeg": {"dog"}}
    assert partitions(dataset)["3.jpeg"] == "test"
    assert dataset.instances.regions.steps == 9


def test_reuters_keeps_the_topics_and_stories_of_mod_apte(follow):
    titled = "<TITLE>A &lt;B></TITLE><DATELINE>Here</DATELINE><BODY>Two\nlines\n&#3;</BODY>"
    stories = [
        ("YES", "TRAIN", ["dog", "pet-cat", "bus"], titled),
        ("YES", "TEST", ["dog", "pet-cat"], "&#2;Undivided&#3;"),
        ("YES", "TRAIN", ["bus"], titled),
        ("NO", "TEST", ["bus"], titled),
        ("YES", "NOT-USED", ["dog"], titled),
    ]
    markup = [
        f'<REUTERS TOPICS="{used}" LEWISSPLIT="{part}" NEWID="{number}">\n'
        f"<TOPICS><D>{'</D><D>'.join(topics)}</D></TOPICS><PLACES><D>usa</D></PLACES>\n"
        f'<TEXT TYPE="ANY">{text}</TEXT></REUTERS>\n'
        for number, (used, part, topics, text) in enumerate(stories, 1)
    ]
    write("reuters21578/reut2-000.sgm", "".join(markup))
    write("reuters21578/cat-descriptions_120396.txt", "**Codes (2)\nA cat (PET-CAT)\nDOG\n")

    assert by_name(follow("Reuters")) == {"1": {"dog", "pet-cat"}, "2": {"dog", "pet-cat"}}
    texts = pd.read_csv("raw/reuters/stories.csv.xz")["text"]
    assert list(texts) == ["A <B>\nTwo\nlines", "Undivided"]
    assert Path("raw/reuters/topics.csv").read_text() == "label,description\ndog,\npet-cat,A cat\n"
