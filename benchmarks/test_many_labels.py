"""Whole commands at the number of Open Images' labels and beyond, on synthetic data."""

import numpy as np
import pytest
from commands import GB, measured

import zsbench

OPEN_IMAGES = (125_436, 7_586, 768)


def write_dataset(path, train, test, labels, dim, unlisted=0):
    """Each instance has about 8 positives, and where the rest is ignored, 4 verified negatives."""
    rng, count = np.random.default_rng(0), train + test
    words = rng.standard_normal((labels, dim), np.float32)
    columns = rng.integers(labels, size=(count, 12))
    features = 10 * rng.standard_normal((count, dim), np.float32)
    for own in columns.T[:8]:
        features += words[own]
    rows, values = np.repeat(np.arange(count), 12), np.tile(np.arange(12) < 8, count).view("i1")
    names = [f"label {number}" for number in range(labels)]
    dataset = zsbench.Dataset(
        features=features,
        targets=zsbench.SparseTargets.of_cells(
            rows, columns.ravel(), values, (count, labels), unlisted
        ),
        labels=names,
        ids=[f"{number:016x}" for number in range(count)],
        partition=["train"] * train + ["test"] * test,
        published_unseen=names[-labels * 400 // 7586 :],
        embeddings={"words": words},
        space="joint",
        embedding_spaces={"words": "joint"},
        synthetic=True,
    )
    zsbench.save_dataset(dataset, path)
    return path


@pytest.mark.parametrize(("keeping", "most"), [("--keep-scores", 5.8), ("--no-scores", 4)])
def test_cosine_at_the_shape_of_open_images(tmp_path, timed, figure, keeping, most):
    count, labels, dim = OPEN_IMAGES
    dataset = write_dataset(tmp_path / "data.h5", 1000, count, labels, dim, unlisted=-1)
    seconds, peak = measured(
        "open-images", "-d", dataset, "-m", "cosine", keeping, "--out", tmp_path
    )
    for path in [dataset, *tmp_path.glob("store/*")]:
        path.unlink()
    x, words = (np.random.default_rng(0).random((n, dim), np.float32) for n in (count, labels))
    bare, size = timed(lambda: (x @ words.T).nbytes, 2)
    figure(
        f"{seconds:.1f} s, {seconds / bare:.2f} times the product's {bare:.1f} s; "
        f"{peak / GB:.2f} GB, {peak / size:.2f} times the scores' {size / GB:.2f} GB"
    )
    assert seconds <= most * bare  # The aim is 3.
    assert peak <= 1.5 * size


def test_prior_at_30_000_labels(tmp_path, figure):
    dataset = write_dataset(tmp_path / "data.h5", 1600, 400, 30_000, 300)
    seconds, peak = measured("-d", dataset, "-m", "prior", "-p", "ifs", "--out", tmp_path)
    figure(f"{peak / GB:.2f} GB, {seconds:.1f} s")
    assert peak < GB


@pytest.fixture(scope="module")
def narrow_and_wide(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    return [write_dataset(folder / f"{n}.h5", 6000, 2000, n, 768) for n in (759, 7586)]


@pytest.mark.parametrize(
    "method",
    [
        *("cosine", "eszsl", "fast0tag:epochs=3", "sdl:epochs=3", "taep:iterations=20"),
        *("kernel-transfer", "stacked-transfer"),
    ],
)
def test_ten_times_the_labels(tmp_path, narrow_and_wide, timed, figure, method):
    """In this process, so that starting Python and torch does not flatter the ratio."""

    def study(dataset):
        choices = {"protocol": "ifs:unseen=published", "trials": 1, "force": True, "quiet": True}
        results = zsbench.run(dataset=dataset, method=method, out=tmp_path, **choices)
        assert [outcome.status for outcome in results.outcomes] == ["done"]

    short, long = (timed(lambda path=path: study(path), 2)[0] for path in narrow_and_wide)
    figure(f"{long:.2f} s, {long / short:.1f} times the {short:.2f} s at a tenth of the labels")
    assert long <= 15 * short
