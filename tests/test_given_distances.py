"""Distances that the caller supplies: matrices, graphs and functions."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
import scipy.sparse
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from oracle import cdist
from samples import KINDS, blobs, generate, word_counts
from scipy.spatial.distance import squareform
from sklearn.metrics import pairwise_distances
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.neighbors import kneighbors_graph, radius_neighbors_graph
from twin import assert_same_fit, assert_same_order, walk

from optics_rs import HDBSCAN, OPTICS


def precomputed(distances, **parameters):
    return OPTICS(metric="precomputed", **parameters).fit(distances)


def theirs(distances, **parameters):
    with np.errstate(divide="ignore"):
        return sklearn.cluster.OPTICS(metric="precomputed", **parameters).fit(distances)


def manhattan(a, b):
    return np.abs(a - b).sum()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("max_eps", [np.inf, 1.05])
def test_a_matrix_gives_the_result_of_its_features(kind, max_eps):
    X = generate(kind, 300, 2)
    assert_same_fit(precomputed(cdist(X, X), max_eps=max_eps), OPTICS(max_eps=max_eps).fit(X))


def test_a_matrix_ignores_metric_params():
    distances = cdist(blobs(), blobs())
    assert_same_fit(precomputed(distances, metric_params={"w": 3}), precomputed(distances))


@pytest.mark.parametrize("max_eps", [np.inf, 3])
def test_an_asymmetric_matrix(max_eps):
    distances = np.random.default_rng(0).integers(1, 40, (70, 70)) * (1 - np.eye(70))
    assert_same_fit(precomputed(distances, max_eps=max_eps), theirs(distances, max_eps=max_eps))


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", ">f8", ">f4", "i8", "u1"])
@pytest.mark.parametrize("order", "CF")
def test_a_memory_mapped_matrix_is_read_in_place(dtype, order, tmp_path):
    X = generate("continuous", 500, 2)
    distances = (cdist(X, X) + np.tri(500, k=-1)).astype(dtype, order=order)
    np.save(tmp_path / "distances.npy", distances)
    mapped = np.load(tmp_path / "distances.npy", mmap_mode="r")
    tracemalloc.start()
    try:
        model = precomputed(mapped)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < mapped.size
    assert_same_order(model, walk(distances.astype(float), 5))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_noise_on_the_diagonal_is_no_reason_to_warn(metric):
    X = generate("continuous", 50, 8).astype(np.float32)
    distances = pairwise_distances(X, X.copy(), metric)
    assert_same_order(precomputed(distances), walk(distances.astype(float), 5))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("include_self", [False, True])
def test_a_graph_of_nearest_neighbours(kind, include_self):
    X = generate(kind, 60, 2)
    graph = kneighbors_graph(X, 8, mode="distance", include_self=include_self)
    assert_same_fit(precomputed(graph), theirs(graph))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil"])
def test_a_radius_graph_with_short_rows_and_stored_zeros(kind, form):
    X = generate(kind, 200, 2)
    graph = radius_neighbors_graph(X, 1.05, mode="distance")
    assert np.diff(graph.indptr).min() < 4
    assert_same_fit(precomputed(graph.asformat(form)), OPTICS(max_eps=1.05).fit(X))


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (-1, "Neg"), (-np.inf, "Neg")])
def test_a_bad_distance_is_named(form, value, cause):
    distances = cdist(blobs(), blobs())
    distances[77, 3] = value
    with pytest.raises(ValueError, match=rf"(?=.*{cause}).*row 77 to row 3\b"):
        precomputed(form(distances))


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_a_matrix_must_be_square(form):
    with pytest.raises(ValueError, match=r"square, but has shape \(120, 2\)"):
        precomputed(form(blobs()))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("max_eps", [np.inf, 1.55])
def test_a_callable_gives_the_result_of_its_name(kind, max_eps):
    X = generate(kind, 90, 2)
    by_name = OPTICS(metric="manhattan", max_eps=max_eps).fit(X)
    assert_same_fit(OPTICS(metric=manhattan, max_eps=max_eps).fit(X), by_name)


def test_a_callable_gets_metric_params():
    model = OPTICS(metric=lambda a, b, unit: unit * manhattan(a, b), metric_params={"unit": 4})
    assert_same_fit(model.fit(blobs(20)), OPTICS(p=1).fit(4 * blobs(20)))


def test_a_callable_gets_sparse_rows_of_sparse_data():
    X = word_counts(20, 30)
    model = OPTICS(metric=lambda a, b: manhattan(a.toarray()[0], b.toarray()[0]))
    assert_same_fit(model.fit(scipy.sparse.csr_matrix(X)), OPTICS(p=1).fit(X))


def test_an_asymmetric_callable_gives_the_result_of_its_matrix():
    def uphill(a, b):
        return manhattan(a, b) + 3 * max(b[0] - a[0], 0)

    X = generate("one_decimal", 50, 2)
    assert_same_fit(OPTICS(metric=uphill).fit(X), precomputed(cdist(X, X, uphill)))


@pytest.mark.parametrize("algorithm", ["auto", "brute"])
@pytest.mark.parametrize("rows", [5, 60])
def test_a_callable_is_called_no_more_than_by_scikit_learn(algorithm, rows):
    def count_calls(estimator):
        calls = []
        model = estimator(metric=lambda a, b: calls.append(1) or manhattan(a, b))
        model.set_params(algorithm=algorithm).fit(generate("continuous", rows, 2))
        return len(calls)

    assert count_calls(OPTICS) <= count_calls(sklearn.cluster.OPTICS)


@pytest.mark.parametrize("error", [KeyError("mine"), KeyboardInterrupt(), StopIteration()])
@pytest.mark.parametrize("good_calls", [0, 500])
def test_a_callables_exception_passes_through(error, good_calls):
    calls = []

    def failing(a, b):
        calls.append(1)
        if len(calls) > good_calls:
            raise error
        return manhattan(a, b)

    with pytest.raises(type(error)) as caught:
        OPTICS(metric=failing).fit(blobs())
    assert caught.value is error
    assert len(calls) == good_calls + 1


@pytest.mark.parametrize("answer", [None, "far", [1.0, 2.0], 1j, -1.0])
def test_a_callable_must_return_a_distance(answer):
    with pytest.raises((TypeError, ValueError), match="distance"):
        OPTICS(metric=lambda a, b: answer).fit(blobs(5))


def test_a_callable_cannot_change_the_input():
    def destructive(a, b):
        a -= b
        return np.abs(a).sum()

    X = blobs(5)
    OPTICS(metric=destructive).fit(X)
    assert_array_equal(X, blobs(5))


@pytest.mark.parametrize("estimator", [OPTICS, HDBSCAN])
@pytest.mark.parametrize("half", [np.triu, np.tril, lambda D: np.where(np.tri(len(D)), D, np.inf)])
@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_half_a_matrix_is_named(estimator, half, form):
    with pytest.raises(ValueError, match="one side of its diagonal"):
        estimator(metric="precomputed").fit(form(half(cdist(blobs(), blobs()))))


@pytest.mark.parametrize("estimator", [OPTICS, partial(HDBSCAN, prediction_data=True)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("offset", [0, 30])
@pytest.mark.parametrize("form", ["matrix", "graph", "callable"])
def test_a_distance_that_rounding_has_made_negative_is_zero(estimator, dtype, offset, form):
    X = (generate("duplicates", 70, 40) + offset).astype(dtype)
    distances = 1 - cosine_similarity(X)
    assert distances.min() < 0

    def fitted(values):
        if form == "callable":
            rows = np.arange(len(X))[:, None]
            return estimator(metric=lambda a, b: values[int(a[0]), int(b[0])]).fit(rows), rows
        pairs = tuple(np.indices(values.shape).reshape(2, -1))
        data = values if form == "matrix" else scipy.sparse.coo_array((values.ravel(), pairs))
        return estimator(metric="precomputed").fit(data), data

    (model, data), (expected, clean) = fitted(distances), fitted(distances.clip(0))
    assert_same_fit(model, expected)
    assert_array_equal(model.predict(data), expected.predict(clean))
    distances[5, 9] = distances[9, 5] = -0.001
    with pytest.raises(ValueError, match="Negative"):
        fitted(distances)


@pytest.mark.parametrize("form", [np.array, list, lambda vector: vector.astype(">f8")])
def test_condensed_distances_give_the_result_of_their_square_form(form):
    distances = cdist(blobs(), blobs())
    model = precomputed(form(squareform(distances)))
    assert_same_fit(model, precomputed(distances))
    scores = (model.outlier_scores("lof", X) for X in (form(squareform(distances)), distances))
    assert_array_equal(*scores)
    with pytest.raises(ValueError, match="no number of pairs"):
        precomputed(form(squareform(distances)[1:]))


@pytest.mark.parametrize("metric", ["braycurtis", "dice", "sokalsneath", "yule"])
@pytest.mark.parametrize("params", [None, {"w": np.ones(20)}])
@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_empty_samples_are_at_distance_zero(metric, params, form):
    X = word_counts(40, 20) > 0
    X[[3, 11]] = 0
    model = OPTICS(min_samples=2, metric=metric, metric_params=params).fit(form(X))
    assert model.core_distances_[[3, 11]].tolist() == [0, 0]


def test_rows_that_share_no_column_are_not_neighbours():
    X = blobs()
    X[0, 0] = X[1, 1] = np.nan
    distances = np.nan_to_num(pairwise_distances(X, metric="nan_euclidean"), nan=np.inf)
    assert_allclose(
        OPTICS(metric="nan_euclidean").fit(X).core_distances_, walk(distances, 5)[1], atol=1e-6
    )
