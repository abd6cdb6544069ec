"""Repeated, rounded and weighted rows, in every extraction and score."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from oracle import cdist
from samples import KINDS, blobs, generate
from sklearn.metrics import adjusted_rand_score, pairwise_distances

from optics_rs import HDBSCAN, OPTICS, FastOPTICS

SCORES = ["optics_of", "lof", "glosh"]

EXTRACTIONS = {
    "dbscan": lambda model: model.extract_dbscan(0.7),
    "hdbscan": lambda model: model.extract_hdbscan(),
    "hdbscan of a share": lambda model: model.extract_hdbscan(0.04, max_cluster_size=150),
    "hdbscan of pairs": lambda model: model.extract_hdbscan(2),
    "leaves": lambda model: model.extract_hdbscan(9, cluster_selection_method="leaf"),
    "local maxima": lambda model: model.extract_local_maxima(),
    "small local maxima": lambda model: model.extract_local_maxima(3),
    "n_clusters": lambda model: model.extract_n_clusters(
        len(model.extract_hdbscan().leaves) // 2 + 1
    ),
}


def scores(model, X, method):
    is_given = model.metric == "precomputed" and method != "glosh"
    return model.outlier_scores(method, X if is_given else None)


def spoiled(X, flaw, min_samples, rng):
    """The rows with a flaw, and the row of ``X`` that each stands for."""
    rows = np.arange(len(X))
    if flaw == "rounded":
        return X.round(1), rows
    copies = {"few copies": min_samples - 1, "many copies": 10 * min_samples}[flaw]
    rows = np.append(rows, rng.choice(len(X), 4, replace=False).repeat(copies))
    return X[rows], rows


@pytest.mark.parametrize("flaw", ["few copies", "many copies", "rounded"])
@pytest.mark.parametrize(
    ("size", "columns", "min_samples"), [(200, 2, 5), (3000, 2, 15), (60, 6, 5)]
)
@pytest.mark.parametrize("seed", range(4))
def test_copies_and_rounding_keep_the_clusters_and_the_outliers(
    flaw, size, columns, min_samples, seed
):
    rng, truth = np.random.default_rng(seed), np.repeat([0, 1, 2], size)
    clean = rng.normal(0, 0.5, (3 * size, columns)) + 10 * truth[:, None] * np.eye(columns)[0]
    X, rows = spoiled(clean, flaw, min_samples, rng)
    assert adjusted_rand_score(HDBSCAN(min_samples).fit_predict(X), truth[rows]) == 1
    model = OPTICS(min_samples=min_samples).fit(X)
    for clustering in model.extract_n_clusters(3), model.extract_local_maxima(size // 2):
        assert clustering.n_clusters == 3
        assert adjusted_rand_score(clustering.labels, truth[rows]) > 0.9

    far = np.outer([45, -40, 90], np.eye(columns)[0])
    model = OPTICS(min_samples=min_samples).fit(np.vstack([X, far]))
    for method in SCORES:
        found = model.outlier_scores(method)
        assert np.isfinite(found).all()
        assert found[-3:].min() > found[:-3].max(), method


@pytest.mark.parametrize("method", SCORES)
def test_a_pile_at_the_end_of_a_line_makes_no_outliers(method):
    X = np.r_[[0.3] * 12, np.linspace(0.3, 0.5, 40), 20, 45, 70][:, None]
    found = OPTICS(min_samples=6).fit(X).outlier_scores(method)
    assert found[:-3].max() < 1.5
    assert found[:-3].max() < found[-3:].min() <= found.max() < np.inf


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_copies_are_found_behind_the_rounding_of_given_distances(metric, dtype):
    rng, truth = np.random.default_rng(0), np.repeat([0, 1, 2], 150)
    rows = np.append(np.arange(450), np.arange(0, 450, 50).repeat(12))
    X = (rng.normal(0, 0.5, (450, 4)) + 10 * np.eye(4)[truth])[rows].astype(dtype)
    distances = pairwise_distances(X, metric=metric)
    assert (distances[rows == 0][:, rows == 0] < 1e-5).all()
    assert (
        adjusted_rand_score(HDBSCAN(metric="precomputed").fit_predict(distances), truth[rows]) == 1
    )


@pytest.mark.parametrize("piles", [2, 3, 5, 9])
@pytest.mark.parametrize("columns", [1, 2, 10])
@pytest.mark.parametrize("single", [False, True])
def test_piles_alone_are_the_clusters(piles, columns, single):
    truth = np.arange(piles).repeat(8)
    X = np.random.default_rng(piles).random((piles, columns))[truth]
    model = OPTICS().fit(X)
    found = [model.extract_hdbscan(allow_single_cluster=single), model.extract_local_maxima()]
    for clustering in [*found, model.extract_n_clusters(piles)]:
        assert adjusted_rand_score(clustering.labels, truth) == 1
    assert np.isfinite([node.stability for node in found[0].nodes]).all()


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("weight", [8, 500, 7.5])
@pytest.mark.parametrize("places", [[[0, 6]], [[0, 50]], [[0, 40], [3, 40], [-70, 0]]], ids=len)
def test_a_far_pile_is_a_cluster_beside_the_blobs(count, weight, places):
    X = np.vstack([blobs()[: 40 * count], places])
    truth = np.append(np.arange(count).repeat(40), count + np.arange(len(places)))
    labels = HDBSCAN().fit_predict(X, sample_weight=[1] * 40 * count + [weight] * len(places))
    assert labels.min() == 0
    assert adjusted_rand_score(labels, truth) == 1


def test_blobs_in_which_every_row_is_a_pile_are_the_clusters():
    assert_array_equal(
        HDBSCAN().fit_predict(blobs(200), sample_weight=8), np.repeat([0, 1, 2], 200)
    )


def test_a_pile_in_background_noise_is_a_cluster():
    noise = np.random.default_rng(0).uniform(-20, 40, (60, 2))
    labels = HDBSCAN(15).fit_predict(np.vstack([blobs(200), noise, [[10, 15]] * 50]))
    assert labels.max() == 3
    assert labels[-1] not in [-1, *labels[:600]]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("metric", ["euclidean", "precomputed", "mahalanobis"])
@pytest.mark.parametrize(("min_samples", "heaviest"), [(2, 2), (5, 3), (5, 9), (12, 30)])
def test_whole_weights_give_what_repeated_rows_give(kind, metric, min_samples, heaviest):
    rng = np.random.default_rng(min_samples)
    X = generate(kind, 150, 2)
    weights = np.where(rng.random(150) < 0.6, 1, rng.integers(1, heaviest + 1, 150))
    # The copies come last, and in any order.
    rows = np.append(np.arange(150), rng.permutation(np.arange(150).repeat(weights - 1)))
    few, many = (cdist(A, A) if metric == "precomputed" else A for A in (X, X[rows]))
    weighted = OPTICS(min_samples=min_samples, metric=metric).fit(few, sample_weight=weights)
    repeated = OPTICS(min_samples=min_samples, metric=metric).fit(many)
    assert_allclose(weighted.core_distances_[rows], repeated.core_distances_, rtol=1e-9)
    if metric == "mahalanobis":
        # Its covariance is summed in another order, and the last digits break ties.
        return

    for name, extract in EXTRACTIONS.items():
        ours, theirs = extract(weighted), extract(repeated)
        assert_array_equal(ours.labels[rows], theirs.labels, name)
        assert_array_equal(ours.levels, theirs.levels, name)
        assert [a.stability for a in ours.nodes] == [b.stability for b in theirs.nodes]
        assert ours.sizes.tolist() == [len(set(rows[node.members])) for node in theirs.nodes]
    for method in SCORES:
        assert_allclose(scores(weighted, few, method)[rows], scores(repeated, many, method))

    options = {"metric": metric, "store_centers": "both" if metric == "euclidean" else None}
    ours = HDBSCAN(7, min_samples, **options).fit(few, sample_weight=weights)
    theirs = HDBSCAN(7, min_samples, **options).fit(many)
    assert_array_equal(ours.labels_[rows], theirs.labels_)
    assert_array_equal(ours.probabilities_[rows], theirs.probabilities_)
    assert_array_equal(ours.dbscan_clustering(0.4, 4)[rows], theirs.dbscan_clustering(0.4, 4))
    if metric == "euclidean":
        assert_allclose(ours.centroids_, theirs.centroids_, atol=1e-12)


@pytest.mark.parametrize("name", ["hdbscan", "local_maxima"])
def test_fractional_weights_count_as_they_are(name):
    X = generate("continuous", 300, 2)
    weights = np.random.default_rng(0).integers(1, 8, 300)
    whole = OPTICS(min_samples=24).fit(X, sample_weight=weights)
    quarters = OPTICS(min_samples=6).fit(X, sample_weight=weights / 4)
    expected, found = (getattr(model, f"extract_{name}")() for model in (whole, quarters))
    assert expected.n_clusters > 2
    assert_array_equal(found.labels, expected.labels)
    if name == "hdbscan":
        assert [4 * a.stability for a in found.nodes] == [b.stability for b in expected.nodes]


@pytest.mark.parametrize("form", ["features", "matrix", "graph", "callable", "projections"])
@pytest.mark.parametrize("min_samples", [3, 10, 25])
@pytest.mark.parametrize("seed", range(2))
def test_equal_rows_get_equal_labels_and_equal_finite_scores(form, min_samples, seed):
    rng = np.random.default_rng(seed)
    rows, side = (100, 4) if form == "callable" else (600, 8)
    X = rng.integers(side, size=(rows, 2)) + 2.0 * side * rng.integers(2, size=(rows, 1))
    pairs = tuple(np.indices((rows, rows)).reshape(2, -1))
    metric, data = {
        "matrix": ("precomputed", cdist(X, X)),
        "graph": ("precomputed", scipy.sparse.coo_array((cdist(X, X).ravel(), pairs))),
        "callable": (lambda a, b: np.abs(a - b).sum(), X),
    }.get(form, ("euclidean", X))
    model = FastOPTICS(random_state=0) if form == "projections" else OPTICS(metric=metric)
    model.set_params(min_samples=min_samples).fit(data)
    _, firsts, kinds = np.unique(X, axis=0, return_index=True, return_inverse=True)
    for name, extract in EXTRACTIONS.items():
        labels = extract(model).labels
        assert_array_equal(labels, labels[firsts[kinds]], name)
    for method in SCORES:
        found = scores(model, data, method)
        assert np.isfinite(found).all()
        assert_allclose(found, found[firsts[kinds]], rtol=1e-12)
