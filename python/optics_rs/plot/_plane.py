"""Two coordinates for each row of any data."""

from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

from .._arrays import Matrix, dense, dense_batches, is_sparse
from .._clustering import Clustering
from .._flaws import unchecked_rows
from .._messages import Floats
from ._canvas import check_row_count

# So many rows fix the first principal components more closely than a picture can show.
_SAMPLE = 5_000


class Plane:
    """Two coordinates for each row, and their names. They are NaN if a row cannot be drawn."""

    def __init__(self, model: Any, X: Any) -> None:
        if isinstance(X, Clustering):
            raise TypeError("X must be the rows to draw. The Clustering comes after it.")
        names = [str(name) for name in getattr(X, "columns", [])]
        X, metric = unchecked_rows(X), getattr(model, "metric", None)
        check_row_count("X", X.shape[0], model)
        self.is_map = X.shape[1] == 2 and metric == "haversine"
        if self.is_map and not names:
            names = ["latitude", "longitude"]
        names = names or [f"column {column}" for column in range(X.shape[1])]
        has_one_unit = X.shape[1] > 1
        if X.shape[1] == 1:
            X = np.column_stack([dense(X), np.argsort(model.ordering_)])
            names.append("position in the ordering")
        elif X.shape[1] > 2:
            by_direction = metric == "cosine" and X.shape[1] == model.n_features_in_
            X = _principal_components(X, by_direction)
            names = ["principal component 1", "principal component 2"]
        elif self.is_map:
            X, names = X[:, ::-1], names[::-1]
        self.points: Floats = np.array(dense(X), dtype=np.float64)
        self.points[~np.isfinite(self.points)] = np.nan
        self.names = names
        ends = [[end.reduce(axis) for axis in self.points.T] for end in (np.fmin, np.fmax)]
        self.corners: Floats = np.array(ends)
        width, height = self.corners[1] - self.corners[0]
        #: Height over width, if the points are to be drawn to scale.
        self.aspect = height / width if has_one_unit and width / 10 < height < 10 * width else None


def _principal_components(X: Matrix, by_direction: bool) -> Floats:
    """A missing value counts as its column's mean. ``by_direction`` gives the rows one length."""
    rows = np.random.default_rng(0).choice(X.shape[0], min(X.shape[0], _SAMPLE), replace=False)
    sample = X[np.sort(rows)].astype(np.float64)
    means: Any = 0
    if not is_sparse(X):
        is_finite = np.isfinite(sample)
        means = sample.sum(axis=0, where=is_finite) / is_finite.sum(axis=0).clip(1)

    def prepared(rows: Matrix) -> Matrix:
        """It may overwrite the rows."""
        values = rows.data if is_sparse(rows) else rows
        if not np.isfinite(values).all():
            np.copyto(values, means, where=~np.isfinite(values))
        return normalize(rows, copy=False) if by_direction else rows

    sample = prepared(sample)
    if not dense(sample.max(axis=0) - sample.min(axis=0)).any():
        return np.zeros((X.shape[0], 2))
    projection = PCA(2, random_state=0).fit(dense(sample) if X.shape[0] < 3 else sample)
    parts = [X] if is_sparse(X) else dense_batches(X)
    projected = [prepared(part.astype(np.float64)) @ projection.components_.T for part in parts]
    points: Floats = np.vstack(projected) - projection.components_ @ projection.mean_
    return points
