"""Reads clusters off a fitted ordering. Nothing here searches for neighbours."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from . import _native, _parameters
from ._arrays import as_integers
from ._clustering import Clustering
from ._fitted import FittedModel
from ._functions import xi_options
from ._messages import Floats, Integers, Resources
from ._ordering import FittedOrdering
from ._resources import threads

#: The rules for the parameters that `Extractions.extract_hdbscan` shares with `HDBSCAN`.
SELECTION_RULES = {
    "cluster_selection_method": _parameters.option(_parameters.SelectionMethod),
    "cluster_selection_epsilon": _parameters.real(0, math.inf, "[)"),
    "allow_single_cluster": _parameters.BOOLEAN,
    "max_cluster_size": _parameters.integer(1) | _parameters.NONE,
}

# Sander et al. suggest this share of the weight as the least size of a local-maxima cluster.
_LOCAL_MAXIMA_SHARE = 0.005


class Fitted(NamedTuple):
    """What an extraction needs."""

    order: FittedOrdering
    resources: Resources


class Hdbscan(NamedTuple):
    min_cluster_size: int
    selects_leaves: bool
    cluster_selection_epsilon: float
    allow_single_cluster: bool
    max_cluster_size: int | None


def hdbscan_options(min_cluster_size: int, given: Mapping[str, Any]) -> Hdbscan:
    """``given`` holds the parameters of `SELECTION_RULES`."""
    most = given["max_cluster_size"]
    return Hdbscan(
        min(min_cluster_size, _parameters.LARGEST_COUNT),
        given["cluster_selection_method"] == "leaf",
        given["cluster_selection_epsilon"],
        bool(given["allow_single_cluster"]),
        None if most is None else min(int(most), _parameters.LARGEST_COUNT),
    )


class Extractions(FittedModel):
    """The many answers in one ordering. None of these methods changes the model.

    Cluster sizes count sample weight, except under xi, which counts positions on the plot.
    """

    def extract_xi(
        self,
        xi: float = 0.05,
        *,
        min_cluster_size: float | None = None,
        predecessor_correction: bool = True,
    ) -> Clustering:
        """Find the clusters between steep areas of the reachability plot.

        Parameters
        ----------
        xi : float, default=0.05
            The least relative step of the reachability plot that bounds a xi cluster, from 0 to 1.
            A larger value gives fewer clusters.
        min_cluster_size : int or float, default=None
            The fewest rows in a cluster, or their share; ``min_samples`` if None, which mostly
            gives many small clusters. Sample weights do not count.
        predecessor_correction : bool, default=True
            Whether to drop the rows at a xi cluster's end that were reached from outside it.

        Returns
        -------
        Clustering
            Its nodes are all xi clusters, and its labels the innermost, as in scikit-learn.

        Examples
        --------
        >>> from optics_rs import OPTICS
        >>> model = OPTICS(min_samples=2).fit([[0], [1], [5], [6], [30], [31]])
        >>> clustering = model.extract_xi(0.5)
        >>> clustering.labels, clustering.labels_at_depth(1)
        (array([0, 0, 1, 1, 2, 2]), array([0, 0, 0, 0, 1, 1]))
        """
        fitted = self._fitted("extract_xi", locals())
        return self._xi(fitted, xi, min_cluster_size, predecessor_correction)[0]

    def extract_dbscan(self, eps: float) -> Clustering:
        """Find DBSCAN's own core, border and noise points for the fit's ``min_samples``.

        A border point within reach of several clusters joins that of the core point from which it
        has the least reachability, ``max(core distance, distance)``.

        Parameters
        ----------
        eps : float
            The radius, at most the fit's ``max_eps``.

        Returns
        -------
        Clustering
            It has one node for each cluster.

        Examples
        --------
        >>> from optics_rs import OPTICS
        >>> OPTICS(min_samples=3).fit([[0], [1], [2], [9]]).extract_dbscan(1).labels
        array([ 0,  0,  0, -1])
        """
        fitted = self._fitted("extract_dbscan", locals(), eps=_parameters.RADIUS)
        if not len(fitted.order.border_sources):
            raise ValueError("This stored model lacks DBSCAN's border points. Fit it again.")
        if eps > (max_eps := fitted.order.max_eps):
            raise ValueError(
                f"eps must be no greater than the fit's max_eps ({max_eps}). Got {eps}."
            )
        return self._as_clustering(_native.extract_dbscan(fitted, eps))

    def extract_hdbscan(
        self,
        min_cluster_size: float | None = None,
        *,
        cluster_selection_method: _parameters.SelectionMethod = "eom",
        cluster_selection_epsilon: float = 0.0,
        allow_single_cluster: bool = False,
        max_cluster_size: int | None = None,
    ) -> Clustering:
        """Find the clusters of HDBSCAN* for the fit's ``min_samples``.

        Parameters
        ----------
        min_cluster_size : int or float, default=None
            The fewest rows in a cluster, or their share. Sample weights count. None means
            ``min_samples``, but on `HDBSCAN` the ``min_cluster_size`` of the fit.
        cluster_selection_method : {"eom", "leaf"}, default="eom"
            "eom" (excess of mass) takes the nodes of the tree with the greatest total stability.
            "leaf" takes its leaves, which gives more and smaller clusters.
        cluster_selection_epsilon : float, default=0.0
            Clusters that are closer than this distance stay together.
        allow_single_cluster : bool, default=False
            Whether the root of the tree, which holds all rows, may be the one cluster.
        max_cluster_size : int, default=None
            The most rows in a cluster that "eom" selects. Sample weights count.

        Returns
        -------
        Clustering
            Its nodes are the condensed tree. It has ``probabilities``.

        Examples
        --------
        >>> from optics_rs import OPTICS
        >>> model = OPTICS(min_samples=2).fit([[0], [1], [5], [6], [30], [31]])
        >>> model.extract_hdbscan().labels
        array([0, 0, 1, 1, 2, 2])
        >>> model.extract_hdbscan(cluster_selection_epsilon=5).labels
        array([0, 0, 0, 0, 1, 1])
        """
        fitted = self._fitted("extract_hdbscan", locals(), **SELECTION_RULES)
        options = hdbscan_options(self._cluster_weight(min_cluster_size), locals())
        return self._as_clustering(_native.extract_hdbscan(fitted, options))

    def extract_local_maxima(
        self, min_cluster_size: float | None = None, *, ratio: float = 0.75
    ) -> Clustering:
        """Split the reachability plot at its significant peaks (Sander et al. 2003).

        Parameters
        ----------
        min_cluster_size : int or float, default=None
            The fewest rows in a cluster, or their share. If None, 0.5 %, but at least
            ``min_samples``. Sample weights count.
        ratio : float, default=0.75
            A peak splits a valley if the mean height on each side is at most this share of it.

        Returns
        -------
        Clustering
            Its labels are the leaves of the tree.

        Examples
        --------
        >>> from optics_rs import OPTICS
        >>> model = OPTICS(min_samples=2).fit([[0], [1], [2], [10], [11], [12]])
        >>> model.extract_local_maxima().labels
        array([0, 0, 0, 1, 1, 1])
        """
        fitted = self._fitted("extract_local_maxima", locals(), ratio=_parameters.real(0, 1, "(]"))
        size = self._cluster_weight(min_cluster_size)
        if min_cluster_size is None:
            share = int(_LOCAL_MAXIMA_SHARE * fitted.order.total_weight)
            size = max(size, min(share, _parameters.LARGEST_COUNT))
        return self._as_clustering(_native.extract_local_maxima(fitted, size, ratio))

    def extract_n_clusters(
        self, n_clusters: int, *, min_cluster_size: float | None = None
    ) -> Clustering:
        """Find exactly ``n_clusters`` clusters: the most prominent valleys of the plot.

        Valleys are ranked by their mean depth, relative to the peak that sets them apart, times the
        root of their size. The clusters may lie at different levels, and rows outside them are
        noise.

        On `AutoOPTICS` the fitted clusters are merged, or else split, around those valleys. Their
        rows stay clustered, and `predict` refuses the same new rows as after the fit.

        Parameters
        ----------
        n_clusters : int
            The number of clusters, noise aside.
        min_cluster_size : int or float, default=None
            The fewest rows in a cluster, or their share. Sample weights count. None means
            ``min_samples``, but on `HDBSCAN` the ``min_cluster_size`` of the fit.

        Returns
        -------
        Clustering
            Its nodes are the condensed tree of HDBSCAN*. On `AutoOPTICS` they are the clusters,
            with the fitted ones that were merged as their children.

        Raises
        ------
        ValueError
            If there are fewer valleys of that size. The message says how many there are.

        Examples
        --------
        >>> from optics_rs import OPTICS
        >>> model = OPTICS(min_samples=2).fit([[0], [1], [5], [6], [30], [31]])
        >>> model.extract_n_clusters(2).labels
        array([0, 0, 0, 0, 1, 1])
        """
        fitted = self._fitted("extract_n_clusters", locals(), n_clusters=_parameters.integer(1))
        if n_clusters > (rows := len(self.ordering_)):
            raise ValueError(f"n_clusters={n_clusters} is impossible with {rows} rows.")
        return self._n_clusters(fitted, n_clusters, min_cluster_size)

    def extract_ranges(self, ranges: Iterable[tuple[int, int]]) -> Clustering:
        """Make a cluster of each range of positions on the reachability plot.

        Parameters
        ----------
        ranges : iterable of (start, end)
            Positions in ``ordering_``, both included. A range may lie inside another, and then
            takes its rows from it, but two may not overlap in part.

        Returns
        -------
        Clustering
            Label ``i`` is ``ranges[i]``.

        Examples
        --------
        >>> from optics_rs import OPTICS
        >>> model = OPTICS(min_samples=2).fit([[0], [10], [1], [11], [30]])
        >>> model.extract_ranges([(0, 1), (2, 3)]).labels
        array([ 0,  1,  0,  1, -1])
        """
        fitted = self._fitted("extract_ranges", {})
        try:
            ends = as_integers("ranges", [at for start, end in ranges for at in (start, end)])
        except (TypeError, ValueError) as error:
            raise ValueError(f"ranges must be pairs of positions (start, end): {error}") from error
        return self._as_clustering(_native.extract_ranges(fitted, ends))

    def to_linkage(self) -> Floats:
        """The single-linkage dendrogram of mutual reachability, for ``scipy.cluster.hierarchy``.

        Returns
        -------
        ndarray of shape (n_samples - 1, 4)
            Parts that nothing within ``max_eps`` joins merge last, at infinity.

        Examples
        --------
        >>> from optics_rs import OPTICS
        >>> OPTICS(min_samples=2).fit([[0], [1], [5]]).to_linkage()
        array([[0., 1., 1., 2.],
               [2., 3., 4., 3.]])
        """
        return _native.linkage(self._fitted("to_linkage", {}))

    def _n_clusters(self, fitted: Fitted, count: int, min_cluster_size: float | None) -> Clustering:
        size = self._cluster_weight(min_cluster_size)
        return self._as_clustering(_native.extract_n_clusters(fitted, count, size))

    def _cluster_weight(self, min_cluster_size: float | None) -> int:
        """The least weight of a cluster, for the extractions that count weight."""
        return self._ordering().cluster_weight(min_cluster_size)

    def _xi(
        self, fitted: Fitted, xi: float, min_cluster_size: float | None, correction: bool
    ) -> tuple[Clustering, Integers]:
        """The xi clustering, and its hierarchy as scikit-learn gives it."""
        order = fitted.order
        # Xi counts positions on the plot, so min_samples is taken in rows of average weight.
        mean = 1 if order.sample_weight is None else float(order.sample_weight.mean())
        min_rows = max(2, round(order.min_samples / mean))
        options = xi_options(len(order.ordering), min_rows, min_cluster_size, xi, correction)
        tree, hierarchy = _native.extract_xi(fitted, options)
        return self._as_clustering(tree), hierarchy

    def _fitted(
        self, method: str, arguments: dict[str, Any], /, **rules: _parameters.Rule
    ) -> Fitted:
        """Check a method's arguments and that there is a fit, and return what Rust needs."""
        order = self._ordering()
        _parameters.check(method, arguments | {"n_jobs": self.n_jobs}, **rules)
        return Fitted(order, threads(self.n_jobs))
