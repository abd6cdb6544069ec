"""The DeLi-Clu estimator."""

from typing import Any

from . import _metrics
from ._model import OrderingModel


class DeLiClu(OrderingModel):
    """Density-linked clustering (Achtert, Böhm, Kröger 2006): OPTICS with no radius.

    The paper's result is by definition that of OPTICS with an infinite ``max_eps``. Its method, a
    nearest-neighbour self-join and closest pairs between tree nodes, is what `OPTICS` does here
    already. So this class runs on the same engine and gives the identical result.

    The parameters, attributes and methods are those of `OPTICS`, without ``max_eps``.

    Examples
    --------
    >>> X = [[1, 2], [2, 5], [3, 6], [8, 7], [8, 8], [7, 3]]
    >>> DeLiClu(min_samples=2).fit(X).labels_
    array([0, 0, 0, 1, 1, 1])
    """

    def __init__(
        self,
        *,
        min_samples: float = 5,
        metric: _metrics.MetricName = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        cluster_method: str = "xi",
        eps: float | None = None,
        xi: float = 0.05,
        predecessor_correction: bool = True,
        min_cluster_size: float | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        memory: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        copy_X: bool = True,
        recall: float = 1.0,
    ) -> None:
        self.min_samples = min_samples
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.cluster_method = cluster_method
        self.eps = eps
        self.xi = xi
        self.predecessor_correction = predecessor_correction
        self.min_cluster_size = min_cluster_size
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.memory = memory
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.copy_X = copy_X
        self.recall = recall
