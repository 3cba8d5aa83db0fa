"""`fit --shots`: a user's own examples of labels that the dataset does not annotate."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import samples
import zsbench
from own_files import imported, own_cache  # noqa: F401
from tiny_models import write_album
from zsbench_vlm.cosine import Cosine
from zsbench_wrappers import Corrected

TRUTH = samples.joint_entries(count=300)
NEW, OLD = TRUTH["labels"][:2]
HAVING = np.flatnonzero(TRUTH["targets"][:, 0] == 1)


@dataclass
class Spy(Cosine):
    uses_shots = True

    def fit(self, task):
        self.task = task


@dataclass
class RegionSpy(Spy):
    reads_views = "regions"


@dataclass
class Doubter(Cosine):
    threshold, calibrated = 0.5, True

    def threshold_for(self, precision):
        return 0.5

    def score(self, instances, labels):
        return np.full((len(instances), len(labels)), 0.02)


def dataset(unknown=slice(1), **changes):
    """The first label's vector is noise, and nothing is annotated of the `unknown` ones."""
    targets, words = TRUTH["targets"].astype(np.int8), TRUTH["embeddings"]["words"].copy()
    targets[:, unknown], words[0] = -1, np.random.default_rng(3).standard_normal(16)
    return zsbench.Dataset(**TRUTH | {"targets": targets, "embeddings": {"words": words}} | changes)


def revealed(task):
    return {
        (task.train.ids[row], task.labels.names[column]): value
        for value in (1, 0)
        for row, column in zip(*task.shots.cells(value), strict=True)
    }


def test_five_examples_teach_a_label_and_the_saved_model_keeps_them(cli):
    data = dataset()
    zsbench.save_dataset(data, "data.h5")
    pd.DataFrame({"id": data.ids[HAVING[:5]], "label": NEW}).to_csv("shots.csv", index=False)
    found = []
    for flags in ([], ["--shots", "shots.csv"]):
        method = ["-m", "stacked-transfer:landmarks=64", "--no-calibrate"]
        cli("fit", "-d", "data.h5", *method, *flags, "-o", "m.npz")
        cli("predict", "m.npz", "data.h5", "--scores", "s.csv")
        scores = zsbench.read_scores("s.csv", data.ids, data.labels)[:, 0]
        others = np.delete(np.arange(300), HAVING[:5])
        found.append(average_precision_score(TRUTH["targets"][others, 0], scores[others]))
    assert found[1] > found[0] + 0.2


def test_every_row_reaches_the_method_from_any_partition():
    data = dataset(partition=np.repeat(["train", "val", "test"], 100))
    ids = data.ids[[250, 150, 50, 250]].tolist()
    names = [NEW, NEW.upper(), NEW, NEW]
    shots = pd.DataFrame({"Label": names, "id": ids, "present": [True, "no", 1, "yes"]})
    task = zsbench.fit(Spy(), data, shots=shots, calibrate=False).method.task
    assert revealed(task) == {(ids[0], NEW): 1, (ids[1], NEW): 0, (ids[2], NEW): 1}
    assert (len(task.train), len(task.val)) == (102, 99)
    assert task.labels.seen.tolist() == [False] + [True] * 11


def test_corrections_need_no_seen_label_and_keep_the_threshold(caplog):
    data = dataset(unknown=slice(None))
    shots = pd.DataFrame({"id": data.ids[:1], "label": NEW})
    model = zsbench.fit(Corrected(Doubter(), reach=0.01), data, shots=shots)
    given = model.predict(data, decide=True)
    assert list(zip(given.id, given.label, strict=True)) == [(data.ids[0], NEW)]
    assert not caplog.records


def test_files_of_features_become_training_rows():
    Path("examples").mkdir()
    vectors = np.random.default_rng(0).random((2, 16), np.float32)
    for name, vector in zip("ba", vectors, strict=True):
        np.save(f"examples/{name}.npy", vector)
    Path("examples/shots.csv").write_text(f"path,label,present\nb.npy,{NEW},1\na.npy,{NEW},0\n")
    task = zsbench.fit(Spy(), dataset(), shots="examples/shots.csv", calibrate=False).method.task
    np.testing.assert_array_equal(task.train.pooled[-2:], vectors)
    assert task.shots.dense()[-3:, 0].tolist() == [-1, 1, 0]
    assert task.train_ignored[-2:].all()


@pytest.mark.slow
def test_new_pictures_teach_a_new_name_with_their_regions(cli, tiny):
    write_album()
    imported(cli, "table", "--features", "album", "--backbone", tiny("clip"), "--regions", 2)
    shots = pd.DataFrame({"path": ["album/p03.png", "album/p01.png"], "label": "cow dog"})
    task = zsbench.fit(RegionSpy(), "out.h5", shots=shots, calibrate=False).method.task
    own = zsbench.load_dataset("out.h5").instances.take([3, 1])
    assert (task.labels.names[-1], task.shots.dense()[-2:, -1].tolist()) == ("cow dog", [1, 1])
    np.testing.assert_allclose(task.train.pooled[-2:], own.pooled, atol=1e-2)
    np.testing.assert_allclose(task.train.regions.pooled[-2:], own.regions.pooled, atol=1e-2)


@pytest.mark.parametrize(
    ("table", "flags", "message"),
    [
        ("id,label\nnobody,{new}", [], "ids that the dataset lacks: 'nobody'"),
        ("id,label\n{id},{old}", [], "which the dataset annotates already"),
        ("name,label\n{id},{new}", [], "one of `id`, `path` and `text`"),
        ("id,label\n{id},", [], "row 1 has no label"),
        ("id,label,present\n{id},{new},maybe", [], "row 1 has 'maybe'"),
        ("id,label,present\n{id},{new},1\n{id},{new},0", [], "both yes and no"),
        ("path,label\nlost.png,{new}", [], "what is no file"),
        ("id,label\n{id},{new}", ["-mprototype", "-pifs"], "leave out -p or --shots"),
        ("id,label\n{id},{new}", ["-m", "eszsl"], "eszsl does not learn from shots"),
    ],
)
def test_shots_that_cannot_be_used_are_refused(cli, table, flags, message):
    data = dataset()
    zsbench.save_dataset(data, "data.h5")
    Path("shots.csv").write_text(table.format(id=data.ids[0], new=NEW, old=OLD))
    fit = ["fit", "-d", "data.h5", "--shots", "shots.csv", "-o", "m.npz"]
    assert message in cli(*fit, *(flags or ["-m", "prototype"]), status=2).stderr
    assert not Path("m.npz").exists()
