"""The mistakes of a new user get an error that names their cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

from optics_rs import HDBSCAN, OPTICS, AutoOPTICS, plot, sweep, validity_score

X = np.random.default_rng(0).normal(size=(20, 3))
WITH_NAN = np.where(np.arange(20)[:, None] >= 7, [1, np.nan, 1], X)
TABLE = {"size": X[:, 0], "name": ["a"] * 20}
DISTANCES = abs(X[:, :1] - X[:, 0])

MISTAKES = {
    "Embed or encode the text": lambda: AutoOPTICS().fit(["one text", "another"] * 9),
    "text in the columns 'name'. Drop": lambda: OPTICS().fit(pd.DataFrame(TABLE)),
    "text in the columns 'name'": lambda: HDBSCAN().fit(pl.DataFrame(TABLE)),
    "names a file": lambda: OPTICS().fit("data.csv"),
    "X is a dict": lambda: OPTICS().fit(TABLE),
    "X is an iterator": lambda: OPTICS().fit(iter(X)),
    "differ in length": lambda: OPTICS().fit([[1, 2], [3]] * 5),
    "contains NaN. Row 7 is": lambda: AutoOPTICS().fit(WITH_NAN),
    "Row 7 is the first": lambda: OPTICS().fit(scipy.sparse.csr_array(WITH_NAN)),
    "returned None": lambda: OPTICS(metric=lambda a, b: None).fit(X),
    "to all the fitted ones": lambda: OPTICS(metric="precomputed").fit(DISTANCES).predict(X),
    "It is min_cluster_size": lambda: HDBSCAN(min_cluster_size=100).fit(X),
    "takes the method first": lambda: OPTICS().fit(X).outlier_scores(X),
    "takes the fitted model first": lambda: plot.scatter(X, OPTICS().fit(X)),
    "labels is a Clustering": lambda: validity_score(X, OPTICS().fit(X).clustering_),
    "not its class": lambda: sweep(OPTICS, X, min_samples=[5]),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_the_error_names_the_cause(cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        MISTAKES[cause]()
