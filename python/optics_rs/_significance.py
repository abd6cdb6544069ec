"""The valleys of a fit, from which the significance of any of its clusterings follows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import as_floats, as_integers, plain
from ._messages import Floats, Integers, ValleyArrays
from ._ordering import FittedOrdering
from ._resources import threads


@dataclass
class Valleys:
    """A model shares one with its clusterings. The valleys are found when first needed."""

    order: FittedOrdering
    n_jobs: int | None
    found: ValleyArrays | None = None

    def significances(self, owners: NDArray[Any], edges: Integers, nodes: int) -> Floats:
        """By node of the tree that has these owners and edges."""
        order = self.order.checked()
        if self.found is None:
            self.found = _native.valleys(order, threads(self.n_jobs))
        valleys = ValleyArrays(
            rows=as_integers("valleys", self.found["rows"]),
            weights=as_floats("valleys", self.found["weights"]),
            significances=as_floats("valleys", self.found["significances"]),
        )
        parents = np.full(nodes, -1, dtype=np.intp)
        parents[edges[:, 0]] = edges[:, 1]
        return _native.significances(plain(owners, np.int32), parents, valleys, order.sample_weight)
