"""The DeLi-Clu estimator."""

from typing import Any

from . import _metrics, _parameters
from ._model import OrderingModel


class DeLiClu(OrderingModel):
    """Density-linked clustering (Achtert, Böhm, Kröger 2006): OPTICS with no radius.

    The paper's result is by definition that of OPTICS with an infinite ``max_eps``. Its method, a
    nearest-neighbour self-join and closest pairs between tree nodes, is what `OPTICS` does here
    already. So this class runs on the same engine and gives the identical result.

    Parameters
    ----------
    min_samples : int or float, default=5
        The number of rows, itself included, within a row's core distance. More give a smoother
        reachability plot. A float up to 1 is a share of the rows.
    metric : str or callable, default="minkowski"
        The name of a distance in scikit-learn or SciPy, such as "euclidean", "manhattan", "cosine"
        or "haversine"; "precomputed", if ``X`` holds distances; or a function of two rows.
    p : float, default=2
        The exponent of the Minkowski metric: 1 is Manhattan, and 2 is Euclidean.
    metric_params : dict, default=None
        Further arguments of the metric, such as ``{"boxsize": 10}`` for a periodic box, or
        ``{"radius": 6371, "degrees": True}`` for "haversine" in degrees and kilometres.
    cluster_method : {"xi", "dbscan", "hdbscan", "local_maxima"}, default="xi"
        How ``labels_`` is read off the ordering. "hdbscan" needs the least tuning. The default
        gives many small clusters unless ``min_cluster_size`` is set.
    eps : float, default=None
        The radius for ``cluster_method="dbscan"``; infinite if None.
    xi : float, default=0.05
        The least relative step of the reachability plot that bounds a xi cluster, from 0 to 1.
        A larger value gives fewer clusters.
    predecessor_correction : bool, default=True
        Whether to drop the rows at a xi cluster's end that were reached from outside it.
    min_cluster_size : int or float, default=None
        The fewest rows in a cluster, or their share; ``min_samples`` if None. Sample weights count,
        except under "xi". "dbscan" ignores it.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        Accepted for scikit-learn's sake. It has no effect: the search is chosen from the data.
    leaf_size : int, default=30
        Accepted for scikit-learn's sake. It has no effect.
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
        The row numbers, in the order in which the fit visited them.
    reachability_ : ndarray of shape (n_samples,)
        The distance at which each row was reached. ``reachability_[ordering_]`` is the
        reachability plot.
    core_distances_ : ndarray of shape (n_samples,)
        The radius around each row that holds ``min_samples`` rows.
    predecessor_ : ndarray of shape (n_samples,)
        The row from which each was reached, or -1.
    cluster_hierarchy_ : ndarray of shape (n_clusters, 2)
        With ``cluster_method="xi"``, the first and last position of every cluster in
        ``ordering_``, inner clusters first.
    recall_ : float
        The share of the true neighbours that the fit found, measured on a sample; 1 if it is exact.
    n_features_in_ : int
        The number of columns of ``X``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if ``X`` has names that are all strings.

    See Also
    --------
    OPTICS : The same, with an optional largest radius.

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
        metric: _metrics.MetricOption = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        cluster_method: _parameters.ClusterMethod = "xi",
        eps: float | None = None,
        xi: float = 0.05,
        predecessor_correction: bool = True,
        min_cluster_size: float | None = None,
        algorithm: _parameters.Algorithm = "auto",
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
