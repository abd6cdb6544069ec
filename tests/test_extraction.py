"""Each extraction against its definition and against scikit-learn or SciPy."""

import pickle
from functools import cache

import extraction_twins as twins
import numpy as np
import pytest
from extraction_twins import partition
from numpy.testing import assert_allclose, assert_array_equal
from oracle import cdist
from samples import KINDS, blobs, generate, outside_file
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn.cluster import DBSCAN
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score

from optics_rs import OPTICS, DeLiClu, FastOPTICS

ROWS = 130
B, TRUTH = blobs(), np.repeat([0, 1, 2], 40)

#: kind, min_samples, max_eps, whether weighted
CASES = [
    (kind, *options)
    for kind in KINDS
    for options in [(2, np.inf, False), (5, np.inf, False), (4, 1.2, False), (6, 2.0, True)]
]
every_case = pytest.mark.parametrize("case", CASES, ids=str)

EXTRACTIONS = {
    "xi": lambda model: model.extract_xi(),
    "dbscan": lambda model: model.extract_dbscan(1.0),
    "hdbscan": lambda model: model.extract_hdbscan(),
    "local_maxima": lambda model: model.extract_local_maxima(),
    "n_clusters": lambda model: model.extract_n_clusters(2),
    "ranges": lambda model: model.extract_ranges([(50, 99), (0, 30)]),
}


@cache
def fitted(case):
    """The data, its weights, its model and its matrix of mutual reachability."""
    kind, min_samples, max_eps, is_weighted = case
    X = generate(kind, ROWS, 2, seed=min_samples)
    weights = np.random.default_rng(0).integers(0, 4, ROWS) if is_weighted else None
    model = OPTICS(min_samples=min_samples, max_eps=max_eps).fit(X, sample_weight=weights)
    return X, weights, model, twins.mutual_reachability(cdist(X, X), min_samples, max_eps, weights)


def with_plot(plot, ordering=None):
    """A model whose reachability plot is ``plot``."""
    model = OPTICS(min_samples=2).fit(np.arange(len(plot))[:, None])
    model.ordering_ = np.arange(len(plot)) if ordering is None else ordering
    model.reachability_[model.ordering_] = plot
    return model


@every_case
@pytest.mark.parametrize("name", EXTRACTIONS)
def test_the_tree_agrees_with_the_labels_and_the_plot(case, name):
    model = fitted(case)[2]
    before = pickle.dumps(model)
    clustering = EXTRACTIONS[name](model)
    assert pickle.dumps(model) == before
    assert clustering.labels.dtype == np.intp
    assert set(clustering.labels) - {-1} == set(range(clustering.n_clusters))
    assert_array_equal(clustering.labels_for(clustering.clusters), clustering.labels)
    for node in clustering.nodes:
        start, end = node.span
        inside = model.ordering_[start : end + 1]
        assert node.size == len(node.members)
        if node.parent:
            assert node.parent.span[0] <= start <= end <= node.parent.span[1]
            assert node.level <= node.parent.level
        # Local maxima keep copies together, so only rows without any fill their span.
        if name in ("xi", "ranges") or (name == "local_maxima" and case[0] == "continuous"):
            assert_array_equal(node.members, np.sort(inside))
            assert node.level == model.reachability_[inside[1:]].max()
        elif name == "dbscan":
            assert (model.reachability_[inside[1:]] <= node.level).all()
            assert set(inside) >= {r for r in node.members if model.core_distances_[r] <= 1}
        else:
            assert {inside[0], inside[-1]} <= set(node.members) <= set(inside)


@every_case
@pytest.mark.parametrize("xi", [0.0, 0.02, 0.2])
def test_xi_gives_the_clusters_of_a_fit(case, xi):
    X, weights, model, _ = fitted(case)
    options = {"xi": xi, "min_cluster_size": 4, "predecessor_correction": xi < 0.1}
    refit = OPTICS(**model.get_params() | options).fit(X, sample_weight=weights)
    clustering = model.extract_xi(**options)
    assert_array_equal(clustering.labels, refit.labels_)
    # Only at zero can two clusters overlap in part, which no tree can hold.
    if xi > 0:
        assert sorted(clustering.spans.tolist()) == sorted(refit.cluster_hierarchy_.tolist())


@every_case
def test_dbscan_is_scikit_learns_at_many_radii(case):
    X, weights, model, _ = fitted(case)
    distances = np.around(cdist(X, X), 15)
    tied = np.unique(distances[distances <= min(model.max_eps, 3)])[1:]
    for eps in [*np.quantile(tied, np.linspace(0, 1, 12), method="nearest"), 0.55]:
        expected = DBSCAN(eps, min_samples=model.min_samples, metric="precomputed")
        expected.fit(distances, sample_weight=weights)
        labels, core = model.extract_dbscan(eps).labels, expected.core_sample_indices_
        assert_array_equal(np.flatnonzero(model.core_distances_ <= eps), core)
        assert partition(labels[core]) == partition(expected.labels_[core])
        assert_array_equal(labels == -1, expected.labels_ == -1)
        for row in np.setdiff1d(np.flatnonzero(labels >= 0), core):
            offers = np.maximum(distances[core, row], model.core_distances_[core])
            assert labels[row] in labels[core[offers == offers.min()]]


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine", "braycurtis"])
@pytest.mark.parametrize("columns", [3, 40])
def test_dbscan_is_scikit_learns_under_other_searches(metric, columns):
    X = generate("continuous", 300, columns)
    model = OPTICS(min_samples=7, metric=metric).fit(X)
    for eps in 1.0001 * np.quantile(model.core_distances_, [0.1, 0.4, 0.7, 0.95]):
        expected = DBSCAN(eps, min_samples=7, metric="precomputed").fit(cdist(X, X, metric))
        labels, core = model.extract_dbscan(eps).labels, expected.core_sample_indices_
        assert partition(labels[core]) == partition(expected.labels_[core])
        assert_array_equal(labels == -1, expected.labels_ == -1)


def test_dbscan_at_the_extreme_radii():
    model = OPTICS(min_samples=2).fit([[0], [0], [2 / 3], [5]])
    assert model.extract_dbscan(0).labels.tolist() == [0, 0, -1, -1]
    assert model.extract_dbscan(2 / 3).labels.tolist() == [0, 0, 0, -1]
    assert model.extract_dbscan(np.inf).labels.tolist() == [0, 0, 0, 0]


@every_case
def test_the_predecessors_are_a_minimum_spanning_tree(case):
    _, _, model, weights = fitted(case)
    reached = np.flatnonzero(model.predecessor_ >= 0)
    links = np.maximum(model.reachability_, model.core_distances_)[reached]
    assert_array_equal(links, weights[model.predecessor_[reached], reached])
    heights = hierarchy.single(squareform(np.minimum(weights, 1e9), checks=False))[:, 2]
    assert_array_equal(np.sort(links[np.isfinite(links)]), heights[heights < 1e9])


@every_case
def test_the_linkage_is_single_linkage_on_mutual_reachability(case):
    _, _, model, weights = fitted(case)
    linkage = model.to_linkage()
    assert hierarchy.is_valid_linkage(linkage, throw=True)
    assert (linkage[1:, 2] >= linkage[:-1, 2]).all()
    assert np.isinf(linkage[-1, 2]) == np.isfinite(model.max_eps)
    linkage[:, 2] = np.minimum(linkage[:, 2], 1e9)
    # This checks the sizes.
    assert hierarchy.to_tree(linkage).count == ROWS
    expected = hierarchy.single(squareform(np.minimum(weights, 1e9), checks=False))
    assert_array_equal(hierarchy.cophenet(linkage), hierarchy.cophenet(expected))


@every_case
@pytest.mark.parametrize("size", [2, 7])
def test_hdbscan_and_glosh_follow_the_definition(case, size):
    X, sample_weight, model, weights = fitted(case)
    weights = twins.with_floors(weights, X, sample_weight, model.min_samples)
    roots = twins.condensed_tree(weights, size, sample_weight)
    expected = {frozenset(node.rows): node for root in roots for node in root.family()}
    clustering = model.extract_hdbscan(size)
    assert {frozenset(node.members) for node in clustering.nodes} == set(expected)
    for node in clustering.nodes:
        twin = expected[frozenset(node.members)]
        assert (node.level, len(node.children)) == (twin.level, len(twin.children))
        assert node.split_level == (twin.floor if twin.children else None)
        assert node.stability == pytest.approx(twin.stability, rel=1e-12)

    tops = roots[0].children if len(roots) == 1 else roots
    chosen = [node for top in tops for node in top.most_stable()]
    assert partition(clustering.labels) == {frozenset(node.rows) for node in chosen}
    probabilities = np.zeros(ROWS)
    for node in chosen:
        for row, level in node.leaves_at.items():
            probabilities[row] = node.floor / level
    assert_array_equal(clustering.probabilities, probabilities)

    leaves = {frozenset(node.rows) for top in tops for node in top.family() if not node.children}
    assert partition(model.extract_hdbscan(size, cluster_selection_method="leaf").labels) == leaves

    sized = OPTICS(**model.get_params() | {"min_cluster_size": size})
    scores = sized.fit(X, sample_weight=sample_weight).outlier_scores("glosh")
    assert_allclose(scores, twins.glosh(roots, ROWS), atol=1e-15)


@every_case
def test_n_clusters_gives_every_possible_number_and_refines(case):
    _, weights, model, _ = fitted(case)
    weights = np.ones(ROWS) if weights is None else weights
    most, earlier = len(model.extract_hdbscan(3).leaves), set()
    for count in range(1, most + 1):
        clusters = partition(model.extract_n_clusters(count, min_cluster_size=3).labels)
        assert len(clusters) == count
        assert min(weights[list(rows)].sum() for rows in clusters) >= 3
        assert len(earlier - clusters) <= 1
        earlier = clusters
    with pytest.raises(ValueError, match=f"impossible.* at most {most} separate clusters"):
        model.extract_n_clusters(most + 1, min_cluster_size=3)


def test_n_clusters_passes_over_a_far_clump_and_across_densities():
    rng = np.random.default_rng(0)
    groups = [((0, 0), 0.05, 200), ((1, 0), 0.05, 200), ((30, 0), 3, 200), ((0, 500), 0.1, 8)]
    X = np.vstack([rng.normal(centre, width, (size, 2)) for centre, width, size in groups])
    labels = OPTICS().fit(X).extract_n_clusters(3).labels
    assert_array_equal(labels, np.repeat([0, 1, 2, -1], [200, 200, 200, 8]))


@pytest.mark.parametrize("seed", range(40))
def test_local_maxima_follow_the_definition(seed):
    rng = np.random.default_rng(seed)
    # Whole numbers tie, and sum exactly in any order.
    plot = np.round(rng.pareto(1.5, 600) * rng.choice([1, 4, 1000]))
    plot += np.round(np.abs(rng.normal(size=600).cumsum()) * rng.choice([0, 1, 100]))
    plot[rng.random(600) < rng.choice([0, 0.01])] = plot[0] = np.inf
    size, ratio = int(rng.choice([2, 3, 8, 40])), rng.choice([0.4, 0.75, 1])
    clustering = with_plot(plot).extract_local_maxima(size, ratio=ratio)
    expected = list(twins.local_maxima(plot, size, ratio))
    assert [(*node.span, node.split_level) for node in clustering.nodes] == expected
    assert clustering.clusters == clustering.leaves


def test_local_maxima_see_a_deep_valley_after_a_high_one():
    plot = np.array([np.inf, *[1e20] * 40, 1e22, *[1.0] * 40, 1.1, *[1.0] * 40, 2, *[1.0] * 40])
    assert with_plot(plot).extract_local_maxima(5).n_clusters == 3


@pytest.mark.parametrize("name", ["optics_hierarchical", "deliclu_hierarchical"])
def test_local_maxima_match_the_reference(name):
    with np.load(outside_file("reference", f"{name}.npz")) as stored:
        ordering = stored["elki_ordering"]
        model = with_plot(stored["elki_reachability"][ordering], ordering)
        assert_array_equal(model.extract_local_maxima(18).labels, stored["spec_tree_labels"])


def test_ranges_nest_and_keep_their_order():
    model = OPTICS(min_samples=2).fit(np.arange(8)[:, None])
    clustering = model.extract_ranges(np.array([(2, 3), (7, 7), (1, 5)]))
    assert clustering.labels.tolist() == [-1, 2, 0, 0, 2, 2, -1, 1]
    assert clustering.clusters[0].parent == clustering.clusters[2]
    assert model.extract_ranges([]).labels.tolist() == [-1] * 8


@pytest.mark.parametrize("method", ["xi", "dbscan", "hdbscan", "local_maxima"])
def test_cluster_method_labels_and_levels_are_those_of_the_extraction(method):
    eps = {"eps": 2 / 3} if method == "dbscan" else {}
    model = OPTICS(cluster_method=method, min_cluster_size=20, **eps).fit(B)
    clustering = getattr(model, f"extract_{method}")(**eps or {"min_cluster_size": 20})
    kept = model.labels_ >= 0 if eps else slice(None)
    assert_array_equal(model.labels_[kept], clustering.labels[kept])
    model.set_params(cluster_method="dbscan", eps=50, min_cluster_size=2)
    assert model.clustering_._cluster_levels.tolist() == [
        node.level for node in clustering.clusters
    ]
    assert clustering.n_clusters == 3


@pytest.mark.parametrize("model", [DeLiClu(), FastOPTICS(random_state=0)], ids=repr)
def test_the_variants_have_the_extractions(model):
    model.fit(B)
    for clustering in [model.extract_n_clusters(3), model.extract_hdbscan(20)]:
        assert adjusted_rand_score(TRUTH, clustering.labels) > 0.95


def test_identical_rows_and_unreached_rows():
    same = OPTICS().fit(np.zeros((30, 2)))
    assert same.extract_hdbscan().n_clusters == 0
    assert same.extract_hdbscan(allow_single_cluster=True).probabilities.tolist() == [1] * 30
    assert same.extract_local_maxima().n_clusters == same.extract_n_clusters(1).n_clusters == 1
    assert not same.outlier_scores("glosh").any()
    with pytest.warns(UserWarning, match="All reachability values are inf"):
        apart = OPTICS(max_eps=1e-9).fit(B)
    assert apart.extract_hdbscan(allow_single_cluster=True).n_clusters == 0
    assert apart.extract_local_maxima().n_clusters == apart.extract_dbscan(0).n_clusters == 0
    assert np.isinf(apart.to_linkage()[:, 2]).all()


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("xi", {"xi": 1.5}, "'xi' parameter of extract_xi"),
        ("xi", {"min_cluster_size": 1000}, "no greater than the number of samples"),
        ("dbscan", {"eps": None}, "'eps' parameter"),
        ("dbscan", {"eps": np.nan}, "'eps' parameter"),
        ("dbscan", {"eps": 6}, "no greater than the fit's max_eps"),
        ("hdbscan", {"min_cluster_size": 1}, "'min_cluster_size' parameter"),
        ("hdbscan", {"cluster_selection_method": "best"}, "'eom', 'leaf'"),
        ("hdbscan", {"cluster_selection_epsilon": -1}, "'cluster_selection_epsilon'"),
        ("local_maxima", {"ratio": 0}, "'ratio' parameter"),
        ("n_clusters", {"n_clusters": 0}, "'n_clusters' parameter"),
        ("n_clusters", {"n_clusters": 10**30}, "impossible"),
        ("ranges", {"ranges": [(5, 4)]}, r"one is \(5, 4\)"),
        ("ranges", {"ranges": [(-1, 4)]}, r"one is \(-1, 4\)"),
        ("ranges", {"ranges": [(0, 120)]}, "end <= 119"),
        ("ranges", {"ranges": [(0, 5), (5, 9)]}, "disjoint or nested"),
        ("ranges", {"ranges": [(0, 5), (0, 5)]}, "disjoint or nested"),
        ("ranges", {"ranges": (0, 5)}, "pairs of positions"),
        ("ranges", {"ranges": [(0, 2.5)]}, "pairs of positions"),
    ],
)
def test_bad_arguments_are_named(method, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(OPTICS(max_eps=5).fit(B), f"extract_{method}")(**arguments)


@pytest.mark.parametrize("extract", [*EXTRACTIONS.values(), OPTICS.to_linkage])
def test_a_fit_is_needed(extract):
    with pytest.raises(NotFittedError):
        extract(OPTICS())


@pytest.mark.parametrize("sizes", [(100, 100, 80), (100, 100, 60), (80, 100, 100)])
def test_the_most_isolated_cluster_is_split_off_first(sizes):
    X = np.concatenate(
        [at + np.linspace(0, 1, size) for at, size in zip([0, 20, 1000], sizes, strict=True)]
    )
    labels = OPTICS().fit(X[:, None]).extract_n_clusters(2).labels
    assert_array_equal(labels, np.repeat([0, 0, 1], sizes))


@pytest.mark.parametrize("method", ["xi", "hdbscan", "local_maxima"])
def test_default_sizes_do_not_depend_on_the_unit_of_the_weights(method):
    X = blobs()
    plain = OPTICS(min_samples=10, cluster_method=method).fit(X)
    weighted = OPTICS(min_samples=1000, cluster_method=method).fit(X, sample_weight=100)
    assert plain.labels_.max() >= 2
    assert_array_equal(weighted.labels_, plain.labels_)
