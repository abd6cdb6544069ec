"""Turns what users bring into clean arrays."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import assert_all_finite, check_array
from sklearn.utils.validation import validate_data

from ._causes import cause
from ._messages import Compressed, Floats, Integers
from ._times import NOT_A_TIME, check_time_units, time_units

# Rows and sparse columns are numbered in 32 bits.
MOST_ROWS = 2**31 - 1

# Rows are checked, widened or made dense in batches of about this many values.
_BATCH = 2**20

#: The types in which Rust reads dense features. Any other becomes the first.
STORED_TYPES = [np.float64, np.float32, np.float16, np.uint8, np.int8]

#: A NumPy array, or a canonical CSR array.
type Matrix = Any


def as_matrix(
    X: Any, estimator: Any = None, *, reset: bool = True, name: str = "X", **options: Any
) -> Matrix:
    """Validate ``X`` as scikit-learn does, recording its features on ``estimator`` if given.

    Sparse input is always copied, as it has to be made canonical.
    """
    check_size(name, X)
    if np.ma.is_masked(X):
        raise ValueError("X has masked values; fill or drop them.")
    if is_sparse(X):
        X, options = canonical(X), options | {"copy": False}
    elif isinstance(X, np.matrix):
        X = np.asarray(X)
    elif _is_column_of_vectors(X):
        X = list(X)
    elif str(getattr(X, "dtype", "")) == "torch.bfloat16":
        X = X.float()
    options = {"accept_sparse": "csr", "dtype": np.float64} | options
    units = time_units(X)
    try:
        if estimator is None:
            X = check_array(X, input_name=name, **options)
        else:
            X = validate_data(estimator, X, reset=reset, **options)
    except OverflowError as error:
        raise ValueError(f"{name} holds a number too large for float64: {error}") from error
    except (TypeError, ValueError) as error:
        if (sentence := cause(error, X, name, estimator)) is None:
            raise
        raise (TypeError if isinstance(error, TypeError) else ValueError)(
            f"{sentence} ({error})"
        ) from error
    if units:
        if estimator is not None:
            check_time_units(units, estimator, reset)
        X = check_array(np.where(X == NOT_A_TIME, np.nan, X), input_name=name, **options)
    return X


def _is_column_of_vectors(X: Any) -> bool:
    """Embeddings often come as one column of a table, whose cells are arrays or lists."""
    is_column = len(getattr(X, "shape", ())) == 1 and str(getattr(X, "dtype", "")) == "object"
    return is_column and len(X) > 0 and isinstance(next(iter(X)), np.ndarray | list | tuple)


def check_finite(X: Matrix, *, allow_nan: bool, says_where: bool = True) -> None:
    """It works in batches, between which Python can answer Ctrl-C."""
    values = X.data if is_sparse(X) else X.ravel()
    for start in range(0, len(values), _BATCH):
        batch = values[start : start + _BATCH]
        try:
            assert_all_finite(batch, allow_nan=allow_nan, input_name="X")
        except ValueError as error:
            # Rows on a cluster are checked block by block, so their numbers are not known.
            if not says_where:
                raise
            at = start + int((np.isinf(batch) if allow_nan else ~np.isfinite(batch)).argmax())
            row = X.indptr.searchsorted(at, "right") - 1 if is_sparse(X) else at // X.shape[1]
            raise ValueError(f"{error} Row {row} is the first that is not finite.") from None


def check_size(name: str, values: Any) -> None:
    shape = getattr(values, "shape", None) or (0,)
    if max(shape) > MOST_ROWS:
        raise ValueError(f"{name} has shape {shape}; the limit is {MOST_ROWS} rows and columns.")


def canonical(X: Any) -> Matrix:
    """A checked CSR copy of a sparse matrix, with sorted columns and no duplicates."""
    # SciPy's own routines trust the index arrays, so they are checked before any of them runs.
    X = X.copy()
    if hasattr(X, "indptr"):
        X.check_format(full_check=True)
        if (np.diff(X.indptr) < 0).any():
            raise ValueError("X is a malformed sparse matrix: indptr must not decrease.")
    X = scipy.sparse.csr_array(X)
    X.sum_duplicates()
    return X


def is_sparse(X: Any) -> bool:
    return scipy.sparse.issparse(X)


def is_boolean(X: Any) -> bool:
    """Whether ``X``, not yet validated, holds truth values only."""
    # A frame of pandas' nullable booleans would become an array of objects.
    if all(getattr(dtype, "kind", None) == "b" for dtype in getattr(X, "dtypes", [None])):
        return True
    return bool((X if is_sparse(X) else np.asarray(X)).dtype == bool)


def plain(array: NDArray[Any], dtype: type[Any]) -> NDArray[Any]:
    """The array as Rust reads it: contiguous and aligned. It is copied only if need be."""
    return np.require(array, dtype, ["C", "A"])


def dense(X: Matrix) -> Any:
    return X.toarray() if is_sparse(X) else X


def widened(X: Matrix) -> Any:
    """Dense rows in one layout, and in float64 unless they are truth values."""
    return np.ascontiguousarray(dense(X), bool if X.dtype == bool else np.float64)


def dense_batches(X: Matrix, rows: NDArray[Any] | None = None) -> Iterator[Any]:
    """All rows, or the given ones, a few at a time and `widened`."""
    rows = np.arange(X.shape[0]) if rows is None else rows
    step = max(1, _BATCH // X.shape[1])
    for start in range(0, len(rows), step):
        yield widened(X[rows[start : start + step]])


def compressed(X: Matrix) -> Compressed:
    values = plain(X.data, np.float64)
    return Compressed(X.indptr.astype(np.uintp), X.indices.astype(np.uint32), values, X.shape[1])


def as_floats(name: str, values: ArrayLike) -> Floats:
    """A one-dimensional array of real numbers."""
    array = _one_dimensional(name, values)
    return plain(array, np.float64)


def as_integers(name: str, values: ArrayLike) -> Integers:
    """A one-dimensional array of whole numbers."""
    array = _one_dimensional(name, values)
    with np.errstate(invalid="ignore"):
        integers = plain(array, np.intp)
    if array.dtype.kind != "i" and not np.array_equal(array, integers):
        raise ValueError(f"{name} must hold row numbers.")
    return integers


def _one_dimensional(name: str, values: Any) -> NDArray[Any]:
    array = _real(name, values)
    if array.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, but has shape {array.shape}.")
    return array


def _real(name: str, values: Any) -> NDArray[Any]:
    check_size(name, values)
    try:
        array: NDArray[Any] = np.asarray(values)
        if array.dtype.kind == "c":
            raise TypeError("they are complex")
        return array if array.dtype.kind in "iuf" else array.astype(np.float64)
    except (OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"{name} must be real numbers: {error}") from error


def as_shares(name: str, values: ArrayLike, count: int, unit: str) -> Floats:
    """A copy of non-negative numbers, one for each of the ``count`` rows or columns of X."""
    shares = as_floats(name, values).copy()
    if len(shares) != count:
        raise ValueError(f"{name} has {len(shares)} values, but X has {count} {unit}.")
    with np.errstate(over="ignore", invalid="ignore"):
        if not ((shares >= 0).all() and np.isfinite(shares.sum())):
            raise ValueError(f"{name} must be finite and non-negative, and so must its sum.")
    if not shares.any():
        raise ValueError(f"{name} must hold at least one non-zero weight.")
    return shares


def as_weights(sample_weight: ArrayLike | None, rows: int) -> Floats | None:
    """A copy of the weights. One number stands for all rows."""
    if sample_weight is None:
        return None
    weights = _real("sample_weight", sample_weight)
    weights = weights if weights.ndim else np.full(rows, weights)
    return as_shares("sample_weight", weights, rows, "rows")
