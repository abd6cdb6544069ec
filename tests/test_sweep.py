"""Each model of a sweep is identical to its own fit."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from oracle import cdist
from samples import KINDS, blobs, generate, word_counts
from sklearn.base import clone
from twin import assert_same_fit

from optics_rs import OPTICS, DeLiClu, FastOPTICS, sweep

VALUES = [12, 2, 0.05, 7, 12, 9]


def check(estimator, X, **weights):
    models = sweep(estimator, X, min_samples=VALUES, **weights)
    assert not hasattr(estimator, "labels_")
    for model, value in zip(models, VALUES, strict=True):
        alone = clone(estimator).set_params(min_samples=value).fit(X, **weights)
        assert model.get_params() == alone.get_params()
        assert vars(model).keys() == vars(alone).keys()
        assert_same_fit(model, alone)
        assert_array_equal(model.predict(X[:50]), alone.predict(X[:50]))
        assert_array_equal(model.extract_dbscan(1).labels, alone.extract_dbscan(1).labels)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("columns", "max_eps"), [(2, np.inf), (2, 1), (60, np.inf), (60, 9)])
def test_dense_rows(kind, columns, max_eps):
    check(OPTICS(max_eps=max_eps), generate(kind, 1200, columns))


def test_other_data_and_estimators():
    X = generate("one_decimal", 200, 3)
    check(DeLiClu(cluster_method="hdbscan"), pd.DataFrame(X, columns=list("xyz")))
    check(OPTICS(), X, sample_weight=np.arange(200) % 4 / 2)
    check(OPTICS(metric="precomputed"), cdist(X, X))
    check(OPTICS(metric="canberra"), X)
    check(OPTICS(metric="canberra", metric_params={"w": [1, 2, 3]}), X)
    check(OPTICS(metric="cosine"), scipy.sparse.csr_array(word_counts(200, 90)))


@pytest.mark.parametrize(
    ("values", "cause"),
    [([], "at least one"), (5, "at least one"), ([5, -1], "min_samples"), ([5, 999], "no greater")],
)
def test_bad_values_are_named(values, cause):
    with pytest.raises(ValueError, match=cause):
        sweep(OPTICS(), blobs(), min_samples=values)


def test_an_approximate_estimator_is_refused():
    with pytest.raises(TypeError, match="FastOPTICS"):
        sweep(FastOPTICS(), blobs(), min_samples=[5])
