"""Pictures of a fitted model, drawn with matplotlib."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError(
        "optics_rs.plot needs matplotlib. Install it with: pip install 'optics_rs[plot]'"
    ) from error

from ._dendrogram import dendrogram
from ._explore import Explorer, explore
from ._hierarchy import hierarchy
from ._points import scatter, spanning_tree
from ._profiles import k_distance, reachability

__all__ = [
    "Explorer",
    "dendrogram",
    "explore",
    "hierarchy",
    "k_distance",
    "reachability",
    "scatter",
    "spanning_tree",
]
