"""Euclidean results are equal, not close, to scikit-learn's and to the textbook walk."""

import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_array_equal
from oracle import cdist, needs_unfused_scikit_learn
from samples import KINDS, generate, real, word_counts
from twin import Order, assert_same_fit, assert_same_order, core_distances, walk

import optics_rs
from optics_rs import OPTICS

REAL_SETS = [
    "diamonds",
    "geonames_cities",
    "letter",
    "lidar_autzen",
    "lidar_lone_star",
    "pixels_china",
    "pixels_hubble",
    "satellite",
    "shuttle",
]


def their_fit(X, **parameters):
    # Duplicate rows make scikit-learn divide by zero.
    with np.errstate(divide="ignore"):
        return sklearn.cluster.OPTICS(algorithm="kd_tree", **parameters).fit(X)


def middling_radius(distances, min_samples):
    """A radius at which most rows are core, and which is no distance in the data."""
    return 1.0001 * np.quantile(core_distances(distances, min_samples), 0.7)


def test_the_case_worked_by_hand():
    X = [[1, 2], [2, 5], [8, 7], [3, 6], [8, 8], [7, 3], [4, 5]]
    model = OPTICS(min_samples=2, cluster_method="dbscan", eps=3.8).fit(X)
    assert model.ordering_.tolist() == [0, 1, 3, 6, 5, 2, 4]
    plot = model.reachability_[model.ordering_]
    assert plot.round(2).tolist() == [np.inf, 3.16, 1.41, 1.41, 3.61, 4.12, 1]
    assert model.labels_.tolist() == [0, 0, 1, 0, 1, 0, 0]


@needs_unfused_scikit_learn
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("columns", "min_samples", "is_bounded"),
    [(1, 4, True), (2, 5, False), (3, 2, True), (8, 7, False), (17, 0.06, False), (64, 3, True)],
)
def test_equals_scikit_learn_and_so_does_the_twin(kind, columns, min_samples, is_bounded):
    X = generate(kind, 100, columns)
    distances, count = cdist(X, X), 6 if min_samples < 1 else min_samples
    max_eps = middling_radius(distances, count) if is_bounded else np.inf
    theirs = their_fit(X, min_samples=min_samples, max_eps=max_eps)
    assert_same_fit(OPTICS(min_samples=min_samples, max_eps=max_eps).fit(X), theirs)
    assert_same_order(walk(distances, count, max_eps), theirs)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("columns", [1, 2, 3, 5, 9, 16, 64])
def test_equals_the_twin_with_any_number_of_threads(kind, columns):
    X = generate(kind, 1200, columns)
    distances, min_samples = cdist(X, X), 3 + columns % 11
    for max_eps in (np.inf, middling_radius(distances, min_samples)):
        expected = walk(distances, min_samples, max_eps)
        for n_jobs in (1, 3):
            model = OPTICS(min_samples=min_samples, max_eps=max_eps, n_jobs=n_jobs)
            assert_same_order(model.fit(X), expected)


@pytest.mark.parametrize("columns", [2, 20])
@pytest.mark.parametrize("min_samples", [200, 0.5, 1.0])
def test_large_min_samples(columns, min_samples):
    X = generate("one_decimal", 600, columns)
    count = min_samples if min_samples > 1 else int(600 * min_samples)
    assert_same_order(OPTICS(min_samples=min_samples).fit(X), walk(cdist(X, X), count))


@pytest.mark.parametrize(
    "distort",
    [
        pytest.param(lambda X: X + 1e9, id="offset"),
        pytest.param(lambda X: X * np.logspace(-8, 8, X.shape[1]), id="mixed scales"),
        pytest.param(lambda X: X[np.arange(len(X)) % 50] + 1e-9 * X, id="near duplicates"),
        pytest.param(lambda X: np.vstack([X, np.full(X.shape[1], 1e12)]), id="far outlier"),
    ],
)
def test_single_precision_filtering_loses_no_neighbour(distort):
    X = distort(np.random.default_rng(0).normal(size=(700, 48)))
    assert_same_order(OPTICS().fit(X), walk(cdist(X, X), 5))


@needs_unfused_scikit_learn
@pytest.mark.parametrize("name", REAL_SETS)
def test_samples_of_real_data(name):
    X = real(name, 2000)
    assert_same_fit(OPTICS(min_samples=10).fit(X[:200]), their_fit(X[:200], min_samples=10))
    assert_same_order(OPTICS(min_samples=10).fit(X), walk(cdist(X, X), 10))


@needs_unfused_scikit_learn
@pytest.mark.parametrize("kind", KINDS)
def test_compute_optics_graph(kind):
    X = generate(kind, 80, 2)
    parameters = {"min_samples": 0.05, "max_eps": 2.55, "metric": "minkowski", "p": 1}
    parameters |= {"metric_params": None, "algorithm": "kd_tree", "leaf_size": 7, "n_jobs": None}
    assert_same_order(
        Order(*optics_rs.compute_optics_graph(X, **parameters)),
        Order(*sklearn.cluster.compute_optics_graph(X, **parameters)),
    )


@needs_unfused_scikit_learn
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("max_eps", [np.inf, 0.75])
def test_cluster_optics_xi(kind, max_eps):
    model, rng = OPTICS(max_eps=max_eps).fit(generate(kind, 400, 2)), np.random.default_rng(0)
    for xi in (0, 0.001, 0.01, 0.05, 0.05, 0.1, 0.3, 0.9):
        arguments = {
            "reachability": model.reachability_,
            "predecessor": model.predecessor_,
            "ordering": model.ordering_,
            "min_samples": [2, 5, 0.03][rng.integers(3)],
            "min_cluster_size": [None, 2, 20, 0.1, 0.0][rng.integers(5)],
            "xi": xi,
            "predecessor_correction": rng.random() < 0.7,
        }
        labels, clusters = optics_rs.cluster_optics_xi(**arguments)
        with np.errstate(divide="ignore"):
            their_labels, their_clusters = sklearn.cluster.cluster_optics_xi(**arguments)
        assert_array_equal(labels, their_labels, strict=True)
        assert_array_equal(clusters, their_clusters.reshape(-1, 2))


@needs_unfused_scikit_learn
@pytest.mark.parametrize("kind", KINDS)
def test_cluster_optics_dbscan(kind):
    model = OPTICS(max_eps=2).fit(generate(kind, 400, 2))
    names = ("reachability", "core_distances", "ordering")
    arrays = {name: getattr(model, f"{name}_") for name in names}
    levels = np.unique(model.reachability_)[:-1]
    for eps in (0, 0.25, 1, *levels[:: len(levels) // 10 + 1]):
        assert_array_equal(
            optics_rs.cluster_optics_dbscan(**arrays, eps=eps),
            sklearn.cluster.cluster_optics_dbscan(**arrays, eps=eps),
            strict=True,
        )


@needs_unfused_scikit_learn
@pytest.mark.parametrize(
    "parameters",
    [
        {"cluster_method": "dbscan", "eps": 0.55},
        {"cluster_method": "dbscan", "max_eps": 0.55},
        {"xi": 0.01, "min_cluster_size": 0.1, "predecessor_correction": False},
        {"min_samples": 0.0, "min_cluster_size": 7},
    ],
    ids=str,
)
def test_extraction_parameters_reach_the_labels(parameters):
    X = generate("one_decimal", 100, 2)
    assert_same_fit(OPTICS(**parameters).fit(X), their_fit(X, **parameters))


@pytest.mark.parametrize("metric", ["chebyshev", "cityblock", "euclidean"])
@pytest.mark.parametrize("step", [1, 0.1])
def test_clusters_that_face_each_other_across_even_gaps(metric, step):
    """Edges of the spanning tree tie by the thousand here, and most are dropped."""
    rng = np.random.default_rng(0)
    X = step * (rng.integers(0, 7, (3000, 3)) + rng.integers(0, 3, (3000, 3)) * [9, 9, 10])
    distances = cdist(X, X, metric)
    for min_samples in (2, 3, 6, 12):
        expected = OPTICS(min_samples=min_samples, metric="precomputed").fit(distances)
        assert_same_fit(OPTICS(min_samples=min_samples, metric=metric).fit(X), expected)


@pytest.mark.parametrize("metric", ["cityblock", "euclidean"])
@pytest.mark.parametrize("step", [1, 0.1])
def test_wide_rows_of_nearly_all_zeros(metric, step):
    X = step * word_counts(300, 800, 0.003)
    expected = OPTICS(metric="precomputed").fit(cdist(X, X, metric))
    assert_same_fit(OPTICS(metric=metric).fit(X), expected)
