"""An approximate fit reaches its recall, reports true distances, and is the same everywhere."""

import pickle
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import embeddings, hard_embeddings
from sklearn.metrics import adjusted_rand_score
from twin import assert_same_fit

import optics_rs
from optics_rs import HDBSCAN, OPTICS, AutoOPTICS, DeLiClu, sweep

ROWS, COLUMNS = 32_000, 24
X, TOPICS = embeddings(ROWS, COLUMNS)
ESTIMATORS = [OPTICS, DeLiClu, HDBSCAN, AutoOPTICS]


@cache
def fitted(recall, metric="euclidean", min_samples=10):
    return OPTICS(min_samples=min_samples, metric=metric, recall=recall).fit(X)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("recall", [0.7, 0.95])
def test_the_reported_recall_is_that_of_all_rows(recall, metric):
    # With one neighbour, a row has found it if its core distance is the exact one.
    model, exact = fitted(recall, metric, 2), fitted(1, metric, 2)
    assert recall <= model.recall_ < 1 == exact.recall_
    found = np.mean(model.core_distances_ == exact.core_distances_)
    assert found == pytest.approx(model.recall_, abs=0.01)


def test_distances_are_true_ones_and_err_upwards():
    model, exact = fitted(0.95), fitted(1)
    assert (model.core_distances_ >= exact.core_distances_).all()
    assert exact.core_distances_.mean() < model.core_distances_.mean()
    assert model.core_distances_.mean() < 1.005 * exact.core_distances_.mean()
    rows = model.ordering_[1:]
    sources = model.predecessor_[rows]
    distances = np.linalg.norm(X[rows].astype(float) - X[sources], axis=1)
    offers = np.maximum(distances, model.core_distances_[sources])
    assert_allclose(model.reachability_[rows], offers, rtol=1e-12)


def test_the_result_depends_on_neither_threads_nor_instructions(monkeypatch):
    monkeypatch.setattr(optics_rs._resources, "USES_AVX512", False)
    for threads in (1, 7):
        model = OPTICS(min_samples=10, recall=0.95, n_jobs=threads).fit(X.astype(float))
        assert_same_fit(model, fitted(0.95))
        assert model.recall_ == fitted(0.95).recall_


@pytest.mark.parametrize(
    "name", ["sorted by class", "near-copies", "far groups", "ties and copies"]
)
def test_hard_rows_are_joined_and_reach_the_recall(name):
    rows = hard_embeddings(ROWS + 6000, COLUMNS)[name]
    model, exact = (OPTICS(min_samples=2, recall=recall).fit(rows) for recall in (0.9, 1))
    assert np.isfinite(model.reachability_).sum() == len(rows) - 1
    assert model.recall_ >= 0.9
    assert np.mean(model.core_distances_ == exact.core_distances_) > 0.89


def test_a_small_far_cluster_is_found():
    rows = np.r_[X, X[:12] / 10 + 1000]
    model = HDBSCAN(min_cluster_size=10, recall=0.9).fit(rows)
    assert model.recall_ < 1
    assert model.labels_[-1] >= 0
    assert_array_equal(np.flatnonzero(model.labels_ == model.labels_[-1]), np.arange(12) + ROWS)


@pytest.mark.parametrize(
    ("rows", "params"),
    [
        (X[:3000], {}),
        (X[:, :3], {}),
        (X[:21_000], {"metric": "manhattan"}),
        (np.random.default_rng(0).normal(size=(21_000, 64)), {}),
    ],
    ids=["few", "narrow", "no route", "noise"],
)
def test_the_fit_is_exact_where_that_is_as_cheap(rows, params):
    model = OPTICS(recall=0.95, **params).fit(rows)
    assert model.recall_ == 1
    assert_same_fit(model, OPTICS(**params).fit(rows))


def test_clusters_are_as_good_as_the_exact_ones():
    models = [AutoOPTICS(recall=recall).fit(X) for recall in (0.98, 1)]
    assert models[0].recall_ < 1
    scores = [adjusted_rand_score(TOPICS, model.labels_) for model in models]
    assert scores[0] == pytest.approx(scores[1], abs=0.02)


@pytest.mark.parametrize("make", [OPTICS, AutoOPTICS])
def test_a_stored_model_answers_as_the_fitted_one_does(make):
    model = make(recall=0.9).fit(X)
    restored = pickle.loads(pickle.dumps(model))
    assert restored.recall_ == model.recall_ < 1
    assert_array_equal(restored.predict(X[:300] * 1.01), model.predict(X[:300] * 1.01))
    assert_array_equal(restored.outlier_scores("lof"), model.outlier_scores("lof"))
    assert_array_equal(restored.outlier_scores(), model.outlier_scores())


def test_each_model_of_a_sweep_is_its_own_fit():
    for model in sweep(OPTICS(recall=0.95), X, [2, 10]):
        assert_same_fit(model, fitted(0.95, min_samples=model.min_samples))


@pytest.mark.parametrize("make", ESTIMATORS)
@pytest.mark.parametrize("recall", [0, -0.5, 1.01, np.nan, "high", None])
def test_a_recall_outside_its_range_is_refused(make, recall):
    with pytest.raises(ValueError, match="'recall' parameter"):
        make(recall=recall).fit(X[:50])
