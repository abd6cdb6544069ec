"""The HDBSCAN estimator against scikit-learn's, and against the definition where they differ."""

import pickle

import extraction_twins as twins
import numpy as np
import pytest
import scipy.sparse
import sklearn.cluster
from extraction_twins import partition
from numpy.testing import assert_allclose, assert_array_equal
from oracle import cdist
from samples import KINDS, blobs, generate, real, word_counts
from scipy.spatial.distance import squareform
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph
from sklearn.utils.estimator_checks import parametrize_with_checks

from optics_rs import HDBSCAN, OPTICS

B = blobs()


def theirs(X, **options):
    return sklearn.cluster.HDBSCAN(**options, copy=True).fit(X)


def assert_same_cuts(model, weights):
    """The model's tree is single linkage on ``weights``."""
    rows = np.arange(len(weights))
    for level in np.quantile(weights, [0.02, 0.05, 0.1, 0.2, 0.4]) * (1 + 1e-9):
        expected = set(map(frozenset, twins.parts(weights, rows, level)))
        assert partition(model.dbscan_clustering(level, min_cluster_size=1)) == expected


@parametrize_with_checks([HDBSCAN()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_the_parameters_are_scikit_learns():
    expected = sklearn.cluster.HDBSCAN(7, 3, 0.5).get_params() | {
        "prediction_data": False,
        "copy_X": True,
        "recall": 1.0,
    }
    assert HDBSCAN(7, 3, 0.5).get_params() == expected


@pytest.mark.parametrize("columns", [2, 5, 30])
@pytest.mark.parametrize("size", [5, 15, 40])
def test_continuous_data_gives_scikit_learns_tree_weight_and_clusters(columns, size):
    X, _ = make_blobs(1000, columns, centers=6, cluster_std=0.7, random_state=columns)
    expected = theirs(X, min_cluster_size=size)
    heights = OPTICS(min_samples=size).fit(X).to_linkage()[:, 2]
    assert_allclose(heights, expected._single_linkage_tree_["value"], rtol=1e-12)
    labels = HDBSCAN(size).fit_predict(X)
    # scikit-learn's clusters depend on row order: on one of these sets its two results score 0.41.
    rows = np.random.default_rng(0).permutation(len(X))
    shuffled = theirs(X[rows], min_cluster_size=size).labels_[np.argsort(rows)]
    assert max(adjusted_rand_score(labels, other) for other in [expected.labels_, shuffled]) >= 0.98


@pytest.mark.parametrize("name", ["classic_chameleon_t4_8k", "classic_chameleon_t7_10k"])
def test_shapes_in_noise_give_scikit_learns_clusters(name):
    X = real(name)
    expected = theirs(X, min_cluster_size=25).labels_
    assert adjusted_rand_score(HDBSCAN(25).fit_predict(X), expected) >= 0.98


@pytest.mark.parametrize("method", ["eom", "leaf"])
@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize("most", [None, 40])
@pytest.mark.parametrize("seed", range(4))
def test_without_ties_every_option_gives_scikit_learns_result(method, single, most, seed):
    # Above 2, one core distance is the weight of several edges.
    X = generate("continuous", 250, 2, seed) if seed else np.random.default_rng(0).random((90, 2))
    options = {"min_cluster_size": 4 + 3 * seed, "min_samples": 1 + seed % 2}
    options |= {"cluster_selection_method": method, "allow_single_cluster": single}
    expected = theirs(X, **options, max_cluster_size=most)
    model = HDBSCAN(**options, max_cluster_size=most).fit(X)
    assert partition(model.labels_) == partition(expected.labels_)
    assert_allclose(model.probabilities_, expected.probabilities_)
    for cut in [0.1, 0.5, 2]:
        labels = model.dbscan_clustering(cut, 3)
        assert partition(labels) == partition(expected.dbscan_clustering(cut, 3))


@pytest.mark.parametrize("method", ["eom", "leaf"])
@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize("kind", ["continuous", "one_decimal"])
def test_epsilon_undoes_the_splits_below_it(method, single, kind):
    # scikit-learn 1.9 raises a TypeError on NumPy 2.4 whenever there is such a split.
    X = generate(kind, 150, 2)
    weights = twins.with_floors(twins.mutual_reachability(cdist(X, X), 2), X, None, 2)
    (root,) = twins.condensed_tree(weights, 4)
    parents = {id(child): node for node in root.family() for child in node.children}
    tops = [root] if single else root.children
    stable = [node for top in tops for node in top.most_stable()]
    leaves = [node for node in root.family() if not node.children]
    for epsilon in [0.15, 0.35, 0.85, 30]:
        expected = set()
        for node in stable if method == "eom" else leaves:
            while node.birth < epsilon and not any(node is top for top in tops):
                node = parents[id(node)]
            expected.add(frozenset(node.rows))
        expected = {rows for rows in expected if not any(rows < other for other in expected)}
        options = {"cluster_selection_method": method, "allow_single_cluster": single}
        assert partition(HDBSCAN(4, 2, epsilon, **options).fit_predict(X)) == expected


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [2, 5, 12])
def test_the_result_does_not_depend_on_row_order(kind, size):
    X = generate(kind, 600, 2)
    model = HDBSCAN(size).fit(X)
    for seed in range(4):
        rows = np.random.default_rng(seed).permutation(len(X))
        shuffled = HDBSCAN(size).fit(X[rows])
        assert partition(shuffled.labels_) == partition(model.labels_[rows])
        assert_array_equal(shuffled.probabilities_, model.probabilities_[rows])


@pytest.mark.parametrize("alpha", [0.4, 1, 1.5])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("columns", "metric"),
    [(2, "euclidean"), (60, "euclidean"), (30, "cityblock"), (3, "canberra"), (2, "precomputed")],
)
def test_alpha_divides_the_distances_but_not_the_core_distances(alpha, kind, columns, metric):
    X = generate(kind, 120, columns)
    distances = cdist(X, X, "euclidean" if metric == "precomputed" else metric)
    weights = twins.mutual_reachability(distances, 5, alpha=alpha)
    forms = [X]
    if metric == "precomputed":
        graph = scipy.sparse.csr_array(np.ones_like(distances))
        graph.data = distances.ravel()
        forms = [distances, graph]
    for form in forms:
        assert_same_cuts(HDBSCAN(metric=metric, alpha=alpha).fit(form), weights)


def test_alpha_means_what_it_does_in_scikit_learns_tree_search():
    X = generate("continuous", 300, 2)
    model, expected = HDBSCAN(alpha=2.0).fit(X), theirs(X, alpha=2.0)
    for cut in [0.2, 0.4, 0.8]:
        assert partition(model.dbscan_clustering(cut)) == partition(expected.dbscan_clustering(cut))


@pytest.mark.parametrize(
    ("options", "scipy_name"),
    [
        ({"metric": "jaccard"}, "jaccard"),
        ({"metric": "hamming"}, "hamming"),
        ({"metric": "infinity"}, "chebyshev"),
        ({"metric": "p", "metric_params": {"p": 1}}, "cityblock"),
        ({"metric": "pyfunc", "metric_params": {"func": lambda a, b: sum(a != b)}}, "cityblock"),
    ],
)
def test_other_metrics(options, scipy_name):
    X = word_counts(60, 20, density=0.3) > 0
    weights = twins.mutual_reachability(cdist(X, X, scipy_name), 3)
    assert_same_cuts(HDBSCAN(3, **options).fit(X), weights)


def test_a_sparse_graph_is_scikit_learns_but_a_row_counts_itself():
    graph = kneighbors_graph(generate("continuous", 150, 2), 50, mode="distance")
    graph = graph.maximum(graph.T)
    before = graph.copy()
    model = HDBSCAN(metric="precomputed").fit(graph)
    expected = theirs(graph, metric="precomputed", min_samples=4)
    for cut in [0.3, 0.6, 1.2]:
        assert partition(model.dbscan_clustering(cut)) == partition(expected.dbscan_clustering(cut))
    assert (graph != before).nnz == 0


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine", "braycurtis"])
def test_centres_are_weighted_and_skip_rows_that_are_not_finite(form, metric):
    X = np.vstack([[[np.nan, np.inf], [-np.inf, np.inf]], generate("duplicates", 200, 2)])
    model = HDBSCAN(12, metric=metric, store_centers="both").fit(form(X))
    assert model.labels_[:2].tolist() == [-3, -2]
    assert_array_equal(model.probabilities_[:2], [np.nan, 0])
    assert len(model.centroids_) == len(model.medoids_) == model.labels_.max() + 1 > 1
    for label, (centroid, medoid) in enumerate(zip(model.centroids_, model.medoids_, strict=True)):
        rows, weights = X[model.labels_ == label], model.probabilities_[model.labels_ == label]
        assert_allclose(centroid, np.average(rows, axis=0, weights=weights))
        least = (cdist(rows, rows, metric) @ weights).min()
        assert cdist([medoid], rows, metric) @ weights == pytest.approx(least)


def test_parts_at_an_infinite_distance_are_clusters():
    distances = cdist(B, B)
    distances[distances > 5] = np.inf
    labels = HDBSCAN(20, metric="precomputed").fit_predict(distances)
    assert_array_equal(labels, np.repeat([0, 1, 2], 40))


def test_a_model_survives_pickling_and_a_failed_fit():
    model = HDBSCAN(store_centers="centroid").fit(B)
    with pytest.raises(ValueError, match="Every row"):
        model.fit(np.full((9, 3), np.nan))
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.dbscan_clustering(3), np.repeat([0, 1, 2], 40))
    assert not hasattr(copy.set_params(store_centers=None).fit(B), "centroids_")


@pytest.mark.parametrize(
    "options",
    [{"min_cluster_size": 1}, {"min_samples": 0.5}, {"alpha": 0}, {"store_centers": "mean"}],
)
def test_bad_parameters_are_named(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))!r} parameter of HDBSCAN"):
        HDBSCAN(**options).fit(B)


def test_sizes_beyond_the_data():
    assert (HDBSCAN(10**30, 3, max_cluster_size=10**30).fit_predict(B) == -1).all()


@pytest.mark.parametrize("method", ["eom", "leaf"])
@pytest.mark.parametrize("epsilon", [0, 0.01, 0.3, 5])
@pytest.mark.parametrize("decimals", [1, 9])
def test_one_blob_is_a_single_cluster_if_that_is_allowed(method, epsilon, decimals):
    options = {"cluster_selection_method": method, "cluster_selection_epsilon": epsilon}
    model = HDBSCAN(40, allow_single_cluster=True, **options)
    labels = model.fit_predict(blobs(200)[:200].round(decimals))
    assert labels.max() == 0
    assert np.count_nonzero(labels == 0) >= 40


@pytest.mark.parametrize("form", [scipy.sparse.csr_matrix, scipy.sparse.coo_array, squareform])
def test_the_container_of_the_distances_changes_nothing(form):
    distances = cdist(*[generate("continuous", 200, 2)] * 2)
    for estimator in HDBSCAN, OPTICS:
        found, expected = (
            estimator(metric="precomputed").fit(X) for X in (form(distances), distances)
        )
        assert_array_equal(found.core_distances_, expected.core_distances_)
        assert_array_equal(found.labels_, expected.labels_)


def neighbour_graph():
    """Of three blobs, and so in three parts. The last row has two neighbours only."""
    graph = kneighbors_graph(blobs(60), 10, mode="distance").toarray()
    graph = np.pad(np.maximum(graph, graph.T), (0, 1))
    graph[-1, :2] = graph[:2, -1] = 1
    return graph


def test_a_graph_in_parts_has_clusters_and_a_short_row_is_noise():
    labels = HDBSCAN(10, metric="precomputed").fit_predict(
        scipy.sparse.csr_array(neighbour_graph())
    )
    assert_array_equal(labels, np.repeat([0, 1, 2, -1], [60, 60, 60, 1]))


@pytest.mark.parametrize("max_distance", [0.3, 2, 50])
@pytest.mark.parametrize("rows", [slice(None), slice(0, 25)])
def test_max_distance_is_that_of_the_missing_entries(max_distance, rows):
    graph = neighbour_graph()[rows, rows]
    is_missing = (graph == 0) & ~np.eye(len(graph), dtype=bool)
    expected = HDBSCAN(metric="precomputed").fit(np.where(is_missing, max_distance, graph))
    for form in scipy.sparse.csr_array(graph), np.where(is_missing, np.inf, graph):
        model = HDBSCAN(metric="precomputed", metric_params={"max_distance": max_distance})
        assert partition(model.fit_predict(form)) == partition(expected.labels_)
        assert_array_equal(model.probabilities_, expected.probabilities_)


@pytest.mark.parametrize(
    "metric", ["nan_euclidean", lambda a, b: np.sqrt(np.nanmean((a - b) ** 2))]
)
@pytest.mark.filterwarnings("ignore:Mean of empty slice")
def test_missing_values_are_clustered_if_the_metric_takes_them(metric):
    truth = np.repeat([0, 1, 2], 30)
    X = np.random.default_rng(0).normal(0, 0.5, (90, 4)) + 10 * truth[:, None]
    X[np.arange(0, 90, 3), np.arange(30) % 4] = np.nan
    model = HDBSCAN(10, metric=metric, store_centers="both")
    model.fit(np.vstack([X, [np.nan] * 4, [np.inf, np.nan, 0, 0]]))
    assert_array_equal(model.labels_, [*truth, -3, -2])
    assert_allclose(model.centroids_, np.repeat([[0], [10], [20]], 4, axis=1), atol=0.4)
    model = OPTICS(min_samples=10, metric=metric, cluster_method="hdbscan").fit(X)
    assert_array_equal(model.predict(X + 0.01), truth)


def test_a_function_that_passes_nan_on_has_those_rows_set_aside():
    model = HDBSCAN(20, metric=lambda a, b: np.abs(a - b).sum()).fit(np.vstack([[np.nan, 0], B]))
    assert_array_equal(model.labels_, np.repeat([-3, 0, 1, 2], [1, 40, 40, 40]))


@pytest.mark.parametrize("lowest", [-180, 0])
def test_a_centroid_on_the_sphere_may_lie_on_the_date_line_or_a_pole(lowest):
    rng = np.random.default_rng(0)
    across = rng.normal([20, 180], 1, (80, 2))
    polar = np.column_stack([rng.uniform(88, 90, 80), rng.uniform(0, 360, 80)])
    X = np.vstack([across, rng.normal([-30, 300], 1, (80, 2)), polar])
    X[:, 1] = (X[:, 1] - lowest) % 360 + lowest
    model = HDBSCAN(30, metric="haversine", store_centers="centroid").fit(np.radians(X))
    centroids = np.degrees(model.centroids_[model.labels_[::80]])
    assert_allclose(abs(centroids[:2]), [[20, 180], [30, 60 if lowest else 300]], atol=0.5)
    assert centroids[2, 0] > 89.5


def test_extractions_default_to_the_cluster_size_of_the_fit():
    X = np.random.default_rng(0).normal([[0], [9]], 1, (200, 2, 2)).reshape(-1, 2)
    model = HDBSCAN(min_cluster_size=50, min_samples=2).fit(X)
    assert len(model.extract_hdbscan(2).nodes) > len(model.clustering_.nodes)
    for clustering in model.extract_hdbscan(), model.extract_n_clusters(2):
        assert_array_equal(clustering.labels, model.labels_)
        assert_array_equal(clustering.sizes, model.clustering_.sizes)
