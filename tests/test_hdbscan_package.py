"""What docs/hdbscan.md says is the same in the hdbscan package is the same."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from optics_rs import HDBSCAN

hdbscan = pytest.importorskip("hdbscan")

BLOBS, _ = make_blobs(900, centers=5, cluster_std=[0.3, 0.5, 0.8, 1, 0.6], random_state=3)
X = np.vstack([BLOBS, np.random.default_rng(0).uniform(-12, 12, (100, 2))])


def fit_both(**options):
    theirs = hdbscan.HDBSCAN(15, 5, algorithm="generic", gen_min_span_tree=True, **options)
    return theirs.fit(X), HDBSCAN(15, 6, store_centers="both", **options).fit(X)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"alpha": 1.5},
        {"metric": "manhattan"},
        {"max_cluster_size": 200},
        {"cluster_selection_method": "leaf"},
        {"cluster_selection_epsilon": 2.0},
    ],
    ids=str,
)
def test_one_more_sample_gives_its_tree_and_clusters(options):
    theirs, ours = fit_both(**options)
    assert_allclose(ours.to_linkage()[:, 2], theirs.single_linkage_tree_.to_numpy()[:, 2])
    assert adjusted_rand_score(ours.labels_, theirs.labels_) > 0.98


def test_attributes():
    theirs, ours = fit_both()
    assert_allclose(ours.probabilities_, theirs.probabilities_)
    # A row on a tied edge can leave another cluster of the tree.
    assert np.isclose(ours.outlier_scores("glosh"), theirs.outlier_scores_).mean() > 0.99
    weights = np.maximum(ours.reachability_, ours.core_distances_)[ours.predecessor_ >= 0]
    assert_allclose(np.sort(weights), np.sort(theirs.minimum_spanning_tree_.to_numpy()[:, 2]))

    densest = theirs.condensed_tree_.to_numpy()["lambda_val"].max()
    for node in ours.clustering_.clusters:
        label = theirs.labels_[node.members[0]]
        assert_allclose(node.stability / node.size / densest, theirs.cluster_persistence_[label])
        assert_allclose(ours.centroids_[node.label], theirs.weighted_cluster_centroid(label))
        assert_allclose(ours.medoids_[node.label], theirs.weighted_cluster_medoid(label))


def test_reference_implementation():
    theirs = hdbscan.HDBSCAN(15, 5, match_reference_implementation=True).fit(X)
    assert adjusted_rand_score(theirs.labels_, HDBSCAN(16, 5).fit(X).labels_) == 1


def test_robust_single_linkage():
    theirs = hdbscan.RobustSingleLinkage(0.5, 5, 1.5, 7, algorithm="generic").fit(X)
    ours = HDBSCAN(min_samples=6, alpha=1.5).fit(X).dbscan_clustering(0.5, 7)
    assert adjusted_rand_score(theirs.labels_, ours) == 1
