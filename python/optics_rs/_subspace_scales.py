"""Values for the parameters of the published methods, chosen from the data or from its flats."""

import math

import numpy as np

from ._messages import Floats
from ._subspace_model import Findings


def widest_range(X: Floats) -> float:
    """The range of the widest column, which a few far rows do not change."""
    low, high = np.quantile(X, [0.01, 0.99], axis=0, method="nearest")
    with np.errstate(over="ignore"):
        return float((high - low).max())


def half_width(X: Floats, found: Findings) -> float:
    """Three times the median thickness of the flats; with none, a hundredth of the range."""
    flats = found["flats"]
    if flats is None or not len(flats["sizes"]):
        return widest_range(X) / 100
    return 3 * float(np.median(flats["thickness"]))


def dish_support(X: Floats, eps: float) -> float:
    """Twenty more than twice the rows that a slab along the widest column holds by chance."""
    return 20 + 4 * min(1, eps / (widest_range(X) or 1)) * len(X)


def neighbours(X: Floats, found: Findings | None = None) -> float:
    """The rows in a neighbourhood that is much longer than the flats are thick.

    Without flats to go by, denser data is given more.
    """
    rows, columns = X.shape
    plain = max(20, 3 * columns, min(math.sqrt(rows), 256))
    flats = found and found["flats"]
    if not flats or not len(flats["sizes"]):
        return plain
    is_free, spreads = flats["is_free"].reshape(-1, columns), flats["spreads"].reshape(-1, columns)
    # The share of a flat's length that is within twelve thicknesses of a row.
    with np.errstate(over="ignore"):
        shares = np.minimum(1, 7 * flats["thickness"][:, None] / spreads)
    return max(plain, float(np.median(flats["sizes"] * shares.prod(axis=1, where=is_free) / 2)))
