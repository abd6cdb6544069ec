"""Each metric has SciPy's or scikit-learn's distances, and gives the textbook walk on them."""

import re
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
import scipy.sparse
import sklearn.cluster
from numpy.testing import assert_allclose
from oracle import cdist
from samples import KINDS, generate, real, word_counts
from sklearn.metrics import pairwise
from twin import assert_same_fit, assert_same_order, walk

from optics_rs import OPTICS, _metrics

BOOLEAN = ["dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
NAMES = sorted({*pairwise._VALID_METRICS, "sokalmichener"})
SCIPY_NAMES = {
    "l1": "cityblock",
    "l2": "euclidean",
    "manhattan": "cityblock",
    "matching": "hamming",
    "sokalmichener": "rogerstanimoto",
    "wminkowski": "minkowski",
}
W = np.array([0.5, 2, 0, 1, 3])
COVARIANCE = np.eye(5) + 0.3


def rows_for(metric, rows=60, kind="one_decimal"):
    if SCIPY_NAMES.get(metric, metric) in BOOLEAN:
        return word_counts(rows, 70, density=0.3) > 0
    if metric == "haversine":
        return generate(kind, rows, 2) * [0.1, 0.4]
    X = generate(kind, rows, 5)
    if metric == "nan_euclidean":
        X[::4, 1] = X[::7, 3] = np.nan
    return X


def their_distances(X, metric, **params):
    if metric == "haversine":
        return pairwise.haversine_distances(X)
    if metric == "nan_euclidean":
        # scikit-learn's dot products leave noise between equal rows, which a root magnifies.
        squares = pairwise.nan_euclidean_distances(X, **params | {"squared": True})
        squares[squares < 1e-10] = 0
        return squares if params.get("squared") else np.sqrt(squares)
    if metric == "seuclidean":
        params = params or {"V": X.var(axis=0, ddof=1)}
    if metric == "mahalanobis":
        params = params or {"VI": np.linalg.inv(np.cov(X.T))}
    return cdist(X, X, SCIPY_NAMES.get(metric, metric), **params)


def our_distances(X, **parameters):
    """When one row has all the weight, the core distances are the distances to that row."""
    model = OPTICS(min_samples=2, **parameters)
    return np.array([model.fit(X, sample_weight=2 * one).core_distances_ for one in np.eye(len(X))])


def assert_metric(X, expected, **parameters):
    distances = our_distances(X, **parameters)
    apart = ~np.eye(len(X), dtype=bool)
    assert_allclose(distances[apart], expected[apart], rtol=1e-12, atol=1e-12)
    for min_samples, max_eps in [(2, np.inf), (7, np.inf), (4, 1.0001 * np.median(distances))]:
        model = OPTICS(min_samples=min_samples, max_eps=max_eps, **parameters)
        assert_same_order(model.fit(X), walk(distances, min_samples, max_eps))


@pytest.mark.parametrize("metric", NAMES)
def test_every_name_that_scikit_learn_takes(metric):
    X = rows_for(metric)
    # Estimated spreads follow the weights, which `our_distances` puts on one row.
    spread = {"seuclidean": {"V": X.var(axis=0, ddof=1)}, "mahalanobis": {"V": np.cov(X.T)}}
    params = spread.get(metric)
    assert_metric(X, their_distances(X, metric), metric=metric, metric_params=params)
    estimated, given = (OPTICS(metric=metric, metric_params=each).fit(X) for each in (None, params))
    assert_allclose(estimated.core_distances_, given.core_distances_, rtol=1e-9)


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        *[(name, {"w": W}) for name in ("minkowski", "euclidean", "cityblock", "chebyshev")],
        *[(name, {"w": W}) for name in ("sqeuclidean", "hamming", "braycurtis", "canberra")],
        ("cosine", {"w": W}),
        ("correlation", {"w": W}),
        ("jaccard", {"w": np.arange(70.0)}),
        ("seuclidean", {"V": W + 1}),
        ("mahalanobis", {"VI": COVARIANCE}),
        ("mahalanobis", {"VI": np.diag(W)}),
        ("nan_euclidean", {"squared": True}),
    ],
    ids=lambda value: value if isinstance(value, str) else "-".join(value),
)
def test_metric_params(metric, params):
    X = rows_for(metric, 24)
    assert_metric(X, their_distances(X, metric, **params), metric=metric, metric_params=params)


@pytest.mark.parametrize("p", [1, 1.5, 3, 20, np.inf])
@pytest.mark.parametrize("params", [{}, {"w": W}], ids=["plain", "weighted"])
def test_minkowski_exponents(p, params):
    X = rows_for("minkowski", 30)
    assert_metric(X, cdist(X, X, "minkowski", p=p, **params), p=p, metric_params=params)


def test_p_in_metric_params_wins_with_a_warning():
    X = rows_for("minkowski")
    with pytest.warns(SyntaxWarning, match="Parameter p is found in metric_params"):
        model = OPTICS(p=3, metric_params={"p": 1}).fit(X)
    assert_same_fit(model, OPTICS(p=1).fit(X))


def test_other_spellings_of_parameters():
    X = rows_for("minkowski", 24)
    inverse = their_distances(X, "mahalanobis", VI=np.linalg.inv(COVARIANCE))
    assert_metric(X, inverse, metric="mahalanobis", metric_params={"V": COVARIANCE})
    scaled = cdist(X * W, X * W, "minkowski", p=3)
    assert_metric(X, scaled, metric="wminkowski", p=3, metric_params={"w": W})


def test_nan_euclidean_with_another_marker_or_nothing_missing():
    X = rows_for("nan_euclidean")
    marked = OPTICS(metric="nan_euclidean", metric_params={"missing_values": -99})
    assert_same_fit(marked.fit(np.nan_to_num(X, nan=-99)), OPTICS(metric="nan_euclidean").fit(X))
    X = np.nan_to_num(X)
    assert_same_fit(OPTICS(metric="nan_euclidean").fit(X), OPTICS().fit(X))


@pytest.mark.parametrize(
    "metric", ["manhattan", "chebyshev", "sqeuclidean", "hamming", "canberra", "braycurtis"]
)
@pytest.mark.parametrize(("kind", "columns"), list(zip(KINDS, [3, 2, 30, 12], strict=True)))
def test_direct_formulas_equal_scipys_at_size(metric, kind, columns):
    X = generate(kind, 900, columns)
    X = np.abs(X) + np.eye(1, columns) if metric == "braycurtis" else X
    assert_same_order(OPTICS(metric=metric).fit(X), walk(their_distances(X, metric), 5))


@pytest.mark.parametrize("metric", [*BOOLEAN, "hamming"])
def test_packed_bits_equal_scipys_at_size(metric):
    X = word_counts(500, 130) > 0
    assert_same_order(OPTICS(metric=metric).fit(X), walk(their_distances(X, metric), 5))


@pytest.mark.parametrize(
    ("metric", "columns"), [("cosine", 3), ("cosine", 40), ("correlation", 4), ("haversine", 2)]
)
def test_angles_at_size(metric, columns):
    X = generate("one_decimal", 250, columns) / 10
    assert_metric(X, their_distances(X, metric), metric=metric)


def test_haversine_at_the_poles_and_across_the_date_line():
    latitudes, longitudes = np.meshgrid([-90, -89.9, -20, 1, 89.9, 90], [-180, -179.9, 33, 180])
    X = np.radians(np.column_stack([latitudes.ravel(), longitudes.ravel()]))
    assert_metric(X, their_distances(X, "haversine"), metric="haversine")


def test_a_row_of_zeros_is_at_cosine_distance_one():
    X = rows_for("cosine", 24)
    X[[3, 9]] = 0
    assert_metric(X, pairwise.cosine_distances(X), metric="cosine")


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize("unit", [1, 0.1])
def test_bray_curtis_takes_empty_rows(form, unit):
    X = word_counts(200, 60) * unit
    X[[7, 90]] = 0
    distances = np.nan_to_num(cdist(X, X, "braycurtis"))
    model = OPTICS(metric="braycurtis", cluster_method="dbscan").fit(form(X))
    assert_same_order(model, walk(distances, 5))
    assert model.predict(form(X[[7, 7]])).tolist() == [0, 0]


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev", "jaccard", "hamming", "canberra"])
def test_equals_scikit_learn_where_its_arithmetic_is_exact(metric):
    X = rows_for(metric, kind="integer")
    with np.errstate(divide="ignore"):
        theirs = sklearn.cluster.OPTICS(metric=metric).fit(X)
    assert_same_fit(OPTICS(metric=metric).fit(X), theirs)


@pytest.mark.parametrize(
    ("name", "metric"),
    [("geonames_cities", "haversine"), ("fashion_mnist", "cosine"), ("letter", "manhattan")],
)
def test_real_data_under_its_own_metric(name, metric):
    X = real(name, 60)
    X = np.radians(X) if metric == "haversine" else X
    assert_metric(X, their_distances(X, metric), metric=metric)


@pytest.mark.parametrize("metric", sorted(set(NAMES) - {"haversine", "mahalanobis", "correlation"}))
def test_sparse_equals_dense(metric):
    X = word_counts(150, 60) * np.linspace(-1.05, 2, 60)
    X[[5, 50]] = 0 if metric != "braycurtis" else 1
    X = X != 0 if SCIPY_NAMES.get(metric, metric) in BOOLEAN else X
    for max_eps in (np.inf, np.median(OPTICS(metric=metric).fit(X).core_distances_)):
        model, twin = (OPTICS(metric=metric, max_eps=max_eps) for _ in range(2))
        assert_same_fit(model.fit(scipy.sparse.csr_array(X)), twin.fit(X))


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "jaccard", "braycurtis"])
def test_sparse_rows_that_share_many_columns_equal_dense(metric):
    X = np.hstack([word_counts(3000, 150, 0.25), word_counts(3000, 100, 0.03)]) / 10
    X = X > 0 if metric in BOOLEAN else X
    model, twin = (OPTICS(metric=metric, n_jobs=3) for _ in range(2))
    assert_same_fit(model.fit(scipy.sparse.csr_array(X)), twin.fit(X))


@pytest.mark.parametrize("metric", ["correlation", "mahalanobis"])
def test_sparse_is_close_to_dense_for_metrics_that_centre_the_rows(metric):
    X = word_counts(200, 40)
    model = OPTICS(metric=metric)
    expected = model.fit(X).core_distances_
    assert_allclose(model.fit(scipy.sparse.csr_array(X)).core_distances_, expected, atol=1e-12)


@pytest.mark.parametrize("metric", ["haversine", "mahalanobis", "correlation", "minkowski"])
def test_a_sparse_matrix_that_is_nearly_full(metric):
    X = rows_for(metric)
    assert_same_fit(
        OPTICS(metric=metric).fit(scipy.sparse.csr_array(X)), OPTICS(metric=metric).fit(X)
    )


def test_sparse_equals_dense_under_weighted_cosine():
    X, parameters = word_counts(90, 60), {"metric": "cosine", "metric_params": {"w": [*W] * 12}}
    assert_same_fit(
        OPTICS(**parameters).fit(scipy.sparse.csr_array(X)), OPTICS(**parameters).fit(X)
    )


@pytest.mark.filterwarnings("ignore:All reachability values")
@pytest.mark.parametrize(
    "metric", ["euclidean", "cityblock", "chebyshev", "hamming", "russellrao", "canberra"]
)
def test_random_mixtures_of_form_weights_and_radius(metric):
    rng = np.random.default_rng(0)
    for seed in range(60):
        rows = rng.choice([2, 3, 17, 33, 65])
        X = generate(KINDS[seed % 4], rows, rng.choice([1, 2, 8, 9, 40]), seed)
        X = X * (rng.random(X.shape) < rng.choice([0.15, 1]))
        X = X > 0 if metric in BOOLEAN else X
        distances = cdist(X, X, metric) * (1 - np.eye(rows))
        weights = rng.integers(1, 4, rows) if rng.random() < 0.5 else None
        min_samples = rng.integers(2, min(rows, 12) + 1)
        max_eps = rng.choice([np.inf, rng.choice(distances.ravel())])
        model = OPTICS(min_samples=min_samples, max_eps=max_eps, metric=metric)
        model.fit(scipy.sparse.csr_array(X) if seed % 3 else X, sample_weight=weights)
        assert_same_order(model, walk(distances, min_samples, max_eps, weights))


def test_sparse_text():
    X = real("wordnet_glosses", 400)
    assert_same_fit(OPTICS(metric="cosine").fit(X), OPTICS(metric="cosine").fit(X.toarray()))


@pytest.mark.parametrize(
    ("metric", "params", "error", "message"),
    [
        ("cosine", {"V": W}, TypeError, "takes no metric_params"),
        ("minkowski", {"w": W[:3]}, ValueError, "3 values, but X has 5 columns"),
        ("minkowski", {"w": np.eye(5)}, ValueError, "one-dimensional"),
        *[
            (name, {"w": bad}, ValueError, "w.* must be finite and non-negative")
            for name in ("minkowski", "cosine", "canberra")
            for bad in (-W, W + np.nan, W + np.inf)
        ],
        ("seuclidean", {"V": W}, ValueError, "finite and positive"),
        ("mahalanobis", {"VI": np.eye(4)}, ValueError, "shape"),
        ("mahalanobis", {"VI": W}, ValueError, r"metric_params\['VI'\]"),
        ("mahalanobis", {"VI": COVARIANCE + np.nan}, ValueError, r"metric_params\['VI'\]"),
        ("mahalanobis", {"VI": -COVARIANCE}, ValueError, "positive semi-definite"),
        ("mahalanobis", {"V": np.ones((5, 5))}, ValueError, "singular"),
        ("haversine", None, ValueError, "2 columns"),
    ],
)
def test_bad_metric_params_are_named(metric, params, error, message):
    with pytest.raises(error, match=message):
        OPTICS(metric=metric, metric_params=params).fit(rows_for("minkowski"))


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
@pytest.mark.parametrize("value", [0, 0.1, 1e9 / 3])
def test_a_constant_column_cannot_be_standardised(metric, value):
    X = rows_for(metric)
    X[:, 2] = value
    with pytest.raises(ValueError, match="Column 2 is constant"):
        OPTICS(metric=metric).fit(X)


def test_the_type_and_the_manual_name_every_metric():
    accepted = {*_metrics._PARAMETERS, *_metrics._ALIASES}
    assert set(get_args(_metrics.KnownMetric.__value__)) == accepted
    page = (Path(__file__).parents[1] / "docs/metrics.md").read_text(encoding="utf-8")
    assert accepted <= set(re.findall(r"\w+", page))
