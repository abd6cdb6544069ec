from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from ._equations import Flats
from ._extraction import Fitted, Hdbscan
from ._messages import (
    AutoFit,
    Clusters,
    Density,
    Floats,
    Integers,
    Order,
    Reference,
    Resources,
    Source,
    ValleyArrays,
    Xi,
)
from ._ordering import FittedOrdering
from ._subspace import DishOptions, HicoOptions, HiscOptions
from ._subspace_model import Findings, SearchOptions

__all__ = [
    "Densities",
    "Index",
    "Shard",
    "Voters",
    "__version__",
    "answer",
    "auto_fit",
    "cores",
    "cut",
    "dbscan_star",
    "dish",
    "exemplars",
    "extract_dbscan",
    "extract_hdbscan",
    "extract_local_maxima",
    "extract_n_clusters",
    "extract_ranges",
    "extract_xi",
    "fast_fit",
    "fit",
    "glosh",
    "hico",
    "hisc",
    "linkage",
    "medoid",
    "named_metrics",
    "nearest_clustered",
    "nearest_rows",
    "new_glosh",
    "new_outlier_factors",
    "outlier_factors",
    "predict",
    "predict_flats",
    "regroup",
    "search_flats",
    "significances",
    "sweep",
    "validity_score",
    "valleys",
    "xi",
]

__version__: str

@final
class Index:
    def __new__(cls) -> Index: ...

@final
class Densities: ...

@final
class Voters:
    def __new__(cls) -> Voters: ...
    def assign(
        self, reference: Reference, clusters: Clusters, rows: Source, labels: Integers
    ) -> Integers: ...
    def predict(self, reference: Reference, clusters: Clusters, rows: Source) -> Integers: ...
    def membership(
        self, reference: Reference, clusters: Clusters, rows: Source, labels: Integers
    ) -> tuple[Floats, NDArray[np.uint32], NDArray[np.uintp]]: ...

def validity_score(
    source: Source, labels: Integers, sample_weight: Floats | None, resources: Resources
) -> float: ...
def nearest_rows(reference: Reference, rows: Source) -> tuple[Integers, Floats]: ...
def new_outlier_factors(reference: Reference, rows: Source, densities: Densities) -> Floats: ...
def predict(reference: Reference, rows: Source, clusters: Clusters) -> Integers: ...
def cores() -> int: ...
def named_metrics() -> list[tuple[str, bool, bool]]: ...

@final
class Shard:
    def __new__(cls, common: bytes, own: bytes) -> Shard: ...

def answer(
    first: tuple[Shard, Source],
    second: tuple[Shard, Source] | None,
    request: bytes,
    resources: Resources,
) -> bytes: ...
def auto_fit(
    source: Source,
    min_cluster_size: int | None,
    sample_weight: Floats | None,
    recall: float,
    resources: Resources,
) -> AutoFit: ...
def valleys(order: FittedOrdering, resources: Resources) -> ValleyArrays: ...
def significances(
    owners: NDArray[np.int32],
    parents: Integers,
    valleys: ValleyArrays,
    sample_weight: Floats | None,
) -> Floats: ...
def sweep(
    source: Source, density: Density, min_samples: list[int], resources: Resources
) -> list[Order]: ...
def outlier_factors(
    index: Index,
    source: Source,
    density: Density,
    is_lof: bool,
    order: FittedOrdering | None,
    resources: Resources,
) -> tuple[Floats, Densities]: ...
def fast_fit(
    source: Source, min_samples: int, n_projections: int, seed: int, resources: Resources
) -> Order: ...
def fit(
    source: Source, density: Density, alpha: float, resources: Resources
) -> tuple[Order, Index]: ...
def cut(
    ordering: Integers, reachability: Floats, core_distances: Floats, eps: float
) -> tuple[Integers, float]: ...
def xi(
    ordering: Integers, reachability: Floats, predecessor: Integers, options: Xi
) -> tuple[Integers, Integers]: ...
def extract_xi(fitted: Fitted, options: Xi) -> tuple[dict[str, Any], Integers]: ...
def extract_dbscan(fitted: Fitted, eps: float) -> dict[str, Any]: ...
def extract_hdbscan(fitted: Fitted, options: Hdbscan) -> dict[str, Any]: ...
def extract_local_maxima(fitted: Fitted, min_cluster_size: int, ratio: float) -> dict[str, Any]: ...
def extract_n_clusters(
    fitted: Fitted, n_clusters: int, min_cluster_size: int
) -> dict[str, Any]: ...
def regroup(
    fitted: Fitted, labels: Integers, levels: Floats, n_clusters: int, min_cluster_size: int | None
) -> dict[str, Any]: ...
def extract_ranges(fitted: Fitted, ends: Integers) -> dict[str, Any]: ...
def dbscan_star(fitted: Fitted, cut_distance: float, min_cluster_size: int) -> Integers: ...
def glosh(fitted: Fitted, min_cluster_size: int) -> Floats: ...
def new_glosh(
    fitted: Fitted, nearest: Integers, distances: Floats, min_cluster_size: int
) -> Floats: ...
def exemplars(fitted: Fitted, labels: Integers, n_clusters: int, n: int) -> list[Integers]: ...
def nearest_clustered(fitted: Fitted, labels: Integers) -> tuple[Integers, Floats]: ...
def linkage(fitted: Fitted) -> Floats: ...
def medoid(source: Source, weights: Floats, resources: Resources) -> int: ...
def search_flats(points: Floats, options: SearchOptions, resources: Resources) -> Findings: ...
def predict_flats(flats: Flats, points: Floats, resources: Resources) -> Integers: ...
def hisc(
    points: Floats, options: HiscOptions, resources: Resources
) -> tuple[Findings, NDArray[np.bool_], float, float]: ...
def dish(
    points: Floats, options: DishOptions, resources: Resources
) -> tuple[Findings, NDArray[np.bool_]]: ...
def hico(
    points: Floats, options: HicoOptions, resources: Resources
) -> tuple[Findings, Integers, Floats]: ...
