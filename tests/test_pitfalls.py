"""Inputs on which OPTICS is easily wrong, crashes, or lets a mistake pass."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from oracle import cdist
from samples import blobs, generate, word_counts
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import adjusted_rand_score
from twin import assert_same_fit, assert_same_order, walk

from optics_rs import OPTICS, cluster_optics_dbscan, compute_optics_graph

B = blobs()
SCALED_METRICS = [
    *[{"metric": name} for name in ("euclidean", "manhattan", "chebyshev", "sqeuclidean")],
    *[{"metric": name} for name in ("seuclidean", "mahalanobis", "cosine", "canberra")],
    {"metric": "nan_euclidean"},
    {"p": 4},
]


def test_an_infinite_cut_gives_one_cluster():
    model = OPTICS(cluster_method="dbscan").fit(B)
    assert set(model.labels_) == {0}
    model = OPTICS(max_eps=2).fit(np.vstack([B, [50, 50]]))
    labels = cluster_optics_dbscan(
        reachability=model.reachability_,
        core_distances=model.core_distances_,
        ordering=model.ordering_,
        eps=np.inf,
    )
    assert_array_equal(labels, np.repeat([0, 1, 2, -1], [40, 40, 40, 1]))


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize("columns", [2, 16, 100])
def test_a_large_offset_does_not_cancel(form, columns):
    X = np.pad(B, [(0, 0), (0, columns - 2)])
    X[:, 0] += 1.7e9
    assert_same_order(OPTICS(metric="euclidean").fit(form(X)), walk(cdist(X, X), 5))


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_a_large_offset_does_not_cancel_in_estimated_parameters(metric):
    X = (B * 64).round() / 64
    near, far = (OPTICS(metric=metric).fit(X + offset).core_distances_ for offset in (0, 1.7e9))
    assert_allclose(far, near, rtol=1e-11)


@pytest.mark.parametrize(
    ("p", "names"),
    [(2, ["euclidean", "l2"]), (1, ["manhattan", "cityblock", "l1"]), (np.inf, ["chebyshev"])],
)
@pytest.mark.parametrize("algorithm", ["auto", "ball_tree", "kd_tree", "brute"])
def test_all_spellings_of_a_metric_agree(p, names, algorithm):
    X = generate("one_decimal", 200, 3)
    for name in names:
        model = OPTICS(metric=name, algorithm=algorithm, leaf_size=3)
        assert_same_fit(model.fit(X), OPTICS(p=p).fit(X))


@pytest.mark.parametrize("eps", [2 / 3, 1 / 3, 0.1 + 0.2, 2**0.5, 2e-7 / 3, 2e-12 / 3, 2e9 / 3])
@pytest.mark.parametrize("name", ["eps", "max_eps"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "precomputed"])
def test_rows_exactly_eps_apart_are_neighbours(eps, name, metric):
    X = [[0, eps], [eps, 0]] if metric == "precomputed" else [[0], [eps]]
    model = OPTICS(min_samples=2, metric=metric, cluster_method="dbscan", **{name: eps})
    assert model.fit(X).labels_.tolist() == [0, 0]


@pytest.mark.parametrize("parameters", SCALED_METRICS, ids=str)
@pytest.mark.parametrize("exponent", [-57, -300, -600, 100, 532, 1000])
def test_an_extreme_scale_keeps_the_labels_or_is_named(parameters, exponent):
    expected = OPTICS(**parameters).fit(B).labels_
    try:
        outcome = OPTICS(**parameters).fit(B * 2.0**exponent).labels_
    except ValueError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert "scale" in outcome
        assert abs(exponent) > 500
    else:
        assert_array_equal(outcome, expected)


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_tiny_distances_keep_their_labels(form):
    model = OPTICS(metric="precomputed").fit(form(cdist(B, B) * 2.0**-57))
    assert_array_equal(model.labels_, OPTICS().fit(B).labels_)
    model = OPTICS(cluster_method="dbscan", eps=2.0**-56).fit(form(B * 2.0**-57))
    assert_array_equal(model.labels_, np.repeat([0, 1, 2], 40))


@pytest.mark.parametrize(
    ("parameters", "value"),
    [
        ({"metric": "correlation"}, 0),
        ({"metric": "correlation", "metric_params": {"w": np.ones(40)}}, 0),
        ({"metric": "nan_euclidean"}, np.nan),
        ({"metric": lambda a, b: 1.0 if a.sum() and b.sum() else np.nan}, 0),
    ],
)
@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_an_undefined_distance_names_its_row(parameters, value, form):
    X = word_counts(30, 40)
    X[17] = value
    with pytest.raises(ValueError, match=r"row 17\b"):
        OPTICS(**parameters).fit(form(X))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "canberra", "hamming"])
def test_duplicates_are_clusters_without_a_warning(metric):
    X = np.repeat([[1, 2, 4], [9, 3, 1], [5, 11, 2]], 8, axis=0)
    assert adjusted_rand_score(OPTICS(metric=metric).fit(X).labels_, np.repeat([0, 1, 2], 8)) == 1


def test_no_cluster_is_an_empty_hierarchy_of_integers():
    with pytest.warns(UserWarning, match="All reachability values are inf"):
        model = OPTICS(max_eps=1e-3).fit(B)
    assert_array_equal(model.cluster_hierarchy_, np.empty((0, 2), int), strict=True)


def test_nothing_survives_from_an_earlier_fit():
    model = OPTICS().fit(pd.DataFrame(B, columns=["x", "y"]))
    model.set_params(cluster_method="dbscan").fit(B[:50])
    assert vars(model).keys() == vars(OPTICS(cluster_method="dbscan").fit(B)).keys()
    assert not hasattr(model, "cluster_hierarchy_")
    assert not hasattr(model, "feature_names_in_")


def test_a_failed_fit_leaves_the_earlier_one():
    model = OPTICS().fit(B)
    with pytest.raises(ValueError, match="min_samples"):
        model.fit(np.ones((3, 7)))
    assert model.n_features_in_ == 2
    assert_same_fit(model, OPTICS().fit(B))


@pytest.mark.parametrize("metric", ["minkowski", "manhattan", "cosine", "jaccard", "hamming"])
def test_sparse_features_are_not_made_dense(metric):
    narrow = scipy.sparse.csr_array(word_counts(300, 50) > 0)
    wide = scipy.sparse.csr_array((narrow.data, narrow.indices * 2000, narrow.indptr), (300, 10**5))
    tracemalloc.start()
    try:
        model = OPTICS(metric=metric).fit(wide)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 300 * 10**5 / 10
    assert_array_equal(model.ordering_, OPTICS(metric=metric).fit(narrow.toarray()).ordering_)


@pytest.mark.parametrize(
    "container",
    [
        np.ndarray.tolist,
        list,
        pd.DataFrame,
        lambda X: pd.DataFrame(X, dtype="boolean"),
        pl.DataFrame,
        scipy.sparse.csc_matrix,
    ],
)
@pytest.mark.parametrize("metric", ["jaccard", "hamming"])
def test_any_container_under_a_boolean_metric(container, metric):
    X = word_counts(60, 20, density=0.3) > 0
    assert_same_fit(OPTICS(metric=metric).fit(container(X)), OPTICS(metric=metric).fit(X))


@pytest.mark.parametrize("container", [np.array, np.ndarray.tolist, scipy.sparse.csr_array])
def test_numbers_under_a_boolean_metric_give_one_warning(container):
    X = word_counts(60, 40) / -4
    with pytest.warns(DataConversionWarning, match="boolean for metric dice") as caught:
        model = OPTICS(metric="dice").fit(container(X))
    assert [warning.filename for warning in caught] == [__file__]
    assert_same_fit(model, OPTICS(metric="dice").fit(X != 0))


def test_a_warning_points_at_the_callers_line():
    options = {"p": 2, "metric_params": None, "algorithm": "auto", "leaf_size": 30, "n_jobs": None}
    with pytest.warns(DataConversionWarning) as from_function:
        compute_optics_graph(B, min_samples=5, max_eps=np.inf, metric="dice", **options)
    with pytest.warns(UserWarning, match="similarity") as from_method:
        OPTICS(metric="precomputed").fit(np.eye(9))
    assert {warning.filename for warning in [*from_function, *from_method]} == {__file__}


def test_an_infinite_distance_is_no_edge():
    distances = cdist(B, B)
    distances[distances > 0.5] = np.inf
    assert_same_fit(OPTICS(metric="precomputed").fit(distances), OPTICS(max_eps=0.5).fit(B))


def test_the_ends_of_parameter_ranges():
    assert OPTICS(xi=1.0).fit(B).labels_.shape == (len(B),)
    assert set(OPTICS(min_cluster_size=1.0).fit(B).labels_) <= {-1, 0}
    assert set(OPTICS(max_eps=0).fit(np.repeat(B[:3], 5, axis=0)).labels_) == {0, 1, 2}
    assert_allclose(OPTICS(min_samples=1.0).fit(B).core_distances_, cdist(B, B).max(axis=1))


@pytest.mark.parametrize("X", [[[48.9, 2.4], [51.5, -0.1]], [[0.1, 0.2], [-2.1, 0.6]]])
def test_haversine_asks_for_latitude_first_and_radians(X):
    with pytest.raises(ValueError, match="latitude, then longitude, in radians"):
        OPTICS(min_samples=2, metric="haversine").fit(X)


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_a_similarity_matrix_is_named(form):
    similarities = form(np.exp(-cdist(B[::2], B[::2])))
    with pytest.warns(UserWarning, match="similarity"):
        model = OPTICS(metric="precomputed").fit(similarities)
    assert_same_fit(model, sklearn.cluster.OPTICS(metric="precomputed").fit(similarities))


def test_an_ignored_eps_is_named():
    with pytest.warns(UserWarning, match="eps is ignored"):
        model = OPTICS(eps=0.5).fit(B)
    assert_same_fit(model, OPTICS().fit(B))
