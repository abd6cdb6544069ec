"""Rows that are not finite, which `HDBSCAN` sets aside under labels of their own."""

from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arrays import STORED_TYPES, Matrix, as_matrix, is_sparse
from ._messages import Order
from ._metrics import Metric, takes_nan
from ._sources import own_distances
from ._spread import SpreadRows

#: By row: zero, or one of the two labels below.
type Flaws = NDArray[np.int8]

#: As in scikit-learn.
INFINITE, MISSING = -2, -3


def unchecked_rows(X: Any, estimator: Any = None, *, reset: bool = True) -> Matrix:
    """Features as a matrix, whose values need not be finite."""
    dtype = [np.float64, np.float32, bool] if is_sparse(X) else [*STORED_TYPES, bool]
    return as_matrix(X, estimator, reset=reset, dtype=dtype, ensure_all_finite=False)


def among_all[Values: NDArray[Any]](
    values: Values, flaws: Flaws | None, others: ArrayLike | None = None
) -> Values:
    """The values of all rows, given those of the sound ones. The others default to their flaws."""
    if flaws is None:
        return values
    every: Any = flaws.astype(values.dtype)
    every[flaws == 0] = values
    if others is not None:
        every[flaws != 0] = others
    return cast(Values, every)


def find_flaws(X: Matrix, metric: Metric) -> Flaws | None:
    """The rows to set aside, or None. A row with NaN stays if the metric gives it distances."""
    if isinstance(X, SpreadRows):
        found = zip(X.map(partial(find_flaws, metric=metric)), X.lengths, strict=True)
        every = np.concatenate(
            [np.zeros(rows, np.int8) if at is None else at for at, rows in found]
        )
        return every if every.any() else None
    with np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite(X.sum()):
            return None

    def rows_with(is_flawed: Any) -> Any:
        found = X.tocoo().row[is_flawed(X.data)] if is_sparse(X) else is_flawed(X).any(axis=1)
        return np.unique(found) if is_sparse(X) else np.flatnonzero(found)

    flaws, missing = np.zeros(X.shape[0], dtype=np.int8), rows_with(np.isnan)
    flaws[rows_with(np.isinf)] = INFINITE
    if takes_nan(metric.name):
        missing = missing[flaws[missing] == 0]
        missing = missing[np.isnan(own_distances(X[missing].astype(np.float64), metric))]
    flaws[missing] = MISSING
    return flaws if flaws.any() else None


def among_flawed_rows(order: Order, flaws: Flaws) -> Order:
    """The order of all rows, given that of the sound ones. The others come last, unreached."""
    sound, flawed = np.flatnonzero(flaws == 0), np.flatnonzero(flaws)

    def spread(values: Any, others: Any) -> Any:
        return among_all(values, flaws, others) if len(values) else values

    def renumbered(rows: Any) -> Any:
        return np.append(sound, -1)[rows].astype(rows.dtype)

    return Order(
        ordering=np.concatenate([sound[order["ordering"]], flawed]),
        core_distances=spread(order["core_distances"], np.inf),
        reachability=spread(order["reachability"], np.inf),
        predecessor=spread(renumbered(order["predecessor"]), -1),
        border_distances=spread(order["border_distances"], np.inf),
        border_sources=spread(renumbered(order["border_sources"]), -1),
        first_copies=spread(renumbered(order["first_copies"]), flawed),
        found_recall=order["found_recall"],
    )
