"""The HDBSCAN estimator: an OPTICS fit, and the HDBSCAN* extraction from its spanning tree."""

import math
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from . import _centres, _metrics, _native, _parameters
from ._arrays import Matrix, as_weights, is_sparse
from ._clustering import Clustering
from ._distances import check_square, check_symmetric
from ._extraction import SELECTION_RULES, Fitted, hdbscan_options
from ._flaws import MISSING, Flaws, among_flawed_rows, find_flaws, unchecked_rows
from ._messages import Density, Floats, Integers, Order, Resources
from ._ordering import FittedOrdering
from ._queries import Queries
from ._resources import threads
from ._searches import MissingRowsError
from ._sources import source, source_to_fit
from ._spread import SpreadRows

# Names that only scikit-learn's trees know. "pyfunc" takes its function from metric_params.
_TREE_NAMES = {"p": "minkowski", "infinity": "chebyshev", "pyfunc": "pyfunc"}

# The metrics that scikit-learn allows with each tree.
_AXIAL = {
    "chebyshev",
    "cityblock",
    "euclidean",
    "infinity",
    "l1",
    "l2",
    "manhattan",
    "minkowski",
    "p",
}
_OTHERS = {"braycurtis", "canberra", "hamming", "haversine", "mahalanobis", "pyfunc", "seuclidean"}
_TREES = {
    "kd_tree": ("KDTree", _AXIAL),
    "ball_tree": ("BallTree", _AXIAL | _OTHERS | {"sokalmichener"} | _metrics.BOOLEAN - {"yule"}),
}

_ANY_NUMBER = _parameters.real(-math.inf, math.inf)

_RULES = {
    **SELECTION_RULES,
    "min_cluster_size": _parameters.integer(2),
    "min_samples": _parameters.integer(1) | _parameters.NONE,
    "metric": _metrics.RULE | _parameters.one_of(_TREE_NAMES),
    "alpha": _parameters.real(0, math.inf, "()"),
    "store_centers": _parameters.one_of({"both", "centroid", "medoid"}) | _parameters.NONE,
    # "warn" was the default in scikit-learn 1.9, so stored models have it.
    "copy": _parameters.BOOLEAN | _parameters.one_of({"warn"}),
    "prediction_data": _parameters.BOOLEAN,
}


class HDBSCAN(Queries):
    """Find the most stable clusters over all density levels (Campello, Moulavi, Sander 2013).

    It is a drop-in for ``sklearn.cluster.HDBSCAN``, and has the methods of `OPTICS` too. Edges of
    equal weight merge together, so the partition does not depend on the order of the rows.

    Parameters
    ----------
    min_cluster_size : int, default=5
        The fewest rows in a cluster. Sample weights count.
    min_samples : int, default=None
        The number of rows, itself included, within a row's core distance; ``min_cluster_size`` if
        None. More give more noise. The hdbscan package leaves the row out, so add one to its value.
    cluster_selection_epsilon : float, default=0.0
        Clusters that are closer than this distance stay together.
    max_cluster_size : int, default=None
        The most rows in a cluster that "eom" selects. Sample weights count.
    metric : str or callable, default="euclidean"
        The name of a distance in scikit-learn or SciPy, such as "euclidean", "manhattan", "cosine"
        or "haversine"; "precomputed", if ``X`` holds symmetric distances; or a function of two
        rows.
    metric_params : dict, default=None
        Further arguments of the metric, such as ``{"p": 3}`` for "minkowski". For precomputed
        distances, ``max_distance`` is the distance of the entries that are missing or infinite.
    alpha : float, default=1.0
        Divides the distances, but not the core distances. Any other value than 1 is slower.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        Accepted for scikit-learn's sake. It has no effect: the search is chosen from the data.
    leaf_size : int, default=40
        Accepted for scikit-learn's sake. It has no effect.
    n_jobs : int, default=None
        The most threads to use. None means the cores that this process may use, within
        ``threadpool_limits`` and ``OMP_NUM_THREADS``. The result does not depend on it.
    cluster_selection_method : {"eom", "leaf"}, default="eom"
        "eom" (excess of mass) takes the nodes of the tree with the greatest total stability.
        "leaf" takes its leaves, which gives more and smaller clusters.
    allow_single_cluster : bool, default=False
        Whether the root of the tree, which holds all rows, may be the one cluster.
    store_centers : {"centroid", "medoid", "both"}, default=None
        Which centres to compute. A medoid takes time quadratic in its cluster's size.
    copy : bool, default=True
        Has no effect: the input is never changed.
    prediction_data : bool, default=False
        Whether to keep the fitted rows, which `predict` and the other methods that need distances
        search. A pickle then holds them too.
    copy_X : bool, default=True
        Whether ``prediction_data`` keeps a copy of the features. With False the model refers to
        ``X``, such as a memory map, which must then stay as it is.
    recall : float, default=1.0
        The share of each row's true nearest neighbours to find. The default is exact. With less,
        such as 0.95, many wide rows under the Euclidean or cosine distance are searched
        approximately, where that is quicker.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster of each row; -1 for noise, -3 for a row with NaN that the metric does not
        take, and -2 for any other with an infinite value.
    clustering_ : Clustering
        Those labels, with the condensed tree.
    ordering_ : ndarray of shape (n_samples,)
        The row numbers, in the order in which the fit visited them.
    reachability_ : ndarray of shape (n_samples,)
        The distance at which each row was reached. ``reachability_[ordering_]`` is the
        reachability plot.
    core_distances_ : ndarray of shape (n_samples,)
        The radius around each row that holds ``min_samples`` rows.
    predecessor_ : ndarray of shape (n_samples,)
        The row from which each was reached, or -1.
    probabilities_ : ndarray of shape (n_samples,)
        How firmly each row belongs to its cluster, from 0 to 1; NaN for a row with NaN.
    centroids_, medoids_ : ndarrays of shape (n_clusters, n_features)
        As ``store_centers`` asks. Rows are weighted by their probabilities and their weights.
    recall_ : float
        The share of the true neighbours that the fit found, measured on a sample; 1 if it is exact.
    n_features_in_ : int
        The number of columns of ``X``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if ``X`` has names that are all strings.

    See Also
    --------
    AutoOPTICS : Needs no ``min_cluster_size``, leaves less noise, and suits embeddings.
    OPTICS.extract_hdbscan : The same clusters from a fitted `OPTICS`.

    References
    ----------
    R. J. G. B. Campello, D. Moulavi and J. Sander, "Density-based clustering based on hierarchical
    density estimates", Pacific-Asia Conference on Knowledge Discovery and Data Mining, 2013.

    Examples
    --------
    >>> model = HDBSCAN(min_cluster_size=2).fit([[0], [1], [3], [10], [11]])
    >>> model.labels_, model.probabilities_
    (array([0, 0, 0, 1, 1]), array([1. , 1. , 0.5, 1. , 1. ]))
    """

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: _metrics.MetricOption | Literal["p", "infinity", "pyfunc"] = "euclidean",
        metric_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        algorithm: _parameters.Algorithm = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: _parameters.SelectionMethod = "eom",
        allow_single_cluster: bool = False,
        store_centers: Literal["centroid", "medoid", "both"] | None = None,
        copy: bool | Literal["warn"] = True,
        prediction_data: bool = False,
        copy_X: bool = True,
        recall: float = 1.0,
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.max_cluster_size = max_cluster_size
        self.metric = metric
        self.metric_params = metric_params
        self.alpha = alpha
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster = allow_single_cluster
        self.store_centers = store_centers
        self.copy = copy
        self.prediction_data = prediction_data
        self.copy_X = copy_X
        self.recall = recall

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> HDBSCAN:
        """Cluster the rows of ``X``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Features, or distances of shape (n_samples, n_samples) if ``metric="precomputed"``.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            How many rows each row counts as. They must not be negative.

        Returns
        -------
        self

        Examples
        --------
        >>> HDBSCAN(min_cluster_size=2).fit([[0], [1], [10], [11], [float("nan")]]).labels_
        array([ 0,  0,  1,  1, -3])
        """
        self._check_parameters(X)
        with self._refit() as draft:
            draft._fit(X, sample_weight)
        return self

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> Integers:
        """Cut the tree at one level, which gives DBSCAN's clusters without their border points.

        Parameters
        ----------
        cut_distance : float
            Rows hold together strictly below this mutual reachability.
        min_cluster_size : int, default=5
            Groups with fewer rows are noise. Sample weights count.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            The cluster of each row; -1 for noise, and -2 or -3 for a row that is not finite.

        Examples
        --------
        >>> model = HDBSCAN(min_cluster_size=2).fit([[0], [1], [3], [10], [11]])
        >>> model.dbscan_clustering(1.5, min_cluster_size=2)
        array([ 0,  0, -1,  1,  1])
        """
        rules = {"cut_distance": _parameters.RADIUS, "min_cluster_size": _parameters.integer(0)}
        fitted = self._fitted("dbscan_clustering", locals(), **rules)
        size = min(min_cluster_size, _parameters.LARGEST_COUNT)
        return self._mark_flaws(_native.dbscan_star(fitted, cut_distance, size))

    def _check_parameters(self, X: Any) -> None:
        _parameters.check(type(self).__name__, vars(self), **_RULES)
        if self.metric == "precomputed" and self.store_centers is not None:
            raise ValueError("Cannot store centers when using a precomputed distance matrix.")
        if self.algorithm in _TREES:
            tree, metrics = _TREES[self.algorithm]
            if callable(self.metric) or self.metric not in metrics:
                raise ValueError(
                    f"{self.metric} is not a valid metric for a {tree}-based algorithm. "
                    "Please select a different metric."
                )
            if is_sparse(X):
                raise ValueError("Sparse data matrices only support algorithm `brute`.")

    def _fit(self, X: Any, sample_weight: ArrayLike | None) -> None:
        name, params = _standard_metric(self.metric, self.metric_params)
        max_distance = params.pop("max_distance", 0) if name == "precomputed" else 0
        _parameters.check("HDBSCAN", {"max_distance": max_distance}, max_distance=_ANY_NUMBER)
        X, flaws = self._check_rows(X, _metrics.Metric(name, params))
        all_weights = weights = as_weights(sample_weight, X.shape[0])
        kept: Any = slice(None) if flaws is None else flaws == 0
        if flaws is not None:
            X = X.where(kept) if isinstance(X, SpreadRows) else X[kept]
            weights = None if weights is None else weights[kept]
        if name != "precomputed":
            X = _metrics.check_rows(X, name, copy=self.prediction_data and self.copy_X)
        density = self._density(X.shape[0], weights)
        metric = _metrics.resolve(name, None, params, X, weights)

        allowed = threads(self.n_jobs)
        if 0 < max_distance < math.inf:
            order, index = _fit_filled(X, metric, density, self.alpha, max_distance, allowed), None
        else:
            # Another alpha takes a walk that stores no graph, which needs the rows at hand.
            data = source_to_fit(X, metric) if self.alpha == 1 else source(X, metric)
            order, index = _native.fit(data, density, self.alpha, allowed)
        order = order if flaws is None else among_flawed_rows(order, flaws)
        rows = X if self.prediction_data else None
        self._keep(order, density._replace(sample_weight=all_weights), rows, metric, index)
        self._flaws_, self._alpha_ = flaws, float(self.alpha)
        options = hdbscan_options(self.min_cluster_size, vars(self))
        tree = _native.extract_hdbscan(Fitted(self._order_, allowed), options)
        self._set_clustering(self._as_clustering(tree))
        self._describe_clusters(X)

    def _follow(self, clustering: Clustering) -> None:
        super()._follow(clustering)
        self._describe_clusters(self._rows_)

    def _cluster_weight(self, min_cluster_size: float | None) -> int:
        if min_cluster_size is None and self._min_cluster_size_ is not None:
            return min(int(self._min_cluster_size_), _parameters.LARGEST_COUNT)
        return super()._cluster_weight(min_cluster_size)

    def _describe_clusters(self, X: Matrix | None) -> None:
        """Set the attributes that follow from the clustering. Centres need the sound rows ``X``."""
        labels, strengths = self.labels_, self._clustering_.probabilities
        if strengths is None:
            strengths = np.where(labels == MISSING, np.nan, labels >= 0)
        self.probabilities_: Floats = strengths
        for name in "centroids_", "medoids_":
            self.__dict__.pop(name, None)
        if self.store_centers is None or X is None:
            return
        weights = self._order_.sample_weight
        strengths = self._sound(strengths if weights is None else strengths * weights)
        clusters = _centres.members(self._sound(labels), strengths)
        if self.store_centers != "medoid":
            self.centroids_ = _centres.centroids(X, self._metric_, clusters)
        if self.store_centers != "centroid":
            self.medoids_ = _centres.medoids(X, self._metric_, clusters, threads(self.n_jobs))

    def _density(self, rows: int, weights: Floats | None) -> Density:
        min_samples = self.min_cluster_size if self.min_samples is None else self.min_samples
        if weights is None and rows == 1:
            raise ValueError("HDBSCAN needs more than one sample, but n_samples=1.")
        if weights is None and min_samples > rows:
            origin = " It is min_cluster_size unless you set it." * (self.min_samples is None)
            raise ValueError(
                f"min_samples ({min_samples}) must be at most the number of samples ({rows})."
                + origin
            )
        count = min(int(min_samples), _parameters.LARGEST_COUNT)
        # Only the walk of another alpha looks at all pairs, so that fit is exact.
        return Density(count, math.inf, weights, float(self.recall) if self.alpha == 1 else 1.0)

    def _check_rows(self, X: Any, metric: _metrics.Metric) -> tuple[Matrix, Flaws | None]:
        """Validate ``X``, and find the rows of features that have to be set aside, if any."""
        if metric.name == "precomputed":
            X = _metrics.check_rows(X, "precomputed", self)
            if not is_sparse(X) and np.isnan(X.min()):
                raise ValueError(
                    "np.nan values found in precomputed-dense X. Use inf for a missing edge."
                )
            check_square(X)
            check_symmetric(X)
            return X, None
        X = _metrics.spread_if_due(X, metric.name, self)
        if not isinstance(X, SpreadRows):
            X = unchecked_rows(X, self)
        elif self.alpha != 1:
            raise ValueError("A dask.array on a cluster needs alpha=1. Fit X.compute() instead.")
        flaws = find_flaws(X, metric)
        if flaws is not None and flaws.all():
            raise ValueError("Every row of X holds NaN or an infinite value.")
        return X, flaws

    def _keeps_rows(self) -> bool:
        if self.metric == "precomputed" or getattr(self, "_rows_", None) is not None:
            return True
        if self.prediction_data and not hasattr(self, "labels_"):
            return True
        raise MissingRowsError("This needs the fitted rows. Fit with prediction_data=True.")

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """Say why a method is hidden, which `available_if` leaves out of its own message."""
            try:
                return object.__getattribute__(self, name)
            except AttributeError as error:
                if isinstance(error.__cause__, MissingRowsError):
                    raise MissingRowsError(f"{error}. {error.__cause__}") from None
                raise

    def _new_rows(self, X: Any) -> tuple[Matrix, Flaws | None]:
        if self._metric_.name == "precomputed":
            return super()._new_rows(X)
        X = unchecked_rows(X, self, reset=False)
        flaws = find_flaws(X, self._metric_)
        X = X if flaws is None else X[flaws == 0]
        return _metrics.check_rows(X, self._metric_.name) if X.shape[0] else X, flaws

    def _offers(self, order: FittedOrdering) -> tuple[Floats, float]:
        return order.core_distances * self._alpha_, self._alpha_

    def _exact_order(self) -> None:
        return None

    def _from_format_1(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """Format 1 had the spanning tree of the finite rows, and no clustering."""
        attributes = self._default_parameters() | attributes
        if "labels_" not in attributes:
            return attributes
        ordering, predecessor = attributes.pop("_tree_")
        cores, reachability = attributes.pop("_levels_")
        # It lacks the border points, which only extract_dbscan needs.
        order = Order(
            ordering=ordering,
            core_distances=cores,
            reachability=reachability,
            predecessor=predecessor,
            border_distances=np.empty(0),
            border_sources=np.empty(0, np.intp),
            first_copies=np.empty(0, np.uint32),
            found_recall=1.0,
        )
        flaws, labels = attributes["_flaws_"], attributes.pop("labels_")
        parts: dict[str, Any] = dict(order if flaws is None else among_flawed_rows(order, flaws))
        for name in ("ordering", "core_distances", "reachability", "predecessor"):
            attributes[f"{name}_"] = parts.pop(name)
        # A cluster holds together at its highest link, leaving out the one by which it is entered.
        levels, above = np.zeros(max(labels.max(), -1) + 1), attributes["predecessor_"]
        inner = (labels >= 0) & (above >= 0) & (labels == labels[above])
        links = np.maximum(attributes["reachability_"], attributes["core_distances_"])
        np.maximum.at(levels, labels[inner], links[inner])
        clustering = Clustering(labels, levels, probabilities=attributes["probabilities_"])
        size = attributes["min_cluster_size"]
        density = Density(attributes["min_samples"] or size, math.inf, None)
        return attributes | {
            "_order_": parts | density._asdict(),
            "_clustering_": clustering.__getstate__(),
            "_metric_": (attributes["metric"], {}),
            "_min_cluster_size_": size,
            "_alpha_": attributes["alpha"],
            "_rows_": None,
            "_fit_id_": None,
        }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.metric != "precomputed"
        return tags


def _standard_metric(
    name: _metrics.MetricName, params: dict[str, Any] | None
) -> tuple[_metrics.MetricName, dict[str, Any]]:
    """The metric as `OPTICS` would be given it."""
    params = dict(params or {})
    if name == "pyfunc":
        name = params.pop("func", None)
        _parameters.check("the metric 'pyfunc'", {"func": name}, func=_parameters.CALLABLE)
    return _TREE_NAMES.get(name, name) if isinstance(name, str) else name, params


def _fit_filled(
    X: Matrix,
    metric: _metrics.Metric,
    density: Density,
    alpha: float,
    max_distance: float,
    allowed: Resources,
) -> Order:
    """The order of distances in which the missing entries stand for ``max_distance``."""
    if not is_sparse(X) or 4 * X.nnz > X.shape[0] ** 2:
        filled = np.where(np.isposinf(X), max_distance, X) if not is_sparse(X) else None
        if filled is None:
            filled, entries = (1 - np.eye(X.shape[0])) * max_distance, X.tocoo()
            filled[entries.row, entries.col] = entries.data
        return _native.fit(source(filled, metric), density, alpha, allowed)[0]
    # Most entries are missing, so every row has enough of them, and they join all parts.
    order, _ = _native.fit(source(X, metric), density, alpha, allowed)
    rows, cores = order["ordering"], order["core_distances"].clip(max=max_distance)
    offers = np.minimum.accumulate(cores[rows])[:-1].clip(max_distance / alpha)
    is_cheaper = offers < order["reachability"][rows[1:]]
    order["reachability"][rows[1:][is_cheaper]] = offers[is_cheaper]
    order["predecessor"][rows[1:][is_cheaper]] = rows[0]
    order["core_distances"] = cores
    return order
