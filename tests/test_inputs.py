"""Any container, dtype or layout gives one result; bad input gives a clear error."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from oracle import cdist
from samples import generate, word_counts
from twin import assert_same_fit

from optics_rs import OPTICS, cluster_optics_dbscan, cluster_optics_xi

POINTS = np.abs(generate("integer", 40, 3))
INPUTS = {
    "minkowski": POINTS,
    "hamming": POINTS,
    "canberra": POINTS,
    "precomputed": cdist(POINTS, POINTS, "cityblock"),
}


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)


FORMS = {
    "list": np.ndarray.tolist,
    "tuples": lambda X: tuple(map(tuple, X)),
    "list of arrays": list,
    "decimals": lambda X: [[Decimal(value) for value in row] for row in X],
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "read-only": read_only,
    "unaligned": unaligned,
    "matrix": lambda X: X.view(np.matrix),
    "masked": np.ma.masked_invalid,
    "pandas": pd.DataFrame,
    "nullable pandas": lambda X: pd.DataFrame(X).astype("Int64"),
    "polars": lambda X: pl.DataFrame(X, orient="row"),
    **{
        dtype: lambda X, dtype=dtype: X.astype(dtype)
        for dtype in ("f2", "f4", "longdouble", "i1", "u1", "i8", "u8", ">f8", ">i4", "object")
    },
}


@pytest.mark.parametrize("metric", INPUTS)
@pytest.mark.parametrize("form", FORMS)
def test_any_form_gives_the_result_of_the_array(metric, form):
    X = INPUTS[metric]
    assert_same_fit(OPTICS(metric=metric).fit(FORMS[form](X)), OPTICS(metric=metric).fit(X))


def test_float32_means_its_float64_value():
    X = generate("continuous", 200, 3).astype(np.float32)
    assert_same_fit(OPTICS().fit(X), OPTICS().fit(X.astype(float)))


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
@pytest.mark.parametrize("container", [scipy.sparse.csr_matrix, scipy.sparse.csr_array])
@pytest.mark.parametrize("dtype", ["f4", "u1"])
def test_any_sparse_format(form, container, dtype):
    X = word_counts(30, 60)
    assert_same_fit(OPTICS().fit(container(X.astype(dtype)).asformat(form)), OPTICS().fit(X))


@pytest.mark.parametrize("metric", ["minkowski", "cosine", "hamming"])
def test_an_untidy_sparse_matrix_is_read_as_scipy_reads_it_and_not_changed(metric):
    rng = np.random.default_rng(0)
    parts = rng.integers(-1, 3, 300) / 2, rng.integers(90, size=300), np.arange(0, 301, 6)
    X = scipy.sparse.csr_array(tuple(part.copy() for part in parts), shape=(50, 90))
    model = OPTICS(metric=metric).fit(X)
    for stored, original in zip((X.data, X.indices, X.indptr), parts, strict=True):
        assert_array_equal(stored, original)
    assert_same_fit(model, OPTICS(metric=metric).fit(X.toarray()))


@pytest.mark.parametrize("metric", ["minkowski", "cosine", "mahalanobis", "precomputed"])
def test_the_input_is_not_changed(metric):
    X = INPUTS.get(metric, POINTS) * 2.0**-300
    before, weights = X.copy(), np.ones(40)
    OPTICS(metric=metric).fit(X, sample_weight=weights)
    assert_array_equal(X, before)
    assert_array_equal(weights, 1)


def spoiled(value):
    X = POINTS.tolist()
    X[7][1] = value
    return X


def malformed(part, position, value, form="csr"):
    X = scipy.sparse.csr_array(POINTS).asformat(form)
    getattr(X, part)[position] = value
    return X


BAD_INPUTS = {
    "nan": (spoiled(np.nan), "NaN"),
    "none": (spoiled(None), "NaN"),
    "infinity": (spoiled(np.inf), "infinity"),
    "huge integer": (spoiled(10**400), "too large"),
    "text": (spoiled("seven"), "string"),
    "complex": (POINTS + 1j, "Complex"),
    "sparse nan": (scipy.sparse.csr_array(spoiled(np.nan)), "NaN"),
    "missing in pandas": (pd.DataFrame(spoiled(None), dtype="Float64"), "NaN"),
    "missing in polars": (pl.DataFrame(spoiled(None), orient="row"), "NaN"),
    "masked": (np.ma.masked_equal(POINTS, POINTS[0, 0]), "masked"),
    "no rows": (np.empty((0, 2)), "0 sample"),
    "no columns": (np.empty((9, 0)), "0 feature"),
    "one row": ([[1, 2]], "min_samples"),
    "few rows": (POINTS[:4], "min_samples must be no greater"),
    "empty list": ([], "2D"),
    "scalar": (3.0, "2D"),
    "nothing": (None, "2D"),
    "one dimension": (POINTS[:, 0], "2D"),
    "three dimensions": (POINTS[None], "dim 3"),
    "ragged": ([[1, 2], [3]], "inhomogeneous"),
    "too many rows": (np.broadcast_to(0.0, (2**31, 1)), "limit"),
    "column out of range": (malformed("indices", 5, 99), "indices"),
    "negative column": (malformed("indices", 5, -1), "indices"),
    "falling offsets": (malformed("indptr", 5, 0), "indptr"),
    "coordinate out of range": (malformed("row", 5, 10**6, "coo"), "index"),
}


@pytest.mark.parametrize("metric", ["minkowski", "hamming"])
@pytest.mark.parametrize("name", BAD_INPUTS)
def test_bad_input_is_named(name, metric):
    X, cause = BAD_INPUTS[name]
    with pytest.raises(ValueError, match=cause):
        OPTICS(metric=metric).fit(X)


PLOT = {"reachability": [np.inf, 1, 5, 1], "ordering": [0, 1, 2, 3]}
EXTRACTIONS = {
    "dbscan": (cluster_optics_dbscan, PLOT | {"core_distances": [1, 1, 1, 1], "eps": 2}),
    "xi": (cluster_optics_xi, PLOT | {"predecessor": [-1, 0, 1, 2], "min_samples": 2}),
}


@pytest.mark.parametrize(
    ("extraction", "name", "value"),
    [
        *[
            (extraction, name, value)
            for extraction in EXTRACTIONS
            for name, values in {
                "ordering": [[0, 1, 1, 3], [0, 1, 2, 4], [0, 1, 2, -1], [0, 1, 2, 2.5], [[0] * 4]],
                "reachability": [[1, 1, 1], [1, np.nan, 1, 1], [1, -1, 1, 1], 3.0, None],
            }.items()
            for value in values
        ],
        ("dbscan", "core_distances", [1, 1]),
        ("dbscan", "core_distances", [1, 1, np.nan, 1]),
        ("dbscan", "eps", -1),
        ("dbscan", "eps", None),
        ("xi", "predecessor", [-1, 0]),
        ("xi", "min_samples", 5),
        ("xi", "min_cluster_size", 5),
        ("xi", "xi", 2),
    ],
)
def test_the_extraction_functions_name_a_bad_argument(extraction, name, value):
    function, arguments = EXTRACTIONS[extraction]
    with pytest.raises(ValueError, match=name):
        function(**arguments | {name: value})
