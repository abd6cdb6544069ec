"""The fitted ordering that every density-based estimator holds."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _parameters
from ._arrays import as_floats, as_integers, plain
from ._messages import Floats, Integers


class FittedOrdering(NamedTuple):
    """The result of a walk, with the parameters that give it its meaning. Rust reads it by name.

    All arrays but ``ordering`` are indexed by row.
    """

    ordering: Integers
    core_distances: Floats
    reachability: Floats
    predecessor: Integers
    #: The least radius at which a row is a border point of DBSCAN, and the row that makes it one.
    border_distances: Floats
    border_sources: Integers
    #: The first row in the ordering that equals each row. It is empty if no row repeats.
    first_copies: NDArray[np.uint32]
    min_samples: int
    max_eps: float
    sample_weight: Floats | None
    #: The recall that was asked for, and the one that was measured.
    recall: float = 1.0
    found_recall: float = 1.0

    @property
    def total_weight(self) -> float:
        weights = self.sample_weight
        return len(self.ordering) if weights is None else float(weights.sum())

    def cluster_weight(self, min_cluster_size: float | None) -> int:
        """The least weight of a cluster."""
        if min_cluster_size is None:
            return max(2, self.min_samples)
        rows, weights = len(self.ordering), self.sample_weight
        return _parameters.as_weight("min_cluster_size", min_cluster_size, rows, weights)

    def checked(self) -> FittedOrdering:
        """The arrays as Rust takes them. Unpickled ones need not even be aligned."""
        weights = self.sample_weight
        return FittedOrdering(
            as_integers("ordering_", self.ordering),
            as_floats("core_distances_", self.core_distances),
            as_floats("reachability_", self.reachability),
            as_integers("predecessor_", self.predecessor),
            as_floats("border distances", self.border_distances),
            as_integers("border sources", self.border_sources),
            plain(self.first_copies, np.uint32),
            self.min_samples,
            self.max_eps,
            None if weights is None else as_floats("sample_weight", weights),
            self.recall,
            self.found_recall,
        )
