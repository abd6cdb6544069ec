"""scikit-learn's OPTICS functions."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _metrics, _native, _parameters
from ._arrays import as_floats, as_integers
from ._messages import Density, Floats, Integers, Order, Xi
from ._resources import resources
from ._sources import source_to_fit
from ._warnings import warn


def compute_optics_graph(
    X: Any,
    *,
    min_samples: float,
    max_eps: float,
    metric: _metrics.MetricOption,
    p: float | None,
    metric_params: dict[str, Any] | None,
    algorithm: _parameters.Algorithm,
    leaf_size: int,
    n_jobs: int | None,
) -> tuple[Integers, Floats, Floats, Integers]:
    """Order the rows of ``X`` by OPTICS, without extracting clusters.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Features, or distances of shape (n_samples, n_samples) if ``metric="precomputed"``.
    min_samples : int or float
        The number of rows, itself included, within a row's core distance. More give a smoother
        reachability plot. A float up to 1 is a share of the rows.
    max_eps : float
        Rows farther apart than this are never neighbours. It may be infinite.
    metric : str or callable
        The name of a distance in scikit-learn or SciPy, such as "euclidean", "manhattan", "cosine"
        or "haversine"; "precomputed", if ``X`` holds distances; or a function of two rows.
    p : float
        The exponent of the Minkowski metric: 1 is Manhattan, and 2 is Euclidean.
    metric_params : dict or None
        Further arguments of the metric, such as ``{"boxsize": 10}`` for a periodic box, or
        ``{"radius": 6371, "degrees": True}`` for "haversine" in degrees and kilometres.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}
        Accepted for scikit-learn's sake. It has no effect: the search is chosen from the data.
    leaf_size : int
        Accepted for scikit-learn's sake. It has no effect.
    n_jobs : int or None
        The most threads to use. None means the cores that this process may use, within
        ``threadpool_limits`` and ``OMP_NUM_THREADS``. The result does not depend on it.

    Returns
    -------
    ordering : ndarray of shape (n_samples,)
        The row numbers, in the order in which they were visited.
    core_distances : ndarray of shape (n_samples,)
        The radius around each row that holds ``min_samples`` rows; infinite if beyond ``max_eps``.
    reachability : ndarray of shape (n_samples,)
        The distance at which each row was reached.
    predecessor : ndarray of shape (n_samples,)
        The row from which each was reached, or -1.

    Examples
    --------
    >>> X = [[1, 2], [2, 5], [8, 7], [3, 6], [8, 8], [7, 3], [4, 5]]
    >>> compute_optics_graph(
    ...     X, min_samples=2, max_eps=float("inf"), metric="minkowski", p=2,
    ...     metric_params=None, algorithm="auto", leaf_size=30, n_jobs=None,
    ... )[0]
    array([0, 1, 3, 6, 5, 2, 4])
    """
    power = _parameters.real(0, math.inf, "(]") | _parameters.NONE
    _parameters.check("compute_optics_graph", locals(), metric=_metrics.RULE, p=power)
    X = _metrics.check_rows(X, metric)
    density = Density(_parameters.as_count("min_samples", min_samples, X.shape[0]), max_eps, None)
    data = source_to_fit(X, _metrics.resolve(metric, p, metric_params, X))
    with resources(n_jobs) as allowed:
        order, _ = _native.fit(data, density, 1.0, allowed)
    warn_if_unreached(order)
    return order["ordering"], order["core_distances"], order["reachability"], order["predecessor"]


def warn_if_unreached(order: Order) -> None:
    if np.isinf(order["reachability"].min()):
        warn(
            "All reachability values are inf. Set a larger max_eps or all data will be "
            "considered outliers."
        )


def cluster_optics_dbscan(
    *, reachability: ArrayLike, core_distances: ArrayLike, ordering: ArrayLike, eps: float
) -> Integers:
    """Cut the reachability plot at ``eps``, as in the OPTICS paper.

    Core points get DBSCAN's clusters. A border point that was ordered before its cluster is noise.

    Parameters
    ----------
    reachability : array-like of shape (n_samples,)
        The distance at which each row was reached: ``reachability_`` of a fitted `OPTICS`.
    core_distances : array-like of shape (n_samples,)
        The core distance of each row: ``core_distances_`` of the same fit.
    ordering : array-like of shape (n_samples,)
        The row numbers in the order of their visits: ``ordering_`` of the same fit.
    eps : float
        The radius, at most the fit's ``max_eps``.

    Returns
    -------
    labels : ndarray of shape (n_samples,)
        -1 for noise.

    Examples
    --------
    >>> inf = float("inf")
    >>> cluster_optics_dbscan(
    ...     reachability=[inf, 1, 5, 1], core_distances=[1, 1, 1, 1], ordering=[0, 1, 2, 3], eps=2
    ... )
    array([0, 0, 1, 1])
    """
    _parameters.check("cluster_optics_dbscan", {"eps": eps}, eps=_parameters.RADIUS)
    labels, _ = _native.cut(
        as_integers("ordering", ordering),
        as_floats("reachability", reachability),
        as_floats("core_distances", core_distances),
        eps,
    )
    return labels


def cluster_optics_xi(
    *,
    reachability: ArrayLike,
    predecessor: ArrayLike,
    ordering: ArrayLike,
    min_samples: float,
    min_cluster_size: float | None = None,
    xi: float = 0.05,
    predecessor_correction: bool = True,
) -> tuple[Integers, Integers]:
    """Find the clusters between steep areas of the reachability plot.

    Parameters
    ----------
    reachability : array-like of shape (n_samples,)
        The distance at which each row was reached: ``reachability_`` of a fitted `OPTICS`.
    predecessor : array-like of shape (n_samples,)
        The row from which each was reached: ``predecessor_`` of the same fit.
    ordering : array-like of shape (n_samples,)
        The row numbers in the order of their visits: ``ordering_`` of the same fit.
    min_samples : int or float
        That of the fit. A steep area may hold at most this many steps in a row that are not steep.
    min_cluster_size : int or float, default=None
        The fewest rows in a cluster, or their share; ``min_samples`` if None.
    xi : float, default=0.05
        The least relative step of the reachability plot that bounds a xi cluster, from 0 to 1.
        A larger value gives fewer clusters.
    predecessor_correction : bool, default=True
        Whether to drop the rows at a xi cluster's end that were reached from outside it.

    Returns
    -------
    labels : ndarray of shape (n_samples,)
        The innermost clusters; -1 for all other rows.
    clusters : ndarray of shape (n_clusters, 2)
        The first and last position of every cluster in ``ordering``, inner clusters first.

    Examples
    --------
    >>> inf = float("inf")
    >>> cluster_optics_xi(
    ...     reachability=[inf, 1, 5, 1], predecessor=[-1, 0, 1, 2], ordering=[0, 1, 2, 3],
    ...     min_samples=2,
    ... )[0]
    array([0, 0, 1, 1])
    """
    sizes = _parameters.RULES["min_samples"] | _parameters.NONE
    _parameters.check("cluster_optics_xi", locals(), min_cluster_size=sizes)
    rows = as_integers("ordering", ordering)
    count = _parameters.as_count("min_samples", min_samples, len(rows))
    return _native.xi(
        rows,
        as_floats("reachability", reachability),
        as_integers("predecessor", predecessor),
        xi_options(len(rows), count, min_cluster_size, xi, predecessor_correction),
    )


def cluster_size(min_cluster_size: float | None, min_samples: int, rows: int) -> int:
    """The fewest rows in a cluster."""
    if min_cluster_size is None:
        return min_samples
    return _parameters.as_count("min_cluster_size", min_cluster_size, rows)


def xi_options(
    rows: int, min_samples: int, min_cluster_size: float | None, xi: float, correction: bool
) -> Xi:
    size = cluster_size(min_cluster_size, min_samples, rows)
    return Xi(float(xi), min_samples, size, bool(correction))
