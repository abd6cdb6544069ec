"""Describes checked rows and their metric to Rust.

Rust computes the common metrics. For the others it asks for one row of distances at a time.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from ._arrays import Matrix, compressed, dense, dense_batches, is_sparse, plain, widened
from ._executors import current
from ._messages import (
    Compressed,
    Floats,
    Formula,
    Function,
    GreatCircle,
    Mahalanobis,
    Minkowski,
    Scattered,
    Source,
    Standardised,
)
from ._metrics import BOOLEAN, NAMED, Metric, can_spread, is_small_when_dense
from ._shards import Shards
from ._spread import NARROW, SpreadRows, slots

# Rust would need a dense copy of the rows for these, where SciPy takes them in batches.
_LEFT_TO_SCIPY_IF_SPARSE = ("correlation", "mahalanobis")

# Rust reads these types through others of their size.
_AS_BITS = {"bool": np.uint8, "float16": np.uint16}

# A callable is tried both ways round on this many pairs.
_SYMMETRY_TRIALS = 8


def source(X: Matrix, metric: Metric) -> Source:
    """The rows of ``X`` against each other."""
    if metric.name == "precomputed":
        return _precomputed(X)
    if isinstance(X, SpreadRows):
        shards = Shards(X, partial(source, metric=metric))
        formula = _formula(metric, X)
        assert formula is not None, "rows are spread only under a metric that Rust computes"
        return Source(Scattered(shards, X.lengths, X.shape[1], slots(X.client)), formula)
    formula, stays_sparse = _formula(metric, X), is_sparse(X) and not is_small_when_dense(X)
    if formula is None or (stays_sparse and metric.name in _LEFT_TO_SCIPY_IF_SPARSE):
        return Source(_function(X, X, metric))
    stays_sparse = stays_sparse and _takes_sparse_rows(formula)
    return _features(X, metric, formula, stays_sparse)


def source_to_fit(X: Matrix, metric: Metric) -> Source:
    """`source`, for which rows are sent to the cluster of `run_on`, if there is one."""
    return source(SpreadRows.of_array(current().client, X) if is_lent(X, metric) else X, metric)


def is_lent(X: Matrix, metric: Metric) -> bool:
    """Whether these rows are on a cluster for their fit alone."""
    is_wide = isinstance(X, np.ndarray) and X.shape[1] > NARROW and X.dtype != bool
    return current().client is not None and is_wide and can_spread(metric.name, metric.params)


def new_source(X: Matrix, targets: Matrix, metric: Metric, fitted: Source | None) -> Source:
    """The rows of ``X`` against ``targets``, whose own source is ``fitted`` if it is features."""
    if metric.name == "precomputed":
        return _precomputed(X)
    if fitted is None or fitted.formula is None or _formula(metric, X) is None:
        return Source(_function(X, targets, metric))
    return _features(X, metric, fitted.formula, isinstance(fitted.values, Compressed))


def is_features(rows: Source) -> bool:
    return rows.formula is not None


def _features(X: Matrix, metric: Metric, formula: Formula, as_sparse: bool) -> Source:
    if metric.name == "cosine" and metric.params:
        X = _scale_columns(X, np.sqrt(metric.params["w"]))
    if as_sparse:
        return Source(
            compressed(X if is_sparse(X) else scipy.sparse.csr_array(widened(X))), formula
        )
    values = plain(dense(X), X.dtype)
    return Source(values.view(_AS_BITS.get(X.dtype.name, X.dtype)), formula)


def own_distances(X: Matrix, metric: Metric) -> Floats:
    """Each row's distance to itself, under a metric that Python computes."""
    distances = _function(X, X.copy(), metric).distances
    rows = np.arange(X.shape[0], dtype=np.uint32)[:, None]
    return np.array([distances(int(row[0]), row)[0] for row in rows])


def _scale_columns(X: Matrix, factors: Floats) -> Matrix:
    if not is_sparse(X):
        return X * factors
    return scipy.sparse.csr_array((X.data * factors[X.indices], X.indices, X.indptr), X.shape)


def _formula(metric: Metric, X: Matrix) -> Formula | None:
    """The metric for Rust, if it has it."""
    name, params = metric
    match name:
        case "minkowski":
            return Minkowski(params["p"], params.get("w"), params.get("boxsize"))
        case "haversine":
            return GreatCircle(**params)
        case "seuclidean":
            return Standardised(params["V"])
        case "mahalanobis":
            return Mahalanobis(params["origin"], params["factor"].ravel())
        case "nan_euclidean":
            if "missing_values" in params or np.isnan(X.data if is_sparse(X) else X).any():
                return None
            return "sqeuclidean" if params.get("squared") else Minkowski(2.0)
        case "cosine":
            return name
        case "braycurtis" if X.min() < 0:
            return None
    return name if isinstance(name, str) and name in NAMED and not params else None


def _takes_sparse_rows(formula: Formula) -> bool:
    match formula:
        case str():
            return NAMED[formula].takes_sparse_rows
        case Minkowski():
            return formula.boxsize is None
        case Standardised():
            return True
        case Mahalanobis() | GreatCircle():
            return False


def _precomputed(X: Matrix) -> Source:
    if is_sparse(X):
        return Source(compressed(X))
    if X.dtype in (np.float64, np.float32) and X.flags.c_contiguous and X.flags.aligned:
        return Source(X)

    def distances(row: int, others: NDArray[np.uint32] | None) -> Floats:
        return plain(X[row] if others is None else X[row, others], np.float64)

    return Source(Function(distances, len(X), False))


def _function(queries: Matrix, targets: Matrix, metric: Metric) -> Function:
    name, params = metric
    if callable(name):
        return _pairwise(queries, targets, partial(name, **params) if params else name)

    if name == "mahalanobis":
        params = {"VI": params["factor"] @ params["factor"].T}
    between: Any = _nan_euclidean if name == "nan_euclidean" else partial(cdist, metric=name)

    def distances(row: int, others: NDArray[np.uint32] | None) -> Floats:
        query = widened(queries[row : row + 1])
        # Rust names the rows between which a distance is undefined.
        with np.errstate(invalid="ignore", divide="ignore"):
            parts = [between(query, rows, **params) for rows in dense_batches(targets, others)]
        found: Floats = np.concatenate(parts, axis=None)
        # These are quotients, which are 0 / 0 only between rows that do not differ.
        is_quotient = name == "braycurtis" or name in BOOLEAN
        return np.where(np.isnan(found), 0, found) if is_quotient else found

    return Function(distances, queries.shape[0], is_symmetric=True)


def _pairwise(queries: Matrix, targets: Matrix, metric: Callable[..., float]) -> Function:
    def split(X: Matrix) -> list[Any]:
        return [X[[row], :] for row in range(X.shape[0])] if is_sparse(X) else list(X)

    target_rows = split(targets)
    query_rows = target_rows if queries is targets else split(queries)

    def distances(row: int, others: NDArray[np.uint32] | None) -> Floats:
        query = query_rows[row]
        rows = target_rows if others is None else [target_rows[other] for other in others.tolist()]
        answers = [metric(query, other) for other in rows]
        if answers and answers[0] is None:
            raise TypeError("The metric must return one distance, a float, but it returned None.")
        try:
            return np.array(answers, dtype=np.float64).reshape(len(rows))
        except (OverflowError, TypeError, ValueError) as error:
            raise TypeError(f"The metric must return one distance, a float: {error}") from error

    is_symmetric = queries is not targets or _seems_symmetric(distances, len(query_rows))
    return Function(distances, len(query_rows), is_symmetric)


def _seems_symmetric(distances: Callable[[int, NDArray[np.uint32]], Floats], rows: int) -> bool:
    """Asking for each pair once halves the calls, but would be wrong for a divergence, say."""
    spread = np.linspace(0, rows - 1, min(rows, _SYMMETRY_TRIALS + 1), dtype=np.uint32)
    there = [distances(a, b) for a, b in zip(spread[:-1].tolist(), spread[1:, None], strict=True)]
    back = [distances(b, a) for b, a in zip(spread[1:].tolist(), spread[:-1, None], strict=True)]
    return np.allclose(there, back, rtol=1e-9, atol=0, equal_nan=True)


def _nan_euclidean(
    query: Floats,
    rows: Floats,
    squared: bool = False,
    missing_values: float = np.nan,
    copy: bool = True,
) -> Floats:
    """The Euclidean distance over the columns present in both, scaled up to all columns.

    Rows that share no column are not neighbours. The distances of an empty row are undefined.
    """
    sums, present = np.zeros(len(rows)), np.zeros(len(rows))
    with np.errstate(over="ignore"):
        for value, column in zip(query[0], rows.T, strict=True):
            squares = (column - value) ** 2
            counts = (squares == squares) & (column != missing_values) & (value != missing_values)
            np.add(sums, squares, out=sums, where=counts)
            present += counts
        sums *= rows.shape[1] / present
    if np.isinf(sums).any():
        raise ValueError("The scale of the data is too large: distances overflow.")
    if not present.all():
        has_values = [((X == X) & (missing_values != X)).any(axis=1) for X in (query, rows)]
        sums[(present == 0) & has_values[0] & has_values[1]] = np.inf
    return sums if squared else np.sqrt(sums)
