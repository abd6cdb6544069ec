"""OPTICS-OF and LOF against ELKI's values, scikit-learn's, and their own definitions."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from oracle import cdist
from samples import KINDS, blobs, generate, outside_file
from sklearn.neighbors import LocalOutlierFactor, kneighbors_graph

from optics_rs import OPTICS

METHODS = ["optics_of", "lof"]


@pytest.mark.parametrize(
    ("output", "data", "method", "min_samples"),
    [
        ("optics_of_parabolic", "outlier-parabolic", "optics_of", 22),
        ("lof_axis_6d", "outlier-axis-subspaces-6d", "lof", 11),
        ("optics_of_ties", "ties", "optics_of", 4),
        ("lof_ties", "ties", "lof", 4),
    ],
)
def test_scores_equal_elkis(output, data, method, min_samples):
    X = np.loadtxt(outside_file("reference", f"{data}.csv"), delimiter=",")[:, :-1]
    with np.load(outside_file("reference", f"{output}.npz")) as stored:
        expected = np.where(np.isnan(stored["score"]), 1, stored["score"])
    scores = OPTICS(min_samples=min_samples).fit(X).outlier_scores(method)
    # ELKI scores the neighbours of a pile infinite.
    is_finite = np.isfinite(expected)
    assert_allclose(scores[is_finite], expected[is_finite], rtol=1e-9)
    assert np.isfinite(scores).all()


@pytest.mark.parametrize("columns", [2, 8, 50])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "canberra", "braycurtis"])
def test_lof_is_scikit_learns_without_ties(columns, metric):
    X = np.abs(generate("continuous", 400, columns))
    expected = -LocalOutlierFactor(9, metric=metric).fit(X).negative_outlier_factor_
    model = OPTICS(min_samples=10, metric=metric).fit(X)
    assert_allclose(model.outlier_scores("lof"), expected, rtol=1e-7)


@pytest.mark.parametrize("method", METHODS)
def test_scores_ignore_the_radius_the_row_order_and_the_form(method):
    X = generate("one_decimal", 300, 2)
    scores, distances = OPTICS().fit(X).outlier_scores(method), cdist(X, X)
    assert_allclose(OPTICS(max_eps=0.3).fit(X).outlier_scores(method), scores)
    assert_allclose(OPTICS().fit(X[::-1]).outlier_scores(method)[::-1], scores)
    model = OPTICS(metric="precomputed").fit(distances)
    assert_allclose(model.outlier_scores(method, distances), scores)


@pytest.mark.parametrize("method", METHODS)
def test_whole_weights_are_repeated_rows(method):
    X, weights = blobs(), np.arange(120) % 3 + 1
    weighted = OPTICS().fit(X, sample_weight=weights).outlier_scores(method)
    repeated = OPTICS().fit(X.repeat(weights, axis=0)).outlier_scores(method)
    assert_allclose(weighted.repeat(weights), repeated)


@pytest.mark.parametrize("method", METHODS)
def test_a_pile_scores_one_and_a_row_beside_it_more(method):
    scores = OPTICS(min_samples=3).fit([[0], [0], [0], [1]]).outlier_scores(method)
    assert_array_equal(scores[:3], 1)
    assert 2 < scores[3] < np.inf


def test_a_neighbour_graph_serves_if_its_rows_are_long_enough():
    X = blobs()
    graph = kneighbors_graph(X, 4, mode="distance")
    model = OPTICS(metric="precomputed").fit(graph)
    assert_allclose(model.outlier_scores("lof", graph), OPTICS().fit(X).outlier_scores("lof"))
    short = scipy.sparse.csr_array(kneighbors_graph(X, 3, mode="distance"))
    with pytest.raises(ValueError, match="row 0 has fewer"):
        model.outlier_scores("lof", short)


@pytest.mark.parametrize("columns", [2, 8, 50])
@pytest.mark.parametrize("metric", ["euclidean", "canberra", "cosine"])
def test_the_lof_of_new_rows_is_scikit_learns_novelty(columns, metric):
    X, new = np.split(generate("continuous", 400, columns), [300])
    expected = -LocalOutlierFactor(9, metric=metric, novelty=True).fit(X).score_samples(new)
    model = OPTICS(min_samples=10, metric=metric).fit(X)
    assert_allclose(model.outlier_scores("lof", new), expected, rtol=1e-4)


@pytest.mark.parametrize("method", [*METHODS, "glosh"])
@pytest.mark.parametrize("kind", KINDS)
def test_new_rows_score_on_the_scale_of_fitted_ones(method, kind):
    X, new = np.split(generate(kind, 1200, 2), [800])
    model = OPTICS(min_samples=10).fit(X)
    scores = model.outlier_scores(method, np.vstack([new, [30, 30], [300, 300]]))
    assert np.median(scores) == pytest.approx(np.median(model.outlier_scores(method)), abs=0.1)
    assert scores[:-2].max() < scores[-2] < scores[-1] < np.inf


@pytest.mark.parametrize("method", [*METHODS, "glosh"])
def test_new_rows_score_alike_in_every_form(method):
    X, new = np.split(generate("one_decimal", 120, 2), [90])
    weights = np.arange(90) % 3 + 1
    expected = OPTICS(metric="l1").fit(X.repeat(weights, axis=0)).outlier_scores(method, new)
    for metric in "l1", lambda a, b: np.abs(a - b).sum():
        model = OPTICS(metric=metric).fit(X, sample_weight=weights)
        assert_allclose(model.outlier_scores(method, new), expected)


def test_misuse_is_named():
    X = blobs()
    model, given = OPTICS().fit(X), OPTICS(metric="precomputed").fit(cdist(X, X))
    for call, cause in [
        (lambda: model.outlier_scores("loop"), "'method'"),
        (given.outlier_scores, "distances again"),
        (lambda: given.outlier_scores("lof", cdist(X[:9], X)), "column for each"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
