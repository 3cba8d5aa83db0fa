"""Peak private memory of whole commands, on synthetic files of the largest datasets' shapes."""

import h5py
import numpy as np
import pytest
from commands import GB, measured

PAPER_SIZES = "hidden=512,dense=2048,semantic_hidden=700,embedding_size=800"


def write_dataset(path, shape, labels, positives):
    rng = np.random.default_rng(0)
    count, step = shape[0], max(1, (1 << 24) // int(np.prod(shape[1:])))
    block = rng.standard_normal((step, *shape[1:]), np.float32).astype(np.float16)
    with h5py.File(path, "w") as file:
        file.attrs.update(format="zsbench-dataset", version=1, synthetic=True)
        features = file.create_dataset("features", shape, np.float16)
        for start in range(0, count, step):
            features[start : start + step] = block[: count - start]
        file["targets"] = (rng.random((count, labels), np.float32) < positives / labels).view("i1")
        file["ids"] = [f"{number:06}" for number in range(count)]
        file["labels"] = [f"label {number}" for number in range(labels)]
        file["embeddings/words"] = rng.standard_normal((labels, 300))
    return path


def one_run(dataset, method, out):
    return measured("-d", dataset, "-m", method, "-p", "ifs", "--out", out)


def test_jlre_at_breakfasts_shape(tmp_path, figure):
    dataset = write_dataset(tmp_path / "data.h5", (1989, 300, 4096), 49, 5)
    seconds, peak = one_run(dataset, f"jlre:epochs=1,{PAPER_SIZES}", tmp_path)
    figure(
        f"{peak / GB:.2f} GB for a file of {dataset.stat().st_size / GB:.1f} GB, {seconds:.0f} s"
    )
    dataset.unlink()
    assert peak < 3.4 * GB  # The aim is 3.


@pytest.fixture(scope="module")
def nus_wide(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    paths = [write_dataset(folder / f"{n}.h5", (n, 2048), 1006, 6) for n in (26_965, 269_648)]
    yield paths
    for path in paths:
        path.unlink()


@pytest.mark.parametrize("method", ["eszsl", "fast0tag:epochs=1", "jlre:epochs=1"])
def test_nus_wides_shape_and_a_tenth_of_it(tmp_path, nus_wide, figure, method):
    (short, small), (long, large) = (one_run(path, method, tmp_path) for path in nus_wide)
    figure(f"{large / GB:.2f} GB and {long:.0f} s; a tenth {small / GB:.2f} GB and {short:.0f} s")
    assert large < 8 * GB
    assert max(long / short, large / small) < 13
