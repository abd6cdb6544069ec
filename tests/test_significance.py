"""A node's significance exceeds 1 if it holds a real valley, and seldom otherwise."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs
from test_auto import blobs, field

from optics_rs import HDBSCAN, OPTICS, AutoOPTICS, Clustering, FastOPTICS, HiSC

X, TRUTH = blobs(200)
EXTRACTIONS = {
    "xi": lambda model: model.extract_xi(),
    "hdbscan": lambda model: model.extract_hdbscan(),
    "local_maxima": lambda model: model.extract_local_maxima(),
    "n_clusters": lambda model: model.extract_n_clusters(3),
    "dbscan": lambda model: model.extract_dbscan(1.0),
}


@pytest.mark.parametrize("draw", ["random", "standard_normal"])
@pytest.mark.parametrize("min_samples", [1, 2, 3, 5, 20])
def test_chance_seldom_passes(draw, min_samples):
    draw = getattr(np.random.default_rng(0), draw)
    for rows, columns, fits in (
        (60, 2, 40),
        (1000, 2, 40),
        (20_000, 2, 2),
        (500, 5, 20),
        (500, 50, 20),
    ):
        models = (HDBSCAN(min_samples=min_samples).fit(draw((rows, columns))) for _ in range(fits))
        passes = sum(model.clustering_.significances.max() > 1 for model in models)
        assert passes <= fits // 20, (rows, columns)


def test_the_threshold_is_near_what_chance_gives():
    rng = np.random.default_rng(0)
    for estimator in OPTICS, AutoOPTICS:
        trees = (estimator().fit(rng.random((2000, 2))).extract_hdbscan() for _ in range(10))
        assert 0.6 < max(tree.significances.max() for tree in trees) < 1


@pytest.mark.parametrize("name", EXTRACTIONS)
@pytest.mark.parametrize("model", [OPTICS(), FastOPTICS(random_state=0), AutoOPTICS()], ids=repr)
def test_each_blob_has_a_significant_node_and_no_more(model, name):
    nodes = [node for node in EXTRACTIONS[name](model.fit(X)).nodes if node.significance > 1]
    innermost = [node for node in nodes if not any(child in nodes for child in node.children)]
    assert sorted(np.unique(TRUTH[node.members]).tolist() for node in innermost) == [[0], [1], [2]]


def test_clumps_pass_and_the_field_does_not():
    X, truth = field()
    leaves = OPTICS().fit(X).extract_hdbscan(20, cluster_selection_method="leaf").clusters
    passed = [node for node in leaves if node.significance > 1]
    assert len(leaves) > 100
    assert sorted(truth[node.members].max() for node in passed) == list(range(12))


def test_it_grows_with_the_gap_whatever_the_unit():
    def of_pair(gap, unit=1):
        X, _ = make_blobs(2000, centers=[[0, 0], [gap, 0]], random_state=0)
        clusters = OPTICS().fit(X * unit).extract_n_clusters(2).clusters
        return min(node.significance for node in clusters)

    assert of_pair(1) < 1 < of_pair(6) < of_pair(12) < of_pair(100)
    assert of_pair(6, 1e30) == pytest.approx(of_pair(6))


def test_a_small_part_of_a_valley_gets_less():
    model = OPTICS().fit(X)
    whole = model.extract_n_clusters(3).clusters[1]
    start, end = whole.span
    ranges = [(at, min(at + 4, end)) for at in range(start, end + 1, 5)]
    parts = model.extract_ranges(ranges).significances
    assert 0 < parts.max() < whole.significance / 3


def test_whole_weights_are_repeated_rows():
    weights = np.random.default_rng(0).integers(1, 4, size=len(X))
    weighted = HDBSCAN(20).fit(X, sample_weight=weights).clustering_
    repeated = HDBSCAN(20).fit(X.repeat(weights, axis=0)).clustering_
    assert_allclose(weighted.significances, repeated.significances)


def test_a_much_repeated_row_is_no_valley():
    X = np.random.default_rng(0).random((2000, 2))
    assert HDBSCAN().fit(np.vstack([X, *[X[:3]] * 300])).clustering_.significances.max() < 1


def test_parts_that_nothing_joins():
    model = OPTICS(max_eps=2, cluster_method="dbscan").fit(X)
    assert [node.significance > 1 for node in model.clustering_.clusters] == [True] * 3


@pytest.mark.parametrize("estimator", [OPTICS, AutoOPTICS])
def test_it_survives_pickling(estimator):
    expected = estimator().fit(X).extract_hdbscan().significances
    model = pickle.loads(pickle.dumps(estimator().fit(X)))
    assert_array_equal(pickle.loads(pickle.dumps(model.extract_hdbscan())).significances, expected)
    assert model.clustering_.significances.max() > 1


def test_it_is_not_computed_until_asked_for():
    model = OPTICS().fit(X)
    model.extract_hdbscan(), pickle.dumps(model)
    assert model._valleys_.found is None


def test_other_clusterings_have_none():
    assert Clustering([0, 1], levels=[1, 1]).nodes[0].significance is None
    assert HiSC().fit(X).clustering_.significances is None
