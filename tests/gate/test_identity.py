"""A dataset is known by its task, and its features by what they are, not by their last bits."""

import json
from pathlib import Path

import numpy as np
import pytest

import samples
import zsbench
from zsbench.gate.sketch import Sketch

RNG = np.random.default_rng(0)
# As a transformer's: far from zero, with one huge column.
FEATURES = (RNG.standard_normal((3000, 200)) + 3 + 12 * (np.arange(200) == 7)).astype(np.float32)
TARGETS = RNG.random((3000, 12)) < 0.2
STUDY = {"protocol": "ifs", "scenario": "known", "metric": "l-map", "trials": 1, "quiet": True}


def in_8_bits(x):
    step = np.ptp(x) / 255
    return np.round((x - x.min()) / step) * step + x.min()


def in_bfloat16(x):
    return ((x.astype(np.float32).view(np.uint32) + 0x8000) & 0xFFFF0000).view(np.float32)


def with_targets(x, rows):
    x = x.copy()
    x[rows, :12] = 3 * TARGETS[rows]
    return x


def matches(x, y):
    one, other = (Sketch.of(zsbench.Instances(own)) for own in (x, y))
    return one.matches(other)


ROUNDINGS = {
    "float64": lambda x: x.astype(np.float64),
    "float16": lambda x: x.astype(np.float16),
    "bfloat16": in_bfloat16,
    "8 bits": in_8_bits,
    "another arithmetic": lambda x: x + 0.05 * np.random.default_rng(1).standard_normal(x.shape),
    "one row's last digits": lambda x: np.concatenate([in_bfloat16(x[:1]), x[1:]]),
}
EDITS = {
    "shuffled rows": lambda x: np.random.default_rng(1).permutation(x),
    "two rows swapped": lambda x: x[[0, 2, 1, *range(3, len(x))]],
    "shuffled columns": lambda x: x[:, ::-1],
    "a column less": lambda x: x[:, 1:],
    "scaled": lambda x: 1.2 * x,
    "noise": lambda x: x + 0.2 * np.random.default_rng(1).standard_normal(x.shape),
    "targets in one row": lambda x: with_targets(x, [1234]),
    "targets in a few rows, rounded": lambda x: with_targets(x, range(5, 3000, 400)).astype("f2"),
    "targets in a tenth, in 8 bits": lambda x: in_8_bits(with_targets(x, range(5, 3000, 10))),
    "faint targets in all rows": lambda x: x + 0.3 * np.pad(TARGETS, [(0, 0), (188, 0)]),
}


@pytest.mark.parametrize("change", [*ROUNDINGS, *EDITS])
def test_a_sketch_tells_rounding_from_edits(change):
    changed = (ROUNDINGS | EDITS)[change](FEATURES)
    assert matches(FEATURES, changed) == matches(changed, FEATURES) == (change in ROUNDINGS)


def test_a_sketch_knows_the_order_of_steps_and_a_constant_array():
    clips = FEATURES.reshape(300, 10, 200)
    assert matches(clips, in_8_bits(clips))
    assert not matches(clips, clips[:, ::-1])
    assert matches(np.zeros((5, 3)), np.zeros((5, 3)))
    assert not matches(np.zeros((5, 3)), np.ones((5, 3)))


def test_stored_sketches_keep_their_meaning():
    stored = {
        "shape": [2, 1, 2],
        "spread": 1.0,
        "unit": 0.000155,
        "sums": "isou7i7uisq+fNIRLu6+fKQjXNxIR6QjpCOkIxSVpCM=",
    }
    assert Sketch(**stored).matches(Sketch.of(zsbench.Instances(np.array([[1, 2], [3, 4]]))))


def content(**changes):
    usual = samples.entries(count=200, name="plain")
    words = usual["embeddings"]["words"]
    return usual | {"similarities": {"related": words @ words.T}} | changes


def write(**changes):
    Path("data.h5").unlink(missing_ok=True)
    zsbench.save_dataset(zsbench.Dataset(**content(**changes)), "data.h5")


def save(path, method="dsp"):
    assert not zsbench.run(dataset="data.h5", method=method, save_baseline=path, **STUDY).failures


@pytest.fixture(scope="module")
def board_text(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("board"))
        write()
        save("board.json", ["dsp", "prior"])
        return Path("board.json").read_text()


@pytest.fixture
def board(board_text):
    Path("board.json").write_text(board_text)


def joined(**changes):
    """The rows that the board gains from `dsp` on a changed copy of its dataset."""
    write(**changes)
    save("mine.json", {"spec": "dsp", "name": "mine"})
    frame = zsbench.leaderboard(["board.json", "mine.json"]).frame
    assert set(frame.dataset) == {"plain"}
    return frame.set_index("name")["mean_rank"].to_dict()


def test_a_rounded_copy_joins_under_any_name_and_is_checked(cli, board):
    words = {"words": content()["embeddings"]["words"].astype(np.float16)}
    rounded = {"features": content()["features"].astype(np.float16), "embeddings": words}
    write(**rounded)
    assert "Passed: 2 same" in cli("check", "board.json").stdout
    renamed = {"name": "copy", "embeddings": {"other": words["words"]}, "similarities": None}
    assert joined(**rounded | renamed) == {"dsp": 2, "mine": 2, "prior": 2}


@pytest.mark.parametrize(
    ("changes", "name"),
    [
        ({"features": content()["targets"], "space": "peek"}, "other features: peek"),
        ({"features": content()["features"][::-1], "name": "big"}, "other features: big"),
        ({"embeddings": {"words": np.eye(12)}}, "other words label vectors: mine"),
        ({"similarities": {"leak": np.eye(12)}}, "other leak similarities: mine"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_inputs_on_the_same_task_are_another_system(board, changes, name):
    assert joined(**changes) == {"dsp": 1.5, "prior": 1.5, f"mine ({name})": 1}
    page = zsbench.leaderboard(["board.json", "mine.json"]).html
    assert "strictly zero-shot methods on other features" in page


@pytest.mark.parametrize(
    ("changes", "on_the_board", "in_a_check"),
    [
        ({"ids": [f"{n:07}" for n in range(200)]}, "the ids of plain", "its ids differ"),
        ({"labels": list("abcdefghijkl")}, "the labels of plain", "its labels differ"),
        ({"targets": content()["targets"] - (np.arange(2400) == 0).reshape(200, 12)},
         "the targets of plain", "its targets differ"),
        ({"partition": ["train", "test"] * 100}, "the splits of plain", "splits plain differently"),
    ],
    ids=["ids", "labels", "one target", "split"],
)  # fmt: skip
def test_another_task_is_refused_with_the_cause(cli, board, changes, on_the_board, in_a_check):
    write(**changes)
    assert in_a_check in cli("check", "board.json", status=2).stderr
    save("mine.json", "prior")
    assert on_the_board in cli("leaderboard", "board.json", "mine.json", status=2).stderr


def test_a_check_refuses_other_features(cli, board):
    write(features=content()["features"][::-1])
    assert "features differ by more than rounding" in cli("check", "board.json", status=2).stderr


def test_a_baseline_of_an_earlier_release_knows_its_data_bit_for_bit(cli, board):
    old = json.loads(Path("board.json").read_text())
    del old["identities"], old["plugins"]
    Path("old.json").write_text(json.dumps(old))
    cli("leaderboard", "old.json", "board.json")
    cli("leaderboard", "board.json", "old.json")
    write(features=content()["features"].astype(np.float16))
    save("mine.json")
    assert "bit for bit" in cli("check", "old.json", status=2).stderr
    assert "bit for bit" in cli("leaderboard", "old.json", "mine.json", status=2).stderr
    cli("leaderboard", "old.json", "board.json", "mine.json")


def test_a_damaged_sketch_is_named(cli, board):
    file = json.loads(Path("board.json").read_text())
    file["identities"][0]["inputs"]["features"]["shape"][2] += 1
    Path("board.json").write_text(json.dumps(file))
    assert "does not fit its shape" in cli("leaderboard", "board.json", status=2).stderr
