"""The score of a clustering that has no true labels to compare with."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _metrics, _native, _parameters
from ._arrays import Matrix, as_weights
from ._clustering import Clustering
from ._flaws import INFINITE, MISSING, find_flaws, unchecked_rows
from ._messages import Floats, Integers, Resources
from ._resources import threads
from ._sources import source


def validity_score(
    X: Any,
    labels: ArrayLike,
    *,
    metric: _metrics.MetricOption = "euclidean",
    metric_params: dict[str, Any] | None = None,
    sample_weight: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> float:
    """How well any labels fit the density of the rows. It is at most 1, and higher is better.

    The score is high if most rows are in clusters that keep their neighbours to themselves, and
    whose borders run through gaps. Noise is worth nothing, so a few tiny clusters score little
    however tight they are. Fewer than two clusters score 0, and random labels about 0. It compares
    clusterings of the same rows, and costs one neighbour search.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Features, or distances of shape (n_samples, n_samples) if ``metric="precomputed"``.
    labels : array-like of shape (n_samples,)
        Whole numbers, of which the negative ones are noise, or names. Rows that are not finite are
        left out if they have `HDBSCAN`'s labels for them, -2 and -3.
    metric : str or callable, default="euclidean"
        Any metric that `OPTICS` takes.
    metric_params : dict, default=None
        The metric's own parameters.
    sample_weight : array-like of shape (n_samples,), default=None
        How many rows each row counts as.
    n_jobs : int, default=None
        The most threads to use. None means all cores.

    Returns
    -------
    score : float

    Examples
    --------
    >>> import numpy as np
    >>> X = np.r_[0:40, 100:140][:, None]
    >>> validity_score(X, np.repeat([0, 1], 40))
    0.5
    >>> validity_score(X, np.repeat([0, 1], [20, 60])) < 0.1
    True
    """
    _parameters.check("validity_score", locals(), metric=_metrics.RULE)
    labels = _as_labels(labels)
    kept: Any = slice(None)
    if metric != "precomputed" and (is_set_aside := np.isin(labels, [INFINITE, MISSING])).any():
        X = unchecked_rows(X)
        _check_count(labels, X)
        flaws = find_flaws(X, _metrics.Metric(metric, metric_params or {}))
        kept = kept if flaws is None else ~(is_set_aside & (flaws != 0))
        X = X[kept]
    X = _metrics.check_rows(X, metric)
    _check_count(labels[kept], X)
    weights = as_weights(sample_weight, len(labels))
    weights = None if weights is None else weights[kept]
    resolved = _metrics.resolve(metric, None, metric_params, X, weights)
    return validity(X, labels[kept], resolved, weights, threads(n_jobs))


def validity(
    X: Matrix, labels: Integers, metric: _metrics.Metric, weights: Floats | None, allowed: Resources
) -> float:
    """`validity_score`, of checked arguments."""
    if labels.max() >= len(labels):
        labels = np.where(labels < 0, -1, np.unique(labels, return_inverse=True)[1])
    return _native.validity_score(source(X, metric), labels, weights, allowed)


def _as_labels(labels: ArrayLike) -> Integers:
    if isinstance(labels, Clustering):
        raise TypeError("labels is a Clustering. Give its attribute labels.")
    array = np.asarray(labels)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"labels must be one-dimensional, but has shape {array.shape}.")
    if array.dtype == object and not all(isinstance(label, str) for label in array):
        try:
            array = array.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(
                "labels must be all numbers or all names, with none missing."
            ) from error
    if array.dtype.kind == "f" and not (np.isfinite(array) & (array == array.round())).all():
        raise ValueError("labels must be whole numbers, with -1 for noise and none missing.")
    if array.dtype.kind in "bi":
        return array.astype(np.intp)
    numbers = np.unique(array, return_inverse=True)[1]
    is_signed = array.dtype.kind == "f"
    return np.where(array < 0, array.clip(-9, 0), numbers).astype(np.intp) if is_signed else numbers


def _check_count(labels: Integers, X: Matrix) -> None:
    if len(labels) != X.shape[0]:
        raise ValueError(f"labels has {len(labels)} values, but X has {X.shape[0]} rows.")
