"""Says in a user's terms why input is not a matrix of numbers, which NumPy's errors do not."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np


def cause(error: Exception, X: Any, name: str, estimator: Any) -> str | None:
    """A sentence to put before an error from converting ``X``, if one helps."""
    if isinstance(X, str):
        return f"{name} is a string. If it names a file, load the data first."
    if isinstance(X, Mapping):
        return f"{name} is a dict. Make a DataFrame or an array of it."
    if isinstance(X, Iterator):
        return f"{name} is an iterator. Make a list or an array of it."
    if "is expecting" in str(error) and getattr(estimator, "metric", None) == "precomputed":
        return "A precomputed model takes the distances from new rows to all the fitted ones."
    if "inhomogeneous" in str(error):
        return f"The rows of {name} differ in length."
    if "could not convert string" not in str(error):
        return None
    if columns := [repr(key) for key in getattr(X, "columns", ()) if _holds_text(X[key])]:
        return f"{name} has text in the columns {', '.join(columns)}. Drop or encode them."
    return f"{name} holds text, but must hold numbers. Embed or encode the text first."


def _holds_text(column: Any) -> bool:
    try:
        np.asarray(column, dtype=np.float64)
    except TypeError, ValueError:
        return True
    return False
