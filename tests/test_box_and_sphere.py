"""Periodic boxes, and spheres in the user's units."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from samples import KINDS, generate
from scipy.spatial import KDTree
from sklearn.metrics.pairwise import haversine_distances
from twin import assert_same_fit

from optics_rs import HDBSCAN, OPTICS, AutoOPTICS

EARTH = {"radius": 6371, "degrees": True}


def in_box(boxsize, estimator=OPTICS, **parameters):
    return estimator(metric_params={"boxsize": boxsize}, **parameters)


def corner_and_middle(rows=200):
    """Two clusters in a box of 10, of which the first lies across all of its corners."""
    X = np.random.default_rng(0).normal(0, 0.3, (rows, 3))
    X[1::2] += 5
    return X % 10


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("p", "w"), [(1, None), (2, None), (np.inf, None), (2, [0.5, 0, 3])])
def test_a_box_gives_the_walk_on_its_distances(kind, p, w):
    X, sizes = generate(kind, 150, 3), np.array([4, np.inf, 2.5])
    wrapped = X.copy()
    wrapped[:, ::2] = X[:, ::2] % sizes[::2] % sizes[::2]
    gaps = abs(wrapped[:, None] - wrapped)
    gaps = np.minimum(gaps, sizes - gaps)
    if p == np.inf:
        distances = gaps.max(axis=2)
    else:
        distances = (np.multiply(w or 1, gaps**p)).sum(axis=2) ** (1 / p)
    model = OPTICS(p=p, metric_params={"boxsize": sizes, "w": w}).fit(X)
    assert_same_fit(model, OPTICS(metric="precomputed").fit(distances))


@pytest.mark.parametrize(("columns", "p", "size"), [(3, 3, 1), (30, 2, 1), (2, 2, 1e-200)])
def test_core_distances_are_those_of_scipys_periodic_tree(columns, p, size):
    X = np.random.default_rng(0).random((1500, columns))
    expected = KDTree(X, boxsize=1).query(X, [5], p=p)[0].ravel()
    assert_allclose(in_box(size, p=p).fit(X * size).core_distances_, expected * size, rtol=1e-11)


def test_an_infinite_box_is_open():
    X = corner_and_middle()
    assert_same_fit(in_box(np.inf).fit(X), OPTICS().fit(X))


def test_a_cluster_across_a_corner_is_one_with_its_centre_there():
    X = corner_and_middle()
    model = in_box(10, HDBSCAN, min_cluster_size=10, store_centers="both").fit(X)
    assert_array_equal(model.labels_, np.arange(len(X)) % 2)
    unwrapped = (X + 2) % 10 - 2
    means = [np.average(unwrapped[at::2], 0, model.probabilities_[at::2]) for at in (0, 1)]
    assert_allclose(model.centroids_, np.mod(means, 10))
    assert abs((model.medoids_ + 2) % 10 - 2 - [[0], [5]]).max() < 0.3
    assert in_box(10, AutoOPTICS).fit(X).clustering_.n_clusters == 2


@pytest.mark.parametrize("form", [np.array, np.float32, scipy.sparse.csr_array])
def test_rows_outside_the_box_are_wrapped_into_it(form):
    X = (corner_and_middle() * 64).round() / 64
    moved = X + 10 * np.random.default_rng(1).integers(-3, 4, X.shape)
    model = in_box(10, cluster_method="dbscan", eps=1).fit(form(moved))
    assert_same_fit(model, in_box(10, cluster_method="dbscan", eps=1).fit(X))
    new = [[9.9, 0.1, 9.9], [-0.1, 20, -1e-20], [-5, 15, 5], [2.5, 2.5, 2.5]]
    for fitted in model, pickle.loads(pickle.dumps(model)):
        assert_array_equal(fitted.predict(form(new)), [0, 0, 1, -1])


@pytest.mark.parametrize("boxsize", [0, -1, np.nan, [1, 1, -np.inf], [1, 2], "ten", [[1] * 3] * 2])
def test_a_bad_box_is_named(boxsize):
    with pytest.raises(ValueError, match=r"boxsize'\] must be (positive|a number)"):
        in_box(boxsize).fit(corner_and_middle())


def test_a_box_needs_a_minkowski_metric():
    with pytest.raises(TypeError, match=r"'cosine' takes no metric_params \['boxsize'\]"):
        in_box(1, metric="cosine").fit(corner_and_middle())


@pytest.mark.parametrize("kind", ["continuous", "integer"])
def test_degrees_go_in_and_kilometres_come_out(kind):
    X = generate(kind, 300, 2) * [2, 9]
    model = OPTICS(metric="haversine", metric_params=EARTH, max_eps=2000).fit(X)
    distances = 6371 * haversine_distances(np.radians(X))
    cores = np.sort(distances)[:, 4]
    assert_allclose(model.core_distances_, np.where(cores > 2000, np.inf, cores), atol=1e-8)
    offers = np.maximum(np.where(distances > 2000, np.inf, distances), model.core_distances_)
    for position, row in enumerate(model.ordering_[1:], 1):
        least = offers[np.ix_(model.ordering_[position:], model.ordering_[:position])].min()
        assert model.reachability_[row] == pytest.approx(least, abs=1e-8)


def test_degrees_alone_give_the_fit_of_radians():
    X = generate("one_decimal", 300, 2) * [2, 9]
    model = OPTICS(metric="haversine", metric_params={"degrees": True}).fit(X)
    assert_same_fit(model, OPTICS(metric="haversine").fit(np.radians(X)))


def test_centroids_and_new_rows_are_in_degrees():
    X = np.random.default_rng(0).normal([[-17, 180], [51, 0]] * 100, 0.1)
    X[:, 1] = (X[:, 1] + 180) % 360 - 180
    options = {"store_centers": "centroid", "prediction_data": True}
    model = HDBSCAN(20, metric="haversine", metric_params=EARTH, **options).fit(X)
    assert_allclose(abs(model.centroids_), [[17, 180], [51, 0]], atol=0.05)
    assert_array_equal(model.predict([[-17, -179.99], [51, 360]]), [0, 1])


@pytest.mark.parametrize(
    ("params", "latitude", "cause"),
    [
        (EARTH, 90.1, "row 1 has latitude 90.1, beyond 90"),
        ({"radius": 6371}, 48, "beyond pi/2.*unless `degrees` is set"),
        ({"radius": 0}, 0, "'radius' parameter"),
        ({"radius": 1e308}, 0, "radius must be positive, from"),
        ({"degrees": "yes"}, 0, "'degrees' parameter"),
    ],
)
def test_a_bad_sphere_is_named(params, latitude, cause):
    with pytest.raises(ValueError, match=cause):
        OPTICS(min_samples=2, metric="haversine", metric_params=params).fit([[0, 0], [latitude, 1]])
