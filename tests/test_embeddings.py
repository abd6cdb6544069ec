"""Wide rows stay in their own type, and give the result of their float64 copy."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_array_equal
from samples import embeddings, hard_embeddings
from scipy.spatial.distance import cdist
from twin import assert_same_fit, assert_same_order, walk

from optics_rs import HDBSCAN, OPTICS, AutoOPTICS, DeLiClu, _resources

TYPES = [np.float32, np.float16, np.uint8, np.int8]
HARD = hard_embeddings(900, 140)


def rows_of(dtype, rows=700, columns=150):
    X = embeddings(rows, columns)[0]
    return (X if np.dtype(dtype).kind == "f" else (40 * X + 60).clip(0, 127)).astype(dtype)


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("min_samples", [2, 10, 300])
def test_the_result_is_the_textbook_one(name, min_samples):
    X = HARD[name].astype(float) * (1e100 if name == "tiny" else 1)
    squares = sum((column - column[:, None]) ** 2 for column in X.T)
    assert_same_order(OPTICS(min_samples=min_samples).fit(X), walk(np.sqrt(squares), min_samples))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "correlation"])
def test_each_type_gives_the_result_of_its_wide_copy(dtype, metric):
    X = rows_of(dtype)
    narrow, wide = (OPTICS(metric=metric).fit(rows[50:]) for rows in (X, X.astype(float)))
    assert_same_fit(narrow, wide)
    assert_array_equal(narrow.predict(X[:80]), wide.predict(X[:80].astype(float)))
    assert_array_equal(narrow.outlier_scores(), wide.outlier_scores())


def test_embeddings_may_be_a_column_of_vectors_or_a_tensor():
    tensor = torch.from_numpy(rows_of(np.float32, 200, 20)).bfloat16()
    X = tensor.float().numpy()
    for given in pd.Series(list(X)), pd.Series(X.tolist()), tensor:
        assert_same_fit(OPTICS().fit(given), OPTICS().fit(X))


def test_every_float16_is_read_exactly():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    X = values[np.isfinite(values)].reshape(-1, 32)
    cores = OPTICS(min_samples=2, metric="chebyshev").fit(X).core_distances_
    expected = np.sort(cdist(X.astype(float), X.astype(float), "chebyshev"))[:, 1]
    assert_array_equal(cores, expected.round(15))


@pytest.mark.parametrize("dtype", TYPES)
def test_rows_are_never_widened_in_python_or_in_a_pickle(dtype):
    X = rows_of(dtype, 1000, 1000)
    tracemalloc.start()
    try:
        model = OPTICS(metric="cosine").fit(X)
        model.predict(X[:5])
        assert tracemalloc.get_traced_memory()[1] < X.nbytes + 2 * X.size
    finally:
        tracemalloc.stop()
    assert X.nbytes < len(pickle.dumps(model)) < X.nbytes + 200_000


@pytest.mark.parametrize("make", [OPTICS, DeLiClu, AutoOPTICS, HDBSCAN])
def test_a_model_refers_to_a_memory_map_only_if_asked(make, tmp_path):
    X, keeps = rows_of(np.float32), {"prediction_data": True} if make is HDBSCAN else {}
    np.save(tmp_path / "rows.npy", X)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    copied, shared = (make(copy_X=copies, **keeps).fit(mapped) for copies in (True, False))
    assert np.shares_memory(shared._rows_, mapped)
    assert not np.shares_memory(copied._rows_, mapped)
    restored = pickle.loads(pickle.dumps(shared))
    for model in (shared, restored):
        assert_same_fit(model, copied)
        assert_array_equal(model.predict(X[:90] * 1.01), copied.predict(X[:90] * 1.01))


def test_progress_counts_only_the_pairs_that_are_searched(monkeypatch):
    def total(rows):
        totals, plain = {}, _resources.Resources

        def report(stage, _, total):
            totals[stage] = total

        with monkeypatch.context() as patch:
            patch.setattr(
                _resources, "Resources", lambda *given: plain(*given)._replace(report=report)
            )
            OPTICS().fit(rows)
        return totals["neighbours"]

    rng = np.random.default_rng(0)
    noise = rng.normal(size=(9000, 200))
    far_groups = noise + 100 * rng.normal(size=(30, 200)).repeat(300, axis=0)
    assert total(far_groups) < total(noise) / 2


def test_clumps_with_tiles_of_their_own_give_the_textbook_result():
    rng = np.random.default_rng(0)
    clumps = rng.integers(-9, 9, (50, 130)).repeat(rng.integers(2, 160, 50), axis=0)
    clumps += rng.random(clumps.shape) < 0.02
    X = rng.permutation(np.r_[clumps, rng.integers(-9, 9, (40, 130))]).astype(float)
    # These products are exact, as the values are small whole numbers.
    lengths = np.square(X).sum(axis=1)
    distances = np.sqrt(lengths + lengths[:, None] - 2 * X @ X.T)
    assert_same_order(OPTICS().fit(X), walk(distances, 5))
