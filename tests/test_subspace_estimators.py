"""HiSC, DiSH and HiCO behave as the other estimators do."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from flats import planted
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

from optics_rs import DiSH, HiCO, HiSC

every_method = pytest.mark.parametrize("method", [HiSC, DiSH, HiCO])
X = planted("nested", 600, 3)[0]


def assert_same(model, other):
    for name in ["ordering_", "level_", "reachability_", "predecessor_", "labels_"]:
        assert_array_equal(getattr(model, name), getattr(other, name))
    assert str(model.clustering_) == str(other.clustering_)


# The given parameters suit the three round blobs of `check_clustering`.
@parametrize_with_checks(
    [
        *(HiSC(), DiSH(), HiCO()),
        HiSC(alpha=1.0, parallel_tol=0.3, n_neighbors=5),
        DiSH(eps=0.3, min_samples=5),
        HiCO(alpha=0.5),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@every_method
def test_threads_and_progress_change_nothing(method, capsys):
    rows = planted("crossing", 3000, 6, noise=0.3)[0]
    assert_same(method(n_jobs=1).fit(rows), method(n_jobs=3, verbose=True).fit(rows))
    assert "100%" in capsys.readouterr().err


@every_method
def test_a_stored_model_is_plain_arrays(method):
    model = method().fit(X)
    assert model.clustering_ is model.clustering_
    stored = pickle.dumps(model)
    assert b"Clustering" not in stored
    assert_same(pickle.loads(stored), model)


@every_method
def test_a_new_fit_replaces_the_clustering_and_a_failed_one_does_not(method):
    model = method().fit(X)
    assert len(model.clustering_.labels) == len(X)
    assert len(model.fit(X[:100]).clustering_.labels) == 100
    with pytest.raises(ValueError, match="NaN"):
        model.fit([[0.0, np.nan]])
    assert_same(model, method().fit(X[:100]))
    with pytest.raises(NotFittedError):
        _ = method().clustering_


@pytest.mark.parametrize("method", [HiSC, DiSH])
def test_axes_have_column_names(method):
    model = method().fit(pd.DataFrame(X, columns=["length", "width", "height"]))
    assert {node.axes for node in model.clustering_.nodes} == {("length",), ("length", "width")}


@every_method
def test_any_layout_gives_one_result_and_is_left_alone(method):
    single = np.asfortranarray(X, dtype=np.float32)
    single.flags.writeable = False
    assert_same(method().fit(single), method().fit(single.astype(float).tolist()))


def test_counts_may_be_shares():
    assert_same(DiSH(min_samples=0.1).fit(X), DiSH(min_samples=60).fit(X))


@pytest.mark.parametrize("scale", [2.0**-300, 2.0**300])
@every_method
def test_defaults_suit_any_scale(method, scale):
    assert_array_equal(method().fit(X * scale).level_, method().fit(X).level_)


@every_method
@pytest.mark.parametrize(
    ("rows", "error", "message"),
    [
        ([[0.0, np.inf], [1.0, 2.0]], ValueError, "infinity"),
        (np.empty((0, 2)), ValueError, "0 sample"),
        (np.ma.masked_greater(X, 0.9), ValueError, "masked"),
        (X * 1e200, ValueError, "too large"),
        (X * 1e-200, ValueError, "rescale"),
        (scipy.sparse.csr_array(X), TypeError, "dense"),
    ],
)
def test_bad_rows_are_refused(method, rows, error, message):
    with pytest.raises(error, match=message):
        method().fit(rows)


@pytest.mark.parametrize(
    ("method", "name", "value"),
    [
        (HiSC, "n_neighbors", 0),
        (HiSC, "n_neighbors", 601),
        (HiSC, "alpha", 0),
        (HiSC, "parallel_tol", np.nan),
        (HiSC, "min_cluster_size", 10**30),
        (DiSH, "eps", "auto"),
        (DiSH, "eps", -1),
        (DiSH, "min_samples", 2.5),
        (DiSH, "strategy", "apriori"),
        (HiCO, "alpha", 1),
        (HiCO, "delta", 0),
        (HiCO, "min_samples", 601),
        (HiCO, "n_jobs", 0),
    ],
)
def test_bad_parameters_are_named(method, name, value):
    with pytest.raises(ValueError, match=name):
        method(**{name: value}).fit(X)


@pytest.mark.parametrize(("model", "limit"), [(DiSH(strategy="exhaustive"), 16), (HiCO(), 256)])
def test_stated_limits(model, limit):
    rows = np.random.default_rng(0).random((8, limit + 1))
    model.fit(rows[:, :limit])
    with pytest.raises(ValueError, match=f"at most {limit} columns"):
        model.fit(rows)


@pytest.mark.parametrize("scale", [1 / 128, 128])
def test_dishs_default_size_follows_the_scale(scale):
    X = np.random.default_rng(0).random((1500, 3))
    X[:700, 0] = 0.5
    labels = DiSH(eps=0.01).fit(X).labels_
    assert (labels[:700] >= 0).mean() > 0.9
    np.testing.assert_array_equal(DiSH(eps=0.01 * scale).fit(X * scale).labels_, labels)
