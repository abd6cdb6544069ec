"""Every density-based estimator is a model of any of its clusterings."""

import pickle
from functools import partial

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from oracle import cdist
from samples import blobs, generate
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from store_models import FOLDER

from optics_rs import (
    HDBSCAN,
    OPTICS,
    AutoOPTICS,
    Clustering,
    DeLiClu,
    FastOPTICS,
    HiSC,
    validity_score,
)

MODELS = {
    "OPTICS": OPTICS,
    "DeLiClu": DeLiClu,
    "FastOPTICS": partial(FastOPTICS, random_state=0),
    "HDBSCAN": partial(HDBSCAN, prediction_data=True),
    "alpha": partial(HDBSCAN, alpha=1.7, prediction_data=True),
    "AutoOPTICS": AutoOPTICS,
}
every_model = pytest.mark.parametrize("estimator", MODELS.values(), ids=MODELS)
NEEDS_ROWS = ["predict", "assign_noise", "membership", "score"]
SCORES = ["optics_of", "lof", "glosh"]

X, TRUTH = np.vstack([blobs(60), [[0, 40]]]), np.repeat([0, 1, 2, 0], [60, 60, 60, 1])
CENTRES = [[0, 0], [10, 0], [20, 0]]


@every_model
def test_all_methods_follow_the_clustering_and_so_does_a_pickle(estimator):
    model = estimator().fit(X)
    before = model.labels_.copy(), model.assign_noise()
    three = model.extract_n_clusters(3)
    right, middle = three.labels[[three.clusters[i].members[0] for i in range(3)]][
        np.argsort([-TRUTH[node.members[0]] for node in three.clusters])
    ][:2]
    chosen = three.keep([right, middle])
    copy = model.with_clustering(chosen)
    assert type(copy) is type(model)
    assert copy.clustering_ is chosen
    assert copy.ordering_ is model.ordering_
    for topics in copy, pickle.loads(pickle.dumps(copy)):
        assert_array_equal(topics.labels_, chosen.labels)
        assert_array_equal(topics.predict(CENTRES), [-1, 1, 0])
        assert_array_equal(topics.predict(CENTRES, noise=False), [1, 1, 0])
        assert_array_equal(topics.assign_noise(), TRUTH < 2)
        assert_array_equal(topics.membership().argmax(axis=1), TRUTH < 2)
        assert [TRUTH[rows].tolist() for rows in topics.exemplars(2)] == [[2, 2], [1, 1]]
        assert (topics.summary()["significance"] > 1).tolist() == [True, True]
        assert topics.score(X) == validity_score(X, topics.predict(X)) > 0.2
        assert topics.with_clustering(three).score(X) > topics.score(X)
    assert_array_equal((model.labels_, model.assign_noise()), before)


@every_model
def test_a_clustering_of_another_fit_is_refused(estimator):
    model = estimator().fit(X)
    for other in estimator().fit(X[::-1]), estimator().fit(X[:99]), HiSC().fit(X):
        with pytest.raises(ValueError, match="another fit"):
            model.with_clustering(pickle.loads(pickle.dumps(other.clustering_.keep([]))))
    with pytest.raises(TypeError, match="must be a Clustering"):
        model.with_clustering(model.labels_)
    with pytest.raises(NotFittedError):
        estimator().with_clustering(model.clustering_)
    for method in "assign_noise", "membership", "exemplars", "summary":
        with pytest.raises(NotFittedError):
            getattr(estimator(), method)()


def test_stored_models_of_the_first_format_have_the_methods():
    stored = [pickle.loads((FOLDER / "0.1.0.pickle").read_bytes()) for _ in range(2)]
    for name in "OPTICS", "DeLiClu", "FastOPTICS", "sparse", "bits", "precomputed", "HDBSCAN":
        (model, rows, _), (again, *_) = (models[name] for models in stored)
        assert_array_equal(model.summary()["size"], np.bincount(model.labels_ + 1)[1:])
        whole = model.with_clustering(again.extract_n_clusters(1))
        if name == "HDBSCAN":
            with pytest.raises(AttributeError, match="Fit with prediction_data=True"):
                whole.assign_noise()
        else:
            assert_array_equal(whole.predict(rows, noise=False), 0)
    with pytest.raises(ValueError, match="another fit"):
        model.with_clustering(stored[0]["bits"][0].clustering_)


def test_keep_takes_labels_nodes_and_masks():
    tree = OPTICS(min_samples=2).fit([[0], [1], [5], [6], [8], [30], [31], [90]]).extract_hdbscan()
    for which, labels in [
        ([2, 0], [1, 1, -1, -1, -1, 0, 0, -1]),
        (np.array([1]), [-1, -1, 0, 0, 0, -1, -1, -1]),
        (pd.Series([True, False, True]), [0, 0, -1, -1, -1, 1, 1, -1]),
        (pl.Series([False] * 3), [-1] * 8),
        (tree.roots[0].children, [0, 0, 0, 0, 0, 1, 1, -1]),
        ([1, tree.roots[0]], [1, 1, 0, 0, 0, 1, 1, 1]),
    ]:
        kept = tree.keep(which)
        assert_array_equal(kept.labels, labels)
        assert [node.label for node in kept.clusters] == list(range(max(labels) + 1))
    assert_array_equal(tree.keep([1]).probabilities, tree.probabilities * (tree.labels == 1))
    assert tree.keep(tree.roots).probabilities is None
    for which, cause in [
        ([3], "none of this clustering's 3 labels"),
        ([-1], "none of"),
        ([0.5], "none of"),
        ([True], "each of the 3 clusters"),
        ([0, tree.clusters[0]], "twice"),
        (tree.keep([0]).roots, "none of this clustering's 5 nodes"),
    ]:
        with pytest.raises(ValueError, match=cause):
            tree.keep(which)


def test_a_label_keeps_its_own_rows_and_a_node_all_its_members():
    nested = OPTICS(min_samples=2).fit(np.arange(5)[:, None]).extract_ranges([(0, 3), (1, 2)])
    assert_array_equal(nested.keep([0]).labels, [0, -1, -1, 0, -1])
    assert_array_equal(nested.keep(nested.clusters[:1]).labels, [0, 0, 0, 0, -1])


@pytest.mark.parametrize("kind", ["continuous", "integer"])
def test_exemplars_are_distinct_rows_by_rising_core_distance(kind):
    rows = generate(kind, 300, 4)
    model = OPTICS(min_samples=10, cluster_method="hdbscan").fit(rows)
    for label, every in enumerate(model.exemplars(10**30)):
        assert_array_equal(np.sort(every), np.flatnonzero(model.labels_ == label))
        distinct = len(np.unique(rows[every], axis=0))
        assert len(np.unique(rows[every[:distinct]], axis=0)) == distinct
        if kind == "continuous":
            assert (np.diff(model.core_distances_[every]) >= 0).all()
        assert_array_equal(model.exemplars(3)[label], every[:3])


def test_copies_at_the_edge_make_no_exemplar():
    rows = blobs(200)[:200]
    edge = np.argsort(np.hypot(*rows.T))[-20]
    model = HDBSCAN(10, allow_single_cluster=True).fit(np.vstack([rows, rows[[edge] * 30]]))
    assert model.with_clustering(model.extract_n_clusters(1)).exemplars()[0] not in (edge, 200)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_the_summary_is_a_frame(frame):
    weights = 1 + (TRUTH == 1)
    model = HDBSCAN(20).fit(X, sample_weight=weights)
    table, nodes = frame(model.summary()), model.clustering_.clusters
    assert table.shape == (3, 8)
    assert list(table["label"]) == list(model.labels_[table["exemplar"]]) == [0, 1, 2]
    assert (list(table["size"]), list(table["weight"])) == ([60] * 3, [60, 120, 60])
    assert_allclose(table["share"], np.array([60, 120, 60]) / 241)
    for name, column in {"level": "level", "significance": "significance", "index": "node"}.items():
        assert list(table[column]) == [getattr(node, name) for node in nodes]


def test_a_notebook_shows_the_largest_clusters_and_names_stay_text():
    page = OPTICS(cluster_method="dbscan", eps=2).fit(X).clustering_._repr_html_()
    assert "3 clusters, 1 noise" in page
    assert "<th>significance</th>" in page
    assert "<tr><td>2</td><td>60</td><td>2</td>" in page
    assert Clustering(np.arange(500), np.ones(500))._repr_html_().count("<tr>") == 21
    named = Clustering([0], [1], axes=[[True]], feature_names=["<b>&"])._repr_html_()
    assert "<td>&lt;b&gt;&amp;</td>" in named


def test_hdbscan_hides_what_needs_rows_and_says_why():
    for model in HDBSCAN(), HDBSCAN().fit(X):
        for name in NEEDS_ROWS:
            assert not hasattr(model, name)
            with pytest.raises(AttributeError, match=f"{name}.*prediction_data=True"):
                getattr(model, name)
    for arguments in ["lof"], ["glosh", X]:
        with pytest.raises(ValueError, match="prediction_data=True"):
            model.outlier_scores(*arguments)
    assert model.outlier_scores("glosh").argmax() == 180
    assert len(model.summary()["exemplar"]) == 3
    assert X[77].tobytes() not in pickle.dumps(model.with_clustering(model.extract_xi()))
    assert all(hasattr(HDBSCAN(metric="precomputed"), name) for name in NEEDS_ROWS)


def test_hdbscans_own_attributes_follow_the_clustering():
    model = HDBSCAN(20, store_centers="both", prediction_data=True).fit(X)
    kept = model.with_clustering(model.clustering_.keep([2, 0]))
    assert_array_equal(kept.centroids_, model.centroids_[[2, 0]])
    assert_array_equal(kept.medoids_, model.medoids_[[2, 0]])
    assert_array_equal(kept.probabilities_, model.probabilities_ * (TRUTH != 1))
    model = HDBSCAN(20, store_centers="both").fit(X)
    cut = model.with_clustering(model.extract_dbscan(2))
    assert_array_equal(cut.probabilities_, cut.labels_ >= 0)
    assert not hasattr(cut, "centroids_")


@pytest.mark.parametrize("alpha", [1, 0.6, 1.7])
@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_rows_that_are_not_finite_keep_their_labels_and_change_nothing_else(alpha, form):
    def spoiled(rows):
        return form(np.insert(rows, [0, 9], [[np.nan, 0], [0, np.inf]], axis=0))

    def with_flaws(values, flaws=(-3, -2)):
        return np.insert(values, [0, 9], flaws, axis=0)

    rows, new = np.split(generate("one_decimal", 400, 2), [300])
    clean = HDBSCAN(10, alpha=alpha, prediction_data=True).fit(rows)
    model = pickle.loads(pickle.dumps(clone(clean).fit(spoiled(rows))))
    clean, model = (each.with_clustering(each.clustering_.keep([1, 0])) for each in (clean, model))
    assert_array_equal(model.labels_, with_flaws(clean.labels_))
    assert_array_equal(model.assign_noise(), with_flaws(clean.assign_noise()))
    for noise in True, False:
        expected = with_flaws(clean.predict(new, noise=noise))
        assert_array_equal(model.predict(spoiled(new), noise=noise), expected)
    assert_array_equal(with_flaws(np.arange(300))[model.exemplars(3)], clean.exemplars(3))
    for ours, theirs in (None, None), (spoiled(new), new):
        expected = with_flaws(clean.membership(theirs).toarray(), 0)
        assert_allclose(model.membership(ours).toarray(), expected)
        for method in SCORES:
            expected = with_flaws(clean.outlier_scores(method, theirs), np.nan)
            assert_allclose(model.outlier_scores(method, ours), expected)
    assert model.score(spoiled(new)) == clean.score(new)
    assert validity_score(spoiled(rows), model.labels_) == validity_score(rows, clean.labels_)
    alone = form([[np.nan, 0.0]])
    assert_array_equal(model.predict(alone, noise=False), [-3])
    assert np.isnan([*model.outlier_scores("lof", alone), model.score(alone)]).all()
    assert model.membership(alone).shape == (1, 2)


@pytest.mark.parametrize("alpha", [0.5, 2])
def test_alpha_divides_the_distances_of_new_rows_too(alpha):
    rows, new = np.split(generate("continuous", 700, 2), [300])
    model = HDBSCAN(10, alpha=alpha, prediction_data=True).fit(rows).set_params(alpha=1)
    offers = np.maximum(cdist(new, rows) / alpha, model.core_distances_)
    labels = model.labels_[offers.argmin(axis=1)]
    is_within = offers.min(axis=1) <= model.summary()["level"][labels]
    assert_array_equal(model.predict(new), np.where(is_within, labels, -1))
    assert_allclose(
        model.outlier_scores("lof"), OPTICS(min_samples=10).fit(rows).outlier_scores("lof")
    )
    assert_array_equal(model.outlier_scores("glosh", rows), model.outlier_scores("glosh"))


@pytest.mark.parametrize("method", ["xi", "hdbscan", "local_maxima", "dbscan"])
@pytest.mark.parametrize("columns", [3, 30])
def test_fast_optics_finds_as_much_noise_in_new_rows_as_in_its_own(method, columns):
    rows, new = np.split(generate("continuous", 4000, columns), 2)
    model = FastOPTICS(random_state=0).fit(rows)
    eps = [np.median(model.core_distances_)] * (method == "dbscan")
    model = model.with_clustering(getattr(model, f"extract_{method}")(*eps))
    assert np.mean(model.predict(new) < 0) == pytest.approx(np.mean(model.labels_ < 0), abs=0.1)


def test_fast_optics_does_not_take_the_outskirts_of_a_wide_cluster_for_its_heart():
    rows, new = np.split(np.random.default_rng(0).normal(size=(8000, 20)), 2)
    fit = FastOPTICS(random_state=0).fit(rows)
    for share in 0.005, 0.02:
        model = fit.with_clustering(fit.extract_dbscan(np.quantile(fit.core_distances_, share)))
        noise = np.mean(model.labels_ < 0)
        assert 0.2 < noise < 0.8
        assert np.mean(model.predict(new) < 0) == pytest.approx(noise, abs=0.06)
        assert_array_equal(model.predict(rows), model.labels_)


@pytest.mark.parametrize("frame", [np.array, pd.DataFrame, pl.DataFrame])
def test_grid_search_needs_no_scorer(frame):
    rows = blobs(100) if frame is np.array else frame(dict(zip("xy", blobs(100).T, strict=True)))
    pipeline = make_pipeline(StandardScaler(with_std=False), HDBSCAN(prediction_data=True))
    grid = {"hdbscan__min_cluster_size": [2, 20, 90]}
    search = GridSearchCV(pipeline, grid, cv=KFold(3, shuffle=True, random_state=0)).fit(rows)
    assert search.best_params_ == {"hdbscan__min_cluster_size": 20}
    assert_array_equal(search.best_estimator_.predict(rows, noise=False), np.repeat([0, 1, 2], 100))


def test_grid_search_on_precomputed_distances():
    distances, folds = cdist(*[blobs(100)] * 2), KFold(2, shuffle=True, random_state=0)
    model = OPTICS(metric="precomputed", cluster_method="dbscan")
    search = GridSearchCV(model, {"eps": [0.15, 2, 20]}, cv=folds).fit(distances)
    assert search.best_params_ == {"eps": 2}
    labels = search.predict(distances)
    assert search.score(distances) == validity_score(distances, labels, metric="precomputed")
    with pytest.raises(ValueError, match="dense and finite"):
        search.score(scipy.sparse.csr_array(distances[:9]))


def test_the_calls_that_bertopic_makes(tmp_path):
    """BERTopic 0.17 fits with ``y``, reads two attributes, predicts, and saves with joblib."""
    reduced, model = X.astype(np.float32), HDBSCAN(10, prediction_data=True)
    model.fit(reduced, y=None)
    assert model.labels_.shape == model.probabilities_.shape == (181,)
    joblib.dump(model, tmp_path / "topics")
    assert_array_equal(joblib.load(tmp_path / "topics").predict(reduced), model.labels_)
