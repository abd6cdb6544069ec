"""The pickled state of a model or a clustering: arrays and builtins, with a format version.

No class of SciPy's or scikit-learn's is in it, so it does not depend on their releases.
"""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from ._arrays import canonical, is_sparse

#: Raise it with any change to the state, and migrate older states as they are loaded.
FORMAT_VERSION = 2


def pack(attributes: dict[str, Any]) -> dict[str, Any]:
    """The state to store. A fit's sparse matrices, which are CSR, become their arrays."""
    sparse = {
        name: ((X.data, X.indices, X.indptr), X.shape)
        for name, X in attributes.items()
        if name == "_rows_" and is_sparse(X)
    }
    others = {name: value for name, value in attributes.items() if name not in sparse}
    return others | {"_sparse": sparse, "_format_version": FORMAT_VERSION}


def unpack(owner: object, state: Any) -> tuple[int, dict[str, Any]]:
    """The format of a state, and the attributes that ``owner`` had when it was stored."""
    attributes = dict(state) if isinstance(state, dict) else {}
    version = attributes.pop("_format_version", None)
    if not (isinstance(version, int) and 1 <= version <= FORMAT_VERSION):
        raise ValueError(
            f"This {type(owner).__name__} was stored in format {version!r}, but this release "
            f"of optics_rs reads formats 1 to {FORMAT_VERSION}. Upgrade optics_rs."
        )
    for name, (arrays, shape) in attributes.pop("_sparse").items():
        attributes[name] = canonical(scipy.sparse.csr_array(arrays, shape))
    return version, attributes


def copies_in_format_1(rows: Any, metric: Any) -> NDArray[np.uint32]:
    """Each row's first copy, which format 1 did not store. Without rows, only piles are known."""
    if rows is None or metric == "russellrao":
        return np.empty(0, np.uint32)
    if is_sparse(rows):
        rows = rows.copy()
        rows.eliminate_zeros()
        parts = (np.split(values, rows.indptr[1:-1]) for values in (rows.indices, rows.data))
        keys = [a.tobytes() + b.tobytes() for a, b in zip(*parts, strict=True)]
    else:
        keys = [row.tobytes() if row.any() else b"" for row in rows + 0.0]
    seen: dict[bytes, int] = {}
    # Under the cosine, rows of zeros are far from each other.
    firsts = [
        seen.setdefault(key, row) if key or metric != "cosine" else row
        for row, key in enumerate(keys)
    ]
    return np.array(firsts if firsts != list(range(len(keys))) else [], np.uint32)
