"""The records that cross into Rust, which reads their fields by name."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Integers = NDArray[np.intp]


class Minkowski(NamedTuple):
    p: float
    weights: Floats | None = None
    boxsize: list[float] | None = None


class Standardised(NamedTuple):
    variances: Floats


class Mahalanobis(NamedTuple):
    origin: Floats
    #: A square matrix, row after row.
    factor: Floats


class GreatCircle(NamedTuple):
    radius: float = 1.0
    degrees: bool = False


#: A metric that Rust computes. One without parameters goes by its name.
type Formula = str | Minkowski | Standardised | Mahalanobis | GreatCircle


class Compressed(NamedTuple):
    """A CSR matrix whose rows have strictly increasing columns."""

    offsets: NDArray[np.uintp]
    indices: NDArray[np.uint32]
    values: Floats
    columns: int


class Function(NamedTuple):
    """``distances(row, others)`` gives the distances to ``others``, or to all rows for None."""

    distances: Callable[[int, NDArray[np.uint32] | None], Floats]
    rows: int
    is_symmetric: bool


class Scattered(NamedTuple):
    """Dense rows on a Dask cluster."""

    #: Their `Shards`.
    shards: Any
    #: The number of rows in each block.
    blocks: list[int]
    columns: int
    #: How many tasks run at once.
    slots: int


class Source(NamedTuple):
    values: NDArray[Any] | Compressed | Function | Scattered
    #: None for precomputed distances.
    formula: Formula | None = None


class Density(NamedTuple):
    min_samples: int
    max_eps: float
    sample_weight: Floats | None
    recall: float = 1.0


class Resources(NamedTuple):
    threads: int | None
    report: Callable[[str, int, int], None] | None
    uses_avx512: bool = True
    #: A `Device` for the products of an exact scan.
    device: Any = None


class Reference(NamedTuple):
    """The fitted rows, as new ones are compared with them."""

    search_index: Any
    #: None if the new rows come as distances.
    features: Source | None
    density: Density
    core_distances: Floats
    resources: Resources


class Clusters(NamedTuple):
    """What gives new rows their labels."""

    labels: Integers
    #: By label.
    levels: Floats
    #: By row: what takes the place of its label's level. It is empty if nothing does.
    row_levels: Floats
    first_copies: NDArray[np.uint32]


class Xi(NamedTuple):
    xi: float
    min_samples: int
    min_cluster_size: int
    predecessor_correction: bool


class Order(TypedDict):
    ordering: Integers
    core_distances: Floats
    reachability: Floats
    predecessor: Integers
    border_distances: Floats
    border_sources: Integers
    first_copies: NDArray[np.uint32]
    found_recall: float


class ValleyArrays(TypedDict):
    """By valley: the row at its bottom, the weight that shows its depth, and its significance."""

    rows: Integers
    weights: Floats
    significances: Floats


class AutoFit(TypedDict):
    order: Order
    index: Any
    tree: dict[str, Any]
    valleys: ValleyArrays
    min_samples: int
    n_neighbors: int
    intrinsic_dimension: float
    uses_communities: bool
    has_background: bool
