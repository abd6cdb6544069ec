"""The estimator that needs no tuning."""

import math
from typing import Any

from numpy.typing import ArrayLike

from . import _metrics, _native, _parameters
from ._arrays import as_floats, as_integers, as_weights
from ._clustering import Clustering
from ._extraction import Fitted
from ._messages import Density, Floats, Integers
from ._queries import Queries
from ._resources import resources
from ._sources import source_to_fit


class AutoOPTICS(Queries):
    """OPTICS that chooses its own smoothing, distances and clusters.

    In few dimensions its clusters are the valleys of a smoothed density that chance does not
    explain. In many, as with embeddings, they are communities of the neighbour graph. A cluster
    keeps its outskirts: noise is an even background, and rows far from everything. Data without
    structure is one cluster. Nothing is random, and the unit of the data does not matter.

    Parameters
    ----------
    metric : str or callable, default="euclidean"
        Any metric that `OPTICS` takes. Use "cosine" for text embeddings. With "precomputed", ``X``
        is a matrix of distances, or a sparse graph, best of 15 neighbours a row or more.
    metric_params : dict, default=None
        The metric's own parameters, such as ``{"p": 3}`` for "minkowski".
    min_cluster_size : int or float, default=None
        The least weight of a cluster; a float up to 1 is a share of the total. A lighter cluster
        joins its neighbour, or is noise if it has none. By default groups of fewer than about 15
        distinct rows are not seen, and a smaller value narrows the smoothing so that they are.
    recall : float, default=1.0
        The share of each row's true nearest neighbours to find. The default is exact. With less,
        such as 0.95, many wide rows under the Euclidean or cosine distance are searched
        approximately, where that is quicker.
    copy_X : bool, default=True
        Whether the model keeps its own copy of the features for later questions. With False it
        refers to ``X``, such as a memory map, which must then stay as it is.
    n_jobs : int, default=None
        The number of threads. None means all cores. It never changes the result.
    verbose : bool, default=False
        Whether to show progress.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster of each row, numbered from the heaviest; -1 for noise.
    clustering_ : Clustering
        The clusters, with the tree in which they merge.
    ordering_ : ndarray of shape (n_samples,)
        The rows in the order of the reachability plot, on which each cluster is one valley.
    reachability_, core_distances_ : ndarrays of shape (n_samples,)
        By row, in the metric's unit. A core distance is a smoothed mean distance to the neighbours,
        and a step from one cluster to another counts as longer than any step inside them.
    predecessor_ : ndarray of shape (n_samples,)
        The row from which each was reached, or -1.
    method_ : {"valleys", "communities"}
        What the clusters are. They are communities if ``intrinsic_dimension_`` exceeds 5.
    intrinsic_dimension_ : float
        The number of dimensions in which a typical row's neighbours lie.
    n_neighbors_ : int
        The number of distinct neighbours over which density is measured.
    has_background_ : bool
        Whether the clusters lie in an even background, which is noise.
    recall_ : float
        The share of the true neighbours that the fit found, measured on a sample; 1 if it is exact.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if ``X`` has column names that are all strings.

    See Also
    --------
    OPTICS : The exact ordering for a given ``min_samples``.
    HDBSCAN : Exact HDBSCAN*, whose clusters leave out their outskirts.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs([300, 200, 100], centers=[[0, 0], [8, 0], [30, 0]], random_state=0)
    >>> model = AutoOPTICS().fit(X)
    >>> model.clustering_.n_clusters, model.method_
    (3, 'valleys')
    >>> model.predict([[1, 1], [29, 0], [19, 0]])
    array([ 0,  2, -1])
    >>> model.extract_n_clusters(2).n_clusters
    2
    """

    #: The labels and the levels of the fit, once `with_clustering` has replaced them.
    _replaced_: tuple[Integers, Floats] | None = None

    def __init__(
        self,
        *,
        metric: _metrics.MetricOption = "euclidean",
        metric_params: dict[str, Any] | None = None,
        min_cluster_size: float | None = None,
        recall: float = 1.0,
        copy_X: bool = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.metric = metric
        self.metric_params = metric_params
        self.min_cluster_size = min_cluster_size
        self.recall = recall
        self.copy_X = copy_X
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> AutoOPTICS:
        """Order and cluster the rows of ``X``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Features, or distances of shape (n_samples, n_samples) if ``metric="precomputed"``.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            How many rows each row counts as. They must not be negative, and add up to at least 1.

        Returns
        -------
        self

        Examples
        --------
        >>> from sklearn.datasets import make_blobs
        >>> X, _ = make_blobs(400, centers=[[0, 0], [20, 0]], random_state=0)
        >>> AutoOPTICS().fit(X).clustering_.n_clusters
        2
        """
        _parameters.check(type(self).__name__, vars(self), metric=_metrics.RULE)
        with self._refit() as draft:
            draft._fit(X, sample_weight)
        return self

    def _fit(self, X: Any, sample_weight: ArrayLike | None) -> None:
        X = _metrics.check_rows(X, self.metric, self, copy=self.copy_X)
        weights, size = as_weights(sample_weight, X.shape[0]), self.min_cluster_size
        if size is not None:
            size = _parameters.as_weight("min_cluster_size", size, X.shape[0], weights)
        metric = _metrics.resolve(self.metric, 2, self.metric_params, X, weights)
        with resources(self.n_jobs, self.verbose) as allowed:
            fit = _native.auto_fit(source_to_fit(X, metric), size, weights, self.recall, allowed)
        density = Density(fit["min_samples"], math.inf, weights, float(self.recall))
        self._keep(fit["order"], density, X, metric, fit["index"])
        self._valleys_.found = fit["valleys"]
        self._set_clustering(self._as_clustering(fit["tree"]))
        self.method_ = "communities" if fit["uses_communities"] else "valleys"
        self.intrinsic_dimension_ = fit["intrinsic_dimension"]
        self.n_neighbors_ = fit["n_neighbors"]
        self.has_background_ = fit["has_background"]

    def _found(self) -> tuple[Integers, Floats]:
        """The labels that the fit found, and the level of each."""
        return self._replaced_ or (self._clustering_.labels, self._clustering_._cluster_levels)

    def _follow(self, clustering: Clustering) -> None:
        self._replaced_ = self._found()
        super()._follow(clustering)

    def _n_clusters(self, fitted: Fitted, count: int, min_cluster_size: float | None) -> Clustering:
        labels, levels = self._found()
        labels, levels = as_integers("labels_", labels), as_floats("levels", levels)
        size = None if min_cluster_size is None else self._cluster_weight(min_cluster_size)
        clustering = self._as_clustering(_native.regroup(fitted, labels, levels, count, size))
        vars(clustering)["_is_regrouped"] = True
        return clustering

    def _exact_order(self) -> None:
        return None
