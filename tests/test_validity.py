"""`validity_score` prefers the clusters that are there, on data in any form."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from oracle import cdist
from samples import KINDS, blobs, generate
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

from optics_rs import OPTICS, validity_score

X, TRUTH = blobs(100), np.repeat([0, 1, 2], 100)


@pytest.mark.parametrize(
    ("data", "metric"),
    [
        ((X, TRUTH), "euclidean"),
        (make_moons(600, noise=0.06, random_state=0), "euclidean"),
        (make_circles(900, noise=0.04, factor=0.5, random_state=0), "manhattan"),
        (load_digits(return_X_y=True), "cosine"),
    ],
    ids=["blobs", "moons", "circles", "digits"],
)
def test_the_best_of_many_candidates_is_near_the_truth(data, metric):
    rows, truth = data
    model = OPTICS(metric=metric).fit(rows)
    tiny = model.extract_xi().keep(range(3)).labels
    degenerate = [np.full(len(rows), -1), np.zeros(len(rows), int), tiny, np.arange(len(rows))]
    candidates = [truth, *(model.extract_hdbscan(size).labels for size in (3, 10, 30))]
    candidates += [KMeans(count, random_state=0).fit_predict(rows) for count in (2, 5, 30)]
    scores = [validity_score(rows, labels, metric=metric) for labels in candidates]
    assert adjusted_rand_score(truth, candidates[np.argmax(scores)]) > 0.9
    assert all(validity_score(rows, at, metric=metric) < max(scores) / 5 for at in degenerate)


def test_its_scale():
    assert validity_score(X, TRUTH) == pytest.approx(2 / 3)
    assert validity_score(X, TRUTH * 0) == validity_score(X, TRUTH * 0 - 1) == 0
    assert validity_score(X, np.random.default_rng(0).permutation(TRUTH)) == pytest.approx(
        0, abs=0.02
    )
    assert validity_score([[1, 2]], [0]) == validity_score(np.ones((9, 2)), np.arange(9) % 2) == 0
    assert validity_score(np.eye(2).repeat(30, axis=0), np.repeat([0, 1], 30)) > 0


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("columns", [2, 30])
def test_neither_the_form_nor_the_unit_matters(kind, columns):
    rows = generate(kind, 200, columns)
    labels = OPTICS(cluster_method="hdbscan").fit_predict(rows)
    # Which of several tied neighbours is listed depends on the search.
    near = pytest.approx(
        validity_score(rows, labels), rel=1e-9 if kind in ("continuous", "duplicates") else 0.05
    )
    assert validity_score(rows * 2.0**40, labels, n_jobs=1) == near
    assert validity_score(rows[::-1], labels[::-1]) == near
    assert validity_score(scipy.sparse.csr_array(np.pad(rows, [(0, 0), (0, 99)])), labels) == near
    assert validity_score(cdist(rows, rows), labels, metric="precomputed") == near
    assert validity_score(rows, labels, metric="minkowski", metric_params={"p": 2}) == near


def test_a_neighbour_graph_and_a_function_serve():
    labels = KMeans(5, random_state=0).fit_predict(X)
    near = pytest.approx(validity_score(X, labels))
    graph = kneighbors_graph(X, 10, mode="distance")
    assert validity_score(graph, labels, metric="precomputed") == near
    assert validity_score(X, labels, metric=lambda a, b: np.hypot(*(a - b))) == near


def test_whole_weights_are_repeated_rows():
    labels, weights = KMeans(5, random_state=0).fit_predict(X), np.arange(300) % 4
    repeated = validity_score(X.repeat(weights, axis=0), labels.repeat(weights))
    assert validity_score(X, labels, sample_weight=weights) == pytest.approx(repeated)


def test_labels_as_users_bring_them():
    labels, names = np.where(np.arange(300) % 9, TRUTH, -1), np.array(["a", "b", "c"])[TRUTH]
    for form in list, np.float32, pd.Series, pl.Series, lambda at: at * 10**15, pd.DataFrame:
        assert validity_score(pd.DataFrame(X), form(labels)) == validity_score(X, labels)
    for form in list, pd.Series, pd.Categorical, pl.Series:
        assert validity_score(X, form(names)) == validity_score(X, np.uint8(TRUTH))


def test_bad_input_is_named():
    for arguments, options, cause in [
        ((X, TRUTH[:9]), {}, "9 values, but X has 300 rows"),
        ((X, TRUTH / 2), {}, "whole numbers"),
        ((X, [None, *TRUTH[1:]]), {}, "missing"),
        ((X, X), {}, "one-dimensional"),
        ((X * np.nan, TRUTH), {}, "NaN"),
        ((X, TRUTH), {"metric": "near"}, "'metric'"),
        ((X, TRUTH), {"metric": "precomputed"}, "square"),
        ((X, TRUTH), {"sample_weight": [1]}, "sample_weight has 1 values"),
    ]:
        with pytest.raises(ValueError, match=cause):
            validity_score(*arguments, **options)
