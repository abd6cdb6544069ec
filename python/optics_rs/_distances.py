"""Checks precomputed distances for the forms in which other programs hand them over."""

import math
from typing import Any

import numpy as np
from scipy.spatial.distance import squareform

from ._arrays import Matrix, as_floats, dense, is_sparse
from ._warnings import warn

# A dense matrix is compared with its transpose in squares of this side, which stay in the cache.
_TILE = 256


def uncondensed(X: Any) -> Any:
    """The square form of a vector such as ``pdist`` returns. Anything else is left as it is."""
    is_flat = isinstance(X, list | tuple) and len(X) > 0 and np.isscalar(X[0])
    if is_sparse(X) or not (is_flat or len(getattr(X, "shape", ())) == 1):
        return X
    vector = as_floats("X", X)
    rows = (1 + math.isqrt(1 + 8 * len(vector))) // 2
    if rows * (rows - 1) // 2 != len(vector):
        raise ValueError(
            "Precomputed distances must be a square matrix, or its condensed form, but X is a "
            f"vector of {len(vector)} values, which is no number of pairs."
        )
    return squareform(vector, checks=False)


def check_square(X: Matrix) -> None:
    if X.shape[0] != X.shape[1]:
        raise ValueError(
            f"The precomputed distance matrix must be square, but has shape {X.shape}."
        )
    if _is_triangular(X):
        raise ValueError(
            "The precomputed distance matrix has values on one side of its diagonal only. Give "
            "both halves, as X + X.T does."
        )


def warn_of_similarities(X: Matrix) -> None:
    # Distances from a dot-product formula leave a little noise on the diagonal.
    first = dense(X[:1]).astype(float)
    if X.diagonal().max() > max(1e-3 * first.max(initial=0, where=np.isfinite(first)), 4e-6):
        warn(
            "The precomputed matrix has a non-zero diagonal, as a similarity matrix does. "
            "It must hold distances.",
        )


def _is_triangular(X: Matrix) -> bool:
    """Whether one triangle has distances, and the other only zeros or infinities."""

    def are_distances(values: Any) -> Any:
        return (values != 0) & ~np.isposinf(values)

    if is_sparse(X):
        rows = np.repeat(np.arange(X.shape[0], dtype=X.indices.dtype), np.diff(X.indptr))
        is_set = are_distances(X.data)
        return bool((is_set & (X.indices < rows)).any() != (is_set & (X.indices > rows)).any())
    below = any(are_distances(X[row, :row]).any() for row in reversed(range(len(X))))
    return below != any(are_distances(X[row, row + 1 :]).any() for row in range(len(X)))


def check_symmetric(X: Matrix) -> None:
    if is_sparse(X):
        mirror = X.T.tocsr()
        has_mirror = all(
            map(np.array_equal, (X.indptr, X.indices), (mirror.indptr, mirror.indices), strict=True)
        )
        pairs: Any = [(X.data, mirror.data)] if has_mirror else [(0, 1)]
    else:
        tiles = [slice(start, start + _TILE) for start in range(0, len(X), _TILE)]
        pairs = ((X[a, b], X[b, a].T) for a in tiles for b in tiles if a.start <= b.start)
    if not all(np.array_equal(a, b) or _differ_by_rounding(a, b) for a, b in pairs):
        raise ValueError(
            "The precomputed distance matrix must be symmetric, but its values differ. For a "
            "graph of nearest neighbours, give X.maximum(X.T)."
        )


def _differ_by_rounding(a: Any, b: Any) -> bool:
    """Single precision errs by a share of a distance, or of the one in ``1 - similarity``."""
    largest = float(np.max(a, initial=0, where=np.isfinite(a)))
    return bool(np.allclose(a, b, rtol=1e-5, atol=min(4e-6, largest / 100)))
