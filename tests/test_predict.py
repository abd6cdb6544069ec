"""`predict` against its definition."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from oracle import cdist
from samples import KINDS, blobs, generate, word_counts
from sklearn.exceptions import NotFittedError

from optics_rs import OPTICS

METHODS = ["xi", "dbscan", "hdbscan", "local_maxima"]


def cut(eps, **params):
    return OPTICS(cluster_method="dbscan", eps=eps, **params)


def by_definition(model, distances, level):
    offers = np.maximum(np.around(distances, 15), model.core_distances_)
    offers[distances > model.max_eps] = np.inf
    is_within = offers.min(axis=1) <= np.around(level, 15)
    labels = np.where(is_within, model.labels_[offers.argmin(axis=1)], -1)
    is_equal = (distances < 1e-14) & (model.labels_ >= 0)
    return np.where(is_equal.any(axis=1), model.labels_[is_equal.argmax(axis=1)], labels)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("columns", [1, 2, 3, 6, 40])
@pytest.mark.parametrize("is_limited", [False, True])
def test_a_new_row_takes_the_cheapest_offer_within_the_cut(kind, columns, is_limited):
    X, new = np.split(generate(kind, 900, columns), [500])
    eps = max(0.05, np.median(OPTICS().fit(X).core_distances_))
    model = cut(eps, max_eps=eps if is_limited else np.inf).fit(X)
    labels = model.predict(new)
    assert_array_equal(labels, by_definition(model, cdist(new, X), eps), strict=True)
    assert labels.min() == -1 < labels.max()


@pytest.mark.parametrize(
    "metric",
    [
        "cityblock",
        "chebyshev",
        "canberra",
        "braycurtis",
        "hamming",
        "seuclidean",
        "cosine",
        "mahalanobis",
    ],
)
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_every_form_of_search_agrees(metric, form):
    X, new = np.split(word_counts(500, 30, 0.1), [350])
    params = {"seuclidean": {"V": X.var(axis=0, ddof=1)}, "mahalanobis": {"VI": np.eye(30)}}
    # Between the levels of the data, so that the last digit of a distance decides nothing.
    eps = 1.0001 * np.median(
        OPTICS(metric=metric, metric_params=params.get(metric)).fit(X).core_distances_
    )
    model = cut(eps, metric=metric, metric_params=params.get(metric)).fit(form(X))
    distances = cdist(new, X, metric, **params.get(metric, {}))
    expected = by_definition(model, distances, eps)
    # SciPy's last digits can break a tie between offers another way.
    offers = np.maximum(distances, model.core_distances_)
    is_cheapest = offers <= offers.min(axis=1, keepdims=True) + 1e-12
    for given in (new, scipy.sparse.csr_array(new)):
        labels = model.predict(given)
        is_tied = (is_cheapest & (model.labels_ == labels[:, None])).any(axis=1)
        is_inexact = metric in ("cosine", "mahalanobis")
        assert ((labels == expected) | (is_inexact & is_tied & (expected >= 0))).all()
    assert len(set(expected)) > 1


def test_boolean_rows_and_callables():
    X, new = np.split(word_counts(300, 20, 0.2) > 0, [200])
    model = cut(0.55, metric="jaccard").fit(X)
    assert_array_equal(model.predict(new), by_definition(model, cdist(new, X, "jaccard"), 0.55))
    model = cut(0.16, metric="hamming").fit(X)
    assert_array_equal(model.predict(new), model.predict(new.astype(float)))
    model = cut(3, metric=lambda a, b: np.abs(a - b).sum()).fit(X)
    assert_array_equal(model.predict(new), by_definition(model, cdist(new, X, "cityblock"), 3))


@pytest.mark.parametrize("method", METHODS)
def test_precomputed_and_pickled_models_predict_alike(method):
    X, new = np.split(generate("continuous", 600, 2), [400])
    params = {
        "min_samples": 10,
        "cluster_method": method,
        "eps": 0.5 if method == "dbscan" else None,
    }
    model = OPTICS(**params).fit(X)
    expected, distances = model.predict(new), cdist(new, X)
    assert len(set(expected)) > 2
    given = OPTICS(metric="precomputed", **params).fit(cdist(X, X))
    assert_array_equal(given.predict(distances), expected)
    assert_array_equal(given.predict(np.asfortranarray(distances)), expected)
    assert_array_equal(given.predict(scipy.sparse.csr_array(distances)), expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(new), expected)


@pytest.mark.parametrize("method", METHODS)
def test_centres_join_their_clusters_and_far_rows_are_noise(method):
    eps = 1.5 if method == "dbscan" else None
    model = OPTICS(min_samples=15, min_cluster_size=30, cluster_method=method, eps=eps).fit(blobs())
    labels = model.predict([[0, 0], [10, 0], [20, 0], [10, 50]])
    assert_array_equal(labels, [*(np.median(part) for part in np.split(model.labels_, 3)), -1])
    assert len(set(labels)) == 4


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("form", ["tree", "scan", "sparse", "cosine", "bits", "matrix", "callable"])
def test_a_row_equal_to_clustered_rows_gets_one_of_their_labels(method, kind, form):
    X = generate(kind, 60 if form == "callable" else 400, 2 if form in ("tree", "matrix") else 20)
    X = X > 0 if form == "bits" else X
    metric, data = {
        "sparse": ("euclidean", scipy.sparse.csr_array(np.pad(X, [(0, 0), (0, 80)]))),
        "cosine": ("cosine", X),
        "bits": ("jaccard", X),
        "matrix": ("precomputed", cdist(X, X)),
        "callable": (lambda a, b: np.abs(a - b).sum(), X),
    }.get(form, ("euclidean", X))
    model = OPTICS(metric=metric).fit(data)
    eps = np.median(model.core_distances_) if method == "dbscan" else None
    labels = model.set_params(cluster_method=method, eps=eps).fit(data).labels_
    is_clustered_copy = (X[:, None] == X).all(axis=2) & (labels >= 0)
    is_theirs = (is_clustered_copy & (model.predict(data)[:, None] == labels)).any(axis=1)
    assert is_theirs.any()
    assert_array_equal(is_theirs, is_clustered_copy.any(axis=1))


@pytest.mark.parametrize(
    "form",
    [
        lambda times: times[:, None],
        lambda times: (times - times[0])[:, None],
        lambda times: pd.DataFrame({"when": times}),
        lambda times: pl.DataFrame({"when": times}),
        lambda times: [[time] for time in times],
    ],
)
def test_times_in_another_unit_are_refused_and_so_are_missing_ones(form):
    times = (1.7e12 + 1e6 * blobs()[:, 0]).astype("datetime64[ms]")
    model = OPTICS(cluster_method="hdbscan", min_cluster_size=20).fit(form(times))
    assert_array_equal(model.predict(form(times)), np.repeat([0, 1, 2], 40))
    with pytest.raises(ValueError, match=r"times in ns.* in ms\. Convert"):
        pickle.loads(pickle.dumps(model)).predict(form(times.astype("datetime64[ns]")))
    times[7] = "NaT"
    with pytest.raises(ValueError, match="NaN"):
        model.fit(form(times))


def test_answers_depend_on_the_last_fit_alone():
    X = blobs()
    model = cut(1.5).fit(X)
    X += 100
    model.set_params(eps=1e-9, metric="cosine")
    assert_array_equal(model.predict([[0, 0], [100, 100]]), [0, -1])
    model.set_params(eps=1.5, metric="euclidean").fit(X)
    assert_array_equal(model.predict([[0, 0], [100, 100]]), [-1, 0])


def test_without_core_rows_all_is_noise():
    with pytest.warns(UserWarning, match="All reachability"):
        model = OPTICS(max_eps=1e-6).fit(blobs())
    assert_array_equal(model.predict(blobs()), -1)


def test_bad_rows_are_named():
    with pytest.raises(NotFittedError):
        OPTICS().predict([[0, 0]])
    model = OPTICS().fit(pd.DataFrame(blobs(), columns=["x", "y"]))
    for rows, cause in [
        ({"y": [0], "x": [0]}, "feature names"),
        ({"x": [np.nan], "y": [0]}, "NaN"),
        ({"x": [1e200], "y": [0]}, "scale"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.predict(pd.DataFrame(rows))
    model = OPTICS(metric="precomputed").fit(cdist(blobs(), blobs()))
    for rows, cause in [(np.ones((2, 7)), "120 features"), (-np.ones((2, 120)), "Negative")]:
        with pytest.raises(ValueError, match=cause):
            model.predict(rows)
