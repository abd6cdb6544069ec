"""Distances as the project defines them: summed from left to right, with no fused multiply-add.

SciPy's Arm wheels fuse, and so do scikit-learn's on macOS, which changes last digits and so ties.
"""

import numpy as np
import pytest
import scipy.spatial.distance
from sklearn.neighbors import KDTree


def cdist(A, B, metric="euclidean", **params):
    """SciPy's ``cdist``, but sums of squares are added up by NumPy, one operation at a time."""
    name = "euclidean" if metric == "minkowski" and params.get("p", 2) == 2 else metric
    if name not in ("euclidean", "sqeuclidean", "seuclidean") or (name, params) == (
        "seuclidean",
        {},
    ):
        return scipy.spatial.distance.cdist(A, B, metric, **params)
    A, B = np.asarray(A, float), np.asarray(B, float)
    sums, ones = np.zeros((len(A), len(B))), np.ones(A.shape[1])
    for a, b, w, variance in zip(
        A.T, B.T, params.get("w", ones), params.get("V", ones), strict=True
    ):
        sums += w * np.square(a[:, None] - b) / variance
    return sums if name == "sqeuclidean" else np.sqrt(sums)


def _scikit_learn_fuses():
    X = np.random.default_rng(0).random((40, 5))
    found = KDTree(X).query(X, k=len(X))[0]
    return not np.array_equal(found, np.sort(cdist(X, X), axis=1))


needs_unfused_scikit_learn = pytest.mark.skipif(
    _scikit_learn_fuses(), reason="this build of scikit-learn fuses multiply and add"
)
