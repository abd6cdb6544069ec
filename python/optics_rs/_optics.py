"""The OPTICS estimator."""

from typing import Any

import numpy as np

from . import _metrics
from ._model import OrderingModel


class OPTICS(OrderingModel):
    """Order points by density, and find clusters at every density level.

    The parameters, attributes and results are those of ``sklearn.cluster.OPTICS``.

    Parameters
    ----------
    min_samples : int or float, default=5
        The number of rows, itself included, within a row's core distance. A float up to 1 is a
        share of the rows.
    max_eps : float, default=inf
        Rows farther apart than this are never neighbours. It is not needed for speed.
    metric : str or callable, default="minkowski"
        Any name that scikit-learn's OPTICS takes, "precomputed", or a function of two rows.
    p : float, default=2
        The exponent of the Minkowski metric.
    metric_params : dict, default=None
        Further arguments of the metric, such as ``{"boxsize": 10}`` for a periodic box, or
        ``{"radius": 6371, "degrees": True}`` for "haversine" in degrees and kilometres.
    cluster_method : {"xi", "dbscan", "hdbscan", "local_maxima"}, default="xi"
        How ``labels_`` is read off the ordering.
    eps : float, default=None
        The radius for ``cluster_method="dbscan"``; ``max_eps`` if None.
    xi : float, default=0.05
        The least relative step of the reachability plot that bounds a xi cluster.
    predecessor_correction : bool, default=True
        Whether to drop the rows at a xi cluster's end that were reached from outside it.
    min_cluster_size : int or float, default=None
        The least weight of a cluster, or its share; ``min_samples`` if None. The "xi" method
        counts rows instead, and "dbscan" ignores it.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
    leaf_size : int, default=30
        Both are checked and have no effect: the search is chosen from the data.
    memory : str, path or joblib.Memory, default=None
        Where to cache the ordering, so that a fit which differs only in its extraction is free.
    n_jobs : int, default=None
        The most threads to use. None means the cores that this process may use, within
        ``threadpool_limits`` and ``OMP_NUM_THREADS``. The result does not depend on it.
    verbose : bool, default=False
        Whether to show a progress bar.
    copy_X : bool, default=True
        Whether the model keeps its own copy of the features for `predict` and the outlier scores.
        With False it refers to ``X``, such as a memory map, which must then stay as it is.
    recall : float, default=1.0
        The share of each row's true nearest neighbours to find. The default is exact. With less,
        such as 0.95, many wide rows under the Euclidean or cosine distance are searched
        approximately, where that is quicker.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster of each row; -1 for noise.
    clustering_ : Clustering
        Those labels, with their hierarchy.
    ordering_ : ndarray of shape (n_samples,)
        The rows in the order of their visits.
    reachability_ : ndarray of shape (n_samples,)
        By row. ``reachability_[ordering_]`` is the reachability plot.
    core_distances_ : ndarray of shape (n_samples,)
        By row; infinite for a row that is not core within ``max_eps``.
    predecessor_ : ndarray of shape (n_samples,)
        The row from which each was reached, or -1.
    cluster_hierarchy_ : ndarray of shape (n_clusters, 2)
        With ``cluster_method="xi"``, the first and last position of every cluster in
        ``ordering_``, inner clusters first.
    recall_ : float
        The share of the true neighbours that the fit found, measured on a sample; 1 if it is exact.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if ``X`` has column names that are all strings.

    Examples
    --------
    >>> X = [[1, 2], [2, 5], [3, 6], [8, 7], [8, 8], [7, 3]]
    >>> OPTICS(min_samples=2).fit(X).labels_
    array([0, 0, 0, 1, 1, 1])
    """

    def __init__(
        self,
        *,
        min_samples: float = 5,
        max_eps: float = np.inf,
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
        self.max_eps = max_eps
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
