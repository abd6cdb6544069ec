"""With their defaults, HiSC, DiSH and HiCO find planted flats, and say what is true of them."""

import numpy as np
import pytest
from flats import CHANGES, LAYOUTS, SCENES, is_true_of_its_rows, planted, random_flats, rotation
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from optics_rs import DiSH, HiCO, HiSC

# HiSC and DiSH differ only in their hierarchy.
each_orientation = pytest.mark.parametrize("method", [DiSH, HiCO])
every_method = pytest.mark.parametrize("method", [HiSC, DiSH, HiCO])


def scene_for(method, *settings):
    return random_flats(*settings, is_turned=method is HiCO)


def dimensionalities(model):
    return sorted(node.dimensionality for node in model.clustering_.nodes)


@each_orientation
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "settings", [(1200, 3, 3, 0.002, 0), (2000, 6, 6, 0.01, 0.25), (1500, 20, 4, 0.005, 0.1)]
)
def test_random_flats_are_found_about_as_well_as_can_be(method, layout, settings):
    scene = scene_for(method, layout, *settings)
    model = method().fit(scene.X)
    ideal = adjusted_rand_score(scene.labels, scene.ideal)
    assert adjusted_rand_score(scene.labels, model.labels_) > ideal - 0.06
    assert dimensionalities(model) == sorted(map(len, scene.bases))
    for node, thickness in zip(model.clustering_.nodes, model.summary()["thickness"], strict=True):
        assert is_true_of_its_rows(node, scene.X, settings[3])
        assert thickness == pytest.approx(settings[3], rel=0.25)


@every_method
@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize(("columns", "noise"), [(3, 0.2), (6, 0)])
def test_the_hierarchy_is_the_planted_one(method, scene, columns, noise):
    X, truth = planted(scene, 1500, columns, noise=noise)
    turn = rotation(columns) if method is HiCO else np.eye(columns)
    model, flats = method().fit(X @ turn), SCENES[scene]
    labels = [np.bincount(model.labels_[truth == at] + 1).argmax() - 1 for at in range(len(flats))]
    assert sorted(labels) == list(range(model.clustering_.n_clusters))
    nodes = [model.clustering_.clusters[label] for label in labels]
    for node, (axes, _, _) in zip(nodes, flats, strict=True):
        if method is HiCO:
            basis = turn[list(axes)]
            assert_allclose(node.directions.T @ node.directions, basis.T @ basis, atol=0.002)
        else:
            assert node.axes == axes
    around = [] if scene == "apart" else sorted(nodes[1:], key=lambda node: node.index)
    assert nodes[0].parents == (around if method is DiSH else around[:1])
    assert not any(node.parents for node in nodes[1:])


@every_method
@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("seed", range(2))
def test_the_walk_follows_the_hierarchy(method, scene, seed):
    X = planted(scene, 500, 3, noise=0.15, seed=seed)[0]
    model = method().fit(X)
    nodes, labels, ordering = model.clustering_.nodes, model.labels_, model.ordering_
    levels = np.full((len(X), len(X)), 3)
    for node in reversed(nodes):
        inside = [node.index] + [child.index for child in node.children if child.parent == node]
        rows = np.flatnonzero(np.isin(labels, inside))
        levels[np.ix_(rows, rows)] = node.dimensionality
        if method is not DiSH:
            assert_array_equal(np.sort(ordering[node.span[0] : node.span[1] + 1]), node.members)

    assert (ordering[0], model.level_[0], model.predecessor_[0]) == (0, -1, -1)
    assert sorted(ordering) == list(range(len(X)))
    for position, row in enumerate(ordering[1:], 1):
        source = model.predecessor_[row]
        assert source in ordering[:position]
        lowest = levels[np.ix_(ordering[:position], ordering[position:])].min()
        assert model.level_[row] == levels[row, source] == lowest
    distances = cdist(X, X)
    assert_allclose(model.reachability_[1:], distances[range(1, len(X)), model.predecessor_[1:]])
    for label in range(-1, len(nodes)):
        rows = ordering[labels[ordering] == label]
        tree = minimum_spanning_tree(distances[np.ix_(rows, rows)])
        assert model.reachability_[rows[1:]].sum() == pytest.approx(tree.sum())


@each_orientation
def test_a_row_has_the_flat_of_its_cluster(method):
    model = method().fit(planted("apart", 600, 3, noise=0.2)[0])
    for label in range(-1, 3):
        row, node = np.flatnonzero(model.labels_ == label)[0], model.clustering_.nodes[label]
        if method is HiCO:
            expected = np.eye(3) if label < 0 else node.directions
            assert_array_equal(model.local_directions(row), expected)
            assert model.local_dimensionality_[row] == len(expected)
        else:
            free = np.flatnonzero(~model.preference_vectors_[row])
            assert tuple(free) == ((0, 1, 2) if label < 0 else node.axes)


@each_orientation
@pytest.mark.parametrize("change", CHANGES)
def test_harmless_changes_keep_the_clusters(method, change):
    X = scene_for(method, "crossing", 1500, 4, 4, 0.004, 0.2).X
    before, after = method().fit(X), method().fit(CHANGES[change](X, 0.004))
    assert after.clustering_.n_clusters == before.clustering_.n_clusters == 4
    assert adjusted_rand_score(before.labels_, after.labels_[: len(X)]) > 0.97
    assert (after.labels_ < 0).mean() == pytest.approx((before.labels_ < 0).mean(), abs=0.03)


@each_orientation
def test_rounding_coarser_than_the_thickness_makes_no_flats_of_its_own(method):
    X, truth = planted("apart", 3000, 3, thickness=0.003, noise=0.1)
    assert adjusted_rand_score(truth, method().fit_predict(X.round(2))) > 0.95


@each_orientation
def test_a_flat_of_few_rows_is_found_among_many(method):
    X, truth = planted("apart", 30_000, 3, thickness=0.003)
    X[:60, :2], truth[:60] = 0.3, 3
    X[:60, 2] = np.linspace(0, 1, 60)
    model = method().fit(X)
    assert dimensionalities(model) == [1, 1, 1, 2]
    assert adjusted_rand_score(truth, model.labels_) > 0.99


@each_orientation
@pytest.mark.parametrize("shape", ["room", "stack", "exact stack", "long tails", "blobs"])
def test_three_flats(method, shape):
    rng, truth = np.random.default_rng(0), np.arange(1500) % 3
    X, blur = rng.random((1500, 3)), 0.003 * rng.standard_normal(1500)
    if shape == "room":
        X[range(1500), truth] = blur
    elif shape == "blobs":
        X = rng.normal(10 * np.eye(3)[truth], 0.4)
    else:
        heights = {"stack": 0.05 * truth + blur, "exact stack": 0.2 * truth}
        X[:, 2] = heights.get(shape, 0.3 * truth + 0.003 * rng.standard_t(4, 1500))
    model = method().fit(X)
    assert dimensionalities(model) == [0 if shape == "blobs" else 2] * 3
    assert adjusted_rand_score(truth, model.labels_) > 0.95


def test_a_column_that_is_the_sum_of_two_hides_no_flat():
    X, truth = planted("apart", 1500, 3, thickness=0.003, noise=0.1)
    X = np.c_[X, X[:, 0] + X[:, 1]]
    model = HiCO().fit(X)
    assert dimensionalities(model) == [1, 1, 2, 3]
    assert adjusted_rand_score(truth, model.labels_) > 0.97
    assert adjusted_rand_score(truth, DiSH().fit_predict(X)) > 0.9


def test_flats_that_are_tight_in_few_of_many_columns():
    rng, truth = np.random.default_rng(0), np.arange(3000) % 10
    X, tight = rng.random((3000, 30)), [sorted(rng.choice(30, 3, replace=False)) for _ in range(10)]
    for label, axes in enumerate(tight):
        X[np.ix_(truth == label, axes)] = rng.normal(rng.random(3), 0.01, (300, 3))
    model = HiSC().fit(X)
    assert adjusted_rand_score(truth, model.labels_) > 0.97
    found = [sorted(set(range(30)) - set(node.axes)) for node in model.clustering_.nodes]
    assert sorted(found) == sorted(tight)


@each_orientation
@pytest.mark.parametrize("shape", [(60, 2), (2000, 3), (800, 25)])
@pytest.mark.parametrize("kind", ["even", "Gaussian", "rounded", "constant", "repeated"])
def test_noise_has_no_cluster(method, shape, kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) if kind == "Gaussian" else rng.random(shape)
    X = {"rounded": X.round(1), "constant": np.c_[X, 0 * X], "repeated": np.c_[X, X]}.get(kind, X)
    assert method().fit(X).clustering_.n_clusters == 0


@each_orientation
def test_one_thin_plane_is_one_cluster(method):
    X = np.random.default_rng(0).random((800, 3))
    X[:, 1] = np.random.default_rng(1).normal(0.5, 0.002, 800)
    assert method().fit(X).summary()["equations"] == ["x1 = 0.5"]


@pytest.mark.parametrize(
    "model", [HiSC(min_cluster_size=300), DiSH(min_samples=0.2), HiCO(min_samples=300)], ids=repr
)
def test_the_rows_of_too_small_a_line_go_to_its_plane(model):
    X = np.random.default_rng(0).random((1500, 3))
    X[:1000, 2], X[:200, 1] = 0.5, 0.5
    assert dimensionalities(type(model)().fit(X)) == [1, 2]
    assert_array_equal(model.fit(X).labels_, [0] * 1000 + [-1] * 500)
    assert (model.method_, model.min_cluster_size_) == ("search", 300)


@every_method
def test_the_chosen_parameters_suit_the_published_method(method):
    X, truth = planted("apart", 2000, 3, thickness=0.003)
    model = method().fit(X * 1000)
    names = model.get_params().keys() - {"n_jobs", "verbose", "strategy", "min_cluster_size"}
    chosen = {name: getattr(model, f"{name}_") for name in names}
    published = method(**chosen).fit(X * 1000)
    assert published.method_ == "published"
    assert {name: getattr(published, f"{name}_") for name in names} == chosen
    assert adjusted_rand_score(truth, published.labels_) > 0.85
