"""Likeliest clusters and memberships, against their definition, under every metric and form."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from oracle import cdist
from samples import KINDS, blobs, generate, word_counts
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier, kneighbors_graph

from optics_rs import HDBSCAN, OPTICS

VOTERS = 21


def cut(X, sample_weight=None, share=0.5, **params):
    """A model in which about this share of the rows are core."""
    model = OPTICS(**params).fit(X, sample_weight=sample_weight)
    eps = max(0.01, 1.0001 * np.quantile(model.core_distances_, share))
    return model.with_clustering(model.extract_dbscan(eps))


def votes(distances, labels, weights=None, power=2, handicap=0.5):
    """By row and cluster: the share of the votes."""
    weights = (labels >= 0) * (1.0 if weights is None else weights)
    sums = np.zeros((len(distances), labels.max() + 1))
    for own, row in zip(sums, distances.round(14), strict=True):
        nearest = np.flatnonzero(weights)[np.argsort(row[weights > 0])]
        last = row[nearest[np.count_nonzero(weights[nearest].cumsum()[:-1] < VOTERS)]]
        voters = nearest[row[nearest] <= last]
        nearness = 1 if row[voters[0]] == last else last - row[voters]
        np.add.at(own, labels[voters], weights[voters] * nearness**power)
    sums /= np.bincount(labels + 1, weights)[1:].clip(1e-9) ** handicap
    return sums / sums.sum(axis=1, keepdims=True)


def assert_placed(placed, labels, shares):
    """Noise has gone to a winner of the vote, and other rows have stayed."""
    is_noise = labels == -1
    assert is_noise.any()
    assert_array_equal(placed[~is_noise], labels[~is_noise])
    assert (placed >= 0).all()
    own = shares[np.arange(len(placed)), placed]
    assert_allclose(own[is_noise], shares.max(axis=1)[is_noise], rtol=1e-6)


def assert_agrees(membership, placed):
    assert isinstance(membership, scipy.sparse.csr_array)
    assert membership.has_canonical_format
    assert (membership.data > 0).all()
    assert (membership.sum(axis=1) <= 1).all()
    assert_array_equal(membership.argmax(axis=1), placed)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("columns", [1, 2, 6, 40])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_noise_goes_to_the_winner_of_the_vote(kind, columns, is_weighted):
    X, new = np.split(generate(kind, 600, columns), [400])
    new += 0.25
    weights = np.random.default_rng(0).integers(4, size=400) / 2 if is_weighted else None
    model = cut(X, weights)
    placed, of_new = model.assign_noise(), model.predict(new, noise=False)
    assert_placed(placed, model.labels_, votes(cdist(X, X), model.labels_, weights))
    assert_placed(of_new, model.predict(new), votes(cdist(new, X), model.labels_, weights))
    assert_agrees(model.membership(), placed)
    assert_agrees(model.membership(new), of_new)


@pytest.mark.parametrize(
    "metric", ["cityblock", "chebyshev", "canberra", "braycurtis", "cosine", "correlation"]
)
@pytest.mark.parametrize("form", [np.asarray, np.float32, scipy.sparse.csr_array])
def test_every_form_of_search_agrees(metric, form):
    rng = np.random.default_rng(0)
    X = word_counts(300, 80, 0.05) * rng.integers(64, 128, (300, 80))
    X, new = np.split(X, [200])
    model = cut(form(X), metric=metric, share=0.3)
    distances = cdist(np.vstack([X, new]), X, metric).round(11)
    # Where the last digits decide between tied and not, the vote is not comparable.
    is_clear = np.ptp(np.sort(distances[:, model.labels_ >= 0])[:, :VOTERS], axis=1) > 0
    labels = np.r_[model.labels_, model.predict(form(new))]
    placed = np.r_[model.assign_noise(), model.predict(form(new), noise=False)]
    assert_placed(placed[is_clear], labels[is_clear], votes(distances, model.labels_)[is_clear])
    assert_agrees(scipy.sparse.vstack([model.membership(), model.membership(form(new))]), placed)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("columns", "params"),
    [
        (2, {}),
        (2, {"min_samples": 40, "xi": 0.01, "min_cluster_size": 5}),
        (3, {"max_eps": 1}),
        (30, {"metric": "cosine", "min_samples": 3}),
        (30, {"metric": "jaccard", "min_samples": 3}),
    ],
    ids=str,
)
def test_amid_much_noise_a_vote_does_not_overrule_a_prediction(kind, columns, params):
    """Such a model votes first, and `membership` always predicts first."""
    rows = generate(kind, 900, columns)
    rows = rows > np.median(rows, axis=0) if params.get("metric") == "jaccard" else rows
    model = OPTICS(**params).fit(rows[:500])
    model = model.with_clustering(model.clustering_.keep(model.summary()["size"].cumsum() < 300))
    placed, joined = model.predict(rows, noise=False), model.predict(rows)
    assert_array_equal(placed[joined >= 0], joined[joined >= 0])
    if model.clustering_.n_clusters:
        assert_agrees(model.membership(rows), placed)


def test_bits_functions_and_matrices_agree():
    X, new = np.split(word_counts(200, 20, 0.2) > 0, [120])
    expected = cut(X, metric="hamming")
    for model, own, rows in [
        (cut(X, metric=lambda a, b: np.mean(a != b)), None, new),
        (cut(X, metric="hamming", metric_params={"w": np.ones(20)}), None, new),
        (expected, None, new.astype(float)),
        *[
            (
                cut(form(cdist(X, X, "hamming")), metric="precomputed"),
                form(cdist(X, X, "hamming")),
                form(cdist(new, X, "hamming")),
            )
            for form in (np.array, np.asfortranarray)
        ],
    ]:
        assert_array_equal(model.labels_, expected.labels_)
        assert_array_equal(model.assign_noise(own), expected.assign_noise())
        assert_allclose(model.membership(rows).toarray(), expected.membership(new).toarray())


def test_rivals_are_in_proportion_to_their_shares_and_all_fades_with_distance():
    X = np.random.default_rng(0).normal(np.repeat([[0, 0], [9, 0], [0, 9]], 9, axis=0))
    model, new = OPTICS(cluster_method="dbscan", eps=3).fit(X), [[4.4, 4.2], [3.9, 4.4]]
    shares = np.sort(votes(cdist(new, X), model.labels_, power=1, handicap=0))
    found = np.sort(model.membership(new).toarray())
    assert_allclose(found[:, 0] / found[:, 1], shares[:, 0] / shares[:, 1])
    fading = model.membership([[-left, 0] for left in (0, 4, 12, 40)]).sum(axis=1)
    assert fading[0] > 0.9 > fading[1] > 0.5 > fading[2] > 0.01 > fading[3] > 0


def test_whole_weights_are_repeated_rows():
    X, weights = generate("continuous", 300, 2), np.arange(300) % 3 + 1
    weighted = HDBSCAN(15, prediction_data=True).fit(X, sample_weight=weights)
    repeated = HDBSCAN(15, prediction_data=True).fit(X.repeat(weights, axis=0))
    assert_array_equal(weighted.assign_noise().repeat(weights), repeated.assign_noise())
    assert_allclose(weighted.membership(X).toarray(), repeated.membership(X).toarray())


def test_digits_are_placed_well_and_the_doubtful_ones_are_known():
    X, truth = load_digits(return_X_y=True)
    model = HDBSCAN(10, prediction_data=True).fit(X)
    is_noise, placed = model.labels_ < 0, model.assign_noise()
    digits = np.array(
        [np.bincount(truth[node.members]).argmax() for node in model.clustering_.clusters]
    )
    vote = KNeighborsClassifier().fit(X[~is_noise], model.labels_[~is_noise]).predict(X[is_noise])
    is_right = digits[placed] == truth
    assert is_right[is_noise].mean() >= np.mean(digits[vote] == truth[is_noise])
    assert roc_auc_score(is_right, model.membership().max(axis=1).toarray()) > 0.85


@pytest.mark.parametrize("is_graph", [False, True])
def test_a_precomputed_model_needs_no_distances_for_its_own_rows(is_graph):
    X, truth = blobs(100), np.repeat([0, 1, 2], 100)
    graph = kneighbors_graph(X, 8, mode="distance")
    distances = graph.maximum(graph.T) if is_graph else cdist(X, X)
    model = OPTICS(metric="precomputed").fit(distances)
    model = pickle.loads(pickle.dumps(model.with_clustering(model.extract_dbscan(0.2))))
    blob_of = np.array([truth[node.members[0]] for node in model.clustering_.clusters])
    assert np.mean(model.labels_ < 0) > 0.2
    without = model.assign_noise()
    for placed in without, model.assign_noise(distances), model.predict(distances, noise=False):
        assert placed.min() == 0
        assert_array_equal(blob_of[placed], truth)
    assert_agrees(model.membership(), without)


def test_max_eps_does_not_keep_a_row_from_its_likeliest_cluster():
    model = OPTICS(max_eps=2, cluster_method="dbscan").fit(np.vstack([blobs(), [99, 0]]))
    assert (model.labels_[-1], model.assign_noise()[-1]) == (-1, 2)
    assert_array_equal(model.predict([[-50, 0]], noise=False), [0])


def test_without_clusters_every_row_is_noise():
    model = OPTICS().fit(blobs())
    model = model.with_clustering(model.clustering_.keep([]))
    assert_array_equal(model.assign_noise(), -1)
    assert_array_equal(model.predict(blobs(), noise=False), -1)
    assert model.membership().shape == (120, 0)
    assert model.membership(blobs()[:7]).shape == (7, 0)
    assert (model.exemplars(), model.score(blobs())) == ([], 0)
    assert {len(column) for column in model.summary().values()} == {0}


def test_piles_have_memberships():
    X = np.repeat([[0, 0], [10, 0], [0, 17]], 8, axis=0)
    model = OPTICS(cluster_method="dbscan", eps=0).fit(X)
    assert_allclose(model.membership().toarray(), np.eye(3)[model.labels_])
    assert_array_equal(model.predict([[1, 1], [9, 1]], noise=False), [0, 1])
    assert_agrees(model.membership([[1, 1], [9, 1]]), [0, 1])


def test_misuse_is_named():
    X = blobs()
    model, given = OPTICS().fit(X), OPTICS(metric="precomputed").fit(cdist(X, X))
    for call, cause in [
        (lambda: model.predict(X, noise="no"), "'noise'"),
        (lambda: model.assign_noise(X), r"predict\(X, noise=False\)"),
        (lambda: model.membership(X[:, :1]), "1 features"),
        (lambda: model.score(X[:, :1]), "1 features"),
        (lambda: model.outlier_scores("lof", X[:, :1]), "1 features"),
        (lambda: given.assign_noise(cdist(X[:9], X)), "9 rows"),
        (lambda: given.membership(X), "120 features"),
        (lambda: model.exemplars(0), "'n'"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
