"""`tag` through tiny models: its line, its streams and its caches. Most use a stand-in method."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import zsbench
from own_files import hub_model, own_cache, write  # noqa: F401
from tiny_models import noise_picture, write_album
from zsbench.encoders import catalogue, extract
from zsbench.encoders.kinds import DEFAULT_JOINT_MODEL
from zsbench.encoders.vocabulary import everyday_words
from zsbench.models import originals

METHOD = '''
from dataclasses import dataclass
import numpy as np
import zsbench

@dataclass
class Sure(zsbench.Method):
    """An instance's probability is a digit far down in its best cosine."""

    needs_training = False

    def fit(self, task):
        self.threshold, self.calibrated = 0.5, "clip" in task.labels.space

    def threshold_for(self, precision):
        return precision / 2

    def score(self, instances, labels):
        return np.nanmax(self.score_steps(instances, labels), axis=1)

    def score_steps(self, instances, labels):
        _, x, lengths = next(instances.batches(len(instances)))
        found = np.sin(300 * x.astype(float) @ labels.embeddings.T) ** 2
        return np.where(np.arange(x.shape[1])[:, None] < lengths[:, None, None], found, np.nan)
'''
LABELS = ["cat", "dog"]
IDS = [f"p{number:02}" for number in range(12)]


@pytest.fixture(autouse=True)
def album(monkeypatch):
    monkeypatch.setattr(originals, "PICTURES_IN_A_PART", 5)
    write("sure.py", METHOD)
    write_album()
    Path("album/labels.csv").unlink()


@pytest.fixture
def tag(tiny):
    def call(inputs="album", labels=LABELS, **keywords):
        usual = {"backbone": tiny("clip"), "method": "sure.py:Sure"}
        return zsbench.tag(inputs, labels, **usual | keywords)

    return call


@pytest.fixture
def loads(monkeypatch):
    """The sides that have been loaded."""
    loaded = []

    def spy(side):
        name = f"load_{side}_encoder"
        load = getattr(catalogue, name)
        monkeypatch.setattr(catalogue, name, lambda *a, **k: loaded.append(side) or load(*a, **k))

    spy("picture")
    spy("text")
    return loaded


@pytest.mark.parametrize(
    ("line", "least"), [({}, 0.5), ({"threshold": 0.9}, 0.9), ({"min_precision": 0.6}, 0.3)]
)
def test_an_input_gets_the_labels_above_the_line_and_may_get_none(tag, line, least):
    frame = tag(scores="s.csv", **line)
    scores = zsbench.read_scores("s.csv", IDS, LABELS)
    expected = {(IDS[r], LABELS[c]): scores[r, c] for r, c in np.argwhere(scores >= least)}
    assert 0 < len(expected) < scores.size
    found = {(own.id, own.label): own.probability for own in frame.itertuples()}
    assert found == pytest.approx(expected)
    assert frame.result.unlabelled() == [IDS[r] for r in np.flatnonzero(scores.max(1) < least)]
    alone = tag(labels="dog", **line)
    assert list(alone["id"]) == list(frame[frame["label"] == "dog"]["id"])


def test_a_method_with_no_line_ranks_unless_it_is_given_one(tag):
    ranked = tag(method="cosine")
    assert (len(ranked), "probability" in ranked) == (24, False)
    least = ranked["score"].median()
    assert list(tag(method="cosine", threshold=least)["id"]) == list(
        ranked[ranked["score"] >= least]["id"]
    )
    assert len(tag(method=None, labels="dog", k=3)) == 12


def test_it_says_when_probabilities_are_not_calibrated(tag, tiny, caplog):
    tag()
    assert "not calibrated" not in caplog.text
    tag("one cat", backbone=tiny("sentences"))
    assert "not calibrated" in caplog.text
    caplog.clear()
    tag(prompt="one {}")
    assert "not calibrated" in caplog.text


def test_a_long_text_is_read_whole_but_ranked_by_its_start(tag, tiny, caplog):
    halves = [
        "a photo of a cat in the scene with one bus. ",
        "there is a small dog with a cow in it.",
    ]
    options = {"backbone": tiny("sentences"), "threshold": 0}
    found = tag([*halves, "".join(halves)], "cat", **options)["probability"]
    assert found[2] == pytest.approx(max(found[:2]), abs=1e-3)
    assert "were cut" not in caplog.text
    tag("".join(halves), backbone=tiny("sentences"), method=None, k=1)
    assert "1 of the 1 texts were cut" in caplog.text


@pytest.mark.parametrize("format", ["csv", "json", "latex", "table", "markdown"])
@pytest.mark.parametrize("threshold", [0.9, 1])
def test_a_stream_holds_what_the_frame_does(tag, format, threshold, caplog):
    pieces, frame = [], tag(threshold=threshold)
    assert tag(threshold=threshold, echo=pieces.append, format=format).empty
    streamed, whole = "".join(pieces), frame.result.table(format)
    if format in ("table", "markdown"):
        streamed, whole = (
            [word for word in own.split() if word.strip("|:-─")] for own in (streamed, whole)
        )
        streamed, whole = (own[own.index("Id") :] for own in (streamed, whole))
    assert streamed == whole
    count = len(frame.result.unlabelled())
    assert (f"{count} of the 12 inputs got no label" in caplog.text) == (format in ("csv", "json"))


@pytest.mark.parametrize("cached", [False, True])
def test_answers_come_before_the_last_file_is_read(tag, monkeypatch, cached):
    for number in range(12, 90):
        noise_picture(number, 8, 8).save(f"album/p{number}.png")
    if cached:
        tag()
        noise_picture(99).save("album/a new one.png")
        monkeypatch.setattr(extract, "_MOST_WAITING", 4)
    events, digest = [], extract.file_digest
    monkeypatch.setattr(extract, "file_digest", lambda f: events.append(f.name) or digest(f))
    tag(echo=events.append, format="json")
    assert events.index("[\n") < events.index("p89.png")


def test_a_broken_picture_is_named_and_replaces_no_file(tag, loads, caplog):
    write("album/p07.png", "no picture")
    files = {"scores": write("s.csv", "old"), "html": write("g.html", "old")}
    pieces = []
    with pytest.raises(zsbench.InputError, match=r"p07\.png.* other 11 are kept"):
        tag(echo=pieces.append, format="json", save_dataset="d.h5", **files)
    assert [Path(file).read_text() for file in files.values()] == ["old", "old"]
    assert not Path("d.h5").exists()
    with pytest.raises(json.JSONDecodeError):
        json.loads("".join(pieces))
    loads.clear()
    assert tag(skip_broken=True).result.ids == [name for name in IDS if name != "p07"]
    assert "left out album/p07.png" in caplog.text
    assert loads == []


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"k": 1, "threshold": 0.5}, "only one of"),
        ({"threshold": 50}, "from 0 to 1"),
        ({"threshold": float("nan")}, "must be a number"),
        ({"min_precision": 80}, "at most 1"),
        ({"min_precision": 0.8, "method": "cosine"}, "no probabilities"),
        ({"labels": "dog", "method": "local-cosine"}, "use cosine"),
        ({"labels": ["dog", " "]}, "name is empty"),
        ({"labels": "zebra"}, "no vector for 'zebra'"),
        ({"prompt": "a photo"}, "has no {}"),
        ({"regions": 9}, "too many"),
        ({"html": "album/p00.png"}, "one of the inputs"),
        ({"html": "out", "scores": "out"}, "two outputs"),
        ({"echo": print, "format": "yaml"}, "unknown format"),
        ({"inputs": ["album", "sure.py"]}, "sure.py"),
        ({"inputs": "album/p00.png", "text": "a cat"}, "one kind"),
    ],
)
def test_arguments_are_checked_before_any_extraction(tag, keywords, message):
    with pytest.raises(zsbench.InputError, match=message):
        tag(**keywords)
    assert not list(Path().rglob("*.npy"))


def test_only_what_has_changed_loads_a_side_of_the_model(tag, tiny, loads):
    shutil.copytree(tiny("clip"), "clip")

    def loaded(**keywords):
        loads.clear()
        return tag(**{"backbone": "clip", "threshold": 0} | keywords), sorted(loads)

    first, sides = loaded()
    assert sides == ["picture", "text"]
    again, sides = loaded()
    assert (again.equals(first), sides) == (True, [])
    for change, side in [
        ({"labels": ["cat", "cow"]}, "text"),
        ({"prompt": "a small {}"}, "text"),
        ({"alias": "cat=bus"}, "text"),
        ({"precision": "bfloat16"}, "picture"),
    ]:
        changed, sides = loaded(**change)
        assert (changed.equals(first), sides) == (False, [side]), change
    noise_picture(50).save("album/p03.png")
    assert loaded()[1] == ["picture"]
    config = Path("clip/config.json")
    config.write_text(config.read_text().replace("quick_gelu", "gelu"))
    assert loaded()[1] == ["picture", "text"]


def test_with_no_labels_they_are_the_everyday_words_that_the_model_knows(tag, monkeypatch):
    monkeypatch.setattr("zsbench.models.tag.everyday_words", lambda: ["cat", "zebra", "cow"])
    assert set(tag(labels=None, threshold=0)["label"]) == {"cat", "cow"}


def test_a_saved_dataset_gives_a_model_that_answers_as_tag_does(tag, tiny):
    options = {"backbone": tiny("sentences"), "method": None}
    tag(["one cat", "a small dog"], save_dataset="d.h5", **options)
    write("shots.csv", "id,label,present\ntext 1,dog,no")
    model = zsbench.fit("corrected:method=tagger", "d.h5", shots="shots.csv")
    texts = ["a cow", "a photo of a cat in the scene with one bus. " + "one small dog " * 4]
    found, expected = (
        model.predict(texts, "cat", probabilities=True),
        tag(texts, "cat", k=1, **options | {"method": "tagger"}),
    )
    np.testing.assert_allclose(found["probability"], expected["probability"], atol=1e-5)


def ask_again(calls):
    expected = [len(zsbench.tag(**call)) for call in calls]
    program = f"""if True:
        import sys, zsbench
        assert [len(zsbench.tag(**call)) for call in {calls}] == {expected}
        assert not {{"torch", "transformers", "sentence_transformers"}} & set(sys.modules)
    """
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    subprocess.run([sys.executable, "-c", program], check=True, env=offline)


@pytest.mark.slow
def test_a_second_call_imports_no_library_of_networks(tiny):
    pictures = {"inputs": "album", "backbone": tiny("clip")}
    texts = {"text": "one cat " * 20, "backbone": tiny("sentences")}
    ask_again([{"labels": LABELS, "k": k} | own for own in (pictures, texts) for k in (None, 1)])


@pytest.mark.slow
def test_the_default_model_needs_no_text_side_for_everyday_words(loads, caplog):
    hub_model(DEFAULT_JOINT_MODEL)
    frame = zsbench.tag("album/p00.png", threshold=0)
    assert (len(frame), loads) == (len(everyday_words()), ["picture"])
    assert "not calibrated" not in caplog.text
    ask_again([{"inputs": "album/p00.png", "labels": "dog"}])
