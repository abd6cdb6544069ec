"""AutoOPTICS finds the clusters that are there, and no others, on data in any form."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from oracle import cdist
from sklearn.datasets import load_digits, make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph
from sklearn.utils.estimator_checks import parametrize_with_checks

from optics_rs import AutoOPTICS

DIGITS, NUMERALS = load_digits(return_X_y=True)


def blobs(rows, columns=2):
    """Three far Gaussians of sigma 0.5, the largest first, and their labels."""
    centres = np.outer([0, 10, 30], np.eye(columns)[0])
    sizes = [rows + 20, rows + 10, rows]
    return make_blobs(sizes, centers=centres, cluster_std=0.5, shuffle=False, random_state=0)


def overlapping(side=4, rows=200):
    """A grid of Gaussians that run into each other."""
    centres = 4.5 * np.mgrid[:side, :side].reshape(2, -1).T
    return make_blobs(rows * side**2, centers=centres, random_state=0)


def spirals():
    rng, arm = np.random.default_rng(0), np.arange(900) % 3
    along = np.linspace(0, 1, 900)
    angle = 7 * along + 2 * np.pi * arm / 3
    X = (0.2 + along[:, None]) * np.c_[np.cos(angle), np.sin(angle)]
    return rng.normal(X, 0.005), arm


def field(columns=2, rows=60_000, sigma=0.002):
    """Twelve clumps in a uniform field, whose label is -1."""
    rng, sizes = np.random.default_rng(0), np.geomspace(40, 1500, 12).astype(int)
    centres = rng.uniform(0.1, 0.9, (12, columns)).repeat(sizes, axis=0)
    X = np.vstack([rng.random((rows, columns)), rng.normal(centres, sigma)])
    return X, np.repeat(np.arange(-1, 12), [rows, *sizes])


def labels(X, sample_weight=None, **parameters):
    return AutoOPTICS(**parameters).fit(X, sample_weight=sample_weight).labels_


@parametrize_with_checks([AutoOPTICS()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("data", "least"),
    [
        (make_moons(1000, noise=0.07, random_state=0), 0.98),
        (make_circles(1500, noise=0.04, factor=0.5, random_state=0), 0.98),
        (spirals(), 0.98),
        (overlapping(), 0.85),
        (make_blobs([2000, 100, 100], cluster_std=[2, 0.1, 0.5], random_state=1), 0.95),
    ],
    ids=["moons", "circles", "spirals", "overlapping", "unequal"],
)
def test_shapes_in_the_plane(data, least):
    X, truth = data
    model = AutoOPTICS().fit(X)
    assert model.clustering_.n_clusters == len(set(truth))
    assert adjusted_rand_score(truth, model.labels_) >= least
    assert (model.method_, model.has_background_, model.n_neighbors_) == ("valleys", False, 15)


@pytest.mark.parametrize("columns", [2, 6, 50])
def test_blobs_stay_whole_with_their_outskirts_and_far_rows_are_noise(columns):
    X, truth = blobs(1500, columns)
    found = labels(np.vstack([X, np.full((1, columns), 20), np.full((1, columns), -8)]))
    assert np.mean(found[:-2] == truth) > 0.998
    assert_array_equal(found[-2:], -1)


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "sqeuclidean"])
def test_digits_are_communities(metric):
    model = AutoOPTICS(metric=metric).fit(DIGITS)
    assert model.method_ == "communities"
    assert 6 < model.intrinsic_dimension_ < 9
    assert adjusted_rand_score(NUMERALS, model.labels_) > 0.8


@pytest.mark.parametrize("draw", ["random", "standard_normal"])
@pytest.mark.parametrize(
    ("rows", "columns", "fits"),
    [(500, 2, 100), (500, 3, 40), (500, 50, 40), (2000, 6, 20), (2000, 10, 20), (30_000, 2, 3)],
)
def test_data_without_structure_is_one_cluster(draw, rows, columns, fits):
    draw = getattr(np.random.default_rng(0), draw)
    splits = sum(labels(draw((rows, columns))).max() > 0 for _ in range(fits))
    assert splits <= fits // 20


def test_lattices_and_random_weights_make_no_clusters():
    rng = np.random.default_rng(0)
    assert_array_equal(labels(np.mgrid[:40, :40].reshape(2, -1).T), 0)
    assert labels(rng.random((3000, 2)), rng.lognormal(size=3000)).max() == 0
    model = AutoOPTICS().fit(rng.integers(12, size=(3000, 3)))
    assert model.labels_.max() == 0
    assert model.intrinsic_dimension_ == pytest.approx(3, abs=0.5)


@pytest.mark.parametrize("options", [{}, {"columns": 8, "rows": 10_000, "sigma": 0.03}])
def test_clumps_in_a_field(options):
    X, truth = field(**options)
    model = AutoOPTICS().fit(X)
    clusters = model.clustering_.clusters
    majorities = [np.bincount(truth[node.members] + 1).argmax() - 1 for node in clusters]
    assert sorted(majorities) == list(range(12))
    assert all(node.significance > 1 for node in clusters)
    assert model.has_background_
    assert np.mean(model.labels_[truth < 0] == -1) > 0.99
    assert np.mean(model.labels_[truth >= 0] >= 0) > 0.95


def test_a_faint_clump_does_not_keep_the_field_around_it():
    for seed in range(4):
        rng, sizes = np.random.default_rng(seed), np.arange(40, 100, 5)
        centres = np.mgrid[0.15:0.85:4j, 0.2:0.8:3j].reshape(2, -1).T.repeat(sizes, axis=0)
        X = np.vstack([rng.random((20_000, 2)), rng.normal(centres, 0.009)])
        assert np.mean(labels(X)[:20_000] == -1) > 0.97


CASES = {
    "plane": (overlapping()[0], "euclidean"),
    "wide": (DIGITS + np.random.default_rng(0).normal(0, 0.01, DIGITS.shape), "cosine"),
    "field": (field(rows=5000, sigma=0.004)[0], "euclidean"),
}
every_case = pytest.mark.parametrize(("X", "metric"), CASES.values(), ids=CASES)


@every_case
def test_neither_order_nor_unit_matters(X, metric):
    expected = AutoOPTICS(metric=metric).fit(X)
    shuffle = np.random.default_rng(1).permutation(len(X))
    shuffled = AutoOPTICS(metric=metric).fit(X[shuffle])
    assert_array_equal(shuffled.labels_, expected.labels_[shuffle])
    assert_allclose(shuffled.core_distances_, expected.core_distances_[shuffle], rtol=1e-9)
    for unit in 1e-100, 3.7, 1e50:
        assert_array_equal(labels(X * unit, metric=metric), expected.labels_)


@every_case
def test_each_cluster_is_one_valley_between_higher_walls(X, metric):
    model = AutoOPTICS(metric=metric).fit(X)
    tree, plot = model.clustering_, np.r_[model.reachability_[model.ordering_], np.inf]
    assert [node.label for node in tree.leaves].count(None) == 0
    assert len(tree.roots) == 1
    assert np.isfinite(plot[1:-1]).all()
    assert (np.diff([node.size for node in tree.clusters]) <= 0).all()
    for node in tree.nodes:
        start, end = node.span
        assert_array_equal(np.sort(model.ordering_[start : end + 1]), node.members)
        assert plot[start + 1 : end + 1].max() <= node.level
        assert node.parent is None or node.level < min(plot[start], plot[end + 1])


def test_coarser_and_finer_clusterings_are_an_extraction_away():
    X, truth = blobs(100)
    assert adjusted_rand_score(truth == 2, AutoOPTICS().fit(X).extract_n_clusters(2).labels) == 1
    model = AutoOPTICS(metric="cosine").fit(DIGITS)
    coarser, finer = (model.extract_n_clusters(count).labels for count in (5, 20))
    for inner, outer in (model.labels_, coarser), (finer, model.labels_):
        both = (inner >= 0) & (outer >= 0)
        assert len(set(zip(inner[both], outer[both], strict=True))) == len(set(inner[both]))
        assert_array_equal(both, model.labels_ >= 0)


@pytest.mark.parametrize("count", [1, 4, 11, 20])
def test_a_chosen_number_of_clusters_refuses_the_rows_that_the_fit_refuses(count):
    fit, rng = AutoOPTICS(metric="cosine").fit(DIGITS), np.random.default_rng(0)
    new = DIGITS[:600] + rng.normal(size=(600, 64)) * np.linspace(0, 6, 600)[:, None]
    is_refused = fit.predict(new) < 0
    assert 0.2 < is_refused.mean() < 0.8
    model = pickle.loads(pickle.dumps(fit.with_clustering(fit.extract_n_clusters(count))))
    assert_array_equal(model.predict(new) < 0, is_refused)
    sizes = model.summary()["size"]
    assert len(sizes) == count
    assert (np.diff(sizes) <= 0).all()
    # The copy still starts from the clusters of the fit.
    assert_array_equal(model.extract_n_clusters(fit.clustering_.n_clusters).labels, fit.labels_)


def test_light_clusters_are_merged_and_keep_their_rows():
    fit = AutoOPTICS(metric="cosine").fit(DIGITS)
    assert fit.summary()["size"].min() < 120
    labels = fit.extract_n_clusters(8, min_cluster_size=120).labels
    assert np.bincount(labels).min() >= 120
    with pytest.raises(ValueError, match=r"at most \d+ separate valleys of 120"):
        fit.extract_n_clusters(20, min_cluster_size=120)


def test_new_rows_join_communities_by_the_metric():
    model = pickle.loads(pickle.dumps(AutoOPTICS(metric="cosine").fit(DIGITS[::2])))
    fitted = adjusted_rand_score(NUMERALS[::2], model.labels_)
    assert adjusted_rand_score(NUMERALS[1::2], model.predict(DIGITS[1::2])) > fitted - 0.1
    assert_array_equal(model.predict(-DIGITS[:5]), -1)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_form_of_the_input_does_not_matter(metric):
    X = CASES["wide"][0][:600]
    X = np.vstack([X, X[:50], X[[7] * 30]])
    expected = labels(X, metric=metric)
    assert expected.max() > 5
    assert_array_equal(labels(scipy.sparse.csr_array(X), metric=metric), expected)
    assert_array_equal(labels(cdist(X, X, metric), metric="precomputed"), expected)


def test_a_neighbour_graph_in_parts_with_a_row_apart():
    X, truth = blobs(100)
    graph = scipy.sparse.block_diag([kneighbors_graph(X, 10, mode="distance"), [[0]]], "csr")
    model = AutoOPTICS(metric="precomputed").fit(graph)
    assert_array_equal(model.labels_, [*truth, -1])
    assert len(model.clustering_.roots) == 3


def test_a_function_as_the_metric():
    X, truth = blobs(20)
    assert_array_equal(labels(X, metric=lambda a, b: np.abs(a - b).sum()), truth)


@pytest.mark.parametrize("copies", [4, 500])
def test_copies_make_no_clusters(copies):
    X, truth = blobs(200)
    rows = np.r_[np.arange(len(X)), [0, 1] * copies]
    assert_array_equal(labels(X[rows]), truth[rows])


@pytest.mark.parametrize("step", [0.1, 0.5])
def test_rounding_keeps_the_clusters(step):
    X, truth = blobs(3000)
    assert np.mean(labels((X / step).round() * step) == truth) > 0.999


def test_rounded_data_shows_its_clusters_by_the_number_of_copies():
    X, truth = make_blobs(60_000, centers=[[0, 0], [4.5, 0]], random_state=0)
    assert adjusted_rand_score(truth, labels((X * 4).round())) > 0.85


def test_far_piles_are_clusters():
    piles = np.repeat([[0, 0], [10, 0], [0, 17]], [10, 9, 8], axis=0)
    assert_array_equal(labels(piles), np.repeat([0, 1, 2], [10, 9, 8]))
    X, truth = blobs(40)
    model = AutoOPTICS().fit(np.vstack([X, [50, 50]]), sample_weight=[1] * len(X) + [500])
    assert_array_equal(model.labels_, [*(truth + 1), 0])
    assert model.clustering_.clusters[0].significance > 1


@every_case
def test_whole_weights_are_repeated_rows(X, metric):
    weights = np.random.default_rng(0).integers(4, size=len(X))
    weighted = AutoOPTICS(metric=metric).fit(X, sample_weight=weights)
    repeated = AutoOPTICS(metric=metric).fit(X.repeat(weights, axis=0))
    assert_array_equal(weighted.labels_.repeat(weights), repeated.labels_)
    assert_allclose(weighted.core_distances_.repeat(weights), repeated.core_distances_, rtol=1e-9)
    # Rows without weight are placed among the others.
    is_clustered = weighted.labels_ >= 0
    assert is_clustered[weights == 0].mean() > is_clustered[weights > 0].mean() - 0.05


def test_the_unit_of_equal_weights_does_not_matter():
    X, truth = blobs(100)
    for weight in 1 / len(X), 1000:
        assert_array_equal(labels(X, np.full(len(X), weight)), truth)
    with pytest.raises(ValueError, match="add up to less than 1"):
        labels(X, np.full(len(X), 1e-6))


def test_a_light_cluster_joins_its_neighbour_or_is_noise():
    X, _ = make_blobs([500, 150, 100], centers=[[0, 0], [6, 0], [50, 0]], random_state=0)
    assert labels(X).max() == 2
    for size in 200, 0.25:
        assert_allclose(np.bincount(labels(X, min_cluster_size=size) + 1), [100, 650], atol=2)
    with pytest.raises(ValueError, match="min_cluster_size must be no greater"):
        labels(X, min_cluster_size=751)


def test_a_small_min_cluster_size_shows_small_clusters():
    centres = 10 * np.mgrid[:6, :6].reshape(2, -1).T
    X, truth = make_blobs(36 * 7, centers=centres, cluster_std=0.5, random_state=0)
    model = AutoOPTICS(min_cluster_size=6).fit(X)
    assert model.n_neighbors_ == 5
    assert adjusted_rand_score(truth, model.labels_) > 0.95


@pytest.mark.parametrize("X", [[[1, 2]], [[1, 2], [3, 4]], np.ones((30, 3)), np.eye(40)], ids=len)
def test_tiny_or_featureless_input_is_one_cluster(X):
    model = AutoOPTICS().fit(X)
    assert_array_equal(model.labels_, 0)
    assert_array_equal(model.predict(X), 0)
    assert model.clustering_.clusters[0].significance < 1


@pytest.mark.skipif("OPTICS_RS_DATA" not in os.environ, reason="it needs the labelled sets")
def test_the_mean_score_on_the_labelled_sets():
    def parted(labels):
        return np.where(labels < 0, -1 - np.arange(len(labels)), labels)

    scores = []
    with np.load(Path(os.environ["OPTICS_RS_DATA"], "data", "labelled_points.npz")) as sets:
        for name in (name for name in sets if not name.endswith(".y")):
            found = parted(labels(sets[name]))
            scores.append(max(adjusted_rand_score(parted(y), found) for y in sets[f"{name}.y"].T))
    assert np.mean(scores) >= 0.8
