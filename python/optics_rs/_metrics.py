"""Resolves scikit-learn's metric names and parameters, and checks data against them."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from sklearn.exceptions import DataConversionWarning

from . import _native, _parameters
from ._arrays import (
    STORED_TYPES,
    Matrix,
    as_matrix,
    as_shares,
    check_finite,
    check_size,
    dense,
    dense_batches,
    is_boolean,
    is_sparse,
    widened,
)
from ._distances import check_square, uncondensed, warn_of_similarities
from ._executors import current, is_dask_array
from ._messages import Floats
from ._spread import NARROW, SpreadRows
from ._warnings import warn

# For type checkers only. The tests compare it with the names that a fit accepts.
type KnownMetric = Literal[
    "braycurtis", "canberra", "chebyshev", "cityblock", "correlation", "cosine", "dice",
    "euclidean", "hamming", "haversine", "jaccard", "l1", "l2", "mahalanobis", "manhattan",
    "matching", "minkowski", "nan_euclidean", "precomputed", "rogerstanimoto", "russellrao",
    "seuclidean", "sokalmichener", "sokalsneath", "sqeuclidean", "wminkowski", "yule",
]  # fmt: skip
type MetricOption = KnownMetric | Callable[..., float]
type MetricName = str | Callable[..., float]


class Named(NamedTuple):
    """What Rust says of a metric that it computes without parameters."""

    is_boolean: bool
    takes_sparse_rows: bool


NAMED = {name: Named(*facts) for name, *facts in _native.named_metrics()}
BOOLEAN = {name for name, facts in NAMED.items() if facts.is_boolean}

_POWERS = {"euclidean": 2, "l2": 2, "manhattan": 1, "cityblock": 1, "l1": 1, "chebyshev": math.inf}
_ALIASES = {"matching": "hamming", "sokalmichener": "rogerstanimoto"}

# The entries of metric_params that each metric takes.
_PARAMETERS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(NAMED, ()),
    **dict.fromkeys([*BOOLEAN, "braycurtis", "canberra", "correlation"], ("w",)),
    **dict.fromkeys(["cosine", "hamming", "sqeuclidean"], ("w",)),
    **dict.fromkeys(_POWERS, ("w", "boxsize")),
    **dict.fromkeys(["minkowski", "wminkowski"], ("p", "w", "boxsize")),
    "precomputed": (),
    "haversine": ("radius", "degrees"),
    "seuclidean": ("V",),
    "mahalanobis": ("V", "VI"),
    "nan_euclidean": ("squared", "missing_values", "copy"),
}

_SINGULAR = (
    "The covariance is singular, so the Mahalanobis distance is undefined. Drop dependent "
    "columns, or give metric_params['VI']."
)

RULE = _parameters.one_of({*_PARAMETERS, *_ALIASES}) | _parameters.CALLABLE


class Metric(NamedTuple):
    """A metric under its one name, with every parameter that depends on the data filled in."""

    name: MetricName
    params: dict[str, Any]


def takes_nan(name: MetricName) -> bool:
    """Whether rows may have missing values. A function is trusted to deal with them."""
    return callable(name) or name == "nan_euclidean"


def can_spread(name: MetricName, params: dict[str, Any] | None = None) -> bool:
    """Whether Rust computes this metric on any numbers, so that a cluster's workers can."""
    name = _ALIASES.get(name, name) if isinstance(name, str) else "callable"
    with_parameters = {*_POWERS, "minkowski", "wminkowski", "seuclidean", "mahalanobis", "cosine"}
    plain = NAMED.keys() - BOOLEAN - {"braycurtis"}
    return name in with_parameters or (name in plain and not params)


def spread_if_due(X: Any, name: MetricName, estimator: Any) -> Any:
    """Under `run_on` a wide ``dask.array`` stays on the cluster. It may not be finite."""
    client = current().client
    if client is None or not is_dask_array(X) or name == "precomputed":
        return X
    with client.as_current():
        # The sizes of chunks from a table are unknown, and finding them changes the array.
        X = X.copy().compute_chunk_sizes() if np.isnan(X.shape).any() else X
        if X.ndim != 2 or X.shape[1] <= NARROW or not X.shape[0]:
            return X.compute()
    if not can_spread(name, getattr(estimator, "metric_params", None)):
        raise ValueError(
            f"A cluster cannot compute the metric {name!r} with these parameters. Fit X.compute() "
            "on one machine, or take a metric such as 'euclidean' or 'cosine'."
        )
    check_size("X", X)
    as_matrix(np.zeros((1, X.shape[1]), X.dtype), estimator)
    convert = partial(as_matrix, dtype=STORED_TYPES, order="C", ensure_all_finite=False)
    return SpreadRows.of_dask_array(client, X, convert)


def check_rows(
    X: Any, name: MetricName, estimator: Any = None, *, reset: bool = True, copy: bool = False
) -> Matrix:
    """Validate rows for a metric. With ``copy``, features share no memory with ``X``."""
    if reset and isinstance(X := spread_if_due(X, name, estimator), SpreadRows):
        X.map(partial(check_finite, allow_nan=False, says_where=False))
        return X
    has_gaps = takes_nan(name)
    name = _ALIASES.get(name, name) if isinstance(name, str) else "callable"
    if name == "precomputed":
        X = uncondensed(X) if reset else X
        # Other types than numbers are converted whole; numbers a row at a time, if at all.
        in_place = isinstance(X, np.ndarray) and X.dtype.kind in "biuf"
        dtype: Any = None if in_place else [np.float64, np.float32]
        return as_matrix(X, estimator, reset=reset, dtype=dtype, ensure_all_finite=False)

    dtype = np.float64 if has_gaps or is_sparse(X) else STORED_TYPES
    if (name in BOOLEAN or name == "hamming") and is_boolean(X):
        dtype = bool
    X = as_matrix(
        X, estimator, reset=reset, dtype=dtype, order="C", copy=copy, ensure_all_finite=False
    )
    check_finite(X, allow_nan=has_gaps)
    if name in BOOLEAN and X.dtype != bool:
        warn(
            f"Data will be converted to boolean for metric {name}, to avoid this warning, "
            "you may convert the data prior to calling fit.",
            DataConversionWarning,
        )
        X = X.astype(bool)
    return X


def resolve(
    name: MetricName,
    p: float | None,
    params: dict[str, Any] | None,
    X: Matrix,
    weights: Floats | None = None,
) -> Metric:
    """The metric for fitting ``X``, which `check_rows` has returned."""
    params = dict(params or {})
    if not isinstance(name, str):
        return Metric(name, params)
    name = _ALIASES.get(name, name)
    if name == "precomputed":
        # Like scikit-learn, this ignores any parameters.
        check_square(X)
        warn_of_similarities(X)
        return Metric(name, {})
    if unknown := params.keys() - set(_PARAMETERS[name]):
        raise TypeError(f"The metric {name!r} takes no metric_params {sorted(map(str, unknown))}.")
    params = {key: value for key, value in params.items() if value is not None}
    if "w" in params:
        params["w"] = _per_column("w", params["w"], X)
    if "boxsize" in params:
        params["boxsize"] = _periods(params["boxsize"], X.shape[1])

    if name in _POWERS:
        return Metric("minkowski", params | {"p": float(_POWERS[name])})
    if name in ("minkowski", "wminkowski"):
        return Metric("minkowski", _minkowski(name, p, params))
    if name == "haversine":
        rules = {"radius": _parameters.real(0, math.inf, "()"), "degrees": _parameters.BOOLEAN}
        _parameters.check("the metric 'haversine'", params, **rules)
        kinds = {"radius": float, "degrees": bool}
        return Metric(name, {key: kinds[key](value) for key, value in params.items()})
    if name == "seuclidean":
        variances = _per_column("V", params["V"], X) if params else _variances(X, weights)
        return Metric(name, {"V": variances})
    if name == "mahalanobis":
        return Metric(name, _mahalanobis(params, X, weights))
    return Metric(name, params)


def _per_column(key: str, values: Any, X: Matrix) -> Floats:
    return as_shares(f"metric_params[{key!r}]", values, X.shape[1], "columns")


def _periods(boxsize: Any, columns: int) -> list[float]:
    name = "metric_params['boxsize']"
    try:
        sizes = np.broadcast_to(np.asarray(boxsize).astype(float, casting="same_kind"), columns)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must be a number, or one for each of the {columns} columns. Got {boxsize!r}."
        ) from error
    if not (sizes > 0).all():
        raise ValueError(f"{name} must be positive, or inf for an open column. Got {boxsize!r}.")
    return [float(size) for size in sizes]


def _minkowski(name: str, p: float | None, params: dict[str, Any]) -> dict[str, Any]:
    if "p" in params and p is not None:
        warn(
            "Parameter p is found in metric_params. The corresponding parameter from __init__ "
            "is ignored.",
            SyntaxWarning,
        )
    power = params.get("p", 2 if p is None else p)
    _parameters.check(f"the metric {name!r}", {"p": power}, p=_parameters.real(0, math.inf, "(]"))
    if name == "wminkowski" and "w" in params:
        params["w"] = np.abs(params["w"]) ** power
    return params | {"p": float(power)}


def _spread(
    X: Matrix, weights: Floats | None, products: Callable[[Floats, Floats], Floats]
) -> Floats:
    """The sample mean of ``products``, a sum over centred rows times the same rows weighted.

    Sparse and dense data agree, and so do whole weights and repeated rows.
    """

    def weighted(centre: Any) -> Iterator[tuple[Floats, Floats]]:
        start = 0
        for batch in dense_batches(X):
            rows, start = batch - centre, start + len(batch)
            yield rows, rows if weights is None else rows * weights[start - len(rows) : start, None]

    count = X.shape[0] if weights is None else weights.sum()
    is_constant = dense(X.max(axis=0)).ravel() == dense(X.min(axis=0)).ravel()
    if is_constant.any():
        raise ValueError(
            f"Column {is_constant.argmax()} is constant, so it cannot be standardised. Drop it, "
            "or give metric_params."
        )
    with np.errstate(over="ignore", invalid="ignore"):
        mean = sum(rows.sum(axis=0) for _, rows in weighted(0)) / count
        total: Any = sum(products(*pair) for pair in weighted(mean))
        spread: Floats = total / (count - 1 if count > 1 else count)
    variances = spread if spread.ndim == 1 else spread.diagonal()
    if not (np.isfinite(spread).all() and variances.min() >= np.finfo(float).tiny):
        raise ValueError("The scale of the data is beyond the range of a variance; rescale it.")
    return spread


def _variances(X: Matrix, weights: Floats | None) -> Floats:
    return _spread(X, weights, lambda rows, weighted: (rows * weighted).sum(axis=0))


def _mahalanobis(params: dict[str, Any], X: Matrix, weights: Floats | None) -> dict[str, Any]:
    """A factor of the inverse covariance, and a point near the data."""
    columns = X.shape[1]
    key = "VI" if "VI" in params else "V"
    if params:
        name, shape = f"metric_params[{key!r}]", np.shape(params[key])
        if shape != (columns, columns):
            raise ValueError(f"{name} has shape {shape}, but X has {columns} columns.")
        matrix = dense(as_matrix(params[key], name=name))
    elif X.shape[0] <= columns:
        raise ValueError(_SINGULAR)
    else:
        matrix = _spread(X, weights, lambda rows, weighted: rows.T @ weighted)

    # With a unit diagonal, columns of very different scale keep their accuracy.
    sizes = np.sqrt(np.abs(np.diag(matrix)))
    sizes[sizes == 0] = 1
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2 / sizes / sizes[:, None])
    noise = 8 * columns * np.finfo(float).eps * values[-1]
    if key == "VI" and values[0] >= -noise:
        factor = sizes[:, None] * vectors * np.sqrt(values.clip(0))
    elif key == "V" and values[0] > noise:
        factor = vectors / np.sqrt(values) / sizes[:, None]
    elif key == "VI":
        raise ValueError("metric_params['VI'] must be positive semi-definite.")
    else:
        raise ValueError(_SINGULAR)
    origin = np.median(widened(X[:: max(1, X.shape[0] // 101)]), axis=0)
    return {"factor": factor, "origin": origin}


def is_small_when_dense(X: Matrix) -> bool:
    """Whether sparse rows take about as much memory when dense, where they search faster."""
    return bool(X.shape[0] * X.shape[1] <= 3 * X.nnz + 8 * X.shape[0])
