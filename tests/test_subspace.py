"""The published HiSC, DiSH and HiCO give what their definitions say, and find what was planted."""

import json

import numpy as np
import pytest
import subspace_twin as twin
from flats import SCENES, planted, rotation
from numpy.testing import assert_allclose, assert_array_equal
from samples import KINDS, generate, outside_file
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix

from optics_rs import DiSH, HiCO, HiSC


def assert_walk(model, pairs, min_samples=1):
    expected = twin.walk(pairs, len(model.ordering_), min_samples)
    found = model.ordering_, model.level_, model.reachability_, model.predecessor_
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(ours, theirs)


def assert_clusters(model, X, labels, dimensionality, edges):
    assert_array_equal(model.labels_, labels)
    assert model.clustering_.edges.tolist() == [list(edge) for edge in edges]
    for node, expected in zip(model.clustering_.nodes, dimensionality, strict=True):
        extent = node.directions if isinstance(model, HiCO) else node.axes
        assert node.dimensionality == len(extent) == expected
        assert_allclose(node.centroid, X[labels == node.label].mean(axis=0), atol=1e-12)
        if not isinstance(model, DiSH):
            first, last = node.span
            assert_array_equal(np.sort(model.ordering_[first : last + 1]), node.members)


def published(method, X):
    """A fit by the published method, with as little given as possible."""
    given = {HiSC: {"n_neighbors": round(len(X) ** 0.5)}, DiSH: {"eps": 0.01}, HiCO: {"alpha": 0.9}}
    return method(**given[method]).fit(X)


def fitted_flats(model):
    return [model.local_directions(row) for row in range(len(model.labels_))]


def awkward(kind, rows, columns):
    """Rows about a unit apart, with ties, or flats, or a constant column."""
    if kind in KINDS:
        return generate(kind, rows, columns) / 4
    X = planted("crossing", rows, max(3, columns), thickness=0.01, noise=0.2)[0][:, :columns]
    if kind == "constant":
        X[:, -1] = 0.3
    return np.full((rows, columns), 0.1) if kind == "equal" else X


every_kind = pytest.mark.parametrize("kind", [*KINDS, "flats", "constant", "equal"])
SHAPES = [(1, 2, 1), (7, 1, 2), (64, 2, 3), (150, 3, 12), (260, 5, 8)]


@every_kind
@pytest.mark.parametrize(("rows", "columns", "count"), [*SHAPES, (140, 70, 3)])
def test_hisc_equals_its_twin(kind, rows, columns, count):
    X, alpha = awkward(kind, rows, columns), 0.00097 * columns
    model = HiSC(n_neighbors=count, alpha=alpha, parallel_tol=0.25).fit(X)
    assert_array_equal(model.preference_vectors_, twin.hisc_preferences(X, count, alpha))
    assert_walk(model, twin.hisc_pairs(X, model.preference_vectors_, 0.25))
    assert_clusters(model, X, *twin.level_cut(X, model, count))


@every_kind
@pytest.mark.parametrize(
    ("rows", "columns", "count", "strategy"),
    [(*shape, strategy) for shape in SHAPES for strategy in ["greedy", "exhaustive"]]
    + [(70, 35, 3, "greedy")],
)
def test_dish_equals_its_twin(kind, rows, columns, count, strategy):
    X, eps = awkward(kind, rows, columns), 0.0513
    model = DiSH(eps=eps, min_samples=count, strategy=strategy).fit(X)
    assert_array_equal(model.preference_vectors_, twin.dish_preferences(X, eps, count, strategy))
    assert_walk(model, twin.dish_pairs(X, model.preference_vectors_, eps), count)
    assert_clusters(model, X, *twin.dish_clusters(X, model, eps, count))


@pytest.mark.parametrize("strategy", ["greedy", "exhaustive"])
@pytest.mark.parametrize("eps", [0.0, 0.1, 0.5])
def test_dish_counts_rows_at_exactly_eps(eps, strategy):
    X = generate("one_decimal", 200, 4)
    model = DiSH(eps=eps, min_samples=4, strategy=strategy).fit(X)
    eps += 1e-12
    assert_array_equal(model.preference_vectors_, twin.dish_preferences(X, eps, 4, strategy))
    assert_walk(model, twin.dish_pairs(X, model.preference_vectors_, eps), 4)


@every_kind
@pytest.mark.parametrize(("rows", "columns", "count"), [*SHAPES, (90, 12, 4)])
def test_hico_equals_its_twin(kind, rows, columns, count):
    X, alpha, delta = awkward(kind, rows, columns), 0.8713, 0.3719
    model = HiCO(n_neighbors=count, min_samples=count, alpha=alpha, delta=delta).fit(X)
    flats = twin.hico_flats(X, count, alpha)
    assert model.local_dimensionality_.tolist() == [len(flat) for flat in flats]
    if kind not in ("integer", "one_decimal"):  # Equal eigenvalues leave directions open.
        for ours, theirs in zip(fitted_flats(model), flats, strict=True):
            assert_allclose(ours.T @ ours, theirs.T @ theirs, atol=1e-9)
    assert_walk(model, twin.hico_pairs(X, fitted_flats(model), delta), count)
    assert_clusters(model, X, *twin.level_cut(X, model, count))


def test_walks_over_many_tiles_equal_their_twins():
    X = planted("crossing", 4200, 3, thickness=0.002, noise=0.2)[0].round(3)
    hisc = HiSC(alpha=0.0005, parallel_tol=0.01).fit(X)
    assert_walk(hisc, twin.hisc_pairs(X, hisc.preference_vectors_, 0.01))
    dish = DiSH(eps=0.004, min_samples=100).fit(X)
    assert_walk(dish, twin.dish_pairs(X, dish.preference_vectors_, 0.004 + 1e-12), 100)
    hico = HiCO(min_samples=10, delta=0.2).fit(X[:1500])
    assert_walk(hico, twin.hico_pairs(X[:1500], fitted_flats(hico), 0.2), 10)


def pair_f1(labels, truth):
    table = contingency_matrix(labels, truth)
    return 2 * (table**2).sum() / ((table.sum(0) ** 2).sum() + (table.sum(1) ** 2).sum())


@pytest.mark.parametrize(
    "case",
    [
        "hisc_overlapping",
        "hisc_hierarchy",
        "dish_hierarchy",
        "dish_overlapping_greedy",
        "dish_overlapping_exhaustive",
        "hico_embedded",
        "hico_overlap",
        "hico_hierarchy",
    ],
)
def test_reference(case):
    """Against ELKI 0.7.1, wherever it follows the definitions."""
    expected = json.loads(outside_file("reference", "expected.json").read_text())[case]
    stored = dict(np.load(outside_file("reference", f"{case}.npz")))
    table = np.loadtxt(outside_file("reference", expected["data"]), delimiter=",")
    X, given = table[:, :-1], expected["params"]
    if case.startswith("hico"):
        model = HiCO(n_neighbors=given["k"], min_samples=given["mu"], min_cluster_size=40)
        model.set_params(alpha=given["alpha"], delta=given["delta"]).fit(X)
        assert_array_equal(model.local_dimensionality_, stored["local_dim"])
        pairs = twin.hico_pairs(X, fitted_flats(model), given["delta"])
        levels = [pairs(row)[0][::5] for row in range(0, len(X), 5)]
        assert_array_equal(levels, stored["pair_level_every5"])
    elif case.startswith("hisc"):
        model = HiSC(n_neighbors=given["k"], alpha=given["alpha"], min_cluster_size=40).fit(X)
        assert_array_equal(model.preference_vectors_, stored["preference"])
        pairs = twin.hisc_pairs(X, model.preference_vectors_, given["alpha"])
    else:
        model = DiSH(eps=given["epsilon"], min_samples=given["mu"], strategy=given["strategy"])
        model.fit(X)
        assert_array_equal(model.preference_vectors_, stored["spec_preference"])
        if model.strategy == "greedy":
            assert_array_equal(model.preference_vectors_, stored["preference"])
        pairs = twin.dish_pairs(X, model.preference_vectors_, model.eps)

    # The pair levels are the twin's, so the walk shows that they are also the model's.
    assert_walk(model, pairs, given.get("mu", 1))
    if case != "dish_overlapping_exhaustive":
        levels = [pairs(row)[0][other] for row, other in enumerate(stored["elki_predecessor"])]
        assert_array_equal(levels[1:], stored["elki_level"][1:])
    assert pair_f1(model.labels_, table[:, -1]) == pytest.approx(expected["spec_score"], abs=0.02)
    if case == "dish_hierarchy":
        nodes = model.clustering_.nodes
        free = [tuple(np.flatnonzero(~vector)) for vector in stored["elki_cluster_preference"]]
        assert [node.axes for node in nodes] == free
        edges = [[node.index, node.parent.index if node.parent else -1] for node in nodes]
        assert edges == stored["elki_edges"].tolist()


@pytest.mark.parametrize(("rows", "columns"), [(2000, 3), (3000, 8)])
@pytest.mark.parametrize(
    ("method", "scene", "noise", "least_index"),
    [
        (HiSC, "apart", 0, 0.95),
        (HiSC, "apart", 0.05, 0.85),
        (HiSC, "nested", 0, 0.9),
        (DiSH, "apart", 0.2, 0.9),
        (DiSH, "nested", 0.2, 0.9),
        (DiSH, "crossing", 0.2, 0.9),
        (HiCO, "apart", 0, 0.95),
        (HiCO, "nested", 0, 0.65),
    ],
)
def test_planted_flats_are_recovered(method, scene, noise, least_index, rows, columns):
    X, truth = planted(scene, rows, columns, noise=noise)
    turn = rotation(columns) if method is HiCO else np.eye(columns)
    model = published(method, X @ turn)
    assert adjusted_rand_score(truth, model.labels_) > least_index

    flats = SCENES[scene]
    labels = [np.bincount(model.labels_[truth == at] + 1).argmax() - 1 for at in range(len(flats))]
    assert sorted(labels) == list(range(model.clustering_.n_clusters))
    nodes = [model.clustering_.clusters[label] for label in labels]
    for node, (axes, _, _) in zip(nodes, flats, strict=True):
        assert node.dimensionality == len(axes)
        if method is HiCO:
            basis = turn[list(axes)]
            assert_allclose(node.directions.T @ node.directions, basis.T @ basis, atol=0.02)
        else:
            assert node.axes == axes
    if scene != "apart":
        assert set(nodes[0].parents) == set(nodes[1:])
    elif method is not HiCO:  # HiCO links flats by their directions alone.
        assert not any(node.parents for node in nodes)


@pytest.mark.parametrize("method", [HiSC, DiSH])
def test_no_axis_parallel_flat_is_found_in_noise(method):
    X = np.random.default_rng(0).random((2000, 4))
    assert (published(method, X).labels_ == -1).all()


@pytest.mark.parametrize("method", [HiSC, DiSH, HiCO])
def test_a_constant_column_changes_no_label(method):
    X = planted("apart", 1000, 3, noise=0.2)[0]
    wider = published(method, np.c_[X, np.ones(len(X))])
    assert_array_equal(wider.labels_, published(method, X).labels_)


def test_dish_gives_decimals_the_result_of_integers():
    whole = (planted("apart", 1500, 3, thickness=0.003, noise=0.1)[0] * 100).round()
    models = DiSH(eps=1, min_samples=80).fit(whole), DiSH(eps=0.01, min_samples=80).fit(whole / 100)
    assert_array_equal(models[0].preference_vectors_, models[1].preference_vectors_)
    assert adjusted_rand_score(models[0].labels_, models[1].labels_) > 0.98


def test_a_far_row_does_not_set_the_support_of_dish():
    X = planted("apart", 1000, 3, noise=0.1)[0]
    near, far = (DiSH(eps=0.01).fit(np.vstack([X, [value] * 3])) for value in (1, 999))
    assert near.min_samples_ == far.min_samples_


def test_parallel_lines_are_one_cluster_to_the_published_hico_only():
    X = np.column_stack([np.tile(np.linspace(0, 1, 200), 2), np.repeat([0.2, 0.8], 200)])
    found = [published(method, X).clustering_.n_clusters for method in (HiSC, DiSH, HiCO)]
    assert found == [2, 2, 1]
    assert HiCO().fit(X).clustering_.n_clusters == 2
