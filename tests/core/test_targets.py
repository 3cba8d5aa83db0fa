"""Sparse targets against the same operations on a dense matrix."""

import hashlib
import json

import h5py
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import samples
import zsbench
from zsbench import SparseTargets
from zsbench._utils.hashing import digest, identity_of_blocks
from zsbench.data import hdf5 as writing

matrices = arrays(np.int8, array_shapes(min_dims=2, max_dims=2), elements=st.integers(-1, 1))
unlisted = st.sampled_from([0, -1])


@given(matrices, unlisted, st.integers(0, 99))
def test_rows_and_columns_are_taken_as_numpy_takes_them(matrix, unlisted, seed):
    rng, targets = np.random.default_rng(seed), SparseTargets.of_dense(matrix, unlisted)
    rows, columns = rng.integers(len(matrix), size=4), rng.permutation(matrix.shape[1])[:3]
    mask = rng.random(len(matrix)) < 0.5
    taken = targets.take(rows, columns)
    assert taken.dense().tolist() == matrix[np.ix_(rows, columns)].tolist()
    assert np.array_equal(taken.cells(1), np.nonzero(taken.dense() == 1))
    assert np.array_equal(targets.take(mask).dense(), matrix[mask])
    assert np.array_equal(targets.transposed().dense(), matrix.T)
    assert np.array_equal(targets.positives().toarray(), matrix == 1)


@given(matrices, unlisted, st.integers(-1, 1), st.sampled_from([None, 0, 1]))
def test_counts_and_replacements_are_those_of_the_dense_matrix(matrix, unlisted, value, axis):
    targets = SparseTargets.of_dense(matrix, unlisted)
    assert np.array_equal(targets.count(value, axis), np.sum(matrix == value, axis))
    replaced = targets.replaced({-1: value})
    assert np.array_equal(replaced.dense(), np.where(matrix == -1, value, matrix))
    both = SparseTargets.stacked([targets, SparseTargets.of_dense(matrix, -1 - unlisted)])
    assert np.array_equal(both.dense(), np.vstack([matrix, matrix]))


def test_blocks_have_the_digest_that_the_whole_matrix_had_in_the_first_release():
    matrix = samples.entries()["targets"]
    whole = ["|i1", matrix.shape, hashlib.sha256(matrix.tobytes()).hexdigest()]
    expected = hashlib.sha256(json.dumps([whole]).encode()).hexdigest()
    assert digest(identity_of_blocks([matrix[:7], matrix[7:]], np.int8, matrix.shape)) == expected


@pytest.mark.parametrize("form", [scipy.sparse.csc_matrix, scipy.sparse.coo_array])
def test_a_dataset_takes_scipys_matrices(form):
    sparse = samples.dataset(targets=form(samples.entries()["targets"]))
    assert sparse.fingerprint() == samples.dataset().fingerprint()


@pytest.fixture
def sparse_file(monkeypatch):
    monkeypatch.setattr(writing, "SPARSE_ABOVE_CELLS", 100)
    targets = np.random.default_rng(0).choice([-1, 0, 1], (120, 12), p=[0.8, 0.1, 0.1])
    dataset = samples.dataset(targets=targets)
    zsbench.save_dataset(dataset, "data.h5")
    return dataset


def test_a_file_of_many_cells_lists_the_verified_ones_alone(sparse_file):
    with h5py.File("data.h5") as file:
        assert file.attrs["version"] == 2
        assert len(file["targets/values"]) == np.sum(sparse_file.targets != -1)
    assert zsbench.load_dataset("data.h5").fingerprint() == sparse_file.fingerprint()


def test_a_file_of_few_cells_stays_at_version_1():
    zsbench.save_dataset(samples.dataset(), "data.h5")
    with h5py.File("data.h5") as file:
        assert file.attrs["version"] == 1
        assert np.array_equal(file["targets"], samples.entries()["targets"])


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("starts", lambda a: a[::-1], "rise from 0"),
        ("starts", lambda a: a[:-2], "as many `columns`"),
        ("columns", lambda a: a + 1, "from 0 to 11"),
        ("columns", lambda a: a * 0, "in order, and once each"),
        ("columns", lambda a: a + 0.5, "`columns` of"),
        ("values", lambda a: a.astype(int) + 256, "`values` of"),
        ("values", lambda a: a * 2, "but hold 2"),
        ("values", lambda a: a[None], "the list targets/values"),
    ],
)
def test_damaged_sparse_targets_are_named(sparse_file, part, change, message):
    with h5py.File("data.h5", "r+") as file:
        file[f"targets/{part}"] = change(file.pop(f"targets/{part}")[()])
    with pytest.raises(zsbench.InputError, match=message):
        zsbench.load_dataset("data.h5")


def test_a_task_gives_both_forms_and_keeps_them_equal():
    targets = np.random.default_rng(0).integers(-1, 2, (120, 12))
    task, *_ = samples.task_of(samples.dataset(targets=targets))
    expected = targets[np.ix_(task.train.ids.astype(int), task.labels.seen)]
    assert np.array_equal(task.sparse_train.dense(), expected)
    assert np.array_equal(task.train_targets, expected == 1)
    assert np.array_equal(task.train_ignored, expected == -1)
    changed = task.replace(train_ignored=np.zeros_like(task.train_ignored))
    assert np.array_equal(changed.sparse_train.dense(), expected == 1)
