"""The FOPTICS estimator."""

from typing import Any, Literal, cast

import numpy as np
from sklearn.utils import check_random_state

from . import _metrics, _native, _parameters
from ._arrays import Matrix, is_sparse
from ._clustering import Clustering
from ._executors import is_dask_array
from ._messages import Density, Floats, Integers, Order, Resources
from ._model import OrderingModel
from ._ordering import FittedOrdering
from ._sources import source

MOST_PROJECTIONS = 10_000

# A tenth of the rows are held out to calibrate `predict`, if they are this many.
_FEWEST_HELD_OUT, _MOST_HELD_OUT = 50, 2000


class FastOPTICS(OrderingModel):
    """Approximate OPTICS from random projections (Schneider, Vlachos 2013).

    It is for dense, high-dimensional data that is too large for the exact fit. Random partitions
    give an approximate neighbour graph, in time close to linear. The walk and the extractions are
    those of `OPTICS`. A core distance is the mean length of a row's edges, so reachabilities are
    larger than exact ones, and a radius has to be read off this model's own plot.

    Parameters
    ----------
    min_samples : int or float, default=15
        The size of the sets whose rows are joined. A float up to 1 is a share of the rows.
    n_projections : int, default=32
        The number of random directions and partitions, at most 10,000. Time and memory grow in
        proportion to it.
    random_state : int, RandomState or None, default=None
        One seed gives one result, whatever the number of threads.
    metric : {"euclidean", "cosine"}, default="euclidean"
        The distance between rows.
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
        The fewest rows in a cluster, or their share; ``min_samples`` if None. "dbscan" ignores it.
    n_jobs : int, default=None
        The most threads to use. None means the cores that this process may use, within
        ``threadpool_limits`` and ``OMP_NUM_THREADS``. The result does not depend on it.
    verbose : bool, default=False
        Whether to show a progress bar.
    copy_X : bool, default=True
        Whether the model keeps its own copy of the features for `predict` and the outlier scores.
        With False it refers to ``X``, such as a memory map, which must then stay as it is.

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
        The mean length of each row's edges.
    predecessor_ : ndarray of shape (n_samples,)
        The row from which each was reached, or -1.
    cluster_hierarchy_ : ndarray of shape (n_clusters, 2)
        With ``cluster_method="xi"``, the first and last position of every cluster in
        ``ordering_``, inner clusters first.
    n_features_in_ : int
        The number of columns of ``X``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if ``X`` has names that are all strings.

    See Also
    --------
    OPTICS : Exact, or with ``recall`` approximate to a measured degree and with true distances.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(200, 64)) + np.repeat([[0], [10]], 100, axis=0)
    >>> model = FastOPTICS(random_state=0, cluster_method="dbscan", eps=30).fit(X)
    >>> np.bincount(model.labels_)
    array([100, 100])
    """

    def __init__(
        self,
        *,
        min_samples: float = 15,
        n_projections: int = 32,
        random_state: Any = None,
        metric: Literal["euclidean", "cosine"] = "euclidean",
        cluster_method: _parameters.ClusterMethod = "xi",
        eps: float | None = None,
        xi: float = 0.05,
        predecessor_correction: bool = True,
        min_cluster_size: float | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        copy_X: bool = True,
    ) -> None:
        self.min_samples = min_samples
        self.n_projections = n_projections
        self.random_state = random_state
        self.metric = metric
        self.cluster_method = cluster_method
        self.eps = eps
        self.xi = xi
        self.predecessor_correction = predecessor_correction
        self.min_cluster_size = min_cluster_size
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.copy_X = copy_X

    def fit(self, X: Any, y: Any = None) -> FastOPTICS:  # type: ignore[override]
        """Order the rows of ``X`` and extract clusters.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Dense features.
        y : ignored

        Returns
        -------
        self

        Examples
        --------
        >>> FastOPTICS(min_samples=2, random_state=0).fit([[0, 0], [0, 1], [9, 9]]).ordering_
        array([0, 1, 2])
        """
        if is_sparse(X):
            raise TypeError("FastOPTICS needs dense data, not sparse, which OPTICS takes as it is.")
        # Its projections need all rows at hand.
        return super().fit(np.asarray(X) if is_dask_array(X) else X)

    def _check_parameters(self) -> None:
        projections = _parameters.Rule(
            f"an int in the range [1, {MOST_PROJECTIONS}]",
            lambda value: _parameters.integer(1).allows(value) and value <= MOST_PROJECTIONS,
        )
        metrics = _parameters.one_of({"euclidean", "cosine"})
        _parameters.check(
            type(self).__name__, vars(self), metric=metrics, n_projections=projections
        )

    def _order(
        self, X: Matrix, metric: _metrics.Metric, density: Density, allowed: Resources
    ) -> tuple[Order, None]:
        seed = int(check_random_state(self.random_state).randint(2**63, dtype="uint64"))
        data = source(X, metric)
        return _native.fast_fit(data, density.min_samples, self.n_projections, seed, allowed), None

    def _offers(self, order: FittedOrdering) -> tuple[Floats, float]:
        """A new row follows its nearest fitted row, as exact offers undercut the fitted levels."""
        return np.zeros_like(order.core_distances), 1.0

    def _follow(self, clustering: Clustering) -> None:
        super()._follow(clustering)
        self._cache_.pop("row levels", None)

    def _row_levels(self) -> Floats:
        """The clusters' levels, lowered until held-out rows are noise as often as the fit says.

        In many columns a row's nearest neighbour is mostly more central than the row itself, and
        so is clustered more often.
        """
        if "row levels" not in self._cache_:
            levels = np.append(self.clustering_._cluster_levels, 0.0)[self.labels_]
            rows, nearest, distances = self._held_out()
            with np.errstate(divide="ignore", invalid="ignore"):
                shares = np.sort(distances / levels[nearest])
            # The rows that are to be noise come last, and the first of them sets the limit.
            refused = shares[np.count_nonzero(self.labels_[rows] >= 0) :]
            limit = refused[refused > 0].min(initial=1.0)
            self._cache_["row levels"] = levels * limit if limit < 1 else np.empty(0)
        return cast(Floats, self._cache_["row levels"])

    def _held_out(self) -> tuple[Integers, Integers, Floats]:
        """Some fitted rows, the nearest of the others to each, and their distances."""
        count = len(self.labels_)
        size = min(count // 10, _MOST_HELD_OUT)
        if size < _FEWEST_HELD_OUT:
            return np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0)
        if "held out" not in self._cache_:
            rows = np.random.RandomState(0).choice(count, size, replace=False).astype(np.intp)
            weights = np.ones(count)
            weights[rows] = 0
            with self._compare(self._rows_[rows], self._ordering()) as (fitted, queries):
                density = Density(1, np.inf, weights)
                others = fitted._replace(search_index=_native.Index(), density=density)
                self._cache_["held out"] = rows, *_native.nearest_rows(others, queries)
        return cast(tuple[Integers, Integers, Floats], self._cache_["held out"])

    def _exact_order(self) -> None:
        return None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags
