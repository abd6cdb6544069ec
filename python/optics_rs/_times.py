"""Dates and durations, which are clustered as numbers in the unit of their dtype."""

import re
from typing import Any

import numpy as np

_TEMPORAL = re.compile("date|time|duration", re.IGNORECASE)
# NumPy and pandas write datetime64[ns], and Polars writes time_unit='ns'.
_UNIT = re.compile(r"[\['](\d*[a-zA-Z]{1,2})[\],']")

#: What NaT becomes when it is converted to a float.
NOT_A_TIME = float(np.iinfo(np.int64).min)


def time_units(X: Any) -> list[str]:
    """The units of the columns of ``X`` that hold times, before it is converted."""
    if isinstance(X, np.ndarray):
        dtypes = [X.dtype] if X.dtype.kind in "mM" else []
    elif isinstance(X, list | tuple):
        first = X[0] if X and isinstance(X[0], list | tuple | np.ndarray) else []
        dtypes = [v.dtype for v in first[:99] if isinstance(v, np.datetime64 | np.timedelta64)]
    else:
        dtypes = list(getattr(X, "dtypes", [])) if hasattr(X, "columns") else []
    names = filter(_TEMPORAL.search, map(str, dict.fromkeys(dtypes)))
    return sorted({unit[1] if (unit := _UNIT.search(name)) else name for name in names})


def check_time_units(units: list[str], estimator: Any, reset: bool) -> None:
    """Record the units of a fit, or refuse new rows whose times are in others."""
    if reset:
        estimator._time_units_ = units
    elif units != (fitted := getattr(estimator, "_time_units_", units)):
        raise ValueError(
            f"X has times in {'/'.join(units)}, but the model was fitted on times in "
            f"{'/'.join(fitted)}. Convert X to the dtype of the fitted data first, as with "
            f"X.astype('datetime64[{fitted[0]}]')."
        )
