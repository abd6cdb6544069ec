"""The centroids and the medoids of clusters."""

import numpy as np
import scipy.sparse

from . import _native
from ._arrays import Matrix, dense, is_sparse
from ._messages import Floats, Integers, Resources
from ._metrics import Metric
from ._sources import source
from ._spread import SpreadRows


def members(labels: Integers, weights: Floats) -> Matrix:
    """A sparse array with a row for each cluster, which holds the weights of its rows."""
    rows = np.flatnonzero(labels >= 0)
    shape = (int(labels.max(initial=-1)) + 1, len(labels))
    return scipy.sparse.csr_array((weights[rows], (labels[rows], rows)), shape)


def centroids(X: Matrix, metric: Metric, clusters: Matrix) -> Floats:
    """The weighted mean of each cluster: on the sphere, in the box, or of the values present."""
    if isinstance(X, SpreadRows):
        each = (clusters[[label]] for label in range(clusters.shape[0]))
        parts = [centroids(X[one.indices], metric, one[:, one.indices]) for one in each]
        return np.concatenate([np.empty((0, X.shape[1])), *parts])
    X = X.astype(np.float64, copy=False)
    if metric.name == "haversine":
        unit = np.pi / 180 if metric.params.get("degrees") else 1.0
        return _on_sphere(dense(X) * unit, clusters) / unit
    if metric.name == "minkowski" and "boxsize" in metric.params:
        columns = zip(dense(X).T, metric.params["boxsize"], strict=True)
        return np.column_stack([_on_circle(values, size, clusters) for values, size in columns])
    weights = clusters.sum(axis=1)[:, None]
    marker = metric.params.get("missing_values", np.nan) if metric.name == "nan_euclidean" else None
    if np.isnan(X.data if is_sparse(X) else X).any() or marker is not None:
        is_present = ~np.isnan(X := dense(X)) & (marker != X)
        X, weights = np.where(is_present, X, 0), clusters @ is_present.astype(float)
    with np.errstate(invalid="ignore"):
        means: Floats = dense(clusters @ X) / weights
    return means


def _on_sphere(X: Floats, clusters: Matrix) -> Floats:
    latitudes, longitudes = X.T
    around = np.cos(latitudes)
    vectors = [around * np.cos(longitudes), around * np.sin(longitudes), np.sin(latitudes)]
    x, y, z = (clusters @ np.column_stack(vectors)).T
    east = np.arctan2(y, x)
    # Longitudes that run from 0 to 2 pi stay so.
    east = east % (2 * np.pi) if longitudes.min() >= 0 and longitudes.max() > np.pi else east
    return np.column_stack([np.arctan2(z, np.hypot(x, y)), east])


def _on_circle(values: Floats, size: float, clusters: Matrix) -> Floats:
    """The means of one column with this period, each taken around its cluster's mean direction."""
    weights = clusters.sum(axis=1)
    if np.isinf(size):
        return np.asarray(clusters @ values / weights)
    turns = clusters @ np.exp(2j * np.pi * (values % size) / size)
    middles = np.angle(turns) * size / (2 * np.pi)
    entries = clusters.tocoo()
    offsets = values[entries.col] - middles[entries.row]
    offsets -= size * np.round(offsets / size)
    sums = np.bincount(entries.row, entries.data * offsets, len(weights))
    # The remainder of a tiny negative mean rounds up to a whole period.
    return np.asarray((middles + sums / weights) % size % size)


def medoids(X: Matrix, metric: Metric, clusters: Matrix, allowed: Resources) -> Floats:
    """The row of each cluster whose weighted distances to the others have the least sum."""
    parts = (
        np.split(values, clusters.indptr[1:])[:-1] for values in (clusters.indices, clusters.data)
    )
    found = [
        rows[_native.medoid(source(X[rows], metric), weights, allowed)]
        for rows, weights in zip(*parts, strict=True)
    ]
    return np.asarray(dense(X[np.array(found, dtype=np.intp)]), dtype=np.float64)
